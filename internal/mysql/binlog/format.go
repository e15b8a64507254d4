package binlog

import (
	"bytes"
	"fmt"
)

// Format is what a file's Format_description says about the events after it.
//
//	binlog version (2)  server version (50)  created (4)  header size (1)
//	post-header size of each type  [checksum algorithm (1)  CRC32 (4)]
type Format struct {
	Event    Event // a copy of the Format_description
	Version  string
	Checksum bool // each event ends with a CRC32
}

const (
	versionSize   = 50
	createdOffset = HeaderSize + 2 + versionSize
)

// ParseFormat reads a Format_description.
func ParseFormat(e Event) (*Format, error) {
	c := NewCursor(e.Body(false))
	layout := c.Uint(2)
	c.Bytes(versionSize + 4)
	headerSize := c.Byte()
	sizes := c.Rest()
	if e.Type() != FormatEvent || c.Short() || layout != 4 || headerSize != HeaderSize {
		return nil, malformed("no Format_description of binlog version 4")
	}
	f := &Format{Event: bytes.Clone(e), Version: WriterVersion(e)}
	if namesAlgorithm(f.Version) {
		if len(sizes) < 1+ChecksumSize {
			return nil, malformed("the Format_description names no checksum algorithm")
		}
		switch algorithm := sizes[len(sizes)-1-ChecksumSize]; algorithm {
		case 0, 255:
		case 1:
			f.Checksum = true
		default:
			return nil, malformed(fmt.Sprintf("unknown checksum algorithm %d", algorithm))
		}
	}
	if f.Checksum && !e.ChecksumOK() {
		return nil, malformed("the Format_description fails its checksum")
	}
	if len(sizes) >= int(TableMapEvent) && sizes[TableMapEvent-1] == 6 {
		return nil, malformed("table ids of four bytes: the oldest supported server is 5.1.30")
	}
	return f, nil
}

// WriterVersion is the server's version in a Format_description, or in the Start event of an older server, whatever else is in it.
func WriterVersion(e Event) string {
	const headerOf323, startOf323 = 13, 13 + 2 + versionSize + 4
	c := NewCursor(e)
	if len(e) == startOf323 {
		c.Bytes(headerOf323 + 2)
	} else {
		c.Bytes(HeaderSize + 2)
	}
	version, _, _ := bytes.Cut(c.Bytes(versionSize), []byte{0})
	return string(version)
}

// namesAlgorithm reports whether such a server knows of checksums, and so ends
// its Format_description with the algorithm even when they are off.
func namesAlgorithm(version string) bool {
	if IsMariaDB(version) {
		return ParseVersion(version) >= 50300
	}
	return ParseVersion(version) >= 50601
}

// AfterStart reports whether the file is the first since the server started.
func (f *Format) AfterStart() bool {
	return !bytes.Equal(f.Event[createdOffset:createdOffset+4], make([]byte, 4))
}

// Repeat makes the Format_description that stands in the middle of a file.
// With log_pos 0 a replica does not count it, and with created 0 it keeps its
// temporary tables. A timestamp of 0 also keeps it out of the replica's lag.
func (f *Format) Repeat(timestamp uint32) Event {
	e := Event(bytes.Clone(f.Event))
	e.SetTimestamp(timestamp)
	e.SetLogPos(0)
	e.SetFlags(e.Flags() &^ FlagInUse)
	clear(e[createdOffset : createdOffset+4])
	if f.Checksum {
		e.Seal()
	}
	return e
}
