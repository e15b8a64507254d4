package feed

import (
	"context"
	"sort"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream"
)

// window is the batches of one dump. Its owner's mutex guards it.
type window struct {
	entries []entry
	first   uint64 // the number of entries[0]
	size    int64
	limit   int64

	head  binlog.Position // after the last entry
	floor binlog.Position // the earliest at which a member may join

	members map[*Member]struct{}
	changed chan struct{}
	ended   bool
	cancel  context.CancelFunc
}

type entry struct {
	batch   *stream.Batch
	weight  int64
	added   time.Time
	stopEnd uint64 // the end of its last refused unit, or 0
}

func newWindow(from binlog.Position, limit int64, cancel context.CancelFunc) *window {
	return &window{limit: limit, head: from, floor: from, members: map[*Member]struct{}{}, changed: make(chan struct{}), cancel: cancel}
}

func newEntry(batch *stream.Batch, limit int64) entry {
	e := entry{batch: batch.Clone(), added: time.Now()}
	var spills bool
	e.weight, spills = batch.Size()
	if spills {
		e.weight += limit / 16 // spills count against other limits, but their number needs a bound too
	}
	for i := range batch.Units {
		if u := &batch.Units[i]; len(u.Verdict().Refusals) > 0 {
			e.stopEnd = u.End
		}
	}
	return e
}

func (w *window) add(e entry) {
	if w.ended {
		e.batch.Release()
		return
	}
	w.entries, w.size, w.head = append(w.entries, e), w.size+e.weight, e.batch.Next
	// A replica that comes back after a stop has its transaction judged anew, on its own dump.
	if e.stopEnd != 0 {
		w.raiseFloor(binlog.Position{File: e.batch.File, Offset: e.stopEnd})
	}
	for w.size > w.limit && len(w.entries) > 1 {
		w.dropFirst()
	}
	close(w.changed)
	w.changed = make(chan struct{})
}

func (w *window) raiseFloor(to binlog.Position) {
	if to.Compare(w.floor) > 0 {
		w.floor = to
	}
}

func (w *window) dropFirst() {
	e := w.entries[0]
	w.entries[0] = entry{}
	w.entries, w.first, w.size = w.entries[1:], w.first+1, w.size-e.weight
	w.raiseFloor(e.batch.Next)
	e.batch.Release()
}

// dropBefore drops the entries that are older than a time and that no member still needs.
func (w *window) dropBefore(t time.Time) {
	needed := w.first + uint64(len(w.entries))
	for m := range w.members {
		if m.next >= w.first {
			needed = min(needed, m.next)
		}
	}
	for w.first < needed && w.entries[0].added.Before(t) {
		w.dropFirst()
	}
}

// find gives the number of the first batch that goes past a position.
func (w *window) find(at binlog.Position) (number uint64, ok bool) {
	i := sort.Search(len(w.entries), func(i int) bool { return w.entries[i].batch.Next.Compare(at) > 0 })
	return w.first + uint64(i), at.SameSeries(w.floor) && at.Compare(w.floor) >= 0
}

// entry gives one by its number, or a channel that is closed when it may have come, or neither if it never will.
func (w *window) entry(number uint64) (*entry, <-chan struct{}) {
	switch {
	case number < w.first:
		return nil, nil
	case number-w.first < uint64(len(w.entries)):
		return &w.entries[number-w.first], nil
	case w.ended:
		return nil, nil
	}
	return nil, w.changed
}

// end stops the dump. Members still get what is in the window.
func (w *window) end() {
	if !w.ended {
		w.ended = true
		w.cancel()
		close(w.changed)
	}
}

func (w *window) clear() {
	for len(w.entries) > 0 {
		w.dropFirst()
	}
}
