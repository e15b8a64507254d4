package heal

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/test/testbed"
)

// lines is a log that a test can wait on.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

// rig is a healer on a real server.
type rig struct {
	*testbed.Server
	t *testing.T
}

func (r rig) healer(user string, deadline time.Duration) (*Healer, lines) {
	log := make(lines, 64)
	server := primary.New(wire.Target{Address: r.Addr, User: user, Password: "p"}, 1<<20)
	r.t.Cleanup(server.Close)
	h := New(server, server, slog.New(slog.NewTextHandler(log, nil)))
	h.deadline = deadline
	return h, log
}

// mustLog runs a healer until its first line, after it has seen id 0.
func (r rig) mustLog(user, table, want string) *Healer {
	r.t.Helper()
	h, log := r.healer(user, testbed.Patience)
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	h.agenda.sawZero(shop(table), testbed.Origin)
	running.Go(func() { h.agenda.serve(ctx, h.heal, h.report) })
	select {
	case line := <-log:
		if !strings.Contains(line, want) {
			r.t.Fatalf("no %q in: %s", want, line)
		}
	case <-time.After(testbed.Patience):
		r.t.Fatal("nothing was logged")
	}
	return h
}

func (r rig) flushes() string {
	return r.MustQuery(r.t, "SHOW GLOBAL STATUS LIKE 'Com_flush'").Get(0, "Value")
}

func (r rig) await(count, statements string) {
	r.t.Helper()
	testbed.Eventually(r.t, count+" of "+statements, func() bool {
		return r.MustValue(r.t, "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE INFO LIKE '"+statements+"'") == count
	})
}

func (r rig) session(statements ...string) *testbed.Session {
	s, err := r.Session()
	testbed.Must(r.t, err)
	testbed.Must(r.t, s.Exec(statements...))
	return s
}

// loggedID writes a row, and gives the id under which its table is mapped.
func (r rig) loggedID(table binlog.TableName) string {
	at := r.MustPosition(r.t)
	r.MustExec(r.t, "INSERT INTO "+table.Quoted()+" VALUES (1)")
	events := r.MustQuery(r.t, fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %d", at.File, at.Offset))
	for i := range events.Rows {
		if events.Get(i, "Event_type") == "Table_map" {
			return strings.Fields(events.Get(i, "Info"))[1]
		}
	}
	r.t.Fatalf("no Table_map in %v", events.Rows)
	return ""
}

func (r rig) flushUnderLock() {
	h, _ := r.healer("locker", testbed.Patience)
	c, err := h.server.Session(r.t.Context())
	testbed.Must(r.t, err)
	defer c.Close()
	testbed.Must(r.t, lock(r.t.Context(), c, shop("t")))
	testbed.Must(r.t, h.flush(r.t.Context(), c, shop("t")))
}

// mustGiveUp flushes shop.t while it is locked, as when a statement begins just after the look at it.
func (r rig) mustGiveUp(deadline time.Duration, meanwhile func(cancel func())) {
	r.t.Helper()
	r.MustExec(r.t, "FLUSH LOCAL TABLES")
	holder := r.session("LOCK TABLES shop.t READ")
	defer holder.Close()
	h, _ := r.healer("healer", deadline)
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	c, err := h.server.Session(ctx)
	testbed.Must(r.t, err)
	defer c.Close()
	ended := make(chan error, 1)
	go func() { ended <- h.flush(ctx, c, shop("t")) }()
	meanwhile(cancel)
	if err := <-ended; err == nil || !strings.Contains(err.Error(), "and was ended") {
		r.t.Errorf("got %v", err)
	}
	r.await("0", "FLUSH%")
}

func TestOnARealServer(t *testing.T) {
	for _, flavor := range []testbed.Flavor{testbed.MariaDB, testbed.Legacy} {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			r := rig{testbed.Start(t, flavor, testbed.Options{Binlog: true}), t}
			odd := shop("a`b c%")
			r.MustExec(t, "CREATE DATABASE shop", "CREATE TABLE "+odd.Quoted()+" (n INT) ENGINE=MyISAM",
				"CREATE TABLE shop.t (n INT) ENGINE=InnoDB",
				"GRANT SELECT, RELOAD ON *.* TO healer@'127.0.0.1' IDENTIFIED BY 'p'",
				"GRANT SELECT, RELOAD, LOCK TABLES ON *.* TO locker@'127.0.0.1' IDENTIFIED BY 'p'",
				"GRANT RELOAD ON *.* TO blind@'127.0.0.1' IDENTIFIED BY 'p'",
				"GRANT SELECT ON *.* TO reader@'127.0.0.1' IDENTIFIED BY 'p'",
				"ALTER TABLE "+odd.Quoted()+" COMMENT 'altered'")

			t.Log("a table gets a new id, and nothing is logged")
			before, end := r.loggedID(odd), r.MustPosition(t)
			if flavor == testbed.Legacy && before != "0" {
				t.Fatalf("the server lacks the bug: id %s", before)
			}
			if h := r.mustLog("healer", odd.Name, "healed shop.a`b c"); h.healed.Load() != 1 || r.MustPosition(t) != end {
				t.Errorf("healed %d, and the binlog went from %s to %s", h.healed.Load(), end, r.MustPosition(t))
			}
			if after := r.loggedID(odd); after == before || after == "0" {
				t.Errorf("the id went from %s to %s", before, after)
			}

			t.Log("so it does under a lock")
			r.MustExec(t, "ALTER TABLE shop.t COMMENT 'altered'")
			before = r.loggedID(shop("t"))
			r.flushUnderLock()
			if after := r.loggedID(shop("t")); after == before || after == "0" {
				t.Errorf("the id went from %s to %s", before, after)
			}

			t.Log("a missing privilege is named")
			r.mustLog("reader", "t", "GRANT RELOAD")

			t.Log("a table in use is left alone")
			holder, flushes := r.session("LOCK TABLES shop.t READ"), r.flushes()
			r.mustLog("blind", "t", "GRANT SELECT")
			if h := r.mustLog("healer", "t", "GRANT LOCK TABLES"); h.healed.Load() != 0 || h.failed.Load() != 1 || r.flushes() != flushes {
				t.Errorf("healed %d, and flushes went from %s to %s", h.healed.Load(), flushes, r.flushes())
			}
			r.mustLog("locker", "t", "in constant use")
			if r.flushes() != flushes {
				t.Error("a flush was sent with no lock")
			}
			r.await("0", "LOCK TABLES%")
			r.MustExec(t, "SELECT * FROM shop.t")
			testbed.Must(t, holder.Exec("UNLOCK TABLES"))
			holder.Close()

			t.Log("a flush that waits is killed when the healer ends, or at its deadline")
			r.mustGiveUp(testbed.Patience, func(cancel func()) {
				r.await("1", "FLUSH%")
				cancel()
			})
			r.mustGiveUp(200*time.Millisecond, func(func()) {})
		})
	}
}
