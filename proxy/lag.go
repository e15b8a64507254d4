package proxy

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
)

// stallTime is how long a replica may be sent nothing before it is said to wait. With
// pollTime and silentTime it keeps the promise that lag and cause show within 10 s.
const stallTime = 3 * time.Second

// timeline says when the primary's binlog was first seen to reach each of some positions, in order.
type timeline []sighting

type sighting struct {
	end  binlog.Position
	time time.Time
}

const maxSightings = 4096

// add gives a timeline that goes on to end. It leaves the old one as it was, for those who still read it.
func (t timeline) add(end binlog.Position, now time.Time) timeline {
	if len(t) == 0 {
		return timeline{{end, now}}
	}
	last := t[len(t)-1].end
	switch {
	case end == last:
		return t
	case !end.SameSeries(last), end.Compare(last) < 0: // the binlog has begun anew
		return timeline{{end, now}}
	case len(t) >= maxSightings:
		t = t.thinned()
	}
	return append(t, sighting{end, now})
}

// thinned keeps the later half whole, and every second sighting of the earlier.
func (t timeline) thinned() (kept timeline) {
	for i, s := range t {
		if i%2 == 0 || i >= len(t)/2 {
			kept = append(kept, s)
		}
	}
	return kept
}

// passed gives when the binlog was first seen to go beyond a position, if it has.
func (t timeline) passed(at binlog.Position) (since time.Time, behind bool) {
	i := sort.Search(len(t), func(i int) bool { return !t[i].end.SameSeries(at) || t[i].end.Compare(at) > 0 })
	if i == len(t) {
		return time.Time{}, false
	}
	return t[i].time, true
}

// beganAnewUnder reports whether the binlog has gone back since a replica last moved, and is still short of it.
func (t timeline) beganAnewUnder(p progress) bool {
	if len(t) == 0 {
		return false
	}
	end := t[len(t)-1].end
	return t[0].time.After(p.moved) && end.SameSeries(p.at) && end.Compare(p.at) < 0
}

// outlook is what all replicas' lags and waits are measured against at one moment.
type outlook struct {
	now     time.Time
	ends    timeline
	primary stop.Wait // zero while it answers
	feed    stop.Wait // zero while it flows
}

// describe adds lag and cause to what an entry knows of itself.
func (o outlook) describe(p progress) monitor.Replica {
	r := p.Replica
	if r.State == monitor.Connected {
		return r
	}
	behindSince, behind := o.ends.passed(p.at)
	var wait stop.Wait
	var awaySince time.Time
	switch r.State {
	case monitor.Gone:
		// With no archive, logins are refused while the primary is away, so one that keeps trying is gone too.
		r.LastError, awaySince = cmp.Or(p.failure.Detail, o.primary.Detail), o.primary.Since
	case monitor.CatchingUp, monitor.Live:
		wait = o.waitOf(p, behindSince, behind)
	}
	r.Waiting, r.Cause = string(wait.Cause), wait.Detail
	since := slices.DeleteFunc([]time.Time{behindSince, p.sending, wait.Since, awaySince}, time.Time.IsZero)
	if len(since) > 0 {
		r.LagSeconds = max(o.now.Sub(slices.MinFunc(since, time.Time.Compare)).Truncate(time.Second).Seconds(), 0)
	}
	return r
}

// waitOf says why a connected replica is sent nothing, or gives zero if it is served or has all.
func (o outlook) waitOf(p progress, behindSince time.Time, behind bool) stop.Wait {
	if p.failure.Cause != "" {
		return p.failure
	}
	if !o.lasts(p.moved) {
		return stop.Wait{}
	}
	shared := o.feed
	if p.State != monitor.Live {
		shared = stop.Wait{}
	}
	switch {
	case p.writing && !p.took.IsZero() && !o.lasts(p.took): // a large transaction is on its way
		return stop.Wait{}
	case p.writing && !p.sending.IsZero():
		return stop.Wait{Cause: stop.ForReplica, Since: p.moved,
			Detail: "the replica is slow to take data: see its relay_log_space_limit, its disk and the network"}
	case o.lasts(p.wait.Since):
		return p.wait
	case o.lasts(shared.Since):
		return shared
	case o.primary.Cause != "":
		return o.primary
	case o.ends.beganAnewUnder(p) && o.lasts(o.ends[0].time):
		return stop.Wait{Cause: stop.ForPrimary, Since: o.ends[0].time,
			Detail: "the primary's binlog now ends before this replica's position, as after RESET MASTER"}
	case !behind || !o.lasts(behindSince):
		return stop.Wait{}
	}
	// A step that is tried again has a young wait in an old stall.
	return cmp.Or(p.wait, shared, stop.Wait{Cause: stop.ForOther, Since: behindSince,
		Detail: "the next transaction has not been read to its end: it is large, or the primary's dump is slow"})
}

func (o outlook) lasts(since time.Time) bool { return !since.IsZero() && o.now.Sub(since) >= stallTime }
