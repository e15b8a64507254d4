package heal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/test/testbed"
)

func shop(name string) binlog.TableName { return binlog.TableName{Database: "shop", Name: name} }

// run keeps a healer running until the test ends, or stop is called.
func run(t *testing.T, h *Healer) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { h.Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// triesOf requests tables each second, and gives the seconds at which a try began. Each takes a while and fails.
func triesOf(t *testing.T, tables, seconds int, takes time.Duration, failure error) (tries []int) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		h := New(func(context.Context) (*wire.Client, error) {
			tries = append(tries, int(time.Since(began).Seconds()))
			time.Sleep(takes)
			return nil, failure
		}, slog.New(slog.DiscardHandler))
		stop := run(t, h)
		for range seconds {
			before := time.Now()
			for i := range tables {
				h.Request(shop(fmt.Sprint(i)))
			}
			if !time.Now().Equal(before) {
				t.Error("a request waited")
			}
			time.Sleep(time.Second)
			synctest.Wait()
		}
		time.Sleep(time.Hour)
		stop()
	})
	return tries
}

func TestPace(t *testing.T) {
	for name, test := range map[string]struct {
		got, want []int
	}{
		"a table's wait doubles up to ten minutes": {
			triesOf(t, 1, 2000, 0, errInUse), []int{0, 10, 30, 70, 150, 310, 630, 1230, 1830},
		},
		"a failure holds back all tables": {
			triesOf(t, 3, 100, 0, errors.New("the primary is away")), []int{0, 10, 30, 70},
		},
		"one at a time, and none long after its request, however many there are": {
			triesOf(t, 5000, 1, 2*time.Second, errInUse), []int{0, 2, 4},
		},
	} {
		if !slices.Equal(test.got, test.want) {
			t.Errorf("%s: tries at %v, want %v", name, test.got, test.want)
		}
	}
}

func TestQuietTablesAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := New(nil, nil)
		h.tried(shop("old"), nil)
		h.tried(shop("again"), nil)
		time.Sleep(11 * time.Minute)
		if wait := h.tried(shop("again"), nil); wait != h.firstWait || len(h.tables) != 1 {
			t.Errorf("waits %s, and knows %v", wait, h.tables)
		}
	})
}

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
	log := make(lines, 16)
	h := New(func(ctx context.Context) (*wire.Client, error) {
		return wire.Dial(ctx, wire.Target{Address: r.Addr, User: user, Password: "p"})
	}, slog.New(slog.NewTextHandler(log, nil)))
	h.deadline, h.idleWait, h.stale = deadline, time.Millisecond, testbed.Patience
	return h, log
}

func (r rig) mustLog(user, table, want string) *Healer {
	r.t.Helper()
	h, log := r.healer(user, testbed.Patience)
	defer run(r.t, h)()
	h.Request(shop(table))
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

// mustGiveUp flushes shop.t while it is locked, as when a statement begins just after the look at it.
func (r rig) mustGiveUp(deadline time.Duration, meanwhile func(cancel func())) {
	r.t.Helper()
	r.MustExec(r.t, "FLUSH LOCAL TABLES")
	holder := r.session("LOCK TABLES shop.t READ")
	defer holder.Close()
	h, _ := r.healer("healer", deadline)
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	c, err := h.connect(ctx)
	testbed.Must(r.t, err)
	defer c.Quit()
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
			odd := shop("a`b c")
			r.MustExec(t, "CREATE DATABASE shop", "CREATE TABLE "+odd.Quoted()+" (n INT) ENGINE=MyISAM",
				"CREATE TABLE shop.t (n INT) ENGINE=InnoDB",
				"GRANT SELECT, RELOAD ON *.* TO healer@'127.0.0.1' IDENTIFIED BY 'p'",
				"GRANT RELOAD ON *.* TO blind@'127.0.0.1' IDENTIFIED BY 'p'",
				"GRANT SELECT ON *.* TO reader@'127.0.0.1' IDENTIFIED BY 'p'",
				"ALTER TABLE "+odd.Quoted()+" COMMENT 'altered'")

			t.Log("a table gets a new id, and nothing is logged")
			before, end := r.loggedID(odd), r.MustPosition(t)
			if flavor == testbed.Legacy && before != "0" {
				t.Fatalf("the server lacks the bug: id %s", before)
			}
			if h := r.mustLog("healer", odd.Name, "healed shop.a`b c"); h.Healed() != 1 || r.MustPosition(t) != end {
				t.Errorf("healed %d, and the binlog went from %s to %s", h.Healed(), end, r.MustPosition(t))
			}
			if after := r.loggedID(odd); after == before || after == "0" {
				t.Errorf("the id went from %s to %s", before, after)
			}

			t.Log("a missing privilege is named")
			r.mustLog("reader", "t", "GRANT RELOAD")

			t.Log("a table in use is left alone")
			holder, flushes := r.session("LOCK TABLES shop.t READ"), r.flushes()
			r.mustLog("blind", "t", "GRANT SELECT")
			if h := r.mustLog("healer", "t", "in constant use"); h.Healed() != 0 || r.flushes() != flushes {
				t.Errorf("healed %d, and flushes went from %s to %s", h.Healed(), flushes, r.flushes())
			}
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
