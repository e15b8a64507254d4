// Package heal removes the cause of id 0 on the primary, by reopening tables.
package heal

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
)

// Healer watches the binlog for ALTERs and for maps with id 0, and flushes
// their tables, one at a time and apart from the replicas' path.
type Healer struct {
	server   *primary.Server
	binlog   primary.Log
	log      *slog.Logger
	deadline time.Duration // for a flush, and for each query around it

	on             atomic.Bool
	switched       chan struct{}
	agenda         *agenda
	healed, failed atomic.Uint64
}

// New makes a Healer that is off, and does nothing until Run.
func New(server *primary.Server, source primary.Log, log *slog.Logger) *Healer {
	return &Healer{server: server, binlog: source, log: log, deadline: 3 * time.Second, switched: make(chan struct{}, 1), agenda: newAgenda()}
}

// SetOn starts or ends the watching and the flushing.
func (h *Healer) SetOn(on bool) {
	if h.on.Swap(on) != on {
		signal(h.switched)
	}
}

// Healed is the number of heals that have succeeded.
func (h *Healer) Healed() uint64 { return h.healed.Load() }

// Failed is the number of those that have not.
func (h *Healer) Failed() uint64 { return h.failed.Load() }

// SawZero tells of a map with id 0 in live traffic. It never waits. The Healer sees
// those by itself, unless its account may not ask where the binlog ends.
func (h *Healer) SawZero(table binlog.TableName, at binlog.Position) {
	if h.on.Load() {
		h.agenda.sawZero(table, at)
	}
}

// Run works, whenever the Healer is on, until ctx ends.
func (h *Healer) Run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-h.switched:
		case <-ctx.Done():
		}
		if h.on.Load() {
			h.workWhileOn(ctx)
		}
	}
}

func (h *Healer) workWhileOn(ctx context.Context) {
	defer h.agenda.clear()
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	workers.Go(func() { h.watch(ctx) })
	workers.Go(func() { h.agenda.serve(ctx, h.heal, h.report) })
	for h.on.Load() && ctx.Err() == nil {
		select {
		case <-h.switched:
		case <-ctx.Done():
		}
	}
}

// The name is in the message, so that the log does not take another table's line for a repeat.
func (h *Healer) report(table binlog.TableName, err error, wait time.Duration) {
	switch {
	case err == nil:
		h.healed.Add(1)
		h.log.Info("healed "+table.String()+" on the primary", "statement", Statement(table))
	case !errors.Is(err, errGone):
		h.failed.Add(1)
		h.log.Warn("could not heal "+table.String(), "cause", err, "next_try_after", wait.String())
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
