package proxy

import (
	"errors"
	"os"
	"sync"
	"time"
)

// farewellTime is how long a replica gets to take the rest of a transaction when the proxy ends.
const farewellTime = 5 * time.Second

// link is the writing half of a replica's socket: it counts bytes, and gives up on a replica that takes none.
type link struct {
	session   *session
	stallTime time.Duration
	lastWrite time.Time

	mu      sync.Mutex
	renewed time.Time
	hurried bool
}

func (l *link) Write(p []byte) (int, error) {
	l.lastWrite = time.Now()
	l.renewDeadline()
	l.session.entry.writing.Store(true)
	n, err := l.session.peer.Write(p)
	l.session.entry.writing.Store(false)
	l.session.entry.bytesSent.Add(uint64(n))
	l.session.proxy.bytesOut.Add(uint64(n))
	if err != nil {
		_ = l.session.socket.Close() // ends the session, whichever goroutine was writing
		if errors.Is(err, os.ErrDeadlineExceeded) {
			l.session.log.Warn("dropped a replica that takes no data", "limits.stall_time", l.stallTime.String())
		}
	}
	return n, err
}

// renewDeadline does so now and then, since it costs as much as a small write.
func (l *link) renewDeadline() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if slack := l.stallTime / 16; !l.hurried && l.lastWrite.Sub(l.renewed) > slack {
		l.renewed = l.lastWrite
		_ = l.session.socket.SetWriteDeadline(l.lastWrite.Add(l.stallTime + slack))
	}
}

// hurry sets the last deadline.
func (l *link) hurry() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hurried = true
	_ = l.session.socket.SetWriteDeadline(time.Now().Add(farewellTime))
}
