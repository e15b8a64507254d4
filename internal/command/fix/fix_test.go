package fix_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/command/fix"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/setup"
	"binlogmend/internal/stream/logfile"
	"binlogmend/rewrite"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
)

func run(ctx context.Context, t testing.TB, input, out string, options logfile.Options) (*fix.Result, error) {
	t.Helper()
	files, err := logfile.Expand(input)
	if err != nil {
		t.Fatal(err)
	}
	if options.Judge.Storage == nil {
		options.Judge = setup.Offline()
	}
	return fix.Run(ctx, files, out, options)
}

// mustFix gives the files that were written, having checked that each is a sound binlog.
func mustFix(t testing.TB, input string, options logfile.Options) (result *fix.Result, written [][]byte) {
	t.Helper()
	out := t.TempDir()
	result, err := run(t.Context(), t, input, out, options)
	if err != nil {
		t.Fatal(err)
	}
	if left := listing(t, out); len(left) != len(result.Files)+1 {
		t.Fatalf("the folder holds %v", left)
	}
	for _, path := range result.Files {
		written = append(written, mustRead(t, path))
	}
	mustBeSound(t, result.Files)
	return result, written
}

// mustBeSound relies on logfile to check each log_pos and checksum.
func mustBeSound(t testing.TB, paths []string) {
	t.Helper()
	files, err := logfile.Expand(paths...)
	if err != nil || slices.ContainsFunc(files, logfile.File.IsRelayLog) {
		t.Fatalf("%v are no binlogs: %v", paths, err)
	}
	found := func(f *rewrite.Finding, _ logfile.Place) { t.Errorf("damage is left at %s", f.At) }
	if _, err := logfile.Read(t.Context(), files, logfile.Options{Judge: setup.Offline(), Finding: found}); err != nil {
		t.Fatal(err)
	}
}

func mustRead(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func listing(t testing.TB, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func binlogs(t testing.TB, contents ...[]byte) string {
	return corpus.Folder(t, corpus.Series("mysql-bin", contents...)...)
}

func withRules(rules ...rewrite.Rule) logfile.Options {
	judge, set := setup.Offline(), rewrite.NewRules(rules...)
	judge.Rules = func() *rewrite.Rules { return set }
	return logfile.Options{Judge: judge}
}

// outline is the table of each Rows event, by the last map of its id, and the text of each Query.
func outline(t testing.TB, file []byte) (lines []string) {
	t.Helper()
	var format *binlog.Format
	var err error
	tables := map[uint64]string{}
	for _, e := range forge.Events(file) {
		if e.Type() == binlog.FormatEvent {
			format, err = binlog.ParseFormat(e)
		}
		if err != nil {
			t.Fatal(err)
		}
		switch e.Role(format.Checksum) {
		case binlog.RoleTableMap:
			var m binlog.TableMap
			m, err = binlog.ParseTableMap(e, format.Checksum)
			tables[m.ID] = m.Table.String()
		case binlog.RoleRows:
			lines = append(lines, tables[e.TableID()])
		case binlog.RoleBegin, binlog.RoleEnd:
			q, _ := binlog.ParseQuery(e, format.Checksum) // an Xid has no text
			lines = append(lines, "("+string(q.Text)+")")
		}
	}
	return lines
}

func TestTheCorpus(t *testing.T) {
	for _, c := range corpus.Decided(t) {
		t.Run(c.Name, func(t *testing.T) {
			result, written := mustFix(t, c.Dir, logfile.Options{})
			var got, want []string
			for _, event := range c.Rows {
				want = append(want, slices.Compact(slices.Clone(event.Tables))...)
			}
			old := map[string][]byte{}
			for i, f := range c.Files(t) {
				old[f.Name] = f.Data
				if filepath.Base(result.Files[i]) != f.Name {
					t.Errorf("%s was written as %s", f.Name, result.Files[i])
				}
				if unchanged := bytes.Equal(f.Data, written[i]); c.Name == "healthy" && !unchanged {
					t.Error("a sound file has changed")
				}
				got = append(got, slices.DeleteFunc(outline(t, written[i]), func(s string) bool { return s[0] == '(' })...)
			}
			if !slices.Equal(got, want) {
				t.Errorf("the events are of %v, want %v", got, want)
			}
			if !slices.Equal(result.Replay, result.Files) || len(result.Warnings) > 0 {
				t.Errorf("the replay is %v, with the warnings %v", result.Replay, result.Warnings)
			}
			mustLeadToTheSameEvents(t, result, old)
		})
	}
}

// mustLeadToTheSameEvents checks each line of positions.tsv, and that each BEGIN has one.
func mustLeadToTheSameEvents(t *testing.T, result *fix.Result, old map[string][]byte) {
	t.Helper()
	text := string(mustRead(t, result.Positions))
	for _, line := range strings.Split(strings.TrimSpace(text), "\n")[1:] {
		var name string
		var from, to int
		if _, err := fmt.Sscan(line, &name, &from, &to); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		before, after := old[name][from:], mustRead(t, filepath.Join(filepath.Dir(result.Positions), name))[to:]
		const upToLogPos = 13
		if !bytes.Equal(before[:min(len(before), upToLogPos)], after[:min(len(after), upToLogPos)]) {
			t.Errorf("%q leads to another event", line)
		}
	}
	for name, data := range old {
		for _, e := range forge.Events(data) {
			if e.Role(false) == binlog.RoleBegin && !strings.Contains(text, fmt.Sprintf("%s\t%d\t", name, forge.Start(e))) {
				t.Errorf("no line for %s:%d", name, forge.Start(e))
			}
		}
	}
}

// long is a transaction with splits, rows of some hundred KB, and statements with no end flag.
func long(l *forge.Log, _ int) {
	l.Begin()
	files := forge.NewTable(0, "files", forge.Key, forge.LongBlob)
	for n := range 4000 {
		l.Statement(forge.SplitTables(), forge.SplitRows(n)...)
		if n%1000 < 3 {
			l.Map(files)
			l.Rows(0, binlog.Insert, 2, forge.Image(forge.Int32(n), forge.Blob(make([]byte, n*100))), n%1000 == 0)
			l.Query("shop", "SAVEPOINT s")
		}
	}
	l.Commit()
}

func TestASpilledTransactionGivesTheSameFile(t *testing.T) {
	for _, checksum := range []bool{false, true} {
		input := binlogs(t, forge.File(checksum, "mysql-bin.000002", forge.Split, long, forge.Sound))
		roomy, want := mustFix(t, input, logfile.Options{})
		judge := setup.Offline()
		judge.MaxHeld = 1
		tight, got := mustFix(t, input, logfile.Options{Judge: judge})
		if !bytes.Equal(got[0], want[0]) || roomy.Closed != 8 || tight.Closed != 8 || tight.Split != 4001 {
			t.Errorf("checksum %t: %+v, against %+v in memory", checksum, tight, roomy)
		}
	}
}

func TestRules(t *testing.T) {
	file := forge.File(false, "mysql-bin.000002", forge.Twins, forge.Twins, forge.Sound)
	events := forge.Events(file)
	at := func(event int) binlog.Position {
		return binlog.Position{File: "mysql-bin.000001", Offset: forge.Start(events[event])}
	}
	rows := []rewrite.Table{{Database: "shop", Name: "audit"}, {Database: "shop", Name: "outbox"}}
	result, written := mustFix(t, binlogs(t, file), withRules(
		rewrite.Rule{At: at(6), Rows: rows}, rewrite.Rule{At: at(13), Skip: true}, rewrite.Rule{At: at(15), Rows: rows, Line: 9}))
	want := "(BEGIN) shop.orders shop.audit shop.outbox () (BEGIN) shop.orders shop.audit shop.queue ()"
	if got := strings.Join(outline(t, written[0]), " "); got != want {
		t.Errorf("wrote %s", got)
	}
	var text strings.Builder
	if err := result.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	for _, words := range []string{"2 transactions", "1 by a rule", "left out the transaction at " + at(8).String(), "the rule on line 9"} {
		if !strings.Contains(text.String(), words) {
			t.Errorf("%s\nlacks %q", &text, words)
		}
	}
}

func TestAFailureLeavesNothing(t *testing.T) {
	sound := forge.File(false, "next", forge.Split)
	corrupt := forge.File(false, "next", func(l *forge.Log, _ int) { l.Event(binlog.TableMapEvent, make([]byte, 9)) })
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, c := range []struct {
		last    []byte
		options logfile.Options
		want    string
	}{
		{forge.File(false, "next", forge.Sound, forge.Twins), logfile.Options{}, "stop at mysql-bin.000002:"},
		{[]byte("-- MySQL dump"), logfile.Options{}, "mysql-bin.000002, offset 0: it is no binlog"},
		{corrupt, logfile.Options{}, "it is corrupt: malformed event: a Table_map"},
		{sound, logfile.Options{Progress: func(n int64) {
			if n > int64(len(sound)) {
				cancel()
			}
		}}, "canceled"},
	} {
		parent := t.TempDir()
		_, err := run(ctx, t, binlogs(t, sound, c.last), parent+"/new/folder", c.options)
		if err == nil || !strings.Contains(err.Error(), c.want) || len(listing(t, parent)) > 0 {
			t.Errorf("error %v, want %q; left %v", err, c.want, listing(t, parent))
		}
	}
}

func TestNoFileIsOverwritten(t *testing.T) {
	file := forge.File(false, "next", forge.Split)
	input := binlogs(t, file, file)
	if _, err := run(t.Context(), t, input, input, logfile.Options{}); err == nil || !bytes.Equal(mustRead(t, input+"/mysql-bin.000001"), file) {
		t.Errorf("writing over the input: %v", err)
	}
	for _, name := range []string{"mysql-bin.000002", "positions.tsv"} {
		for _, early := range []bool{true, false} {
			out, options := t.TempDir(), logfile.Options{}
			take := func(int64) {
				if err := os.Symlink("nowhere", out+"/"+name); err != nil && !errors.Is(err, fs.ErrExist) {
					t.Error(err)
				}
			}
			options.Progress = take
			if early {
				take(0)
				options.Progress = func(int64) { t.Error("the work began, though it could not be kept") }
			}
			_, err := run(t.Context(), t, input, out, options)
			if left := listing(t, out); err == nil || !strings.Contains(err.Error(), name+" exists") || !slices.Equal(left, []string{name}) {
				t.Errorf("%s, early %t: %v, and left %v", name, early, err, left)
			}
		}
	}
	files, _ := logfile.Expand(input, binlogs(t, forge.File(false, "next", forge.Sound)))
	if _, err := fix.Run(t.Context(), files, t.TempDir(), logfile.Options{}); err == nil || !strings.Contains(err.Error(), "would both be written") {
		t.Errorf("two inputs with one name: %v", err)
	}
}

func TestCopiesAreAsPrivateAsTheirInput(t *testing.T) {
	result, _ := mustFix(t, binlogs(t, forge.File(false, "next", forge.Split)), logfile.Options{})
	if info, err := os.Stat(result.Files[0]); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("%v, %v", info, err)
	}
}

func TestAPartOfAFile(t *testing.T) {
	file := forge.File(true, "next", forge.Sound, forge.Split, forge.Colliding)
	events := forge.Events(file)
	want := "(BEGIN) shop.orders shop.notes shop.sums ()"
	for name, c := range map[string]struct {
		data  []byte
		until uint64
		notes int
	}{"until": {file, forge.Start(events[16]), 0}, "cut short": {file[:len(file)-60], 0, 1}} {
		result, written := mustFix(t, binlogs(t, c.data), logfile.Options{From: forge.Start(events[9]), Until: c.until})
		if got := strings.Join(outline(t, written[0]), " "); got != want || len(result.Notes) != c.notes {
			t.Errorf("%s: wrote %s, with the notes %v", name, got, result.Notes)
		}
	}
}

func TestRelayLogsBecomeBinlogs(t *testing.T) {
	old, upgraded := forge.File(false, "next", forge.Split, forge.Colliding), forge.File(true, "next", forge.Split)
	a, b := forge.Events(old), forge.Events(upgraded)
	opening := func(file string) binlog.Position { return binlog.Position{File: file, Offset: 4} }
	logs := corpus.Series("relay-bin",
		forge.NewRelay().Close("relay-bin.000002"),
		forge.NewRelay().Connect(opening("mysql-bin.000001"), old).Add(a[1:5]...).Close("relay-bin.000003"),
		// The primary crashes before its second commit, and comes back with checksums.
		forge.NewRelay().Describe(old).Add(a[5:len(a)-2]...).Connect(opening("mysql-bin.000002"), upgraded).Add(b[1:len(b)-1]...).Close("relay-bin.000004"),
		forge.NewRelay().Close("relay-bin.000005"))
	result, written := mustFix(t, corpus.Folder(t, logs...), logfile.Options{})

	if got := strings.Join(outline(t, written[1]), " "); got != "(BEGIN) shop.orders shop.notes shop.sums ()" {
		t.Errorf("the second file holds %s", got)
	}
	if got := strings.Join(outline(t, written[2]), " "); got != "(BEGIN) shop.orders shop.audit shop.queue (ROLLBACK) (BEGIN) shop.orders shop.notes shop.sums ()" {
		t.Errorf("the third file holds %s", got)
	}
	end := fmt.Sprint("mysql-bin.000002:", forge.Start(b[len(b)-1]))
	if len(written) != 4 || len(outline(t, written[0]))+len(outline(t, written[3])) != 0 || result.Next != end {
		t.Errorf("%+v; want the end %s", result, end)
	}
	lines := strings.Split(strings.TrimSpace(string(mustRead(t, result.Positions))), "\n")
	first := fmt.Sprintf("relay-bin.000002\t%d\t%d\tmysql-bin.000001:%[2]d", bytes.Index(logs[1].Data, a[1]), forge.Start(a[1]))
	if len(lines) != 5 || lines[0] != "file\told\tnew\tprimary" || lines[1] != first || !strings.HasSuffix(lines[4], "\t"+end) {
		t.Errorf("positions: %q", lines)
	}
}
