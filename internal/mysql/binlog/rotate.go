package binlog

import "encoding/binary"

// ParseRotate reads where a Rotate event leads.
//
//	offset (8)  file name
func ParseRotate(e Event, checksum bool) (Position, error) {
	c := NewCursor(e.Body(checksum))
	offset := c.Uint(8)
	name := c.Rest()
	if c.Short() || len(name) == 0 {
		return Position{}, malformed("a Rotate that names no file")
	}
	return Position{string(name), offset}, nil
}

// NewRotate makes a Rotate that is in no file: its timestamp and log_pos are 0.
func NewRotate(to Position, serverID uint32, flags uint16, checksum bool) Event {
	body := append(binary.LittleEndian.AppendUint64(nil, to.Offset), to.File...)
	return NewEvent(Header{Type: RotateEvent, ServerID: serverID, Flags: flags}, body, checksum)
}

// NewHeartbeat makes a heartbeat for a replica that has read up to at.
func NewHeartbeat(at Position, serverID uint32, checksum bool) Event {
	return NewEvent(Header{Type: HeartbeatEvent, ServerID: serverID, LogPos: uint32(at.Offset)}, []byte(at.File), checksum)
}
