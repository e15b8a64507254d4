// Package reading finds the ways in which a Rows event's bytes can be divided
// among the tables that share its id.
//
// The readings of an event are kept as a graph, never as a list: each Row is an
// edge between two byte offsets, and each path from the first offset to the
// last is a reading. So the work grows with the bytes, not with the readings.
package reading

import (
	"bytes"

	"binlogmend/internal/mysql/binlog"
)

// Table is one table of a statement, however often it is mapped.
type Table struct {
	Name    binlog.TableName
	Columns []binlog.Column // NULL is allowed where any of its maps allows it

	notNull uint64 // a bit for each such column among the first 64; it only rules a row out sooner
}

// NewTable makes a Table that is quicker to rule out than a literal.
func NewTable(name binlog.TableName, columns []binlog.Column) Table {
	t := Table{Name: name, Columns: columns}
	for i, c := range columns[:min(len(columns), 64)] {
		if !c.Nullable {
			t.notNull |= 1 << i
		}
	}
	return t
}

// Value is one column of a row's image.
type Value struct {
	Absent bool // the image leaves this column out; MySQL 5.1 does so for NDB only
	Null   bool
	Bytes  []byte // without the length before it
}

// Equal reports whether two values were logged alike.
func (v Value) Equal(w Value) bool {
	return v.Absent == w.Absent && v.Null == w.Null && bytes.Equal(v.Bytes, w.Bytes)
}

// What imageEnd gives in place of an offset.
const (
	misfit  = -1 // the bytes are no image of this table
	unknown = -2 // they may be, but a column of an unknown type hides where it ends
)

// imageEnd is the offset after the image of t that starts at data[at]. It has
// present columns. This is the event path's inner loop, and the twin of image.
//
//	a NULL bit for each present column, padded with ones   each value that is not NULL
func (t *Table) imageEnd(data []byte, at int, mask []byte, present int) int {
	end := at + (present+7)/8
	if present == 0 || end > len(data) {
		return misfit
	}
	nulls := data[at:end]
	if odd := present & 7; odd != 0 && nulls[len(nulls)-1]>>odd != 0xff>>odd {
		return misfit
	}
	all, bit := present == len(t.Columns), -1
	for i := range t.Columns {
		if !all && !binlog.Bit(mask, i) {
			continue
		}
		bit++
		switch c := &t.Columns[i]; {
		case binlog.Bit(nulls, bit):
			if !c.Nullable {
				return misfit
			}
		case end == unknown:
		case c.Unknown:
			end = unknown
		case c.Prefix == 0:
			end += int(c.Size)
		default:
			end = valueEnd(data, end, c)
			if end == misfit {
				return misfit
			}
		}
		if end > len(data) {
			return misfit
		}
	}
	return end
}

// valueEnd is the offset after a value that starts with its length.
func valueEnd(data []byte, at int, c *binlog.Column) int {
	cursor := binlog.NewCursor(data[at:])
	size := cursor.Uint(int(c.Prefix))
	if cursor.Short() || size > uint64(c.Size) {
		return misfit
	}
	return at + int(c.Prefix) + int(size)
}

// image reads the values of an image that imageEnd has accepted.
func (t *Table) image(c *binlog.Cursor, mask []byte) []Value {
	values := make([]Value, len(t.Columns))
	nulls := c.Bytes((countBits(mask, len(t.Columns)) + 7) / 8)
	bit := -1
	for i, col := range t.Columns {
		if !binlog.Bit(mask, i) {
			values[i].Absent = true
			continue
		}
		bit++
		switch {
		case binlog.Bit(nulls, bit):
			values[i].Null = true
		case col.Prefix == 0:
			values[i].Bytes = c.Bytes(int(col.Size))
		default:
			values[i].Bytes = c.Bytes(int(c.Uint(int(col.Prefix))))
		}
	}
	return values
}
