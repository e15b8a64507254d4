package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// eachReplicaFlavor runs a parallel subtest for each flavor that is installed.
func eachReplicaFlavor(t *testing.T, test func(*testing.T, testbed.Flavor)) {
	t.Helper()
	eachFlavorOf(t, []testbed.Flavor{testbed.MariaDB, testbed.MySQL57, testbed.Legacy}, test)
}

// eachNewerFlavor leaves out MySQL 5.1, which has no heartbeats, checksums or GTIDs.
func eachNewerFlavor(t *testing.T, test func(*testing.T, testbed.Flavor)) {
	t.Helper()
	eachFlavorOf(t, []testbed.Flavor{testbed.MariaDB, testbed.MySQL57}, test)
}

func eachFlavorOf(t *testing.T, flavors []testbed.Flavor, test func(*testing.T, testbed.Flavor)) {
	t.Helper()
	t.Parallel()
	for _, f := range flavors {
		t.Run(string(f), func(t *testing.T) {
			testbed.Need(t, f)
			t.Parallel()
			test(t, f)
		})
	}
}

// historyHost is the flavor that serves ready-made binlogs to a replica: the quickest to start of those it can follow.
func historyHost(replica testbed.Flavor) testbed.Flavor {
	if replica == testbed.Legacy {
		return testbed.Legacy
	}
	return testbed.MariaDB
}

func bytesOnlyProxy(t *testing.T, primary string) *testbed.Proxy {
	t.Helper()
	return testbed.StartProxy(t, testbed.ProxyOptions{Primary: primary, Extra: "schema_evidence: false\n"})
}

// repoint moves a replica to another address of the same binlog, as docs/rollout.md says to.
func repoint(t *testing.T, replica *testbed.Server, address string) {
	t.Helper()
	replica.MustExec(t, "STOP SLAVE")
	testbed.Must(t, replica.Follow(address, replica.MustStatus(t).Executed))
}

func awaitStatus(t *testing.T, replica *testbed.Server, what string, met func(testbed.Status) bool) testbed.Status {
	t.Helper()
	status, err := replica.WaitUntil(what, met)
	testbed.Must(t, err)
	return status
}

func inDetour(status testbed.Status) bool { return strings.Contains(status.Read.File, ".0-detour-") }

// await1236 waits until the replica has been stopped and has applied what it got, and gives the message.
func await1236(t *testing.T, replica *testbed.Server) (testbed.Status, string) {
	t.Helper()
	status, err := replica.WaitForError()
	testbed.Must(t, err)
	if status.IOErrno != 1236 || status.SQLErrno != 0 {
		t.Fatalf("want error 1236 and no other: %s", status)
	}
	_, message, _ := strings.Cut(status.IOError, "binary log: '")
	return status, message
}

// ledger is a damaged binlog in the making, and what a replica must hold at each point of it.
// Its transactions are numbered from 1.
type ledger struct {
	log      *forge.Log
	checksum bool
	files    []corpus.File
	ends     []binlog.Position // of the schema, and then of each transaction
	rows     [][]string        // likewise, as lines of tables.tsv
}

func newLedger(checksum bool) *ledger {
	l := &ledger{log: forge.NewLog(checksum), checksum: checksum}
	l.log.Query("shop", "CREATE DATABASE shop")
	for _, statement := range forge.Schema {
		l.log.Query("shop", statement)
	}
	return l.record()
}

func (l *ledger) file(ahead int) string { return fmt.Sprintf("mysql-bin.%06d", len(l.files)+1+ahead) }

// record notes the transaction just logged, whose rows are formats for its number.
func (l *ledger) record(formats ...string) *ledger {
	var rows []string
	for _, format := range formats {
		rows = append(rows, fmt.Sprintf(format+"\n", len(l.ends)))
	}
	l.ends, l.rows = append(l.ends, binlog.Position{File: l.file(0), Offset: l.log.Offset()}), append(l.rows, rows)
	return l
}

var splitLines = []string{"shop.orders\t%d\t10\t1", "shop.notes\t%[1]d\torder %[1]d placed", "shop.sums\t%d\t1000"}

// splits adds transactions that each need a split.
func (l *ledger) splits(count int) *ledger {
	for range count {
		forge.Split(l.log, len(l.ends))
		l.record(splitLines...)
	}
	return l
}

// longSplit adds the rows of several Split transactions as one, in statements of up to two of them.
// Each counts in the numbering, but only the last one's end lies between transactions.
func (l *ledger) longSplit(count int) *ledger {
	l.log.Begin()
	var rows []forge.Row
	for i := 1; i <= count; i++ {
		rows = append(rows, forge.SplitRows(len(l.ends))...)
		if i%2 == 0 || i == count {
			l.log.Statement(forge.SplitTables(), rows...)
			rows = nil
		}
		if i == count {
			l.log.Commit()
		}
		l.record(splitLines...)
	}
	return l
}

// whole adds a transaction that needs no split: forge.Sound or forge.Colliding.
func (l *ledger) whole(workload forge.Workload) *ledger {
	workload(l.log, len(l.ends))
	return l.record("shop.orders\t%d\t10\t1", "shop.audit\t%d\tNULL", "shop.queue\t%d")
}

// unapplied adds a transaction from some server that must leave no rows on the replica under test.
func (l *ledger) unapplied(serverID uint32, workload forge.Workload) *ledger {
	serverID, l.log.ServerID = l.log.ServerID, serverID
	workload(l.log, len(l.ends))
	l.log.ServerID = serverID
	return l.record()
}

func (l *ledger) rotate() *ledger {
	l.log.Rotate(l.file(1))
	l.files = append(l.files, corpus.File{Name: l.file(0), Data: l.log.Take()})
	l.log = forge.NewLog(l.checksum)
	return l
}

// serve ends the ledger, and starts a primary whose past it is.
func (l *ledger) serve(t *testing.T, host testbed.Flavor) *testbed.Server {
	t.Helper()
	return testbed.Start(t, host, testbed.Options{ServerID: 1, History: l.rotate().files, Checksum: l.checksum, NoInnoDB: true})
}

// upTo is the tables after transaction n.
func (l *ledger) upTo(n int) string {
	return strings.Join(slices.Sorted(slices.Values(slices.Concat(l.rows[:n+1]...))), "")
}

func (l *ledger) all() string { return l.upTo(len(l.rows) - 1) }

// holdAfter relays to a target, but keeps back what lies past an offset until release is called.
func holdAfter(t *testing.T, target string, offset uint64) (address string, release func()) {
	t.Helper()
	released := make(chan struct{})
	return testbed.Tap(t, func(_ int, event binlog.Event) bool {
		if uint64(event.LogPos()) > offset {
			select {
			case <-released:
			case <-t.Context().Done():
			}
		}
		return true
	}, target), sync.OnceFunc(func() { close(released) })
}

// liveTable is a table that a test writes to on a running primary. Its rows sort before a ledger's.
type liveTable struct {
	primary *testbed.Server
	rows    int
}

func newLiveTable(t *testing.T, primary *testbed.Server) *liveTable {
	t.Helper()
	primary.MustExec(t, "CREATE DATABASE live", "CREATE TABLE live.ticks (n INT PRIMARY KEY) ENGINE=InnoDB")
	return &liveTable{primary: primary}
}

func (l *liveTable) write(t *testing.T) {
	t.Helper()
	l.rows++
	l.primary.MustExec(t, fmt.Sprintf("INSERT INTO live.ticks VALUES (%d)", l.rows))
}

// mustReach writes a row, and sees that each replica then holds the primary's tables and those of its past.
func (l *liveTable) mustReach(t *testing.T, past string, replicas ...*testbed.Server) {
	t.Helper()
	l.write(t)
	for _, replica := range replicas {
		replica.MustCatchUp(t, l.primary)
		replica.MustHold(t, l.primary.MustTables(t)+past)
	}
}

// mustRunUntil runs START SLAVE UNTIL, and sees that the replica stops exactly there.
func mustRunUntil(t *testing.T, replica *testbed.Server, position binlog.Position) testbed.Status {
	t.Helper()
	replica.MustExec(t, fmt.Sprintf("START SLAVE UNTIL MASTER_LOG_FILE = '%s', MASTER_LOG_POS = %d", position.File, position.Offset))
	awaitStatus(t, replica, "the SQL thread to stop", func(s testbed.Status) bool { return !s.SQLRunning || s.Failed() })
	status := replica.MustStatus(t)
	if status.Failed() || status.Executed != position {
		t.Fatalf("want a stop at %s: %s", position, status)
	}
	return status
}

func mustMention(t *testing.T, message string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(message, word) {
			t.Errorf("%q lacks %q", message, word)
		}
	}
}
