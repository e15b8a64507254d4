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

func TestStepFile(t *testing.T) {
	for _, c := range []struct {
		name string
		by   int
		want string
	}{
		{"mysql-bin.000009", 1, "mysql-bin.000010"}, {"db.1-bin.000010", -3, "db.1-bin.000007"}, {"old.009", 1, "old.010"},
		{"a.999999", 1, "a.1000000"}, {"a.1000000", -1, "a.999999"},
		{"a.000001", -1, ""}, {"a.index", 1, ""}, {"000001", 1, ""}, {"a.+1", 1, ""}, {"", 1, ""},
	} {
		if got, ok := binlog.StepFile(c.name, c.by); got != c.want || ok != (c.want != "") {
			t.Errorf("%q by %d gives %q, %t; want %q", c.name, c.by, got, ok, c.want)
		}
	}
}

func FuzzStepFile(f *testing.F) {
	f.Add("mysql-bin.999999", int16(1))
	f.Fuzz(func(t *testing.T, name string, by int16) {
		stepped, ok := binlog.StepFile(name, int(by))
		next, hasNext := binlog.StepFile(stepped, 1)
		if !ok || !hasNext {
			return
		}
		if a, b := (binlog.Position{File: stepped}), (binlog.Position{File: next}); !a.SameSeries(binlog.Position{File: name}) || a.Compare(b) >= 0 {
			t.Errorf("%q by %d gives %q, and then %q", name, by, stepped, next)
		}
	})
}
