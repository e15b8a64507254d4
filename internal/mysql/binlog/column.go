package binlog

// ColumnType is a column's type code.
type ColumnType byte

// The types of MySQL 5.1, and the few that later servers added.
const (
	TypeOldDecimal ColumnType = 0 // from before 5.0.3; the map does not give its size
	TypeTiny       ColumnType = 1
	TypeShort      ColumnType = 2
	TypeLong       ColumnType = 3
	TypeFloat      ColumnType = 4
	TypeDouble     ColumnType = 5
	TypeNull       ColumnType = 6
	TypeTimestamp  ColumnType = 7
	TypeLongLong   ColumnType = 8
	TypeInt24      ColumnType = 9
	TypeDate       ColumnType = 10
	TypeTime       ColumnType = 11
	TypeDatetime   ColumnType = 12
	TypeYear       ColumnType = 13
	TypeNewDate    ColumnType = 14
	TypeVarchar    ColumnType = 15
	TypeBit        ColumnType = 16
	TypeTimestamp2 ColumnType = 17
	TypeDatetime2  ColumnType = 18
	TypeTime2      ColumnType = 19
	TypeJSON       ColumnType = 245
	TypeDecimal    ColumnType = 246
	TypeEnum       ColumnType = 247
	TypeSet        ColumnType = 248
	TypeBlob       ColumnType = 252
	TypeOldVarchar ColumnType = 253 // from before 5.0.3; logged like CHAR
	TypeChar       ColumnType = 254
	TypeGeometry   ColumnType = 255
)

// Column says how a column's values are laid out in a row.
type Column struct {
	Type     ColumnType // ENUM and SET, which are logged as CHAR, have their own
	Meta     [2]byte    // the map's metadata for it, as logged
	Nullable bool
	Unknown  bool   // the size of a value cannot be told
	Prefix   uint8  // the bytes of length before a value; 0 for a fixed size
	Size     uint32 // the fixed size, or the most that the length may state
}

var fixedSizes = map[ColumnType]uint32{
	TypeNull: 0, TypeTiny: 1, TypeYear: 1, TypeShort: 2,
	TypeInt24: 3, TypeDate: 3, TypeNewDate: 3, TypeTime: 3,
	TypeLong: 4, TypeTimestamp: 4, TypeLongLong: 8, TypeDatetime: 8,
}

var metadataSizes = map[ColumnType]int{
	TypeOldDecimal: 0,
	TypeFloat:      1, TypeDouble: 1, TypeBlob: 1, TypeGeometry: 1, TypeJSON: 1,
	TypeTimestamp2: 1, TypeDatetime2: 1, TypeTime2: 1,
	TypeVarchar: 2, TypeBit: 2, TypeDecimal: 2, TypeChar: 2, TypeOldVarchar: 2, TypeEnum: 2, TypeSet: 2,
}

func parseColumns(types, metadata []byte) []Column {
	columns := make([]Column, len(types))
	c := NewCursor(metadata)
	lost := false // after an unknown type, nothing says where the next one's metadata starts
	for i, code := range types {
		col := &columns[i]
		col.Type = ColumnType(code)
		if size, fixed := fixedSizes[col.Type]; fixed {
			col.Size = size
			continue
		}
		n, known := metadataSizes[col.Type]
		lost = lost || !known
		copy(col.Meta[:], c.Bytes(n))
		col.Unknown = lost || !col.layOut()
	}
	if !lost && (c.Short() || c.Offset() != len(metadata)) {
		// Some type has other metadata than assumed, so trust none of it.
		for i := range columns {
			_, fixed := fixedSizes[columns[i].Type]
			columns[i].Unknown = !fixed
		}
	}
	return columns
}

// layOut sets Prefix and Size from the metadata, and reports whether it made sense.
func (c *Column) layOut() bool {
	first, second := uint32(c.Meta[0]), uint32(c.Meta[1])
	switch c.Type {
	case TypeFloat:
		c.Size = 4
	case TypeDouble:
		c.Size = 8
	case TypeTime2:
		c.Size = 3 + (first+1)/2
	case TypeTimestamp2:
		c.Size = 4 + (first+1)/2
	case TypeDatetime2:
		c.Size = 5 + (first+1)/2
	case TypeBit: // odd bits, whole bytes
		c.Size = second + min(first, 1)
	case TypeDecimal: // precision, scale
		c.Size = DecimalSize(first-second) + DecimalSize(second)
		return first >= second
	case TypeBlob, TypeGeometry, TypeJSON:
		c.Prefix, c.Size = c.Meta[0], 1<<32-1
		return first >= 1 && first <= 4
	case TypeVarchar:
		c.limitTo(first | second<<8)
	case TypeChar, TypeOldVarchar, TypeEnum, TypeSet:
		// The real type, then the size, whose two high bits hide inverted in the type.
		c.Type = ColumnType(first | 0x30)
		if c.Type == TypeEnum || c.Type == TypeSet {
			c.Size = second
			return true
		}
		c.limitTo(second | (first&0x30^0x30)<<4)
		return c.Type == TypeChar || c.Type == TypeOldVarchar
	default:
		return false
	}
	return true
}

func (c *Column) limitTo(size uint32) {
	c.Prefix, c.Size = 1, size
	if size > 255 {
		c.Prefix = 2
	}
}

// DecimalSize is the bytes that hold so many digits on one side of a DECIMAL's point.
func DecimalSize(digits uint32) uint32 { return digits/9*4 + (digits%9+1)/2 }
