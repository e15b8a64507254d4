package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
)

const writeSize = 128 << 10

// A writer holds a buffer only while it has bytes to send, so idle replicas cost no memory.
var writeBuffers = sync.Pool{New: func() any { return new([writeSize]byte) }}

// EventWriter frames the packets of a dump and sends them in batches. After an
// error it does nothing, and Flush and Err report it.
type EventWriter struct {
	to       io.Writer
	buf      *[writeSize]byte
	used     int
	sequence byte
	err      error

	left, inPacket int  // bytes still to come of the payload, and of its current packet
	continued      bool // the current packet is full, so another must follow

	small [frameSize]byte // for a frame or a kind; a literal would go to the heap, once for each event
}

// NewEventWriter answers a dump request that has just been read.
func NewEventWriter(to io.Writer) *EventWriter { return &EventWriter{to: to, sequence: 1} }

// Events sends whole, checked events that lie end to end.
func (w *EventWriter) Events(events []byte) {
	for len(events) > 0 && w.err == nil {
		events = w.fitting(events)
		if len(events) > 0 {
			size := binlog.Event(events).Size()
			w.begin(mysql.OK_HEADER, size)
			w.payload(events[:size])
			events = events[size:]
		}
	}
}

// fitting frames events while they fit the buffer, and gives the rest.
func (w *EventWriter) fitting(events []byte) []byte {
	out, sequence := w.room(), w.sequence
	for len(events) > 0 {
		size := binlog.Event(events).Size()
		if frameSize+1+size > len(out) {
			break
		}
		// The frame and the zero after it in one store; the event overwrites the excess.
		binary.LittleEndian.PutUint64(out, uint64(size+1)|uint64(sequence)<<24)
		copy(out[frameSize+1:], events[:size])
		out, events = out[frameSize+1+size:], events[size:]
		sequence++
	}
	w.used, w.sequence = writeSize-len(out), sequence
	return events
}

// Copy is Events for those in a file. It holds no event in memory.
func (w *EventWriter) Copy(from io.Reader) {
	in := bufio.NewReaderSize(from, 64<<10)
	for w.err == nil {
		header, err := in.Peek(binlog.HeaderSize)
		if err != nil {
			if len(header) > 0 || !errors.Is(err, io.EOF) {
				w.err = err
			}
			return
		}
		if w.copyBuffered(in) {
			continue
		}
		w.begin(mysql.OK_HEADER, binlog.Event(header).Size())
		for w.left > 0 && w.err == nil {
			part, err := in.Peek(min(w.left, max(in.Buffered(), 1)))
			if err != nil {
				w.err = err
			}
			w.payload(part)
			_, _ = in.Discard(len(part)) // they were just peeked
		}
	}
}

// copyBuffered sends the whole events that have been read, and reports whether there were any.
func (w *EventWriter) copyBuffered(in *bufio.Reader) bool {
	buffered, _ := in.Peek(in.Buffered())
	whole := 0
	for _, e := range binlog.Events(buffered) {
		whole += len(e)
	}
	w.Events(buffered[:whole])
	_, _ = in.Discard(whole) // they were just peeked
	return whole > 0
}

// EOF ends a dump that does not wait.
func (w *EventWriter) EOF() {
	w.begin(mysql.EOF_HEADER, 4)
	w.payload([]byte{0, 0, byte(mysql.SERVER_STATUS_AUTOCOMMIT), 0})
}

// Error ends a dump with an error.
func (w *EventWriter) Error(code uint16, message string) {
	const maxMessage = 511 // what clients have room for
	body := append(binary.LittleEndian.AppendUint16(nil, code), "#HY000"...)
	body = append(body, message[:min(len(message), maxMessage)]...)
	w.begin(mysql.ERR_HEADER, len(body))
	w.payload(body)
}

// begin starts a payload: its kind, and size more bytes.
func (w *EventWriter) begin(kind byte, size int) {
	w.left = 1 + size
	w.frame()
	w.payload(append(w.small[:0], kind))
}

func (w *EventWriter) frame() {
	w.inPacket = min(w.left, maxPayload)
	w.continued = w.inPacket == maxPayload
	w.put(append(w.small[:0], byte(w.inPacket), byte(w.inPacket>>8), byte(w.inPacket>>16), w.sequence))
	w.sequence++
}

func (w *EventWriter) payload(p []byte) {
	for len(p) > 0 {
		n := min(len(p), w.inPacket)
		w.put(p[:n])
		p, w.left, w.inPacket = p[n:], w.left-n, w.inPacket-n
		if w.inPacket == 0 && w.continued {
			w.frame()
		}
	}
}

func (w *EventWriter) put(p []byte) {
	for len(p) > 0 && w.err == nil {
		if w.used == 0 && len(p) >= writeSize { // a copy would save no write
			n := min(len(p), 4*writeSize) // each write must finish within the stall time
			_, w.err = w.to.Write(p[:n])
			p = p[n:]
			continue
		}
		n := copy(w.room(), p)
		w.used, p = w.used+n, p[n:]
		if w.used == writeSize {
			w.send()
		}
	}
}

func (w *EventWriter) room() []byte {
	if w.buf == nil {
		w.buf, _ = writeBuffers.Get().(*[writeSize]byte)
	}
	return w.buf[w.used:]
}

func (w *EventWriter) send() {
	if w.used > 0 && w.err == nil {
		_, w.err = w.to.Write(w.buf[:w.used])
	}
	w.used = 0
}

// Flush sends what is buffered.
func (w *EventWriter) Flush() error {
	if w.buf != nil {
		w.send()
		writeBuffers.Put(w.buf)
		w.buf = nil
	}
	return w.err
}

// Err is the first error so far.
func (w *EventWriter) Err() error { return w.err }
