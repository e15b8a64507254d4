package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"binlogmend/internal/command/fix"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// runFix repairs into a new folder.
func runFix(t *testing.T, args ...string) (result fix.Result) {
	t.Helper()
	out := testbed.Run(t, append([]string{"fix", "--json", "--out", t.TempDir()}, args...)...)
	if err := json.Unmarshal([]byte(out.Stdout), &result); err != nil || out.Code != 0 || out.Stderr != "" {
		t.Fatalf("%+v: %v", out, err)
	}
	return result
}

// pipeToServer is mysqlbinlog FILES | mysql, by default with the server's own programs.
func pipeToServer(t *testing.T, server *testbed.Server, files ...string) error {
	t.Helper()
	script := server.Flavor.Run(t, "mysqlbinlog", files...)
	if script.Code != 0 {
		t.Fatalf("mysqlbinlog: %s", script.Stderr)
	}
	flavor := server.Flavor
	if len(script.Stdout) > 1<<20 {
		flavor = testbed.MariaDB // the client of 5.7 is very slow on one statement of that size
	}
	program, err := flavor.Program("mysql")
	testbed.Must(t, err)
	client := exec.CommandContext(t.Context(), program, "--no-defaults", "--user=root", "--socket="+server.Socket)
	if len(script.Stdout) > 16<<20 { // as fix prints it
		client.Args = append(client.Args, fix.LargePackets)
	}
	client.Stdin = strings.NewReader(script.Stdout)
	if out, err := client.CombinedOutput(); err != nil {
		return fmt.Errorf("mysql: %w: %.500s", err, out)
	}
	return nil
}

func fixConfig(t *testing.T, yaml string) string {
	return filepath.Join(corpus.Folder(t, corpus.File{Name: "config.yaml", Data: []byte(yaml)}), "config.yaml")
}

// answersAsRules is a config with no primary, and the right answer for each event that the bytes leave open.
func answersAsRules(t *testing.T, c corpus.Case) string {
	yaml := "rules:\n"
	for _, event := range c.Rows {
		if !event.BytesDecide {
			yaml += fmt.Sprintf("  - at: %s:%d\n    rows: [%s]\n", event.File, event.Start, strings.Join(event.Tables, ", "))
		}
	}
	return fixConfig(t, yaml)
}

func TestFixAndARealReplayReachTheCorpusTables(t *testing.T) {
	var cases []corpus.Case
	fixed := map[string][]string{}
	for _, c := range corpus.All(t) {
		switch {
		case c.BytesDecide():
			fixed[c.Name] = runFix(t, c.Dir).Files
		case c.Name == "rows-without-maps": // no rule can name the table of such rows
			continue
		default:
			fixed[c.Name] = runFix(t, "--config", answersAsRules(t, c), c.Dir).Files
		}
		cases = append(cases, c)
	}
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		server := testbed.Borrow(t, f)
		for _, c := range cases {
			t.Run(c.Name, func(t *testing.T) {
				testbed.Must(t, server.DropDatabases())
				testbed.Must(t, pipeToServer(t, server, fixed[c.Name]...))
				server.MustHold(t, c.Tables)
			})
		}
	})
}

// The control for the test above. The second case is why fix supplies missing end flags.
func TestAReplayWithNoFixGoesWrong(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.MariaDB, testbed.Options{})
	for _, name := range []string{"trigger-two-widths", "savepoint-in-trigger"} {
		c := corpus.Get(t, name)
		testbed.Must(t, server.DropDatabases())
		if err := pipeToServer(t, server, c.Unpack(t)...); server.MustTables(t) == c.Tables {
			t.Errorf("%s needed no fix; the client said %v", name, err)
		}
	}
}

func TestFixRecoversToAPointInTime(t *testing.T) {
	t.Parallel()
	l := newReplayLedger(true).splits(3).rotate().splits(3).rotate()
	input := corpus.Folder(t, l.files...)
	server := testbed.Borrow(t, testbed.MySQL57)

	// The backup holds two transactions, and the last one is the mistake.
	testbed.Must(t, pipeToServer(t, server, runFix(t, "--until", l.ends[2].String(), input).Files...))
	server.MustHold(t, l.upTo(2))
	result := runFix(t, input)
	positions, err := os.ReadFile(result.Positions)
	testbed.Must(t, err)
	moved := func(n int) string {
		_, rest, _ := strings.Cut(string(positions), fmt.Sprintf("%s\t%d\t", l.ends[n].File, l.ends[n].Offset))
		offset, _, _ := strings.Cut(rest, "\n")
		return offset
	}
	testbed.Must(t, pipeToServer(t, server, append([]string{"--start-position=" + moved(2), "--stop-position=" + moved(5)}, result.Files...)...))
	server.MustHold(t, l.upTo(5))
}

func mustBeEmpty(t *testing.T, dir string) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		t.Errorf("the folder holds %v: %v", entries, err)
	}
}

func TestFixFailsWithNothingWritten(t *testing.T) {
	t.Parallel()
	twins, out := corpus.Get(t, "twins-no-evidence"), t.TempDir()
	sound := forge.File(false, "mysql-bin.000002", forge.Sound)
	corrupt := corpus.Folder(t, corpus.Series("mysql-bin", append(bytes.Clone(sound), make([]byte, 40)...))...)
	for _, c := range []struct {
		args  []string
		code  int
		words []string
	}{
		{[]string{twins.Dir}, 1, []string{"stop at mysql-bin.000001:1086 (shop.audit, shop.outbox)", "Nothing was written"}},
		{[]string{corpus.Get(t, "rows-without-maps").Dir}, 1, []string{"no Table_map"}},
		{[]string{corrupt}, 2, []string{fmt.Sprintf("mysql-bin.000001, offset %d: it is corrupt", len(sound)), "--until"}},
		{[]string{"--config", fixConfig(t, "rule: []\n"), twins.Dir}, 2, []string{"unknown key"}},
		{[]string{"--until", "mysql-bin.000001:99999", corpus.Get(t, "merged-event").Dir}, 2, []string{"past the file's end"}},
		{[]string{"absent"}, 2, []string{"cannot read absent"}},
		{nil, 2, []string{"--help"}},
	} {
		got := testbed.Run(t, append([]string{"fix", "--out", out}, c.args...)...)
		mustMention(t, got.Stderr, c.words...)
		if got.Code != c.code || got.Stdout != "" {
			t.Errorf("%v: %+v; want the code %d", c.args, got, c.code)
		}
		var failure fix.Failure
		got = testbed.Run(t, append([]string{"fix", "--json", "--out", out}, c.args...)...)
		testbed.Must(t, json.Unmarshal([]byte(got.Stdout), &failure))
		mustMention(t, failure.Error, c.words...)
		if got.Code != c.code || (failure.Stop != nil) != (c.code == 1) {
			t.Errorf("%v: %+v; want the code %d", c.args, got, c.code)
		}
		mustBeEmpty(t, out)
	}
}

func TestFixReplaysUpToAMissingFile(t *testing.T) {
	t.Parallel()
	l := newReplayLedger(true).splits(3).rotate().splits(3).rotate().splits(3).rotate()
	got := testbed.Run(t, "fix", "--out", t.TempDir(), corpus.Folder(t, l.files[2]), corpus.Folder(t, l.files[0]))
	mustMention(t, got.Stdout, "Wrote 2 files", "WARNING", "mysql-bin.000002 is missing")
	mustMention(t, got.Stderr, "WARNING")
	if got.Code != 0 {
		t.Fatalf("%+v", got)
	}
	_, line, _ := strings.Cut(got.Stdout, "  mysqlbinlog ")
	server := testbed.Borrow(t, testbed.MySQL57)
	testbed.Must(t, pipeToServer(t, server, strings.Fields(strings.TrimSuffix(line, "| mysql\n"))...))
	server.MustHold(t, l.upTo(3))
}

// longBacklog is a folder with gigabytes of binlogs that take the room of one.
func longBacklog(t *testing.T) string {
	l := forge.NewLog(false)
	for n := 0; l.Offset() < 4<<20; n++ {
		forge.Split(l, n)
	}
	l.Rotate("next")
	dir := corpus.Folder(t, corpus.Series("mysql-bin", l.Bytes)...)
	for n := 2; n <= 900; n++ {
		testbed.Must(t, os.Link(dir+"/mysql-bin.000001", fmt.Sprintf("%s/mysql-bin.%06d", dir, n)))
	}
	return dir
}

func TestFixLeavesNothingWhenItCannotGoOn(t *testing.T) {
	t.Parallel()
	binary, err := testbed.Binary()
	testbed.Must(t, err)
	input := longBacklog(t)
	run := func(t *testing.T, limits, want string, meanwhile func(out string, p *os.Process)) {
		out := t.TempDir()
		var stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), "sh", "-c", limits+`exec "$@"`, "sh", binary, "fix", "--out", out, input)
		cmd.Stderr = &stderr
		testbed.Must(t, cmd.Start())
		meanwhile(out, cmd.Process)
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 2 {
			t.Errorf("%v; want the code 2", err)
		}
		mustMention(t, stderr.String(), want, "nothing was written")
		mustBeEmpty(t, out)
	}
	t.Run("no room", func(t *testing.T) {
		run(t, "ulimit -f 1000; ", "mysql-bin.000001: file too large", func(string, *os.Process) {})
	})
	t.Run("interrupted", func(t *testing.T) {
		run(t, "", "interrupted", func(out string, p *os.Process) {
			testbed.Eventually(t, "a whole file in the hidden folder", func() bool {
				second, _ := filepath.Glob(out + "/.*/mysql-bin.000002")
				return len(second) > 0
			})
			testbed.Must(t, p.Signal(os.Interrupt))
		})
	})
}

// newReplayLedger flags its CREATE DATABASE as a server does, so that mysqlbinlog prints no USE before it.
func newReplayLedger(checksum bool) *ledger {
	const suppressUse = 0x08
	l := newLedger(checksum)
	create := forge.Events(l.log.Bytes)[1]
	create.SetFlags(suppressUse)
	if checksum {
		create.Seal()
	}
	return l
}

func TestFixAndScanAskThePrimaryAboutTwins(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"twins-trigger", "twins-shadow-copy", "twins-trigger-replaced", "twins-by-accident"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := corpus.Get(t, name)
			primary := testbed.StartCapture(t, testbed.MariaDB, c, true)
			config := fixConfig(t, testbed.Config(primary.Addr))
			result := runFix(t, "--config", config, c.Dir)
			if live := runScan(t, 1, "--config", config); result.BySchema == 0 || len(live.Stops) > 0 {
				t.Errorf("%+v, and the stops %+v", result, live.Stops)
			}
			server := testbed.Borrow(t, testbed.MySQL57)
			testbed.Must(t, pipeToServer(t, server, result.Files...))
			server.MustHold(t, c.Tables)

			primary.Kill()
			away := testbed.Run(t, "fix", "--out", t.TempDir(), "--config", config, c.Dir)
			mustMention(t, away.Stderr, "stop at", "could not be asked for its schema")
			if away.Code != 1 {
				t.Errorf("%+v", away)
			}
		})
	}
}
