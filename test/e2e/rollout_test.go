package e2e

// These tests are the procedures of docs/rollout.md.

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

func TestProxyGoesInAndOut(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(false).whole(forge.Sound).splits(3).whole(forge.Sound).whole(forge.Sound)
		primary := l.serve(t, historyHost(f))
		proxy, live, replica := bytesOnlyProxy(t, primary.Addr), newLiveTable(t, primary), testbed.Borrow(t, f)

		t.Log("in, with damage waiting in the relay log")
		testbed.Must(t, replica.ChangeMaster(primary.Addr, testbed.Origin))
		mustRunUntil(t, replica, l.ends[1])
		awaitStatus(t, replica, "the damage", func(s testbed.Status) bool { return s.Read.Compare(l.ends[4]) >= 0 })
		slowProxy, _ := holdAfter(t, proxy.Addr, l.ends[5].Offset)
		repoint(t, replica, slowProxy)
		testbed.Must(t, replica.WaitFor(l.ends[5]))

		t.Log("out, from inside a detour")
		if status := replica.MustStatus(t); !inDetour(status) {
			t.Fatalf("the replica is in no detour: %s", status)
		}
		repoint(t, replica, primary.Addr)
		live.mustReach(t, l.all(), replica)

		t.Log("in and out, while the primary takes writes")
		stopWriting := keepWriting(t, primary)
		for _, address := range []string{proxy.Addr, primary.Addr, proxy.Addr, primary.Addr} {
			repoint(t, replica, address)
			testbed.Must(t, replica.WaitFor(primary.MustPosition(t)))
		}
		stopWriting()
		live.mustReach(t, l.all(), replica)
	})
}

// keepWriting inserts into a liveTable until the function that it returns is called.
func keepWriting(t *testing.T, primary *testbed.Server) (stop func()) {
	var stopped atomic.Bool
	var writer sync.WaitGroup
	writer.Go(func() {
		for n := -1; !stopped.Load(); n-- {
			if err := primary.Exec(fmt.Sprintf("INSERT INTO live.ticks VALUES (%d)", n)); err != nil {
				t.Error(err)
				return
			}
			time.Sleep(time.Millisecond)
		}
	})
	stop = func() { stopped.Store(true); writer.Wait() }
	t.Cleanup(stop)
	return stop
}

// What the manual warns against ends in an error, and its procedure is the cure.
func TestAddressMovesUnderARunningReplica(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(false).splits(3)
		primary := l.serve(t, historyHost(f))
		proxy := bytesOnlyProxy(t, primary.Addr)
		move := func(t *testing.T, valve testbed.Valve, from, to string, executed int) string {
			replica := testbed.Borrow(t, f)
			testbed.Must(t, replica.Follow(testbed.Tap(t, valve, from, to), testbed.Origin))
			_, message := await1236(t, replica)
			replica.MustHold(t, l.upTo(executed))
			repoint(t, replica, proxy.Addr)
			replica.MustCatchUp(t, primary)
			replica.MustHold(t, l.all())
			return message
		}
		t.Run("to the proxy", func(t *testing.T) {
			afterBegin := func(_ int, e binlog.Event) bool { return e.Type() != binlog.TableMapEvent }
			mustMention(t, move(t, afterBegin, primary.Addr, proxy.Addr, 0), "restart from the executed position")
		})
		t.Run("to the primary", func(t *testing.T) {
			afterTheFirst := func(_ int, e binlog.Event) bool { return uint64(e.LogPos()) <= l.ends[1].Offset }
			mustMention(t, move(t, afterTheFirst, proxy.Addr, primary.Addr, 1), "Could not find first log")
		})
	})
}

func TestChainedReplica(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		c := corpus.Get(t, "merged-event")
		primary := testbed.StartCapture(t, historyHost(f), c, false)
		middle := testbed.Start(t, f, testbed.Options{Binlog: true})
		testbed.Must(t, middle.Follow(bytesOnlyProxy(t, primary.Addr).Addr, testbed.Origin))
		middle.MustCatchUp(t, primary)

		source := middle.Addr
		if f == testbed.Legacy { // it has applied the ALTERs, and so makes the bug anew
			direct := testbed.Start(t, f, testbed.Options{})
			testbed.Must(t, direct.Follow(middle.Addr, testbed.Origin))
			if direct.WaitFor(middle.MustPosition(t)) == nil && direct.MustTables(t) == c.Tables {
				t.Error("the middle server's binlog needs no proxy")
			}
			source = bytesOnlyProxy(t, middle.Addr).Addr
		}
		last := testbed.Borrow(t, f)
		testbed.Must(t, last.Follow(source, testbed.Origin))
		last.MustCatchUp(t, middle)
		last.MustHold(t, c.Tables)
	})
}

func TestTwoPrimariesReplicateEachOther(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		c := corpus.Get(t, "merged-event")
		a, b := testbed.StartCapture(t, f, c, true), testbed.Start(t, f, testbed.Options{Binlog: true})
		testbed.Must(t, b.Follow(bytesOnlyProxy(t, a.Addr).Addr, testbed.Origin))
		testbed.Must(t, a.Follow(bytesOnlyProxy(t, b.Addr).Addr, testbed.Origin))
		settle := func() {
			t.Helper()
			for range 2 { // the second round takes the echoes of the first
				b.MustCatchUp(t, a)
				a.MustCatchUp(t, b)
			}
		}
		settle()
		b.MustHold(t, c.Tables)

		// On MySQL 5.1 this gives both tables id 0 on both servers.
		a.MustExec(t, "ALTER TABLE shop.notes COMMENT 'a'", "ALTER TABLE shop.sums COMMENT 'a'")
		settle()
		const orders = 20
		for n := range orders {
			[]*testbed.Server{a, b}[n%2].MustExec(t, fmt.Sprintf("INSERT INTO shop.orders VALUES (%d, 1, 1)", 100+n))
		}
		settle()
		b.MustHold(t, a.MustTables(t))
		const whole = "SELECT COUNT(*) FROM shop.orders JOIN shop.notes USING (id) JOIN shop.sums USING (id) WHERE id >= 100"
		if got := a.MustValue(t, whole); got != fmt.Sprint(orders) {
			t.Errorf("%s orders have all their rows, want %d", got, orders)
		}
	})
}

func TestPromotionInsideADetour(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(false).splits(10)
		primary := l.serve(t, historyHost(f))
		proxy := bytesOnlyProxy(t, primary.Addr)
		slowProxy, _ := holdAfter(t, proxy.Addr, l.ends[5].Offset+50) // both get the BEGIN of a transaction that never ends
		heir, other := testbed.Start(t, f, testbed.Options{Binlog: true}), testbed.Borrow(t, f)
		for _, replica := range []*testbed.Server{heir, other} {
			testbed.Must(t, replica.Follow(slowProxy, testbed.Origin))
			testbed.Must(t, replica.WaitFor(l.ends[5]))
		}
		primary.Kill()
		proxy.Kill()

		for _, replica := range []*testbed.Server{heir, other} {
			replica.MustExec(t, "STOP SLAVE")
			if status := replica.MustStatus(t); !inDetour(status) || status.Executed != l.ends[5] {
				t.Fatalf("want a detour, and %s executed: %s", l.ends[5], status)
			}
		}
		heir.MustExec(t, "RESET SLAVE")
		testbed.Must(t, other.Follow(bytesOnlyProxy(t, heir.Addr).Addr, heir.MustPosition(t)))
		heir.MustHold(t, l.upTo(5))
		newLiveTable(t, heir).mustReach(t, "", other)
	})
}
