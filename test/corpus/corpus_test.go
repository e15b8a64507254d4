package corpus

import (
	"slices"
	"testing"
)

// Tests range over these lists, so an empty one would let them all pass.
func TestCasesAreFound(t *testing.T) {
	if decided, open := len(Decided(t)), len(Undecided(t)); decided < 18 || open < 9 {
		t.Errorf("found %d decided and %d undecided cases, want at least 18 and 9", decided, open)
	}
}

func TestAnswersPointAtRowsEvents(t *testing.T) {
	types := map[string]byte{"write": 23, "update": 24, "delete": 25}
	for _, c := range All(t) {
		files := c.Files(t)
		for _, e := range c.Rows {
			data := files[slices.IndexFunc(files, func(f File) bool { return f.Name == e.File })].Data
			if got := data[e.Start+4]; got != types[e.Kind] {
				t.Errorf("%s: the event at %s:%d has type %d, but rows.tsv says %s", c.Name, e.File, e.Start, got, e.Kind)
			}
		}
	}
}
