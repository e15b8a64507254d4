package binlog

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/iotest"
)

func laidEndToEnd(bodySizes ...int) (data []byte, offsets []uint64) {
	for i, size := range bodySizes {
		offsets = append(offsets, uint64(len(data)))
		data = append(data, NewEvent(Header{Type: QueryEvent}, bytes.Repeat([]byte{byte(i + 1)}, size), false)...)
	}
	return data, offsets
}

func TestEventsLaidEndToEnd(t *testing.T) {
	data, want := laidEndToEnd(0, 5*scanChunk, 7)
	var inMemory, whole, heads []uint64
	var headSizes []int
	for offset := range Events(data) {
		inMemory = append(inMemory, uint64(offset))
	}
	for offset, e := range NewScanner(bytes.NewReader(data)).Events() {
		whole = append(whole, offset)
		if e.Check() != nil || !bytes.HasPrefix(data[offset:], e) {
			t.Errorf("the event at %d has other bytes", offset)
		}
	}
	for offset, e := range NewScanner(bytes.NewReader(data)).Heads() {
		heads, headSizes = append(heads, offset), append(headSizes, len(e))
	}
	if !slices.Equal(inMemory, want) || !slices.Equal(whole, want) || !slices.Equal(heads, want) {
		t.Errorf("offsets %v, %v and %v, want %v", inMemory, whole, heads, want)
	}
	if !slices.Equal(headSizes, []int{HeaderSize, scanChunk, HeaderSize + 7}) {
		t.Errorf("heads of %v bytes", headSizes)
	}
}

func TestAScannerSaysWhyItEnded(t *testing.T) {
	data, offsets := laidEndToEnd(3, 40)
	for want, in := range map[error]io.Reader{
		nil:                 bytes.NewReader(data[:offsets[1]]),
		io.ErrUnexpectedEOF: bytes.NewReader(data[:offsets[1]+HeaderSize]),
		ErrMalformed:        bytes.NewReader(append(data[:offsets[1]:offsets[1]], make([]byte, HeaderSize)...)),
		io.ErrClosedPipe:    io.MultiReader(bytes.NewReader(data[:offsets[1]]), iotest.ErrReader(io.ErrClosedPipe)),
	} {
		s, count := NewScanner(in), 0
		for range s.Events() {
			count++
		}
		if count != 1 || !errors.Is(s.Err(), want) {
			t.Errorf("%d events and %v, want 1 and %v", count, s.Err(), want)
		}
	}
}

// Memory and a stream give the same events, and the Scanner fails just if bytes are left over.
func FuzzEvents(f *testing.F) {
	data, _ := laidEndToEnd(0, 9)
	f.Add(data)
	f.Add(append(data, bytes.Repeat([]byte{0xff}, HeaderSize)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		var inMemory, streamed []byte
		for _, e := range Events(data) {
			inMemory = append(inMemory, e...)
		}
		s := NewScanner(bytes.NewReader(data))
		for _, e := range s.Events() {
			streamed = append(streamed, e...)
		}
		if !bytes.Equal(inMemory, streamed) || !bytes.HasPrefix(data, streamed) || (s.Err() == nil) != (len(streamed) == len(data)) {
			t.Errorf("of %d bytes, %d and %d were given: %v", len(data), len(inMemory), len(streamed), s.Err())
		}
		if cap(s.event) > 4*len(data)+2*scanChunk {
			t.Errorf("%d bytes took %d of memory", len(data), cap(s.event))
		}
	})
}
