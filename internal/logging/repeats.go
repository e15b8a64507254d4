package logging

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	period      = time.Minute
	burst       = 10  // records of one message that pass in each period
	maxMessages = 256 // that are counted apart; any others share one count
)

// repeats counts the records of each message in the current period.
type repeats struct {
	mu     sync.Mutex
	counts map[string]*count
}

type count struct {
	seen    int
	last    slog.Record
	handler handler // of the last record, for the attributes given to With
}

// admit says whether to write a record now. If not, it is kept for the summary.
func (r *repeats) admit(h handler, record slog.Record) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := record.Message
	if r.counts[key] == nil && len(r.counts) >= maxMessages {
		key = ""
	}
	c := r.counts[key]
	if c == nil {
		if r.counts == nil {
			r.counts = map[string]*count{}
		}
		c = &count{}
		r.counts[key] = c
	}
	c.seen++
	if c.seen <= burst {
		return true
	}
	c.last, c.handler = record.Clone(), h
	return false
}

// flush ends the period. It writes the last record held back of each message, with their number.
func (r *repeats) flush() {
	r.mu.Lock()
	counts := r.counts
	r.counts = nil
	r.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		if c := counts[key]; c.seen > burst {
			c.last.AddAttrs(slog.Int("repeats", c.seen-burst))
			_ = c.handler.write(context.Background(), c.last)
		}
	}
}

func (r *repeats) flushUntil(done <-chan struct{}) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			r.flush()
		case <-done:
			return
		}
	}
}
