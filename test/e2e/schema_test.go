package e2e

import (
	"bytes"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/corpus"
	"binlogmend/test/testbed"
)

// What the schema must make of each capture that its bytes leave open.
var (
	provableTwins   = []string{"twins-trigger", "twins-shadow-copy", "twins-trigger-replaced", "twins-by-accident"}
	trappedTwins    = []string{"twins-new-value-differs", "twins-trigger-writes-nothing"}
	unprovableTwins = []string{"twins-no-evidence", "twins-same-size"}
)

// The primary serves a capture as its history, and holds only the final schema.
func TestSchemaOnCaptures(t *testing.T) {
	t.Parallel()
	for _, name := range slices.Concat(provableTwins, trappedTwins, unprovableTwins) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := corpus.Get(t, name)
			primary := testbed.StartCapture(t, testbed.MariaDB, c, true)
			proxy := testbed.StartProxy(t, testbed.ProxyOptions{Primary: primary.Addr})
			for _, f := range []testbed.Flavor{testbed.MariaDB, testbed.MySQL57} {
				t.Run(string(f), func(t *testing.T) { mustJudgeTwins(t, c, primary, followOrigin(t, f, proxy)) })
			}
		})
	}
}

// Each once had rows put into the wrong table.
func TestSchemaOnFaults(t *testing.T) {
	t.Parallel()
	for name, note := range map[string]string{"temporary-table": "TEMPORARY table", "timestamp-ahead": "ahead of the clock"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := corpus.Get(t, "faults/"+name)
			c.Scenario = strings.Replace(c.Scenario, "; BEGIN; DO f(1); COMMIT;", ";", 1) // several statements on a line
			primary := testbed.StartCapture(t, testbed.MariaDB, c, true)
			proxy := testbed.StartProxy(t, testbed.ProxyOptions{Primary: primary.Addr})
			replica := followOrigin(t, testbed.MariaDB, proxy)
			_, message := await1236(t, replica)
			mustMention(t, message, "[BM01]")
			testbed.Eventually(t, "the reason in the log", func() bool { return strings.Contains(proxy.Log(), note) })
			replica.MustHold(t, "")
		})
	}
}

func TestSchemaSettlesApplications(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"civicrm", "history-extra-key", "lhm-column", "sakila", "sequence-fn", "summary", "symmetricds"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := corpus.Get(t, "apps/"+name)
			c.Scenario = strings.ReplaceAll(c.Scenario, "nextval(", "`nextval`(") // a keyword in MariaDB
			primary := testbed.StartCapture(t, testbed.MariaDB, c, true)
			replica := followOrigin(t, testbed.MariaDB, testbed.StartProxy(t, testbed.ProxyOptions{Primary: primary.Addr}))
			replica.MustCatchUp(t, primary)
			replica.MustHold(t, c.Tables)
		})
	}
}

// With no data_dir. The twins have id 0 from the scenario on.
func TestSchemaOutlivesAPurgeAndAnALTER(t *testing.T) {
	t.Parallel()
	primary := testbed.Start(t, testbed.Legacy, testbed.Options{Binlog: true})
	replica := followOrigin(t, testbed.Legacy, testbed.StartProxy(t, testbed.ProxyOptions{Primary: primary.Addr}))
	session, err := primary.Session()
	testbed.Must(t, err)
	defer session.Close()
	run := func(statements ...string) {
		testbed.Must(t, session.Exec(statements...))
		replica.MustCatchUp(t, primary)
	}
	run(testbed.Statements(corpus.Get(t, "twins-trigger").Scenario)...)
	run("SET TIMESTAMP = DEFAULT", "FLUSH LOGS")
	run("PURGE BINARY LOGS TO 'mysql-bin.000002'", "INSERT INTO orders VALUES (4, 40, 4)")
	run("ALTER TABLE outbox ADD extra INT")
	replica.MustExec(t, "STOP SLAVE", "START SLAVE")
	run("DELETE FROM audit WHERE id = 1")
	replica.MustHold(t, primary.MustTables(t))
}

// One replica waits while a server with the bug runs the scenario, and one comes when all its DDL has been done.
func TestSchemaOnALivePrimary(t *testing.T) {
	t.Parallel()
	testbed.Need(t, testbed.Legacy)
	for _, name := range slices.Concat(provableTwins, trappedTwins, unprovableTwins) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := corpus.Get(t, name)
			primary := testbed.Start(t, testbed.Legacy, testbed.Options{Binlog: true})
			waiting := followOrigin(t, testbed.Legacy, testbed.StartProxy(t, testbed.ProxyOptions{Primary: primary.Addr}))
			waiting.MustCatchUp(t, primary)
			testbed.Must(t, primary.Script(c.Scenario))
			mustJudgeTwins(t, c, primary, waiting)
			mustJudgeTwins(t, c, primary, followOrigin(t, testbed.Legacy, testbed.StartProxy(t, testbed.ProxyOptions{Primary: primary.Addr})))
		})
	}
}

func followOrigin(t *testing.T, f testbed.Flavor, proxy *testbed.Proxy) *testbed.Server {
	t.Helper()
	replica := testbed.Borrow(t, f)
	testbed.Must(t, replica.Follow(proxy.Addr, testbed.Origin))
	return replica
}

func mustJudgeTwins(t *testing.T, c corpus.Case, primary, replica *testbed.Server) {
	t.Helper()
	end := primary.MustPosition(t)
	status := awaitStatus(t, replica, "the end or a stop", func(s testbed.Status) bool { return s.Executed == end || s.Failed() })
	if !status.Failed() && !slices.Contains(unprovableTwins, c.Name) || slices.Contains(provableTwins, c.Name) {
		replica.MustCatchUp(t, primary)
		replica.MustHold(t, c.Tables)
		return
	}
	_, message := await1236(t, replica)
	mustMention(t, message, "stop at ")
	// Each row that it got before the stop is one of the final rows, in the right table, or was loaded before the twins.
	for row := range strings.Lines(replica.MustTables(t)) {
		if !strings.Contains(c.Tables, row) && row != "shop.orders\t2\t20\n" {
			t.Errorf("the stopped replica holds %q, but the primary only:\n%s", row, c.Tables)
		}
	}
}

func TestSchemaNeedsItsGrantsAndItsSwitch(t *testing.T) {
	t.Parallel()
	c := corpus.Get(t, "twins-trigger")
	primary := testbed.StartCapture(t, testbed.MariaDB, c, true)
	unlogged := func(sql string) { testbed.Must(t, primary.Script("SET sql_log_bin = 0;\n"+sql+";\n")) }
	unlogged("REVOKE TRIGGER, REPLICATION CLIENT ON *.* FROM repl@'%'")
	proxy := testbed.StartProxy(t, testbed.ProxyOptions{Primary: primary.Addr})
	replica := followOrigin(t, testbed.MariaDB, proxy)
	const grant = "GRANT TRIGGER, REPLICATION CLIENT ON *.* TO 'repl'@'%'"
	_, message := await1236(t, replica)
	mustMention(t, message, "stop at mysql-bin.000001:1252", grant)

	unlogged(grant)
	reload := func(config string) { ruledProxy{Proxy: proxy, t: t, base: config}.reload("") }
	reload("schema_evidence: false\n" + testbed.Config(primary.Addr))
	replica.MustExec(t, "START SLAVE")
	awaitStatus(t, replica, "a stop for the switch", func(s testbed.Status) bool { return strings.Contains(s.IOError, "schema_evidence is off") })

	reload(testbed.Config(primary.Addr))
	replica.MustExec(t, "START SLAVE")
	replica.MustCatchUp(t, primary)
	replica.MustHold(t, c.Tables)
}

// The dump goes on, but each connection that asks for the schema is cut.
func TestSchemaOutOfReachIsRetried(t *testing.T) {
	t.Parallel()
	c := corpus.Get(t, "twins-trigger")
	primary := testbed.StartCapture(t, testbed.MariaDB, c, true)
	link := newSchemaCutter(t, primary.Addr)
	replica := followOrigin(t, testbed.MariaDB, testbed.StartProxy(t, testbed.ProxyOptions{Primary: link.Addr().String()}))
	testbed.Eventually(t, "a second try", func() bool { return link.cuts.Load() >= 2 })
	if status := replica.MustStatus(t); status.Failed() || status.Read.Compare(binlog.Position{File: "mysql-bin.000001", Offset: 1252}) > 0 {
		t.Fatalf("want a replica that waits before the twins: %s", status)
	}

	link.mended.Store(true)
	replica.MustCatchUp(t, primary)
	replica.MustHold(t, c.Tables)
}

// schemaCutter relays to a server, and until it is mended drops each connection that names information_schema.
type schemaCutter struct {
	net.Listener
	cuts   atomic.Int32
	mended atomic.Bool
}

func newSchemaCutter(t *testing.T, target string) *schemaCutter {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	c := &schemaCutter{Listener: listener}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go c.relay(client, target)
		}
	}()
	return c
}

func (c *schemaCutter) relay(client net.Conn, target string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	for buffer := make([]byte, 4096); err == nil; {
		var n int
		n, err = client.Read(buffer)
		if !c.mended.Load() && bytes.Contains(buffer[:n], []byte("information_schema")) {
			c.cuts.Add(1)
			return
		}
		_, _ = server.Write(buffer[:n])
	}
}
