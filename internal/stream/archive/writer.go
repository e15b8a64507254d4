package archive

import (
	"context"
	"errors"
	"fmt"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
)

// gatherTime lets live readers go first, and makes one write of many small transactions.
const gatherTime = 2 * time.Millisecond

// errUnsound makes the writer look at the folder again.
var errUnsound = errors.New("the file that is being written was changed or removed")

// diskError is a failure of the folder, and not of the primary.
type diskError struct{ error }

func (e diskError) Unwrap() error { return e.error }

// writer copies the binlog to the folder, from the folder's end on.
type writer struct {
	archive *Archive
	history *history
	skipTo  string // the file to go on with, since the primary cannot give the rest of the one before
	out     *appender
}

func (w *writer) run(ctx context.Context) {
	const shortest, longest = 100 * time.Millisecond, 5 * time.Second
	for delay := shortest; ctx.Err() == nil; delay = min(2*delay, longest) {
		began := time.Now()
		at, err := w.attempt(ctx)
		w.history.tail.setWritten(0, false)
		if time.Since(began) > longest {
			delay = shortest
		}
		switch {
		case ctx.Err() != nil:
		case errors.Is(err, errCut):
			last, _ := w.archive.folder.last()
			w.archive.folder.noteDamage(&last, errCut)
		case stop.Is(err) && w.skip(ctx, at, err):
		case stop.Is(err), errors.As(err, new(diskError)):
			w.archive.folder.setWriteError(err)
			pause(ctx, delay)
		default:
			pause(ctx, min(delay, time.Second))
		}
	}
}

// attempt writes until something fails, and gives how far it has read.
func (w *writer) attempt(ctx context.Context) (binlog.Position, error) {
	folder := w.archive.folder
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if err := folder.prepare(func() { cancel(errUnsound) }); err != nil {
		return binlog.Position{}, diskError{err}
	}
	defer w.closeFile()
	from, err := w.resume(ctx)
	if err != nil {
		return from, err
	}
	source := w.archive.newCursor(ctx, w.history, from, true)
	defer source.close()
	source.writer, source.opened = true, true
	return w.copy(source)
}

// resume opens the last file if it is to grow, and gives the position to read from.
func (w *writer) resume(ctx context.Context) (from binlog.Position, err error) {
	folder := w.archive.folder
	last, found := folder.last()
	switch {
	case w.skipTo != "":
		return startOf(w.skipTo), nil
	case found && last.next != "":
		return last.after(), nil
	case found && last.damage != nil: // it stays as it is until the primary has begun to give it again
		return startOf(last.name), nil
	case found:
		w.out, err = openAppender(last, folder.path(last.name), folder.sumsPath(last.name))
		return last.after(), onDisk(err)
	}
	for ctx.Err() == nil {
		if floor := w.history.tail.oldest(); floor.File != "" {
			return startOf(floor.File), nil
		}
		pause(ctx, 10*gatherTime)
	}
	return from, context.Cause(ctx)
}

func onDisk(err error) error {
	if err == nil {
		return nil
	}
	return diskError{err}
}

func (w *writer) copy(source *cursor) (binlog.Position, error) {
	for unflushed := 0; ; {
		got, err := source.next(false)
		if got.format == nil || unflushed >= tailKept {
			if err := w.flush(); err != nil {
				return source.at, diskError{err}
			}
			w.history.tail.setWritten(source.number, source.inTail)
			unflushed = 0
		}
		if got.format == nil && source.inTail && !w.history.tail.view().stuck { // nothing is left to write
			w.archive.folder.setWriteError(nil)
		}
		if got.format == nil && err == nil {
			got, err = source.next(true)
			if source.inTail {
				time.Sleep(gatherTime)
			}
		}
		if err != nil {
			return source.at, err
		}
		if err := w.take(&got); err != nil {
			return source.at, diskError{err}
		}
		unflushed += len(got.data)
	}
}

func (w *writer) take(c *chunk) error {
	if c.start.Offset == binlog.FirstOffset {
		if err := w.beginFile(c); err != nil {
			return err
		}
	}
	if w.out == nil || w.out.end() != c.start {
		return fmt.Errorf("the binlog jumps to %s", c.start)
	}
	if err := w.out.take(c); err != nil || !endsFile(c) {
		return err
	}
	w.archive.folder.update(&w.out.file)
	return w.archive.folder.commit()
}

func (w *writer) beginFile(first *chunk) (err error) {
	folder := w.archive.folder
	if w.out != nil {
		if err := w.out.flush(); err != nil {
			return err
		}
		w.out.file.next = first.start.File
		folder.update(&w.out.file)
		w.closeFile()
	}
	w.out, err = folder.begin(first.start.File, first.format)
	if err != nil {
		return err
	}
	w.skipTo = ""
	return folder.expire(w.archive.replicas.need)
}

func (w *writer) flush() error {
	folder := w.archive.folder
	if w.out != nil {
		if err := w.out.flush(); err != nil {
			return err
		}
		if grew := folder.update(&w.out.file); grew {
			folder.setWriteError(nil)
		}
	}
	return nil
}

func (w *writer) closeFile() {
	if w.out != nil {
		w.archive.folder.update(&w.out.file)
		_ = w.out.close() // a write that was lost fails its sum
		w.out = nil
	}
}

// skip reports whether there is a later file to go on with.
func (w *writer) skip(ctx context.Context, at binlog.Position, cause error) bool {
	head := w.history.tail.view().head
	next, _ := binlog.StepFile(at.File, 1)
	first, _, err := w.archive.primarysFirst(ctx)
	if err != nil || at.File == head.File {
		return false
	}
	if older(next, first) {
		next = first
	}
	if !older(next, head.File) {
		next = head.File
	}
	w.archive.log.Warn("the archive has a gap, since the primary cannot give this part of its binlog", "from", at.String(), "goes_on_with", next, "cause", cause)
	w.skipTo = next
	return true
}
