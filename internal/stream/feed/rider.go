package feed

import (
	"context"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
	"binlogmend/internal/stream"
)

// Rider is a stream.Reader that rides with a convoy where it can.
type Rider struct {
	convoys *Convoys
	own     *stream.Reader  // while it reads alone
	at      binlog.Position // after its last unit
	alone   int             // the batches with units that it must yet read alone
	seenAt  binlog.Position // the same as the convoys know it; their mutex guards it

	convoy *convoy
	next   uint64
	held   *stream.Batch
	rest   stream.Batch // of held, without the units that the rider has had
}

// Ride takes over a Reader that ends with the binlog.
func (c *Convoys) Ride(own *stream.Reader) *Rider {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := &Rider{convoys: c, own: own, alone: aloneAtFirst}
	c.riders[r] = struct{}{}
	return r
}

func (c *Convoys) hasOneRider() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.riders) == 1
}

// Next is that of a stream.Reader.
func (r *Rider) Next(ctx context.Context) (*stream.Batch, error) {
	r.release()
	for r.alone == 0 && ctx.Err() == nil {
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
		// With no company and nothing to mend, a convoy would only cost one more copy.
		if !batch.Units[len(batch.Units)-1].Renumbered && r.convoys.hasOneRider() {
			r.alone = max(r.alone, 1)
		}
	}
	return batch, err
}

// nextShared gives nil after any change, such as a wait or leaving the convoy.
func (r *Rider) nextShared(ctx context.Context) *stream.Batch {
	if r.convoy == nil {
		r.closeOwn()
		r.convoy, r.next = r.convoys.join(r.at)
	}
	batch, more, failed := r.convoys.take(r)
	switch {
	case batch != nil:
		r.next++
		r.held, r.rest = batch, *batch
		r.rest.Units = batch.UnitsAfter(r.at)
		return &r.rest
	case more != nil:
		r.await(ctx, more)
		return nil
	case failed:
		r.alone = aloneAtLast
	}
	r.leave()
	return nil
}

// await makes what the convoy waits for the rider's own wait.
func (r *Rider) await(ctx context.Context, more <-chan struct{}) {
	var shown stop.Wait
	done := func() {}
	defer func() { done() }()
	for {
		select {
		case <-more:
			return
		case <-ctx.Done():
			return
		case <-time.After(250 * time.Millisecond):
		}
		wait, waiting := r.convoy.waits.Current()
		if wait.Since != shown.Since {
			done()
			shown, done = wait, func() {}
			if waiting {
				done = stop.Waiting(ctx, wait.Cause, wait.Detail)
			}
		}
	}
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
	delete(r.convoys.riders, r)
}
