package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/testbed"
)

// The faults in this file need the primary to themselves.

// startPrimary also brings the bug back, which lasts only while a table is open.
func (g *rig) startPrimary() error {
	if err := g.primary.Start(); err != nil {
		return err
	}
	return g.alterTables()
}

func (g *rig) alterTables() error {
	if g.primary.Flavor != testbed.Legacy {
		return nil
	}
	defer g.load.pause()() // or the ALTER could wait for a transaction that waits for it
	for _, table := range alteredTables {
		if err := g.primary.Exec(fmt.Sprintf("ALTER TABLE shop.%s COMMENT '%d'", table, g.load.newIDs(1))); err != nil {
			return err
		}
	}
	return nil
}

func restartPrimary(_ context.Context, g *rig, _ *rand.Rand) error {
	if err := g.primary.Stop(); err != nil {
		return err
	}
	return g.startPrimary()
}

// remains is what a crash leaves at the end of the binlog. A kill seldom falls
// into the moment when a transaction is written, so the soak writes that part itself.
type remains int

const (
	asItFalls remains = iota
	wholeEvents
	halfAnEvent
)

func crashPrimary(leaves remains) action {
	return func(_ context.Context, g *rig, random *rand.Rand) error {
		if err := g.load.once(random, pick(random, busyWork)); err != nil {
			return err
		}
		g.primary.Kill()
		paths := binlogPaths(g.primary)
		f, err := readLogFile(paths[len(paths)-1])
		if err != nil {
			return err
		}
		if leaves != asItFalls && f.whole == f.size {
			events := unfinished(g.primary.ID, f.size)
			f.torn = leaves == halfAnEvent
			if f.torn {
				events = events[:len(events)-1-random.IntN(30)]
			}
			if err := f.writeAt(events, f.size); err != nil {
				return err
			}
		}
		if f.torn {
			close(g.incidents.open(tornEvent(f)).over)
		}
		return g.startPrimary()
	}
}

// tornEvent is an end of file that MariaDB refuses to send; MySQL 5.1 goes on with the next file.
// The primary has rolled that transaction back, so to go on there is also the cure.
func tornEvent(f *logFile) *incident {
	end := f.position(f.whole)
	var number int
	_, _ = fmt.Sscanf(end.File, "mysql-bin.%d", &number) // the name matched binlogPaths
	next := binlog.Position{File: fmt.Sprintf("mysql-bin.%06d", number+1), Offset: binlog.FirstOffset}
	return &incident{
		cause: "the primary's own 1236 at an event that its crash tore",
		says:  []string{"binlog truncated in the middle of event"},
		hits:  func(read binlog.Position) bool { return read.File == end.File },
		torn:  true,
		cure: func(ctx context.Context, r *replica) error {
			if err := r.reach(ctx, end); err != nil {
				return err
			}
			return r.Follow(r.link.addr, next)
		},
	}
}

// withoutTwins is for harm to the binlog. Evidence from the schema needs the binlog
// whole from the statement on, so every replica gets past the twins first.
func withoutTwins(act action) action {
	return alone(func(ctx context.Context, g *rig, random *rand.Rand) error {
		resume := g.load.pause()
		g.load.noTwins.Store(true)
		defer g.load.noTwins.Store(false)
		resume()
		if err := g.primary.Exec("FLUSH LOGS"); err != nil { // no detour reaches back across it
			return err
		}
		if err := g.catchUp(ctx, random); err != nil {
			return err
		}
		return act(ctx, g, random)
	})
}

// killDumps is a DBA who clears out long-running threads.
func killDumps(ctx context.Context, g *rig, random *rand.Rand) error {
	kill := pick(random, []string{"KILL ", "KILL QUERY "})
	return until(ctx, "a dump to kill", func() (killed bool, err error) {
		ids, err := g.dumpThreads()
		for _, id := range ids {
			killed = g.primary.Exec(kill+id) == nil || killed // it may have ended meanwhile
		}
		return killed, err
	})
}

// holdBack cuts a replica off, and logs transactions that it lacks into a file that is then closed.
func (g *rig) holdBack(random *rand.Rand) (r *replica, from binlog.Position, release func(), err error) {
	r = pick(random, g.replicas)
	release = r.link.down()
	from, err = g.primary.Position()
	if err == nil {
		err = errors.Join(g.load.once(random, placing, mixed), g.primary.Exec("FLUSH LOGS"))
	}
	return r, from, release, err
}

func (g *rig) awaitStop(ctx context.Context, i *incident, r *replica) error {
	return until(ctx, fmt.Sprintf("the %s replica to stop with %q", r.Flavor, i.says), func() (bool, error) {
		return g.incidents.hasStopped(i, r), nil
	})
}

// purgeBinlogs removes a file that a replica needs. Once that has stopped, the files come back from a backup.
func purgeBinlogs(ctx context.Context, g *rig, random *rand.Rand) error {
	r, needed, release, err := g.holdBack(random)
	defer release()
	if err != nil {
		return err
	}
	paths := binlogPaths(g.primary)
	for _, path := range paths {
		if err := os.Link(path, backupOf(path)); err != nil {
			return err
		}
	}
	kept := binlog.Position{File: filepath.Base(paths[len(paths)-1]), Offset: binlog.FirstOffset}
	i := g.incidents.open(&incident{
		cause: "the primary's own 1236 for a purged binlog",
		says:  []string{fileIsPurged},
		hits:  func(read binlog.Position) bool { return read.File < kept.File },
		cure:  startSlave,
	})
	defer close(i.over)
	// The primary keeps a file that is being read.
	err = until(ctx, "the purge of "+needed.File, func() (bool, error) {
		err := g.primary.Exec("PURGE BINARY LOGS TO '" + kept.File + "'")
		_, missing := os.Stat(filepath.Join(g.primary.DataDir, needed.File))
		return missing != nil, err
	})
	release()
	if err != nil {
		return err
	}
	if err := g.awaitStop(ctx, i, r); err != nil {
		return err
	}
	return g.restoreBinlogs(paths)
}

func (g *rig) restoreBinlogs(paths []string) error {
	err := g.primary.Stop()
	for _, path := range paths {
		err = errors.Join(err, os.RemoveAll(path), os.Rename(backupOf(path), path))
	}
	var index strings.Builder
	for _, path := range binlogPaths(g.primary) {
		index.WriteString("./" + filepath.Base(path) + "\n")
	}
	if err := errors.Join(err, os.WriteFile(filepath.Join(g.primary.DataDir, "mysql-bin.index"), []byte(index.String()), 0o600)); err != nil {
		return err
	}
	return g.startPrimary()
}

// corruption is one way to spoil a Rows event. With no checksums, a changed value could be seen by no one.
type corruption struct {
	shared bool               // it is for an event whose id is shared; otherwise for a sound one
	spoil  func(binlog.Event) // in place
	says   string             // what must follow the position in the proxy's message
	own    string             // the primary's message, where it notices first
}

var (
	badLength   = corruption{spoil: func(e binlog.Event) { e.SetSize(5) }, own: "bogus data in log event"}
	badPosition = corruption{spoil: func(e binlog.Event) { e.SetLogPos(e.LogPos() ^ 0x400) }, says: ": no event starts here, or the binlog is corrupt"}
	badTableID  = corruption{spoil: func(e binlog.Event) { e.SetTableID(0xABCDEF) }, says: ": rows with no Table_map"}
	badRow      = corruption{shared: true, spoil: clearNullBitmap, says: " (shop.notes, shop.sums): the rows fit none"}
)

func clearNullBitmap(e binlog.Event) {
	var rows binlog.Rows
	if rows.Parse(e, false) == nil {
		rows.Data[0] = 0
	}
}

func (c corruption) suits(e logged) bool {
	if !c.shared {
		return e.table == "journal"
	}
	var rows binlog.Rows
	return e.Type() == binlog.WriteRowsEvent && rows.Parse(e.Event, false) == nil && bytes.Contains(rows.Data, []byte(" placed"))
}

// corruptEvent spoils an event on the primary's disk, ahead of a replica. Once that has stopped, the bytes come back.
func corruptEvent(c corruption) action {
	return func(ctx context.Context, g *rig, random *rand.Rand) error {
		r, from, release, err := g.holdBack(random)
		defer release()
		if err != nil {
			return err
		}
		f, err := readLogFile(filepath.Join(g.primary.DataDir, from.File))
		if err != nil {
			return err
		}
		events := slices.DeleteFunc(f.events, func(e logged) bool { return e.offset < from.Offset || !c.suits(e) })
		if len(events) == 0 {
			return fmt.Errorf("no event to corrupt after %s", from)
		}
		e := pick(random, events)
		i := g.incidents.open(c.incident(f.position(e.offset)))
		defer close(i.over)
		spoiled := slices.Clone(e.Event)
		c.spoil(spoiled)
		if err := f.writeAt(spoiled, e.offset); err != nil {
			return err
		}
		g.log.Printf("corrupted %s, ahead of the %s replica", f.position(e.offset), r.Flavor)
		release()
		return errors.Join(g.awaitStop(ctx, i, r), f.writeAt(e.Event, e.offset))
	}
}

// incident can also stop a replica that is past the event, for which the proxy reads the file again.
func (c corruption) incident(at binlog.Position) *incident {
	i := &incident{
		cause: "binlogmend's stop at a corrupt event",
		// A replica that had half of that transaction hears first of its detour. MySQL 5.1 shows no more than that.
		says: []string{"stop at " + at.String() + c.says, "restart from the executed position: the rules or"},
		hits: func(read binlog.Position) bool { return read.File == at.File },
		cure: startSlave,
	}
	if c.own != "" {
		i.cause, i.says = "the primary's own 1236 at a corrupt event", []string{c.own}
	}
	return i
}

// fillSpillFolder logs a transaction that the proxies have no room to hold. That must delay replicas, and stop none.
func fillSpillFolder(ctx context.Context, g *rig, random *rand.Rand) error {
	now, err := g.primary.Position()
	if err != nil {
		return err
	}
	if err := pick(random, g.replicas).reach(ctx, now); err != nil { // so that one is there to meet it
		return err
	}
	empty, err := g.spill.fill()
	if err != nil {
		return err
	}
	// An earlier transaction's spill files make room when they go, so one try may pass unhindered.
	var tried time.Time
	err = until(ctx, "a proxy to log that it cannot spill", func() (bool, error) {
		if time.Since(tried) > 10*time.Second {
			tried = time.Now()
			return false, errors.Join(g.spill.topUp(), g.load.once(random, large))
		}
		return slices.ContainsFunc(g.proxies, func(p *proxy) bool { return strings.Contains(p.Log(), g.spill.symptom()) }), nil
	})
	sleep(ctx, 200*time.Millisecond+upTo(random, 2*g.pace))
	return errors.Join(err, empty())
}
