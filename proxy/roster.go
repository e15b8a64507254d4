package proxy

import (
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
)

// maxStopped bounds the stopped replicas that stay listed; the oldest goes first.
const maxStopped = 256

// roster lists the replicas: those connected, and those stopped that have not come back.
type roster struct {
	mu        sync.Mutex
	connected []*rosterEntry
	stopped   []*rosterEntry
	stops     map[string]uint64
}

type rosterEntry struct {
	bytesSent atomic.Uint64
	sending   atomic.Int64 // when, in our Unix seconds, the events now being sent were logged; 0 if there are none

	mu       sync.Mutex
	replica  monitor.Replica
	at       binlog.Position
	readFile string
}

func (r *roster) add(user, address string) *rosterEntry {
	e := &rosterEntry{replica: monitor.Replica{User: user, Address: address, State: monitor.Connected, Since: time.Now()}}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.connected = append(r.connected, e)
	return e
}

func (r *roster) remove(e *rosterEntry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.connected = slices.DeleteFunc(r.connected, func(other *rosterEntry) bool { return other == e })
}

// identify notes a replica's server id, and that it has come back if it was stopped.
func (r *roster) identify(e *rosterEntry, serverID uint32) {
	e.update(func(replica *monitor.Replica) { replica.ServerID = serverID })
	r.mu.Lock()
	defer r.mu.Unlock()
	r.forgetStopped(e)
}

// forgetStopped also drops a stop from before the server id was known, as a GTID dump's is.
func (r *roster) forgetStopped(e *rosterEntry) {
	now := e.snapshot()
	r.stopped = slices.DeleteFunc(r.stopped, func(other *rosterEntry) bool {
		then := other.snapshot()
		if then.ServerID != 0 {
			return then.ServerID == now.ServerID
		}
		return host(then.Address) == host(now.Address)
	})
}

func host(address string) string {
	name, _, _ := net.SplitHostPort(address)
	return name
}

func (r *roster) stop(e *rosterEntry, reason, message string) {
	r.remove(e)
	e.update(func(replica *monitor.Replica) {
		replica.State, replica.LastError, replica.Since = monitor.Stopped, message, time.Now()
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.forgetStopped(e)
	r.stopped = append(r.stopped[max(len(r.stopped)+1-maxStopped, 0):], e)
	if r.stops == nil {
		r.stops = map[string]uint64{}
	}
	r.stops[reason]++
}

func (r *roster) snapshot() (replicas []monitor.Replica, stops map[string]uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range slices.Concat(r.connected, r.stopped) {
		replicas = append(replicas, e.snapshot())
	}
	stops = map[string]uint64{}
	for _, reason := range stop.Reasons() { // so that Prometheus sees the first of each
		stops[reason.String()] = 0
	}
	maps.Copy(stops, r.stops)
	return replicas, stops
}

func (e *rosterEntry) update(change func(*monitor.Replica)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(&e.replica)
}

func (e *rosterEntry) setState(state monitor.State) {
	e.update(func(replica *monitor.Replica) { replica.State = state })
}

func (e *rosterEntry) setPosition(at binlog.Position, readFile string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.at, e.readFile = at, readFile
}

func (e *rosterEntry) snapshot() monitor.Replica {
	e.mu.Lock()
	defer e.mu.Unlock()
	replica := e.replica
	replica.BytesSent = e.bytesSent.Load()
	if since := e.sending.Load(); since != 0 {
		replica.LagSeconds = float64(max(time.Now().Unix()-since, 0))
	}
	if e.at.File != "" {
		replica.Position = e.at.String()
	}
	if e.readFile != e.at.File {
		replica.Detour = e.readFile
	}
	return replica
}
