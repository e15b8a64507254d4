package feed

import (
	"context"
	"slices"
	"sync"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
	"binlogmend/internal/stream"
)

const (
	readAhead    = 512 << 10 // by which a convoy leads its fastest member
	leastWindow  = 1 << 20   // of a convoy, however many there are
	aloneAtFirst = 4         // batches; the first tells where a transaction starts, and many a catching up is no longer
	aloneAtLast  = 64        // batches, after a convoy has failed or reached the end

	// A convoy holds back for a rider that is so near behind it, at first for so long, and then for a part of its time.
	stragglerReach = 32 << 20
	holdBackTime   = 250 * time.Millisecond
	holdBackPart   = 5
)

// Convoys lets replicas that catch up on the same stretch share one repair.
//
// A convoy is a window like the feed's, which moves at the pace of its fastest member. One that it
// has passed joins or starts another, and a convoy that runs into the window of another ends. Even one
// replica gains on a damaged stream, since mending and sending overlap. Each change opens a new dump, so this suits only a log on the local disk.
type Convoys struct {
	source *stream.Source
	judge  stream.Judge
	limit  int64

	mu      sync.Mutex
	riders  map[*Rider]struct{}
	convoys []*convoy
	running sync.WaitGroup
}

type convoy struct {
	*window
	waits  stop.Waits
	riders int
	lead   int64         // the weight of the batches that no member has taken
	taken  uint64        // the number of the first of those
	wanted chan struct{} // has a token after one was taken
	failed bool          // or reached the end; its members find out which by themselves
}

// NewConvoys makes convoys whose windows share limit bytes.
func NewConvoys(source *stream.Source, judge stream.Judge, limit int64) *Convoys {
	judge.MaxHeld = limit / 4
	return &Convoys{source: source, judge: judge, limit: limit, riders: map[*Rider]struct{}{}}
}

// Expire keeps new members from what has been judged so far, because the rules have changed.
func (c *Convoys) Expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, each := range c.convoys {
		each.floor = each.head
	}
}

// Wait returns when all convoys have ended, which they do after their last member has left.
func (c *Convoys) Wait() { c.running.Wait() }

// join gives the convoy that has a position, or a new one, and the number of the batch to go on with.
func (c *Convoys) join(at binlog.Position) (*convoy, uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	joined, next := c.covering(at, nil)
	if joined == nil {
		joined = &convoy{wanted: make(chan struct{}, 1)}
		ctx, cancel := context.WithCancel(joined.waits.Watch(context.Background()))
		joined.window = newWindow(at, leastWindow, cancel)
		c.convoys = append(c.convoys, joined)
		c.running.Go(func() { c.fill(ctx, joined, at) })
	}
	joined.riders++
	return joined, next
}

func (c *Convoys) covering(at binlog.Position, but *convoy) (*convoy, uint64) {
	for _, each := range c.convoys {
		if next, reaches := each.find(at); reaches && each != but && at.Compare(each.head) <= 0 {
			return each, next
		}
	}
	return nil, 0
}

func (c *Convoys) leave(left *convoy) {
	c.mu.Lock()
	defer c.mu.Unlock()
	left.riders--
	if left.riders == 0 {
		c.end(left)
		left.clear()
	}
}

func (c *Convoys) end(ended *convoy) {
	c.convoys = slices.DeleteFunc(c.convoys, func(each *convoy) bool { return each == ended })
	ended.end()
}

func (c *Convoys) fill(ctx context.Context, filled *convoy, from binlog.Position) {
	defer func() {
		_ = recover() // each member meets the same fault on its own, and reports it
		c.mu.Lock()
		defer c.mu.Unlock()
		filled.failed = !filled.ended
		c.end(filled)
	}()
	began, heldBack := time.Now(), time.Duration(0)
	_ = readInOrder(ctx, c.source, c.judge, from, 0, func(batch *stream.Batch) { // the same goes for an error
		c.add(filled, newEntry(batch, leastWindow))
		for c.isAhead(filled) && ctx.Err() == nil {
			select {
			case <-filled.wanted:
			case <-ctx.Done():
			}
		}
		for c.hasStraggler(filled) && heldBack < holdBackTime+time.Since(began)/holdBackPart && ctx.Err() == nil {
			paused := time.Now()
			time.Sleep(time.Millisecond)
			heldBack += time.Since(paused)
		}
	})
}

func (c *Convoys) add(to *convoy, e entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	to.lead += e.weight
	to.limit = max(leastWindow, to.lead)
	if len(c.riders) > 1 {
		to.limit = max(to.limit, c.limit*int64(to.riders)/int64(len(c.riders)))
	}
	to.add(e)
	if other, _ := c.covering(to.head, to); other != nil {
		c.end(to)
	}
}

func (c *Convoys) isAhead(of *convoy) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return of.lead >= readAhead
}

// hasStraggler reports whether a rider is about to fall out of the window, or has nearly reached it.
func (c *Convoys) hasStraggler(of *convoy) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for r := range c.riders {
		behind := int64(of.head.Offset) - int64(r.seenAt.Offset)
		if len(c.riders) > 1 && r.seenAt.File == of.head.File && behind > max(of.limit/3, readAhead) && behind < stragglerReach {
			return true
		}
	}
	return false
}

// take gives a batch to release, or a channel to wait on, or neither if the convoy has no more for that member.
func (c *Convoys) take(r *Rider) (batch *stream.Batch, more <-chan struct{}, failed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	from, number := r.convoy, r.next
	r.seenAt = r.at
	e, more := from.entry(number)
	if e == nil {
		return nil, more, from.failed && number >= from.first
	}
	for ; from.taken <= number; from.taken++ {
		passed, _ := from.entry(from.taken)
		from.lead -= passed.weight
		select {
		case from.wanted <- struct{}{}:
		default:
		}
	}
	e.batch.Retain()
	return e.batch, nil, false
}
