// Package proxy poses as a primary to replicas, and serves each of them the
// real primary's binlog with its table ids mended.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"golang.org/x/sync/errgroup"

	"binlogmend/config"
	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary/heal"
	"binlogmend/internal/setup"
	"binlogmend/internal/stream/feed"
)

// Proxy serves the replicas of one primary. It keeps no state that they need.
type Proxy struct {
	config    atomic.Pointer[config.Config]
	log       *slog.Logger
	setup     *setup.Setup
	feed      *feed.Feed
	convoys   *feed.Convoys
	healer    *heal.Healer
	damage    *damage
	badTables *badTables
	sessions  connectionList
	roster    roster
	health    health
	witness   witnessDesk

	connections             atomic.Int64
	bytesOut, refusedLogins atomic.Uint64
}

// New checks what it can without the primary, which need not be up.
func New(cfg *config.Config, log *slog.Logger) (*Proxy, error) {
	if len(cfg.Accounts) == 0 {
		return nil, errNoAccounts
	}
	p := &Proxy{log: log, setup: setup.Open(cfg)}
	if err := p.setup.Claim(log); err != nil {
		p.setup.Close()
		return nil, err
	}
	p.config.Store(cfg)
	if p.setup.Archive != nil {
		p.roster.recall(p.setup.Archive.Sightings())
	}
	if err := p.setup.Judge.Storage.Check(); err != nil {
		log.Warn("a transaction larger than limits.memory would stop the replicas", "cause", err)
	}
	p.setup.TrustReaders()
	p.setup.Decisions.KeepProofs(log)
	p.healer = heal.New(p.setup.Primary, p.setup.Log, log)
	p.healer.SetOn(cfg.Heal)
	p.badTables = &badTables{log: log, tables: map[string]*badTable{}}
	p.damage = newDamage(log, p.badTables, p.healer.SawZero)
	p.setup.Judge.Mapped = p.badTables.mapped
	live := p.setup.Judge
	live.Observe, p.setup.Judge.Observe = p.damage.observer(true), p.damage.observer(false)
	p.feed = feed.New(p.setup.Source, live, cfg.ServerID, cfg.Limits.Feed, log)
	p.convoys = feed.NewConvoys(p.setup.Source, p.setup.Judge, cfg.Limits.Feed)
	return p, nil
}

var errNoAccounts = errors.New("accounts: no replica could log in: add an account with a user and a password")

// Serve accepts replicas until ctx ends, and returns when each has been left
// between transactions. If http is not nil, it serves health, metrics and status
// there. It closes both listeners, and may be called once.
func (p *Proxy) Serve(ctx context.Context, replicas, http net.Listener) error {
	defer p.setup.Close()
	defer p.witness.hangUp()
	defer p.feed.Wait()
	defer p.convoys.Wait()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return p.accept(ctx, replicas) })
	group.Go(func() error { p.healer.Run(ctx); return nil })
	group.Go(func() error { p.poll(ctx, http != nil); return nil })
	group.Go(func() error { p.watch(ctx); return nil })
	group.Go(func() error { p.watchPausedWitness(ctx); return nil })
	group.Go(func() error { p.runArchive(ctx); return nil })
	if http != nil {
		group.Go(func() error { return monitor.Serve(ctx, http, view{p}, p.log) })
	}
	return group.Wait()
}

func (p *Proxy) accept(ctx context.Context, listener net.Listener) error {
	var sessions sync.WaitGroup
	defer sessions.Wait()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for {
		socket, err := listener.Accept()
		switch limit := p.config.Load().Limits.Connections; {
		case err != nil && ctx.Err() != nil:
			return nil
		case err != nil: // out of descriptors, say
			p.log.Error("cannot accept a connection", "cause", err)
			if errors.Is(err, net.ErrClosed) {
				return err
			}
			sleep(ctx, 100*time.Millisecond)
		case p.connections.Load() >= int64(limit):
			p.refusedLogins.Add(1)
			p.log.Warn("refused a connection: raise limits.connections", "address", socket.RemoteAddr().String(), "limit", limit)
			wire.Refuse(socket, mysql.ER_CON_COUNT_ERROR, fmt.Sprintf("Too many connections: binlogmend's limits.connections is %d", limit))
			_ = socket.Close()
		default:
			p.connections.Add(1)
			sessions.Go(func() {
				defer p.connections.Add(-1)
				p.serve(ctx, socket)
			})
		}
	}
}

// Reload takes over a config without dropping a replica. Connected replicas
// keep their logins. What only a restart can change is logged and left as it was.
func (p *Proxy) Reload(cfg *config.Config) error {
	if len(cfg.Accounts) == 0 {
		return errNoAccounts
	}
	old, next := p.config.Load(), *cfg
	var fixed []string
	keep(&fixed, "listen", &next.Listen, old.Listen)
	keep(&fixed, "http.listen", &next.HTTPListen, old.HTTPListen)
	keep(&fixed, "data_dir", &next.DataDir, old.DataDir)
	if (next.Archive == nil) != (old.Archive == nil) {
		fixed, next.Archive = append(fixed, "archive"), old.Archive
	}
	keep(&fixed, "spill_dir", &next.SpillDir, old.SpillDir)
	keep(&fixed, "limits.event", &next.Limits.Event, old.Limits.Event)
	keep(&fixed, "limits.memory", &next.Limits.Memory, old.Limits.Memory)
	keep(&fixed, "limits.feed", &next.Limits.Feed, old.Limits.Feed)
	keep(&fixed, "limits.spill", &next.Limits.Spill, old.Limits.Spill)
	if keep(&fixed, "primary.address", &next.Primary.Address, old.Primary.Address) {
		next.Primary = old.Primary // the new login is the other server's
	}
	if len(fixed) > 0 {
		p.log.Warn("these keys change only with a restart", "keys", fixed)
	}
	p.config.Store(&next)
	p.setup.Reload(&next)
	p.healer.SetOn(next.Heal)
	p.feed.Expire()
	p.convoys.Expire()
	return nil
}

// keep puts an old value back, and notes the key if it had changed.
func keep[T comparable](changed *[]string, key string, value *T, old T) bool {
	if *value == old {
		return false
	}
	*changed, *value = append(*changed, key), old
	return true
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
