package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/testbed"
)

func TestMain(m *testing.M) {
	defer testbed.Cleanup()
	m.Run()
}

// shortRound inflicts each quick kind of fault once.
func shortRound(t *testing.T, m mode) *rig {
	testbed.Need(t, primaryFlavor(), testbed.MariaDB, testbed.MySQL57)
	if _, err := testbed.HAProxy(); err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil || runtime.GOOS != "linux" {
		t.Skip("the soak needs Linux and HAProxy")
	}
	g := &rig{mode: m, pace: 100 * time.Millisecond, log: log.New(t.Output(), "", log.Ltime|log.Lmicroseconds)}
	t.Cleanup(g.Close)
	testbed.Must(t, g.start(t.Context(), primaryFlavor()))
	if err := g.run(t.Context(), 1, len(opening(m))); err != nil {
		t.Fatalf("%v\n%s\n%s", err, g.proxies[0].Log(), g.proxies[1].Log())
	}
	g.report.print(t.Output(), m)
	for _, k := range opening(m) {
		if g.report.faults[k.name] != 1 {
			t.Errorf("%d faults of the kind %q, want 1", g.report.faults[k.name], k.name)
		}
	}
	return g
}

func TestShortRoundWithArchives(t *testing.T) {
	t.Parallel()
	g := shortRound(t, archiving)
	first := logFile{path: filepath.Join(g.proxies[1].archive.path, testbed.Origin.File)}
	testbed.Must(t, first.writeAt([]byte("spoiled"), 200))
	mustFail(t, g.compareArchives(), "proxy2's "+testbed.Origin.File+" differs")
}

func TestShortRound(t *testing.T) {
	t.Parallel()
	g := shortRound(t, direct)

	// Each part of the verdict must be able to fail.
	t.Run("a changed row", g.seesAChangedRow)
	t.Run("leaks", g.seesLeaks)
	t.Run("a stop with no cause", g.seesAStopWithNoCause)
	t.Run("no proxy", g.seesTheBug)
}

func mustFail(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want an error with %q", err, word)
		}
	}
}

func (g *rig) seesAChangedRow(t *testing.T) {
	testbed.Must(t, g.catchUp(t.Context(), rand.New(rand.NewPCG(1, 0))))
	r := g.replicas[1]
	r.MustExec(t, "UPDATE shop.audit SET cost = cost + 1 ORDER BY id LIMIT 1")
	_, err := g.compare()
	mustFail(t, err, "shop.audit differs", string(r.Flavor))
}

func (g *rig) seesLeaks(t *testing.T) {
	for range 5 { // a single one can hide behind a connection that only the idle proxy had
		session, err := testbed.Dial(g.proxies[1].Addr, testbed.User, testbed.Password)
		testbed.Must(t, err)
		defer session.Close()
	}
	for _, r := range g.replicas {
		defer r.link.down()()
	}
	testbed.Must(t, os.WriteFile(filepath.Join(g.spill.path, "stray"), nil, 0o600))
	testbed.Eventually(t, "the dumps to end", func() bool { _, err := g.proxies[1].usage(); return err == nil })
	mustFail(t, g.leak(), "goroutines", "descriptors", "stray is left")
}

// keepBriefly gives a keeper's complaint.
func (g *rig) keepBriefly(t *testing.T, r *replica) error {
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	return g.keep(ctx, r)
}

func (g *rig) seesAStopWithNoCause(t *testing.T) {
	r := g.replicas[0]
	testbed.Must(t, r.Follow(r.link.addr, binlog.Position{File: "mysql-bin.999999", Offset: binlog.FirstOffset}))
	mustFail(t, g.keepBriefly(t, r), "no fault makes its message true")
}

func (g *rig) seesTheBug(t *testing.T) {
	r := g.replicas[len(g.replicas)-1] // the last can follow the primary directly
	testbed.Must(t, r.Follow(g.uplink.addr, g.primary.MustPosition(t)))
	testbed.Must(t, g.load.once(rand.New(rand.NewPCG(1, 0)), colliding))
	mustFail(t, g.keepBriefly(t, r), "could not apply")
}

func TestAStallMustShowEverywhereAfterTenSeconds(t *testing.T) {
	began, end := time.Now(), binlog.Position{File: "mysql-bin.000002", Offset: 900}
	silent := monitor.Replica{ServerID: 7, Address: "a", State: monitor.Live, Position: "mysql-bin.000002:400"}
	var seen stalls
	for second := range 12 {
		moving := monitor.Replica{Address: "b", State: monitor.CatchingUp, Position: fmt.Sprint("mysql-bin.000001:", 100+second)}
		atTheEnd := monitor.Replica{Address: "c", State: monitor.Live, Position: end.String()}
		overdue := seen.overdue(monitor.Status{Replicas: []monitor.Replica{silent, moving, atTheEnd}}, end, began.Add(time.Duration(second)*time.Second))
		if second <= 10 && len(overdue) > 0 || second > 10 && !slices.Equal(overdue, []monitor.Replica{silent}) {
			t.Errorf("after %d s: %+v", second, overdue)
		}
	}
	shown := silent
	shown.LagSeconds, shown.Waiting, shown.Cause = 10, "primary", "it is away"
	m := metrics{`binlogmend_replica_lag_seconds{server_id="7"}`: 10, `binlogmend_replica_waiting{cause="primary",server_id="7"}`: 1}
	const logged = "a replica is sent nothing"
	testbed.Must(t, unexplained(shown, m, logged))
	mustFail(t, unexplained(silent, m, logged), "status")
	mustFail(t, unexplained(shown, nil, logged), "metrics")
	mustFail(t, unexplained(shown, m, ""), "log")
}

func TestTheSeedDecidesThePlan(t *testing.T) {
	planOf := func(seed uint64) []fault { return plan(rand.New(rand.NewPCG(seed, 0)), 1000, direct) }
	if !slices.Equal(planOf(1), planOf(1)) || slices.Equal(planOf(1), planOf(2)) {
		t.Error("plans must be equal exactly when their seeds are")
	}
}

func TestAnIncidentExcusesOneStopWithItsOwnMessage(t *testing.T) {
	at := binlog.Position{File: "mysql-bin.000007", Offset: 900}
	stop := func(file string, offset int) testbed.Status {
		return testbed.Status{IOErrno: 1236, Read: binlog.Position{File: file, Offset: 500},
			IOError: fmt.Sprintf("binlogmend: stop at mysql-bin.000007:%d: rows with no Table_map", offset)}
	}
	var all incidents
	all.open(badTableID.incident(at))
	r := new(replica)
	for _, c := range []struct {
		name   string
		status testbed.Status
		want   bool
	}{
		{"another event", stop(at.File, 9000), false},
		{"a replica that is past the file", stop("mysql-bin.000008", 900), false},
		{"the event, from a detour", stop("mysql-bin.0-detour-000007-400", 900), true},
		{"the event again, after the cure", stop(at.File, 900), false},
	} {
		if got := all.explain(r, c.status) != nil; got != c.want {
			t.Errorf("%s: excused is %v, want %v", c.name, got, c.want)
		}
	}
}

func TestAPurgeExcusesOnlyAStopAtATornEvent(t *testing.T) {
	purgedAt := func(file string) testbed.Status {
		return testbed.Status{IOErrno: 1236, Read: binlog.Position{File: file, Offset: 500}, IOError: fileIsPurged}
	}
	var all incidents
	all.open(tornEvent(&logFile{path: "mysql-bin.000007", whole: 500}))
	all.open(badTableID.incident(binlog.Position{File: "mysql-bin.000006", Offset: 900}))
	r := new(replica)
	if all.explain(r, purgedAt("mysql-bin.000007")) != nil {
		t.Error("excused before any purge")
	}
	all.notePurge()
	if all.explain(r, purgedAt("mysql-bin.000006")) != nil {
		t.Error("excused in a file that the archives hold whole")
	}
	if all.explain(r, purgedAt("mysql-bin.000007")) == nil {
		t.Error("not excused in the torn file")
	}
}
