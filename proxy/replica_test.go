package proxy_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/test/testbed"
)

// replica keeps positions as a server does: where to read on by adding up
// lengths, and what it has executed by log_pos. It is stricter than a server.
type replica struct {
	user     string
	password string
	serverID uint32
	client   bool // no server, so it goes by log_pos alone
	waits    bool
	setup    []string // more statements before the dump

	read       binlog.Position
	file       string // whose events it executes
	checksum   bool
	open       bool // it stands inside a transaction
	tables     map[uint64]string
	applied    transcript
	detours    int
	heartbeats int
}

var lastServerID atomic.Uint32

func newReplica() *replica {
	return &replica{user: "repl", password: "secret", serverID: 100 + lastServerID.Add(1), read: testbed.Origin, tables: map[uint64]string{}}
}

func (r *replica) inDetour() bool { return strings.Contains(r.read.File, "detour") }

// dump is one connection of a replica.
type dump struct {
	*replica
	connection *wire.Client
	socket     net.Conn
	events     *wire.EventReader
}

func (r *replica) connect(address string) (*dump, error) {
	client, err := wire.Dial(context.Background(), wire.Target{Address: address, User: r.user, Password: r.password})
	if err != nil {
		return nil, err
	}
	statements := append([]string{"SET @master_binlog_checksum = 'NONE'"}, r.setup...)
	if !r.client {
		statements = append(statements, "SELECT UNIX_TIMESTAMP()", "SHOW GLOBAL VARIABLES LIKE 'SERVER_ID'")
	}
	for _, statement := range statements {
		if _, err := client.Query(context.Background(), statement); err != nil {
			client.Close()
			return nil, err
		}
	}
	request := wire.DumpRequest{From: r.read, ServerID: r.serverID}
	if !r.waits {
		request.Flags = 1
	}
	socket, err := client.Dump(request)
	if err != nil {
		client.Close()
		return nil, err
	}
	return &dump{r, client, socket, wire.NewEventReader(socket, 1<<30)}, nil
}

// until takes events until done says so, the dump ends, or an event breaks a promise.
func (d *dump) until(done func() bool) error {
	for !done() {
		_ = d.socket.SetReadDeadline(time.Now().Add(testbed.Patience))
		e, err := d.events.Next()
		if err == nil {
			err = d.take(e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// reach takes events until the replica has applied all that the primary holds now.
func (d *dump) reach(t *testing.T, p *primary) {
	t.Helper()
	testbed.Must(t, d.until(func() bool { return len(d.applied) >= len(p.truth) }))
	d.applied.mustEqual(t, p.truth)
}

func (d *dump) close() { d.connection.Close() }

// follow attaches a replica that waits for more, until the test ends.
func (r *replica) follow(t *testing.T, address string) *dump {
	t.Helper()
	r.waits = true
	d, err := r.connect(address)
	testbed.Must(t, err)
	t.Cleanup(d.close)
	return d
}

// run is one whole connection. It gives nil at the end of the binlog, too.
func (r *replica) run(address string, done func() bool) error {
	d, err := r.connect(address)
	if err != nil {
		return err
	}
	defer d.close()
	if err := d.until(done); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func never() bool { return false }

func (r *replica) take(e binlog.Event) error {
	switch e.Type() {
	case binlog.RotateEvent:
		return r.rotate(e)
	case binlog.HeartbeatEvent:
		r.heartbeats++
		if at := (binlog.Position{File: string(e.Body(r.checksum)), Offset: uint64(e.LogPos())}); at != r.read {
			return fmt.Errorf("a heartbeat for %s at %s", at, r.read)
		}
		return nil
	case binlog.FormatEvent:
		format, err := binlog.ParseFormat(e)
		if err != nil {
			return err
		}
		r.checksum = format.Checksum
		if e.LogPos() == 0 {
			return nil
		}
		r.open = false
	}
	r.read.Offset += uint64(len(e))
	if r.client {
		r.read.Offset = uint64(e.LogPos())
	}
	if !r.inDetour() && r.read.Offset != uint64(e.LogPos()) {
		return fmt.Errorf("read up to %s by an event that ends at %d", r.read, e.LogPos())
	}
	if r.checksum && !e.ChecksumOK() {
		return fmt.Errorf("a wrong checksum before %s", r.read)
	}
	return r.apply(e)
}

func (r *replica) rotate(e binlog.Event) error {
	to, err := binlog.ParseRotate(e, e.ChecksumOK())
	if err != nil {
		return err
	}
	if r.open && to != r.read && to.Offset != binlog.FirstOffset {
		return fmt.Errorf("led from %s to %s inside a transaction", r.read, to)
	}
	moved := to != r.read
	r.read = to
	switch ignored := e.Flags()&binlog.FlagRelayLog != 0; {
	case ignored != r.inDetour(), r.client && r.inDetour():
		return fmt.Errorf("a Rotate to %s with flags %#x", to, e.Flags())
	case !ignored:
		r.file = to.File
	case moved:
		r.detours++
	}
	return nil
}

func (r *replica) apply(e binlog.Event) error {
	switch e.Role(r.checksum) {
	case binlog.RoleBegin:
		r.open = true
	case binlog.RoleEnd:
		r.open = false
		r.applied.commit(binlog.Position{File: r.file, Offset: uint64(e.LogPos())})
	case binlog.RoleTableMap:
		m, err := binlog.ParseTableMap(e, r.checksum)
		r.tables[m.ID] = m.Table.Name
		return err
	case binlog.RoleRows:
		var rows binlog.Rows
		if err := rows.Parse(e, r.checksum); err != nil {
			return err
		}
		r.applied.rows(r.tables[e.TableID()], rows.Data)
		if e.EndsStatement() {
			clear(r.tables)
		}
	}
	return nil
}
