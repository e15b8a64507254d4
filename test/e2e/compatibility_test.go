package e2e

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"binlogmend/test/corpus"
	"binlogmend/test/testbed"
)

// compatibility is docs/compatibility.md. For each primary, it lists the servers whose replica and
// whose mysqlbinlog can read it. The others must fail aloud. A flavor that is not installed is skipped.
var compatibility = []struct {
	primary               testbed.Flavor
	replicas, mysqlbinlog []testbed.Flavor
}{
	{testbed.Legacy, flavorsOf("mysql51 mysql55 mysql57 mysql80 mariadb"), flavorsOf("mysql51 mysql55 mysql57 mysql80 mariadb")},
	{testbed.MySQL57, flavorsOf("mysql57 mysql80 mysql84 mariadb"), flavorsOf("mysql57 mysql80 mysql84 mariadb")},
	{testbed.MySQL80, flavorsOf("mysql57 mysql80 mysql84 mariadb"), flavorsOf("mysql80 mysql84")},
	{testbed.MySQL84, flavorsOf("mysql57 mysql80 mysql84 mariadb"), flavorsOf("mysql80 mysql84")},
	{testbed.MariaDB, flavorsOf("mysql57 mysql80 mariadb"), flavorsOf("mariadb")},
}

func flavorsOf(names string) (flavors []testbed.Flavor) {
	for name := range strings.FieldsSeq(names) {
		flavors = append(flavors, testbed.Flavor(name))
	}
	return flavors
}

// Each primary runs a scenario that needs splits where there is the bug, with checksums where it has them.
func TestCompatibility(t *testing.T) {
	t.Parallel()
	c := corpus.Get(t, "merged-event")
	for _, row := range compatibility {
		t.Run(string(row.primary), func(t *testing.T) {
			primary := testbed.Start(t, row.primary, testbed.Options{Binlog: true, Checksum: row.primary != testbed.Legacy})
			testbed.Must(t, primary.Script(c.Scenario))
			proxy := testbed.StartProxy(t, testbed.ProxyOptions{Primary: primary.Addr})
			for _, f := range flavorsOf("mysql51 mysql55 mysql57 mysql80 mysql84 mariadb") {
				t.Run(string(f)+" replica", func(t *testing.T) { compatReplica(t, f, primary, proxy, c, slices.Contains(row.replicas, f)) })
				t.Run(string(f)+" mysqlbinlog", func(t *testing.T) { compatMysqlbinlog(t, f, proxy, c, slices.Contains(row.mysqlbinlog, f)) })
			}
			t.Run("BinlogSyncer", func(t *testing.T) { compatSyncer(t, proxy, c) })
		})
	}
}

func compatReplica(t *testing.T, f testbed.Flavor, primary *testbed.Server, proxy *testbed.Proxy, c corpus.Case, works bool) {
	replica := testbed.Borrow(t, f)
	testbed.Must(t, replica.Follow(proxy.Addr, testbed.Origin))
	if works {
		replica.MustCatchUp(t, primary)
		replica.MustHold(t, c.Tables)
		return
	}
	status, err := replica.WaitForError()
	testbed.Must(t, err)
	t.Log("through the proxy:", status)
	replica.MustHold(t, "")

	direct := testbed.Borrow(t, f) // the proxy must not be the cause
	testbed.Must(t, direct.Follow(primary.Addr, testbed.Origin))
	status, err = direct.WaitForError()
	testbed.Must(t, err)
	t.Log("directly:", status)
}

func compatRowTables(c corpus.Case) (tables []string) {
	for _, event := range c.Rows {
		tables = append(tables, event.Tables...)
	}
	return tables
}

func compatMysqlbinlog(t *testing.T, f testbed.Flavor, proxy *testbed.Proxy, c corpus.Case, works bool) {
	if !works {
		host, port, _ := net.SplitHostPort(proxy.Addr)
		out := f.Run(t, "mysqlbinlog", "-R", "-h"+host, "-P"+port, "-u"+testbed.User, "-p"+testbed.Password, "-v", testbed.Origin.File)
		if out.Code == 0 || !strings.Contains(out.Stderr, "ERROR") {
			t.Errorf("want an error, got exit code %d: %s", out.Code, out.Stderr)
		}
		t.Log(out.Stderr)
		return
	}
	outline, _ := mysqlbinlogOutline(t, f, proxy.Addr)
	got := slices.DeleteFunc(outline, func(line string) bool { return line == "BEGIN" || line == "COMMIT" })
	if want := compatRowTables(c); !slices.Equal(got, want) {
		t.Errorf("got rows of %v, want %v", got, want)
	}
}

func compatSyncer(t *testing.T, proxy *testbed.Proxy, c corpus.Case) {
	want := compatRowTables(c)
	if got := syncerRows(t, proxy, mysql.Position{Name: testbed.Origin.File, Pos: 4}, len(want)); !slices.Equal(got.tables, want) {
		t.Errorf("got rows of %v, want %v", got.tables, want)
	}
}

// synced is what a BinlogSyncer read: the table of each row, and its position after each commit.
type synced struct {
	tables  []string
	commits []mysql.Position
}

// syncerRows reads until so many rows are committed.
func syncerRows(t *testing.T, proxy *testbed.Proxy, from mysql.Position, rows int) (got synced) {
	t.Helper()
	host, portText, _ := net.SplitHostPort(proxy.Addr)
	port, err := strconv.ParseUint(portText, 10, 16)
	testbed.Must(t, err)
	syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		ServerID: 77, Host: host, Port: uint16(port), User: testbed.User, Password: testbed.Password,
		VerifyChecksum: true, DisableRetrySync: true, Logger: slog.New(slog.DiscardHandler),
	})
	defer syncer.Close()
	stream, err := syncer.StartSync(from)
	testbed.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	for {
		event, err := stream.GetEvent(ctx)
		testbed.Must(t, err)
		switch e := event.Event.(type) {
		case *replication.RotateEvent:
			from.Name = string(e.NextLogName)
		case *replication.RowsEvent:
			got.tables = append(got.tables, slices.Repeat([]string{string(e.Table.Schema) + "." + string(e.Table.Table)}, len(e.Rows))...)
		case *replication.XIDEvent:
			got.commits = append(got.commits, mysql.Position{Name: from.Name, Pos: event.Header.LogPos})
			if len(got.tables) >= rows {
				return got
			}
		}
	}
}

func TestBinlogSyncerKeepsThePrimarysPositionsThroughSplits(t *testing.T) {
	t.Parallel()
	past := newLedger(false).splits(2).rotate().splits(2)
	proxy := bytesOnlyProxy(t, past.serve(t, testbed.MariaDB).Addr)
	var commits []mysql.Position
	for _, end := range past.ends {
		commits = append(commits, mysql.Position{Name: end.File, Pos: uint32(end.Offset)})
	}
	for done, from := range commits[:len(commits)-1] {
		want := synced{slices.Repeat([]string{"shop.orders", "shop.notes", "shop.sums"}, len(commits)-1-done), commits[done+1:]}
		if got := syncerRows(t, proxy, from, len(want.tables)); !slices.Equal(got.tables, want.tables) || !slices.Equal(got.commits, want.commits) {
			t.Errorf("from %s it read %v, want %v", from, got, want)
		}
	}
}

// The other tests of the corpus use the replicas that CI has.
func TestDecidedCapturesReachOtherReplicas(t *testing.T) {
	eachFlavorOf(t, flavorsOf("mysql55 mysql56 mysql80"), func(t *testing.T, f testbed.Flavor) {
		host := testbed.MariaDB
		if testbed.Legacy.Installed() {
			host = testbed.Legacy
		}
		for _, c := range corpus.Decided(t) {
			t.Run(c.Name, func(t *testing.T) {
				primary, replica := testbed.StartCapture(t, host, c, false), testbed.Borrow(t, f)
				testbed.Must(t, replica.Follow(bytesOnlyProxy(t, primary.Addr).Addr, testbed.Origin))
				replica.MustCatchUp(t, primary)
				replica.MustHold(t, c.Tables)
			})
		}
	})
}
