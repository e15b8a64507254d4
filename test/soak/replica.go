package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream/detour"
	"binlogmend/test/testbed"
)

const (
	detourMark   = ".0-detour-"
	fileIsPurged = "Could not find first log file name"
)

// replica is a real server, and its way to the load balancer.
type replica struct {
	*testbed.Server
	link *link
}

// incident is harm done to the primary's binlog, over which a replica may rightly stop.
type incident struct {
	cause string
	says  []string                   // the message must hold one of these
	hits  func(binlog.Position) bool // can a replica that has read this far meet it?
	over  chan struct{}              // closed when the binlog is mended, or is as good as it gets
	cure  func(context.Context, *replica) error
	torn  bool // no archive holds the end of its file

	stopped []*replica // each may stop over it once
}

// incidents are all that have happened.
type incidents struct {
	mu   sync.Mutex
	list []*incident
}

func (s *incidents) open(i *incident) *incident {
	s.mu.Lock()
	defer s.mu.Unlock()
	i.over = make(chan struct{})
	s.list = append(s.list, i)
	return i
}

// notePurge changes what a replica may hear at a torn event: the primary no longer has that file.
func (s *incidents) notePurge() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, i := range s.list {
		if i.torn {
			i.says = append(i.says, fileIsPurged)
		}
	}
}

// explain finds the incident that makes a replica's error 1236 true, or gives nil.
func (s *incidents) explain(r *replica, status testbed.Status) *incident {
	if status.IOErrno != mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return nil
	}
	read := status.Read
	if name, ok := detour.Parse(read.File); ok {
		read = name.Start
	}
	said := func(text string) bool { return strings.Contains(status.IOError, text) }
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, i := range slices.Backward(s.list) {
		if slices.ContainsFunc(i.says, said) && i.hits(read) && !slices.Contains(i.stopped, r) {
			i.stopped = append(i.stopped, r)
			return i
		}
	}
	return nil
}

func (s *incidents) hasStopped(i *incident, r *replica) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(i.stopped, r)
}

// keep is a replica's DBA. It brings the replica back after a true stop, and fails after any other.
func (g *rig) keep(ctx context.Context, r *replica) error {
	halted := false
	for sleep(ctx, 100*time.Millisecond) {
		status, err := r.Status()
		if err != nil {
			return fmt.Errorf("%s replica: %w", r.Flavor, err)
		}
		if strings.Contains(status.Read.File, detourMark) {
			g.report.sawDetour(status.Read.File)
		}
		// A thread that is starting may still show its last error, so look twice.
		wasHalted := halted
		halted = status.Failed()
		if !halted || !wasHalted {
			continue
		}
		if err := g.revive(ctx, r, status); err != nil && ctx.Err() == nil {
			return err
		}
		halted = false
	}
	return nil
}

func (g *rig) revive(ctx context.Context, r *replica, status testbed.Status) error {
	g.log.Printf("%s replica stopped: %s", r.Flavor, status)
	if status.SQLErrno != 0 {
		return fmt.Errorf("the %s replica could not apply what it was sent: %s", r.Flavor, status)
	}
	if trait := r.trait(status); trait != "" {
		g.report.stopped(trait)
		return startSlave(ctx, r)
	}
	i := g.incidents.explain(r, status)
	if i == nil {
		return fmt.Errorf("the %s replica stopped, and no fault makes its message true: %s", r.Flavor, status)
	}
	g.report.stopped(i.cause)
	select {
	case <-i.over:
		return i.cure(ctx, r)
	case <-ctx.Done():
		return nil
	}
}

// trait names a stop that the server makes after a broken connection, with or without a proxy.
func (r *replica) trait(status testbed.Status) string {
	const relayLogWriteFailure = 1595
	if r.Flavor == testbed.MariaDB && status.IOErrno == relayLogWriteFailure {
		return "MariaDB's own 1595 after a cut inside a statement"
	}
	return ""
}

func startSlave(_ context.Context, r *replica) error { return r.Exec("START SLAVE") }

// reach waits until the replica has executed up to a position, through any stops on the way.
func (r *replica) reach(ctx context.Context, position binlog.Position) error {
	return settle(ctx, fmt.Sprintf("the %s replica to reach %s", r.Flavor, position), func() error {
		status, err := r.Status()
		if err == nil && status.Executed.Compare(position) < 0 {
			err = fmt.Errorf("it has %s", status)
		}
		return err
	})
}
