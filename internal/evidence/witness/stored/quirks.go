package stored

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"binlogmend/internal/mysql/binlog"
)

// A replica finds the row to update or delete by the table's best unique key, or else by comparing
// whole rows. This file knows the rows for which it may find another, with no error.

// Confusable gives the columns in which a 5.1.45 replica overlooks a difference between two rows.
//
// By a unique key it takes the first match, also for NULL. With no such key it compares the bytes that hold
// the NULL flags and the odd bits of BIT columns, but sets their first bit, and all of a last byte that is full.
func (t *Table) Confusable() (columns []int) {
	var inKeys, nullable, bitColumns []int
	for _, index := range t.Indexes {
		allowNull := slices.DeleteFunc(slices.Clone(index.Columns), func(n int) bool { return !t.Columns[n].Nullable })
		if index.Unique && len(allowNull) == 0 {
			return nil
		}
		if index.Unique {
			inKeys = append(inKeys, allowNull...)
		}
	}
	if inKeys != nil {
		return inKeys
	}
	for n, c := range t.Columns {
		if c.Nullable {
			nullable = append(nullable, n)
		}
		if c.base == "bit" && !t.Transactional() {
			bitColumns = append(bitColumns, n)
		}
	}
	switch flags := len(nullable); {
	case bitColumns != nil, flags%8 == 0, flags%8 == 7:
		return append(bitColumns, nullable...)
	case t.rowFormat || slices.ContainsFunc(t.Columns, func(c Column) bool { return c.kind == varying || c.kind == large }):
		return nullable[:1] // in a row of fixed size, the first bit is no column's
	}
	return nil
}

// HasUniqueKey reports whether a replica finds rows by one.
func (t *Table) HasUniqueKey() bool {
	return slices.ContainsFunc(t.Indexes, func(index Index) bool { return index.Unique })
}

// MayBeConfused reports whether a value in one of the Confusable columns may be taken for another. NULL always may.
func (t *Table) MayBeConfused(column int, logged *binlog.Column, value []byte) bool {
	// Under a NULL lies a zero, an empty text or the default.
	switch c := &t.Columns[column]; {
	case t.HasUniqueKey():
		return false
	case c.base == "bit", len(bytes.Trim(value, "\x00\x80 ")) == 0:
		return true
	case c.kind == integer:
		return string(c.AppendLogged(nil, logged, value)) == strings.TrimLeft(c.Default, "0")
	default:
		return c.Default != ""
	}
}

// RemovesRowsSurely reports whether a replica can update and delete rows as they are logged. 5.1 searches the first index, of whatever kind.
func (t *Table) RemovesRowsSurely() bool {
	return t.Engine != "csv" && t.Engine != "archive" && !t.wordsFirst
}

// Accepts reports whether the column could have held a logged value. A replica stores one that it could
// not all the same. Its indexes then take that for another value, and an ALTER or OPTIMIZE changes it.
func (c *Column) Accepts(logged *binlog.Column, value []byte) bool {
	switch {
	case c.kind == float:
		number := binlog.Float(value)
		return !math.IsNaN(number) && !math.IsInf(number, 0)
	case c.kind == date:
		text, _ := logged.Text(value, false)
		return isDate(text)
	case c.base == "enum", c.base == "set":
		return c.hasMembers(value)
	case c.kind == numbered, !strings.HasPrefix(c.Collation, "utf8"):
		return true
	case c.charset() != "utf8mb4" && slices.ContainsFunc(value, func(b byte) bool { return b >= 0xf0 }):
		return false
	}
	return utf8.Valid(value) && (c.kind == large || utf8.RuneCount(value) <= c.length())
}

// isDate allows what every sql_mode keeps: a day of the calendar, or all zeros.
func isDate(text string) bool {
	text, _, _ = strings.Cut(text, ".")
	_, err := time.Parse(time.DateTime[:min(len(text), len(time.DateTime))], text)
	return err == nil || strings.Trim(text, "0-: ") == ""
}

// hasMembers is given an ENUM's number or a SET's bits.
func (c *Column) hasMembers(value []byte) bool {
	var padded [8]byte
	copy(padded[:], value)
	number := binary.LittleEndian.Uint64(padded[:])
	if c.base == "set" {
		return bits.Len64(number) <= c.members
	}
	return number <= uint64(c.members)
}

var uncheckedCharsets = strings.Fields("big5 cp932 eucjpms euckr gb18030 gb2312 gbk sjis ucs2 ujis utf16 utf16le utf32")

// MayMisread reports whether some column has another character set than its twin, and one of which Accepts knows nothing.
func (t *Table) MayMisread(twin *Table) bool {
	for n := range min(len(t.Columns), len(twin.Columns)) {
		own := t.Columns[n].charset()
		if own != twin.Columns[n].charset() && slices.Contains(uncheckedCharsets, own) {
			return true
		}
	}
	return false
}
