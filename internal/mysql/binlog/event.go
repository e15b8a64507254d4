// Package binlog reads and makes the bytes of binlog events, and names positions.
package binlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// Magic opens every binlog file.
const Magic = "\xfebin"

// Sizes in bytes.
const (
	FirstOffset  = 4 // where a file's first event starts
	HeaderSize   = 19
	ChecksumSize = 4
)

// Type is an event's type code.
type Type byte

// The event types that the project tells apart.
const (
	StartEvent           Type = 1 // of servers before 5.0
	QueryEvent           Type = 2
	StopEvent            Type = 3
	RotateEvent          Type = 4
	IntvarEvent          Type = 5
	AppendBlockEvent     Type = 9
	RandEvent            Type = 13
	UserVarEvent         Type = 14
	FormatEvent          Type = 15
	XidEvent             Type = 16
	BeginLoadEvent       Type = 17
	TableMapEvent        Type = 19
	WriteRowsEvent       Type = 23
	UpdateRowsEvent      Type = 24
	DeleteRowsEvent      Type = 25
	IncidentEvent        Type = 26
	HeartbeatEvent       Type = 27
	RowsQueryEvent       Type = 29
	WriteRowsV2Event     Type = 30
	UpdateRowsV2Event    Type = 31
	DeleteRowsV2Event    Type = 32
	GTIDEvent            Type = 33
	AnonymousGTIDEvent   Type = 34
	XAPrepareEvent       Type = 38
	HeartbeatV2Event     Type = 41
	TaggedGTIDEvent      Type = 42
	AnnotateRowsEvent    Type = 160
	MariaDBGTIDEvent     Type = 162
	CompressedQueryEvent Type = 165
)

// Flags in an event's header.
const (
	FlagInUse      = 0x01 // the file was open; set in place, so outside the checksum
	FlagArtificial = 0x20 // made for one dump, in no file
	FlagRelayLog   = 0x40 // a replica's SQL thread does not apply it
)

// ErrMalformed is wrapped by every error about an event's bytes.
var ErrMalformed = errors.New("malformed event")

func malformed(what string) error { return fmt.Errorf("%w: %s", ErrMalformed, what) }

// Event is one whole event. Its methods need a header, which Check ensures.
//
//	0          4     5          9     13       17     19
//	timestamp  type  server id  size  log_pos  flags  body  [CRC32]
type Event []byte

// Check reports whether e has a header, and the size that the header states.
func (e Event) Check() error {
	if len(e) < HeaderSize || e.Size() != len(e) {
		return errSize
	}
	return nil
}

var errSize = malformed("its size is not what its header states")

// Timestamp is when the event's statement began, in Unix seconds.
func (e Event) Timestamp() uint32 { return binary.LittleEndian.Uint32(e) }

// Type is the event's type code.
func (e Event) Type() Type { return Type(e[4]) }

// ServerID names the server that first logged the event.
func (e Event) ServerID() uint32 { return binary.LittleEndian.Uint32(e[5:]) }

// Size is the length that the header states.
func (e Event) Size() int { return int(binary.LittleEndian.Uint32(e[9:])) }

// LogPos is the low 32 bits of the offset at which the event ends, or 0 if it is in no file.
func (e Event) LogPos() uint32 { return binary.LittleEndian.Uint32(e[13:]) }

// Flags are the header's flags.
func (e Event) Flags() uint16 { return binary.LittleEndian.Uint16(e[17:]) }

// SetTimestamp changes the header in place.
func (e Event) SetTimestamp(t uint32) { binary.LittleEndian.PutUint32(e, t) }

// SetSize changes the header in place.
func (e Event) SetSize(n int) { binary.LittleEndian.PutUint32(e[9:], uint32(n)) }

// SetLogPos changes the header in place.
func (e Event) SetLogPos(p uint32) { binary.LittleEndian.PutUint32(e[13:], p) }

// SetFlags changes the header in place.
func (e Event) SetFlags(f uint16) { binary.LittleEndian.PutUint16(e[17:], f) }

// ChecksumOK reports whether e ends with the CRC32 of the bytes before.
func (e Event) ChecksumOK() bool {
	end := len(e) - ChecksumSize
	return end >= HeaderSize && binary.LittleEndian.Uint32(e[end:]) == e.checksum()
}

// Seal writes the CRC32 into e's last four bytes.
func (e Event) Seal() {
	binary.LittleEndian.PutUint32(e[len(e)-ChecksumSize:], e.checksum())
}

func (e Event) checksum() uint32 {
	covered := e[:len(e)-ChecksumSize]
	if e.Type() == FormatEvent && e.Flags()&FlagInUse != 0 {
		covered = append(Event(nil), covered...)
		covered.SetFlags(e.Flags() &^ FlagInUse)
	}
	return crc32.ChecksumIEEE(covered)
}

// Header holds the fields of a new event that its maker chooses.
type Header struct {
	Timestamp uint32
	Type      Type
	ServerID  uint32
	LogPos    uint32
	Flags     uint16
}

// NewEvent makes an event from its header and body.
func NewEvent(h Header, body []byte, checksum bool) Event {
	size := HeaderSize + len(body)
	if checksum {
		size += ChecksumSize
	}
	e := make(Event, size)
	e.SetTimestamp(h.Timestamp)
	e[4] = byte(h.Type)
	binary.LittleEndian.PutUint32(e[5:], h.ServerID)
	e.SetSize(size)
	e.SetLogPos(h.LogPos)
	e.SetFlags(h.Flags)
	copy(e[HeaderSize:], body)
	if checksum {
		e.Seal()
	}
	return e
}

// Body is what lies between the header and the checksum, if the stream has checksums.
func (e Event) Body(checksum bool) []byte {
	end := len(e)
	if checksum {
		end = max(end-ChecksumSize, HeaderSize)
	}
	return e[HeaderSize:end]
}
