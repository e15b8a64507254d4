package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
)

// A packet is a frame and a payload. A payload of maxPayload bytes goes on in
// the next packet, which may be empty.
//
//	payload size (3)  sequence number (1)  payload
//
// In a dump, a payload is 0x00 and an event, 0xfe for the end, or 0xff and an error.
const (
	frameSize  = 4
	maxPayload = 1<<24 - 1

	readSize = 128 << 10
	keepSize = 4 << 20 // a larger buffer is let go after the event that needed it
)

// TooLargeError is an event past the reader's limit.
type TooLargeError struct{ Size, Limit int64 }

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("an event of %d bytes is past the limit of %d", e.Size, e.Limit)
}

var errSequence = errors.New("packets out of order")

// EventReader reads the packets of a dump.
type EventReader struct {
	from       io.Reader
	limit      int64
	buf        []byte
	start, end int // buf[start:end] is unread
	sequence   byte
	large      []byte // holds a payload that buf cannot
}

// NewEventReader reads events of at most limit bytes.
func NewEventReader(from io.Reader, limit int64) *EventReader {
	return &EventReader{from: from, limit: limit, buf: make([]byte, readSize), sequence: 1}
}

// Buffered gives the next event if it has arrived whole, and otherwise nil. It never waits.
func (r *EventReader) Buffered() binlog.Event {
	unread := r.buf[r.start:r.end]
	if len(unread) < frameSize+1+binlog.HeaderSize {
		return nil
	}
	end := frameSize + int(binary.LittleEndian.Uint32(unread)&maxPayload)
	if end > len(unread) || end < frameSize+1+binlog.HeaderSize || unread[3] != r.sequence || unread[frameSize] != mysql.OK_HEADER {
		return nil
	}
	e := binlog.Event(unread[frameSize+1 : end])
	if e.Size() != len(e) || int64(len(e)) > r.limit {
		return nil
	}
	r.start += end
	r.sequence++
	return e
}

// Next waits for the next event, which is valid until the next call. The end of
// the dump is io.EOF, and the server's error a *mysql.MyError.
func (r *EventReader) Next() (binlog.Event, error) {
	if e := r.Buffered(); e != nil {
		return e, nil
	}
	if cap(r.large) > keepSize {
		r.large = nil
	}
	payload, err := r.payload()
	switch {
	case err != nil:
		return nil, err
	case len(payload) == 0:
		return nil, errors.New("an empty packet in a dump")
	case payload[0] == mysql.OK_HEADER:
		e := pastTornHeader(payload[1:])
		if err := e.Check(); err != nil {
			return nil, err
		}
		return e, r.checkSize(e)
	case payload[0] == mysql.EOF_HEADER:
		return nil, io.EOF
	case payload[0] == mysql.ERR_HEADER:
		return nil, parseError(payload[1:])
	}
	return nil, fmt.Errorf("a packet of kind %#x in a dump", payload[0])
}

// pastTornHeader undoes a slip of MySQL 5.1. It takes an event that a crash has torn for the
// end of its file, but leaves that event's header in the packet, before the Rotate to the next file.
func pastTornHeader(e binlog.Event) binlog.Event {
	if len(e) > binlog.HeaderSize && e.Check() != nil {
		if rest := e[binlog.HeaderSize:]; rest.Check() == nil && rest.Type() == binlog.RotateEvent && rest.Timestamp() == 0 && rest.LogPos() == 0 {
			return rest
		}
	}
	return e
}

func (r *EventReader) checkSize(header binlog.Event) error {
	if size := int64(header.Size()); size > r.limit {
		return &TooLargeError{size, r.limit}
	}
	return nil
}

// parseError reads: code (2)  [# state (5)]  message
func parseError(payload []byte) error {
	c := binlog.NewCursor(payload)
	code := uint16(c.Uint(2))
	message := c.Rest()
	if len(message) >= 6 && message[0] == '#' {
		message = message[6:]
	}
	return mysql.NewError(code, string(message))
}

func (r *EventReader) payload() ([]byte, error) {
	size, err := r.frame()
	if err != nil {
		return nil, err
	}
	if size > len(r.buf) {
		return r.largePayload(size)
	}
	if err := r.fill(size); err != nil {
		return nil, err
	}
	r.start += size
	return r.buf[r.start-size : r.start], nil
}

// largePayload reads an event straight into a buffer of the size that its header states.
func (r *EventReader) largePayload(size int) ([]byte, error) {
	if err := r.fill(1 + binlog.HeaderSize); err != nil {
		return nil, err
	}
	header := binlog.Event(r.buf[r.start+1 : r.end])
	if err := r.checkSize(header); err != nil {
		return nil, err
	}
	total := 1 + header.Size()
	if cap(r.large) < total {
		r.large = make([]byte, total)
	}
	for at := 0; ; {
		if at+size > total {
			return nil, fmt.Errorf("%w: longer than its header states", binlog.ErrMalformed)
		}
		part := r.large[at : at+size]
		copied := copy(part, r.buf[r.start:r.end])
		r.start += copied
		if _, err := io.ReadFull(r.from, part[copied:]); err != nil {
			return nil, broken(err)
		}
		at += size
		if size < maxPayload {
			return r.large[:at], nil
		}
		var err error
		size, err = r.frame()
		if err != nil {
			return nil, err
		}
	}
}

func (r *EventReader) frame() (size int, err error) {
	if err := r.fill(frameSize); err != nil {
		return 0, err
	}
	frame := binary.LittleEndian.Uint32(r.buf[r.start:])
	if byte(frame>>24) != r.sequence {
		return 0, errSequence
	}
	r.start += frameSize
	r.sequence++
	return int(frame & maxPayload), nil
}

// fill waits until n bytes are unread.
func (r *EventReader) fill(n int) error {
	if r.end-r.start >= n {
		return nil
	}
	r.start, r.end = 0, copy(r.buf, r.buf[r.start:r.end])
	read, err := io.ReadAtLeast(r.from, r.buf[r.end:], n-r.end)
	r.end += read
	return broken(err)
}

// broken keeps a closed socket from looking like the end of the dump.
func broken(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the connection was closed")
	}
	return err
}
