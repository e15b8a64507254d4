package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"binlogmend/internal/monitor"
	"binlogmend/test/testbed"
)

// replicaTimeout is the replicas' slave_net_timeout: half of the stalls outlast it.
const replicaTimeout = 2 * time.Second

// rig is all that runs:
//
//	primary - link - two proxies - HAProxy - a link for each replica - replicas
type rig struct {
	primary  *testbed.Server
	uplink   *link
	proxies  []*proxy
	spill    *folder
	balancer *testbed.Balancer
	replicas []*replica
	load     load

	mode        mode
	pace        time.Duration // between the starts of two faults, on average
	victim      *proxy        // the one that this round may end; the other lives on, so that a leak adds up
	primaryTurn sync.Mutex
	incidents   incidents
	report      report
	log         *log.Logger
	closers     []func()
}

// start sets everything up. The rig must be closed even if it fails.
func (g *rig) start(ctx context.Context, flavor testbed.Flavor) error {
	if err := g.startServers(flavor); err != nil {
		return err
	}
	if err := g.startProxies(ctx); err != nil {
		return err
	}
	for _, r := range g.replicas {
		var err error
		r.link, err = newLink(g.balancer.Addr, io.Copy)
		if err != nil {
			return err
		}
		g.closers = append(g.closers, r.link.Close)
		if err := r.Follow(r.link.addr, testbed.Origin); err != nil {
			return err
		}
	}
	return nil
}

func (g *rig) startServers(flavor testbed.Flavor) error {
	flavors := []testbed.Flavor{flavor, testbed.MariaDB, testbed.MySQL57}
	if flavor == testbed.Legacy {
		flavors = append(flavors, testbed.Legacy)
	}
	servers := make([]*testbed.Server, len(flavors))
	var group errgroup.Group
	for i, f := range flavors {
		options := testbed.Options{Args: []string{fmt.Sprint("--slave-net-timeout=", replicaTimeout.Seconds())}}
		if i == 0 {
			options = testbed.Options{Binlog: true, Args: []string{"--loose-binlog-annotate-row-events=0", "--max-connect-errors=1000000"}}
		}
		group.Go(func() (err error) { servers[i], err = testbed.Launch(f, options); return err })
	}
	group.Go(func() error { _, err := testbed.Binary(); return err })
	err := group.Wait()
	for _, s := range servers {
		if s != nil {
			g.closers = append(g.closers, s.Close)
		}
	}
	if err != nil {
		return err
	}
	g.primary, g.load.primary = servers[0], servers[0]
	for _, s := range servers[1:] {
		g.replicas = append(g.replicas, &replica{Server: s})
	}
	if err := g.primary.Script(schema); err != nil {
		return err
	}
	time.Sleep(2 * time.Second) // the schema is no evidence for a statement that may have begun before its DDL ended
	return g.alterTables()
}

// imitatesBug is false with an archive, whose files could then not equal the primary's.
func (g *rig) imitatesBug() bool { return g.primary.Flavor != testbed.Legacy && g.mode == direct }

func (g *rig) hasBug() bool { return g.primary.Flavor == testbed.Legacy || g.imitatesBug() }

func (g *rig) startProxies(ctx context.Context) (err error) {
	carry := carryWithBug
	if !g.imitatesBug() {
		carry = io.Copy
	}
	g.uplink, err = newLink(g.primary.Addr, carry)
	if err != nil {
		return err
	}
	g.closers = append(g.closers, g.uplink.Close)
	g.spill, err = newFolder("16m")
	if err != nil {
		return err
	}
	g.closers = append(g.closers, g.spill.Close)
	var backends []testbed.Backend
	for _, name := range []string{"proxy1", "proxy2"} {
		p, err := g.launchProxy(name)
		if err != nil {
			return err
		}
		g.closers, g.proxies = append(g.closers, p.Close), append(g.proxies, p)
		if err := settle(ctx, name+" to be ready", func() error { return monitor.Ready(ctx, p.http) }); err != nil {
			return err
		}
		if err := settle(ctx, name+" to be idle", p.measureIdle); err != nil {
			return err
		}
		backends = append(backends, testbed.Backend{Addr: p.Addr, HTTP: p.http})
	}
	g.balancer, err = testbed.LaunchBalancer(backends[0], backends[1])
	if err == nil {
		g.closers = append(g.closers, g.balancer.Close)
	}
	return err
}

func (g *rig) Close() {
	for _, closer := range slices.Backward(g.closers) {
		closer()
	}
}

// roundLength is the number of faults between two audits.
const roundLength = 100

// run inflicts faults under load, and is nil if the proxies withstood them.
func (g *rig) run(ctx context.Context, seed uint64, count int) error {
	random := rand.New(rand.NewPCG(seed, 0))
	faults := plan(random, count, g.mode)
	began := time.Now()
	err := g.underLoad(ctx, fork(random), func(ctx context.Context) error {
		if err := g.warmUp(ctx, fork(random)); err != nil {
			return err
		}
		for i, round := range slices.Collect(slices.Chunk(faults, roundLength)) {
			g.victim = g.proxies[i%2]
			if err := g.inflict(ctx, round); err != nil {
				return err
			}
			if err := g.audit(ctx, random); err != nil {
				return fmt.Errorf("after fault %d: %w", round[len(round)-1].number, err)
			}
			g.log.Printf("audit passed after fault %d", round[len(round)-1].number)
		}
		return nil
	})
	g.report.took = time.Since(began)
	if err != nil {
		return err
	}
	return g.conclude()
}

// warmUp does what even the shortest run must: each kind of transaction, and a reconnect inside a detour.
func (g *rig) warmUp(ctx context.Context, random *rand.Rand) error {
	if err := g.load.once(random, slices.Concat(busyWork, []work{twins, large})...); err != nil || !g.hasBug() {
		return err
	}
	r := g.replicas[1]
	return until(ctx, "a reconnect inside a detour", func() (bool, error) {
		status, err := r.Status()
		if r.link.resumes.Load() > 0 || err != nil {
			return true, err
		}
		if status.Connected && strings.Contains(status.Read.File, detourMark) {
			g.report.sawDetour(status.Read.File)
			r.link.down()()
			sleep(ctx, 300*time.Millisecond)
		}
		return false, nil
	})
}

// underLoad runs work beside the writers and the replicas' keepers. The first failure ends them all.
func (g *rig) underLoad(ctx context.Context, random *rand.Rand, work func(context.Context) error) error {
	finished := errors.New("finished")
	ctx, end := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	for range writers {
		random := fork(random)
		running.Go(func() { g.load.write(ctx, random) })
	}
	running.Go(func() { g.changeSeasons(ctx, random) })
	for _, r := range g.replicas {
		running.Go(func() {
			if err := g.keep(ctx, r); err != nil {
				end(err)
			}
		})
	}
	for _, p := range g.proxies {
		running.Go(func() {
			if err := g.holdToPromise(ctx, p); err != nil {
				end(err)
			}
		})
	}
	if err := work(ctx); err != nil {
		end(err)
	}
	end(finished)
	running.Wait()
	if err := context.Cause(ctx); !errors.Is(err, finished) {
		return err
	}
	return nil
}

// changeSeasons makes the load busy and calm by turns, so that faults meet replicas both inside
// detours and outside. A calm begins with a new binlog, or lasts until the detours end by themselves.
func (g *rig) changeSeasons(ctx context.Context, random *rand.Rand) {
	for sleep(ctx, upTo(random, 8*time.Second)) {
		g.load.calm.Store(true)
		calm := upTo(random, 4*time.Second)
		if random.IntN(5) == 0 {
			calm += 5 * time.Second
		} else if g.primaryTurn.TryLock() {
			_ = g.primary.Exec("FLUSH LOGS") // a primary that fails will fail the next fault or audit
			g.primaryTurn.Unlock()
		}
		sleep(ctx, calm)
		g.load.calm.Store(false)
	}
}

// conclude fills in the report, and fails if the run has not tested what it is meant to.
func (g *rig) conclude() error {
	r := &g.report
	r.transactions, r.fullDisk = int(g.load.committed.Load()), g.spill.disk != nil
	for _, p := range g.proxies {
		if err := p.retire(); err != nil {
			return err
		}
		r.repairs.add(p.repairs)
	}
	for _, replica := range g.replicas {
		r.resumes += int(replica.link.resumes.Load())
	}
	if g.hasBug() && min(r.repairs.split, r.repairs.renumbered, r.repairs.bySchema, len(r.detours), r.resumes) == 0 {
		return fmt.Errorf("the run proves too little: it had the repairs %+v, %d detours and %d reconnects inside one",
			r.repairs, len(r.detours), r.resumes)
	}
	return nil
}

// saveEvidence copies the logs, binlogs and relay logs into a folder.
func (g *rig) saveEvidence(dir string) (err error) {
	save := func(name, text string) {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	saveServer := func(name string, s *testbed.Server) {
		save(name+".log", s.Log())
		paths, _ := filepath.Glob(filepath.Join(s.DataDir, "*-bin.[0-9]*"))
		for _, path := range paths[max(len(paths)-20, 0):] {
			if data, err := os.ReadFile(path); err == nil { // a replica removes those that it has applied
				save(name+"-"+filepath.Base(path), string(data))
			}
		}
	}
	if g.primary != nil {
		saveServer("primary", g.primary)
	}
	for _, r := range g.replicas {
		saveServer("replica-"+string(r.Flavor), r.Server)
	}
	for _, p := range g.proxies {
		save(p.name+".log", p.Log())
	}
	if g.balancer != nil {
		save("haproxy.log", g.balancer.Log())
	}
	return err
}
