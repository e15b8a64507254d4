package proxy

import (
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"binlogmend/internal/monitor"
	"binlogmend/internal/stop"
	"binlogmend/internal/stream/archive"
)

const (
	goneTime  = 72 * time.Hour // a weekend: so long a replica that has disconnected stays listed
	maxAbsent = 1000           // stopped replicas that stay listed, and as many gone ones; the oldest goes first
	maxStops  = 100            // places at which replicas were stopped
)

// roster lists the replicas: those connected, and those stopped or gone that have not come back.
type roster struct {
	mu        sync.Mutex
	connected []*rosterEntry
	stopped   []*rosterEntry
	gone      []*rosterEntry
	stops     []monitor.Stop
	counts    map[string]uint64 // of stops, by label
}

// add lists a connection as a client's. Only a server's request for a dump makes it a replica's.
func (r *roster) add(user, address string) *rosterEntry {
	e := &rosterEntry{replica: monitor.Replica{User: user, Address: address, State: monitor.Connected, Since: time.Now(), Client: true}}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.connected = append(r.connected, e)
	return e
}

// identify notes who has asked for a dump. If that is a replica, it is stopped or gone no longer.
func (r *roster) identify(e *rosterEntry, serverID uint32, server, isReplica bool) {
	e.mu.Lock()
	e.replica.ServerID, e.replica.Client, e.isReplica = serverID, !server, isReplica
	e.mu.Unlock()
	if !isReplica {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	same := sameReplica(e.progress())
	for _, earlier := range slices.Concat(r.gone, r.connected) {
		if earlier != e && same(earlier) {
			e.takeOver(earlier.progress())
		}
	}
	r.stopped, r.gone = slices.DeleteFunc(r.stopped, same), slices.DeleteFunc(r.gone, same)
}

// sameReplica goes by the host for a stop from before the server id was known, as a GTID dump's is.
func sameReplica(this progress) func(*rosterEntry) bool {
	return func(e *rosterEntry) bool {
		other := e.progress()
		if other.ServerID == 0 {
			return other.isReplica && host(other.Address) == host(this.Address)
		}
		return other.isReplica && other.ServerID == this.ServerID
	}
}

func host(address string) string {
	name, _, _ := net.SplitHostPort(address)
	return name
}

// remove takes out a connection that has ended, unless it has been listed as stopped or gone.
func (r *roster) remove(e *rosterEntry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.disconnect(e)
}

func (r *roster) disconnect(e *rosterEntry) {
	r.connected = slices.DeleteFunc(r.connected, func(other *rosterEntry) bool { return other == e })
}

// depart lists a replica as gone, unless it has connected again before its old connection was seen to end.
func (r *roster) depart(e *rosterEntry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.disconnect(e)
	this := e.progress()
	if this.isReplica && !slices.ContainsFunc(slices.Concat(r.connected, r.stopped, r.gone), sameReplica(this)) {
		e.leave(monitor.Gone, nil)
		r.gone = appendBounded(r.gone, e, maxAbsent)
	}
}

// recall lists the replicas of an earlier process as gone, so that a restart hides none that stays away.
func (r *roster) recall(sightings []archive.Sighting) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range sightings {
		replica := monitor.Replica{ServerID: s.ServerID, User: s.User, Address: s.Address, State: monitor.Gone, Since: s.When}
		r.gone = appendBounded(r.gone, &rosterEntry{replica: replica, isReplica: true, at: s.At, readFile: s.At.File, moved: s.When}, maxAbsent)
	}
}

func (r *roster) stop(e *rosterEntry, cause *stop.Error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.disconnect(e)
	e.leave(monitor.Stopped, cause)
	this := e.progress()
	r.stopped = appendBounded(slices.DeleteFunc(r.stopped, sameReplica(this)), e, maxAbsent)
	r.record(this, cause)
}

// record keeps one line for a replica that is stopped at the same place again and again.
func (r *roster) record(replica progress, cause *stop.Error) {
	line := monitor.Stop{
		Time: replica.Since, Count: 1, ServerID: replica.ServerID, Address: replica.Address,
		Code: cause.Reason.Code(), Reason: cause.Reason.String(), Position: replica.Position, Tables: []string{}, Message: cause.Message(),
	}
	if cause.At.File != "" {
		line.Position = cause.At.String()
	}
	for _, table := range cause.Tables {
		line.Tables = append(line.Tables, table.String())
	}
	repeated := slices.IndexFunc(r.stops, func(other monitor.Stop) bool {
		return other.ServerID == line.ServerID && other.Code == line.Code && other.Position == line.Position
	})
	if repeated >= 0 {
		line.Count += r.stops[repeated].Count
		r.stops = slices.Delete(r.stops, repeated, repeated+1)
	}
	r.stops = appendBounded(r.stops, line, maxStops)
	if r.counts == nil {
		r.counts = map[string]uint64{}
	}
	r.counts[line.Reason]++
}

func appendBounded[T *rosterEntry | monitor.Stop](list []T, item T, limit int) []T {
	return append(slices.Delete(list, 0, max(len(list)+1-limit, 0)), item)
}

// expire forgets the replicas that have been gone for goneTime.
func (r *roster) expire(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.gone) > 0 && now.Sub(r.gone[0].progress().Since) > goneTime {
		r.gone = slices.Delete(r.gone, 0, 1)
	}
}

func (r *roster) present() []*rosterEntry {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.connected)
}

func (r *roster) all() []*rosterEntry {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Concat(r.connected, r.stopped, r.gone)
}

// history gives the latest stops, and the count of all.
func (r *roster) history() (latest []monitor.Stop, counts map[string]uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	counts = map[string]uint64{}
	for _, reason := range stop.Reasons() { // so that Prometheus sees the first of each
		counts[reason.String()] = 0
	}
	maps.Copy(counts, r.counts)
	return slices.Clone(r.stops), counts
}
