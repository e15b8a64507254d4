package primary

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"binlogmend/internal/stop"
)

// While others wait, a dump loses its slot when its reader pauses, and gives it up after a time
// slice. So a reader that needs a second dump, to look back or to search, never waits for itself.
const (
	defaultDumpLimit = 4
	pauseTime        = 500 * time.Millisecond
	sliceTime        = 5 * time.Second
)

// dumpQueue holds the dumps that do not wait for new events to limits.dumps.
type dumpQueue struct {
	mu      sync.Mutex
	limit   int
	holders []*slot
	waiters []*slot // in the order of their arrival
}

// slot is the right to one dump.
type slot struct {
	granted chan struct{}
	since   time.Time // when it was granted
	lost    atomic.Bool

	pausedAt time.Time // zero while the reader is at work; under the queue's lock, as is hangUp
	hangUp   func()
}

// SetDumpLimit bounds the dumps with server id 0 that are open at once. Zero is the default, 4.
func (s *Server) SetDumpLimit(limit int) {
	q := &s.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	q.limit = cmp.Or(limit, defaultDumpLimit)
}

func (q *dumpQueue) take(ctx context.Context) (*slot, error) {
	s := &slot{granted: make(chan struct{})}
	q.mu.Lock()
	q.waiters = append(q.waiters, s)
	q.grant()
	queued, limit := slices.Contains(q.waiters, s), q.limit
	q.mu.Unlock()
	if !queued {
		return s, nil
	}
	defer stop.Waiting(ctx, stop.ForDump, fmt.Sprintf("others are catching up on all %d of limits.dumps", limit))()
	for {
		select {
		case <-s.granted:
			return s, nil
		case <-ctx.Done():
			q.release(s)
			return nil, &stop.Transient{Cause: stop.ForDump, Err: fmt.Errorf("waited for one of limits.dumps: %w", ctx.Err())}
		case <-time.After(pauseTime / 5):
			q.mu.Lock()
			q.grant()
			q.mu.Unlock()
		}
	}
}

// grant gives those who wait the slots that are free, and those of readers that pause.
func (q *dumpQueue) grant() {
	for len(q.waiters) > 0 {
		if len(q.holders) < q.limit {
			next := q.waiters[0]
			q.waiters, q.holders = q.waiters[1:], append(q.holders, next)
			next.since = time.Now()
			close(next.granted)
			continue
		}
		i := slices.IndexFunc(q.holders, func(s *slot) bool { return !s.pausedAt.IsZero() && time.Since(s.pausedAt) >= pauseTime })
		if i < 0 {
			return
		}
		q.holders[i].lost.Store(true)
		q.holders[i].hangUp()
		q.holders = slices.Delete(q.holders, i, i+1)
	}
}

// release may be called for a slot that is lost, or released already.
func (q *dumpQueue) release(s *slot) {
	q.mu.Lock()
	defer q.mu.Unlock()
	is := func(other *slot) bool { return other == s }
	q.holders, q.waiters = slices.DeleteFunc(q.holders, is), slices.DeleteFunc(q.waiters, is)
	q.grant()
}

// pause is called as the reader turns away from the socket. If it stays away, hangUp may be called.
func (q *dumpQueue) pause(s *slot, hangUp func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	s.pausedAt, s.hangUp = time.Now(), hangUp
}

func (q *dumpQueue) resume(s *slot) {
	q.mu.Lock()
	defer q.mu.Unlock()
	s.pausedAt = time.Time{}
}

// sliceIsOver reports whether a dump should go to the back of the queue.
func (q *dumpQueue) sliceIsOver(s *slot) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiters) > 0 && time.Since(s.since) >= sliceTime
}
