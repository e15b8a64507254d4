package proxy

import (
	"math"
	"sync"
	"sync/atomic"
)

// A client may send its connection id to the primary in a KILL. So ours count down from the
// largest that all drivers hold, through a range that a server's rising ones hardly reach.
const (
	firstConnectionID = math.MaxInt32
	connectionIDs     = 1 << 30
)

// connectionList finds the sessions that have logged in by their ids. Its zero value is ready.
type connectionList struct {
	statements atomic.Uint64

	mu     sync.Mutex
	issued uint32
	byID   map[uint32]*session
}

func (l *connectionList) newID() uint32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	for {
		id := firstConnectionID - l.issued%connectionIDs
		l.issued++
		if l.byID[id] == nil {
			return id
		}
	}
}
