package monitor

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	sampleTime  = 2 * time.Second
	historyTime = time.Hour
	maxSamples  = int(historyTime/sampleTime) + 1
)

// moment is one sample of what the charts show. All but the lag count from the start of the process.
type moment struct {
	time              time.Time
	lagSeconds        float64 // of the replica that is furthest behind, unless it has gone
	bytesIn, bytesOut uint64
	mended            uint64
}

func momentOf(s Status, now time.Time) moment {
	taken := moment{time: now, bytesIn: s.Totals.BytesIn, bytesOut: s.Totals.BytesOut}
	for _, r := range s.Replicas {
		if r.State != Gone && !r.Client {
			taken.lagSeconds = max(taken.lagSeconds, r.LagSeconds)
		}
	}
	for _, repairs := range s.Totals.Repairs {
		taken.mended += repairs.Count
	}
	return taken
}

// history is the last hour, kept here so that a page that has just been opened has it too.
type history struct {
	mu      sync.Mutex
	samples []moment
}

// record samples a source until ctx ends.
func (h *history) record(ctx context.Context, source Source) {
	ticker := time.NewTicker(sampleTime)
	defer ticker.Stop()
	for {
		h.add(momentOf(source.Status(), time.Now()))
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (h *history) add(taken moment) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.samples) == maxSamples {
		h.samples = slices.Delete(h.samples, 0, 1)
	}
	h.samples = append(h.samples, taken)
}

func (h *history) all() []moment {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.samples)
}
