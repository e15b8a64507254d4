package proxy

import (
	"context"
	"sync"
	"time"

	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
)

// health is what the proxy last learned of the primary.
type health struct {
	mu      sync.Mutex
	primary monitor.Primary
	known   bool
}

// facts asks the primary, and logs when it comes or goes.
func (p *Proxy) facts(ctx context.Context) (*primary.Facts, error) {
	facts, err := p.setup.Primary.Facts(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	address := p.config.Load().Primary.Address
	h := &p.health
	h.mu.Lock()
	defer h.mu.Unlock()
	changed := !h.known || h.primary.Reachable != (err == nil)
	h.known, h.primary.Reachable, h.primary.Error = true, err == nil, ""
	if err != nil {
		h.primary.Error = err.Error()
		if changed {
			p.log.Error("cannot reach the primary; replicas will retry", "address", address, "cause", err)
		}
		return nil, err
	}
	h.primary.Version = facts.Variables["version"]
	if facts.Position.File != "" {
		h.primary.Position = facts.Position.String()
	}
	if changed {
		p.log.Info("the primary answers", "address", address, "version", h.primary.Version)
	}
	return facts, nil
}

// watch does the proxy's periodic work. It polls the primary only if someone can see the status.
func (p *Proxy) watch(ctx context.Context, poll bool) {
	const pollEvery = 5
	_, _ = p.facts(ctx) // so that a wrong address or password is in the log from the start
	for seconds := 1; ctx.Err() == nil; seconds++ {
		sleep(ctx, time.Second)
		p.damage.refresh()
		if poll && seconds%pollEvery == 0 {
			_, _ = p.facts(ctx)
		}
	}
}

// view shows a Proxy to the monitor.
type view struct{ *Proxy }

func (v view) Ready(ctx context.Context) error {
	_, err := v.facts(ctx)
	return err
}

func (v view) Status() monitor.Status {
	var s monitor.Status
	v.health.mu.Lock()
	s.Primary = v.health.primary
	v.health.mu.Unlock()
	s.Primary.Address = v.config.Load().Primary.Address

	dumps, bytesIn := v.setup.Primary.Usage()
	s.Totals = monitor.Totals{
		BytesIn: uint64(bytesIn), BytesOut: v.bytesOut.Load(), RefusedLogins: v.refusedLogins.Load(), Heals: v.healer.Healed(),
		DumpThreads: dumps, FeedBytes: v.feed.Size(), SpillBytes: v.setup.Judge.Storage.Spilled(),
	}
	s.Replicas, s.Totals.Stops = v.roster.snapshot()
	s.Primary.Position = furthest(s.Primary.Position, s.Replicas)
	s.BadTables, s.Totals.Repairs = v.damage.snapshot()
	return s
}

// furthest brings the primary's position, which is asked for only every few seconds, up to those of its live replicas.
func furthest(polled string, replicas []monitor.Replica) string {
	end, err := binlog.ParsePosition(polled)
	if err != nil {
		return polled
	}
	for _, r := range replicas {
		if at, err := binlog.ParsePosition(r.Position); err == nil && r.State == monitor.Live && at.SameSeries(end) && at.Compare(end) > 0 {
			end = at
		}
	}
	return end.String()
}
