package e2e

import (
	"strings"
	"testing"

	"binlogmend/test/corpus"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// The stages share one replica, which nobody ever restarts.
func TestReplicaOutlivesItsPrimarysTroubles(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(false).splits(3)
		primary := l.serve(t, historyHost(f))
		live, replica := newLiveTable(t, primary), testbed.Borrow(t, f)
		retrying := func(s testbed.Status) bool { return s.IORunning && !s.Connected && s.IOErrno != 0 }

		t.Log("the primary is away when the proxy starts")
		testbed.Must(t, primary.Stop())
		proxy := bytesOnlyProxy(t, primary.Addr)
		testbed.Must(t, replica.Follow(proxy.Addr, testbed.Origin))
		awaitStatus(t, replica, "a failed attempt", retrying)
		testbed.Must(t, primary.Start())
		live.mustReach(t, l.all(), replica)

		t.Log("it starts new files")
		for range 3 {
			primary.MustExec(t, "FLUSH LOGS", "FLUSH LOGS")
			live.mustReach(t, l.all(), replica)
		}

		t.Log("it restarts")
		testbed.Must(t, primary.Restart())
		live.mustReach(t, l.all(), replica)

		t.Log("it crashes, and stays away for a while")
		primary.MustExec(t, "FLUSH LOCAL TABLES")
		primary.Kill()
		awaitStatus(t, replica, "a failed attempt", retrying)
		testbed.Must(t, primary.Start())
		live.mustReach(t, l.all(), replica)
	})
}

func TestPurgedFileIsThePrimarysOwnError(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		primary := newLedger(false).splits(1).serve(t, historyHost(f))
		primary.MustExec(t, "PURGE BINARY LOGS TO '"+primary.MustPosition(t).File+"'")
		replica := testbed.Borrow(t, f)
		testbed.Must(t, replica.Follow(primary.Addr, testbed.Origin))
		_, direct := await1236(t, replica)

		testbed.Must(t, replica.Reset())
		testbed.Must(t, replica.Follow(bytesOnlyProxy(t, primary.Addr).Addr, testbed.Origin))
		if _, proxied := await1236(t, replica); proxied != "[BM14] "+direct || !strings.Contains(direct, "Could not find first log") {
			t.Errorf("through the proxy: %q; directly: %q", proxied, direct)
		}
	})
}

// Newer primaries send an event of any size.
func TestEventPastThePrimarysPacketLimitStopsTheReplica(t *testing.T) {
	for name, archive := range map[string]bool{"directly": false, "with an archive": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			primary := testbed.Start(t, testbed.Legacy, testbed.Options{Binlog: true, NoInnoDB: true, Args: []string{"--max-allowed-packet=1M"}})
			primary.MustExec(t, "CREATE DATABASE d", "CREATE TABLE d.t (b LONGBLOB)", "INSERT INTO d.t VALUES (REPEAT('x', 600000))")
			options := testbed.ProxyOptions{Primary: primary.Addr}
			if archive {
				options.Extra = "data_dir: " + t.TempDir() + "\n"
			}
			replica := testbed.Borrow(t, testbed.MariaDB)
			testbed.Must(t, replica.Follow(testbed.StartProxy(t, options).Addr, testbed.Origin))
			replica.MustCatchUp(t, primary)
			primary.MustExec(t, "UPDATE d.t SET b = REPEAT('y', 600000)")
			_, message := await1236(t, replica)
			mustMention(t, message, "[BM15]", "max_allowed_packet")

			t.Log("in a closed file, the primary gives an error of its own")
			primary.MustExec(t, "FLUSH LOGS")
			replica.MustExec(t, "START SLAVE")
			_, message = await1236(t, replica)
			mustMention(t, message, "[BM15]", "max_allowed_packet")

			primary.MustExec(t, "SET GLOBAL max_allowed_packet = 4 << 20")
			replica.MustExec(t, "START SLAVE")
			replica.MustCatchUp(t, primary)
			replica.MustHold(t, primary.MustTables(t))
		})
	}
}

// The replica verifies each event as it receives it, and again as it applies it.
func TestChecksums(t *testing.T) {
	eachNewerFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(true).whole(forge.Sound).whole(forge.Colliding).splits(3).longSplit(3).rotate().splits(2)
		primary := l.serve(t, f)
		proxy, live, replica := bytesOnlyProxy(t, primary.Addr), newLiveTable(t, primary), testbed.Borrow(t, f)
		if on := replica.MustValue(t, "SELECT @@slave_sql_verify_checksum"); on != "1" {
			t.Fatalf("slave_sql_verify_checksum is %s", on)
		}
		testbed.Must(t, replica.ChangeMaster(proxy.Addr, testbed.Origin))
		mustRunUntil(t, replica, l.ends[4])
		repoint(t, replica, proxy.Addr) // a dump from the middle of a file opens differently
		live.mustReach(t, l.all(), replica)

		for _, algorithm := range []string{"NONE", "CRC32"} {
			primary.MustExec(t, "SET GLOBAL binlog_checksum = "+algorithm)
			live.mustReach(t, l.all(), replica)
			replica.MustExec(t, "STOP SLAVE", "START SLAVE")
			live.mustReach(t, l.all(), replica)
		}
	})
}

// Directly, MySQL ignores the Rotate that comes inside the transaction, and goes on with
// the new file's offsets under the old file's name. Such a position leads nowhere.
func TestExecutedPositionAfterATransactionThatACrashCutShort(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		for name, rows := range map[string][]forge.Row{"with rows to roll back": forge.SplitRows(99), "with none": nil} {
			t.Run(name, func(t *testing.T) {
				l := newLedger(false).splits(1)
				l.log.Begin()
				if rows != nil {
					l.log.Statement(forge.SplitTables(), rows...)
				}
				primary := testbed.Start(t, historyHost(f), testbed.Options{
					ServerID: 1, History: []corpus.File{{Name: l.file(0), Data: l.log.Take()}}, NoInnoDB: true,
				})
				live, replica := newLiveTable(t, primary), testbed.Borrow(t, f)
				testbed.Must(t, replica.Follow(bytesOnlyProxy(t, primary.Addr).Addr, testbed.Origin))
				live.mustReach(t, l.all(), replica)
			})
		}
	})
}

// The dump of MySQL 5.1 stays in the deleted file, so the feed that one replica keeps open misses what the others need.
func TestResetMasterUnderTheFeed(t *testing.T) {
	t.Parallel()
	primary := testbed.Start(t, testbed.Legacy, testbed.Options{Binlog: true})
	proxy, live := bytesOnlyProxy(t, primary.Addr), newLiveTable(t, primary)
	forgotten, moved := testbed.Borrow(t, testbed.Legacy), testbed.Borrow(t, testbed.Legacy)
	for _, replica := range []*testbed.Server{forgotten, moved} {
		testbed.Must(t, replica.Follow(proxy.Addr, testbed.Origin))
		live.mustReach(t, "", replica)
	}
	moved.MustExec(t, "STOP SLAVE")
	primary.MustExec(t, "RESET MASTER")
	for range 10 {
		live.write(t)
	}
	testbed.Must(t, moved.Follow(proxy.Addr, testbed.Origin))
	moved.MustCatchUp(t, primary)
	live.write(t)
	primary.MustExec(t, "FLUSH LOGS")
	live.mustReach(t, "", moved)
}
