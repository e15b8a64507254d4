package explain

import (
	"fmt"
	"time"

	"binlogmend/internal/mysql/binlog"
)

const zeroTimestamp = "0000-00-00 00:00:00"

// temporal gives a date or a time as MySQL prints it. The old types are
// little-endian; those from 5.6 on are big-endian, offset so that they sort,
// and end with a byte for each two digits of fraction.
//
//	DATE       year (15 bits)  month (4)  day (5)
//	TIME       the number hhmmss, signed
//	DATETIME   the number YYYYMMDDhhmmss
//	TIME2      sign (1)  hour (11)  minute (6)  second (6)
//	DATETIME2  sign (1)  year*13+month (17)  day (5)  hour (5)  minute (6)  second (6)
func (c *column) temporal(b []byte) (text string, ok bool) {
	switch c.Type {
	case binlog.TypeDate, binlog.TypeNewDate:
		n := little(b)
		return date(n>>9, n>>5&15, n&31), true
	case binlog.TypeTime:
		sign, n := magnitude(signed(b))
		return sign + clock(n/10000, n/100%100, n%100), true
	case binlog.TypeDatetime:
		n := little(b)
		return date(n/1e10, n/1e8%100, n/1e6%100) + " " + clock(n/1e4%100, n/100%100, n%100), true
	case binlog.TypeTime2:
		bits := 8 * (len(b) - 3)
		sign, n := magnitude(int64(big(b) - 1<<(8*len(b)-1)))
		return sign + clock(n>>bits>>12, n>>bits>>6&63, n>>bits&63) + c.fraction(n&(1<<bits-1)), true
	case binlog.TypeDatetime2:
		n := big(b[:5]) &^ (1 << 39)
		return date(n>>22/13, n>>22%13, n>>17&31) + " " + clock(n>>12&31, n>>6&63, n&63) + c.fraction(big(b[5:])), true
	}
	return "", false
}

// unix reads a TIMESTAMP of either kind.
func (c *column) unix(b []byte) (seconds uint64, fraction string) {
	if c.Type == binlog.TypeTimestamp {
		return little(b), ""
	}
	return big(b[:4]), c.fraction(big(b[4:]))
}

func (c *column) showTimestamp(b []byte) string {
	seconds, fraction := c.unix(b)
	if seconds == 0 {
		return zeroTimestamp + fraction
	}
	return utc(seconds) + fraction + " UTC"
}

// fraction prints a number of hundredths, ten-thousandths or millionths with the column's digits.
func (c *column) fraction(n uint64) string {
	digits := int(c.Meta[0])
	if digits == 0 {
		return ""
	}
	if digits%2 == 1 {
		n /= 10
	}
	return fmt.Sprintf(".%0*d", digits, n)
}

func magnitude(n int64) (sign string, size uint64) {
	if n < 0 {
		return "-", uint64(-n)
	}
	return "", uint64(n)
}

func utc(seconds uint64) string           { return time.Unix(int64(seconds), 0).UTC().Format(time.DateTime) }
func date(year, month, day uint64) string { return fmt.Sprintf("%04d-%02d-%02d", year, month, day) }
func clock(hour, minute, second uint64) string {
	return fmt.Sprintf("%02d:%02d:%02d", hour, minute, second)
}
