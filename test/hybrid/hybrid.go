// Package hybrid joins two servers into one primary, for tests of evidence from the schema.
// Its binlog is that of the one, which a test forges as MySQL 5.1 would write it, and its
// tables are those of the other, which is real.
package hybrid

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/command/demo/fileprimary"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/test/testbed"
)

// Primary lets in fileprimary.User, with no password. It is safe for concurrent use.
type Primary struct {
	Addr string

	log, tables wire.Target

	mu       sync.Mutex
	oldest   string        // the files before this one are purged
	full     bool          // it turns new connections away
	released chan struct{} // closed unless SHOW CREATE TABLE has to wait
	queries  []string
	dumps    []binlog.Position
}

// Start serves until the test ends. The log is a fileprimary's address.
func Start(t testing.TB, log string, tables *testbed.Server) *Primary {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	p := &Primary{
		Addr: listener.Addr().String(), released: make(chan struct{}),
		log:    wire.Target{Address: log, User: fileprimary.User},
		tables: wire.Target{Address: tables.Addr, User: testbed.User, Password: testbed.Password},
	}
	close(p.released)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			running.Go(func() { p.converse(ctx, socket) })
		}
	})
	t.Cleanup(func() {
		cancel()
		_ = listener.Close()
		running.Wait()
	})
	return p
}

// Log is the way to the binlog that nothing here hears or hinders.
func (p *Primary) Log() wire.Target { return p.log }

// PurgeTo is PURGE BINARY LOGS TO.
func (p *Primary) PurgeTo(file string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.oldest = file
}

// SetFull turns new connections away, as at max_connections, or lets them in again.
func (p *Primary) SetFull(full bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.full = full
}

// BlockTables makes SHOW CREATE TABLE wait, as behind a FLUSH, until release is called.
func (p *Primary) BlockTables() (release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	released := make(chan struct{})
	p.released = released
	return func() { close(released) }
}

// Heard gives the queries about tables, and the starts of the dumps, since the last call.
func (p *Primary) Heard() (queries []string, dumps []binlog.Position) {
	p.mu.Lock()
	defer p.mu.Unlock()
	queries, dumps = p.queries, p.dumps
	p.queries, p.dumps = nil, nil
	return queries, dumps
}

func (p *Primary) converse(ctx context.Context, socket net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	p.mu.Lock()
	full := p.full
	p.mu.Unlock()
	if full {
		const refusal = "\xff\x10\x04Too many connections"
		_, _ = socket.Write(append([]byte{byte(len(refusal)), 0, 0, 0}, refusal...))
		return
	}
	login := wire.Login{Version: "5.1.45-log", Time: time.Minute, MaxBytes: 64 << 10, Hash: func(user string) ([]byte, bool) { return nil, user == fileprimary.User }}
	peer, err := login.Accept(socket)
	if err != nil {
		return
	}
	c := &connection{Primary: p, peer: peer, clients: map[string]*wire.Client{}}
	for err == nil {
		err = c.command(ctx)
	}
}

// connection has one of its own to each server that it has needed.
type connection struct {
	*Primary
	peer    *wire.Peer
	clients map[string]*wire.Client // by address
}

func (c *connection) client(ctx context.Context, to wire.Target) (*wire.Client, error) {
	if c.clients[to.Address] == nil {
		client, err := wire.Dial(ctx, to)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, client.Close)
		c.clients[to.Address] = client
	}
	return c.clients[to.Address], nil
}

func (c *connection) command(ctx context.Context) error {
	code, payload, err := c.peer.Command()
	switch {
	case err != nil:
		return err
	case code == mysql.COM_QUERY:
		return c.query(ctx, string(payload))
	case code == mysql.COM_BINLOG_DUMP:
		return errors.Join(c.dump(ctx, payload), io.EOF)
	}
	return io.EOF
}

func (c *connection) query(ctx context.Context, sql string) error {
	if strings.HasPrefix(sql, "KILL ") { // the id is neither server's
		return c.peer.OK()
	}
	to := c.log
	if aboutTables(sql) {
		to = c.tables
		c.note(ctx, sql)
	}
	client, err := c.client(ctx, to)
	if err != nil {
		return err
	}
	result, err := client.Query(ctx, sql)
	if refusal, ok := errors.AsType[*mysql.MyError](err); ok {
		return c.peer.Fail(refusal.Code, refusal.Message)
	} else if err != nil {
		return err
	}
	return c.peer.Send(result)
}

func aboutTables(sql string) bool {
	for _, part := range []string{"information_schema", "SHOW CREATE", "SHOW GRANTS", "SHOW WARNINGS", "AS fold", "AS now"} {
		if strings.Contains(sql, part) {
			return true
		}
	}
	return false
}

func (c *connection) note(ctx context.Context, sql string) {
	c.mu.Lock()
	c.queries = append(c.queries, sql)
	released := c.released
	c.mu.Unlock()
	if strings.HasPrefix(sql, "SHOW CREATE TABLE") {
		select {
		case <-released:
		case <-ctx.Done():
		}
	}
}

func (c *connection) dump(ctx context.Context, payload []byte) error {
	request, err := wire.ParseDumpRequest(payload)
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.dumps = append(c.dumps, request.From)
	purged := request.From.File < c.oldest
	c.mu.Unlock()
	if purged {
		return c.peer.Fail(mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG, "Could not find first log file name in binary log index file")
	}
	client, err := c.client(ctx, c.log)
	if err != nil {
		return err
	}
	stream, err := client.Dump(request)
	if err == nil {
		_, err = io.Copy(c.peer, stream)
	}
	return err
}
