package primary

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"binlogmend/internal/mysql/wire"
)

// Server is the server whose binlog is read, or a replica that needs the same care.
// It is safe for concurrent use.
type Server struct {
	maxEvent         int64
	dumps, bytesRead atomic.Int64

	logins  logins
	control control
	queue   dumpQueue

	// What a caller has left behind goes on as a task: a login, a query of the control connection, a KILL.
	life    context.Context
	endLife context.CancelFunc
	mu      sync.Mutex // so that no task starts once life has ended
	tasks   sync.WaitGroup
}

// New makes no connection yet. It refuses events of more than maxEvent bytes.
func New(target wire.Target, maxEvent int64) *Server {
	s := &Server{maxEvent: maxEvent}
	s.life, s.endLife = context.WithCancel(context.Background())
	s.logins.turn, s.control.turn = newTurn(), newTurn()
	s.SetTarget(target)
	s.SetDumpLimit(0)
	return s
}

// SetTarget changes the login for later connections.
func (s *Server) SetTarget(target wire.Target) {
	s.logins.target.Store(&target)
	s.logins.unproven.Store(true)
}

// Usage is the number of dumps open now, and the bytes that all dumps have read.
func (s *Server) Usage() (dumps, bytesRead int64) { return s.dumps.Load(), s.bytesRead.Load() }

// Close ends all that the Server keeps, for good. Close its Sessions and Dumps first.
func (s *Server) Close() {
	s.logins.turn.await(closeTime)
	s.control.turn.await(closeTime)
	s.mu.Lock()
	s.endLife()
	s.mu.Unlock()
	s.tasks.Wait()
	s.control.drop()
}

// closeTime lets a server that answers finish with us, so that it counts nothing as aborted.
const closeTime = 500 * time.Millisecond

// start runs a task. After Close, its context has ended and it runs at once.
func (s *Server) start(task func(context.Context)) {
	s.mu.Lock()
	closed := s.life.Err() != nil
	if !closed {
		s.tasks.Go(func() { task(s.life) })
	}
	s.mu.Unlock()
	if closed {
		task(s.life)
	}
}

// sleep reports whether the time has passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
