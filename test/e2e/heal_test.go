package e2e

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/testbed"
)

// healRig is a primary that logs shop.t and shop.u under id 0, with a proxy and a replica that has caught up.
type healRig struct {
	t                *testing.T
	primary, replica *testbed.Server
	proxy            *testbed.Proxy
}

func startHealRig(t *testing.T, f testbed.Flavor, extra string) healRig {
	r := healRig{t: t, primary: testbed.Start(t, f, testbed.Options{Binlog: true}), replica: testbed.Borrow(t, f)}
	r.primary.MustExec(t, "SET sql_log_bin = 0", "GRANT RELOAD ON *.* TO "+r.account(), "SET sql_log_bin = 1", "CREATE DATABASE shop")
	for _, table := range []string{"shop.t", "shop.u", "shop.old"} {
		r.primary.MustExec(t, "CREATE TABLE "+table+" (n INT) ENGINE=InnoDB", "ALTER TABLE "+table+" COMMENT 'altered'", "INSERT INTO "+table+" VALUES (0)")
	}
	address := r.primary.Addr
	if f != testbed.Legacy {
		address = testbed.Tap(t, func(_ int, e binlog.Event) bool {
			if role := e.Role(false); role == binlog.RoleTableMap || role == binlog.RoleRows {
				e.SetTableID(0)
			}
			return true
		}, address)
	}
	r.proxy = testbed.StartProxy(t, testbed.ProxyOptions{Primary: address, Extra: extra})
	testbed.Must(t, r.replica.Follow(r.proxy.Addr, testbed.Origin))
	r.replica.MustCatchUp(t, r.primary)
	return r
}

func (r healRig) account() string {
	return r.primary.MustValue(r.t, "SELECT CONCAT(QUOTE(User), '@', QUOTE(Host)) FROM mysql.user WHERE User = '"+testbed.User+"'")
}

func (r healRig) flushes() int {
	n, err := strconv.Atoi(r.primary.MustQuery(r.t, "SHOW GLOBAL STATUS LIKE 'Com_flush'").Get(0, "Value"))
	testbed.Must(r.t, err)
	return n
}

func (r healRig) write(table string) {
	r.t.Helper()
	r.primary.MustExec(r.t, "INSERT INTO "+table+" VALUES (1)")
	r.replica.MustCatchUp(r.t, r.primary)
}

// writeUntil keeps writing, since the first rows may still reach the replica as history.
func (r healRig) writeUntil(table, logged string) {
	r.t.Helper()
	testbed.Eventually(r.t, logged, func() bool {
		r.write(table)
		return strings.Contains(r.proxy.Log(), logged)
	})
}

func TestHealOnlyForLiveTraffic(t *testing.T) {
	eachFlavorOf(t, []testbed.Flavor{testbed.MariaDB, testbed.Legacy}, func(t *testing.T, f testbed.Flavor) {
		r := startHealRig(t, f, "heal: true\n")
		r.writeUntil("shop.t", "healed shop.t")
		r.writeUntil("shop.u", "healed shop.u")
		// Requests are served in order, so one for shop.old would have come first.
		if log := r.proxy.Log(); !strings.Contains(log, "logs shop.old under a bad id") || strings.Contains(log, "heal shop.old") || strings.Contains(log, "healed shop.old") {
			t.Errorf("history must be noted, and not healed:\n%s", log)
		}
		if got, want := r.flushes(), strings.Count(r.proxy.Log(), "healed shop."); got != want {
			t.Errorf("%d flushes, of which %d are logged", got, want)
		}
		end := r.primary.MustPosition(t)
		r.write("shop.t")
		events := r.primary.MustQuery(t, "SHOW BINLOG EVENTS FROM "+strconv.FormatUint(end.Offset, 10))
		for i := range events.Rows {
			if strings.HasPrefix(events.Get(i, "Info"), "table_id: 0 ") {
				t.Errorf("still: %v", events.Rows[i])
			}
		}
		r.replica.MustHold(t, r.primary.MustTables(t))
	})
}

func TestHealFollowsEachAlterWithNoReplica(t *testing.T) {
	eachFlavorOf(t, []testbed.Flavor{testbed.MariaDB, testbed.Legacy}, func(t *testing.T, f testbed.Flavor) {
		r := healRig{t: t, primary: testbed.Start(t, f, testbed.Options{Binlog: true, NoInnoDB: true})}
		r.primary.MustExec(t, "GRANT RELOAD ON *.* TO "+r.account(), "CREATE DATABASE shop", "CREATE TABLE shop.t (n INT)", "USE shop")
		r.startHealing()
		for n := 1; n <= 6; n++ {
			r.primary.MustExec(t, "ALTER TABLE t COMMENT '"+strconv.Itoa(n)+"'")
			testbed.Eventually(t, "a flush", func() bool { return r.flushes() == n })
		}
	})
}

// startHealing returns once a proxy watches the binlog.
func (r healRig) startHealing() *testbed.Proxy {
	proxy := testbed.StartProxy(r.t, testbed.ProxyOptions{Primary: r.primary.Addr, Extra: "heal: true\n"})
	testbed.Eventually(r.t, "a dump", func() bool {
		return r.primary.MustValue(r.t, "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE COMMAND = 'Binlog Dump'") != "0"
	})
	return proxy
}

// hasRealID writes a row, and looks at the next map in the binlog.
func (r healRig) hasRealID() bool {
	from := r.primary.MustPosition(r.t)
	r.primary.MustExec(r.t, "INSERT INTO shop.t VALUES (1)")
	events := r.primary.MustQuery(r.t, fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %d LIMIT 2", from.File, from.Offset))
	return events.Get(1, "Event_type") == "Table_map" && !strings.HasPrefix(events.Get(1, "Info"), "table_id: 0 ")
}

// With -v it shows how long each heal took.
func TestHealUnderLoad(t *testing.T) {
	for name, load := range map[string]struct {
		writers       int
		insert, grant string
	}{
		"with idle moments": {4, "INSERT INTO shop.t VALUES (0)", "RELOAD"},
		"with none":         {8, "INSERT INTO shop.t VALUES (SLEEP(0.02))", "RELOAD, LOCK TABLES"},
	} {
		t.Run(name, func(t *testing.T) {
			r := healRig{t: t, primary: testbed.Start(t, testbed.Legacy, testbed.Options{Binlog: true})}
			r.primary.MustExec(t, "GRANT "+load.grant+" ON *.* TO "+r.account(), "CREATE DATABASE shop", "CREATE TABLE shop.t (n INT) ENGINE=InnoDB")
			r.startHealing()
			var writers sync.WaitGroup
			defer writers.Wait()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			for range load.writers {
				session, err := r.primary.Session()
				testbed.Must(t, err)
				writers.Go(func() {
					defer session.Close()
					for ctx.Err() == nil && err == nil {
						err = session.Exec(load.insert)
					}
					if err != nil {
						t.Error(err)
					}
				})
			}
			for n := range 6 {
				r.primary.MustExec(t, "ALTER TABLE shop.t COMMENT '"+strconv.Itoa(n)+"'")
				altered := time.Now()
				testbed.Eventually(t, "a real id", r.hasRealID)
				t.Logf("ALTER %d: a real id after %s", n+1, time.Since(altered).Round(time.Millisecond))
			}
		})
	}
}

// It runs alone, because a few statements must fit in the flush's deadline.
func TestHealThatWaitsHoldsNoReplica(t *testing.T) {
	r := startHealRig(t, testbed.MariaDB, "heal: true\n")
	reader, err := r.primary.Session()
	testbed.Must(t, err)
	defer reader.Close()
	r.writeUntil("shop.u", "healed shop.u")
	testbed.Must(t, reader.Exec("BEGIN", "SELECT * FROM shop.t"))
	r.primary.MustExec(t, "INSERT INTO shop.t VALUES (1)")
	testbed.Eventually(t, "the flush", func() bool { return r.flushes() > 1 })
	r.write("shop.u")
	// The flush can end well only if it is still waiting, within its deadline.
	testbed.Must(t, reader.Exec("COMMIT"))
	testbed.Eventually(t, "its end", func() bool {
		return strings.Contains(r.proxy.Log(), "healed shop.t") || strings.Contains(r.proxy.Log(), "heal shop.t")
	})
	mustMention(t, r.proxy.Log(), "healed shop.t")
}

func TestHealIsOffByDefault(t *testing.T) {
	t.Parallel()
	r := startHealRig(t, testbed.MariaDB, "")
	for range 20 {
		r.write("shop.t")
		r.write("shop.u")
	}
	testbed.Must(t, r.proxy.Stop())
	for _, table := range []string{"t", "u", "old"} {
		if n := strings.Count(r.proxy.Log(), "FLUSH LOCAL TABLES `shop`.`"+table+"`"); n != 1 {
			t.Errorf("the cure for %s is logged %d times:\n%s", table, n, r.proxy.Log())
		}
	}
	if n := r.flushes(); n != 0 {
		t.Errorf("the primary ran %d flushes", n)
	}
}
