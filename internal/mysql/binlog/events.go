package binlog

import (
	"bufio"
	"errors"
	"io"
	"iter"
	"slices"
)

// Events gives the events that are laid end to end in data, each with its offset
// there. It ends before the first that is not whole. The events point into data.
func Events(data []byte) iter.Seq2[int, Event] {
	return func(yield func(int, Event) bool) {
		for offset := 0; len(data)-offset >= HeaderSize; {
			e := Event(data[offset:])
			size := e.Size()
			if size < HeaderSize || size > len(e) || !yield(offset, e[:size:size]) {
				return
			}
			offset += size
		}
	}
}

// Scanner is Events for a stream, such as a transaction that has spilled to disk.
// It holds one event at a time.
type Scanner struct {
	in    *bufio.Reader
	event Event
	err   error
}

const scanChunk = 64 << 10

// NewScanner reads events that are laid end to end.
func NewScanner(events io.Reader) *Scanner {
	return &Scanner{in: bufio.NewReaderSize(events, scanChunk)}
}

// Events gives each event with its offset in the stream. An event is valid until
// the next. If the loop runs to its end, ask Err.
func (s *Scanner) Events() iter.Seq2[uint64, Event] { return s.each(true) }

// Heads is Events, but gives only the first 64 KiB of an event, whose Size tells its true length.
func (s *Scanner) Heads() iter.Seq2[uint64, Event] { return s.each(false) }

// Err is why the events ended early, or nil if the stream ended after a whole event.
func (s *Scanner) Err() error { return s.err }

func (s *Scanner) each(whole bool) iter.Seq2[uint64, Event] {
	return func(yield func(uint64, Event) bool) {
		for offset := uint64(0); s.more(); offset += uint64(s.event.Size()) {
			s.err = s.read(whole)
			if errors.Is(s.err, io.EOF) {
				s.err = io.ErrUnexpectedEOF
			}
			if s.err != nil || !yield(offset, s.event) {
				return
			}
		}
	}
}

func (s *Scanner) more() bool {
	_, err := s.in.Peek(1)
	if err != nil && !errors.Is(err, io.EOF) {
		s.err = err
	}
	return err == nil
}

// read takes memory as the bytes arrive, and so not on a header's word alone.
func (s *Scanner) read(whole bool) error {
	header, err := s.in.Peek(HeaderSize)
	if err != nil {
		return err
	}
	size := Event(header).Size()
	if size < HeaderSize {
		return errSize
	}
	keep := size
	if !whole {
		keep = min(size, scanChunk)
	}
	for s.event = s.event[:0]; len(s.event) < keep; {
		have := len(s.event)
		step := min(keep-have, max(have, scanChunk))
		s.event = slices.Grow(s.event, step)[:have+step]
		if _, err := io.ReadFull(s.in, s.event[have:]); err != nil {
			return err
		}
	}
	_, err = s.in.Discard(size - keep)
	return err
}
