package primary

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"binlogmend/internal/stop"
)

// turn lets one exchange with the server be under way at a time.
type turn struct {
	taken chan struct{}
	since atomic.Pointer[time.Time] // nil while it is free
}

func newTurn() *turn { return &turn{taken: make(chan struct{}, 1)} }

// take waits in line, but not behind an exchange that has been unanswered for longer than patience.
func (t *turn) take(ctx context.Context, patience time.Duration) error {
	for ctx.Err() == nil {
		var pending time.Duration
		if since := t.since.Load(); since != nil {
			pending = time.Since(*since)
		}
		if pending >= patience {
			return errSilent(patience)
		}
		select {
		case t.taken <- struct{}{}:
			t.since.Store(new(time.Now()))
			return nil
		case <-time.After(patience - pending):
		case <-ctx.Done():
		}
	}
	return errLeft(ctx)
}

func (t *turn) release() {
	t.since.Store(nil)
	<-t.taken
}

// await gives the exchange that is under way some time to end.
func (t *turn) await(patience time.Duration) {
	if t.take(context.Background(), patience) == nil {
		t.release()
	}
}

// exchange runs work in its turn. The caller may leave, when ctx ends or after patience, but the
// work goes on and keeps the turn: a server that is frozen finds one exchange waiting, and none broken off.
// A result that has no taker goes to discard, if that is not nil.
func exchange[T any](ctx context.Context, s *Server, t *turn, patience time.Duration, work func(context.Context) (T, error), discard func(T)) (none T, err error) {
	if err := t.take(ctx, patience); err != nil {
		return none, err
	}
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	var claimed atomic.Bool // by the work as it ends, or by the caller as it leaves
	s.start(func(life context.Context) {
		value, err := work(life)
		if claimed.Swap(true) && err == nil && discard != nil {
			discard(value)
		}
		t.release()
		done <- outcome{value, err}
	})
	select {
	case result := <-done:
		return result.value, result.err
	case <-time.After(patience):
		err = errSilent(patience)
	case <-ctx.Done():
		err = errLeft(ctx)
	}
	if claimed.Swap(true) {
		result := <-done
		return result.value, result.err
	}
	return none, err
}

func errSilent(patience time.Duration) error {
	return fmt.Errorf("no answer from the server within %s: it may be frozen or overloaded", patience)
}

func errLeft(ctx context.Context) error {
	return fmt.Errorf("no answer from the server: %w", ctx.Err())
}

// away marks a failure of the server, or of the way to it, as one to wait out.
func away(err error) error {
	if err == nil {
		return nil
	}
	return &stop.Transient{Cause: stop.ForPrimary, Err: err}
}
