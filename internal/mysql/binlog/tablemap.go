package binlog

import "strings"

// TableName is a table's identity.
type TableName struct {
	Database, Name string
}

func (t TableName) String() string { return t.Database + "." + t.Name }

// Quoted is the name as SQL needs it.
func (t TableName) Quoted() string { return QuoteName(t.Database) + "." + QuoteName(t.Name) }

// QuoteName makes an SQL identifier of any text.
func QuoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// TableMap is a Table_map event.
//
//	table id (6)  flags (2)  size (1) database 0  size (1) table 0
//	column count  a type for each  metadata size  metadata  a bit for each that can be NULL
type TableMap struct {
	ID      uint64
	Table   TableName
	Columns []Column
}

// ParseTableMap reads a Table_map event. The result does not point into it.
func ParseTableMap(e Event, checksum bool) (TableMap, error) {
	c := NewCursor(e.Body(checksum))
	m := TableMap{ID: c.Uint(6)}
	c.Bytes(2)
	m.Table.Database = string(c.Bytes(int(c.Byte())))
	c.Byte()
	m.Table.Name = string(c.Bytes(int(c.Byte())))
	c.Byte()
	types := c.Bytes(c.Count())
	metadata := c.Bytes(c.Count())
	nullable := c.Bytes((len(types) + 7) / 8)
	if c.Short() {
		return TableMap{}, malformed("a Table_map that ends early")
	}
	m.Columns = parseColumns(types, metadata)
	for i := range m.Columns {
		m.Columns[i].Nullable = Bit(nullable, i)
	}
	return m, nil
}

// Bit reads bit i of a bitmap.
func Bit(bitmap []byte, i int) bool { return bitmap[i>>3]>>(i&7)&1 != 0 }
