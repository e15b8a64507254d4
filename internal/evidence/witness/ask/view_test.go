package ask

import (
	"context"
	"errors"
	"testing"
	"time"

	"binlogmend/internal/evidence/witness/stored"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/test/testbed"
)

// startTwins gives a primary with two empty InnoDB tables, d.a and d.b.
func startTwins(t *testing.T, flavor testbed.Flavor) (server *testbed.Server, asked *Server, twins []*stored.Table) {
	server = testbed.Start(t, flavor, testbed.Options{Binlog: true})
	server.MustExec(t, "CREATE DATABASE d", "CREATE TABLE d.a (n INT) ENGINE=InnoDB", "CREATE TABLE d.b LIKE d.a",
		"GRANT LOCK TABLES ON *.* TO "+testbed.User)
	connections := primary.New(wire.Target{Address: server.Addr, User: testbed.User, Password: testbed.Password}, 1<<20)
	t.Cleanup(connections.Close)
	asked = Primary(connections)
	t.Cleanup(asked.Close)
	testbed.Must(t, asked.Open(t.Context()))
	for _, name := range []string{"a", "b"} {
		twins = append(twins, &stored.Table{Name: binlog.TableName{Database: "d", Name: name}, Engine: "innodb"})
	}
	return server, asked, twins
}

// Only on 5.1 can a transaction commit under the lock. The first read is of another table, which is empty.
func TestAFixedViewLacksLaterCommits(t *testing.T) {
	server, asked, twins := startTwins(t, testbed.Legacy)
	asked.anchorTime = time.Hour
	writer, err := server.Session()
	testbed.Must(t, err)
	defer writer.Close()
	testbed.Must(t, writer.Exec("BEGIN", "INSERT INTO d.b VALUES (1)"))

	testbed.Must(t, asked.Hold(t.Context(), twins, func(_ context.Context, at binlog.Position) error {
		unseen, fixed, fixErr := asked.FixView(t.Context())
		commitErr := writer.Exec("COMMIT")
		rows, err := asked.query(t.Context(), "SELECT SQL_NO_CACHE n FROM d.b")
		if !fixed || unseen != at || len(rows.Rows) > 0 {
			t.Errorf("held at %s, the view from %s (fixed: %v) has %v", at, unseen, fixed, rows.Rows)
		}
		return errors.Join(fixErr, commitErr, err)
	}))
}

func TestAReadThatWasSlowIsNotMadeUnderTheLock(t *testing.T) {
	_, asked, twins := startTwins(t, testbed.MariaDB)
	asked.anchorTime = 0
	testbed.Must(t, asked.Hold(t.Context(), twins, func(context.Context, binlog.Position) error {
		_, fixed, err := asked.FixView(t.Context())
		if fixed {
			t.Error("the view was fixed")
		}
		return err
	}))
}
