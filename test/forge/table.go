package forge

import (
	"encoding/binary"

	"binlogmend/internal/mysql/binlog"
)

// Column is a column as a Table_map describes it.
type Column struct {
	Type     binlog.ColumnType
	Meta     []byte
	Nullable bool
}

// Table is a table and the id that it is logged under.
type Table struct {
	ID      uint64
	Name    binlog.TableName
	Columns []Column
}

// NewTable makes a table of the database shop.
func NewTable(id uint64, name string, columns ...Column) *Table {
	return &Table{ID: id, Name: binlog.TableName{Database: "shop", Name: name}, Columns: columns}
}

// Some columns.
var (
	Key      = Column{Type: binlog.TypeLong}
	Int      = Column{Type: binlog.TypeLong, Nullable: true}
	BigInt   = Column{Type: binlog.TypeLongLong, Nullable: true}
	Varchar  = Column{Type: binlog.TypeVarchar, Meta: []byte{40, 0}, Nullable: true}
	LongBlob = Column{Type: binlog.TypeBlob, Meta: []byte{4}, Nullable: true}
)

// Int32 is a value of Key or Int.
func Int32(n int) []byte { return binary.LittleEndian.AppendUint32(nil, uint32(n)) }

// Int64 is a value of BigInt.
func Int64(n int) []byte { return binary.LittleEndian.AppendUint64(nil, uint64(n)) }

// Text is a value of Varchar.
func Text(s string) []byte { return append([]byte{byte(len(s))}, s...) }

// Blob is a value of LongBlob.
func Blob(b []byte) []byte { return append(Int32(len(b)), b...) }

// Image lays out one value for each column; nil is NULL.
func Image(values ...[]byte) []byte {
	image := make([]byte, (len(values)+7)/8)
	for i := range 8 * len(image) {
		if i >= len(values) || values[i] == nil {
			image[i/8] |= 1 << (i % 8)
		}
	}
	for _, value := range values {
		image = append(image, value...)
	}
	return image
}

// Insert is a row that is written to t.
func (t *Table) Insert(values ...[]byte) Row { return Row{t, binlog.Insert, Image(values...)} }
