package heal

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"binlogmend/internal/mysql/binlog"
)

const (
	tableWait   = time.Second      // the first, after a failure that is about one table
	generalWait = 10 * time.Second // after any other: the primary is away, refuses, or is in no state for more
	longestWait = 10 * time.Minute
	// For so long after a flush, what was logged before it is known to be cured.
	// Positions are not compared for longer, since RESET MASTER turns them back.
	echoTime = 10 * time.Second
)

// agenda decides which table is flushed when.
type agenda struct {
	added chan struct{}

	mu     sync.Mutex
	tables map[binlog.TableName]*entry
	all    backOff
}

type entry struct {
	wanted  time.Time // since when a flush is; zero if none is
	damaged bool      // it has been logged with id 0, and not merely altered

	// The last ALTER and the last map with id 0 that were seen since the last try began, or zero.
	alterAt, zeroAt binlog.Position

	// After a failure. Also after a flush, in case id 0 comes back with no cause in the log: that flush did not help.
	pause   backOff
	flushed cure
}

// cure is a flush, with the end of the binlog before and after it. Those are zero if the account may not ask.
type cure struct {
	time          time.Time
	before, after binlog.Position
}

// coversAlter is strict: the next ALTER may have come right after the flush.
func (c cure) coversAlter(at binlog.Position) bool { return c.covers(at, c.before) }

// coversZero is lenient: a table that still has id 0 is seen again at its next write.
func (c cure) coversZero(at binlog.Position) bool { return c.covers(at, c.after) }

func (c cure) covers(at, end binlog.Position) bool {
	return at.File == "" || time.Since(c.time) < echoTime && (end.File == "" || at.Compare(end) < 0)
}

// backOff is a wait that doubles with each try, and is forgotten after a long quiet.
type backOff struct {
	until time.Time
	wait  time.Duration
}

func (b backOff) forgotten() bool { return time.Since(b.until) >= longestWait }

func (b backOff) longer(first time.Duration) backOff {
	wait := first
	if !b.forgotten() {
		wait = min(2*b.wait, longestWait)
	}
	return backOff{time.Now().Add(wait), wait}
}

func newAgenda() *agenda {
	return &agenda{added: make(chan struct{}, 1), tables: map[binlog.TableName]*entry{}}
}

// sawAlter asks for a flush at once: an ALTER has just had the table to itself.
func (a *agenda) sawAlter(table binlog.TableName, at binlog.Position) {
	a.want(table, at, cure.coversAlter, func(e *entry) { e.alterAt, e.pause = at, backOff{} })
}

func (a *agenda) sawZero(table binlog.TableName, at binlog.Position) {
	a.want(table, at, cure.coversZero, func(e *entry) { e.zeroAt, e.damaged = at, true })
}

// sawFlush is for somebody else's, which can bring id 0 back to a table that was cured.
func (a *agenda) sawFlush() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, e := range a.tables {
		if e.wanted.IsZero() {
			e.pause = backOff{}
		}
	}
}

func (a *agenda) want(table binlog.TableName, at binlog.Position, covered func(cure, binlog.Position) bool, note func(*entry)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	e := a.tables[table]
	if e == nil {
		e = &entry{}
		a.tables[table] = e
	}
	if covered(e.flushed, at) {
		return
	}
	before := *e
	if e.wanted.IsZero() {
		e.wanted = time.Now()
	}
	note(e)
	if before.wanted.IsZero() || before.pause != e.pause {
		signal(a.added)
	}
}

func (a *agenda) clear() {
	a.mu.Lock()
	defer a.mu.Unlock()
	clear(a.tables)
	a.all = backOff{}
}

// isDamaged reports whether a table has been logged with id 0 since its last flush.
func (a *agenda) isDamaged(table binlog.TableName) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.tables[table] != nil && a.tables[table].damaged
}

type healFunc func(context.Context, binlog.TableName) (cure, error)

// serve heals each table as it comes due, until ctx ends.
func (a *agenda) serve(ctx context.Context, heal healFunc, report func(table binlog.TableName, err error, wait time.Duration)) {
	for ctx.Err() == nil {
		table, wait := a.next()
		if wait > 0 {
			select {
			case <-a.added:
			case <-time.After(wait):
			case <-ctx.Done():
			}
			continue
		}
		a.begin(table)
		flush, err := heal(ctx, table)
		if err == nil || ctx.Err() == nil {
			report(table, err, a.tried(table, flush, err))
		}
	}
}

// next gives the table that is due first, and how long it is until then.
func (a *agenda) next() (table binlog.TableName, wait time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.tables, func(_ binlog.TableName, e *entry) bool {
		return e.wanted.IsZero() && time.Since(e.flushed.time) > 2*longestWait
	})
	first := time.Now().Add(longestWait)
	for name, e := range a.tables {
		if due := later(e.wanted, e.pause.until); !e.wanted.IsZero() && due.Before(first) {
			table, first = name, due
		}
	}
	return table, time.Until(later(first, a.all.until))
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (a *agenda) begin(table binlog.TableName) {
	a.mu.Lock()
	defer a.mu.Unlock()
	e := a.tables[table]
	e.alterAt, e.zeroAt = binlog.Position{}, binlog.Position{}
}

// tried notes how a heal ended, and gives the wait before the table's next.
func (a *agenda) tried(table binlog.TableName, flush cure, err error) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	e := a.tables[table]
	switch {
	case err == nil, errors.Is(err, errGone):
		a.all, e.flushed = backOff{}, flush
		if !flush.coversAlter(e.alterAt) { // another has come meanwhile
			return 0
		}
		if flush.coversZero(e.zeroAt) {
			e.wanted, e.damaged = time.Time{}, false
		}
	case !errors.Is(err, errInUse) && !errors.Is(err, errUnseen):
		a.all = a.all.longer(generalWait)
	}
	e.pause = e.pause.longer(tableWait)
	return time.Until(later(e.pause.until, a.all.until)).Round(time.Second)
}
