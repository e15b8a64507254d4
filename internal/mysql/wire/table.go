package wire

import (
	"encoding/binary"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// Table is a result with its types, for a Peer.
type Table struct {
	Columns []Column
	Rows    [][]string // a column of type Null has no values, whatever stands here
}

// Column is a name and a type.
type Column struct {
	Name string
	Type Type
}

// Type is what a client's driver makes of a column's values.
type Type byte

// The types.
const (
	Text Type = iota
	Signed
	Unsigned
	Decimal
	Null
)

// TextTable makes a table that holds only text.
func TextTable(names []string, rows ...[]string) Table {
	t := Table{Rows: rows}
	for _, name := range names {
		t.Columns = append(t.Columns, Column{Name: name})
	}
	return t
}

// SendTable answers a command with rows, or with OK if t has no columns.
//
//	column count  a packet for each column  EOF  a packet for each row  EOF
func (p *Peer) SendTable(t Table) error {
	if len(t.Columns) == 0 {
		return p.OK()
	}
	eof := binary.LittleEndian.AppendUint16([]byte{mysql.EOF_HEADER, 0, 0}, p.status)
	payloads := [][]byte{mysql.PutLengthEncodedInt(uint64(len(t.Columns)))}
	for i := range t.Columns {
		payloads = append(payloads, t.field(i).Dump())
	}
	payloads = append(payloads, eof)
	for _, row := range t.Rows {
		payloads = append(payloads, t.encode(row))
	}
	return p.send(append(payloads, eof)...)
}

func (t Table) field(column int) *mysql.Field {
	const binaryCollation, anyDecimals, bytesInACharacter = 63, 31, 3
	f := &mysql.Field{Name: []byte(t.Columns[column].Name), Charset: binaryCollation, Flag: mysql.BINARY_FLAG | mysql.NOT_NULL_FLAG}
	var longest string
	for _, row := range t.Rows {
		if len(row[column]) > len(longest) {
			longest = row[column]
		}
	}
	f.ColumnLength = uint32(len(longest))
	switch t.Columns[column].Type {
	case Text:
		f.Type, f.Charset, f.Flag, f.Decimal = mysql.MYSQL_TYPE_VAR_STRING, utf8GeneralCI, mysql.NOT_NULL_FLAG, anyDecimals
		f.ColumnLength *= bytesInACharacter
	case Signed:
		f.Type = mysql.MYSQL_TYPE_LONGLONG
	case Unsigned:
		f.Type, f.Flag = mysql.MYSQL_TYPE_LONGLONG, f.Flag|mysql.UNSIGNED_FLAG
	case Decimal:
		_, fraction, _ := strings.Cut(longest, ".")
		f.Type, f.Decimal = mysql.MYSQL_TYPE_NEWDECIMAL, byte(len(fraction))
	case Null:
		f.Type, f.Flag = mysql.MYSQL_TYPE_NULL, mysql.BINARY_FLAG
	}
	return f
}

func (t Table) encode(row []string) (payload []byte) {
	const null = 0xfb
	for i, value := range row {
		if t.Columns[i].Type == Null {
			payload = append(payload, null)
		} else {
			payload = append(payload, mysql.PutLengthEncodedString([]byte(value))...)
		}
	}
	return payload
}
