package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"binlogmend/internal/monitor"
	"binlogmend/test/corpus"
	"binlogmend/test/testbed"
)

// stallScene is a primary whose history needs its schema, and a proxy that has not asked for that yet.
type stallScene struct {
	watchedProxy
	capture corpus.Case
	primary *testbed.Server
}

func newStallScene(t *testing.T, f testbed.Flavor) stallScene {
	s := stallScene{watchedProxy: watchedProxy{t: t, http: testbed.FreeAddress()}, capture: corpus.Get(t, "twins-shadow-copy")}
	s.primary = testbed.StartCapture(t, f, s.capture, true)
	s.Proxy = testbed.StartProxy(t, testbed.ProxyOptions{Primary: s.primary.Addr, Extra: "http: {listen: " + s.http + "}\n"})
	s.awaitPort()
	s.await("/readyz", 200)
	return s
}

// mustShowWait wants lag and cause in status, metrics and log.
func (s stallScene) mustShowWait(replica *testbed.Server, cause, detail string) {
	s.t.Helper()
	labels := fmt.Sprintf(`host="127.0.0.1",server_id="%d",user="repl"`, replica.ID)
	s.await("/metrics", 200, `^binlogmend_replica_waiting{cause="`+cause+`",`+labels+`} 1$`, `^binlogmend_replica_lag_seconds{`+labels+`} [1-9]`)
	s.await("/status", 200, `"waiting": "`+cause+`",\s+"cause": ".*`+detail)
	testbed.Eventually(s.t, "the log to show the wait", func() bool { return strings.Contains(s.Log(), "a replica is sent nothing ("+cause+")") })
}

func (s stallScene) mustRecover(replica *testbed.Server) {
	s.t.Helper()
	replica.MustCatchUp(s.t, s.primary)
	replica.MustHold(s.t, s.capture.Tables)
	testbed.Eventually(s.t, "the wait to end", func() bool {
		shown := s.replica(replica.ID)
		return shown.Waiting == "" && shown.LagSeconds == 0
	})
}

// MariaDB lets the schema be read past a waiting FLUSH.
func TestEvidenceBehindAFlushShowsAsAWait(t *testing.T) {
	eachFlavorOf(t, []testbed.Flavor{testbed.MySQL57, testbed.Legacy}, func(t *testing.T, f testbed.Flavor) {
		s := newStallScene(t, f)
		var blockers sync.WaitGroup
		defer blockers.Wait()
		running := func(sql, state string) (id string) {
			session, err := s.primary.Session()
			testbed.Must(t, err)
			blockers.Go(func() { _ = session.Exec(sql); session.Close() }) // it is killed
			find := "SELECT IFNULL(MAX(id), 0) FROM information_schema.PROCESSLIST WHERE info = '" + sql + "' AND state REGEXP '" + state + "'"
			testbed.Eventually(t, sql, func() bool { return s.primary.MustValue(t, find) != "0" })
			return s.primary.MustValue(t, find)
		}
		long := running("SELECT SLEEP(120) FROM shop.orders LIMIT 1", "sleep")
		release := sync.OnceFunc(func() { s.primary.MustExec(t, "KILL "+long) })
		defer release()
		running("FLUSH LOCAL TABLES", "lush")

		replica := followOrigin(t, testbed.MySQL57, s.Proxy)
		s.mustShowWait(replica, "schema", "")
		release()
		s.mustRecover(replica)
	})
}

func TestAPrimaryAtMaxConnectionsShowsAsAWaitAndCostsNoLiveReplica(t *testing.T) {
	eachFlavorOf(t, []testbed.Flavor{testbed.MariaDB, testbed.Legacy}, func(t *testing.T, f testbed.Flavor) {
		s := newStallScene(t, f)
		live := testbed.Borrow(t, testbed.MariaDB)
		testbed.Must(t, live.Follow(s.Addr, s.primary.MustPosition(t)))
		s.await("/status", 200, `"state": "live"`, `"dump_threads": 1\b`)
		s.primary.MustExec(t, "CREATE DATABASE before_it")
		live.MustCatchUp(t, s.primary)
		connected := s.replica(live.ID).Since

		s.primary.MustExec(t, "SET GLOBAL max_connections = 10")
		var crowd []*testbed.Session
		for range 30 {
			if session, err := testbed.Dial(s.primary.Addr, testbed.User, testbed.Password); err == nil {
				crowd = append(crowd, session)
			}
		}
		late := followOrigin(t, testbed.MariaDB, s.Proxy)
		s.mustShowWait(late, "primary", "Too many connections")
		s.primary.MustExec(t, "DROP DATABASE before_it")
		live.MustCatchUp(t, s.primary)
		if now := s.replica(live.ID); now.State != monitor.Live || !now.Since.Equal(connected) {
			t.Errorf("the live replica, connected at %s, is now %+v", connected, now)
		}

		for _, session := range crowd {
			session.Close()
		}
		s.mustRecover(late)
	})
}

// The archive lets no replica in before it has compared its history with the primary's.
func TestAPrimaryThatRefusesTheArchivesDumpShowsAsAWait(t *testing.T) {
	eachFlavorOf(t, []testbed.Flavor{testbed.MariaDB, testbed.Legacy}, func(t *testing.T, f testbed.Flavor) {
		s := stallScene{watchedProxy: watchedProxy{t: t, http: testbed.FreeAddress()}}
		s.primary = testbed.Start(t, f, testbed.Options{Binlog: true, NoInnoDB: true})
		extra := "http: {listen: " + s.http + "}\ndata_dir: " + t.TempDir() + "\n"
		s.Proxy = testbed.StartProxy(t, testbed.ProxyOptions{Primary: s.primary.Addr, Extra: extra})
		replica := followOrigin(t, testbed.MariaDB, s.Proxy)
		replica.MustCatchUp(t, s.primary)

		testbed.Must(t, s.Stop())
		s.primary.MustExec(t, "SET sql_log_bin = 0", "REVOKE REPLICATION SLAVE ON *.* FROM repl", "SET sql_log_bin = 1", "CREATE DATABASE d")
		testbed.Must(t, s.Start())
		s.mustShowWait(replica, "primary", "REPLICATION SLAVE")
	})
}
