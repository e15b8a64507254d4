package archive

import (
	"errors"
	"io"
	"os"

	"binlogmend/internal/mysql/binlog"
)

// appender writes one file and its sums. The events come first, so that a sum never covers what is not there.
type appender struct {
	file       file
	data, sums *os.File
	pending    []byte
}

var errCut = errors.New("it was cut short while it was being written")

// checkLength keeps a write from filling a cut with zeros, which only a reader would notice.
func (w *appender) checkLength() error {
	info, err := w.data.Stat()
	if err == nil && !w.file.empty() && uint64(info.Size()) < w.file.size() {
		return errCut
	}
	return err
}

// openAppender cuts the file back to what f says, and goes on from there.
func openAppender(f file, dataPath, sumsPath string) (w *appender, err error) {
	w = &appender{file: f}
	w.data, err = os.OpenFile(dataPath, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	w.sums, err = os.OpenFile(sumsPath, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, errors.Join(err, w.data.Close())
	}
	if err := w.checkLength(); err != nil {
		return nil, errors.Join(err, w.close())
	}
	records := f.blocks.encode(0)
	err = errors.Join(
		writeAt(w.data, []byte(binlog.Magic), 0), w.data.Truncate(int64(f.size())),
		writeAt(w.sums, records, 0), w.sums.Truncate(int64(len(records))))
	if err != nil {
		return nil, errors.Join(err, w.close())
	}
	return w, nil
}

func writeAt(to io.WriterAt, data []byte, offset uint64) error {
	_, err := to.WriteAt(data, int64(offset))
	return err
}

func (w *appender) end() binlog.Position {
	return binlog.Position{File: w.file.name, Offset: w.file.size() + uint64(len(w.pending))}
}

// add may keep the events until flush.
func (w *appender) add(events []byte) error {
	if len(w.pending)+len(events) > chunkSize {
		if err := w.flush(); err != nil {
			return err
		}
	}
	if len(w.pending) == 0 && len(events) > chunkSize/2 {
		return w.write(events)
	}
	w.pending = append(w.pending, events...)
	return nil
}

func (w *appender) flush() error {
	if len(w.pending) == 0 {
		return nil
	}
	err := w.write(w.pending)
	w.pending = w.pending[:0]
	return err
}

func (w *appender) write(events []byte) error {
	if err := w.checkLength(); err != nil {
		return err
	}
	grown := w.file
	grown.blocks.extend(events)
	last := grown.blocks.count() - 1
	err := writeAt(w.data, events, w.file.size())
	if err == nil && w.file.empty() {
		err = w.markInUse(true)
	}
	if err == nil {
		err = writeAt(w.sums, grown.blocks.encode(last), uint64(last)*recordSize)
	}
	if err != nil {
		_ = w.data.Truncate(int64(w.file.size())) // so that others read no half event; opening it again does the same
		return err
	}
	w.file = grown
	return nil
}

// markInUse does as a server does: the flag tells readers that the file is growing, or that a crash has ended it.
func (w *appender) markInUse(inUse bool) error {
	flags := byte(w.file.format.Event.Flags()) &^ binlog.FlagInUse
	if inUse {
		flags |= binlog.FlagInUse
	}
	return writeAt(w.data, []byte{flags}, flagOffset)
}

// take adds a chunk, and completes the file if the chunk ends it.
func (w *appender) take(c *chunk) error {
	if err := w.add(c.data); err != nil || !endsFile(c) {
		return err
	}
	if err := w.flush(); err != nil {
		return err
	}
	w.file.next, w.file.stopped = c.rotatesTo, c.last == binlog.StopEvent
	return w.markInUse(false)
}

func endsFile(c *chunk) bool { return c.last == binlog.RotateEvent || c.last == binlog.StopEvent }

func (w *appender) sync() error  { return errors.Join(w.data.Sync(), w.sums.Sync()) }
func (w *appender) close() error { return errors.Join(w.data.Close(), w.sums.Close()) }
