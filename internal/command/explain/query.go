package explain

import (
	"crypto/md5"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
	"binlogmend/internal/terminal"
)

// lookup counts the rows of a table that equal an image.
type lookup struct {
	likeness
	label  string
	change binlog.Change
	tests  []string
}

func newLookup(label string, table reading.Table, columns []column, image []reading.Value) lookup {
	l := lookup{likeness: likenessOf(table, image), label: label}
	for i, v := range image {
		if c := &columns[i]; !v.Absent && c.Type != binlog.TypeJSON {
			l.tests = append(l.tests, c.test(v))
		}
	}
	return l
}

// selectLines joins lookups into one statement, so that they come back as one table.
func selectLines(lookups []lookup) (lines []string) {
	for i, l := range lookups {
		words := []string{fmt.Sprintf("UNION ALL SELECT '%s', COUNT(*)", l.label), "FROM " + l.table.Quoted()}
		if i == 0 {
			words[0] = fmt.Sprintf("SELECT '%s' AS choice, COUNT(*) AS found", l.label)
		}
		joint := "WHERE "
		for _, test := range l.tests {
			words, joint = append(words, joint+test), "AND "
		}
		lines = append(lines, fill("  ", "      ", words)...)
	}
	return pasteable(lines)
}

// pasteable ends a statement. One with a name that is unsafe to print goes on one line, in the form for that.
func pasteable(lines []string) []string {
	if sql := strings.Join(lines, " "); !terminal.Printable(sql) {
		return []string{"  " + terminal.Statement(strings.TrimSpace(sql))}
	}
	lines[len(lines)-1] += ";"
	return lines
}

// test is an SQL condition that holds for a value, whatever the session's sql_mode, time zone and character set.
func (c *column) test(v reading.Value) string {
	name := binlog.QuoteName(c.name)
	if v.Null {
		return name + " IS NULL"
	}
	text, exact := c.Text(v.Bytes, c.unsigned)
	switch {
	case c.Type == binlog.TypeFloat, c.Type == binlog.TypeDouble:
		return testFloat(name, v.Bytes)
	case c.Type == binlog.TypeTimestamp, c.Type == binlog.TypeTimestamp2:
		return testTimestamp(name, text)
	case !exact:
		return c.testString(name, c.padded(v.Bytes))
	case strings.ContainsAny(text[1:], "-:"): // a date or a time
		return name + " = '" + text + "'"
	}
	return name + " = " + text
}

// testTimestamp takes the value in UTC.
func testTimestamp(name, text string) string {
	whole, fraction := text[:len(time.DateTime)], text[len(time.DateTime):]
	moment, err := time.Parse(time.DateTime, whole)
	if err != nil {
		return name + " = '" + zeroTimestamp + "'"
	}
	return fmt.Sprintf("UNIX_TIMESTAMP(%s) = %d%s", name, moment.Unix(), fraction)
}

// testFloat allows for rounding, since no literal need equal a stored fraction.
func testFloat(name string, b []byte) string {
	f, digits, slack := binlog.Float(b), 15, 1e-13
	if len(b) == 4 {
		digits, slack = 8, 1e-6
	}
	const huge = 1e308
	switch low, high := f-math.Abs(f)*slack, f+math.Abs(f)*slack; {
	case math.IsNaN(f), math.IsInf(f, 0):
		return "FALSE" // no table holds such a value
	case f == 0:
		return name + " = 0"
	case f > huge:
		return fmt.Sprintf("%s >= %.*g", name, digits, low)
	case f < -huge:
		return fmt.Sprintf("%s <= %.*g", name, digits, high)
	default:
		return fmt.Sprintf("%s BETWEEN %.*g AND %.*g", name, digits, low, digits, high)
	}
}

// testString prefers the forms that can use an index.
func (c *column) testString(name string, b []byte) string {
	const longest = 255
	text, decoded := c.decode(b)
	switch plain := !slices.ContainsFunc(b, func(char byte) bool { return char < ' ' || char >= utf8.RuneSelf-1 || char == '\\' }); {
	case len(b) > longest, c.Type == binlog.TypeGeometry:
		return fmt.Sprintf("MD5(%s) = '%x'", name, md5.Sum(b))
	case plain && text == string(b):
		return name + " = " + sqltext.Literal(text)
	case c.charset == "":
		return fmt.Sprintf("%s = X'%X'", name, b)
	case decoded && (c.charset == "latin1" || strings.HasPrefix(c.charset, "utf8") && !strings.ContainsFunc(text, func(r rune) bool { return r > 0xffff })):
		return fmt.Sprintf("%s = _%s X'%X'", name, c.charset, b)
	}
	// The server refuses a literal that is not valid in its character set.
	return fmt.Sprintf("HEX(%s) = '%X'", name, b)
}
