package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

func TestUndecidedCapturesStopBetweenTransactions(t *testing.T) {
	t.Parallel()
	twins := map[string][]string{
		"rows-without-maps":            nil, // with no map, the log does not name the table
		"twins-by-accident":            {"shop.notes", "shop.sums"},
		"twins-new-value-differs":      {"shop.history", "shop.orders"},
		"twins-no-evidence":            {"shop.audit", "shop.outbox"},
		"twins-same-size":              {"shop.rates"},
		"twins-shadow-copy":            {"shop.orders", "shop.orders_new"},
		"twins-trigger":                {"shop.audit", "shop.outbox"},
		"twins-trigger-replaced":       {"shop.audit", "shop.outbox"},
		"twins-trigger-writes-nothing": {"shop.history", "shop.orders"},
	}
	for name, tables := range twins {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := corpus.Get(t, name)
			open := c.Rows[slices.IndexFunc(c.Rows, func(e corpus.RowsEvent) bool { return !e.BytesDecide })]
			at := binlog.Position{File: open.File, Offset: open.Start}
			eachReplicaOfCapture(t, c, func(t *testing.T, primary *testbed.Server, proxy *testbed.Proxy, f testbed.Flavor) {
				begins := loggedBegins(t, primary, at.File)
				next, _ := slices.BinarySearch(begins, at.Offset)
				begin := binlog.Position{File: at.File, Offset: begins[next-1]}

				// What comes before is sound, so a direct connection shows what the replica must hold.
				replica := testbed.Borrow(t, f)
				testbed.Must(t, replica.ChangeMaster(primary.Addr, testbed.Origin))
				mustRunUntil(t, replica, begin)
				sound := replica.MustTables(t)
				testbed.Must(t, replica.Reset())

				testbed.Must(t, replica.Follow(proxy.Addr, testbed.Origin))
				mustBeRefused(t, replica, begin, append([]string{"stop at " + at.String()}, tables...)...)
				replica.MustHold(t, sound)
				mustMention(t, proxy.Log(), "binlogmend explain", at.String())
			})
		})
	}
}

func TestRefusalStopsOnlyTheReplicaThatWouldApplyIt(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		author, stranger := testbed.Borrow(t, f), testbed.Borrow(t, f)
		l := newLedger(false).splits(3).unapplied(author.ID, forge.Twins).splits(3)
		primary := l.serve(t, historyHost(f))
		proxy, live := bytesOnlyProxy(t, primary.Addr), newLiveTable(t, primary)

		testbed.Must(t, author.Follow(proxy.Addr, testbed.Origin))
		live.mustReach(t, l.all(), author)

		testbed.Must(t, stranger.Follow(proxy.Addr, testbed.Origin))
		mustBeRefused(t, stranger, l.ends[3], "shop.audit", "shop.outbox")
		live.mustReach(t, l.all(), author)

		stranger.MustExec(t, "START SLAVE")
		mustBeRefused(t, stranger, l.ends[3], "shop.audit", "shop.outbox")
		stranger.MustHold(t, l.upTo(3))
	})
}

// mustBeRefused sees that a replica has got nothing past a position, and was told why within what MySQL 5.1 shows.
func mustBeRefused(t *testing.T, replica *testbed.Server, begin binlog.Position, words ...string) {
	t.Helper()
	status, message := await1236(t, replica)
	if status.Executed != begin || status.Read != begin {
		t.Errorf("want both positions at %s: %s", begin, status)
	}
	mustMention(t, fmt.Sprintf("%.128s", message), words...)
}

// loggedBegins asks the primary where the transactions of a file start.
func loggedBegins(t *testing.T, primary *testbed.Server, file string) []uint64 {
	t.Helper()
	var begins []uint64
	events := primary.MustQuery(t, "SHOW BINLOG EVENTS IN '"+file+"'")
	for i := range events.Rows {
		if events.Get(i, "Info") == "BEGIN" || strings.HasSuffix(events.Get(i, "Info"), "; BEGIN") {
			offset, err := strconv.ParseUint(events.Get(i, "Pos"), 10, 64)
			testbed.Must(t, err)
			begins = append(begins, offset)
		}
	}
	if len(begins) == 0 {
		t.Fatalf("%s holds no transaction: %v", file, events.Rows)
	}
	return begins
}
