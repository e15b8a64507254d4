package proxy

import (
	"context"
	"sync"
	"time"

	"binlogmend/internal/monitor"
	"binlogmend/internal/primary"
	"binlogmend/internal/stop"
)

const (
	pollTime   = 2 * time.Second
	silentTime = 4 * time.Second // after which a question with no answer makes the primary count as away
)

// health is what the proxy last learned of the primary.
type health struct {
	mu       sync.Mutex
	primary  monitor.Primary
	known    bool
	answered time.Time // or when it was first asked
	polled   time.Time // when the poll that is under way began
	ends     timeline
}

// askPrimary also logs when the primary comes or goes.
func (p *Proxy) askPrimary(ctx context.Context) (*primary.Facts, error) {
	facts, err := p.setup.Primary.Facts(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	changed := p.health.note(facts, err)
	address := p.config.Load().Primary.Address
	switch {
	case changed && err != nil:
		p.log.Error("cannot reach the primary; replicas will retry", "address", address, "cause", err)
	case changed:
		p.log.Info("the primary answers", "address", address, "version", facts.Variables["version"])
	}
	return facts, err
}

// note reports whether the primary has come or gone.
func (h *health) note(facts *primary.Facts, err error) (changed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	grewAt := time.Now()
	if h.known && !h.primary.Reachable { // at any time since, and a replica's lag must not start again from 0
		grewAt = h.answered
	}
	if !h.known || err == nil {
		h.answered = time.Now()
	}
	changed = !h.known || h.primary.Reachable != (err == nil)
	h.known, h.primary.Reachable = true, err == nil
	if err != nil {
		h.primary.Error = err.Error()
		return changed
	}
	h.primary.Error, h.primary.Version = "", facts.Variables["version"]
	if facts.Position.File != "" {
		h.primary.Position = facts.Position.String()
		h.ends = h.ends.add(facts.Position, grewAt)
	}
	return changed
}

func (h *health) setPolled(since time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.polled = since
}

// poll follows the end of the primary's binlog, while there is a replica or a status to show it for.
func (p *Proxy) poll(ctx context.Context, hasStatus bool) {
	for first := true; ctx.Err() == nil; first = false { // the first puts a wrong address or password in the log
		if first || hasStatus || p.connections.Load() > 0 {
			p.health.setPolled(time.Now())
			_, _ = p.askPrimary(ctx)
			p.health.setPolled(time.Time{})
		}
		sleep(ctx, pollTime)
	}
}

func (h *health) status() monitor.Primary {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.primary
}

// outlook counts the time for which the primary has been away as lag: nobody knows what it has logged since.
func (h *health) outlook(now time.Time) outlook {
	h.mu.Lock()
	defer h.mu.Unlock()
	o := outlook{now: now, ends: h.ends}
	if h.known && !h.primary.Reachable {
		o.primary = stop.Wait{Cause: stop.ForPrimary, Detail: "the primary is away: " + h.primary.Error, Since: h.answered}
	} else if !h.polled.IsZero() && now.Sub(h.polled) >= silentTime {
		o.primary = stop.Wait{Cause: stop.ForPrimary, Detail: "the primary does not answer", Since: h.polled}
	}
	return o
}
