package main

import (
	"fmt"
	"slices"
	"strconv"
)

// replicas measures what caught-up replicas cost the primary.
func replicas(o options) error {
	table("Caught-up replicas at 1,000 commits a second", "Replicas",
		"Dump threads", "Primary's CPU but for the writer, µs a commit", "Proxy's peak memory")
	return withLivePrimary(func(primary *livePrimary) error {
		for _, crowd := range []crowd{
			{replicas: 2, direct: true}, {replicas: 16, direct: true}, {replicas: 1}, {replicas: 16}, {replicas: 200}, {replicas: 200, frozen: 1},
			{replicas: 16, archive: true}, {replicas: 200, archive: true},
		} {
			if err := crowd.measure(primary, o); err != nil {
				return fmt.Errorf("%s: %w", crowd, err)
			}
		}
		return nil
	})
}

type crowd struct {
	replicas, frozen int
	direct, archive  bool
}

// rowSize is large where a replica is frozen, so that it falls out of its socket's buffers and the window.
func (c crowd) rowSize() int { return 20 + c.frozen*1980 }

func (c crowd) String() string {
	switch {
	case c.direct:
		return fmt.Sprintf("%d direct", c.replicas)
	case c.archive:
		return fmt.Sprintf("%d behind binlogmend with its archive", c.replicas)
	case c.frozen > 0:
		return fmt.Sprintf("%d behind binlogmend, %d frozen, rows of %d bytes", c.replicas, c.frozen, c.rowSize())
	}
	return fmt.Sprintf("%d behind binlogmend", c.replicas)
}

func (c crowd) open(primary string) (path, error) {
	switch {
	case c.direct:
		return path{address: primary, close: func() {}}, nil
	case c.archive:
		a, err := openArchived(primary)
		return a.path, err
	}
	return openProxy(primary)
}

func (c crowd) measure(primary *livePrimary, o options) error {
	way, err := c.open(primary.Addr)
	if err != nil {
		return err
	}
	defer way.close()
	clients, err := primary.attach(slices.Repeat([]string{way.address}, c.replicas), way.dumps)
	if err != nil {
		return err
	}
	defer detach(clients)
	var cost samples
	threads := 0
	for range min(o.rounds, 3) {
		before := cpuTime(primary.PID(), primary.thread)
		if _, _, err := primary.commit(o.commits(), c.rowSize(), clients[c.frozen:]); err != nil {
			return err
		}
		cost = append(cost, float64((cpuTime(primary.PID(), primary.thread)-before).Microseconds())/float64(o.commits()))
		n, err := dumpThreads(primary.Server)
		if err != nil {
			return err
		}
		threads = max(threads, n)
	}
	memory := ""
	if !c.direct {
		memory, err = peakMemory(way.pid)
	}
	row(c.String(), strconv.Itoa(threads), cost.spread(0), memory)
	return err
}
