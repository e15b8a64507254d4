package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// archivingProxy is a proxy with a data_dir.
type archivingProxy struct {
	watchedProxy
	dataDir string
}

func startArchivingProxy(t *testing.T, primary string) archivingProxy {
	p := archivingProxy{dataDir: filepath.Join(t.TempDir(), "data")}
	p.watchedProxy = startWatchedProxy(t, p.yaml(primary))
	return p
}

func (p archivingProxy) yaml(primary string) string {
	return testbed.Config(primary) + "data_dir: " + p.dataDir + "\n"
}

func (p archivingProxy) archived(name string) string {
	return filepath.Join(p.dataDir, "archive", name)
}

// awaitArchive waits until the archive reaches from the first file to the primary's end.
func (p archivingProxy) awaitArchive(primary *testbed.Server) {
	p.t.Helper()
	var status monitor.Status
	if err := testbed.Poll("the archive to be complete", func() (bool, error) {
		status, _ = monitor.Fetch(p.t.Context(), p.http) // a proxy that has just started may not answer yet
		end, a := primary.MustPosition(p.t), status.Archive
		return a != nil && a.To == end.String() && end.File == fmt.Sprintf("mysql-bin.%06d", a.Files) && a.Error == "", nil
	}); err != nil {
		p.t.Fatalf("%v: %+v", err, status.Archive)
	}
}

// mustEqualFiles compares the archive with the files that the primary has.
func (p archivingProxy) mustEqualFiles(primary *testbed.Server) {
	p.t.Helper()
	p.awaitArchive(primary)
	paths, err := filepath.Glob(filepath.Join(primary.DataDir, "mysql-bin.0*"))
	if len(paths) == 0 {
		p.t.Fatalf("the primary has no files: %v", err)
	}
	for _, path := range paths {
		want, err := os.ReadFile(path)
		testbed.Must(p.t, err)
		got, err := os.ReadFile(p.archived(filepath.Base(path)))
		testbed.Must(p.t, err)
		const inUse = binlog.FirstOffset + 17
		got[inUse], want[inUse] = 0, 0
		if n := min(len(got), len(want)); !bytes.Equal(got[:n], want[:n]) || len(got) != len(want) && path != paths[len(paths)-1] {
			p.t.Errorf("the archive's %s of %d bytes differs from the primary's of %d", filepath.Base(path), len(got), len(want))
		}
	}
}

// dumpedBytes is what a client gets up to a position.
func dumpedBytes(t *testing.T, address string, from, to binlog.Position) (events []byte, err error) {
	client, err := wire.Dial(t.Context(), wire.Target{Address: address, User: testbed.User, Password: testbed.Password})
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if _, err := client.Query(t.Context(), "SET @master_binlog_checksum = 'NONE'"); err != nil {
		return nil, err
	}
	socket, err := client.Dump(wire.DumpRequest{From: from})
	if err != nil {
		return nil, err
	}
	for in, file := wire.NewEventReader(socket, 1<<30), from.File; ; {
		e, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("the dump ended before %s", to)
		} else if err != nil {
			return nil, err
		}
		events = append(events, e...)
		if file == to.File && uint64(e.LogPos()) == to.Offset {
			return events, nil
		}
		if next, err := binlog.ParseRotate(e, e.ChecksumOK()); e.Type() == binlog.RotateEvent && err == nil {
			file = next.File
		}
	}
}

func TestTheArchiveEqualsThePrimarysFilesAndOutlivesAPurge(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		primary := testbed.Start(t, f, testbed.Options{Binlog: true, Checksum: f != testbed.Legacy})
		ticks := newLiveTable(t, primary)
		primary.MustExec(t, "FLUSH LOGS")
		ticks.write(t)
		p := startArchivingProxy(t, primary.Addr)
		for _, event := range []func() error{
			func() error { return primary.Exec("FLUSH LOGS", "DELETE FROM live.ticks") },
			func() error { p.Kill(); ticks.write(t); return p.Start() },
			func() error { return primary.Restart() },
			func() error { primary.Kill(); return primary.Start() },
		} {
			ticks.write(t)
			p.awaitArchive(primary)
			testbed.Must(t, event())
		}
		ticks.write(t)
		p.mustEqualFiles(primary)

		end := primary.MustPosition(t)
		want, err := dumpedBytes(t, bytesOnlyProxy(t, primary.Addr).Addr, testbed.Origin, end)
		testbed.Must(t, err)
		primary.MustExec(t, "PURGE BINARY LOGS TO '"+end.File+"'")
		before := primary.MustQuery(t, "SHOW GLOBAL STATUS LIKE 'Connections'").Get(0, "Value")
		var readers sync.WaitGroup
		for range 50 {
			readers.Go(func() {
				if got, err := dumpedBytes(t, p.Addr, testbed.Origin, end); err != nil || !bytes.Equal(got, want) {
					t.Errorf("the archive gave %d bytes that differ from the %d of a proxy without one: %v", len(got), len(want), err)
				}
			})
		}
		readers.Wait()
		replica := testbed.Borrow(t, f)
		testbed.Must(t, replica.Follow(p.Addr, testbed.Origin))
		replica.MustCatchUp(t, primary)
		if after := primary.MustQuery(t, "SHOW GLOBAL STATUS LIKE 'Connections'").Get(0, "Value"); after != before {
			t.Errorf("the primary's connections went from %s to %s", before, after)
		}
		replica.MustHold(t, primary.MustTables(t))
		p.await("/metrics", http.StatusOK, `^binlogmend_dump_threads 1$`)
		if out := testbed.Run(t, "scan", p.archived("mysql-bin.index")); out.Code != 0 {
			t.Errorf("scan: %+v", out)
		}
		if out := f.Run(t, "mysqlbinlog", p.archived(testbed.Origin.File), p.archived(end.File)); out.Code != 0 || !strings.Contains(out.Stdout, "CREATE DATABASE live") {
			t.Errorf("mysqlbinlog: %+v", out)
		}
	})
}

// The steps are those of the manual's "The primary has died".
func TestPromotionAfterThePrimaryHasDied(t *testing.T) {
	eachFlavorOf(t, []testbed.Flavor{testbed.MySQL57, testbed.Legacy}, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(false).splits(10).rotate().whole(forge.Colliding).splits(10)
		primary := l.serve(t, historyHost(f))
		p := startArchivingProxy(t, primary.Addr)
		chosen, inADetour, fresh := testbed.Start(t, f, testbed.Options{Binlog: true}), testbed.Borrow(t, f), testbed.Borrow(t, historyHost(f))
		testbed.Must(t, chosen.Follow(p.Addr, testbed.Origin))
		chosen.MustCatchUp(t, primary)
		slow, release := holdAfter(t, p.Addr, l.ends[5].Offset)
		testbed.Must(t, inADetour.Follow(slow, testbed.Origin))
		testbed.Must(t, inADetour.WaitFor(l.ends[5]))
		inADetour.MustExec(t, "STOP SLAVE IO_THREAD")
		if status := inADetour.MustStatus(t); !inDetour(status) {
			t.Fatalf("the replica is in no detour: %s", status)
		}
		p.awaitArchive(primary)
		primary.Kill()
		p.Kill()
		release()
		testbed.Must(t, p.Start())
		inADetour.MustExec(t, "START SLAVE")
		testbed.Must(t, fresh.Follow(p.Addr, testbed.Origin))
		p.await("/metrics", http.StatusOK, `^binlogmend_primary_up 0$`)
		p.await("/readyz", http.StatusOK)

		drained := drainReplicas(p, 3)
		for _, replica := range []*testbed.Server{chosen, inADetour, fresh} {
			if got := replica.MustValue(t, fmt.Sprintf("SELECT MASTER_POS_WAIT('%s', %d, 60)", drained.File, drained.Offset)); got == "-1" || got == "NULL" {
				t.Fatalf("MASTER_POS_WAIT gave %s: %s", got, replica.MustStatus(t))
			}
			replica.MustExec(t, "STOP SLAVE")
			replica.MustHold(t, l.all())
		}
		chosen.MustExec(t, "RESET SLAVE", "FLUSH LOGS")
		start := chosen.MustPosition(t)
		ticks := newLiveTable(t, chosen)
		testbed.Must(t, p.Stop())
		testbed.Must(t, p.WriteConfig(p.config(p.yaml(chosen.Addr))))
		testbed.Must(t, p.Start())
		for _, replica := range []*testbed.Server{inADetour, fresh} {
			replica.MustExec(t, fmt.Sprintf("CHANGE MASTER TO MASTER_LOG_FILE = '%s', MASTER_LOG_POS = 4", start.File), "START SLAVE")
		}
		ticks.mustReach(t, "", inADetour, fresh)
		p.mustEqualFiles(chosen)
		if kept, err := filepath.Glob(filepath.Join(p.dataDir, "set-aside/*/mysql-bin.0*")); len(kept) != 3 {
			t.Errorf("set aside were %v: %v", kept, err)
		}
	})
}

// drainReplicas waits until the status shows all of them live at one position.
func drainReplicas(p archivingProxy, replicas int) binlog.Position {
	p.t.Helper()
	var last string
	testbed.Eventually(p.t, "all replicas to be live at one position", func() bool {
		status, err := monitor.Fetch(p.t.Context(), p.http)
		testbed.Must(p.t, err)
		at := map[string]int{}
		for _, r := range status.Replicas {
			if r.State == monitor.Live {
				at[r.Position]++
				last = r.Position
			}
		}
		return at[last] == replicas && last == status.Archive.To
	})
	position, err := binlog.ParsePosition(last)
	testbed.Must(p.t, err)
	return position
}

func TestResetMasterIsNeverServedAsTheOldHistory(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		primary := testbed.Start(t, f, testbed.Options{Binlog: true})
		write := func(value string) binlog.Position {
			primary.MustExec(t, "RESET MASTER", "CREATE DATABASE shop",
				"CREATE TABLE shop.notes (body CHAR(3)) ENGINE=InnoDB", "INSERT INTO shop.notes VALUES ('"+value+"')")
			return primary.MustPosition(t)
		}
		oldEnd := write("old")
		p, replica := startArchivingProxy(t, primary.Addr), testbed.Borrow(t, f)
		testbed.Must(t, replica.Follow(p.Addr, testbed.Origin))
		replica.MustCatchUp(t, primary)
		p.awaitArchive(primary)

		// The DROP must not reach the replica, and the new file ends where the old one did.
		primary.MustExec(t, "SET sql_log_bin = 0", "DROP DATABASE shop", "SET sql_log_bin = 1")
		if newEnd := write("new"); newEnd != oldEnd {
			t.Fatalf("the new binlog ends at %s, the old at %s", newEnd, oldEnd)
		}
		if got, err := dumpedBytes(t, p.Addr, testbed.Origin, oldEnd); err != nil || !bytes.Contains(got, []byte("\x03new")) {
			t.Errorf("a new reader got %q: %v", got, err)
		}
		primary.MustExec(t, "INSERT INTO shop.notes VALUES ('add')")
		_, message := await1236(t, replica)
		mustMention(t, message, "BM17", "another history")
		replica.MustHold(t, "shop.notes\told\n")
		p.mustEqualFiles(primary)
		kept, _ := filepath.Glob(filepath.Join(p.dataDir, "set-aside/*", oldEnd.File))
		if len(kept) == 0 {
			t.Fatal("nothing was set aside")
		}
		if old, err := os.ReadFile(kept[0]); err != nil || !bytes.Contains(old, []byte("\x03old")) {
			t.Errorf("%s lacks the old row: %v", kept[0], err)
		}

		testbed.Must(t, replica.DropDatabases())
		testbed.Must(t, replica.Follow(p.Addr, testbed.Origin))
		replica.MustCatchUp(t, primary)
		replica.MustHold(t, primary.MustTables(t))
	})
}

func TestACrashThatLostTheTailStopsOnlyTheReplicasThatHadIt(t *testing.T) {
	eachFlavorOf(t, []testbed.Flavor{testbed.MariaDB, testbed.Legacy}, func(t *testing.T, f testbed.Flavor) {
		primary := testbed.Start(t, f, testbed.Options{Binlog: true})
		ticks := newLiveTable(t, primary)
		p, ahead, behind := startArchivingProxy(t, primary.Addr), testbed.Borrow(t, f), testbed.Borrow(t, f)
		testbed.Must(t, errors.Join(ahead.Follow(p.Addr, testbed.Origin), behind.Follow(p.Addr, testbed.Origin)))
		ticks.mustReach(t, "", ahead, behind)
		behind.MustExec(t, "STOP SLAVE")
		kept := primary.MustPosition(t)
		ticks.mustReach(t, "", ahead)

		primary.Kill()
		testbed.Must(t, os.Truncate(filepath.Join(primary.DataDir, kept.File), int64(kept.Offset)))
		testbed.Must(t, primary.Start())
		primary.MustExec(t, "CREATE DATABASE later")
		_, message := await1236(t, ahead)
		mustMention(t, message, "BM17")
		behind.MustExec(t, "START SLAVE")
		behind.MustCatchUp(t, primary)
		behind.MustHold(t, "live.ticks\t1\n")
		p.mustEqualFiles(primary)
	})
}

// The primary comes back with the max_allowed_packet of its option file, which is too small for its last large event.
func TestALostTailIsSetAsideAlsoBehindALargeEvent(t *testing.T) {
	eachFlavorOf(t, []testbed.Flavor{testbed.MariaDB, testbed.MySQL57, testbed.Legacy}, func(t *testing.T, f testbed.Flavor) {
		primary := testbed.Start(t, f, testbed.Options{Binlog: true, Args: []string{"--max-allowed-packet=1M"}})
		primary.MustExec(t, "SET GLOBAL max_allowed_packet = 16777216", "CREATE DATABASE w", "CREATE TABLE w.t (b LONGBLOB) ENGINE=InnoDB")
		p := startArchivingProxy(t, primary.Addr)
		runInW(t, primary, "INSERT INTO t VALUES (REPEAT('x', 3 << 20)) | INSERT INTO t VALUES ('kept')")
		kept := primary.MustPosition(t)
		runInW(t, primary, "INSERT INTO t VALUES ('lost')")
		p.awaitArchive(primary)

		primary.Kill()
		testbed.Must(t, os.Truncate(filepath.Join(primary.DataDir, kept.File), int64(kept.Offset)))
		testbed.Must(t, primary.Start())
		p.await("/status", http.StatusOK, `"set_aside": \[\s+"`)
		testbed.Eventually(t, "the log to name the fork", func() bool { return strings.Contains(p.Log(), `"same_up_to":"`+kept.String()) })
	})
}

func TestRulesSettleTwinsWithNoPrimary(t *testing.T) {
	t.Parallel()
	r := &twinsRig{primary: testbed.Start(t, testbed.MariaDB, testbed.Options{Binlog: true}), replica: testbed.Borrow(t, testbed.MariaDB)}
	config := testbed.Config(testbed.ZeroIDs(t, r.primary.Addr)) + "data_dir: " + t.TempDir() + "\n"
	r.proxy = testbed.StartProxy(t, testbed.ProxyOptions{YAML: config})
	r.begin(t, twinsCase{})
	runInW(t, r.primary, "INSERT INTO a VALUES (1, 1)")
	end, want := r.primary.MustPosition(t), r.primary.MustTables(t)
	_, message := await1236(t, r.replica)
	at := regexp.MustCompile(`stop at (\S+)`).FindStringSubmatch(message)[1]
	r.primary.Kill()

	testbed.Must(t, r.proxy.Stop())
	again := testbed.StartProxy(t, testbed.ProxyOptions{Listen: r.proxy.Addr, YAML: config + "rules: [{at: '" + at + "', rows: [w.a]}]\n"})
	defer again.Close()
	r.replica.MustExec(t, "START SLAVE")
	testbed.Must(t, r.replica.WaitFor(end))
	r.replica.MustHold(t, want)
}

func TestAPurgePastTheArchivesEndLeavesAGapThatNobodyCrosses(t *testing.T) {
	t.Parallel()
	primary := testbed.Start(t, testbed.MySQL57, testbed.Options{Binlog: true})
	ticks := newLiveTable(t, primary)
	p, replica := startArchivingProxy(t, primary.Addr), testbed.Borrow(t, testbed.MySQL57)
	ticks.write(t)
	p.awaitArchive(primary)
	testbed.Must(t, p.Stop())
	ticks.write(t)
	primary.MustExec(t, "FLUSH LOGS", "PURGE BINARY LOGS TO 'mysql-bin.000002'")
	ticks.write(t)
	testbed.Must(t, p.Start())
	p.mustEqualFiles(primary)

	testbed.Must(t, replica.Follow(p.Addr, testbed.Origin))
	_, message := await1236(t, replica)
	mustMention(t, message, "BM14")
	replica.MustHold(t, "live.ticks\t1\n")
	p.await("/status", http.StatusOK, `"set_aside": ?\[\]`, `"gap_before": "mysql-bin.000002"`)
	p.command("status", 0, "GAP before mysql-bin.000002")
	testbed.Eventually(t, "the index to start after the gap", func() bool {
		index, _ := os.ReadFile(p.archived("mysql-bin.index"))
		return string(index) == "./mysql-bin.000002\n"
	})
}

// The steps are those of the manual's "Recover to a point in time".
func TestPointInTimeRecoveryFromTheArchive(t *testing.T) {
	t.Parallel()
	l := newReplayLedger(false).splits(3).rotate().splits(3)
	primary := l.serve(t, testbed.MariaDB)
	p, restored := startArchivingProxy(t, primary.Addr), testbed.Borrow(t, testbed.MySQL57)
	p.awaitArchive(primary)
	primary.Kill()
	index := p.archived("mysql-bin.index")

	// The backup holds two transactions, and the last one is the mistake.
	testbed.Must(t, pipeToServer(t, restored, runFix(t, "--until", l.ends[2].String(), index).Files...))
	restored.MustHold(t, l.upTo(2))
	fixed := runFix(t, "--config", p.ConfigPath, "--from", l.ends[2].String(), "--until", l.ends[5].String(), index)
	testbed.Must(t, pipeToServer(t, restored, fixed.Files...))
	restored.MustHold(t, l.upTo(5))
	p.command("explain "+l.ends[4].String(), 0, "shop.notes")

	// The events have no checksums, so only the archive's sums show a changed byte.
	second := p.archived(l.ends[5].File)
	data, err := os.ReadFile(second)
	testbed.Must(t, err)
	data[l.ends[5].Offset-1] ^= 1
	testbed.Must(t, os.WriteFile(second, data, 0o600))
	p.command("fix --out "+t.TempDir()+" "+index, 2, "is damaged", "--until "+l.ends[5].File+":4")
	p.command("scan "+index, 2, "is damaged")
	runFix(t, "--until", l.ends[5].File+":4", index)
}

func TestWhatTheSchemaProvedWithNoReplicaOutlivesThePrimary(t *testing.T) {
	t.Parallel()
	c, dataDir := corpus.Get(t, "twins-trigger"), t.TempDir()
	primary := testbed.Start(t, testbed.Legacy, testbed.Options{Binlog: true})
	p := testbed.StartProxy(t, testbed.ProxyOptions{Primary: primary.Addr, Extra: "data_dir: " + dataDir + "\n"})
	testbed.Must(t, primary.Script(c.Scenario))
	end := primary.MustPosition(t)
	testbed.Eventually(t, "all twins to be decided", func() bool {
		return testbed.Run(t, "fix", "--config", fixConfig(t, "data_dir: "+dataDir), "--out", t.TempDir(), primary.DataDir).Code == 0
	})
	testbed.Eventually(t, "the archive to reach "+end.String(), func() bool {
		info, err := os.Stat(filepath.Join(dataDir, "archive", end.File))
		return err == nil && uint64(info.Size()) == end.Offset
	})
	primary.Kill()
	p.Kill()
	testbed.Must(t, p.Start())
	replica := testbed.Borrow(t, testbed.Legacy)
	testbed.Must(t, replica.Follow(p.Addr, testbed.Origin))
	testbed.Must(t, replica.WaitFor(end))
	replica.MustHold(t, c.Tables)
}
