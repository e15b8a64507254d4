package e2e

import (
	"sync/atomic"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// Each connection gets one new event and is cut; the next goes to the other proxy.
func TestCutAfterEveryEvent(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(false).whole(forge.Colliding).splits(1).longSplit(3).whole(forge.Sound).rotate().splits(2)
		primary := l.serve(t, historyHost(f))
		first, second := bytesOnlyProxy(t, primary.Addr), bytesOnlyProxy(t, primary.Addr)

		const opening = 2 // a Rotate and the Format_description
		var rowsEvents atomic.Int64
		address := testbed.Tap(t, func(n int, event binlog.Event) bool {
			if n == opening && event.Type() == binlog.WriteRowsEvent {
				rowsEvents.Add(1)
			}
			return n <= opening
		}, first.Addr, second.Addr)

		replica := testbed.Borrow(t, f)
		testbed.Must(t, replica.Follow(address, testbed.Origin))
		end := l.ends[len(l.ends)-1]
		awaitStatus(t, replica, end.String(), func(s testbed.Status) bool {
			// MariaDB's IO thread gives up when it has reconnected inside a statement, with any primary.
			if f == testbed.MariaDB && s.IOErrno == 1595 && !s.IORunning {
				replica.MustExec(t, "START SLAVE IO_THREAD")
				return false
			}
			return s.Failed() || s.Executed.Compare(end) >= 0
		})
		replica.MustCatchUp(t, primary)
		replica.MustHold(t, l.all())
		// Here each row has an event of its own, and so a connection of its own.
		if got, want := rowsEvents.Load(), int64(3*(len(l.ends)-1)); got < want {
			t.Errorf("only %d connections began with a Rows event, want %d", got, want)
		}
	})
}

func TestProxyEndsInsideADetour(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(false).splits(20)
		primary := l.serve(t, historyHost(f))
		inTheMiddle := func(t *testing.T) (*testbed.Server, *testbed.Proxy, func()) {
			slowPrimary, release := holdAfter(t, primary.Addr, l.ends[10].Offset)
			replica, proxy := testbed.Borrow(t, f), bytesOnlyProxy(t, slowPrimary)
			testbed.Must(t, replica.Follow(proxy.Addr, testbed.Origin))
			testbed.Must(t, replica.WaitFor(l.ends[10]))
			if status := replica.MustStatus(t); !inDetour(status) {
				t.Fatalf("the replica is in no detour: %s", status)
			}
			return replica, proxy, release
		}
		disconnected := func(s testbed.Status) bool { return !s.Connected }

		t.Run("SIGKILL", func(t *testing.T) {
			replica, proxy, release := inTheMiddle(t)
			proxy.Kill()
			if status := awaitStatus(t, replica, "the loss", disconnected); !inDetour(status) || status.Executed != l.ends[10] {
				t.Fatalf("want a detour, and %s executed: %s", l.ends[10], status)
			}
			release()
			testbed.Must(t, proxy.Start())
			replica.MustCatchUp(t, primary)
			replica.MustHold(t, l.all())
		})
		t.Run("SIGTERM", func(t *testing.T) {
			replica, proxy, release := inTheMiddle(t)
			testbed.Must(t, proxy.Stop())
			awaitStatus(t, replica, "the loss", disconnected)
			if status := replica.MustStatus(t); status.Read != l.ends[10] || status.Failed() {
				t.Fatalf("want the true position %s, and a replica that retries: %s", l.ends[10], status)
			}
			release()
			testbed.Must(t, proxy.Start())
			replica.MustCatchUp(t, primary)
			replica.MustHold(t, l.all())
		})
	})
}

func TestReplicaRestartsInsideADetour(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(false).splits(20)
		primary := l.serve(t, historyHost(f))
		// The IO thread is held just after a BEGIN, where MariaDB too can reconnect.
		address, release := holdAfter(t, bytesOnlyProxy(t, primary.Addr).Addr, l.ends[10].Offset+50)
		replica := testbed.Borrow(t, f)
		testbed.Must(t, replica.ChangeMaster(address, testbed.Origin))
		mustRunUntil(t, replica, l.ends[5])
		awaitStatus(t, replica, "the IO thread to be ahead", func(s testbed.Status) bool {
			return inDetour(s) && s.Read.Offset > l.ends[10].Offset
		})

		testbed.Must(t, replica.Restart("--skip-slave-start"))
		if status := replica.MustStatus(t); !inDetour(status) || status.Executed != l.ends[5] {
			t.Fatalf("want a detour, and %s executed: %s", l.ends[5], status)
		}
		release()
		mustRunUntil(t, replica, l.ends[15])
		replica.MustHold(t, l.upTo(15))
		replica.MustExec(t, "START SLAVE")
		replica.MustCatchUp(t, primary)
		replica.MustHold(t, l.all())
	})
}
