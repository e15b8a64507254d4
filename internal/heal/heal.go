// Package heal removes the cause of id 0 on the primary, by reopening tables.
package heal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"binlogmend/internal/binlog"
	"binlogmend/internal/wire"
)

// Statement reopens a table, which gives it a real id. LOCAL keeps it out of the binlog.
func Statement(table binlog.TableName) string { return "FLUSH LOCAL TABLES " + table.Quoted() }

const (
	deadline  = 3 * time.Second
	idleTries = 20
	idleWait  = 50 * time.Millisecond
	firstWait = 10 * time.Second // statements logged before a flush still arrive after it
	lastWait  = 10 * time.Minute
)

// Healer flushes one table at a time, apart from the replicas' path.
type Healer struct {
	connect func(context.Context) (*wire.Client, error)
	log     *slog.Logger
	queue   chan binlog.TableName
	healed  atomic.Uint64

	mu    sync.Mutex
	turns map[binlog.TableName]turn
}

// turn is a table's back-off.
type turn struct {
	queued bool
	next   time.Time
	wait   time.Duration
}

// New makes a Healer, which does nothing until Run.
func New(connect func(context.Context) (*wire.Client, error), log *slog.Logger) *Healer {
	return &Healer{connect: connect, log: log, queue: make(chan binlog.TableName, 1024), turns: map[binlog.TableName]turn{}}
}

// Healed is the number of flushes that have succeeded.
func (h *Healer) Healed() uint64 { return h.healed.Load() }

// Request asks for a table to be flushed, unless it was tried a short while ago. It never waits.
func (h *Healer) Request(table binlog.TableName) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if t := h.turns[table]; !t.queued && !time.Now().Before(t.next) {
		select {
		case h.queue <- table:
			t.queued = true
			h.turns[table] = t
		default: // it will be seen again
		}
	}
}

// Run serves requests until ctx ends.
func (h *Healer) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case table := <-h.queue:
			err := h.flush(ctx, table)
			if wait := h.backOff(table); err == nil {
				h.healed.Add(1)
				h.log.Info("healed a table on the primary", "table", table.String(), "statement", Statement(table))
			} else if ctx.Err() == nil {
				h.log.Warn("could not heal a table", "table", table.String(), "cause", err, "next_try_after", wait.String())
			}
		}
	}
}

// backOff doubles a table's wait, and forgets the tables that have been quiet for long.
func (h *Healer) backOff(table binlog.TableName) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	wait := firstWait
	if last := h.turns[table]; time.Since(last.next) < lastWait {
		wait = min(2*last.wait, lastWait)
	}
	h.turns[table] = turn{next: time.Now().Add(wait), wait: wait}
	for name, t := range h.turns {
		if !t.queued && time.Since(t.next) > lastWait {
			delete(h.turns, name)
		}
	}
	return wait
}

func (h *Healer) flush(ctx context.Context, table binlog.TableName) error {
	c, err := h.connect(ctx)
	if err != nil {
		return err
	}
	defer c.Quit()
	if err := awaitIdle(ctx, c, table); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	_, err = c.Query(limited, Statement(table))
	const accessDenied = 1227
	switch {
	case wire.Code(err) == accessDenied:
		return fmt.Errorf("%w: GRANT RELOAD ON *.* to the primary's account, or set heal: false", err)
	case err != nil && limited.Err() != nil:
		h.kill(context.WithoutCancel(ctx), c.ID())
		return fmt.Errorf("the flush waited behind another statement for %s, and was ended", deadline)
	}
	return err
}

// awaitIdle looks for a moment at which no statement uses the table. A flush
// behind a long one blocks all who come later, even after the flush is killed.
func awaitIdle(ctx context.Context, c *wire.Client, table binlog.TableName) error {
	for range idleTries {
		open, err := c.Query(ctx, "SHOW OPEN TABLES FROM "+binlog.QuoteName(table.Database)+" WHERE In_use > 0")
		if err != nil {
			return err
		}
		busy := false
		for i := range open.Rows {
			busy = busy || open.Value(i, "Table") == table.Name
		}
		if !busy {
			return nil
		}
		select {
		case <-time.After(idleWait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return errors.New("the table is in constant use, and a flush could block its writers")
}

// kill ends a flush that is still waiting: closing its connection does not.
func (h *Healer) kill(ctx context.Context, id uint32) {
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	if c, err := h.connect(ctx); err == nil {
		defer c.Quit()
		_, _ = c.Query(ctx, fmt.Sprintf("KILL %d", id)) // it may have ended by now
	}
}
