package main

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"binlogmend/test/testbed"
)

// copier carries what a server sends to its client.
type copier func(client io.Writer, server io.Reader) (int64, error)

// link is a stretch of network that can be cut, stalled and taken down.
type link struct {
	addr, target string
	carry        copier
	listener     net.Listener
	running      sync.WaitGroup
	resumes      atomic.Int64 // dumps that asked for a detour

	cutting sync.Mutex // one cut is armed at a time

	mu     sync.Mutex
	pipes  map[*pipe]struct{}
	downs  int
	budget int           // bytes towards clients before the armed cut
	fired  chan struct{} // nil unless a cut is armed
}

// pipe is one connection over a link.
type pipe struct {
	link           *link
	client, server net.Conn
	flowsAt        atomic.Int64 // the end of a stall, in Unix nanoseconds
	ctx            context.Context
	close          context.CancelFunc
}

func newLink(target string, carry copier) (*link, error) {
	l := &link{addr: testbed.FreeAddress(), target: target, carry: carry, pipes: map[*pipe]struct{}{}}
	var err error
	l.listener, err = net.Listen("tcp", l.addr)
	if err != nil {
		return nil, err
	}
	l.running.Go(func() {
		for {
			client, err := l.listener.Accept()
			if err != nil {
				return
			}
			l.running.Go(func() { l.serve(client) })
		}
	})
	return l, nil
}

func (l *link) serve(client net.Conn) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", l.target)
	if err != nil {
		return
	}
	p := &pipe{link: l, client: client, server: server}
	p.ctx, p.close = context.WithCancel(context.Background())
	defer p.close()
	context.AfterFunc(p.ctx, func() { _, _ = client.Close(), server.Close() })
	if !l.add(p) {
		return
	}
	defer l.remove(p)
	l.running.Go(p.carryRequests)
	_, _ = l.carry(p, server)
	p.awaitFlow()
}

func (l *link) add(p *pipe) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.downs == 0 {
		l.pipes[p] = struct{}{}
	}
	return l.downs == 0
}

func (l *link) remove(p *pipe) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.pipes, p)
}

func (p *pipe) carryRequests() {
	defer p.close()
	buffer := make([]byte, 4096)
	for {
		n, err := p.client.Read(buffer)
		p.awaitFlow()
		if err != nil {
			return
		}
		if bytes.Contains(buffer[:n], []byte(detourMark)) {
			p.link.resumes.Add(1)
		}
		if _, err := p.server.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// Write sends to the client, as far as an armed cut allows.
func (p *pipe) Write(data []byte) (int, error) {
	p.awaitFlow()
	allowed, cut := p.link.spend(len(data))
	n, err := p.client.Write(data[:allowed])
	if cut {
		p.close()
		return n, net.ErrClosed
	}
	return n, err
}

func (p *pipe) awaitFlow() {
	if wait := time.Until(time.Unix(0, p.flowsAt.Load())); wait > 0 {
		sleep(p.ctx, wait)
	}
}

func (l *link) spend(n int) (allowed int, cut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fired == nil {
		return n, false
	}
	if n < l.budget {
		l.budget -= n
		return n, false
	}
	close(l.fired)
	l.fired = nil
	return l.budget, true
}

// cutAfter lets n more bytes through to clients, breaks the connection that carried the last, and waits for that.
func (l *link) cutAfter(ctx context.Context, n int) error {
	l.cutting.Lock()
	defer l.cutting.Unlock()
	fired := make(chan struct{})
	l.mu.Lock()
	l.budget, l.fired = n, fired
	l.mu.Unlock()
	return until(ctx, "traffic to cut", func() (bool, error) { return isClosed(fired), nil })
}

// stall holds up the present connections, in both directions, and gives their number. New ones flow.
func (l *link) stall(d time.Duration) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	for p := range l.pipes {
		p.flowsAt.Store(time.Now().Add(d).UnixNano())
	}
	return len(l.pipes)
}

// down breaks every connection, and turns new ones away until up is called.
func (l *link) down() (up func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.downs++
	for p := range l.pipes {
		p.close()
	}
	return sync.OnceFunc(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.downs--
	})
}

func (l *link) Close() {
	_ = l.listener.Close()
	l.down()
	l.running.Wait()
}
