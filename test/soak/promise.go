package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/binlog"
)

// promiseTime is that within which a replica that is sent nothing must show its lag and the cause.
const promiseTime = 10 * time.Second

// standstill is a replica's connection at one position.
type standstill struct {
	address, position string
	connected         time.Time
}

// stalls knows since when each standstill has been short of the primary's end.
type stalls map[standstill]time.Time

// overdue takes a status, with the end that the binlog had before that
// was asked for, and gives the replicas that must by now show why they wait.
func (s *stalls) overdue(status monitor.Status, end binlog.Position, now time.Time) (replicas []monitor.Replica) {
	still := stalls{}
	for _, r := range status.Replicas {
		at, err := binlog.ParsePosition(r.Position)
		if err != nil || at.Compare(end) >= 0 || r.State != monitor.Live && r.State != monitor.CatchingUp {
			continue
		}
		key := standstill{r.Address, r.Position, r.Since.UTC()}
		since, known := (*s)[key]
		if !known {
			since = now
		}
		still[key] = since
		if now.Sub(since) > promiseTime {
			replicas = append(replicas, r)
		}
	}
	*s = still
	return replicas
}

// unexplained is nil if status, metrics and log all show a replica's wait.
func unexplained(r monitor.Replica, m metrics, log string) error {
	id := fmt.Sprintf(`server_id="%d"`, r.ServerID)
	switch {
	case r.LagSeconds == 0 || r.Waiting == "" || r.Cause == "":
		return fmt.Errorf("its status is %+v", r)
	case m.sum("replica_lag_seconds", id) == 0 || m.sum("replica_waiting", id) == 0:
		return fmt.Errorf("the metrics show no lag or no cause for %s", id)
	case !strings.Contains(log, "a replica is sent nothing"):
		return fmt.Errorf("the log is silent about %s", id)
	}
	return nil
}

// holdToPromise fails when a proxy is silently stalled. It takes the primary's end from its disk, which never freezes.
func (g *rig) holdToPromise(ctx context.Context, p *proxy) error {
	var seen stalls
	for sleep(ctx, 250*time.Millisecond) {
		p.watched.Lock()
		err := g.lookForStalls(ctx, p, &seen)
		p.watched.Unlock()
		if err != nil {
			return fmt.Errorf("%s has sent a replica nothing for %s, and %w", p.name, promiseTime, err)
		}
	}
	return nil
}

func (g *rig) lookForStalls(ctx context.Context, p *proxy, seen *stalls) error {
	end, now := g.endOnDisk(), time.Now()
	m, _ := p.scrape() // before the status: a wait that is in that has not ended before this
	status, err := monitor.Fetch(ctx, p.http)
	if err != nil || len(m) == 0 {
		return nil // a proxy that is down serves no replica
	}
	for _, r := range seen.overdue(status, end, now) {
		if err := unexplained(r, m, p.Log()); err != nil && !g.movesOn(ctx, p, r) {
			return err
		}
		g.report.sawWait(r)
	}
	return nil
}

// movesOn is true of a replica that was caught between the end of its wait and its next event.
func (g *rig) movesOn(ctx context.Context, p *proxy, r monitor.Replica) bool {
	sleep(ctx, time.Second)
	status, _ := monitor.Fetch(ctx, p.http) // with none, the replica has left
	for _, now := range status.Replicas {
		if now.Address == r.Address && now.Position == r.Position && now.State == r.State {
			return false
		}
	}
	return true
}

// endOnDisk is zero while the files are being swapped.
func (g *rig) endOnDisk() binlog.Position {
	paths := binlogPaths(g.primary)
	if len(paths) == 0 {
		return binlog.Position{}
	}
	info, err := os.Stat(paths[len(paths)-1])
	if err != nil {
		return binlog.Position{}
	}
	return binlog.Position{File: filepath.Base(paths[len(paths)-1]), Offset: uint64(info.Size())}
}
