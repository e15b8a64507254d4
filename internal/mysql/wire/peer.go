package wire

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// MaxCommand is as much of a command as is held in memory. It is far above anything that a replica says.
const MaxCommand = 64 << 10

// Peer is a client that has logged in. Conn is its stream, inside TLS if it asked for that.
type Peer struct {
	net.Conn
	// LongCommands makes Command give the start of one past MaxCommand, for a Relay to pass on.
	LongCommands bool

	id       uint32
	hello    hello
	in       *bufio.Reader
	sequence byte   // of the next packet
	status   uint16 // the session's flags, as each answer states them

	frame  [frameSize]byte // of the last command's first packet
	unread int             // bytes of that packet that Command has left
}

// User is the name that it logged in with.
func (p *Peer) User() string { return p.hello.user }

// ID is the connection id from its greeting.
func (p *Peer) ID() uint32 { return p.id }

// Database is the one that it named in its login, if any.
func (p *Peer) Database() string { return p.hello.database }

// Program is what it calls itself. Clients from before MySQL 5.6 do not say.
func (p *Peer) Program() string { return p.hello.program }

// Interactive reports whether it asked for interactive_timeout in place of wait_timeout.
func (p *Peer) Interactive() bool { return p.hello.capabilities&mysql.CLIENT_INTERACTIVE != 0 }

// AsGuest is the login that gives a session on another server the database, collation and options that it asked for.
func (p *Peer) AsGuest(password string) Guest {
	return Guest{
		User: p.hello.user, Password: password, Database: p.hello.database,
		Collation: p.hello.collation, Capabilities: p.hello.capabilities & sessionCapabilities,
	}
}

// LikeAServer reports whether it logged in as a replica does: by MySQL's own client library, with no option for statements.
func (p *Peer) LikeAServer() bool {
	const always = mysql.CLIENT_LONG_FLAG | mysql.CLIENT_TRANSACTIONS
	const never = mysql.CLIENT_FOUND_ROWS | mysql.CLIENT_ODBC | mysql.CLIENT_IGNORE_SPACE | mysql.CLIENT_INTERACTIVE | mysql.CLIENT_MULTI_STATEMENTS
	library := p.hello.library // before 5.6 it gives none
	return p.hello.capabilities&(always|never) == always && p.hello.database == "" &&
		(library == "" || library == "libmysql" || library == "libmariadb")
}

// Command reads the client's next command.
func (p *Peer) Command() (code byte, payload []byte, err error) {
	if _, err := io.ReadFull(p.in, p.frame[:]); err != nil {
		return 0, nil, err
	}
	p.sequence = p.frame[3] + 1
	size := payloadSize(p.frame[:])
	if size == 0 || size > MaxCommand && !p.LongCommands {
		refusal := mysql.NewError(mysql.ER_NET_PACKET_TOO_LARGE,
			fmt.Sprintf("a command of %d bytes: binlogmend takes 1 to %d, and more only with queries: true", size, MaxCommand))
		_ = p.Refuse(refusal)
		return 0, nil, refusal
	}
	payload = make([]byte, min(size, MaxCommand))
	if _, err := io.ReadFull(p.in, payload); err != nil {
		return 0, nil, err
	}
	p.unread = size - len(payload)
	return payload[0], payload[1:], nil
}

// Partial reports whether Command gave only the start of a command.
func (p *Peer) Partial() bool { return p.unread > 0 }

// copyRest copies what Command has left, with the frames of any further packets.
func (p *Peer) copyRest(to io.Writer) error {
	if !p.Partial() {
		return nil
	}
	_, err := io.CopyN(to, p.in, int64(p.unread))
	p.unread = 0
	for size := payloadSize(p.frame[:]); size == maxPayload && err == nil; {
		size, err = p.copyPacket(to)
	}
	return err
}

// copyPacket copies the client's next packet, and gives the size of its payload.
func (p *Peer) copyPacket(to io.Writer) (int, error) {
	frame, err := p.in.Peek(frameSize)
	if err != nil {
		return 0, err
	}
	size := payloadSize(frame)
	p.sequence = frame[3] + 1
	_, err = io.CopyN(to, p.in, int64(frameSize+size))
	return size, err
}

func payloadSize(frame []byte) int { return int(binary.LittleEndian.Uint32(frame) & maxPayload) }

// send writes the packets of one answer. Each payload must fit a packet.
func (p *Peer) send(payloads ...[]byte) error {
	if err := p.copyRest(io.Discard); err != nil {
		return err
	}
	var packets []byte
	for _, payload := range payloads {
		packets = binary.LittleEndian.AppendUint32(packets, uint32(len(payload))|uint32(p.sequence)<<24)
		packets = append(packets, payload...)
		p.sequence++
	}
	_, err := p.Write(packets)
	return err
}

// OK answers a command that gives no rows.
//
//	0  rows affected  insert id  status (2)  warnings (2)
func (p *Peer) OK() error {
	return p.send([]byte{mysql.OK_HEADER, 0, 0, byte(p.status), byte(p.status >> 8), 0, 0})
}

// Fail answers a command with an error.
func (p *Peer) Fail(code uint16, message string) error {
	return p.Refuse(mysql.NewError(code, message))
}

// Refuse is Fail for an error that has been made, and so has its SQLSTATE.
//
//	0xff  code (2)  #  state (5)  message
func (p *Peer) Refuse(e *mysql.MyError) error {
	return p.send(fmt.Appendf([]byte{mysql.ERR_HEADER, byte(e.Code), byte(e.Code >> 8)}, "#%5.5s%s", e.State, e.Message))
}

// SendText answers COM_STATISTICS.
func (p *Peer) SendText(text string) error { return p.send([]byte(text)) }

// Send answers a command with rows of text, or with OK if r has no columns.
func (p *Peer) Send(r Result) error { return p.SendTable(TextTable(r.Columns, r.Rows...)) }
