package wire

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
)

// Relay passes a Peer's commands to a server, and the answers back, byte for byte.
// It reads of them only what tells where they end, and holds no packet whole.
type Relay struct {
	peer      *Peer
	server    net.Conn
	stallTime time.Duration

	fromServer *bufio.Reader
	toPeer     *bufio.Writer
	peerLeft   atomic.Bool
	unwatch    func() // ends the watch on the peer
}

// ErrPeerLeft is a client that hung up, or stalled, while the server may still be running its command.
var ErrPeerLeft = errors.New("the client left before the end of the answer")

const relayBuffer = 32 << 10

// NewRelay takes a connection that was made with the peer's AsGuest, and runs no query. Either
// side may take no data for stallTime. After any error, both connections can only be closed.
func NewRelay(peer *Peer, server *Client, stallTime time.Duration) *Relay {
	r := &Relay{peer: peer, server: server.conn.Conn.Conn, stallTime: stallTime}
	r.toPeer = bufio.NewWriterSize(writerFunc(r.writePeer), relayBuffer)
	r.fromServer = bufio.NewReaderSize(r.server, relayBuffer)
	return r
}

// Relayable reports whether a Relay knows the answer to a command. It does not know dumps, or a change of user.
func Relayable(code byte) bool { return answers[code] != nil }

var answers = map[byte]func(*Relay) error{
	mysql.COM_QUERY:        (*Relay).results,
	mysql.COM_STMT_EXECUTE: (*Relay).results,
	mysql.COM_PROCESS_INFO: (*Relay).results,
	mysql.COM_STMT_PREPARE: (*Relay).prepared,
	mysql.COM_STMT_FETCH:   (*Relay).list,
	mysql.COM_FIELD_LIST:   (*Relay).list,

	mysql.COM_STMT_CLOSE:          (*Relay).nothing,
	mysql.COM_STMT_SEND_LONG_DATA: (*Relay).nothing,

	mysql.COM_INIT_DB:          (*Relay).outcome,
	mysql.COM_PING:             (*Relay).outcome,
	mysql.COM_STMT_RESET:       (*Relay).outcome,
	mysql.COM_SET_OPTION:       (*Relay).outcome,
	mysql.COM_RESET_CONNECTION: (*Relay).outcome,
	mysql.COM_PROCESS_KILL:     (*Relay).outcome,
	mysql.COM_REFRESH:          (*Relay).outcome,
	mysql.COM_DEBUG:            (*Relay).outcome,
	mysql.COM_SHUTDOWN:         (*Relay).outcome,
}

// Pass sends on the Relayable command that the peer's Command has just given, and returns after the answer.
func (r *Relay) Pass(code byte, payload []byte) error {
	toServer := r.toServer()
	_, _ = toServer.Write(append(append(r.peer.frame[:frameSize:frameSize], code), payload...))
	if err := r.peer.copyRest(toServer); err != nil {
		return ErrPeerLeft
	}
	r.watchPeer()
	err := answers[code](r)
	r.unwatch()
	if failure := r.toPeer.Flush(); err == nil {
		return failure
	}
	if r.peerLeft.Load() {
		return ErrPeerLeft
	}
	return err
}

// Idle closes the peer's connection if the server ends its own, until stop is called.
func (r *Relay) Idle() (stop func()) {
	return watch(r.server, func() error {
		_, err := r.fromServer.Peek(1)
		return err
	}, func() { _ = r.peer.Close() })
}

// Touch keeps the server from taking the connection for idle, by a command that has no answer and no effect.
func (r *Relay) Touch() {
	_, _ = r.toServer().Write([]byte{5, 0, 0, 0, mysql.COM_STMT_CLOSE, 0, 0, 0, 0})
}

// watch calls gone when a read returns, unless stop has come first.
func watch(conn net.Conn, read func() error, gone func()) (stop func()) {
	_ = conn.SetReadDeadline(time.Time{})
	done := make(chan struct{})
	go func() {
		defer close(done)
		if !errors.Is(read(), os.ErrDeadlineExceeded) {
			gone()
		}
	}()
	return func() {
		_ = conn.SetReadDeadline(time.Now())
		<-done
		_ = conn.SetReadDeadline(time.Time{})
	}
}

// watchPeer ends the wait for the server when the peer hangs up. What it says before that stays for Command.
func (r *Relay) watchPeer() {
	in := r.peer.in
	r.unwatch = watch(r.peer, func() error {
		for in.Buffered() < in.Size() {
			if _, err := in.Peek(in.Buffered() + 1); err != nil {
				return err
			}
		}
		return os.ErrDeadlineExceeded // it has sent too much ahead to be watched
	}, func() {
		r.peerLeft.Store(true)
		_ = r.server.SetReadDeadline(time.Now())
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (r *Relay) writePeer(p []byte) (int, error) {
	_ = r.peer.SetWriteDeadline(time.Now().Add(r.stallTime))
	n, err := r.peer.Write(p)
	if err != nil {
		r.peerLeft.Store(true)
	}
	return n, err
}

// toServer never fails: a server that refuses a command as too large hangs up
// in the middle of it, and the peer must finish before it can be told.
func (r *Relay) toServer() io.Writer {
	var failure error
	return writerFunc(func(p []byte) (int, error) {
		if failure == nil {
			_ = r.server.SetWriteDeadline(time.Now().Add(r.stallTime))
			_, failure = r.server.Write(p)
		}
		if errors.Is(failure, os.ErrDeadlineExceeded) {
			_ = r.server.Close()
		}
		_ = r.peer.SetReadDeadline(time.Now().Add(r.stallTime)) // for the next part
		return len(p), nil
	})
}

// packet is what the relay keeps of a payload that it has passed.
type packet struct {
	head [24]byte // enough for the numbers in an OK
	size int
}

func (p *packet) is(kind byte) bool { return p.size > 0 && p.head[0] == kind }

// isEOF tells an EOF from a row whose first value is 16 MB or more.
func (p *packet) isEOF() bool { return p.is(mysql.EOF_HEADER) && p.size < 9 }

// next passes one payload to the peer, in however many packets.
func (r *Relay) next() (p packet, err error) {
	for size := maxPayload; size == maxPayload; p.size += size {
		frame, err := r.peek(frameSize)
		if err != nil {
			return p, err
		}
		size = payloadSize(frame)
		start, err := r.peek(frameSize + min(size, len(p.head)))
		if err != nil {
			return p, err
		}
		if p.size == 0 {
			copy(p.head[:], start[frameSize:])
		}
		if err := r.copy(frameSize + size); err != nil {
			return p, err
		}
	}
	return p, nil
}

// peek lets the peer have all that has come before it waits for the server.
func (r *Relay) peek(n int) ([]byte, error) {
	if r.fromServer.Buffered() < n {
		if err := r.toPeer.Flush(); err != nil {
			return nil, err
		}
	}
	return r.fromServer.Peek(n)
}

func (r *Relay) copy(n int) error {
	for n > 0 {
		part, err := r.peek(min(n, max(r.fromServer.Buffered(), 1)))
		if err != nil {
			return err
		}
		if _, err := r.toPeer.Write(part); err != nil {
			return err
		}
		n -= len(part)
		_, _ = r.fromServer.Discard(len(part)) // they were just peeked
	}
	return nil
}

// noteStatus reads the flags of an OK or an EOF, and keeps those that outlast it for the peer's other answers.
//
//	0  rows affected  insert id  status (2)
//	0xfe  warnings (2)  status (2)
func (r *Relay) noteStatus(p packet) uint16 {
	const lasting = mysql.SERVER_STATUS_IN_TRANS | mysql.SERVER_STATUS_AUTOCOMMIT | mysql.SERVER_STATUS_NO_BACKSLASH_ESCAPED
	c := binlog.NewCursor(p.head[1:])
	switch {
	case p.is(mysql.OK_HEADER):
		for range 2 {
			c.Bytes(map[byte]int{0xfc: 2, 0xfd: 3, 0xfe: 8}[c.Byte()])
		}
	case p.isEOF():
		c.Bytes(2)
	default:
		return 0
	}
	status := uint16(c.Uint(2))
	r.peer.status = status & lasting
	return status
}

func (*Relay) nothing() error { return nil }

// outcome passes an answer of one packet.
func (r *Relay) outcome() error {
	p, err := r.next()
	if err == nil {
		r.noteStatus(p)
	}
	return err
}

func (r *Relay) list() error {
	_, err := r.untilEOF()
	return err
}

// untilEOF passes columns or rows, and gives the EOF or the error that ends them.
func (r *Relay) untilEOF() (packet, error) {
	for {
		p, err := r.next()
		if err != nil || p.isEOF() || p.is(mysql.ERR_HEADER) {
			return p, err
		}
	}
}

// prepared passes the answer to COM_STMT_PREPARE.
//
//	0  statement id (4)  columns (2)  parameters (2)    [each parameter  EOF]    [each column  EOF]
func (r *Relay) prepared() error {
	p, err := r.next()
	if err != nil || !p.is(mysql.OK_HEADER) {
		return err
	}
	c := binlog.NewCursor(p.head[5:])
	for range 2 {
		if c.Uint(2) > 0 && err == nil {
			err = r.list()
		}
	}
	return err
}

// results passes the answer to each statement of a query, or each result of a procedure.
func (r *Relay) results() error {
	for {
		last, err := r.result()
		if err != nil || r.noteStatus(last)&mysql.SERVER_MORE_RESULTS_EXISTS == 0 {
			return err
		}
	}
}

// result passes one of these, and gives its last packet:
//
//	OK, or an error
//	0xfb file name    (the client sends the file)    OK, or an error
//	column count  each column  EOF    [unless a cursor holds them: each row  EOF, or an error]
func (r *Relay) result() (packet, error) {
	first, err := r.next()
	if err != nil || first.is(mysql.OK_HEADER) || first.is(mysql.ERR_HEADER) {
		return first, err
	}
	if first.is(mysql.LocalInFile_HEADER) {
		if err := r.upload(); err != nil {
			return first, err
		}
		return r.next()
	}
	end, err := r.untilEOF()
	if err != nil || !end.isEOF() || r.noteStatus(end)&mysql.SERVER_STATUS_CURSOR_EXISTS != 0 {
		return end, err
	}
	return r.untilEOF()
}

// upload passes the file of a LOAD DATA LOCAL to the server. An empty payload ends it.
func (r *Relay) upload() error {
	r.unwatch()
	defer r.watchPeer()
	if err := r.toPeer.Flush(); err != nil {
		return err
	}
	toServer := r.toServer()
	_ = r.peer.SetReadDeadline(time.Now().Add(r.stallTime))
	for continued := false; ; {
		size, err := r.peer.copyPacket(toServer)
		if err != nil {
			r.peerLeft.Store(true)
			return err
		}
		if size == 0 && !continued {
			return nil
		}
		continued = size == maxPayload
	}
}
