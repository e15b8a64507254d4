package proxy

import (
	"context"
	"time"

	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
)

func (p *Proxy) outlook() outlook {
	o := p.health.outlook(time.Now())
	o.feed, _ = p.feed.Waiting()
	return o
}

// watch does the periodic work that never waits for the primary.
func (p *Proxy) watch(ctx context.Context) {
	for ctx.Err() == nil {
		sleep(ctx, time.Second)
		p.damage.refresh()
		p.roster.expire(time.Now())
		p.logWaits()
	}
}

func (p *Proxy) logWaits() {
	outlook := p.outlook()
	for _, entry := range p.roster.present() {
		r := outlook.describe(entry.progress())
		if !entry.dueForLog(stop.Cause(r.Waiting), outlook.now) {
			continue
		}
		log := p.log.With("replica", r.Address, "server_id", r.ServerID, "at", r.Position, "lag_seconds", int64(r.LagSeconds))
		if r.Waiting == "" {
			log.Info("a replica waits no longer")
		} else {
			// The word is in the message, so that the log does not take another cause for a repeat.
			log.Warn("a replica is sent nothing ("+r.Waiting+")", "cause", r.Cause)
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
	cfg, outlook := v.config.Load(), v.outlook()
	s := monitor.Status{Primary: v.health.status(), BadTables: v.badTables.list(), Rules: v.damage.ruleUses(v.setup.Rules())}
	for _, entry := range v.roster.all() {
		s.Replicas = append(s.Replicas, outlook.describe(entry.progress()))
	}
	s.Primary.Address, s.Primary.Position = cfg.Primary.Address, furthest(s.Primary.Position, s.Replicas)

	dumps, bytesIn := v.setup.Primary.Usage()
	s.Totals = monitor.Totals{
		BytesIn: uint64(bytesIn), BytesOut: v.bytesOut.Load(), RefusedLogins: v.refusedLogins.Load(), Heals: v.healer.Healed(), FailedHeals: v.healer.Failed(),
		DumpThreads: dumps, FeedBytes: v.feed.Size(), SpillBytes: v.setup.Judge.Storage.Spilled(), Repairs: v.damage.counts(),
	}
	s.Stops, s.Totals.Stops = v.roster.history()
	s.Witness = v.witnessStatus()
	s.Decisions, s.Config = v.countDecisions(), cfg.Path
	s.Archive = v.archiveStatus()
	return s
}

func (v view) countDecisions() map[string]uint64 {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	counts, err := v.setup.Decisions.Counts(ctx)
	if err != nil {
		v.log.Warn("cannot count the decisions", "cause", err)
	}
	return counts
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
