package fix_test

import (
	"encoding/binary"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/command/fix"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/setup"
	"binlogmend/internal/stream/logfile"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
)

func numbered(n int) corpus.File {
	name := func(n int) string { return fmt.Sprintf("mysql-bin.%06d", n) }
	return corpus.File{Name: name(n), Data: forge.File(false, name(n+1), forge.Sound, forge.Split)}
}

func fixPaths(t *testing.T, paths ...string) (*fix.Result, error) {
	t.Helper()
	files, err := logfile.Expand(paths...)
	if err != nil {
		t.Fatal(err)
	}
	return fix.Run(t.Context(), files, t.TempDir(), logfile.Options{Judge: setup.Offline()})
}

// printed gives the text, and the words of its replay line, without folders and stems.
func printed(t *testing.T, result *fix.Result) (text, line string) {
	t.Helper()
	var out strings.Builder
	if err := result.WriteText(&out); err != nil {
		t.Fatal(err)
	}
	_, line, _ = strings.Cut(out.String(), "  mysqlbinlog --loose-skip-gtids ")
	line, _, _ = strings.Cut(line, " | mysql")
	words := strings.Fields(line)
	for i, word := range words {
		if ext := filepath.Ext(word); ext != "" {
			words[i] = strings.TrimLeft(ext, ".0")
		}
	}
	return out.String(), strings.Join(words, " ")
}

func TestTheReplayLine(t *testing.T) {
	one, two, three := numbered(1), numbered(2), numbered(3)
	in := func(files ...corpus.File) string { return corpus.Folder(t, files...) }
	cut := func(f corpus.File, size int) corpus.File { return corpus.File{Name: f.Name, Data: f.Data[:size]} }
	header := func(f corpus.File, field int, value uint32) corpus.File {
		f.Data = slices.Clone(f.Data)
		binary.LittleEndian.PutUint32(f.Data[binlog.FirstOffset+field:], value)
		return f
	}
	unrelated := in(one, corpus.File{Name: "other.000002", Data: two.Data})
	for name, c := range map[string]struct {
		paths         []string
		written       int
		line, warning string
	}{
		"two folders":        {[]string{in(three), in(one, two)}, 3, "1 2 3", ""},
		"that overlap":       {[]string{in(two, three), in(one, cut(two, 300))}, 3, "1 2 3", ""},
		"a stray copy":       {[]string{in(one, corpus.File{Name: one.Name + ".bak", Data: one.Data})}, 1, "1", ""},
		"the last is cut":    {[]string{in(one, cut(two, 300))}, 2, "1 2", ""},
		"no event":           {[]string{in(cut(one, 4))}, 1, "", ""},
		"one is missing":     {[]string{in(three), in(one)}, 2, "1", "mysql-bin.000002 is missing"},
		"a middle is cut":    {[]string{in(one, cut(two, 300), three)}, 3, "1 2", "it was cut short"},
		"a middle is empty":  {[]string{in(one, cut(two, 4), three)}, 3, "1", "before its first event"},
		"a renumbered copy":  {[]string{in(one, corpus.File{Name: two.Name, Data: one.Data})}, 2, "1", "under a new name"},
		"a renumbered gap":   {[]string{in(one, corpus.File{Name: two.Name, Data: three.Data}, corpus.File{Name: three.Name, Data: numbered(4).Data})}, 3, "1", "under a new name"},
		"another server":     {[]string{in(one), in(header(two, 5, 9))}, 2, "1", "another server"},
		"an older log":       {[]string{in(one), in(header(two, 0, 1))}, 2, "1", "begun before"},
		"unrelated, by name": {[]string{unrelated + "/" + one.Name, unrelated + "/other.000002"}, 2, "", "2 series"},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := fixPaths(t, c.paths...)
			if err != nil {
				t.Fatal(err)
			}
			text, line := printed(t, result)
			_, warnings, warned := strings.Cut(text, "WARNING: ")
			if len(result.Files) != c.written || line != c.line || warned != (c.warning != "") || !strings.Contains(warnings, c.warning) {
				t.Errorf("%s\nwant the line %q and the warning %q", text, c.line, c.warning)
			}
		})
	}
}

func TestAFolderOfSeveralSeriesIsRefused(t *testing.T) {
	one := numbered(1)
	relayed := forge.NewRelay().Describe(one.Data).Add(forge.Events(one.Data)[1:]...).Close("next")
	for series, other := range map[string]corpus.File{
		"relay-bin.[0-9]*": {Name: "relay-bin.000001", Data: relayed},
		"saved":            {Name: "saved", Data: one.Data},
	} {
		_, err := fixPaths(t, corpus.Folder(t, one, other))
		if err == nil || !strings.Contains(err.Error(), "/mysql-bin.[0-9]*") || !strings.Contains(err.Error(), "/"+series) {
			t.Errorf("%s: %v", series, err)
		}
	}
}

func TestTheReplayEndsAtAHoleInsideARelayLog(t *testing.T) {
	file := forge.File(false, "next", forge.Sound, forge.Sound, forge.Sound)
	events := forge.Events(file)
	each := (len(events) - 2) / 3
	opened := func() *forge.Relay {
		return forge.NewRelay().Connect(binlog.Position{File: "mysql-bin.000001", Offset: 4}, file)
	}
	relayLogs := func(contents ...[]byte) string { return corpus.Folder(t, corpus.Series("relay-bin", contents...)...) }

	result, written := mustFix(t, relayLogs(opened().Add(events[1:1+each]...).Add(events[1+2*each:1+3*each]...).Close("next")), logfile.Options{})
	text, line := printed(t, result)
	if line != fmt.Sprintf("--stop-position=%d 1", forge.Start(forge.Events(written[0])[1+each])) || strings.Contains(text, "CHANGE MASTER") {
		t.Error(text)
	}

	// A last transaction that is unfinished is no hole, though it starts in an earlier file.
	result, _ = mustFix(t, relayLogs(opened().Add(events[1:3+each]...).Close("next"), forge.NewRelay().Describe(file).Add(events[3+each]).Bytes), logfile.Options{})
	text, line = printed(t, result)
	if line != "1 2" || len(result.Warnings) > 0 || !strings.Contains(text, "CHANGE MASTER") {
		t.Error(text)
	}

	file = forge.File(false, "next", func(l *forge.Log, _ int) {
		l.Begin()
		l.Query("shop", "DELETE FROM orders")
		l.Commit()
	})
	result, _ = mustFix(t, relayLogs(forge.NewRelay().Describe(file).Add(forge.Events(file)[2:4]...).Close("next")), logfile.Options{})
	text, line = printed(t, result)
	if line != "" || !strings.Contains(text, "only the end of a transaction") {
		t.Error(text)
	}
}

func TestTheReplayLineMakesRoomForLargeStatements(t *testing.T) {
	for size, want := range map[int]struct{ server, client bool }{1 << 10: {}, 800 << 10: {true, false}, 12 << 20: {true, true}} {
		result, err := fixPaths(t, corpus.Folder(t, corpus.Series("mysql-bin", forge.File(false, "next", forge.LargeRows(size)))...))
		if err != nil {
			t.Fatal(err)
		}
		text, _ := printed(t, result)
		if strings.Contains(text, "target's max_allowed_packet") != want.server || strings.HasSuffix(text, "| mysql --max-allowed-packet=1G\n") != want.client {
			t.Errorf("with a row of %d bytes:\n%s", size, text)
		}
	}
}
