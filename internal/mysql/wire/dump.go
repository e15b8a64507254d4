package wire

import (
	"encoding/binary"
	"errors"
	"net"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
)

// DumpRequest is COM_BINLOG_DUMP.
//
//	0x12  offset (4)  flags (2)  server id (4)  file name
type DumpRequest struct {
	From     binlog.Position
	Flags    uint16
	ServerID uint32
}

const dumpNonBlocking = 1

// Waits reports whether the dump stays for new events, rather than end with EOF.
func (r DumpRequest) Waits() bool { return r.Flags&dumpNonBlocking == 0 && r.ServerID != 0 }

// ParseDumpRequest reads the command's payload after its first byte.
func ParseDumpRequest(payload []byte) (DumpRequest, error) {
	c := binlog.NewCursor(payload)
	r := DumpRequest{From: binlog.Position{Offset: c.Uint(4)}, Flags: uint16(c.Uint(2)), ServerID: uint32(c.Uint(4))}
	r.From.File = string(c.Rest())
	if c.Short() || len(r.From.File) > 512 {
		return DumpRequest{}, errors.New("malformed COM_BINLOG_DUMP")
	}
	return r, nil
}

// Dump sends the request. From then on, the connection can only be read and closed.
func (c *Client) Dump(r DumpRequest) (net.Conn, error) {
	if r.ServerID == 0 {
		r.Flags |= dumpNonBlocking
	}
	return c.DumpAsIs(r)
}

// DumpAsIs is Dump, but adds no flag to a request with server id 0.
func (c *Client) DumpAsIs(r DumpRequest) (net.Conn, error) {
	packet := []byte{0, 0, 0, 0, mysql.COM_BINLOG_DUMP}
	packet = binary.LittleEndian.AppendUint32(packet, uint32(r.From.Offset))
	packet = binary.LittleEndian.AppendUint16(packet, r.Flags)
	packet = binary.LittleEndian.AppendUint32(packet, r.ServerID)
	packet = append(packet, r.From.File...)
	binary.LittleEndian.PutUint32(packet, uint32(len(packet)-frameSize))
	stream := c.conn.Conn.Conn
	_, err := stream.Write(packet)
	return stream, err
}
