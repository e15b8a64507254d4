package wire

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/server"

	"binlogmend/internal/mysql/binlog"
)

// Login is how a server greets and whom it lets in.
type Login struct {
	Version    string
	TLS        *tls.Config
	RequireTLS bool
	Time       time.Duration // for the whole login
	MaxBytes   int64         // that a client may send before it is in

	// Hash gives SHA1(SHA1(password)) of a user who may log in; it is empty for an empty password.
	Hash func(user string) (hash []byte, ok bool)
}

// Accept greets a client and checks its password. On an error the socket is closed.
func (l *Login) Accept(socket net.Conn) (peer *Peer, err error) {
	defer func() {
		if cause := recover(); cause != nil { // go-mysql trusts the lengths in a login packet
			_ = socket.Close()
			peer, err = nil, errors.New("malformed login packet")
		}
	}()
	_ = socket.SetDeadline(time.Now().Add(l.Time))
	g := &gate{Conn: socket, login: l}
	const utf8GeneralCI = 33
	conn, err := server.NewServerWithAuth(l.Version, utf8GeneralCI, mysql.AUTH_NATIVE_PASSWORD, nil, l.TLS, g).
		NewCustomizedConn(g, g, g)
	if g.refused {
		return nil, fmt.Errorf("more than %d bytes before login", l.MaxBytes)
	}
	if err != nil && len(g.heard) == 0 {
		return nil, errSilent
	}
	if err != nil {
		return nil, err
	}
	g.open, g.heard = true, nil
	_ = socket.SetDeadline(time.Time{})
	return &Peer{conn: conn, Conn: conn.Conn.Conn}, nil
}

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

// gate stands between go-mysql and the socket during a login. It counts the
// client's bytes, and checks the password itself: go-mysql cannot check one
// against a hash, and tells a client when its user is unknown.
type gate struct {
	net.Conn
	server.EmptyHandler
	login         *Login
	salt          []byte
	heard         []byte // what the client has sent
	open, refused bool
}

func (g *gate) Read(p []byte) (int, error) {
	if g.open {
		return g.Conn.Read(p)
	}
	allowance := g.login.MaxBytes - int64(len(g.heard))
	if allowance > 0 {
		n, err := g.Conn.Read(p[:min(int64(len(p)), allowance)])
		g.heard = append(g.heard, p[:n]...)
		if announced(g.heard) <= g.login.MaxBytes {
			return n, err
		}
	}
	g.refused = true
	return 0, errors.New("login packet too large")
}

// announced is how many bytes the frames in a login promise, up to where TLS hides
// them. go-mysql makes room for a packet as soon as it has read the frame.
func announced(login []byte) (size int64) {
	const tlsRequestSize = 32
	for size+frameSize <= int64(len(login)) {
		payload := int64(binary.LittleEndian.Uint32(login[size:]) & uint32(mysql.MaxPayloadLen))
		if size == 0 && payload == tlsRequestSize {
			break
		}
		size += frameSize + payload
	}
	return size
}

// Write takes the salt from the greeting, because go-mysql does not export it.
//
//	frame (4)  10  version 0  connection id (4)  salt (8)  other (19)  salt (12)
func (g *gate) Write(p []byte) (int, error) {
	if g.salt == nil {
		c := binlog.NewCursor(p)
		c.Bytes(frameSize + 1 + len(g.login.Version) + 1 + 4)
		g.salt = bytes.Clone(c.Bytes(8))
		c.Bytes(19)
		g.salt = append(g.salt, c.Bytes(12)...)
	}
	return g.Conn.Write(p)
}

func (*gate) UseDB(string) error                { return nil }
func (*gate) Validate(plugin string) bool       { return plugin == mysql.AUTH_NATIVE_PASSWORD }
func (*gate) OnAuthFailure(*server.Conn, error) {}

func (*gate) GetCredential(string) (server.Credential, bool, error) {
	return server.Credential{Passwords: []string{"checked by Authenticate"}, AuthPluginName: mysql.AUTH_NATIVE_PASSWORD}, true, nil
}

func (g *gate) Authenticate(c *server.Conn, _ string, answer []byte) error {
	const hashSize = 20
	hash, known := g.login.Hash(c.GetUser())
	if len(answer) == 0 || string(answer) == "\x00" {
		if known && len(hash) == 0 {
			return nil
		}
		return server.ErrAccessDeniedNoPassword
	}
	if !known || len(hash) != hashSize {
		hash, known = make([]byte, hashSize), false // so that the refusal takes as long
	}
	if len(answer) == hashSize && mysql.CompareNativePassword(answer, hash, g.salt) && known {
		return nil
	}
	return server.ErrAccessDenied
}

func (g *gate) OnAuthSuccess(c *server.Conn) error {
	if _, secure := c.Conn.Conn.(*tls.Conn); g.login.RequireTLS && !secure {
		return mysql.NewError(mysql.ER_ACCESS_DENIED_ERROR, "binlogmend requires TLS: connect with MASTER_SSL=1")
	}
	return nil
}
