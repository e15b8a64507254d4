package decisions

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

var twinTables = []binlog.TableName{{Database: "shop", Name: "a"}, {Database: "shop", Name: "b"}}

// decision gives the one row of a statement to a table.
func decision(file string, offset uint64, kind reading.Kind, table int32) reading.Decision {
	d := reading.Decision{
		Key:  reading.Key{At: binlog.Position{File: file, Offset: offset}, Hash: [16]byte{1, byte(offset)}},
		Kind: kind, Timestamp: 1_700_000_000, Tables: twinTables, Proof: "proof of " + string(kind),
		Choices: reading.Choices{}.Add(80, reading.Graph{{End: 9, Table: table}}),
	}
	if kind == reading.Equivalent {
		d.CertainFrom = binlog.Position{File: file, Offset: offset + 500}
	}
	return d
}

func open(t testing.TB, dir string) *Store {
	s := Open(dir)
	t.Cleanup(s.Close)
	return s
}

func record(t testing.TB, s *Store, decisions ...reading.Decision) {
	t.Helper()
	if err := s.Record(t.Context(), decisions); err != nil {
		t.Fatal(err)
	}
}

func find(t testing.TB, s *Store, key reading.Key) *reading.Decision {
	t.Helper()
	d, err := s.Reader().Find(t.Context(), key)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func wantCounts(t *testing.T, s *Store, schema, witness, equivalent uint64) {
	t.Helper()
	got, err := s.Counts(t.Context())
	if want := (map[string]uint64{"schema": schema, "witness": witness, "equivalent": equivalent}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("the counts are %v, %v; want %v", got, err, want)
	}
}

func TestAnotherStoreFindsWhatWasRecorded(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd ?#%41 name")
	serve, want := open(t, dir), decision("b.000001", 100, reading.Equivalent, 1)
	if d := find(t, serve, want.Key); d != nil {
		t.Fatalf("an empty store has %+v", d)
	}
	wantCounts(t, serve, 0, 0, 0)
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("reading made the folder: %v", err)
	}
	record(t, open(t, dir), want)
	got := find(t, serve, want.Key)
	if got == nil {
		t.Fatal("it is not found")
	}
	want.Recorded, want.Series = got.Recorded, got.Series
	if !reflect.DeepEqual(*got, want) || got.Recorded.IsZero() {
		t.Errorf("got %+v, want %+v", *got, want)
	}
	wantCounts(t, serve, 0, 0, 1)
	want.Hash[5]++
	if d := find(t, serve, want.Key); d != nil {
		t.Errorf("another history at that position matches %+v", d)
	}
	files, _ := filepath.Glob(filepath.Join(filepath.Dir(dir), "*", "*"))
	for _, path := range append(files, dir) {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is not for its owner alone: %v, %v", path, info.Mode(), err)
		}
	}
}

func TestAWitnessReplacesTheSchemaButNoOtherWitness(t *testing.T) {
	s := open(t, t.TempDir())
	record(t, s, decision("b.000001", 100, reading.BySchema, 0))
	first := decision("b.000001", 100, reading.ByWitness, 1)
	record(t, s, first)
	record(t, s, first, decision("b.000001", 100, reading.BySchema, 0))
	err := s.Record(t.Context(), []reading.Decision{decision("b.000001", 50, reading.ByWitness, 0), decision("b.000001", 100, reading.Equivalent, 0)})
	if conflict, ok := errors.AsType[*Conflict](err); !ok || conflict.At != first.At {
		t.Errorf("a contradiction gives %v", err)
	}
	if d := find(t, s, first.Key); !reflect.DeepEqual(d.Choices, first.Choices) {
		t.Errorf("the decision is now %+v", d)
	}
	wantCounts(t, s, 0, 1, 0)
}
