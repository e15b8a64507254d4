package proxy

import (
	"errors"
	"testing"
	"time"

	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
	"binlogmend/internal/stop"
)

func offset(n uint64) binlog.Position { return binlog.Position{File: "mysql-bin.000001", Offset: n} }

func TestLagAndCause(t *testing.T) {
	now := time.Now()
	ago := func(seconds int) time.Time { return now.Add(-time.Duration(seconds) * time.Second) }
	wait := func(cause stop.Cause, seconds int) stop.Wait { return stop.Wait{Cause: cause, Since: ago(seconds)} }
	ends := timeline{}.add(offset(100), ago(60)).add(offset(200), ago(20)).add(offset(300), ago(1))
	for name, c := range map[string]struct {
		state         monitor.State
		p             progress
		primary, feed stop.Wait
		lag           float64
		cause         stop.Cause
	}{
		"has all":                    {state: monitor.Live, p: progress{at: offset(300), moved: ago(50)}},
		"past the last poll":         {state: monitor.Live, p: progress{at: offset(400), moved: ago(50)}},
		"in a binlog that was reset": {state: monitor.Live, p: progress{at: offset(400), moved: ago(70)}, lag: 60, cause: stop.ForPrimary},
		"a moment behind":            {state: monitor.Live, p: progress{at: offset(200), moved: ago(19)}, lag: 1},
		"behind for no known cause":  {state: monitor.Live, p: progress{at: offset(100), moved: ago(50)}, lag: 20, cause: stop.ForOther},
		"catching up":                {state: monitor.CatchingUp, p: progress{at: offset(4), moved: now, sending: ago(900)}, lag: 900},
		"its feed waits": {state: monitor.Live, p: progress{at: offset(100), moved: ago(50)},
			feed: wait(stop.ForSchema, 19), lag: 20, cause: stop.ForSchema},
		"its feed tries again": {state: monitor.Live, p: progress{at: offset(100), moved: ago(50)},
			feed: wait(stop.ForSchema, 1), lag: 20, cause: stop.ForSchema},
		"others' feed waits": {state: monitor.CatchingUp, p: progress{at: offset(100), moved: ago(50), wait: wait(stop.ForDump, 5)},
			feed: wait(stop.ForSchema, 19), lag: 20, cause: stop.ForDump},
		"takes no data": {state: monitor.Live, p: progress{at: offset(100), moved: ago(9), writing: true, sending: ago(21)},
			lag: 21, cause: stop.ForReplica},
		"takes a large transaction": {state: monitor.Live, p: progress{at: offset(100), moved: ago(9), writing: true, took: ago(1), sending: ago(21)},
			lag: 21},
		"has just failed": {state: monitor.CatchingUp, p: progress{at: offset(100), moved: now, failure: wait(stop.ForDisk, 0)},
			lag: 20, cause: stop.ForDisk},
		"the primary is away": {state: monitor.Live, p: progress{at: offset(300), moved: ago(50)},
			primary: wait(stop.ForPrimary, 7), lag: 7, cause: stop.ForPrimary},
		"gone":        {state: monitor.Gone, p: progress{at: offset(100), moved: ago(50)}, lag: 20},
		"has no dump": {state: monitor.Connected, primary: wait(stop.ForPrimary, 7)},
	} {
		c.p.State = c.state
		got := outlook{now: now, ends: ends, primary: c.primary, feed: c.feed}.describe(c.p)
		if got.LagSeconds != c.lag || got.Waiting != string(c.cause) {
			t.Errorf("%s: lag %v for %q, want %v for %q", name, got.LagSeconds, got.Waiting, c.lag, c.cause)
		}
	}
}

func TestAGoneReplicaShowsThatThePrimaryIsAway(t *testing.T) {
	now := time.Now()
	away := stop.Wait{Cause: stop.ForPrimary, Detail: "the primary is away", Since: now.Add(-7 * time.Second)}
	o := outlook{now: now, ends: timeline{}.add(offset(100), now.Add(-time.Minute)), primary: away}
	got := o.describe(progress{Replica: monitor.Replica{State: monitor.Gone}, at: offset(100)})
	if got.LagSeconds != 7 || got.LastError != away.Detail {
		t.Errorf("lag %v, and the error %q", got.LagSeconds, got.LastError)
	}
}

func TestATimelineIsBoundedAndBeginsAnewWithTheBinlog(t *testing.T) {
	var ends timeline
	const last = 10 * maxSightings
	for n := range uint64(last + 1) {
		ends = ends.add(offset(n), time.Unix(int64(n), 0))
	}
	if since, behind := ends.passed(offset(last - 100)); len(ends) > maxSightings || !behind || since.Unix() != last-99 {
		t.Errorf("%d sightings say that it is behind (%v) since %d", len(ends), behind, since.Unix())
	}
	ends = ends.add(offset(106), time.Now())
	if _, behind := ends.passed(offset(106)); behind {
		t.Error("after RESET MASTER, a replica at the end is behind")
	}
}

func TestAGoneReplicaIsForgottenAfterItsTime(t *testing.T) {
	var r roster
	e := r.add("repl", "10.0.0.2:4001")
	r.identify(e, 2, true, true)
	r.depart(e)
	r.expire(time.Now().Add(goneTime - time.Minute))
	listed := len(r.all())
	r.expire(time.Now().Add(goneTime + time.Minute))
	if listed != 1 || len(r.all()) != 0 {
		t.Errorf("%d are listed before, and %d after", listed, len(r.all()))
	}
}

func TestWhatWasLoggedDuringAnOutageCountsFromItsStart(t *testing.T) {
	var h health
	h.note(&primary.Facts{Position: offset(100)}, nil)
	h.answered = h.answered.Add(-time.Minute)
	h.note(nil, errors.New("away"))
	h.note(&primary.Facts{Position: offset(200)}, nil)
	if since, behind := h.ends.passed(offset(100)); !behind || time.Since(since) < time.Minute {
		t.Errorf("it is behind (%v) since %s", behind, since)
	}
}
