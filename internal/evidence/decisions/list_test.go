package decisions

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

func listed(t testing.TB, s *Store, filter Filter) (all []reading.Decision) {
	t.Helper()
	for d, err := range s.List(t.Context(), filter) {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, *d)
	}
	return all
}

var oddTable = binlog.TableName{Database: "sh'op", Name: "a\"`\n%é"}

func mixed(t testing.TB) *Store {
	s := open(t, t.TempDir())
	odd := decision("b.999999", 200, reading.ByWitness, 0)
	odd.Tables = []binlog.TableName{oddTable}
	record(t, s, decision("b.1000000", 100, reading.Equivalent, 1), odd, decision("b.999999", 100, reading.BySchema, 0),
		decision("other.000001", 100, reading.ByWitness, 0))
	return s
}

func TestFiltersPickTheSameForListAndDrop(t *testing.T) {
	at := func(file string, offset uint64) binlog.Position { return binlog.Position{File: file, Offset: offset} }
	for filter, want := range map[Filter]string{
		{}:                             "[b.999999:100 b.999999:200 b.1000000:100 other.000001:100]",
		{From: at("b.999999", 200)}:    "[b.999999:200 b.1000000:100]",
		{Until: at("b.999999", 200)}:   "[b.999999:100]",
		{Until: at("b.1000001", 0)}:    "[b.999999:100 b.999999:200 b.1000000:100]",
		{Until: at("other.000002", 0)}: "[other.000001:100]",
		{Table: oddTable}:              "[b.999999:200]",
		{Table: binlog.TableName{Database: "a", Name: "shop"}}: "[]",
		{Table: twinTables[1], Kind: reading.ByWitness}:        "[other.000001:100]",
	} {
		s := mixed(t)
		var got []binlog.Position
		for _, d := range listed(t, s, filter) {
			got = append(got, d.At)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%+v lists %v, want %s", filter, got, want)
		}
		if _, err := s.Drop(t.Context(), filter); err != nil {
			t.Fatal(err)
		}
		left, counts := listed(t, s, Filter{}), map[reading.Kind]uint64{}
		for _, d := range left {
			counts[d.Kind]++
		}
		if len(left) != 4-len(got) || len(listed(t, s, filter)) > 0 {
			t.Errorf("dropping %+v leaves %+v", filter, left)
		}
		wantCounts(t, s, counts[reading.BySchema], counts[reading.ByWitness], counts[reading.Equivalent])
	}
}

// Two histories have decisions at the same offsets, and no page ends between them.
func TestEveryDecisionIsFoundAcrossPages(t *testing.T) {
	s := open(t, t.TempDir())
	all := []reading.Decision{decision("b.000001", 4, reading.ByWitness, 0)}
	for i := range uint64(3 * pageDecisions) {
		d := decision("b.000001", 100+i/2*10, reading.ByWitness, int32(i%2))
		d.Hash[2] = byte(i % 2)
		all = append(all, d)
	}
	record(t, s, all...)
	r := s.Reader()
	for _, want := range slices.Concat(all, all[:5]) {
		if got, err := r.Find(t.Context(), want.Key); err != nil || got == nil || !bytes.Equal(got.Choices, want.Choices) {
			t.Fatalf("at %s: %+v, %v", want.At, got, err)
		}
	}
	if n := len(listed(t, s, Filter{})); n != len(all) {
		t.Errorf("listed %d of %d", n, len(all))
	}
	later := decision("b.000001", 105, reading.ByWitness, 0)
	record(t, s, later)
	if got, _ := r.Find(t.Context(), later.Key); got == nil {
		t.Error("a reader overlooks what its own process has recorded")
	}
}

func TestASeriesNeverStandsForTwoDecisionsOnAStatement(t *testing.T) {
	series := func(s *Store, offset uint64, table int32) uint32 {
		d := decision("b.000001", offset, reading.ByWitness, table)
		record(t, s, d)
		return find(t, s, d.Key).Series
	}
	dir := t.TempDir()
	serve := open(t, dir)
	first := series(serve, 100, 0)
	if series(open(t, t.TempDir()), 100, 0) != first || series(open(t, t.TempDir()), 100, 1) == first {
		t.Error("two proxies must have one series just if they were settled alike")
	}
	second := series(serve, 200, 0)
	if series(serve, 300, 1) != second {
		t.Error("each round has its own series, and so costs a relay log")
	}
	if _, err := open(t, dir).Drop(t.Context(), Filter{From: binlog.Position{File: "b.000001", Offset: 300}}); err != nil {
		t.Fatal(err)
	}
	if series(serve, 300, 0) == second {
		t.Error("a decision that was dropped and made anew has its old series")
	}
}

func exportOf(t testing.TB, s *Store) string {
	var out strings.Builder
	if _, err := s.Export(t.Context(), &out, Filter{}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestACopyIsTheSameHoweverItWasSaved(t *testing.T) {
	from := mixed(t)
	text := exportOf(t, from)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for _, saved := range []string{text, strings.TrimSpace(text), "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") + "\r\n", wide} {
		to := open(t, t.TempDir())
		for _, wantAdded := range []int{4, 0} {
			if total, added, err := to.Import(t.Context(), strings.NewReader(saved)); total != 4 || added != wantAdded || err != nil {
				t.Fatalf("imported %d with %d new: %v", total, added, err)
			}
		}
		if got, want := listed(t, to, Filter{}), listed(t, from, Filter{}); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestABadExportAddsNothing(t *testing.T) {
	text := exportOf(t, mixed(t))
	lines := strings.SplitAfter(text, "\n")
	to := open(t, t.TempDir())
	for bad, want := range map[string]string{
		"":                                     "no export",
		"SQLite format 3\x00":                  "no export",
		strings.Join(lines[:3], ""):            "cut short after line 3",
		text[:len(lines[0])+len(lines[1])+9]:   "line 3 is damaged or cut short",
		text + text:                            "one export at a time",
		strings.Replace(text, lines[2], "", 1): "has been changed",
		strings.Replace(text, `"version":1`, `"version":2`, 1): "format 2",
		strings.Replace(text, `"witness"`, `"guess"`, 1):       "unknown kind",
	} {
		if _, _, err := to.Import(t.Context(), strings.NewReader(bad)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		wantCounts(t, to, 0, 0, 0)
	}
}

func FuzzImport(f *testing.F) {
	f.Add(exportOf(f, mixed(f)))
	f.Fuzz(func(t *testing.T, text string) {
		s := open(t, t.TempDir())
		_, added, err := s.Import(t.Context(), strings.NewReader(text))
		if n := len(listed(t, s, Filter{})); n > added || err != nil && n > 0 {
			t.Errorf("%d are there after %d were added, with %v", n, added, err)
		}
	})
}

func TestAFileThatIsNoStoreOfThisReleaseIsLeftAlone(t *testing.T) {
	for sql, want := range map[string]string{
		"PRAGMA user_version = 2":   "it has format 2",
		"PRAGMA application_id = 1": "another program's",
		"":                          "import a backup",
	} {
		s := mixed(t)
		db, _ := s.file.connect()
		if _, err := db.Exec(sql); err != nil {
			t.Fatal(err)
		}
		s.Close()
		if sql == "" {
			if err := os.WriteFile(s.Path(), bytes.Repeat([]byte("junk"), 4096), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		before, _ := os.ReadFile(s.Path())
		s = open(t, filepath.Dir(s.Path()))
		d := decision("b.999999", 300, reading.ByWitness, 0)
		_, readErr := s.Reader().Find(t.Context(), d.Key)
		for _, err := range []error{readErr, s.Record(t.Context(), []reading.Decision{d})} {
			if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), s.Path()) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		s.Close()
		if after, _ := os.ReadFile(s.Path()); !bytes.Equal(before, after) {
			t.Errorf("%s: the file was changed", want)
		}
	}
}

func TestAStoreThatIsReplacedIsFollowed(t *testing.T) {
	s := mixed(t)
	dir := filepath.Dir(s.Path())
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	other := open(t, dir)
	record(t, other, decision("b.000001", 4, reading.ByWitness, 0))
	wantCounts(t, s, 0, 1, 0)
	record(t, s, decision("b.000001", 40, reading.ByWitness, 0))
	wantCounts(t, other, 0, 2, 0)
}
