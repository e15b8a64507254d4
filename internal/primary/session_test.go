package primary_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/test/testbed"
)

func targetOf(server *testbed.Server) wire.Target {
	return wire.Target{Address: server.Addr, User: testbed.User, Password: testbed.Password}
}

func open(t *testing.T, target wire.Target) *primary.Server {
	t.Helper()
	p := primary.New(target, 1<<30)
	t.Cleanup(p.Close)
	return p
}

func session(t *testing.T, p *primary.Server) *primary.Session {
	t.Helper()
	c, err := p.Session(t.Context())
	testbed.Must(t, err)
	t.Cleanup(c.Close)
	return c
}

func threads(t *testing.T, server *testbed.Server, where string) string {
	t.Helper()
	return server.MustValue(t, "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE USER <> 'root' AND "+where)
}

// fill takes connections until the server refuses even those with SUPER.
func fill(t *testing.T, server *testbed.Server) {
	t.Helper()
	server.MustExec(t, "SET GLOBAL max_connections = 10")
	t.Cleanup(func() { server.MustExec(t, "SET GLOBAL max_connections = 100") })
	for range 20 {
		c, err := server.Session()
		if testbed.ErrorCode(err) == mysql.ER_CON_COUNT_ERROR {
			return
		}
		testbed.Must(t, err)
		t.Cleanup(c.Close)
	}
	t.Fatal("the server is not full")
}

func TestOnRealServers(t *testing.T) {
	for _, flavor := range []testbed.Flavor{testbed.MariaDB, testbed.MySQL57, testbed.Legacy} {
		t.Run(string(flavor), func(t *testing.T) {
			server := testbed.Start(t, flavor, testbed.Options{Binlog: true, NoInnoDB: true})
			server.MustExec(t, "CREATE DATABASE d", "CREATE TABLE d.t (a VARCHAR(9)) ENGINE=MyISAM", "INSERT INTO d.t VALUES ('x'), (''), (NULL)")
			for _, c := range realCases {
				t.Run(c.name, func(t *testing.T) { c.run(t, server) })
			}
		})
	}
}

var realCases = []struct {
	name string
	run  func(*testing.T, *testbed.Server)
}{
	{"global limits cut no result", globalLimitsCutNoResult},
	{"a query ends with its context on a full server", queryEndsOnAFullServer},
	{"a guest has a session of its own", guestHasItsOwnSession},
	{"paused readers give their dumps away, and miss nothing", pausedReadersGiveWay},
}

func globalLimitsCutNoResult(t *testing.T, server *testbed.Server) {
	server.MustExec(t, "SET GLOBAL sql_select_limit = 1, GLOBAL max_join_size = 1, GLOBAL sql_mode = 'ANSI,STRICT_ALL_TABLES'")
	defer server.MustExec(t, "SET GLOBAL sql_select_limit = 1 << 40, GLOBAL max_join_size = 1 << 40, GLOBAL sql_mode = ''")
	p := open(t, targetOf(server))
	var got []string
	testbed.Must(t, session(t, p).Each(t.Context(), `SELECT a FROM d.t WHERE "not a name" <> ''`, func(row [][]byte) error {
		got = append(got, fmt.Sprintf("%q %t", row[0], row[0] == nil))
		return nil
	}))
	if want := `["x" false "" false "" true]`; fmt.Sprint(got) != want {
		t.Errorf("rows: %v, want %s", got, want)
	}
	facts, err := p.Facts(t.Context())
	testbed.Must(t, err)
	if facts.ServerID != server.ID || facts.Position != server.MustPosition(t) || facts.Variables["wait_timeout"] == "" {
		t.Errorf("facts: %+v", facts)
	}
}

func queryEndsOnAFullServer(t *testing.T, server *testbed.Server) {
	p := open(t, targetOf(server))
	_, err := p.Facts(t.Context())
	testbed.Must(t, err)
	c := session(t, p)
	server.MustExec(t, "LOCK TABLES d.t WRITE")
	defer server.MustExec(t, "UNLOCK TABLES")
	fill(t, server)
	if _, err := p.Session(t.Context()); wire.Code(err) != mysql.ER_CON_COUNT_ERROR {
		t.Fatalf("a login: %v", err)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := c.Query(ctx, "SELECT a FROM d.t"); !errors.Is(err, context.DeadlineExceeded) || !c.Closed() {
		t.Errorf("the query: %v", err)
	}
	testbed.Eventually(t, "the query to end", func() bool { return threads(t, server, "INFO = 'SELECT a FROM d.t'") == "0" })
	if kills := server.MustQuery(t, "SHOW GLOBAL STATUS LIKE 'Com_kill'").Get(0, "Value"); kills == "0" {
		t.Error("no KILL was sent")
	}
	p.SetTarget(targetOf(server)) // a reload must not cost the kept connection either
	if facts, err := p.FreshFacts(t.Context()); err != nil || time.Since(facts.Started) > time.Hour {
		t.Errorf("facts: %+v, %v", facts, err)
	}
	if end, err := p.End(t.Context()); err != nil || end != server.MustPosition(t) {
		t.Errorf("the end of the binlog: %s, %v", end, err)
	}
}

func guestHasItsOwnSession(t *testing.T, server *testbed.Server) {
	const latin1German = 5
	p := open(t, targetOf(server))
	guest := wire.Guest{User: testbed.User, Password: "wrong", Database: "d", Collation: latin1German, Capabilities: mysql.CLIENT_IGNORE_SPACE | mysql.CLIENT_FOUND_ROWS}
	if _, err := p.ConnectAs(t.Context(), guest); wire.Code(err) != mysql.ER_ACCESS_DENIED_ERROR {
		t.Errorf("a wrong password: %v", err)
	}
	guest.Password = testbed.Password
	c, err := p.ConnectAs(t.Context(), guest)
	testbed.Must(t, err)
	defer c.Quit()
	got, err := c.Query(t.Context(), "SELECT DATABASE(), @@collation_connection, @@sql_mode")
	if want := "[[d latin1_german1_ci IGNORE_SPACE]]"; err != nil || fmt.Sprint(got.Rows) != want {
		t.Errorf("%v, %v; want %s", got.Rows, err, want)
	}
}
