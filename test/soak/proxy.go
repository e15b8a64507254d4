package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"binlogmend/test/testbed"
)

// proxy is one of the two copies, over all its processes.
type proxy struct {
	*testbed.Proxy
	name, http string
	archive    *folder // nil with no archive
	idle       usage   // before any replica came

	watched sync.Mutex // held during each look at its status, which takes goroutines and descriptors
	turn    sync.Mutex // held while it is down
	repairs repairs    // of the processes that have ended
}

// repairs counts statements, each time that a proxy read one.
type repairs struct{ split, renumbered, bySchema int }

func (r *repairs) add(more repairs) {
	*r = repairs{r.split + more.split, r.renumbered + more.renumbered, r.bySchema + more.bySchema}
}

// usage is what a process must give back.
type usage struct{ goroutines, descriptors int }

func (g *rig) launchProxy(name string) (p *proxy, err error) {
	p = &proxy{name: name, http: testbed.FreeAddress()}
	extra := fmt.Sprintf("http: {listen: '%s'}\nspill_dir: %s\nlimits: {memory: 1KiB, feed: 1MiB}\n", p.http, g.spill.path)
	if g.mode == archiving {
		dataDir, err := g.makeDataDir(p)
		if err != nil {
			return nil, err
		}
		extra += "data_dir: " + dataDir + "\n"
	}
	p.Proxy, err = testbed.LaunchProxy(testbed.ProxyOptions{Primary: g.uplink.addr, Extra: extra})
	return p, err
}

// idleDumps is the number that it holds with no replica.
func (p *proxy) idleDumps() int {
	if p.archive != nil {
		return 1
	}
	return 0
}

// metrics holds the value of each series, by its text.
type metrics map[string]float64

func (p *proxy) scrape() (metrics, error) {
	client := http.Client{Timeout: testbed.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + p.http + "/metrics")
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.name, err)
	}
	defer func() { _ = response.Body.Close() }()
	page, err := io.ReadAll(response.Body)
	m := metrics{}
	for line := range strings.Lines(string(page)) {
		if space := strings.LastIndexByte(line, ' '); space > 0 && line[0] != '#' {
			m[line[:space]], _ = strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
		}
	}
	if m["go_goroutines"] == 0 {
		err = errors.Join(err, fmt.Errorf("%s: /metrics answers %s, without go_goroutines", p.name, response.Status))
	}
	return m, err
}

// sum adds up the series of one of binlogmend's metrics that have a label.
func (m metrics) sum(name, label string) (total int) {
	for series, value := range m {
		if family, labels, _ := strings.Cut(series, "{"); family == "binlogmend_"+name && strings.Contains(labels, label) {
			total += int(value)
		}
	}
	return total
}

// retire keeps the counts of a process that is about to end.
func (p *proxy) retire() error {
	m, err := p.scrape()
	count := func(label string) int { return m.sum("repairs_total", label) }
	p.repairs.add(repairs{count(`kind="split"`), count(`kind="renumber"`), count(`evidence="schema"`)})
	return err
}

// usage fails if the process still holds a dump or a spill file.
func (p *proxy) usage() (usage, error) {
	descriptors, inStore, err := p.descriptors()
	if err != nil {
		return usage{}, err
	}
	m, err := p.scrape()
	for name, want := range map[string]int{"dump_threads": p.idleDumps(), "spill_bytes": 0, "feed_bytes": 0} {
		if n := m.sum(name, ""); n != want {
			err = errors.Join(err, fmt.Errorf("%s has binlogmend_%s %d", p.name, name, n))
		}
	}
	now := usage{int(m["go_goroutines"]), descriptors}
	// The store of decisions is opened at the first, and stays open with one goroutine and a few connections.
	const mostInStore = 9
	if inStore > 0 {
		now.goroutines--
		now.descriptors -= min(inStore, mostInStore)
	}
	return now, err
}

// descriptors counts all, and those among them that lead to the store of decisions.
func (p *proxy) descriptors() (all, inStore int, err error) {
	dir := fmt.Sprintf("/proc/%d/fd/", p.PID())
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		target, _ := os.Readlink(dir + entry.Name()) // it may have been closed meanwhile
		if strings.Contains(target, "/decisions.db") {
			inStore++
		}
	}
	return len(entries), inStore, err
}

// steadyUsage is the lower quartile of some looks. A scrape counts a varying number of its own goroutines, and a
// health check may be under way. The least of the looks would be a rare value, which a later look seldom meets.
func (p *proxy) steadyUsage() (usage, error) {
	const looks = 40
	p.watched.Lock()
	defer p.watched.Unlock()
	var goroutines, descriptors []int
	for range looks {
		now, err := p.usage()
		if err != nil {
			return now, err
		}
		goroutines, descriptors = append(goroutines, now.goroutines), append(descriptors, now.descriptors)
	}
	slices.Sort(goroutines)
	slices.Sort(descriptors)
	return usage{goroutines[looks/4], descriptors[looks/4]}, nil
}

func (p *proxy) measureIdle() (err error) {
	p.idle, err = p.steadyUsage()
	return err
}

// leak is nil if the process is as it was before any replica came.
func (p *proxy) leak() error {
	now, err := p.steadyUsage()
	if now.goroutines > p.idle.goroutines {
		err = errors.Join(err, fmt.Errorf("%s has %d goroutines, and began with %d", p.name, now.goroutines, p.idle.goroutines))
	}
	if now.descriptors > p.idle.descriptors {
		err = errors.Join(err, fmt.Errorf("%s has %d descriptors, and began with %d", p.name, now.descriptors, p.idle.descriptors))
	}
	return err
}

// mishap is nil unless a process has raced or panicked.
func (p *proxy) mishap() error {
	log := p.Log()
	for _, sign := range []string{"DATA RACE", "\ngoroutine ", "internal error"} {
		if at := strings.Index(log, sign); at >= 0 {
			return fmt.Errorf("%s logged: %.2000s", p.name, log[max(at-200, 0):])
		}
	}
	return nil
}
