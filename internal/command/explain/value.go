package explain

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// shortValue is how many bytes of a string are shown unless all is asked for.
const shortValue = 64

// show gives a value for a person. Under a wrong reading its bytes are arbitrary, and nothing here may mind.
func (c *column) show(v reading.Value, whole bool) string {
	if v.Null {
		return "NULL"
	}
	b := v.Bytes
	switch c.Type {
	case binlog.TypeTiny, binlog.TypeShort, binlog.TypeInt24, binlog.TypeLong, binlog.TypeLongLong:
		if c.declared == "" && signed(b) < 0 {
			return fmt.Sprintf("%d (%d if unsigned)", signed(b), little(b))
		}
	case binlog.TypeFloat, binlog.TypeDouble:
		return strconv.FormatFloat(float(b), 'g', -1, 8*len(b))
	case binlog.TypeBit:
		return fmt.Sprintf("b'%b'", big(b))
	case binlog.TypeEnum, binlog.TypeSet:
		if label, ok := c.label(little(b)); ok {
			return strconv.Quote(label)
		}
	case binlog.TypeTimestamp, binlog.TypeTimestamp2:
		return c.showTimestamp(b)
	}
	if text, ok := c.number(b); ok {
		return text
	} else if text, ok := c.temporal(b); ok {
		return text
	}
	return c.showString(c.padded(b), whole)
}

// number gives the types that SQL compares exactly with a number.
func (c *column) number(b []byte) (text string, ok bool) {
	switch c.Type {
	case binlog.TypeTiny, binlog.TypeShort, binlog.TypeInt24, binlog.TypeLong, binlog.TypeLongLong:
		if !c.unsigned {
			return strconv.FormatInt(signed(b), 10), true
		}
		fallthrough
	case binlog.TypeEnum, binlog.TypeSet:
		return strconv.FormatUint(little(b), 10), true
	case binlog.TypeBit:
		return strconv.FormatUint(big(b), 10), true
	case binlog.TypeDecimal:
		return decimal(b, uint32(c.Meta[0]), uint32(c.Meta[1])), true
	case binlog.TypeYear:
		if b[0] == 0 {
			return "0", true
		}
		return strconv.Itoa(1900 + int(b[0])), true
	}
	return "", false
}

// label names an ENUM's number, which counts from 1, or a SET's bits.
func (c *column) label(n uint64) (text string, ok bool) {
	if c.Type == binlog.TypeEnum {
		if n == 0 || n > uint64(len(c.labels)) {
			return "", false
		}
		return c.labels[n-1], true
	}
	var members []string
	for i, label := range c.labels {
		if n>>i&1 != 0 {
			members = append(members, label)
		}
	}
	return strings.Join(members, ","), len(c.labels) > 0 && n>>len(c.labels) == 0
}

// padded gives back the zeros that the binlog drops from the end of a BINARY.
func (c *column) padded(b []byte) []byte {
	if c.declared != "binary" {
		return b
	}
	return append(bytes.Clone(b), make([]byte, int(c.Size)-len(b))...)
}

func (c *column) showString(b []byte, whole bool) string {
	tail, cut := "", len(b)
	if cut > shortValue && !whole {
		tail, cut = fmt.Sprintf("... (%s)", count(len(b), "byte")), shortValue
	}
	// The cut may fall inside a character.
	for end := cut; end == cut || tail != "" && end > cut-utf8.UTFMax; end-- {
		if text, ok := c.decode(b[:end]); ok {
			return strconv.Quote(text) + tail
		}
	}
	return fmt.Sprintf("0x%X%s", b[:cut], tail)
}

// charsetNames gives the web's name where it is not MySQL's.
var charsetNames = map[string]string{
	"ucs2": "utf-16be", "utf16": "utf-16be", "utf16le": "utf-16le", "koi8r": "koi8-r", "koi8u": "koi8-u", "latin7": "iso-8859-13",
	"cp932": "sjis", "ujis": "euc-jp", "eucjpms": "euc-jp", "euckr": "euc-kr", "tis620": "tis-620", "macroman": "macintosh",
}

// decode gives the text that b is in the column's character set. Without one, it must be printable UTF-8.
func (c *column) decode(b []byte) (text string, ok bool) {
	if strings.HasPrefix(c.charset, "utf8") {
		return string(b), utf8.Valid(b)
	}
	charset, err := htmlindex.Get(cmp.Or(charsetNames[c.charset], c.charset))
	if err != nil {
		return string(b), printable(string(b))
	}
	text, err = charset.NewDecoder().String(string(b))
	return text, err == nil && !strings.ContainsRune(text, utf8.RuneError)
}

// decimal reads big-endian groups of nine digits, outward from the point. The
// first bit is set for a positive number; a negative one has all bits inverted.
func decimal(b []byte, precision, scale uint32) string {
	if len(b) == 0 {
		return "0"
	}
	b, sign := bytes.Clone(b), ""
	b[0] ^= 0x80
	if b[0]&0x80 != 0 {
		sign = "-"
		for i := range b {
			b[i] ^= 0xff
		}
	}
	c := binlog.NewCursor(b)
	group := func(digits uint32) string {
		return fmt.Sprintf("%0*d", digits, big(c.Bytes(int(binlog.DecimalSize(digits)))))
	}
	whole := group((precision - scale) % 9)
	for range (precision - scale) / 9 {
		whole += group(9)
	}
	text := sign + cmp.Or(strings.TrimLeft(whole, "0"), "0")
	if scale > 0 {
		text += "."
	}
	for left := scale; left > 0; left -= min(left, 9) {
		text += group(min(left, 9))
	}
	return text
}

func float(b []byte) float64 {
	if len(b) == 4 {
		return float64(math.Float32frombits(uint32(little(b))))
	}
	return math.Float64frombits(little(b))
}

func little(b []byte) uint64 {
	c := binlog.NewCursor(b)
	return c.Uint(len(b))
}

func signed(b []byte) int64 {
	spare := 64 - 8*len(b)
	return int64(little(b)<<spare) >> spare
}

func big(b []byte) (n uint64) {
	for _, next := range b {
		n = n<<8 | uint64(next)
	}
	return n
}
