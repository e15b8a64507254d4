package archive

import (
	"context"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/internal/stop"
)

// link is what the tap has found out about the primary, for those who want to read there too.
type link struct {
	recheck chan struct{} // nudged to have the tap compare anew

	mu       sync.Mutex
	compared *primary.Facts // the primary as it was when it last proved to hold our history
	current  bool           // the tap has not lost it since
	end      binlog.Position
	attempt  *attempt // the next to finish, if anyone waits for it
}

// attempt is one try of the tap to compare the primary with the archive.
type attempt struct {
	done chan struct{}
	err  error
}

// sameRun reports whether a server has neither restarted nor reset its binlog between two answers.
func sameRun(before, after *primary.Facts) bool {
	const jitter = 3 * time.Second // it counts its uptime in seconds, and answers take time
	return before != nil && before.ServerID == after.ServerID && before.Resets == after.Resets &&
		before.Started.Sub(after.Started).Abs() <= jitter && !precedes(after.Position, before.Position)
}

func (l *link) finishAttempt(compared *primary.Facts, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current = err == nil
	if err == nil {
		l.compared, l.end = compared, compared.Position
	}
	if l.attempt != nil {
		l.attempt.err = err
		close(l.attempt.done)
		l.attempt = nil
	}
	select {
	case <-l.recheck: // whoever asked will ask again if this was not enough
	default:
	}
}

func (l *link) lose() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current = false
}

// vouch gives nil if the primary that gave these facts holds our history, and otherwise the attempt to wait for.
func (l *link) vouch(facts *primary.Facts) *attempt {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current && sameRun(l.compared, facts) {
		l.end = facts.Position
		return nil
	}
	if l.attempt == nil {
		l.attempt = &attempt{done: make(chan struct{})}
	}
	nudge(l.recheck)
	return l.attempt
}

// hasCompared reports whether this run of the primary has ever proved to hold our history.
func (l *link) hasCompared(facts *primary.Facts) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return sameRun(l.compared, facts)
}

func (l *link) isCurrent() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current
}

func (l *link) lastEnd() binlog.Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.end
}

// confirm gives fresh facts once the primary is known to hold the archive's history. Only then may it be read.
func (a *Archive) confirm(ctx context.Context) (*primary.Facts, error) {
	if !a.claimed {
		return nil, away(a.readOnly.away)
	}
	for {
		facts, err := a.primary.FreshFacts(ctx)
		if err != nil {
			return nil, away(err)
		}
		next := a.link.vouch(facts)
		if next == nil {
			return facts, nil
		}
		if err := next.wait(ctx); err != nil {
			return nil, away(err)
		}
	}
}

func (a *attempt) wait(ctx context.Context) error {
	defer stop.Waiting(ctx, stop.ForPrimary, "the primary's binlog is being compared with the archive")()
	select {
	case <-a.done:
		return a.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// askBriefly is for those who can do without the primary, and so should not wait for one that is frozen.
func (a *Archive) askBriefly(ctx context.Context) (*primary.Facts, error) {
	ctx, cancel := context.WithTimeout(ctx, stallTime)
	defer cancel()
	return a.primary.FreshFacts(ctx)
}

// primarysEnd is as brief. It gives zero if the primary will not tell.
func (a *Archive) primarysEnd(ctx context.Context) (binlog.Position, error) {
	if a.readOnly.away != nil {
		return binlog.Position{}, a.readOnly.away
	}
	ctx, cancel := context.WithTimeout(ctx, stallTime)
	defer cancel()
	end, err := a.primary.End(ctx)
	if wire.Code(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR {
		return binlog.Position{}, nil
	}
	return end, err
}

func away(err error) error {
	if err == nil || stop.Is(err) {
		return err
	}
	return &stop.Transient{Cause: stop.ForPrimary, Err: err}
}
