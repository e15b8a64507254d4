package ask

import (
	"context"
	"errors"
	"testing"

	"binlogmend/internal/evidence/witness/stored"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/test/testbed"
)

// Only on 5.1 can a transaction commit under the lock. The first read is of another table, which is empty.
func TestAFixedViewLacksLaterCommits(t *testing.T) {
	server := testbed.Start(t, testbed.Legacy, testbed.Options{Binlog: true})
	server.MustExec(t, "CREATE DATABASE d", "CREATE TABLE d.a (n INT) ENGINE=InnoDB", "CREATE TABLE d.b LIKE d.a",
		"GRANT LOCK TABLES ON *.* TO "+testbed.User)
	connections := primary.New(wire.Target{Address: server.Addr, User: testbed.User, Password: testbed.Password}, 1<<20)
	defer connections.Close()
	asked := Primary(connections)
	defer asked.Close()
	testbed.Must(t, asked.Open(t.Context()))
	writer, err := server.Session()
	testbed.Must(t, err)
	defer writer.Close()
	testbed.Must(t, writer.Exec("BEGIN", "INSERT INTO d.b VALUES (1)"))

	var held []*stored.Table
	for _, name := range []string{"a", "b"} {
		held = append(held, &stored.Table{Name: binlog.TableName{Database: "d", Name: name}, Engine: "innodb"})
	}
	testbed.Must(t, asked.Hold(t.Context(), held, func(_ context.Context, at binlog.Position) error {
		unseen, fixErr := asked.FixView(t.Context(), held)
		commitErr := writer.Exec("COMMIT")
		rows, err := asked.query(t.Context(), "SELECT SQL_NO_CACHE n FROM d.b")
		if unseen != at || len(rows.Rows) > 0 {
			t.Errorf("held at %s, the view from %s has %v", at, unseen, rows.Rows)
		}
		return errors.Join(fixErr, commitErr, err)
	}))
}
