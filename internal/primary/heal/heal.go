// Package heal removes the cause of id 0 on the primary, by reopening tables.
package heal

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
)

// timing is how long a Healer tries and waits.
type timing struct {
	deadline  time.Duration // for a flush, and for each query around it
	idleWait  time.Duration // between looks at a table that is in use
	firstWait time.Duration // statements logged before a flush still arrive after it
	lastWait  time.Duration
	stale     time.Duration // a request that has waited so long is dropped: heal may be off by now
}

var usualTiming = timing{
	deadline: 3 * time.Second, idleWait: 50 * time.Millisecond,
	firstWait: 10 * time.Second, lastWait: 10 * time.Minute, stale: 5 * time.Second,
}

// Healer flushes one table at a time, apart from the replicas' path.
type Healer struct {
	timing
	connect func(context.Context) (*wire.Client, error)
	log     *slog.Logger
	queue   chan request
	healed  atomic.Uint64

	mu     sync.Mutex
	queued map[binlog.TableName]bool
	tables map[binlog.TableName]backOff
	all    backOff // after a failure that is not about one table
}

type request struct {
	table binlog.TableName
	made  time.Time
}

// backOff is a wait that doubles with each try, and is forgotten after a long quiet.
type backOff struct {
	until time.Time
	wait  time.Duration
}

func (t timing) forgotten(b backOff, now time.Time) bool { return now.Sub(b.until) >= t.lastWait }

func (t timing) after(b backOff, now time.Time) backOff {
	wait := t.firstWait
	if !t.forgotten(b, now) {
		wait = min(2*b.wait, t.lastWait)
	}
	return backOff{now.Add(wait), wait}
}

// New makes a Healer, which does nothing until Run.
func New(connect func(context.Context) (*wire.Client, error), log *slog.Logger) *Healer {
	return &Healer{
		timing: usualTiming, connect: connect, log: log, queue: make(chan request, 1024),
		queued: map[binlog.TableName]bool{}, tables: map[binlog.TableName]backOff{},
	}
}

// Healed is the number of flushes that have succeeded.
func (h *Healer) Healed() uint64 { return h.healed.Load() }

// Request asks for a table to be flushed. It never waits. A request that comes
// during a back-off is dropped: a table that still has id 0 will be seen again.
func (h *Healer) Request(table binlog.TableName) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if now := time.Now(); !h.queued[table] && h.due(table, now) {
		select {
		case h.queue <- request{table, now}:
			h.queued[table] = true
		default:
		}
	}
}

func (h *Healer) due(table binlog.TableName, now time.Time) bool {
	return !now.Before(h.tables[table].until) && !now.Before(h.all.until)
}

// Run serves requests until ctx ends.
func (h *Healer) Run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case r := <-h.queue:
			if h.stillWanted(r) {
				h.serve(ctx, r.table)
			}
		}
	}
}

func (h *Healer) stillWanted(r request) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	wanted := h.due(r.table, now) && now.Sub(r.made) < h.stale
	if !wanted {
		delete(h.queued, r.table)
	}
	return wanted
}

func (h *Healer) serve(ctx context.Context, table binlog.TableName) {
	err := h.heal(ctx, table)
	// The name is in the message, so that the log does not take another table's line for a repeat.
	if wait := h.tried(table, err); err == nil {
		h.healed.Add(1)
		h.log.Info("healed "+table.String()+" on the primary", "statement", Statement(table))
	} else if ctx.Err() == nil {
		h.log.Warn("could not heal "+table.String(), "cause", err, "next_try_after", wait.String())
	}
}

// tried starts a table's back-off, and gives its length. A flush that fails
// holds back all others too: the primary is away, refuses, or is in no state for more.
func (h *Healer) tried(table binlog.TableName, err error) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	delete(h.queued, table)
	maps.DeleteFunc(h.tables, func(_ binlog.TableName, b backOff) bool { return h.forgotten(b, now) })
	h.tables[table] = h.after(h.tables[table], now)
	switch {
	case err == nil:
		h.all = backOff{}
	case !errors.Is(err, errInUse) && !errors.Is(err, errUnseen):
		h.all = h.after(h.all, now)
		return max(h.tables[table].wait, h.all.wait)
	}
	return h.tables[table].wait
}
