package forge

import (
	"encoding/binary"
	"math/rand/v2"

	"binlogmend/internal/mysql/binlog"
)

// Dice makes random columns and rows, the same ones for the same seed. It works
// out sizes by itself, so that it can check the code that reads them.
type Dice struct{ *rand.Rand }

// NewDice starts a sequence.
func NewDice(seed uint64) Dice { return Dice{rand.New(rand.NewPCG(seed, 56226))} }

// OldDecimal is a DECIMAL from before 5.0.3, whose size no Table_map gives. Dice.Column never picks it.
var OldDecimal = Column{Type: binlog.TypeOldDecimal, Nullable: true}

var plainColumns = []struct {
	code binlog.ColumnType
	meta []byte
	size int
}{
	{binlog.TypeTiny, nil, 1}, {binlog.TypeShort, nil, 2}, {binlog.TypeInt24, nil, 3}, {binlog.TypeLong, nil, 4},
	{binlog.TypeLongLong, nil, 8}, {binlog.TypeFloat, []byte{4}, 4}, {binlog.TypeDouble, []byte{8}, 8},
	{binlog.TypeYear, nil, 1}, {binlog.TypeDate, nil, 3}, {binlog.TypeTime, nil, 3},
	{binlog.TypeTimestamp, nil, 4}, {binlog.TypeDatetime, nil, 8},
}

// Column is of any type that MySQL 5.1 logs with its size.
func (d Dice) Column() Column {
	c := Column{Nullable: d.IntN(3) > 0}
	limit := []int{0, 1, 3, 10, 40, 255, 256, 765}[d.IntN(8)]
	switch d.IntN(16) {
	case 0:
		precision := 1 + d.IntN(65)
		c.Type, c.Meta = binlog.TypeDecimal, []byte{byte(precision), byte(d.IntN(min(precision, 30) + 1))}
	case 1:
		bits := 1 + d.IntN(64)
		c.Type, c.Meta = binlog.TypeBit, []byte{byte(bits % 8), byte(bits / 8)}
	case 2:
		c.Type, c.Meta = binlog.TypeChar, []byte{byte(binlog.TypeEnum), byte(1 + d.IntN(2))}
	case 3:
		c.Type, c.Meta = binlog.TypeChar, []byte{byte(binlog.TypeSet), []byte{1, 2, 3, 4, 8}[d.IntN(5)]}
	case 4, 5:
		c.Type, c.Meta = binlog.TypeChar, []byte{byte(binlog.TypeChar) ^ byte(limit>>8)<<4, byte(limit)}
		if d.IntN(4) == 0 {
			c.Type = binlog.TypeOldVarchar
		}
	case 6, 7:
		c.Type, c.Meta = binlog.TypeVarchar, []byte{byte(limit), byte(limit >> 8)}
	case 8:
		c.Type, c.Meta = binlog.TypeBlob, []byte{byte(1 + d.IntN(4))}
		if d.IntN(5) == 0 {
			c.Type, c.Meta[0] = binlog.TypeGeometry, 4
		}
	default:
		plain := plainColumns[d.IntN(len(plainColumns))]
		c.Type, c.Meta = plain.code, plain.meta
	}
	return c
}

// Row is a change to a row of t, with random values.
func (d Dice) Row(t *Table, change binlog.Change) Row {
	image := func() []byte {
		values := make([][]byte, len(t.Columns))
		for i, c := range t.Columns {
			if !c.Nullable || d.IntN(5) > 0 {
				values[i] = d.Value(c)
			}
		}
		return Image(values...)
	}
	row := Row{t, change, image()}
	if change == binlog.Update {
		row.Bytes = append(row.Bytes, image()...)
	}
	return row
}

// Value has the right size for c, and bytes that need make no sense.
func (d Dice) Value(c Column) []byte {
	for _, plain := range plainColumns {
		if c.Type == plain.code {
			return d.bytes(plain.size)
		}
	}
	switch c.Type {
	case binlog.TypeOldDecimal:
		return []byte(" 12.50")
	case binlog.TypeDecimal:
		size := func(digits byte) int { return int(digits/9)*4 + []int{0, 1, 1, 2, 2, 3, 3, 4, 4}[digits%9] }
		return d.bytes(size(c.Meta[0]-c.Meta[1]) + size(c.Meta[1]))
	case binlog.TypeBit:
		return d.bytes((int(c.Meta[0]) + 8*int(c.Meta[1]) + 7) / 8)
	case binlog.TypeBlob, binlog.TypeGeometry:
		return d.counted(int(c.Meta[0]), min(1<<(8*c.Meta[0])-1, 1100))
	}
	limit := int(binary.LittleEndian.Uint16(c.Meta))
	if c.Type != binlog.TypeVarchar {
		if inner := binlog.ColumnType(c.Meta[0]); inner == binlog.TypeEnum || inner == binlog.TypeSet {
			return d.bytes(int(c.Meta[1]))
		}
		limit = int(c.Meta[0]^byte(binlog.TypeChar))<<4 + int(c.Meta[1])
	}
	return d.counted(1+min(limit/256, 1), limit)
}

// counted is a length and so many bytes: mostly few, and sometimes the limit.
func (d Dice) counted(prefix, limit int) []byte {
	size := d.IntN(min(limit, 9) + 1)
	if d.IntN(30) == 0 {
		size = limit
	}
	return append(Int32(size)[:prefix], d.bytes(size)...)
}

// bytes are mostly those that could be taken for a length or for a row's NULL bits.
func (d Dice) bytes(n int) []byte {
	const misleading = "\x00\x00\x00\x01\x02\x03\xe0\xf0\xf8\xfc\xfe\xff"
	data := make([]byte, n)
	for i := range data {
		data[i] = byte(d.Uint32())
		if d.IntN(4) > 0 {
			data[i] = misleading[d.IntN(len(misleading))]
		}
	}
	return data
}
