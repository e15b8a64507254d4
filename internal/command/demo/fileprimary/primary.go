// Package fileprimary is a primary that has nothing but binlog files, held in
// memory. It serves them over the MySQL protocol as MySQL 5.1 does, for the demo
// and for tests that need to decide what the binlog holds and when.
package fileprimary

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
)

// User is the only account. It has no password, so serve on loopback.
const User = "repl"

// Primary is safe for concurrent use. The zero value is not usable.
type Primary struct {
	format  *binlog.Format
	started time.Time

	mu      sync.Mutex
	files   []*file
	grown   chan struct{} // closed by the next Append
	threads map[uint32]*thread
	heard   []string
}

type file struct {
	name string
	data []byte
	next *file
}

// thread is one connection.
type thread struct {
	kill    context.CancelFunc
	dumping bool
	waitsAs uint32 // the server id of a dump that waits
}

// New makes a primary of its first file, from which it takes its version and its server id.
func New(name string, data []byte) (*Primary, error) {
	first, err := eventAt(data, binlog.FirstOffset)
	if err != nil {
		return nil, err
	}
	p := &Primary{started: time.Now(), grown: make(chan struct{}), threads: map[uint32]*thread{}}
	p.Append(name, data)
	p.format, err = binlog.ParseFormat(first)
	return p, err
}

// Append adds whole events to the last file or, under another name, begins the next.
func (p *Primary) Append(name string, data []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.files); n == 0 || p.files[n-1].name != name {
		p.files = append(p.files, &file{name: name})
		if n > 0 {
			p.files[n-1].next = p.files[n]
		}
	}
	last := p.files[len(p.files)-1]
	last.data = append(last.data, data...)
	close(p.grown)
	p.grown = make(chan struct{})
}

// End is where the next event will start.
func (p *Primary) End() binlog.Position {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := p.files[len(p.files)-1]
	return binlog.Position{File: last.name, Offset: uint64(len(last.data))}
}

// Dumps counts the dump threads. As on MySQL 5.1, one whose reader has left stays until its next write.
func (p *Primary) Dumps() (n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range p.threads {
		if t.dumping {
			n++
		}
	}
	return n
}

// Heard lists the distinct statements that clients have sent, but for KILL.
func (p *Primary) Heard() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.heard)
}

// Serve accepts connections until ctx ends, and then closes them and the listener.
func (p *Primary) Serve(ctx context.Context, listener net.Listener) {
	var connections sync.WaitGroup
	defer connections.Wait()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for {
		socket, err := listener.Accept()
		if err != nil {
			return
		}
		connections.Go(func() { p.converse(ctx, socket) })
	}
}

func (p *Primary) converse(ctx context.Context, socket net.Conn) {
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	login := wire.Login{
		Version: p.format.Version, Time: time.Minute, MaxBytes: 64 << 10,
		Hash: func(user string) ([]byte, bool) { return nil, user == User },
	}
	peer, err := login.Accept(socket)
	if err != nil {
		return
	}
	t := &thread{kill: kill}
	p.locked(func() { p.threads[peer.ID()] = t })
	defer p.locked(func() { delete(p.threads, peer.ID()) })
	for err == nil {
		code, payload, failure := peer.Command()
		if failure != nil || code != mysql.COM_QUERY {
			if request, err := wire.ParseDumpRequest(payload); code == mysql.COM_BINLOG_DUMP && err == nil {
				p.dump(ctx, t, request, wire.NewEventWriter(peer))
			}
			return
		}
		err = p.answer(peer, string(payload))
	}
}

func (p *Primary) locked(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}
