package e2e

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"binlogmend/internal/command/scan"
	"binlogmend/internal/stream/logfile"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

func TestTheReplayLineWorksAsPrinted(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, target testbed.Flavor) {
		c := corpus.Get(t, "merged-event")
		out := testbed.Run(t, "fix", "--out", t.TempDir(), c.Dir)
		mustMention(t, out.Stdout, "mysqlbinlog of MySQL 5.1 to 5.7", "--skip-gtids")
		_, line, _ := strings.Cut(out.Stdout, "\n  mysqlbinlog ")
		words := strings.Fields(strings.TrimSuffix(line, "| mysql\n"))
		server := testbed.Borrow(t, target)
		kinds := []testbed.Flavor{target}
		if target == testbed.Legacy {
			kinds = append(kinds, testbed.MySQL57)
		}
		for _, tools := range kinds {
			testbed.Must(t, server.DropDatabases())
			script := tools.Run(t, "mysqlbinlog", words...)
			if strings.Contains(script.Stdout, "\nSET @@SESSION.GTID_NEXT") {
				t.Errorf("the mysqlbinlog of %s sets GTID_NEXT", tools)
			}
			pasteInto(t, server, script.Stdout)
			server.MustHold(t, c.Tables)
		}
	})
}

// pasteInto gives text to a server's own client, and returns what that prints.
func pasteInto(t *testing.T, server *testbed.Server, text string) string {
	t.Helper()
	program, err := server.Flavor.Program("mysql")
	testbed.Must(t, err)
	client := exec.CommandContext(t.Context(), program, "--no-defaults", "--user=root", "--socket="+server.Socket, "--default-character-set=utf8")
	client.Stdin = strings.NewReader(text)
	out, err := client.CombinedOutput()
	if err != nil {
		t.Fatalf("mysql: %v: %.500s", err, out)
	}
	return string(out)
}

func TestPrintedStatementsWorkWithAnyName(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		a, b := forge.NewTable(0, "a`b\n; DROP'\\", forge.Key), forge.NewTable(0, "ü\x1b[2J", forge.Key)
		file := forge.File(false, "next", func(l *forge.Log, n int) { l.Transaction([]*forge.Table{a, b}, a.Insert(forge.Int32(n))) })
		dir := corpus.Folder(t, corpus.Series("mysql-bin", file)...)
		out := testbed.Run(t, "scan", dir).Stdout
		if all := out + testbed.Run(t, "fix", "--out", t.TempDir(), dir).Stderr; strings.Contains(all, "\x1b") || strings.Contains(all, "\n; DROP") {
			t.Errorf("a name is printed raw: %q", all)
		}
		server := testbed.Borrow(t, f)
		server.MustExec(t, "CREATE DATABASE shop", "CREATE TABLE "+a.Name.Quoted()+" (id INT)", "CREATE TABLE "+b.Name.Quoted()+" (id INT)")
		statements := regexp.MustCompile(`(?m)^  .*(CHECKSUM|FLUSH LOCAL) TABLE.*$`).FindAllString(out, -1)
		if sums := pasteInto(t, server, strings.Join(statements, "\n")); len(statements) != 2 || strings.Count(sums, "\t0\n") != 2 {
			t.Errorf("%q gives %q; want the sums of two empty tables", statements, sums)
		}
	})
}

func TestARawBackupThroughTheProxyIsRead(t *testing.T) {
	t.Parallel()
	l := newReplayLedger(true).splits(3).whole(forge.Colliding).longSplit(5).whole(forge.Sound).rotate()
	host, port, err := net.SplitHostPort(bytesOnlyProxy(t, l.serve(t, testbed.MySQL57).Addr).Addr)
	testbed.Must(t, err)
	backUp := func(from string) string {
		dir := t.TempDir()
		if out := testbed.MySQL57.Run(t, "mysqlbinlog", "-R", "--raw", "--host="+host, "--port="+port, "--user="+testbed.User,
			"--password="+testbed.Password, "--result-file="+dir+"/", "--start-position="+from, testbed.Origin.File); out.Code != 0 {
			t.Fatalf("%+v", out)
		}
		return filepath.Join(dir, testbed.Origin.File)
	}
	whole := backUp("4")
	if report := runScan(t, 0, whole); report.Verdict != scan.Sound || len(report.Notes) != 1 || report.Notes[0].Kind != logfile.RawCopy {
		t.Errorf("%+v", report)
	}
	server := testbed.Borrow(t, testbed.MySQL57)
	testbed.Must(t, pipeToServer(t, server, runFix(t, "--until", testbed.Origin.File+":"+strconv.FormatUint(l.ends[0].Offset, 10), whole).Replay...))
	testbed.Must(t, pipeToServer(t, server, runFix(t, backUp(strconv.FormatUint(l.ends[0].Offset, 10))).Replay...))
	server.MustHold(t, l.all())
}

func TestAnIncidentIsAWarning(t *testing.T) {
	t.Parallel()
	c, err := corpus.Load("faults/lost-events")
	testbed.Must(t, err)
	const words = "changes are missing"
	mustMention(t, testbed.Run(t, "scan", c.Dir).Stdout, "WARNING", words, "LOST_EVENTS")
	mustMention(t, testbed.Run(t, "fix", "--out", t.TempDir(), c.Dir).Stdout, "WARNING", words, "--stop-position")
	fixed := testbed.Run(t, "fix", "--json", "--out", t.TempDir(), c.Dir)
	mustMention(t, fixed.Stdout, `"kind": "incident"`, `"hole": true`, words)
	primary := testbed.StartCapture(t, testbed.MariaDB, c, false)
	if notes := runScan(t, 0, "--config", fixConfig(t, testbed.Config(primary.Addr))).Notes; len(notes) != 1 || notes[0].Kind != logfile.Incident {
		t.Errorf("the notes of a live primary: %v", notes)
	}
}

func TestADateIsNoPosition(t *testing.T) {
	t.Parallel()
	for _, date := range []string{"2010-09-20", "2010-09-20 16:26:40", "2010-09-20T16:26:40Z", "20.09.2010 16:26", "16:26"} {
		got := testbed.Run(t, "scan", "--until", date, os.DevNull)
		mustMention(t, got.Stderr, "not a date", "FILE:OFFSET", "--stop-datetime")
		if got.Code != 2 {
			t.Errorf("%s: %+v", date, got)
		}
	}
}

func TestScanTellsMysqlhotcopyFromAnInnocentAlter(t *testing.T) {
	testbed.Need(t, testbed.Legacy)
	t.Parallel()
	primary := testbed.Start(t, testbed.Legacy, testbed.Options{Binlog: true})
	primary.MustExec(t, "CREATE DATABASE shop", "CREATE TABLE shop.a (id INT) ENGINE=MyISAM", "CREATE TABLE shop.b LIKE shop.a",
		"ALTER TABLE shop.a ADD c INT", "ALTER TABLE shop.b ADD c INT")
	testbed.Must(t, primary.Script("LOCK TABLES shop.a READ, shop.b READ;\nFLUSH TABLES /*!32323 `shop`.`a` */;\nFLUSH LOCAL TABLES shop.b;\nUNLOCK TABLES;\n"+
		"INSERT INTO shop.a (id) VALUES (1);\nINSERT INTO shop.b (id) VALUES (1);\n"))
	tables := runScan(t, 1, primary.DataDir).Tables
	if len(tables) != 2 || tables[0].Cause == nil || tables[0].Cause.Kind != scan.FlushUnderLock || tables[1].Cause != nil {
		t.Fatalf("%+v", tables)
	}
	mustMention(t, testbed.Run(t, "scan", primary.DataDir).Stdout, "mysqlhotcopy", "or was not logged")
}

func TestScanAndFixReadTheArchiveWhileItGrows(t *testing.T) {
	t.Parallel()
	l := newReplayLedger(false).splits(3).rotate().splits(3)
	primary, dataDir := l.serve(t, testbed.MariaDB), t.TempDir()
	proxy := testbed.StartProxy(t, testbed.ProxyOptions{Primary: primary.Addr, Extra: "data_dir: " + dataDir + "\n"})
	index := filepath.Join(dataDir, "archive", "mysql-bin.index")
	testbed.Eventually(t, "the older files to be filled in", func() bool {
		listed, _ := os.ReadFile(index)
		return strings.Contains(string(listed), testbed.Origin.File)
	})
	primary.MustExec(t, "CREATE DATABASE live", "CREATE TABLE live.t (id INT)")
	written := make(chan error, 1)
	go func() {
		var err error
		for n := 0; n < 40 && err == nil; n++ {
			err = primary.Exec("INSERT INTO live.t VALUES (1)", "INSERT INTO live.t VALUES (2)", "FLUSH LOGS")
		}
		written <- err
	}()
	for growing := true; growing; {
		growing = len(written) == 0
		report := runScan(t, 1, "--config", proxy.ConfigPath, index)
		if report.Repairs[0].Count.Count != 6 || slices.ContainsFunc(report.Notes, func(n logfile.Note) bool { return n.Hole }) {
			t.Fatalf("%+v", report)
		}
		if result := runFix(t, index); len(result.Warnings) > 0 {
			t.Fatalf("%+v", result)
		}
	}
	testbed.Must(t, <-written)
	live := runScan(t, 1, "--config", proxy.ConfigPath)
	testbed.Eventually(t, "the archive to have it all", func() bool { return runScan(t, 1, index).Bytes == live.Bytes })
}
