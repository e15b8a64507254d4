package monitor

import (
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	maxConnections = 256                    // so that HTTP clients cannot use up the replicas' descriptors
	idleGrace      = 100 * time.Millisecond // to send a request in, once all places are taken
	activeGrace    = readyTime + time.Second
)

// connections bounds the open HTTP connections. When all places are taken, a
// new one gets that of an idle one, so that idlers cannot shut out a health check.
type connections struct {
	mu   sync.Mutex
	open map[net.Conn]time.Time // from when each may be closed to make room
}

// track is the server's ConnState. For a new connection it runs in the loop that accepts, which it holds until there is room.
func (c *connections) track(conn net.Conn, state http.ConnState) {
	for state == http.StateNew && !c.makeRoom() {
		time.Sleep(idleGrace / 10)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch state {
	case http.StateNew, http.StateIdle:
		c.open[conn] = time.Now().Add(idleGrace)
	case http.StateActive:
		c.open[conn] = time.Now().Add(activeGrace)
	default:
		delete(c.open, conn)
	}
}

// makeRoom reports whether there is a place, after closing the connection whose grace ran out first if need be.
func (c *connections) makeRoom() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.open) < maxConnections {
		return true
	}
	var idlest net.Conn
	earliest := time.Now()
	for conn, graceEnd := range c.open {
		if graceEnd.Before(earliest) {
			idlest, earliest = conn, graceEnd
		}
	}
	if idlest == nil {
		return false
	}
	_ = idlest.Close()
	delete(c.open, idlest)
	return true
}
