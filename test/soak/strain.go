package main

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/wire"
	"binlogmend/test/testbed"
)

// The faults in this file leave the primary running, but of little use for a while.

// strain begins a fault that is to last so long, and gives what ends it.
type strain func(context.Context, *rig, *rand.Rand, time.Duration) (relieve func() error, err error)

// pastThePromise is long enough for a replica that is sent nothing to have to show it.
const pastThePromise = promiseTime + 3*time.Second

func lasting(least, more time.Duration, begin strain) action {
	return alone(func(ctx context.Context, g *rig, random *rand.Rand) error {
		d := least + upTo(random, more)
		relieve, err := begin(ctx, g, random, d)
		if err != nil {
			return err
		}
		sleep(ctx, d)
		return relieve()
	})
}

// watched attaches a reader straight to each proxy for the time of a fault. The balancer
// takes its replicas from a proxy that has lost the primary, before they have waited for long.
func watched(act action) action {
	return func(ctx context.Context, g *rig, random *rand.Rand) error {
		if err := g.catchUp(ctx, random); err != nil {
			return err
		}
		for _, p := range g.proxies {
			detach, err := g.attachReader(ctx, p)
			if err != nil {
				return err
			}
			defer detach()
		}
		return act(ctx, g, random)
	}
}

// attachReader returns once the reader is live.
func (g *rig) attachReader(ctx context.Context, p *proxy) (detach func(), err error) {
	const serverID = 9000
	end, err := g.primary.Position()
	if err != nil {
		return nil, err
	}
	var client *wire.Client
	err = settle(ctx, "a login to "+p.name, func() (err error) {
		client, err = wire.Dial(ctx, wire.Target{Address: p.Addr, User: testbed.User, Password: testbed.Password})
		return err
	})
	if err != nil {
		return nil, err
	}
	var reading sync.WaitGroup
	detach = func() { client.Close(); reading.Wait() }
	events, err := client.Dump(wire.DumpRequest{From: end, ServerID: serverID})
	if err == nil {
		reading.Go(func() { _, _ = io.Copy(io.Discard, events) })
		err = until(ctx, "a live reader at "+p.name, func() (bool, error) {
			status, err := monitor.Fetch(ctx, p.http)
			return slices.ContainsFunc(status.Replicas, func(r monitor.Replica) bool { return r.ServerID == serverID && r.State == monitor.Live }), err
		})
	}
	if err != nil {
		detach()
	}
	return detach, err
}

// mustStall fails if a fault has not put the promise to the test.
func mustStall(act action) action {
	return func(ctx context.Context, g *rig, random *rand.Rand) error {
		before := g.report.waitsSeen()
		if err := act(ctx, g, random); err != nil || ctx.Err() != nil || g.report.waitsSeen() > before {
			return err
		}
		return errors.New("it proves too little: no replica was seen to wait")
	}
}

// freeze stops the primary just after it has logged more than the proxies have read.
func freeze(_ context.Context, g *rig, random *rand.Rand, d time.Duration) (func() error, error) {
	process, err := os.FindProcess(g.primary.PID())
	if err != nil {
		return nil, err
	}
	g.uplink.stall(d)
	if err := g.load.once(random, twins); err != nil {
		return nil, err
	}
	return func() error { return process.Signal(thawSignal) }, process.Signal(freezeSignal)
}

// fillConnections leaves no room for a login, and logs twins in a new file, for which the proxies need one.
func fillConnections(_ context.Context, g *rig, random *rand.Rand, _ time.Duration) (relieve func() error, err error) {
	var sessions []*testbed.Session
	relieve = func() error {
		for _, s := range sessions {
			s.Close()
		}
		return g.primary.Exec("SET GLOBAL max_connections = 151")
	}
	for err = g.primary.Exec("FLUSH LOGS"); err == nil && len(sessions) < 20; {
		var s *testbed.Session
		s, err = g.primary.Session()
		if err == nil {
			sessions = append(sessions, s)
		}
	}
	if err == nil {
		err = g.primary.Exec("SET GLOBAL max_connections = 10")
	}
	if err == nil {
		err = g.load.commit(sessions[0], twins, random)
	}
	if err == nil {
		err = g.mustBeFull()
	}
	if err != nil {
		return nil, errors.Join(err, relieve())
	}
	return relieve, nil
}

func (g *rig) mustBeFull() error {
	s, err := testbed.Dial(g.primary.Addr, testbed.User, testbed.Password)
	if testbed.ErrorCode(err) == mysql.ER_CON_COUNT_ERROR {
		return nil
	}
	if err == nil {
		s.Close()
	}
	return errors.Join(errors.New("the primary is not full"), err)
}

// lockTables logs twins in a new file, and holds up questions about their trigger's table: a FLUSH waits behind a lock.
func lockTables(_ context.Context, g *rig, random *rand.Rand, _ time.Duration) (func() error, error) {
	holder, err := g.primary.Session()
	if err != nil {
		return nil, err
	}
	flusher, err := g.primary.Session()
	if err != nil {
		holder.Close()
		return nil, err
	}
	flushed := make(chan error, 1)
	defer g.load.pause()() // so that the lock is had at once
	g.uplink.stall(200 * time.Millisecond)
	err = errors.Join(g.primary.Exec("FLUSH LOGS"), g.load.once(random, twins), holder.Exec("LOCK TABLES shop.payments READ"))
	go func() { flushed <- flusher.Exec("FLUSH LOCAL TABLES shop.payments") }()
	relieve := func() error {
		defer flusher.Close()
		holder.Close()
		return <-flushed
	}
	if err != nil {
		return nil, errors.Join(err, relieve())
	}
	return relieve, nil
}
