// Package wire speaks the MySQL protocol. Logins go through go-mysql, behind
// the deadlines and limits that it lacks; the packets of a dump are framed
// here, in large reads and batched writes.
package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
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

// Dial connects and logs in.
func Dial(ctx context.Context, to Target) (*Client, error) {
	ctx, cancel := context.WithTimeout(ctx, loginTime)
	defer cancel()
	network := "tcp"
	if strings.Contains(to.Address, "/") {
		network = "unix"
	}
	// MySQL 5.1 sends no heartbeats, so only keepalives show that it is gone.
	dialer := net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 3}}
	socket, err := dialer.DialContext(ctx, network, to.Address)
	if err != nil {
		return nil, err
	}
	c := &Client{socket: socket}
	dial := func(context.Context, string, string) (net.Conn, error) { return socket, nil }
	err = c.guard(ctx, func() (err error) {
		c.conn, err = client.ConnectWithDialer(ctx, network, to.Address, to.User, to.Password, "", dial, func(conn *client.Conn) error {
			conn.BufferSize = 4096
			conn.UnsetCapability(mysql.CLIENT_QUERY_ATTRIBUTES | mysql.CLIENT_DEPRECATE_EOF) // so all servers answer as 5.1 does
			conn.SetTLSConfig(to.TLS)
			return conn.SetCollation("utf8_general_ci") // the default is unknown to 5.1
		})
		return err
	})
	if err != nil {
		_ = socket.Close()
		return nil, fmt.Errorf("log in to %s as %s: %w%s", to.Address, to.User, err, to.hint(err.Error()))
	}
	return c, nil
}

// hint names the likely fix for those failed logins that go-mysql describes only by where they broke off.
func (to Target) hint(failure string) string {
	has := func(part string) bool { return strings.Contains(failure, part) }
	switch {
	case has("invalid packet"), has("mysql_old_password"):
		return " (the account may have a pre-4.1 password: set it again with old_passwords=0)"
	case to.TLS != nil && to.TLS.MinVersion != tls.VersionTLS10 && (has("writeAuthHandshake") || has("tls:")) && !has("certificate"):
		return " (the TLS handshake failed: MySQL before 5.7.28 may need primary.tls.legacy: true)"
	}
	return ""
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
