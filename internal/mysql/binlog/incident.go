package binlog

import "fmt"

// DescribeIncident gives the kind of an Incident event, and its message if it has one.
//
//	kind (2)  size (1)  message
func DescribeIncident(e Event, checksum bool) string {
	const lostEvents = 1
	c := NewCursor(e.Body(checksum))
	kind, message := c.Uint(2), c.Bytes(int(c.Byte()))
	text := "LOST_EVENTS"
	if kind != lostEvents {
		text = fmt.Sprint("number ", kind)
	}
	if len(message) > 0 {
		text += ": " + string(message)
	}
	return text
}
