package binlog

import (
	"fmt"
	"testing"
)

func TestVersionsAndTheBug(t *testing.T) {
	for text, want := range map[string]struct {
		version Version
		bug     bool
	}{
		"5.0.96": {50096, false}, "5.1.30": {50130, true}, "5.1.45-log": {50145, true}, "5.1.52sp1": {50152, true}, "5.1.53": {50153, false},
		"5.4.3-beta": {50403, true}, "5.5.0-m2": {50500, true}, "5.5.5-m3": {50505, true}, "5.5.6-rc": {50506, true}, "5.5.7-rc": {50507, false},
		"5.5.5-10.11.6-MariaDB": {101106, false}, "10.11.6-MariaDB-0+deb12u1": {101106, false}, "8.4.0": {80400, false},
		"5.0.145": {50099, false}, "5.1": {}, "": {}, "v5.1.45": {}, "5.-1.45": {},
	} {
		if got := ParseVersion(text); got != want.version || got.HasBug() != want.bug {
			t.Errorf("%q is %d, with the bug: %t; want %+v", text, got, got.HasBug(), want)
		}
	}
}

func FuzzParseVersion(f *testing.F) {
	f.Add("5.5.5-10.11.6-MariaDB")
	f.Add("99999999999999999999.1.2")
	f.Fuzz(func(t *testing.T, text string) {
		v := ParseVersion(text)
		if again := ParseVersion(fmt.Sprintf("%d.%d.%d-log", v/10000, v/100%100, v%100)); v < 0 || again != v {
			t.Errorf("%q is %d, which reads back as %d", text, v, again)
		}
	})
}
