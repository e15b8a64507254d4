package feed

import (
	"context"
	"slices"
	"sync"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream"
)

const (
	readAhead   = 256 << 10   // by which a convoy leads its fastest member
	leastWindow = 1 << 20     // of a convoy, however many there are
	patience    = time.Second // after which a member reads alone, and so learns what holds the convoy up
	aloneFor    = 64          // batches, after a convoy has failed or reached the end
)

// Convoys lets replicas that catch up on the same stretch share one repair.
//
// A convoy is a window like the feed's, which moves at the pace of its fastest member. One that it
// has passed joins or starts another, and a convoy that runs into the window of another ends. A replica
// with no company reads alone. Each change opens a new dump, so this suits only a log on the local disk.
type Convoys struct {
	source *stream.Source
	judge  stream.Judge
	limit  int64

	mu      sync.Mutex
	readers int
	convoys []*convoy
	running sync.WaitGroup
}

type convoy struct {
	*window
	riders int
	lead   int64         // the weight of the batches that no member has taken
	taken  uint64        // the number of the first of those
	wanted chan struct{} // has a token after one was taken
	failed bool          // or reached the end; its members find out which by themselves
}

// NewConvoys makes convoys whose windows share limit bytes.
func NewConvoys(source *stream.Source, judge stream.Judge, limit int64) *Convoys {
	judge.MaxHeld = limit / 4
	return &Convoys{source: source, judge: judge, limit: limit}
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
		ctx, cancel := context.WithCancel(context.Background())
		joined = &convoy{window: newWindow(at, c.limit, cancel), wanted: make(chan struct{}, 1)}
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
	_ = readInOrder(ctx, c.source, c.judge, from, 0, func(batch *stream.Batch) { // the same goes for an error
		c.add(filled, newEntry(batch, leastWindow))
		for c.isAhead(filled) && ctx.Err() == nil {
			select {
			case <-filled.wanted:
			case <-ctx.Done():
			}
		}
	})
}

func (c *Convoys) add(to *convoy, e entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	to.limit = max(c.limit/int64(max(len(c.convoys), 1)), leastWindow, to.lead+e.weight)
	to.lead += e.weight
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

// take gives a batch to release, or a channel to wait on, or neither if the convoy has no more for that member.
func (c *Convoys) take(from *convoy, number uint64) (batch *stream.Batch, more <-chan struct{}, failed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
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

// Rider is a stream.Reader that rides with a convoy where it can.
type Rider struct {
	convoys *Convoys
	own     *stream.Reader  // while it reads alone
	at      binlog.Position // after its last unit
	alone   int             // the batches with units that it must yet read alone

	convoy *convoy
	next   uint64
	held   *stream.Batch
	rest   stream.Batch // of held, without the units that the rider has had
}

// Ride takes over a Reader that ends with the binlog.
func (c *Convoys) Ride(own *stream.Reader) *Rider {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.readers++
	return &Rider{convoys: c, own: own, alone: 1} // only its first batch tells where a transaction starts
}

func (c *Convoys) hasCompany() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.readers > 1
}

// Next is that of a stream.Reader.
func (r *Rider) Next(ctx context.Context) (*stream.Batch, error) {
	r.release()
	for r.alone == 0 && r.convoys.hasCompany() && ctx.Err() == nil {
		if batch := r.nextShared(ctx); batch != nil {
			r.at = batch.Next
			return batch, nil
		}
	}
	r.leave()
	if r.own == nil {
		own, err := r.convoys.source.Follow(ctx, r.at, 0, r.convoys.judge)
		if err != nil {
			return nil, err
		}
		r.own = own
	}
	batch, err := r.own.Next(ctx)
	if err == nil && len(batch.Units) > 0 {
		r.at, r.alone = batch.Next, max(r.alone-1, 0)
	}
	return batch, err
}

// nextShared gives nil after any change, such as a wait or leaving the convoy.
func (r *Rider) nextShared(ctx context.Context) *stream.Batch {
	if r.convoy == nil {
		r.closeOwn()
		r.convoy, r.next = r.convoys.join(r.at)
	}
	batch, more, failed := r.convoys.take(r.convoy, r.next)
	switch {
	case batch != nil:
		r.next++
		r.held, r.rest = batch, *batch
		r.rest.Units = batch.UnitsAfter(r.at)
		return &r.rest
	case more != nil:
		select {
		case <-more:
			return nil
		case <-ctx.Done():
		case <-time.After(patience):
		}
		r.alone = aloneFor
	case failed:
		r.alone = aloneFor
	}
	r.leave()
	return nil
}

func (r *Rider) release() {
	if r.held != nil {
		r.held.Release()
		r.held = nil
	}
}

func (r *Rider) leave() {
	if r.convoy != nil {
		r.convoys.leave(r.convoy)
		r.convoy = nil
	}
}

func (r *Rider) closeOwn() {
	if r.own != nil {
		r.own.Close()
		r.own = nil
	}
}

// Close ends its dump, or its part in a convoy.
func (r *Rider) Close() {
	r.release()
	r.leave()
	r.closeOwn()
	r.convoys.mu.Lock()
	defer r.convoys.mu.Unlock()
	r.convoys.readers--
}
