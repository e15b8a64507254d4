package rewrite

import (
	"fmt"
	"io"

	"binlogmend/internal/mysql/binlog"
)

const chunkSize = 128 << 10

// input gives a transaction's events by their offsets in the binlog file. Of a
// spilled transaction it holds a window.
type input struct {
	start, next, end uint64
	window           []byte
	windowStart      uint64
	spilled          *io.SectionReader
}

func (in *input) reset(tx *Transaction) {
	in.start, in.next, in.windowStart = tx.Start.Offset, tx.Start.Offset, tx.Start.Offset
	in.window, in.spilled, in.end = tx.Events, nil, in.start+uint64(len(tx.Events))
	if tx.Spilled != nil {
		in.window, in.spilled, in.end = nil, tx.Spilled, in.start+uint64(tx.Spilled.Size())
	}
}

func (in *input) release()   { in.window, in.spilled = nil, nil }
func (in *input) more() bool { return in.next < in.end }

// held gives the event at an offset if the window has all of it, or else nil.
func (in *input) held(offset uint64) binlog.Event {
	if i := offset - in.windowStart; i < uint64(len(in.window)) { // an earlier offset wraps round
		if e := binlog.Event(in.window[i:]); len(e) >= binlog.HeaderSize {
			if size := e.Size(); size >= binlog.HeaderSize && size <= len(e) {
				return e[:size]
			}
		}
	}
	return nil
}

func (in *input) at(offset uint64) (binlog.Event, error) {
	if e := in.held(offset); e != nil {
		return e, nil
	}
	header, err := in.load(offset, binlog.HeaderSize)
	if err != nil {
		return nil, err
	}
	return in.load(offset, header.Size())
}

// between gives the events from one offset to another.
func (in *input) between(from, to uint64) ([]byte, error) {
	if from >= in.windowStart && to-in.windowStart <= uint64(len(in.window)) {
		return in.window[from-in.windowStart : to-in.windowStart], nil
	}
	return in.load(from, int(to-from))
}

// load moves the window to an offset, and gives its first size bytes.
func (in *input) load(offset uint64, size int) (binlog.Event, error) {
	if in.spilled == nil || size < binlog.HeaderSize || offset+uint64(size) > in.end {
		return nil, fmt.Errorf("%w: its size does not fit its transaction", binlog.ErrMalformed)
	}
	want := int(min(uint64(max(size, chunkSize)), in.end-offset))
	if cap(in.window) < want {
		in.window = make([]byte, want)
	}
	in.window, in.windowStart = in.window[:want], offset
	if n, err := in.spilled.ReadAt(in.window, int64(offset-in.start)); n < want {
		return nil, fmt.Errorf("read a spilled transaction: %w", err)
	}
	return in.window[:size], nil
}
