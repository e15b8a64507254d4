// Package wire speaks the MySQL protocol. Logins go through go-mysql, behind
// the deadlines and limits that it lacks; the packets of a dump are framed
// here, in large reads and batched writes.
package wire

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"net"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/pingcap/tidb/pkg/parser/charset"
)

const (
	loginTime = 10 * time.Second
	queryTime = time.Minute // for a query whose context has no deadline
)

// Target is a server and a login.
type Target struct {
	Address        string // host:port, or the path of a socket
	User, Password string
	TLS            *tls.Config // if set, TLS is required
}

// Client is a connection to a server, for one goroutine at a time.
type Client struct {
	conn   *client.Conn
	socket net.Conn // under TLS, if any
}

// Guest is a login with the choices that another client has made for its session.
type Guest struct {
	User, Password, Database string
	Collation                uint8  // utf8_general_ci if it is 0 or unknown
	Capabilities             uint32 // of those that go-mysql calls optional
}

// ErrTLSHandshake marks a login that broke off there. Servers count that against the client's host.
var ErrTLSHandshake = errors.New("the TLS handshake failed")

// Dial connects and logs in, within loginTime.
func Dial(ctx context.Context, to Target) (*Client, error) {
	ctx, cancel := context.WithTimeout(ctx, loginTime)
	defer cancel()
	return DialAs(ctx, to, Guest{User: to.User, Password: to.Password})
}

// DialAs takes only the address and TLS from its Target. Once connected, it waits until ctx ends.
func DialAs(ctx context.Context, to Target, guest Guest) (*Client, error) {
	network := "tcp"
	if strings.Contains(to.Address, "/") {
		network = "unix"
	}
	// MySQL 5.1 sends no heartbeats, so only keepalives show that it is gone.
	keepAlive := net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 3}
	dialer := net.Dialer{Timeout: loginTime, KeepAliveConfig: keepAlive}
	socket, err := dialer.DialContext(ctx, network, to.Address)
	if err != nil {
		return nil, err
	}
	c := &Client{socket: socket}
	dial := func(context.Context, string, string) (net.Conn, error) { return keptOpen{socket}, nil }
	err = c.guard(ctx, func() (err error) {
		c.conn, err = client.ConnectWithDialer(ctx, network, to.Address, guest.User, guest.Password, guest.Database, dial, guest.options(to.TLS))
		if OffersNoTLS(err) {
			withdraw(socket)
		}
		return err
	})
	if err != nil {
		_ = socket.Close()
		return nil, fmt.Errorf("log in to %s as %s: %w", to.Address, guest.User, to.withFix(err))
	}
	return c, nil
}

func (g Guest) options(secure *tls.Config) client.Option {
	return func(conn *client.Conn) error {
		conn.BufferSize = 4096
		conn.UnsetCapability(mysql.CLIENT_QUERY_ATTRIBUTES | mysql.CLIENT_DEPRECATE_EOF) // so all servers answer as 5.1 does
		conn.SetTLSConfig(secure)
		for rest := g.Capabilities; rest != 0; rest &= rest - 1 {
			if err := conn.SetCapability(1 << bits.TrailingZeros32(rest)); err != nil {
				return err
			}
		}
		collation, err := charset.GetCollationByID(int(g.Collation))
		if err != nil {
			return conn.SetCollation("utf8_general_ci") // go-mysql's default is unknown to 5.1
		}
		return conn.SetCollation(collation.Name)
	}
}

// OffersNoTLS reports whether a login failed because the server has no TLS. It goes by the words of go-mysql, which has no type for that.
func OffersNoTLS(err error) bool {
	return err != nil && strings.Contains(err.Error(), "does not support TLS")
}

// keptOpen keeps go-mysql from hanging up on a login that can still be withdrawn.
type keptOpen struct{ net.Conn }

func (keptOpen) Close() error { return nil }

// withdraw answers a greeting with a login that gives nothing away. A server forgives
// a login that it refuses, but blocks a host that hangs up too often.
//
//	capabilities (4)  largest packet (4)  collation  0 (23)  user  0  length of the password
func withdraw(socket net.Conn) {
	const latin1 = 8
	login := binary.LittleEndian.AppendUint32(nil, mysql.CLIENT_LONG_PASSWORD|mysql.CLIENT_PROTOCOL_41|mysql.CLIENT_SECURE_CONNECTION)
	login = append(login, 0, 0, 0, 0, latin1)
	login = append(login, make([]byte, 23)...)
	login = append(login, "needs-tls\x00\x00"...)
	_ = socket.SetDeadline(time.Now().Add(time.Second))
	if _, err := socket.Write(append([]byte{byte(len(login)), 0, 0, 1}, login...)); err == nil {
		_, _ = socket.Read(make([]byte, 512)) // the refusal
	}
}

// withFix names the likely fix for a failed login. go-mysql describes most only by where they broke off.
func (to Target) withFix(err error) error {
	has := func(part string) bool { return strings.Contains(err.Error(), part) }
	inTLS := to.TLS != nil && (has("writeAuthHandshake") || has("tls:"))
	switch {
	case Code(err) == mysql.ER_HOST_IS_BLOCKED:
		return fmt.Errorf("%w (too many logins from this host broke off: run FLUSH HOSTS on that server)", err)
	case has("invalid packet"), has("mysql_old_password"):
		return fmt.Errorf("%w (the account may have a pre-4.1 password: set it again with old_passwords=0)", err)
	case inTLS && to.TLS.MinVersion != tls.VersionTLS10 && !has("certificate"):
		return fmt.Errorf("%w (%w: MySQL before 5.7.28 may need primary.tls.legacy: true)", err, ErrTLSHandshake)
	case inTLS:
		return fmt.Errorf("%w (%w)", err, ErrTLSHandshake)
	}
	return err
}

// guard runs a go-mysql call so that it ends with ctx, and so that a malformed packet cannot panic.
func (c *Client) guard(ctx context.Context, call func() error) (err error) {
	stop := context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	defer func() {
		if cause := recover(); cause != nil {
			_ = c.socket.Close()
			err = fmt.Errorf("malformed packet from the server: %v", cause)
		}
		if !stop() {
			err = fmt.Errorf("no answer from the server: %w", ctx.Err())
		}
	}()
	if err = call(); err != nil {
		if refusal, ok := errors.AsType[*mysql.MyError](err); ok {
			return refusal
		}
	}
	return err
}

// Version is the one in the server's greeting.
func (c *Client) Version() string { return c.conn.GetServerVersion() }

// ID is the connection's id on the server.
func (c *Client) ID() uint32 { return c.conn.GetConnectionID() }

// Quit says goodbye and closes, so that the server counts no aborted connection.
func (c *Client) Quit() {
	_ = c.socket.SetWriteDeadline(time.Now().Add(time.Second))
	_, _ = c.conn.Write([]byte{1, 0, 0, 0, mysql.COM_QUIT})
	c.Close()
}

// Close drops the connection. It may be called from any goroutine.
func (c *Client) Close() { _ = c.socket.Close() }

// Code is the number of the error with which a server answered, or 0 for any other error.
func Code(err error) uint16 {
	if refusal, ok := errors.AsType[*mysql.MyError](err); ok {
		return refusal.Code
	}
	return 0
}
