package logfile_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/setup"
	"binlogmend/internal/stream"
	"binlogmend/internal/stream/logfile"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
)

// transaction is a unit as a caller sees it.
type transaction struct {
	at         binlog.Position
	repaired   string
	unfinished bool
	refused    bool
}

// outcome is all that came of a Read.
type outcome struct {
	*logfile.Summary
	transactions []transaction
	places       []logfile.Place
	err          error
}

func readFiles(t testing.TB, options logfile.Options, files ...corpus.File) outcome {
	t.Helper()
	dir := corpus.Folder(t, files...)
	var paths []string
	for _, f := range files {
		paths = append(paths, dir+"/"+f.Name)
	}
	return readPaths(t, options, paths...)
}

func readPaths(t testing.TB, options logfile.Options, paths ...string) (o outcome) {
	t.Helper()
	files, err := logfile.Expand(paths...)
	if err != nil {
		t.Fatal(err)
	}
	if options.Judge.Storage == nil {
		options.Judge = setup.Offline()
	}
	options.Batch = func(b *logfile.Batch) error {
		for i := range b.Units {
			if u := &b.Units[i]; u.Kind == stream.Transaction {
				events, err := io.ReadAll(b.Repaired(u).Reader())
				if err != nil {
					return err
				}
				at := binlog.Position{File: b.File, Offset: u.Start}
				o.transactions = append(o.transactions, transaction{at, string(events), u.Unfinished, len(u.Verdict().Refusals) > 0})
				o.places = append(o.places, b.Locate(u.Start))
			}
		}
		return nil
	}
	o.Summary, o.err = logfile.Read(t.Context(), files, options)
	return o
}

func readBinlogs(t testing.TB, contents ...[]byte) outcome {
	t.Helper()
	return readFiles(t, logfile.Options{}, corpus.Series("mysql-bin", contents...)...)
}

func readRelayLogs(t testing.TB, options logfile.Options, contents ...[]byte) outcome {
	t.Helper()
	return readFiles(t, options, corpus.Series("relay-bin", contents...)...)
}

// mustBe checks that the reading ended well, with these transactions and these kinds of note.
func (o outcome) mustBe(t testing.TB, want []transaction, notes ...logfile.NoteKind) {
	t.Helper()
	var kinds []logfile.NoteKind
	for _, note := range o.Notes {
		kinds = append(kinds, note.Kind)
	}
	if o.err != nil || !reflect.DeepEqual(kinds, notes) {
		t.Fatalf("error %v and notes %v; want notes of the kinds %v", o.err, o.Notes, notes)
	}
	o.mustHave(t, want)
}

func (o outcome) mustHave(t testing.TB, want []transaction) {
	t.Helper()
	if len(o.transactions) != len(want) {
		t.Fatalf("%d transactions, want %d", len(o.transactions), len(want))
	}
	for i, got := range o.transactions {
		if got != want[i] {
			t.Fatalf("transaction %d, at %s, differs from that at %s", i, got.at, want[i].at)
		}
	}
}

func (o outcome) mustFail(t testing.TB, name string, offset uint64, cause string) *logfile.Error {
	t.Helper()
	e, ok := errors.AsType[*logfile.Error](o.err)
	if !ok || !strings.HasSuffix(e.Path, "/"+name) || e.Offset != offset || !strings.Contains(e.Cause, cause) {
		t.Fatalf("error %v; want %q at %s:%d", o.err, cause, name, offset)
	}
	return e
}

// mixed is a closed binlog with a sound, a colliding and a split transaction.
func mixed(checksum bool) []byte {
	return forge.File(checksum, "mysql-bin.000002", forge.Sound, forge.Colliding, forge.Split)
}

func gzipped(data []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(data) // into memory
	_ = w.Close()
	return packed.Bytes()
}

func inUse(file []byte) []byte {
	file = bytes.Clone(file)
	binlog.Event(file[binlog.FirstOffset:]).SetFlags(binlog.FlagInUse)
	return file
}

func in(file int, offset uint64) binlog.Position {
	return binlog.Position{File: "mysql-bin.00000" + string(rune('0'+file)), Offset: offset}
}
