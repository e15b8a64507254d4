package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/server"
)

// maxCommand is far above anything that a replica says.
const maxCommand = 64 << 10

// Peer is a client that has logged in. Conn is its stream, inside TLS if it asked for that.
type Peer struct {
	net.Conn
	conn *server.Conn
}

// User is the name that it logged in with.
func (p *Peer) User() string { return p.conn.GetUser() }

// ID is the connection id from its greeting.
func (p *Peer) ID() uint32 { return p.conn.ConnectionID() }

// LikeAServer reports whether it logged in as MySQL's own client library does, which is what servers use.
func (p *Peer) LikeAServer() bool {
	const always = mysql.CLIENT_LONG_FLAG | mysql.CLIENT_TRANSACTIONS
	name := p.conn.Attributes()["_client_name"] // before 5.6 it gives none
	return p.conn.Capability()&always == always && (name == "" || name == "libmysql" || name == "libmariadb")
}

// Command reads the client's next command.
func (p *Peer) Command() (code byte, payload []byte, err error) {
	var frame [frameSize]byte
	if _, err := io.ReadFull(p.Conn, frame[:]); err != nil {
		return 0, nil, err
	}
	p.conn.Sequence = frame[3] + 1
	size := binary.LittleEndian.Uint32(frame[:]) & maxPayload
	if size == 0 || size > maxCommand {
		message := fmt.Sprintf("a command of %d bytes: binlogmend takes 1 to %d", size, maxCommand)
		_ = p.Fail(mysql.ER_NET_PACKET_TOO_LARGE, message)
		return 0, nil, mysql.NewError(mysql.ER_NET_PACKET_TOO_LARGE, message)
	}
	payload = make([]byte, size)
	if _, err := io.ReadFull(p.Conn, payload); err != nil {
		return 0, nil, err
	}
	return payload[0], payload[1:], nil
}

// OK answers a command that gives no rows.
func (p *Peer) OK() error { return p.conn.WriteValue(nil) }

// Fail answers a command with an error.
func (p *Peer) Fail(code uint16, message string) error {
	return p.conn.WriteValue(mysql.NewError(code, message))
}

// Send answers a command with rows of text, or with OK if r has no columns.
func (p *Peer) Send(r Result) error {
	if len(r.Columns) == 0 {
		return p.OK()
	}
	set := new(mysql.Resultset)
	for _, name := range r.Columns {
		set.Fields = append(set.Fields, &mysql.Field{Name: []byte(name), Charset: 33, ColumnLength: 1024, Type: mysql.MYSQL_TYPE_VAR_STRING})
	}
	for _, row := range r.Rows {
		var data mysql.RowData
		for _, value := range row {
			data = append(data, mysql.PutLengthEncodedString([]byte(value))...)
		}
		set.RowDatas = append(set.RowDatas, data)
	}
	return p.conn.WriteValue(mysql.NewResult(set))
}
