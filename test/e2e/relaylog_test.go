package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"binlogmend/internal/command/scan"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream/logfile"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// startSmallRelayLogs starts a replica whose relay logs fill up every few transactions, and are kept.
func startSmallRelayLogs(t *testing.T, f testbed.Flavor) (replica *testbed.Server, index string) {
	replica = testbed.Start(t, f, testbed.Options{Args: []string{"--max-relay-log-size=4096", "--relay-log-purge=0"}})
	return replica, filepath.Join(replica.DataDir, "relay-bin.index")
}

func mustHaveNoLoss(t *testing.T, notes []logfile.Note) {
	t.Helper()
	if slices.ContainsFunc(notes, func(n logfile.Note) bool { return n.Kind != logfile.StillOpen }) {
		t.Errorf("notes: %v", notes)
	}
}

// This is the way on for a replica whose primary has purged the events that stopped it.
func TestFixRescuesAReplicaFromItsOwnRelayLogs(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newReplayLedger(f == testbed.MySQL57)
		for range 20 {
			l.whole(forge.Sound)
		}
		primary := l.whole(forge.Colliding).longSplit(40).splits(20).rotate().splits(20).serve(t, historyHost(f))
		replica, index := startSmallRelayLogs(t, f)
		testbed.Must(t, replica.Follow(primary.Addr, testbed.Origin))
		end := primary.MustPosition(t)
		status := awaitStatus(t, replica, "a stall, with all fetched", func(s testbed.Status) bool { return s.SQLErrno != 0 && s.Read == end })
		replica.MustExec(t, "STOP SLAVE")
		replica.MustHold(t, l.upTo(20))

		report := runScan(t, 1, index)
		first := fmt.Sprint(l.ends[20].File, ":", l.ends[20].Offset+uint64(len(forge.Events(l.files[0].Data)[9])))
		if report.Repairs[0].Count.Count != 61 || report.Damage[0].First.Position != first || report.Damage[0].First.RelayLog == nil {
			t.Errorf("%+v and %+v; want 61 repairs from %s on", report.Repairs, report.Damage, first)
		}
		mustHaveNoLoss(t, report.Notes)

		result := runFix(t, "--from", status.Field("Relay_Log_File")+":"+status.Field("Relay_Log_Pos"), "--primary-file", status.Executed.File, index)
		mustHaveNoLoss(t, result.Notes)
		if result.Next != end.String() || len(result.Files) < 4 {
			t.Fatalf("%+v; want several files, up to %s", result, end)
		}
		byPrimary := runFix(t, "--from", status.Executed.String(), index)
		if byPrimary.Transactions != result.Transactions || byPrimary.Repaired != 61 || byPrimary.Next != result.Next {
			t.Errorf("from the primary's position: %+v; want as %+v", byPrimary, result)
		}
		testbed.Must(t, pipeToServer(t, replica, result.Files...))
		testbed.Must(t, replica.Follow(primary.Addr, end))
		newLiveTable(t, primary).mustReach(t, l.all(), replica)
	})
}

func TestRelayLogsWrittenBehindTheProxy(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newReplayLedger(f == testbed.MySQL57).splits(15).whole(forge.Sound).longSplit(40).rotate().whole(forge.Colliding).splits(15)
		primary := l.serve(t, historyHost(f))
		replica, index := startSmallRelayLogs(t, f)

		// The link breaks once inside a detour. MariaDB can take that only between statements.
		var cut atomic.Bool
		address := testbed.Tap(t, func(_ int, e binlog.Event) bool {
			inSplit := e.Type() == binlog.WriteRowsEvent && e.EndsStatement() && f != testbed.MariaDB
			return uint64(e.LogPos()) < l.ends[5].Offset || !inSplit && e.Type() != binlog.QueryEvent || cut.Swap(true)
		}, bytesOnlyProxy(t, primary.Addr).Addr)
		testbed.Must(t, replica.ChangeMaster(address, testbed.Origin))
		replica.MustExec(t, "START SLAVE IO_THREAD")
		end := primary.MustPosition(t)
		awaitStatus(t, replica, "all to be fetched", func(s testbed.Status) bool { return s.Read == end })
		replica.MustExec(t, "STOP SLAVE")

		if report := runScan(t, 0, index); report.Verdict != scan.Sound || !cut.Load() {
			t.Errorf("%+v; cut: %t", report, cut.Load())
		}
		result := runFix(t, index)
		mustHaveNoLoss(t, result.Notes)
		if result.Next != end.String() {
			t.Errorf("the log goes on at %s, want %s", result.Next, end)
		}
		mustListPrimaryPositions(t, result.Positions, l.ends[1:16]...)
		for _, span := range [][2]int{{3, 9}, {14, 16}, {56, 59}, {59, len(l.ends) - 1}} { // not across the long split, which counts as 40
			from, until := l.ends[span[0]], l.ends[span[1]]
			if part := runFix(t, "--from", from.String(), "--until", until.String(), index); part.Transactions != uint64(span[1]-span[0]) || len(part.Warnings) > 0 {
				t.Errorf("from %s until %s: %+v; want %d transactions", from, until, part, span[1]-span[0])
			}
		}
		testbed.Must(t, pipeToServer(t, replica, result.Files...))
		replica.MustHold(t, l.all())
	})
}

func mustListPrimaryPositions(t *testing.T, path string, positions ...binlog.Position) {
	t.Helper()
	table, err := os.ReadFile(path)
	testbed.Must(t, err)
	for _, position := range positions {
		mustMention(t, string(table), "\t"+position.String()+"\n")
	}
}
