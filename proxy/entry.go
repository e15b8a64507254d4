package proxy

import (
	"sync"
	"sync/atomic"
	"time"

	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
)

// rosterEntry is what the operator can learn of one connection.
type rosterEntry struct {
	bytesSent atomic.Uint64
	sending   atomic.Int64 // when, in our Unix seconds, the events now being sent were logged; 0 if there are none
	writing   atomic.Bool  // a write to its socket is under way
	waits     stop.Waits   // of its own reader

	mu        sync.Mutex
	replica   monitor.Replica
	isReplica bool // and no probe or one-off reader, so that its stop and its absence matter
	at        binlog.Position
	readFile  string
	moved     time.Time // when it came to at
	bytesSeen uint64    // of bytesSent, at the last look
	took      time.Time // when a look found that it had taken more
	failure   stop.Wait // the last passing failure, until it moves on
	logged    stop.Wait // the wait that the log has been told of, and when
}

func (e *rosterEntry) setState(state monitor.State) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.replica.State = state
}

// leave gives the entry its last state.
func (e *rosterEntry) leave(state monitor.State, cause *stop.Error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.replica.State, e.replica.Since = state, time.Now()
	if cause != nil {
		e.replica.LastError, e.replica.StopCode, e.replica.Next = cause.Signed(), cause.Reason.Code(), cause.Next()
		e.failure = stop.Wait{}
	}
}

func (e *rosterEntry) setPosition(at binlog.Position, readFile string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if at != e.at {
		e.moved = time.Now()
		if e.at.File != "" {
			e.failure = stop.Wait{}
		}
	}
	e.at, e.readFile = at, readFile
}

// fail notes a passing failure, and gives for how long failures of its kind have kept the replica where it is.
func (e *rosterEntry) fail(cause stop.Cause, err error) time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.failure.Cause != cause {
		e.failure = stop.Wait{Cause: cause, Since: time.Now()}
	}
	e.failure.Detail = err.Error()
	return time.Since(e.failure.Since)
}

// clearFailure is for a replica that has been sent all there is.
func (e *rosterEntry) clearFailure() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.failure = stop.Wait{}
}

// takeOver carries a stall across a reconnect, which would otherwise hide it.
func (e *rosterEntry) takeOver(earlier progress) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if earlier.State != monitor.Stopped && earlier.at == e.at {
		e.moved, e.failure = earlier.moved, earlier.failure
	}
}

// progress is an entry at one moment.
type progress struct {
	monitor.Replica
	isReplica bool
	at        binlog.Position
	moved     time.Time
	took      time.Time
	sending   time.Time // zero if nothing is being sent
	writing   bool
	wait      stop.Wait // zero if its own reader has none
	failure   stop.Wait
}

func (e *rosterEntry) progress() progress {
	e.mu.Lock()
	defer e.mu.Unlock()
	p := progress{Replica: e.replica, isReplica: e.isReplica, at: e.at, moved: e.moved, failure: e.failure, writing: e.writing.Load()}
	p.BytesSent = e.bytesSent.Load()
	if p.BytesSent != e.bytesSeen {
		e.bytesSeen, e.took = p.BytesSent, time.Now()
	}
	p.took = e.took
	p.wait, _ = e.waits.Current()
	if logged := e.sending.Load(); logged != 0 {
		p.sending = time.Unix(logged, 0)
	}
	if e.at.File != "" {
		p.Position = e.at.String()
	}
	if e.readFile != e.at.File {
		p.Detour = e.readFile
	}
	return p
}

// dueForLog reports whether a wait, or the end of one, is news. One that lasts is news again each minute.
func (e *rosterEntry) dueForLog(cause stop.Cause, now time.Time) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if cause == e.logged.Cause && (cause == "" || now.Sub(e.logged.Since) < time.Minute) {
		return false
	}
	e.logged = stop.Wait{Cause: cause, Since: now}
	return true
}
