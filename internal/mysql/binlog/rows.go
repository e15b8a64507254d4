package binlog

import "encoding/binary"

// Table_map and Rows events both start with a table id (6) and flags (2).
const (
	// TableHeadSize is the size of the header, the id and the flags.
	TableHeadSize = HeaderSize + 8

	flagEndOfStatement = 1
)

// TableID is the id of a Table_map or Rows event of at least TableHeadSize bytes.
func (e Event) TableID() uint64 {
	return binary.LittleEndian.Uint64(e[HeaderSize:]) & (1<<48 - 1)
}

// SetTableID changes that id in place.
func (e Event) SetTableID(id uint64) {
	binary.LittleEndian.PutUint32(e[HeaderSize:], uint32(id))
	binary.LittleEndian.PutUint16(e[HeaderSize+4:], uint16(id>>32))
}

// EndsStatement reports whether a Rows event of at least TableHeadSize bytes is its statement's last.
func (e Event) EndsStatement() bool { return e[HeaderSize+6]&flagEndOfStatement != 0 }

// ClearEndOfStatement removes that flag in place.
func (e Event) ClearEndOfStatement() { e[HeaderSize+6] &^= flagEndOfStatement }

// Change is what a Rows event does to its rows.
type Change byte

// The changes. An update's row has two images, before and after; the others have one.
const (
	Insert Change = iota + 1
	Update
	Delete
)

func (c Change) String() string { return [...]string{"unknown", "insert", "update", "delete"}[c] }

// Rows is a Rows event. Its slices point into the event.
//
//	table id (6)  flags (2)  [version 2: extra size (2)  extra]
//	column count  present columns  [update: present columns after]  rows
type Rows struct {
	Change       Change
	Width        int    // the table's column count
	Present      []byte // a bit for each column in a row's first image
	PresentAfter []byte // and in an update's second
	Data         []byte // the rows
	DataOffset   int    // where they start in the event
}

var (
	errRowsLayout = malformed("rows in a layout that cannot be read")
	errRowsShort  = malformed("a Rows event that ends early")
)

// Parse reads e into r.
func (r *Rows) Parse(e Event, checksum bool) error {
	c := NewCursor(e.Body(checksum))
	c.Bytes(TableHeadSize - HeaderSize)
	switch t := e.Type(); {
	case t >= WriteRowsEvent && t <= DeleteRowsEvent:
		r.Change = Insert + Change(t-WriteRowsEvent)
	case t >= WriteRowsV2Event && t <= DeleteRowsV2Event:
		r.Change = Insert + Change(t-WriteRowsV2Event)
		c.Bytes(int(c.Uint(2)) - 2)
	default:
		return errRowsLayout
	}
	r.Width = c.Count()
	r.Present, r.PresentAfter = c.Bytes((r.Width+7)/8), nil
	if r.Change == Update {
		r.PresentAfter = c.Bytes((r.Width + 7) / 8)
	}
	r.DataOffset = HeaderSize + c.Offset()
	r.Data = c.Rest()
	if c.Short() {
		return errRowsShort
	}
	return nil
}

// IsDummy reports whether e is the Rows event with no table and no rows that only ends a statement.
func (e Event) IsDummy(checksum bool) bool {
	var r Rows
	if r.Parse(e, checksum) != nil || len(r.Data) != 0 {
		return false
	}
	id := e.TableID()
	return id == 1<<24-1 || id == 1<<32-1 || id == 1<<48-1
}
