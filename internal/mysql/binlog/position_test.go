package binlog_test

import (
	"cmp"
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
)

func TestParsePosition(t *testing.T) {
	for text, want := range map[string]binlog.Position{
		"mysql-bin.000042:1086": {File: "mysql-bin.000042", Offset: 1086},
		"a:b.000001:5000000000": {File: "a:b.000001", Offset: 5000000000},
	} {
		if got, err := binlog.ParsePosition(text); got != want || err != nil || got.String() != text {
			t.Errorf("%s: %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "mysql-bin.000042", ":4", "f:", "f:-4", "f:+4", "f:0x10", "f: 4", "f:9223372036854775808"} {
		if _, err := binlog.ParsePosition(text); err == nil || !strings.Contains(err.Error(), "FILE:OFFSET") {
			t.Errorf("%q: the error is %v", text, err)
		}
	}
}

func TestPositionsAreOrdered(t *testing.T) {
	ascending := []binlog.Position{
		{File: "b.000009", Offset: 4}, {File: "b.000009", Offset: 1 << 32}, {File: "b.000010", Offset: 4},
		{File: "b.999999", Offset: 900}, {File: "b.1000000", Offset: 4},
	}
	for i, p := range ascending {
		for j, q := range ascending {
			if got := p.Compare(q); got != cmp.Compare(i, j) {
				t.Errorf("%s against %s gives %d", p, q, got)
			}
		}
	}
}

func FuzzPosition(f *testing.F) {
	f.Add("mysql-bin.000042:1086")
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := binlog.ParsePosition(text); err == nil {
			if again, err := binlog.ParsePosition(p.String()); again != p || err != nil {
				t.Errorf("%q reads as %s, and that as %s (%v)", text, p, again, err)
			}
		}
	})
}
