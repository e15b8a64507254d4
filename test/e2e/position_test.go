package e2e

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

func TestPositionsInARunOfSplits(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(false).whole(forge.Sound).splits(4).whole(forge.Colliding).splits(2).rotate().splits(3)
		primary := l.serve(t, historyHost(f))
		proxy := bytesOnlyProxy(t, primary.Addr)

		t.Run("START SLAVE UNTIL", func(t *testing.T) {
			replica := testbed.Borrow(t, f)
			testbed.Must(t, replica.ChangeMaster(proxy.Addr, testbed.Origin))
			for n, end := range l.ends {
				mustRunUntil(t, replica, end)
				replica.MustHold(t, l.upTo(n))
			}
		})

		// The way into the detour then lies before the position, among the events that are applied.
		t.Run("START SLAVE UNTIL from afar", func(t *testing.T) {
			replica := testbed.Borrow(t, f)
			testbed.Must(t, replica.ChangeMaster(proxy.Addr, testbed.Origin))
			for _, n := range []int{4, 10} {
				mustRunUntil(t, replica, l.ends[n])
				replica.MustHold(t, l.upTo(n))
			}
		})

		t.Run("MASTER_POS_WAIT", func(t *testing.T) {
			const n = 4
			replica := testbed.Borrow(t, f)
			testbed.Must(t, replica.ChangeMaster(proxy.Addr, testbed.Origin))
			mustRunUntil(t, replica, l.ends[0])
			// A lock keeps the SQL thread just past n, with the rest of the run in its relay log.
			blocker, err := replica.Session()
			testbed.Must(t, err)
			defer blocker.Close()
			testbed.Must(t, blocker.Exec("BEGIN", fmt.Sprintf("INSERT INTO shop.sums VALUES (%d, 0)", n+1)))
			replica.MustExec(t, "START SLAVE")

			if !masterPosWait(t, replica, l.ends[n], testbed.Patience.Seconds()) {
				t.Fatalf("the wait for %s is late: %s", l.ends[n], replica.MustStatus(t))
			}
			replica.MustHold(t, l.upTo(n))
			if next := (binlog.Position{File: l.ends[n].File, Offset: l.ends[n].Offset + 1}); masterPosWait(t, replica, next, 1) {
				t.Fatalf("the wait for %s is early: %s", next, replica.MustStatus(t))
			}
			testbed.Must(t, blocker.Exec("ROLLBACK"))
			if last := l.ends[len(l.ends)-1]; !masterPosWait(t, replica, last, testbed.Patience.Seconds()) {
				t.Fatalf("the wait for %s is late: %s", last, replica.MustStatus(t))
			}
			replica.MustHold(t, l.all())
		})
	})
}

// masterPosWait tells whether the position was reached in time.
func masterPosWait(t *testing.T, replica *testbed.Server, p binlog.Position, seconds float64) bool {
	t.Helper()
	events, err := strconv.Atoi(replica.MustValue(t, fmt.Sprintf("SELECT MASTER_POS_WAIT('%s', %d, %g)", p.File, p.Offset, seconds)))
	testbed.Must(t, err)
	return events >= 0
}

// A replica gives up over a heartbeat that does not fit its read position.
func TestHeartbeatsInAndOutOfADetour(t *testing.T) {
	eachNewerFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(true).splits(10)
		primary := l.serve(t, historyHost(f))
		slowPrimary, release := holdAfter(t, primary.Addr, l.ends[5].Offset+100) // half of a transaction is held too
		var dumps, heartbeats atomic.Int64
		address := testbed.Tap(t, func(n int, event binlog.Event) bool {
			if n == 0 {
				dumps.Add(1)
			} else if event.Type() == binlog.HeartbeatEvent {
				heartbeats.Add(1)
			}
			return true
		}, bytesOnlyProxy(t, slowPrimary).Addr)
		replica := testbed.Borrow(t, f)
		mustBeat := func(detour bool) {
			t.Helper()
			before := heartbeats.Load()
			testbed.Eventually(t, "heartbeats", func() bool { return heartbeats.Load() >= before+3 || replica.MustStatus(t).Failed() })
			if status := replica.MustStatus(t); !status.Connected || inDetour(status) != detour || dumps.Load() != 1 {
				t.Fatalf("after %d dumps, want one that lasts (in a detour: %t): %s", dumps.Load(), detour, status)
			}
		}

		testbed.Must(t, replica.Follow(address, testbed.Origin, "MASTER_HEARTBEAT_PERIOD=0.05"))
		testbed.Must(t, replica.WaitFor(l.ends[5]))
		mustBeat(true)
		awaitStatus(t, replica, "the quiet detour to end", func(s testbed.Status) bool { return s.Read == l.ends[5] && s.Executed == s.Read })
		mustBeat(false)
		release()
		replica.MustCatchUp(t, primary)
		mustBeat(false)
		replica.MustHold(t, l.all())
	})
}

// MySQL 5.7 gives up over a heartbeat that comes between a Rotate and the next Format_description.
func TestPrimaryPausesBetweenFiles(t *testing.T) {
	eachNewerFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(false).splits(2)
		primary := l.serve(t, historyHost(f))
		rotated := make(chan struct{})
		slowPrimary := testbed.Tap(t, func(n int, event binlog.Event) bool {
			if n > 1 && event.Type() == binlog.FormatEvent {
				select {
				case <-rotated:
					time.Sleep(300 * time.Millisecond) // many heartbeat periods
				case <-t.Context().Done():
				}
			}
			return true
		}, primary.Addr)
		replica := testbed.Borrow(t, f)
		testbed.Must(t, replica.Follow(bytesOnlyProxy(t, slowPrimary).Addr, testbed.Origin, "MASTER_HEARTBEAT_PERIOD=0.02"))
		testbed.Must(t, replica.WaitFor(l.ends[2]))
		close(rotated)
		replica.MustCatchUp(t, primary)
		replica.MustHold(t, l.all())
	})
}
