package binlog

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Position is a place in a server's binlog. The offset is wider than the
// protocol's 32 bits, because one huge transaction can carry a file past 4 GiB.
type Position struct {
	File   string
	Offset uint64
}

// ParsePosition reads FILE:OFFSET.
func ParsePosition(s string) (Position, error) {
	if i := strings.LastIndexByte(s, ':'); i > 0 {
		if offset, err := strconv.ParseUint(s[i+1:], 10, 63); err == nil {
			return Position{s[:i], offset}, nil
		}
	}
	return Position{}, fmt.Errorf("%q is no binlog position: write FILE:OFFSET, such as mysql-bin.000042:1086", s)
}

func (p Position) String() string { return p.File + ":" + strconv.FormatUint(p.Offset, 10) }

// SameSeries reports whether two files differ only in their numbers. A restart with another --log-bin begins a new series.
func (p Position) SameSeries(q Position) bool {
	const digits = "0123456789"
	return strings.TrimRight(p.File, digits) == strings.TrimRight(q.File, digits)
}

// Compare orders two positions of one series. A longer file name is a later file, because
// file numbers outgrow their six digits. Between series the order says nothing about time.
func (p Position) Compare(q Position) int {
	if p.File == q.File {
		return cmp.Compare(p.Offset, q.Offset)
	}
	return cmp.Or(cmp.Compare(len(p.File), len(q.File)), strings.Compare(p.File, q.File))
}

// StepFile names the file that comes so many after another, or before it. There is none before the first, or for a name with no number.
func StepFile(name string, by int) (stepped string, ok bool) {
	afterDot := strings.LastIndexByte(name, '.') + 1
	stem, digits := name[:afterDot], name[afterDot:]
	number, err := strconv.ParseUint(digits, 10, 62)
	if stem == "" || err != nil || int64(number)+int64(by) < 1 {
		return "", false
	}
	return fmt.Sprintf("%s%0*d", stem, min(len(digits), 6), int64(number)+int64(by)), true
}
