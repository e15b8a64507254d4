package stored

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
)

// kind is how the values of a column are compared.
type kind byte

const (
	opaque  kind = iota // they are not: no SELECT gives what is logged
	integer             // by their digits
	decimal
	numbered // ENUM, SET, BIT and YEAR, by their numbers
	float    // by their bits
	date     // with or without a time of day, as text
	clock
	padded // CHAR and BINARY, whose padding is not logged
	varying
	large // BLOB, TEXT and geometry
)

var kindOfType = map[string]kind{
	"tinyint": integer, "smallint": integer, "mediumint": integer, "int": integer, "bigint": integer, "decimal": decimal,
	"enum": numbered, "set": numbered, "bit": numbered, "year": numbered, "float": float, "double": float,
	"date": date, "datetime": date, "timestamp": date, "time": clock,
	"char": padded, "binary": padded, "varchar": varying, "varbinary": varying,
	"tinyblob": large, "blob": large, "mediumblob": large, "longblob": large,
	"tinytext": large, "text": large, "mediumtext": large, "longtext": large,
	"geometry": large, "point": large, "linestring": large, "polygon": large, "multipoint": large,
	"multilinestring": large, "multipolygon": large, "geometrycollection": large, "geomcollection": large,
}

var kindOfLogged = map[binlog.ColumnType]kind{
	binlog.TypeTiny: integer, binlog.TypeShort: integer, binlog.TypeInt24: integer, binlog.TypeLong: integer, binlog.TypeLongLong: integer,
	binlog.TypeDecimal: decimal, binlog.TypeFloat: float, binlog.TypeDouble: float,
	binlog.TypeEnum: numbered, binlog.TypeSet: numbered, binlog.TypeBit: numbered, binlog.TypeYear: numbered,
	binlog.TypeDate: date, binlog.TypeNewDate: date, binlog.TypeDatetime: date, binlog.TypeDatetime2: date,
	binlog.TypeTimestamp: date, binlog.TypeTimestamp2: date, binlog.TypeTime: clock, binlog.TypeTime2: clock,
	binlog.TypeChar: padded, binlog.TypeVarchar: varying, binlog.TypeBlob: large, binlog.TypeGeometry: large,
}

// Column is one column of a Table.
type Column struct {
	Name      string
	Type      string // as the server shows it: int(10) unsigned
	Collation string // empty for bytes and numbers
	Nullable  bool
	Counts    bool   // it is AUTO_INCREMENT
	Default   string // empty for NULL

	kind     kind
	base     string // of its type: int
	unsigned bool
	members  int    // of an ENUM or SET
	pad      []byte // one character of padding
}

// NewColumn takes the fields of SHOW FULL COLUMNS.
func NewColumn(name, columnType, collation, null, extra string) Column {
	c := Column{Name: name, Type: columnType, Collation: collation, Nullable: null == "YES"}
	c.base = strings.ToLower(columnType[:strings.IndexAny(columnType+" ", "( ")])
	c.kind = kindOfType[c.base]
	c.unsigned = c.kind == integer && strings.Contains(columnType, "unsigned")
	if c.base == "enum" || c.base == "set" {
		tokens, _, _ := sqltext.Scan(columnType, sqltext.Mode{}) // with none, no member is accepted
		c.members = len(slices.DeleteFunc(tokens, func(t sqltext.Token) bool { return t.Kind != sqltext.String }))
	}
	extra = strings.ToUpper(extra)
	c.Counts = strings.Contains(extra, "AUTO_INCREMENT")
	if strings.Contains(extra, "VIRTUAL") || strings.Contains(extra, "STORED") || columnType == "year(2)" {
		c.kind = opaque
	}
	switch c.charset() {
	case "", "binary":
		c.pad = []byte{0}
	case "ucs2", "utf16":
		c.pad = []byte{0, ' '}
	case "utf16le":
		c.pad = []byte{' ', 0}
	case "utf32":
		c.pad = []byte{0, 0, 0, ' '}
	default:
		c.pad = []byte{' '}
	}
	return c
}

func (c *Column) charset() string {
	charset, _, _ := strings.Cut(c.Collation, "_")
	return charset
}

// Comparable reports whether the column's values can be compared with logged ones at all.
func (c *Column) Comparable() bool { return c.kind != opaque }

// Reads reports whether values that are logged as such a column mean the same in this one.
func (c *Column) Reads(logged *binlog.Column) bool {
	return c.kind == opaque || c.kind == kindOfLogged[logged.Type]
}

// Like reports whether the same logged bytes have the same form in both columns.
func (c *Column) Like(other *Column) bool {
	return c.kind == other.kind && c.unsigned == other.unsigned && bytes.Equal(c.pad, other.pad)
}

// Holds reports whether an ALTER from an earlier definition to this one kept every value as it was.
func (c *Column) Holds(earlier *Column) bool {
	moreMembers := (c.base == "enum" || c.base == "set") && strings.HasPrefix(c.Type, strings.TrimSuffix(earlier.Type, ")")+",")
	sameCollation := strings.Replace(c.Collation, "utf8mb3", "utf8", 1) == strings.Replace(earlier.Collation, "utf8mb3", "utf8", 1)
	hasRoom := c.Type == earlier.Type || c.widens(earlier) || moreMembers
	keepsNulls := c.Nullable || !earlier.Nullable
	keepsZeros := earlier.Counts || !c.Counts // a new AUTO_INCREMENT numbers them
	return c.Like(earlier) && hasRoom && sameCollation && keepsNulls && keepsZeros
}

var widerTypes = [][]string{
	{"tinyint", "smallint", "mediumint", "int", "bigint"},
	{"tinytext", "text", "mediumtext", "longtext"},
	{"tinyblob", "blob", "mediumblob", "longblob"},
}

// widens reports whether the column has the type of an earlier one, and at least as much room. BINARY would gain padding.
func (c *Column) widens(earlier *Column) bool {
	for _, types := range widerTypes {
		if was := slices.Index(types, earlier.base); was >= 0 {
			return slices.Index(types, c.base) >= was
		}
	}
	return c.base == earlier.base && (c.kind == varying || c.base == "char") && c.length() >= earlier.length()
}

// length is the number in a type such as varchar(9).
func (c *Column) length() int {
	n, _ := strconv.Atoi(strings.Trim(strings.TrimPrefix(c.Type, c.base), "()")) // the server's own words
	return n
}

// Expression selects the column so that AppendSelected can read it. The session must
// have character_set_results NULL, time_zone +00:00 and no PAD_CHAR_TO_FULL_LENGTH.
func (c *Column) Expression() string {
	name := binlog.QuoteName(c.Name)
	switch {
	case c.kind == float:
		// Scaling by a power of two is exact, so this gives all bits as an integer and an exponent. Only ATAN2 sees the sign of a zero.
		exponent := fmt.Sprintf("LEAST(FLOOR(LOG2(ABS(%s*1e0))),1023)", name)
		return fmt.Sprintf("IF(%s*1e0=0e0,IF(ATAN2(%[1]s,-1)<0,'-0p0','0p0'),CONCAT(CAST(%[1]s*1e0/POW(2,%s)*POW(2,%d) AS SIGNED),'p',CAST(%[2]s AS SIGNED)))",
			name, exponent, mantissaBits)
	case c.kind == numbered:
		return "CAST(" + name + " AS UNSIGNED)"
	case (c.kind == integer || c.kind == decimal) && strings.Contains(c.Type, "zerofill"):
		return name + "+0"
	}
	return name
}

const mantissaBits = 56 // a double's 52, with room for an exponent that LOG2 has rounded

// AppendSelected appends the form of what Expression gave, which is not NULL.
func (c *Column) AppendSelected(form, text []byte) []byte {
	if c.kind != float {
		return append(form, c.trim(text)...)
	}
	digits, power, _ := strings.Cut(string(text), "p")
	mantissa, _ := strconv.ParseFloat(digits, 64) // what cannot be read equals no row that has a value
	exponent, _ := strconv.Atoi(power)
	return binary.LittleEndian.AppendUint64(form, math.Float64bits(math.Ldexp(mantissa, exponent-mantissaBits)))
}

// AppendLogged appends the form of a value in the binlog, which is not NULL. The column Reads it.
func (c *Column) AppendLogged(form []byte, logged *binlog.Column, value []byte) []byte {
	switch c.kind {
	case float:
		return binary.LittleEndian.AppendUint64(form, math.Float64bits(binlog.Float(value)))
	case padded:
		if len(value)%len(c.pad) != 0 { // MySQL 5.1 strips the byte of a space, not the character
			value = append(bytes.Clone(value), ' ')
		}
		return append(form, c.trim(value)...)
	case varying, large, opaque:
		return append(form, value...)
	}
	text, _ := logged.Text(value, c.unsigned)
	return append(form, c.trim([]byte(text))...)
}

// trim removes what is shown or logged of a value, but is no part of it.
func (c *Column) trim(value []byte) []byte {
	switch c.kind {
	case padded:
		return c.unpadded(value)
	case decimal, date, clock:
		if bytes.IndexByte(value, '.') >= 0 {
			value = bytes.TrimSuffix(bytes.TrimRight(value, "0"), []byte("."))
		}
		if string(value) == "-0" {
			return value[1:]
		}
	}
	return value
}

func (c *Column) unpadded(value []byte) []byte {
	for len(value)%len(c.pad) == 0 && bytes.HasSuffix(value, c.pad) {
		value = value[:len(value)-len(c.pad)]
	}
	return value
}

// AsKey changes a form in place, so that more of the values that a unique key
// takes for one are equal. It never joins two that the key keeps apart.
func (c *Column) AsKey(form []byte) []byte {
	has := func(part string) bool { return strings.Contains(c.Collation, part) }
	if c.kind != padded && c.kind != varying || !has("_") {
		return form
	}
	if !has("nopad") && !has("0900") {
		form = c.unpadded(form)
	}
	folds := c.ignoresASCIICase()
	for i := 0; folds && i < len(form); i++ {
		if 'A' <= form[i] && form[i] <= 'Z' {
			form[i] += 'a' - 'A'
		}
	}
	return c.foldAccents(form)
}

// Searchable reports whether the column has a Literal.
func (c *Column) Searchable() bool {
	return c.kind == integer || c.kind == decimal || c.kind == date || c.kind == padded || c.kind == varying || c.base == "enum"
}

// Literal gives a constant that SQL takes for equal to a form, and maybe to others too.
func (c *Column) Literal(form []byte) string {
	switch {
	case c.kind == date:
		return "'" + string(form) + "'"
	case c.kind != padded && c.kind != varying:
		return string(form)
	case c.base == "binary":
		return "x'" + hex.EncodeToString(form) + strings.Repeat("00", max(c.length()-len(form), 0)) + "'"
	case c.Collation == "" || c.Collation == "binary":
		return "x'" + hex.EncodeToString(form) + "'"
	}
	// An introducer would fail on the bytes of a wrong reading.
	return fmt.Sprintf("CONVERT(x'%x' USING %s) COLLATE %s", form, binlog.QuoteName(c.charset()), binlog.QuoteName(c.Collation))
}
