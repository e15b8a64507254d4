package wire

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
)

// Login is how a server greets and whom it lets in.
type Login struct {
	Version    string
	ID         uint32 // of the connection; by default the next of a rising count
	TLS        *tls.Config
	RequireTLS bool
	Time       time.Duration // for the whole login
	MaxBytes   int64         // of the packets that a client may send before it is in

	// Hash gives SHA1(SHA1(password)) of a user who may log in; it is empty for an empty password.
	Hash func(user string) (hash []byte, ok bool)
	// Admit, if set, may still turn away a client whose password is right.
	Admit func(*Peer) *mysql.MyError
}

// ErrDenied is a login with an unknown user or a wrong password.
var ErrDenied = errors.New("access denied")

var errSilent = errors.New("the client sent nothing")

// Silent reports whether a login failed because the client never spoke.
func Silent(err error) bool { return errors.Is(err, errSilent) }

// Refuse answers a new connection with an error in place of the greeting, which a replica retries.
func Refuse(socket net.Conn, code uint16, message string) {
	size := 3 + len(message)
	packet := append([]byte{byte(size), byte(size >> 8), 0, 0, mysql.ERR_HEADER, byte(code), byte(code >> 8)}, message...)
	_ = socket.SetWriteDeadline(time.Now().Add(time.Second))
	_, _ = socket.Write(packet)
}

var lastConnectionID atomic.Uint32

// Accept greets a client and checks its password. On an error the socket is closed.
func (l *Login) Accept(socket net.Conn) (*Peer, error) {
	peer := &Peer{Conn: socket, id: l.ID, status: mysql.SERVER_STATUS_AUTOCOMMIT}
	if peer.id == 0 {
		peer.id = lastConnectionID.Add(1)
	}
	_ = socket.SetDeadline(time.Now().Add(l.Time))
	attempt := loginAttempt{login: l, peer: peer, salt: []byte(rand.Text()[:saltSize])}
	if err := attempt.run(); err != nil {
		if refusal, ok := errors.AsType[*mysql.MyError](err); ok {
			_ = peer.Refuse(refusal)
		}
		_ = socket.Close()
		return nil, err
	}
	_ = socket.SetDeadline(time.Time{})
	peer.in = bufio.NewReader(peer.Conn)
	return peer, nil
}

// loginAttempt is the exchange of packets with one client, up to the OK.
type loginAttempt struct {
	login *Login
	peer  *Peer
	salt  []byte
	heard int64 // bytes
}

const (
	saltSize       = 20 // and that of a hash, and of the answer that proves a password
	tlsRequestSize = 32
	utf8GeneralCI  = 33

	// sessionCapabilities change what statements do, so a connection made for a client must have the client's.
	sessionCapabilities = mysql.CLIENT_FOUND_ROWS | mysql.CLIENT_IGNORE_SPACE | mysql.CLIENT_INTERACTIVE | mysql.CLIENT_LOCAL_FILES |
		mysql.CLIENT_MULTI_STATEMENTS | mysql.CLIENT_MULTI_RESULTS | mysql.CLIENT_PS_MULTI_RESULTS
	// None of these changes the layout of an answer from that of MySQL 5.1, so a Relay can pass any on as it is.
	offeredCapabilities = sessionCapabilities | mysql.CLIENT_LONG_PASSWORD | mysql.CLIENT_LONG_FLAG | mysql.CLIENT_CONNECT_WITH_DB |
		mysql.CLIENT_PROTOCOL_41 | mysql.CLIENT_TRANSACTIONS | mysql.CLIENT_SECURE_CONNECTION | mysql.CLIENT_PLUGIN_AUTH |
		mysql.CLIENT_CONNECT_ATTRS | mysql.CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA
)

func (a *loginAttempt) run() error {
	if err := a.peer.send(a.greeting()); err != nil {
		return errSilent
	}
	payload, err := a.read()
	if err == nil && len(payload) == tlsRequestSize {
		payload, err = a.readUnderTLS()
	}
	if err != nil {
		return err
	}
	a.peer.hello, err = parseHello(payload)
	if err != nil {
		return err
	}
	if err := a.checkPassword(); err != nil {
		return err
	}
	if _, secure := a.peer.Conn.(*tls.Conn); a.login.RequireTLS && !secure {
		return mysql.NewError(mysql.ER_ACCESS_DENIED_ERROR, "binlogmend requires TLS: connect with MASTER_SSL=1")
	}
	if a.login.Admit != nil {
		if refusal := a.login.Admit(a.peer); refusal != nil {
			return refusal
		}
	}
	return a.peer.OK()
}

// greeting is the server's first packet.
//
//	10  version 0  connection id (4)  salt (8) 0  capabilities (2)  collation (1)  status (2)
//	more capabilities (2)  21  zeros (10)  more salt (12) 0  plugin 0
func (a *loginAttempt) greeting() []byte {
	const protocol = 10
	capabilities := offeredCapabilities
	if a.login.TLS != nil {
		capabilities |= mysql.CLIENT_SSL
	}
	p := append([]byte{protocol}, a.login.Version+"\x00"...)
	p = binary.LittleEndian.AppendUint32(p, a.peer.id)
	p = append(append(p, a.salt[:8]...), 0)
	p = binary.LittleEndian.AppendUint16(p, uint16(capabilities))
	p = binary.LittleEndian.AppendUint16(append(p, utf8GeneralCI), a.peer.status)
	p = binary.LittleEndian.AppendUint16(p, uint16(capabilities>>16))
	p = append(append(p, saltSize+1), make([]byte, 10)...)
	return append(append(p, a.salt[8:]...), "\x00"+mysql.AUTH_NATIVE_PASSWORD+"\x00"...)
}

// read takes one packet, and not a byte more: TLS may begin after it.
func (a *loginAttempt) read() ([]byte, error) {
	var frame [frameSize]byte
	n, err := io.ReadFull(a.peer.Conn, frame[:])
	if n == 0 && a.heard == 0 {
		return nil, errSilent
	}
	if err != nil {
		return nil, err
	}
	size := payloadSize(frame[:])
	a.peer.sequence = frame[3] + 1
	a.heard += int64(frameSize + size)
	if a.heard > a.login.MaxBytes {
		return nil, fmt.Errorf("more than %d bytes before login", a.login.MaxBytes)
	}
	payload := make([]byte, size)
	_, err = io.ReadFull(a.peer.Conn, payload)
	return payload, err
}

func (a *loginAttempt) readUnderTLS() ([]byte, error) {
	if a.login.TLS == nil {
		return nil, mysql.NewError(mysql.ER_HANDSHAKE_ERROR, "binlogmend offers no TLS: set tls.cert and tls.key")
	}
	secured := tls.Server(a.peer.Conn, a.login.TLS)
	if err := secured.Handshake(); err != nil {
		return nil, err
	}
	a.peer.Conn = secured
	return a.read()
}

// checkPassword takes as long, and says the same, for an unknown user as for a wrong password.
func (a *loginAttempt) checkPassword() error {
	proof, err := a.proof()
	if err != nil {
		return err
	}
	hash, known := a.login.Hash(a.peer.User())
	withPassword, right := "NO", len(hash) == 0
	if len(proof) > 0 && string(proof) != "\x00" {
		if len(hash) != saltSize {
			hash, known = make([]byte, saltSize), false
		}
		withPassword, right = "YES", len(proof) == saltSize && mysql.CompareNativePassword(proof, hash, a.salt)
	}
	if known && right {
		return nil
	}
	return errors.Join(ErrDenied, mysql.NewDefaultError(mysql.ER_ACCESS_DENIED_ERROR, a.peer.User(), a.peer.RemoteAddr().String(), withPassword))
}

// proof is the client's native answer to the salt. One that began with another plugin is asked again.
func (a *loginAttempt) proof() ([]byte, error) {
	if plugin := a.peer.hello.plugin; plugin == "" || plugin == mysql.AUTH_NATIVE_PASSWORD {
		return a.peer.hello.proof, nil
	}
	if err := a.peer.send([]byte("\xfe" + mysql.AUTH_NATIVE_PASSWORD + "\x00" + string(a.salt) + "\x00")); err != nil {
		return nil, err
	}
	return a.read()
}

// hello is a client's answer to the greeting. Its capabilities announce the parts in
// brackets, but clients that know MySQL 5.1 to ignore those may leave them out all the same.
//
//	capabilities (4)  largest packet (4)  collation (1)  zeros (23)  user 0
//	size  proof of the password  [database 0]  [plugin 0]  [size  attributes]
type hello struct {
	capabilities           uint32
	collation              byte
	user, database, plugin string
	proof                  []byte
	library, program       string // two of the attributes
}

func parseHello(payload []byte) (h hello, err error) {
	c := binlog.NewCursor(payload)
	has := func(capability uint32) bool { return h.capabilities&capability == capability }
	terminated := func() string {
		text, _, found := bytes.Cut(payload[c.Offset():], []byte{0})
		c.Bytes(len(text))
		if found {
			c.Byte()
		}
		return string(text)
	}
	h.capabilities = uint32(c.Uint(4))
	c.Bytes(4)
	h.collation = c.Byte()
	c.Bytes(23)
	h.user = terminated()
	if has(mysql.CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA) {
		h.proof = c.Bytes(c.Count())
	} else {
		h.proof = c.Bytes(int(c.Byte()))
	}
	if c.Short() || !has(mysql.CLIENT_PROTOCOL_41|mysql.CLIENT_SECURE_CONNECTION) {
		return hello{}, mysql.NewError(mysql.ER_HANDSHAKE_ERROR, "Bad handshake: a malformed login packet, or a client from before MySQL 4.1")
	}
	if has(mysql.CLIENT_CONNECT_WITH_DB) {
		h.database = terminated()
	}
	if has(mysql.CLIENT_PLUGIN_AUTH) {
		h.plugin = terminated()
	}
	if has(mysql.CLIENT_CONNECT_ATTRS) {
		h.readAttributes(c.Bytes(c.Count()))
	}
	return h, nil
}

func (h *hello) readAttributes(pairs []byte) {
	for c := binlog.NewCursor(pairs); c.Offset() < len(pairs); {
		name, value := string(c.Bytes(c.Count())), string(c.Bytes(c.Count()))
		switch name {
		case "_client_name":
			h.library = value
		case "program_name":
			h.program = value
		}
	}
}
