package binlog

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Text gives a logged value as SQL compares it exactly: a number, or a date or
// time, with a TIMESTAMP in UTC. ENUM, SET and BIT give their numbers. It is not
// ok for strings and floats. Under a wrong reading the bytes are arbitrary, which
// does no harm as long as there are Size of them.
func (c *Column) Text(b []byte, unsigned bool) (text string, ok bool) {
	switch c.Type {
	case TypeTiny, TypeShort, TypeInt24, TypeLong, TypeLongLong:
		if unsigned {
			return strconv.FormatUint(littleEndian(b), 10), true
		}
		return strconv.FormatInt(signed(b), 10), true
	case TypeEnum, TypeSet:
		return strconv.FormatUint(littleEndian(b), 10), true
	case TypeBit:
		return strconv.FormatUint(bigEndian(b), 10), true
	case TypeDecimal:
		return decimalText(b, uint32(c.Meta[0]), uint32(c.Meta[1])), true
	case TypeYear:
		if b[0] == 0 {
			return "0", true
		}
		return strconv.Itoa(1900 + int(b[0])), true
	}
	return c.temporalText(b)
}

// Float reads a FLOAT's four bytes or a DOUBLE's eight.
func Float(b []byte) float64 {
	if len(b) == 4 {
		return float64(math.Float32frombits(uint32(littleEndian(b))))
	}
	return math.Float64frombits(littleEndian(b))
}

// decimalText reads big-endian groups of nine digits, outward from the point. The
// first bit is set for a positive number; a negative one has all bits inverted.
func decimalText(b []byte, precision, scale uint32) string {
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
	c := NewCursor(b)
	group := func(digits uint32) string {
		return fmt.Sprintf("%0*d", digits, bigEndian(c.Bytes(int(DecimalSize(digits)))))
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

// temporalText reads dates and times. The old types are little-endian; those from
// 5.6 on are big-endian, offset so that they sort, and end with a byte for each
// two digits of fraction.
//
//	DATE       year (15 bits)  month (4)  day (5)
//	TIME       the number hhmmss, signed
//	DATETIME   the number YYYYMMDDhhmmss
//	TIME2      sign (1)  hour (11)  minute (6)  second (6)
//	DATETIME2  sign (1)  year*13+month (17)  day (5)  hour (5)  minute (6)  second (6)
func (c *Column) temporalText(b []byte) (text string, ok bool) {
	switch c.Type {
	case TypeDate, TypeNewDate:
		n := littleEndian(b)
		return dateText(n>>9, n>>5&15, n&31), true
	case TypeTime:
		sign, n := magnitude(signed(b))
		return sign + clockText(n/10000, n/100%100, n%100), true
	case TypeDatetime:
		n := littleEndian(b)
		return dateText(n/1e10, n/1e8%100, n/1e6%100) + " " + clockText(n/1e4%100, n/100%100, n%100), true
	case TypeTimestamp:
		return timestampText(littleEndian(b)), true
	case TypeTime2:
		bits := 8 * (len(b) - 3)
		sign, n := magnitude(int64(bigEndian(b) - 1<<(8*len(b)-1)))
		return sign + clockText(n>>bits>>12, n>>bits>>6&63, n>>bits&63) + c.fraction(n&(1<<bits-1)), true
	case TypeDatetime2:
		n := bigEndian(b[:5]) &^ (1 << 39)
		return dateText(n>>22/13, n>>22%13, n>>17&31) + " " + clockText(n>>12&31, n>>6&63, n&63) + c.fraction(bigEndian(b[5:])), true
	case TypeTimestamp2:
		return timestampText(bigEndian(b[:4])) + c.fraction(bigEndian(b[4:])), true
	}
	return "", false
}

// fraction prints a number of hundredths, ten-thousandths or millionths with the column's digits.
func (c *Column) fraction(n uint64) string {
	digits := int(c.Meta[0])
	if digits == 0 {
		return ""
	}
	if digits%2 == 1 {
		n /= 10
	}
	return fmt.Sprintf(".%0*d", digits, n)
}

func timestampText(seconds uint64) string {
	if seconds == 0 {
		return "0000-00-00 00:00:00"
	}
	return time.Unix(int64(seconds), 0).UTC().Format(time.DateTime)
}

func dateText(year, month, day uint64) string { return fmt.Sprintf("%04d-%02d-%02d", year, month, day) }

func clockText(hour, minute, second uint64) string {
	return fmt.Sprintf("%02d:%02d:%02d", hour, minute, second)
}

func magnitude(n int64) (sign string, size uint64) {
	if n < 0 {
		return "-", uint64(-n)
	}
	return "", uint64(n)
}

func littleEndian(b []byte) uint64 {
	c := NewCursor(b)
	return c.Uint(len(b))
}

func signed(b []byte) int64 {
	spare := max(64-8*len(b), 0)
	return int64(littleEndian(b)<<spare) >> spare
}

func bigEndian(b []byte) (n uint64) {
	for _, next := range b {
		n = n<<8 | uint64(next)
	}
	return n
}
