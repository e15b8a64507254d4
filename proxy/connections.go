package proxy

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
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

func (l *connectionList) add(s *session) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byID == nil {
		l.byID = map[uint32]*session{}
	}
	l.byID[s.login.id] = s
}

func (l *connectionList) remove(s *session) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.byID, s.login.id)
}

func (l *connectionList) find(id uint32) *session {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byID[id]
}

var processStart = time.Now()

// statistics answers COM_STATISTICS, about the proxy itself.
func (l *connectionList) statistics() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	uptime, statements := time.Since(processStart).Seconds(), l.statements.Load()
	return fmt.Sprintf("Uptime: %d  Threads: %d  Questions: %d  Slow queries: 0  Opens: 0  Flush tables: 0  Open tables: 0  Queries per second avg: %.3f",
		int64(uptime), len(l.byID), statements, float64(statements)/max(uptime, 1))
}

// parseKill reads the phrase KILL [CONNECTION | QUERY] id.
func parseKill(phrase string) (id uint64, queryOnly, is bool) {
	number, isKill := strings.CutPrefix(phrase, "kill ")
	number, queryOnly = strings.CutPrefix(number, "query ")
	if !queryOnly {
		number = strings.TrimPrefix(number, "connection ")
	}
	id, err := strconv.ParseUint(number, 10, 64)
	return id, queryOnly, isKill && err == nil
}

// kill ends one of the account's own connections, or only what that is doing. An id outside our range may be the primary's.
func (s *session) kill(ctx context.Context, id uint64, queryOnly bool) reply {
	unknown := mysql.NewError(mysql.ER_NO_SUCH_THREAD, fmt.Sprintf("Unknown thread id: %d", id))
	if id > firstConnectionID || id <= firstConnectionID-connectionIDs {
		unknown.Message += ": binlogmend ends only its own connections; " + queriesHint
		return reply{refusal: unknown}
	}
	target := s.proxy.sessions.find(uint32(id))
	switch {
	case target == nil:
		return reply{refusal: unknown, validity: always}
	case target.account.User != s.account.User:
		return reply{refusal: mysql.NewError(mysql.ER_KILL_DENIED_ERROR, fmt.Sprintf("You are not owner of thread %d", id)), validity: always}
	case !queryOnly || target.dumping.Load():
		target.end()
	case target != s:
		if err := target.guest.killQuery(ctx); err != nil {
			return reply{refusal: primaryFailed(err).refusal, validity: always}
		}
	}
	return reply{validity: always}
}
