package main

import (
	"fmt"
	"time"

	"binlogmend/test/forge"
)

// speed is one client catching up on each workload, by each path in turn.
func speed(o options) error {
	table("Catching up", "Workload", "Direct, MB/s", "socat", "go-mysql relay", "binlogmend", "Its CPU, ns a byte", "Its peak memory")
	for _, w := range workloads {
		if err := speedOf(w, o); err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return nil
}

func speedOf(w workload, o options) error {
	h := generate(w.write, o.size)
	primary, err := h.serve()
	if err != nil {
		return err
	}
	defer primary.Close()
	all, err := openPaths(primary.Addr)
	if err != nil {
		return err
	}
	defer all.close()
	speeds := make([]samples, len(all))
	for range o.rounds {
		for i, p := range all {
			speed, err := catchUp(p.address, h, 2*time.Second)
			if err != nil {
				return fmt.Errorf("%s: %w", p.name, err)
			}
			speeds[i] = append(speeds[i], speed)
			if err := awaitDumps(primary, 0); err != nil {
				return err
			}
		}
	}
	cost := float64(cpuTime(all.proxy().pid, "")) / float64(o.rounds*len(h.data))
	memory, err := peakMemory(all.proxy().pid)
	direct := speeds[0]
	row(w.name, direct.spread(0), speeds[1].over(direct).spread(2), speeds[2].over(direct).spread(3), speeds[3].over(direct).spread(2),
		fmt.Sprintf("%.2f", cost), memory)
	return err
}

// growth shows whether time keeps in step with size: the same bytes, cut into pieces ten times as large.
func growth(o options) error {
	table("Ten times the size", "Ten times the", "From, to", "MB/s before", "MB/s after", "Time for each byte, after over before")
	for _, c := range []struct {
		name  string
		size  int
		shape func(int) forge.Workload
	}{
		{"rows of each table in a split statement", 10_000, splitStatement},
		{"tables in a collision", 6, collision},
		{"bytes in a colliding event, in memory", 200_000, largeCollision},
		{"the same, from memory to a spill file", 2_000_000, largeCollision},
		{"the same, in spill files", 10_000_000, largeCollision},
	} {
		before, err := proxySpeed(generate(c.shape(c.size), o.size/2), o.rounds)
		if err != nil {
			return err
		}
		after, err := proxySpeed(generate(c.shape(10*c.size), o.size/2), o.rounds)
		if err != nil {
			return err
		}
		row(c.name, fmt.Sprintf("%d, %d", c.size, 10*c.size), before.spread(0), after.spread(0), before.over(after).spread(2))
	}
	return nil
}

func proxySpeed(h history, rounds int) (speeds samples, err error) {
	err = h.behindProxy(func(p path) error {
		for range rounds {
			speed, err := catchUp(p.address, h, time.Minute)
			if err != nil {
				return err
			}
			speeds = append(speeds, speed)
		}
		return nil
	})
	return speeds, err
}

// behindProxy serves the history through a new proxy while measure runs.
func (h history) behindProxy(measure func(path) error) error {
	primary, err := h.serve()
	if err != nil {
		return err
	}
	defer primary.Close()
	p, err := openProxy(primary.Addr)
	if err != nil {
		return err
	}
	defer p.close()
	return measure(p)
}
