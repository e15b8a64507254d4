package archive

import (
	"encoding/binary"
	"strconv"

	"binlogmend/internal/mysql/binlog"
)

// MariaDB sends a reader that does not know its own four event types a stand-in of the
// same length for each. The archive holds the true bytes, so it has to do the same.
const (
	gtidListEvent binlog.Type = 163

	flagThreadSpecific = 0x04
	flagSuppressUse    = 0x08

	queryHeadSize = 13 // thread (4)  seconds (4)  database size (1)  error (2)  status size (2)
)

func needsStandIn(t binlog.Type) bool { return binlog.AnnotateRowsEvent <= t && t <= gtidListEvent }

// makeStandIn changes e in place, and reports whether it had a size that allows that.
func makeStandIn(e binlog.Event, checksum bool) bool {
	original, body := e.Type(), e.Body(checksum)
	standIn, fits := binlog.QueryEvent, true
	switch {
	case e.Role(checksum) == binlog.RoleBegin:
		fits = writeBegin(body)
	case len(body) > queryHeadSize+1:
		writeComment(body, original)
	default:
		standIn, fits = binlog.UserVarEvent, writeNullVariable(body)
	}
	e[4] = byte(standIn)
	e.SetFlags(e.Flags()&^flagThreadSpecific | flagSuppressUse)
	if checksum {
		e.Seal()
	}
	return fits
}

// writeBegin fills the two bytes more of a GTID from a group commit with an empty time zone.
func writeBegin(body []byte) bool {
	const text, timeZoneCode = "\x00BEGIN", 5
	status := len(body) - queryHeadSize - len(text)
	if status != 0 && status != 2 {
		return false
	}
	clear(body)
	body[queryHeadSize-2], body[queryHeadSize] = byte(status), timeZoneCode
	copy(body[queryHeadSize+status:], text)
	return true
}

func writeComment(body []byte, original binlog.Type) {
	clear(body[:queryHeadSize+1])
	text := body[queryHeadSize+1:]
	n := copy(text, "# Dummy event replacing event type ")
	n += copy(text[n:], strconv.Itoa(int(original)))
	n += copy(text[n:], " that slave cannot handle.")
	for i := n; i < len(text); i++ {
		text[i] = ' '
	}
}

// writeNullVariable lays out: name size (4)  name  is null (1)
func writeNullVariable(body []byte) bool {
	nameSize := len(body) - 5
	if nameSize < 1 {
		return false
	}
	binary.LittleEndian.PutUint32(body, uint32(nameSize))
	copy(body[4:], "!dummyvar"[:nameSize])
	body[len(body)-1] = 1
	return true
}
