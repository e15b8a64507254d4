package explain

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/terminal"
)

// shortValue is how many bytes of a string are shown unless all is asked for.
const shortValue = 64

// show gives a value for a person. Under a wrong reading its bytes are arbitrary, and nothing here may mind.
func (c *column) show(v reading.Value, whole bool) string {
	if v.Null {
		return "NULL"
	}
	b := v.Bytes
	text, exact := c.Text(b, c.unsigned)
	switch c.Type {
	case binlog.TypeTiny, binlog.TypeShort, binlog.TypeInt24, binlog.TypeLong, binlog.TypeLongLong:
		if unsigned, _ := c.Text(b, true); c.declared == "" && unsigned != text {
			return fmt.Sprintf("%s (%s if unsigned)", text, unsigned)
		}
	case binlog.TypeFloat, binlog.TypeDouble:
		return strconv.FormatFloat(binlog.Float(b), 'g', -1, 8*len(b))
	case binlog.TypeBit:
		return fmt.Sprintf("b'%b'", numberIn(text))
	case binlog.TypeEnum, binlog.TypeSet:
		if label, ok := c.label(numberIn(text)); ok {
			return strconv.Quote(label)
		}
	case binlog.TypeTimestamp, binlog.TypeTimestamp2:
		if !strings.HasPrefix(text, zeroTimestamp) {
			return text + " UTC"
		}
	}
	if exact {
		return text
	}
	return c.showString(c.padded(b), whole)
}

const zeroTimestamp = "0000-00-00 00:00:00"

// numberIn reads the Text of a BIT, an ENUM or a SET.
func numberIn(text string) uint64 {
	n, _ := strconv.ParseUint(text, 10, 64) // it was printed from such a number
	return n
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
		return string(b), terminal.Printable(string(b))
	}
	text, err = charset.NewDecoder().String(string(b))
	return text, err == nil && !strings.ContainsRune(text, utf8.RuneError)
}
