package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// action causes a fault, and returns when it has taken effect and its cause is gone.
type action func(context.Context, *rig, *rand.Rand) error

// kind is a kind of fault.
type kind struct {
	name   string
	weight int
	act    action
	slow   bool // left out of the opening round; it runs alone, so that no other fault ends a replica's wait
	only   mode // zero if it suits both
}

// mode says whether the proxies keep an archive. One that does rightly hides harm to the primary's files.
type mode int

const (
	direct mode = iota + 1
	archiving
)

func (k *kind) suits(m mode) bool { return k.only == 0 || k.only == m }

var kinds = []kind{
	{name: "cut between replica and proxy", weight: 300, act: onReplicaLink(cut)},
	{name: "cut between proxy and primary", weight: 220, act: onPrimaryLink(cut)},
	{name: "stall between replica and proxy", weight: 70, act: onReplicaLink(stall(0, 2*replicaTimeout))},
	{name: "stall between proxy and primary", weight: 40, act: onPrimaryLink(stall(0, 3*time.Second))},
	{name: "stall of 25 s between proxy and primary", weight: 3, act: mustStall(watched(onPrimaryLink(stall(25*time.Second, 0)))), slow: true},
	{name: "kill -9 of a proxy", weight: 160, act: endProxy(func(p *proxy) error { p.Kill(); return nil })},
	{name: "SIGTERM to a proxy", weight: 40, act: endProxy((*proxy).Stop)},
	{name: "KILL of the dumps on the primary", weight: 20, act: alone(killDumps)},
	{name: "restart of the primary", weight: 25, act: alone(restartPrimary)},
	{name: "crash of the primary", weight: 12, act: alone(crashPrimary(asItFalls))},
	{name: "crash that leaves an unfinished transaction", weight: 12, act: alone(crashPrimary(wholeEvents))},
	{name: "crash that leaves half an event", weight: 8, act: withoutTwins(crashPrimary(halfAnEvent))},
	{name: "full spill folder", weight: 30, act: alone(fillSpillFolder)},
	{name: "frozen primary", weight: 20, act: lasting(0, 2*time.Second, freeze)},
	{name: "frozen primary, for 13 s", weight: 5, act: mustStall(watched(lasting(pastThePromise, 0, freeze))), slow: true},
	{name: "primary at max_connections", weight: 20, act: lasting(0, 2*time.Second, fillConnections)},
	{name: "primary at max_connections, for 13 s", weight: 5, act: watched(lasting(pastThePromise, 0, fillConnections)), slow: true},
	{name: "FLUSH behind a lock", weight: 20, act: lasting(0, 2*time.Second, lockTables)},
	{name: "FLUSH behind a lock, for 13 s", weight: 5, act: watched(lasting(pastThePromise, 0, lockTables)), slow: true},
	{name: "full disk under an archive", weight: 30, act: alone(fillArchiveDisk), only: archiving},
	{name: "purge of archived binlogs", weight: 30, act: alone(purgeArchived), only: archiving},
	{name: "purged binlogs", weight: 20, act: withoutTwins(purgeBinlogs), only: direct},
	{name: "corrupt event length", weight: 10, act: withoutTwins(corruptEvent(badLength)), only: direct},
	{name: "corrupt log_pos", weight: 10, act: withoutTwins(corruptEvent(badPosition)), only: direct},
	{name: "corrupt table id", weight: 10, act: withoutTwins(corruptEvent(badTableID)), only: direct},
	{name: "corrupt row", weight: 10, act: withoutTwins(corruptEvent(badRow)), only: direct},
}

// fault is one entry of the plan.
type fault struct {
	*kind
	number int
	seed   uint64
}

// opening is one of each kind that is quick.
func opening(m mode) (list []*kind) {
	for i := range kinds {
		if !kinds[i].slow && kinds[i].suits(m) {
			list = append(list, &kinds[i])
		}
	}
	return list
}

// plan begins with the opening kinds in a random order, and goes on by weight.
func plan(random *rand.Rand, count int, m mode) []fault {
	var lottery []*kind
	for i := range kinds {
		if kinds[i].suits(m) {
			lottery = append(lottery, slices.Repeat([]*kind{&kinds[i]}, kinds[i].weight)...)
		}
	}
	order := opening(m)
	random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	faults := make([]fault, count)
	for i := range faults {
		if i == len(order) {
			order = append(order, pick(random, lottery))
		}
		faults[i] = fault{order[i], i + 1, random.Uint64()}
	}
	return faults
}

const faultsInFlight = 4

// inflict starts the faults in order, and waits for them all.
func (g *rig) inflict(ctx context.Context, faults []fault) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(faultsInFlight)
	var company sync.RWMutex
	for _, f := range faults {
		random := rand.New(rand.NewPCG(f.seed, 0))
		if !sleep(ctx, upTo(random, 2*g.pace)) {
			break
		}
		group.Go(func() error {
			turn := company.RLocker()
			if f.slow {
				turn = &company
			}
			turn.Lock()
			defer turn.Unlock()
			g.log.Printf("fault %d begins: %s", f.number, f.name)
			if err := f.act(ctx, g, random); err != nil {
				return fmt.Errorf("fault %d, %s: %w", f.number, f.name, err)
			}
			g.log.Printf("fault %d is over", f.number)
			g.report.inflicted(f.name)
			return nil
		})
	}
	return group.Wait()
}

func alone(act action) action {
	return func(ctx context.Context, g *rig, random *rand.Rand) error {
		g.primaryTurn.Lock()
		defer g.primaryTurn.Unlock()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return act(ctx, g, random)
	}
}

type linkAction func(context.Context, *link, *rand.Rand) error

func onReplicaLink(act linkAction) action {
	return func(ctx context.Context, g *rig, random *rand.Rand) error {
		return act(ctx, pick(random, g.replicas).link, random)
	}
}

func onPrimaryLink(act linkAction) action {
	return func(ctx context.Context, g *rig, random *rand.Rand) error { return act(ctx, g.uplink, random) }
}

// cut breaks a connection at a random byte. One time in four it also breaks the next, in its login or soon after.
func cut(ctx context.Context, l *link, random *rand.Rand) error {
	if err := l.cutAfter(ctx, 1+random.IntN(8<<10)); err != nil || random.IntN(4) > 0 {
		return err
	}
	return l.cutAfter(ctx, 1+random.IntN(1500))
}

func stall(least, more time.Duration) linkAction {
	return func(ctx context.Context, l *link, random *rand.Rand) error {
		d := least + upTo(random, more)
		err := until(ctx, "a connection to stall", func() (bool, error) { return l.stall(d) > 0, nil })
		sleep(ctx, d)
		return err
	}
}

// endProxy ends a proxy while it serves a replica, and starts it again.
func endProxy(end func(*proxy) error) action {
	return func(ctx context.Context, g *rig, random *rand.Rand) error {
		p := g.victim
		p.turn.Lock()
		defer p.turn.Unlock()
		if err := g.steerTo(ctx, p, fork(random)); err != nil {
			return err
		}
		sleep(ctx, upTo(random, 200*time.Millisecond))
		if err := p.retire(); err != nil {
			return err
		}
		if err := end(p); err != nil {
			return err
		}
		sleep(ctx, upTo(random, g.pace))
		return p.Start()
	}
}

// steerTo makes replicas reconnect until the balancer has given one to the proxy.
func (g *rig) steerTo(ctx context.Context, p *proxy, random *rand.Rand) error {
	var next time.Time
	return until(ctx, "a replica to use "+p.name, func() (bool, error) {
		m, err := p.scrape()
		if err != nil || m.sum("replicas", `"live"`)+m.sum("replicas", `"catching up"`) > 0 {
			return true, err
		}
		if time.Now().After(next) {
			pick(random, g.replicas).link.down()()
			next = time.Now().Add(1500 * time.Millisecond)
		}
		sleep(ctx, 100*time.Millisecond)
		return false, nil
	})
}
