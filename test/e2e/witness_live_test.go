package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"binlogmend/test/testbed"
)

// twinsLoad writes a few hot counters, and rows that come and go, in both twins.
type twinsLoad struct {
	done     atomic.Int64
	longest  atomic.Int64 // that a transaction took
	stopping atomic.Bool
	writers  sync.WaitGroup
}

const hotCounters = "INSERT INTO a VALUES (1, 0), (2, 0), (3, 0) | INSERT INTO b SELECT * FROM a"

const innoDBTwins = " | CREATE TABLE c (id INT PRIMARY KEY, v INT) ENGINE=InnoDB | CREATE TABLE d LIKE c | " +
	"INSERT INTO c VALUES (1, 0), (2, 0) | INSERT INTO d SELECT * FROM c"

func startTwinsLoad(t testing.TB, primary *testbed.Server, perSecond int) *twinsLoad {
	const writers = 3
	l := new(twinsLoad)
	t.Cleanup(l.stop)
	for writer := range writers {
		session, err := primary.Session()
		testbed.Must(t, err)
		l.writers.Go(func() {
			defer session.Close()
			dice, start := rand.New(rand.NewPCG(uint64(writer), 11)), time.Now()
			for n := 0; !l.stopping.Load(); n++ {
				time.Sleep(time.Until(start.Add(time.Duration(n*writers) * time.Second / time.Duration(perSecond))))
				began, table, id := time.Now(), []string{"w.a", "w.b"}[dice.IntN(2)], 10+n*writers+writer
				err := session.Exec([]string{
					fmt.Sprintf("UPDATE %s SET v = v + 1 WHERE id = %d", table, 1+dice.IntN(3)),
					fmt.Sprintf("INSERT INTO %s VALUES (%d, 0)", table, id),
					fmt.Sprintf("DELETE FROM %s WHERE id = %d", table, id-writers),
				}[n%3])
				if err != nil {
					t.Errorf("a writer failed: %v", err)
					return
				}
				l.done.Add(1)
				l.longest.Store(max(l.longest.Load(), int64(time.Since(began))))
			}
		})
	}
	return l
}

func (l *twinsLoad) stop() {
	l.stopping.Store(true)
	l.writers.Wait()
}

func mustPassTheEnd(t testing.TB, r *twinsRig, load *twinsLoad) {
	t.Helper()
	more := load.done.Load() + 30
	testbed.Eventually(t, "more writes", func() bool { return load.done.Load() > more })
	testbed.Must(t, r.replica.WaitFor(r.primary.MustPosition(t)))
}

// mustPassTheEndBeside has some more statements repeated meanwhile.
func mustPassTheEndBeside(t testing.TB, r *twinsRig, load *twinsLoad, writes ...string) {
	t.Helper()
	var writer sync.WaitGroup
	defer writer.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	writer.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			if err := r.primary.Exec(writes...); err != nil {
				t.Errorf("a writer failed: %v", err)
				return
			}
		}
	})
	mustPassTheEnd(t, r, load)
	mustPassTheEnd(t, r, load)
}

// The witness passes the primary's end again and again while the writers go on, also after kill -9.
func TestWitnessWhileThePrimaryTakesWrites(t *testing.T) {
	eachPrimaryFlavor(t, func(t *testing.T, f testbed.Flavor) {
		r := newTwinsRig(t, f, "1m")
		for _, engine := range []string{"InnoDB", "MyISAM"} {
			t.Run(engine, func(t *testing.T) {
				if engine == "MyISAM" {
					r.primary.MustExec(t, "GRANT LOCK TABLES ON *.* TO repl@'%'")
				}
				r.begin(t, twinsCase{engine: engine, setup: hotCounters})
				load := startTwinsLoad(t, r.primary, 150)
				for range 2 {
					mustPassTheEnd(t, r, load)
					mustPassTheEnd(t, r, load)
					r.proxy.Kill()
					testbed.Must(t, r.proxy.Start())
				}
				load.stop()
				r.mustMatch(t)
			})
		}
	})
}

// On 5.1 no KILL ends a wait for an InnoDB table lock, and the table's writers queue behind it.
func TestHoldingWritersWaitsForNoOpenTransaction(t *testing.T) {
	eachFlavorOf(t, []testbed.Flavor{testbed.MariaDB, testbed.Legacy}, func(t *testing.T, f testbed.Flavor) {
		r := newTwinsRig(t, f, "1m")
		r.primary.MustExec(t, "GRANT LOCK TABLES ON *.* TO repl@'%'")
		r.begin(t, twinsCase{engine: "MyISAM", setup: hotCounters + innoDBTwins})
		runInW(t, r.primary, testbed.Entangle("c", "d")...)
		open, err := r.primary.Session()
		testbed.Must(t, err)
		defer open.Close()
		testbed.Must(t, open.Exec("BEGIN", "UPDATE w.c SET v = -1 WHERE id = 2"))

		load := startTwinsLoad(t, r.primary, 100)
		for range 3 {
			runInW(t, r.primary, "UPDATE c SET v = v + 1 WHERE id = 1")
			mustPassTheEnd(t, r, load)
		}
		if f == testbed.Legacy { // later servers make a lock on c wait for the transaction, but let a KILL end that
			mustPassTheEndBeside(t, r, load, "UPDATE w.c SET v = v + 1 WHERE id = 1")
			mustPassTheEndBeside(t, r, load, "INSERT INTO w.d VALUES (9, 9)", "DELETE FROM w.d WHERE id = 9", "INSERT INTO w.c VALUES (9, 9)", "DELETE FROM w.c WHERE id = 9")
		}
		load.stop()
		if waits := r.primary.MustQuery(t, "SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_waits'").Get(0, "Value"); waits != "0" {
			t.Errorf("InnoDB has had %s waits for a lock", waits)
		}
		testbed.Must(t, open.Exec("COMMIT"))
		r.mustMatch(t)
	})
}

// While one write statement runs on an InnoDB table, 5.1 lets all others pass a waiting lock.
func TestHotInnoDBTwinsAreSettledThoughNoLockHoldsTheirWriters(t *testing.T) {
	t.Parallel()
	r := newTwinsRig(t, testbed.Legacy, "30s")
	r.primary.MustExec(t, "GRANT LOCK TABLES ON *.* TO repl@'%'")
	r.begin(t, twinsCase{engine: "MyISAM", setup: hotCounters + innoDBTwins})
	runInW(t, r.primary, testbed.Entangle("c", "d")...)
	var slow sync.WaitGroup
	for _, table := range []string{"c", "d"} {
		session, err := r.primary.Session()
		testbed.Must(t, err)
		defer session.Close()
		slow.Go(func() { _ = session.Exec("UPDATE w." + table + " SET v = SLEEP(600) WHERE id = 2") }) // until it is killed
	}
	const sleepers = "SELECT ID FROM information_schema.PROCESSLIST WHERE STATE = 'User sleep'"
	testbed.Eventually(t, "two slow statements", func() bool { return len(r.primary.MustQuery(t, sleepers).Rows) == 2 })

	load := startTwinsLoad(t, r.primary, 100)
	const count = " SET v = v + 1 WHERE id = 1"
	mustPassTheEndBeside(t, r, load, "UPDATE w.c"+count, "UPDATE w.c"+count, "UPDATE w.d"+count)
	load.stop()
	for _, sleeper := range r.primary.MustQuery(t, sleepers).Rows {
		r.primary.MustExec(t, "KILL QUERY "+sleeper[0])
	}
	slow.Wait()
	r.mustMatch(t)
}

// MyISAM rows of an open transaction can be seen before they are logged, and then fit no reading.
func TestRowsThatMayBeAnOpenTransactionsAreWaitedFor(t *testing.T) {
	t.Parallel()
	r := newTwinsRig(t, testbed.MariaDB, "1m")
	r.begin(t, twinsCase{engine: "MyISAM", columns: noKey})
	runInW(t, r.primary, "SET sql_log_bin = 0 | INSERT INTO a VALUES (1, 1) | SET sql_log_bin = 1 | INSERT INTO b VALUES (1, 1)")
	testbed.Eventually(t, "a word on open transactions", func() bool { return strings.Contains(r.proxy.Log(), "is still open") })
	mustMention(t, r.proxy.Log(), "may have drifted", "pt-table-checksum")
	runInW(t, r.primary, "SET sql_log_bin = 0 | DELETE FROM a")
	r.mustMatch(t)
}

func TestWhatKeepsAWitnessFromSettling(t *testing.T) {
	t.Parallel()
	r := newTwinsRig(t, testbed.MariaDB, "2s")
	mustStop := func(t *testing.T, replica *testbed.Server, words ...string) {
		t.Helper()
		_, message := await1236(t, replica)
		mustMention(t, message, append(words, "[BM01]")...)
	}
	t.Run("drift", func(t *testing.T) {
		r.begin(t, twinsCase{setup: "INSERT INTO b VALUES (1, 1)", onReplica: "DELETE FROM b"})
		runInW(t, r.primary, "UPDATE b SET v = 2")
		mustStop(t, r.replica, "w.b has drifted")
		mustMention(t, r.proxy.Log(), "pt-table-checksum", "pt-table-sync")
		out := testbed.Run(t, "settle", "--config", r.proxy.ConfigPath)
		mustMention(t, out.Stdout, "w.b has drifted", "pt-table-checksum", "pt-table-sync", "Nothing was recorded")
		late := testbed.Borrow(t, testbed.MariaDB)
		testbed.Must(t, late.Follow(r.proxy.Addr, r.replica.MustStatus(t).Executed))
		mustStop(t, late, "w.b has drifted") // and not that the witness has left

		runInW(t, r.replica, "INSERT INTO b VALUES (1, 1) | START SLAVE")
		r.mustMatch(t)
	})
	t.Run("a filter", func(t *testing.T) {
		r.begin(t, twinsCase{onReplica: "SET GLOBAL replicate_wild_ignore_table = 'w%.b'"})
		defer r.replica.MustExec(t, "STOP SLAVE", "SET GLOBAL replicate_wild_ignore_table = ''")
		runInW(t, r.primary, oneOfEach)
		mustStop(t, r.replica, "filters out w.b", "replicate-wild-ignore-table")
	})
	t.Run("it reads from another proxy", func(t *testing.T) {
		r.begin(t, twinsCase{})
		r.replica.MustExec(t, "STOP SLAVE")
		other := testbed.Borrow(t, testbed.MariaDB)
		testbed.Must(t, other.Follow(r.proxy.Addr, r.primary.MustPosition(t)))
		runInW(t, r.primary, oneOfEach)
		mustStop(t, other, "witness.wait", "is not reading from this proxy")
	})
	t.Run("it is past the statement", func(t *testing.T) {
		r.begin(t, twinsCase{})
		r.replica.MustExec(t, "STOP SLAVE")
		before := r.primary.MustPosition(t)
		runInW(t, r.primary, oneOfEach)
		testbed.Must(t, r.replica.Follow(r.proxy.Addr, r.primary.MustPosition(t)))
		other := testbed.Borrow(t, testbed.MariaDB)
		testbed.Must(t, other.Follow(r.proxy.Addr, before))
		mustStop(t, other, "past the statement")
	})
}

func TestAWitnessWhoseSQLThreadIsStoppedIsShown(t *testing.T) {
	t.Parallel()
	r := newTwinsRig(t, testbed.MariaDB, "1m")
	testbed.Must(t, r.proxy.Stop())
	testbed.Must(t, r.proxy.WriteConfig(r.config+"http: {listen: '"+testbed.FreeAddress()+"'}\n"))
	testbed.Must(t, r.proxy.Start())
	shows := func(command, text string) bool {
		return strings.Contains(testbed.Run(t, command, "--config", r.proxy.ConfigPath).Stdout, text)
	}
	const stopped = "its SQL thread is stopped"
	r.begin(t, twinsCase{})
	r.replica.MustExec(t, "STOP SLAVE SQL_THREAD")
	if !shows("check", stopped) {
		t.Error("check does not warn")
	}
	runInW(t, r.primary, oneOfEach)
	end := r.primary.MustPosition(t)
	awaitStatus(t, r.replica, "the twins to be sent", func(s testbed.Status) bool { return s.Read == end })
	if !shows("status", stopped) {
		t.Error("status does not warn")
	}
	r.replica.MustExec(t, "START SLAVE")
	testbed.Eventually(t, "all to be well", func() bool { return shows("status", "All is well") })

	r.replica.MustExec(t, "STOP SLAVE SQL_THREAD")
	runInW(t, r.primary, "TRUNCATE a | TRUNCATE b", oneOfEach)
	await1236(t, r.replica)
	testbed.Eventually(t, "the stop's reason", func() bool { return strings.Contains(r.proxy.Log(), stopped+" at "+end.String()) })
	r.replica.MustExec(t, "START SLAVE SQL_THREAD")
	awaitStatus(t, r.replica, "the relay log to be applied", func(s testbed.Status) bool { return s.Executed == s.Read })
	r.replica.MustExec(t, "START SLAVE")
	r.mustMatch(t)

	r.replica.MustExec(t, "STOP SLAVE SQL_THREAD")
	runInW(t, r.primary, cameAndWent)
	testbed.Eventually(t, "a warning", func() bool { return shows("status", stopped) })
	r.replica.Kill()
	testbed.Eventually(t, "the warning to go with the witness", func() bool {
		return strings.Contains(r.proxy.Log(), "does not tell whether its SQL thread runs") && !shows("status", stopped)
	})
}

// Nothing is sent until its decision is on the disk.
func TestWitnessWaitsForItsFolder(t *testing.T) {
	t.Parallel()
	r := newTwinsRig(t, testbed.MariaDB, "")
	folder := filepath.Join(t.TempDir(), "data")
	config, _, _ := strings.Cut(r.config, "data_dir")
	testbed.Must(t, r.proxy.WriteConfig(config+"archive: false\ndata_dir: "+folder+"\n"+witnessConfig(r.replica, "1m")))
	testbed.Must(t, r.proxy.Stop())
	testbed.Must(t, r.proxy.Start())
	r.begin(t, twinsCase{})
	testbed.Must(t, os.RemoveAll(folder))
	testbed.Must(t, os.Symlink("nowhere/at/all", folder))
	before := r.primary.MustPosition(t)
	runInW(t, r.primary, oneOfEach)
	testbed.Eventually(t, "a word on the folder", func() bool { return strings.Contains(r.proxy.Log(), "the witness could not settle") })
	if status := r.replica.MustStatus(t); status.Failed() || status.Read != before {
		t.Fatalf("want a replica that waits at %s: %s", before, status)
	}
	testbed.Must(t, os.Remove(folder))
	r.mustMatch(t)
}

func TestSettleAsACommand(t *testing.T) {
	t.Parallel()
	r := newTwinsRig(t, testbed.MariaDB, "")
	r.begin(t, twinsCase{})
	runInW(t, r.primary, oneOfEach, cameAndWent)
	await1236(t, r.replica)
	settle := func(code int, login string, words ...string) {
		t.Helper()
		out := testbed.Run(t, "settle", "--config", r.proxy.ConfigPath, "--replica", login)
		if out.Code != code {
			t.Fatalf("want exit code %d: %+v", code, out)
		}
		mustMention(t, out.Stdout+out.Stderr, words...)
	}
	settle(2, "root@"+r.primary.Addr, "no replica")
	settle(2, "repl@"+r.replica.Addr, "MYSQL_PWD")
	r.replica.MustExec(t, "CREATE USER w@'%'")
	settle(2, "w@"+r.replica.Addr, "GRANT SLAVE MONITOR ON *.* TO 'w'@'%'")

	checked := filepath.Join(t.TempDir(), "check.yaml")
	testbed.Must(t, os.WriteFile(checked, []byte("listen: "+testbed.FreeAddress()+"\n"+r.config+"witness: {address: '"+r.replica.Addr+"', user: w, password: ''}\n"), 0o600))
	out := testbed.Run(t, "check", "--config", checked)
	mustMention(t, out.Stdout, "GRANT SELECT ON *.* TO 'w'@'%'", "GRANT SLAVE MONITOR ON *.* TO 'w'@'%'", "GRANT LOCK TABLES ON *.* TO 'repl'@'%'")

	r.replica.MustExec(t, "GRANT SLAVE MONITOR ON *.* TO w@'%'")
	settle(1, "w@"+r.replica.Addr, "GRANT SELECT ON *.* TO 'w'@'%'")
	r.replica.MustExec(t, "GRANT SELECT ON *.* TO w@'%'")
	mustMention(t, testbed.Run(t, "check", "--config", checked).Stdout, r.replica.Addr+" is a replica of this primary")

	r.primary.MustExec(t, "SET GLOBAL server_id = 99")
	settle(2, "w@"+r.replica.Addr, "another primary")
	r.primary.MustExec(t, fmt.Sprint("SET GLOBAL server_id = ", r.primary.ID))

	if report := mustSettle(t, r.proxy, r.replica, "--dry-run"); report.Proved != 2 || report.Equivalent != 2 || !report.DryRun {
		t.Fatalf("%+v", report)
	}
	settle(0, "w@"+r.replica.Addr, "Settled and recorded 4 statements", "w.a, w.b", "certain from "+r.primary.MustPosition(t).String())
	settle(0, "w@"+r.replica.Addr, "nothing to settle")
	r.replica.MustExec(t, "START SLAVE")
	r.mustMatch(t)
}
