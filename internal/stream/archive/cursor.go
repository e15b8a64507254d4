package archive

import (
	"context"
	"errors"
	"io"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
	"binlogmend/internal/stop"
	"binlogmend/internal/stream"
)

const (
	tapTime   = 100 * time.Millisecond // that a reader ahead of the tap gives it to arrive
	pollTime  = 500 * time.Millisecond // between the dumps of a waiting reader that the tap does not serve
	stallTime = 2 * time.Second        // after which a reader that wants an end does without the tap, or the primary
)

var errOtherHistory = errors.New("the primary's binlog has been replaced")

// cursor reads chunks from a position on: from the tail, else from the folder, else from the primary.
type cursor struct {
	archive *Archive
	history *history
	ctx     context.Context
	cancel  func()
	waits   bool // at the end of the binlog, instead of giving io.EOF
	writer  bool // it fills the folder, and so does not read it

	at     binlog.Position
	opened bool // it has given the format of its first file
	moved  bool // it has given events, so one starts at its position

	inTail bool
	number uint64 // of its next chunk there
	disk   blockReader
	direct *gatherer

	end      *binlog.Position // the primary's, once it has been asked for
	notUntil time.Time        // the primary is spared until then
}

func (a *Archive) newCursor(ctx context.Context, h *history, from binlog.Position, waits bool) *cursor {
	c := &cursor{archive: a, history: h, waits: waits, at: from, opened: from.Offset == binlog.FirstOffset}
	c.ctx, c.cancel = h.bind(ctx)
	return c
}

func (c *cursor) close() {
	c.closeDirect()
	c.disk.close()
	c.cancel()
}

// next gives a chunk that is valid until the next call. Unless it may wait, that can be nothing, which has no format.
func (c *cursor) next(wait bool) (chunk, error) {
	for {
		view := c.history.tail.view()
		got, err := c.nearby()
		if got.format == nil && err == nil && c.direct != nil {
			got, err = c.fromPrimary(wait)
		}
		if c.history.ended() && !c.writer { // the folder may hold the next history by now
			return chunk{}, errOtherHistory
		}
		if got.format != nil {
			c.at, c.opened = got.after(), true
			c.moved = c.moved || len(got.data) > 0
		}
		if got.format != nil || err != nil || !wait {
			return got, err
		}
		if c.direct == nil {
			if err := c.await(view); err != nil {
				return chunk{}, err
			}
		}
	}
}

// nearby reads from the tail or the folder.
func (c *cursor) nearby() (chunk, error) {
	got := c.fromTail()
	if !c.inTail && !c.writer {
		got = c.fromFolder()
	}
	if got.format != nil {
		c.closeDirect()
	}
	if got.start.File != c.at.File || got.start.Offset >= c.at.Offset {
		return got, nil
	}
	rest, found := got.from(c.at.Offset)
	if !found {
		return chunk{}, stop.At(c.at, stop.CorruptLog, "no event starts here")
	}
	return rest, nil
}

func (c *cursor) fromTail() (got chunk) {
	tail := c.history.tail
	if !c.inTail {
		var format *binlog.Format
		c.number, format, c.inTail = tail.find(c.at)
		if c.inTail && !c.opened {
			c.inTail = format != nil
			return chunk{start: c.at, format: format}
		}
	}
	if c.inTail {
		got, c.inTail = tail.numbered(c.number)
	}
	if got.format != nil {
		c.number++
	}
	return got
}

func (c *cursor) fromFolder() chunk {
	folder := c.archive.folder
	f, found := folder.find(c.at.File)
	switch {
	case !found, c.at.Offset > f.size(), c.at.Offset < binlog.FirstOffset:
		return chunk{}
	case !c.opened:
		return chunk{start: c.at, format: f.format}
	case c.at.Offset < f.size():
		got, err := c.disk.read(folder.path(f.name), &f, c.at.Offset)
		if err != nil {
			folder.noteDamage(&f, err)
		}
		return got
	case f.next == "":
		return chunk{}
	}
	c.at = startOf(f.next)
	if got := c.fromTail(); c.inTail {
		return got
	}
	return c.fromFolder()
}

// fromPrimary gives nothing, and closes the dump, where a waiting cursor has read all that there is.
func (c *cursor) fromPrimary(wait bool) (chunk, error) {
	got, err := c.direct.next(wait)
	if errors.Is(err, io.EOF) && c.waits {
		c.closeDirect()
		c.notUntil = time.Now().Add(pollTime)
		return chunk{}, nil
	}
	if c.moved {
		err = primary.AtEvent(err)
	}
	if len(got.data) == 0 && c.opened {
		return chunk{}, err
	}
	if got.format != nil {
		c.inTail = false
	}
	return got, err
}

func (c *cursor) closeDirect() {
	if c.direct != nil {
		c.direct.dump.Close()
		c.direct = nil
	}
}

// await is called when nothing was found nearby. It waits for the tail to change, or opens a dump.
func (c *cursor) await(view tailView) error {
	atHead := c.inTail && !view.stuck
	switch {
	case c.ctx.Err() != nil:
		return context.Cause(c.ctx)
	case atHead && c.waits:
		c.awaitTap(view, nil)
		return nil
	case atHead:
		return c.finish(view)
	}
	if c.notUntil.IsZero() && c.archive.claimed && !precedes(c.at, view.head) {
		c.notUntil = time.Now().Add(tapTime)
	}
	if left := time.Until(c.notUntil); left > 0 {
		c.awaitTap(view, time.After(left))
		return nil
	}
	return c.openDirect()
}

// awaitTap reports whether the tail has changed.
func (c *cursor) awaitTap(view tailView, deadline <-chan time.Time) bool {
	if view.down != nil {
		defer stop.Waiting(c.ctx, stop.ForPrimary, "the archive has no more, and no dump on the primary: "+view.down.Error())()
	}
	if !c.writer {
		c.history.tail.starve(1)
		defer c.history.tail.starve(-1)
	}
	select {
	case <-view.changed:
		return true
	case <-deadline:
	case <-c.ctx.Done():
	}
	return false
}

// finish ends a dump that does not wait where the primary's binlog ends or, if the primary is away, where the archive does.
func (c *cursor) finish(view tailView) error {
	if c.end == nil {
		end, err := c.archive.primarysEnd(c.ctx)
		if c.ctx.Err() != nil {
			return context.Cause(c.ctx)
		}
		if err != nil {
			return stream.ErrEndOfCopy
		}
		c.end = &end
	}
	switch {
	case c.end.File == "" || !c.archive.claimed:
	case c.at.SameSeries(*c.end) && c.at.Compare(*c.end) >= 0:
		return io.EOF
	case view.down == nil && c.awaitTap(view, time.After(stallTime)):
		return nil
	}
	return c.openDirect()
}

func (c *cursor) openDirect() error {
	if _, err := c.archive.confirm(c.ctx); err != nil {
		return err
	}
	dump, err := c.archive.primary.DumpVerbatim(c.ctx, c.at, 0)
	if err == nil {
		c.direct = &gatherer{dump: dump}
	}
	return err
}
