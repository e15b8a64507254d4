// Package feed lets the replicas that are caught up share one dump and one repair.
//
// The feed keeps the latest batches in a window that is bounded in bytes. It
// never waits for a member: one that the window has passed is told so, reads on
// its own, and joins again when it has caught up. Those that are behind together ride in Convoys.
package feed

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
	"binlogmend/internal/stream"
)

// Feed holds a dump on the primary while it has members.
type Feed struct {
	source   *stream.Source
	judge    stream.Judge
	serverID uint32
	limit    int64
	log      *slog.Logger
	waits    stop.Waits

	mu      sync.Mutex
	current *window // nil while there is no dump
	running sync.WaitGroup
}

// New makes a feed whose dump waits under serverID, with a window of limit bytes.
func New(source *stream.Source, judge stream.Judge, serverID uint32, limit int64, log *slog.Logger) *Feed {
	judge.MaxHeld = limit / 4 // a larger transaction is shared by reference, or it would push every member out of the window
	judge.Patient = true      // or else every member would meet the same failure on a dump of its own
	return &Feed{source: source, judge: judge, serverID: serverID, limit: limit, log: log}
}

// Join attaches a replica that has just read to the end of the binlog, at from.
// It gives nil if the window has moved on since. The member's first batches may
// hold units from before that position.
func (f *Feed) Join(from binlog.Position) *Member {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.current == nil {
		ctx, cancel := context.WithCancel(f.waits.Watch(context.Background()))
		w := newWindow(from, f.limit, cancel)
		f.current = w
		f.running.Go(func() { f.fill(ctx, w, from) })
		f.running.Go(func() { f.age(ctx, w) })
	}
	w := f.current
	next, ok := w.find(from)
	if !ok {
		return nil
	}
	m := &Member{feed: f, window: w, next: next}
	w.members[m] = struct{}{}
	return m
}

// Expire keeps new members from what has been judged so far, because the rules have changed.
func (f *Feed) Expire() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.current != nil {
		f.current.floor = f.current.head
	}
}

// Size is the bytes in the window.
func (f *Feed) Size() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.current == nil {
		return 0
	}
	return f.current.size
}

// Running reports whether the feed has a dump.
func (f *Feed) Running() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.current != nil
}

// Waiting says what holds up the feed, and so all of its members.
func (f *Feed) Waiting() (stop.Wait, bool) { return f.waits.Current() }

// Wait returns when the dump has ended, which it does after the last member has left.
func (f *Feed) Wait() { f.running.Wait() }

// fill reads into a window until its last member leaves or the dump fails. The
// members then learn the cause, and whether it lasts, from their own dumps.
func (f *Feed) fill(ctx context.Context, w *window, from binlog.Position) {
	defer func() {
		if cause := recover(); cause != nil { // no event may end the process
			f.log.Error("ended the shared dump after an internal error; please report it", "cause", fmt.Sprint(cause), "stack", string(debug.Stack()))
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.end(w)
	}()
	err := readInOrder(ctx, f.source, f.judge, from, f.serverID, func(batch *stream.Batch) { f.add(w, newEntry(batch, f.limit)) })
	if stop.Is(err) {
		f.log.Warn("the shared dump has ended", "cause", err)
	} else if ctx.Err() == nil {
		f.log.Warn("the shared dump has ended", "cause", err, "server_id", f.serverID,
			"hint", "if this repeats while the primary is up, another reader uses the same server_id")
	}
}

// readInOrder gives add each batch that has units.
func readInOrder(ctx context.Context, source *stream.Source, judge stream.Judge, from binlog.Position, serverID uint32, add func(*stream.Batch)) error {
	reader, err := source.Follow(ctx, from, serverID, judge)
	if err != nil {
		return err
	}
	defer reader.Close()
	for {
		batch, err := reader.Next(ctx)
		if err != nil {
			return err
		}
		// The window is searched by position, so it cannot span files that do not sort in their order.
		if !batch.Next.SameSeries(from) || batch.Next.Compare(from) < 0 {
			return fmt.Errorf("the binlog goes on from %s to %s", from.File, batch.Next.File)
		}
		from = batch.Next
		if len(batch.Units) > 0 {
			add(batch)
		}
	}
}

func (f *Feed) add(w *window, e entry) {
	f.mu.Lock()
	defer f.mu.Unlock()
	w.add(e)
}

func (f *Feed) end(w *window) {
	if f.current == w {
		f.current = nil
	}
	w.end()
}

// age frees what every member has had, once no replica that is about to join can need it.
func (f *Feed) age(ctx context.Context, w *window) {
	const keep = 2 * time.Second
	ticker := time.NewTicker(keep / 2)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			f.mu.Lock()
			w.dropBefore(now.Add(-keep))
			f.mu.Unlock()
		}
	}
}

// ErrLeftBehind tells a member that the feed has nothing more for it: the window has passed it, or the dump has ended.
var ErrLeftBehind = errors.New("left behind by the feed")

// Member is one replica's place in the feed.
type Member struct {
	feed   *Feed
	window *window
	next   uint64 // the number of its next batch
	held   *stream.Batch
}

// Next gives the next batch, which is valid until the next call. If there is
// none yet, it gives a channel that is closed when that changes.
func (m *Member) Next() (*stream.Batch, <-chan struct{}, error) {
	m.release()
	m.feed.mu.Lock()
	defer m.feed.mu.Unlock()
	e, more := m.window.entry(m.next)
	if e == nil && more == nil {
		return nil, nil, ErrLeftBehind
	}
	if e != nil {
		m.held = e.batch
		m.held.Retain()
		m.next++
	}
	return m.held, more, nil
}

func (m *Member) release() {
	if m.held != nil {
		m.held.Release()
		m.held = nil
	}
}

// Leave detaches the member. The last to leave ends the dump.
func (m *Member) Leave() {
	m.release()
	m.feed.mu.Lock()
	defer m.feed.mu.Unlock()
	w := m.window
	delete(w.members, m)
	if len(w.members) == 0 {
		m.feed.end(w)
		w.clear()
	}
}
