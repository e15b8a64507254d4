package primary

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/wire"
)

// control is the connection that is kept for short questions and for KILL.
// Those are needed most when the server takes no new one.
type control struct {
	turn   *turn // its taker may use the fields below
	client *wire.Client
	giveUp time.Duration

	facts, freshFacts knownFacts
}

const (
	answerTime = 5 * time.Second // for which a caller waits
	// After this the connection is taken for lost. It doubles each time, since
	// a server that is merely stuck keeps a thread for each that we leave.
	firstControlGiveUp = 15 * time.Second
)

type question[T any] func(context.Context, *wire.Client) (T, error)

// ask puts a question over the control connection.
func ask[T any](ctx context.Context, s *Server, q question[T]) (T, error) {
	answer, err := exchange(ctx, s, s.control.turn, answerTime, func(life context.Context) (T, error) { return askInTurn(life, s, q) }, nil)
	return answer, away(err)
}

func askInTurn[T any](life context.Context, s *Server, q question[T]) (answer T, err error) {
	c := &s.control
	reused := c.client != nil
	if !reused {
		if err := s.renewControl(life); err != nil {
			return answer, err
		}
	}
	c.giveUp = max(c.giveUp, firstControlGiveUp)
	ctx, cancel := context.WithTimeout(life, c.giveUp)
	defer cancel()
	answer, err = q(ctx, c.client)
	if !isLost(err) {
		c.giveUp = 0
		return answer, err
	}
	c.drop()
	if ctx.Err() != nil {
		c.giveUp *= 2
	} else if reused { // the server may have restarted, or dropped an idle connection
		return askInTurn(life, s, q)
	}
	return answer, err
}

// isLost reports whether an error leaves its connection of no use.
func isLost(err error) bool {
	const connectionKilled, idleTooLong = 1927, 4031 // MariaDB's, and MySQL 8's
	code := wire.Code(err)
	return err != nil && (code == 0 || code == mysql.ER_SERVER_SHUTDOWN || code == connectionKilled || code == idleTooLong)
}

// renewControl keeps the old connection if there is no new one to be had.
func (s *Server) renewControl(life context.Context) error {
	s.logins.unproven.Store(false)
	client, err := s.connect(life)
	if err != nil {
		s.logins.unproven.Store(!isFull(err))
		return err
	}
	s.control.drop()
	s.control.client = client
	return nil
}

func (c *control) drop() {
	if c.client != nil {
		c.client.Quit()
		c.client = nil
	}
}

const (
	killWait   = 2 * time.Second // for which a caller waits; the KILL goes on without it
	killRounds = 8
)

// kill sends KILL or KILL QUERY for a connection that we have closed, once the server can be asked.
// It repeats that until the thread is gone, because a KILL QUERY that overtakes its query does nothing.
func (s *Server) kill(verb string, id uint32, opened time.Time) {
	tried, stopWaiting := context.WithTimeout(context.Background(), killWait)
	defer stopWaiting()
	s.start(func(life context.Context) {
		defer stopWaiting()
		pause := 20 * time.Millisecond
		for sent := 0; sent < killRounds; pause = min(2*pause, time.Second) {
			gone, err := ask(life, s, func(ctx context.Context, c *wire.Client) (bool, error) { return killThread(ctx, c, verb, id, opened) })
			stopWaiting()
			if err == nil {
				sent++
			}
			if gone || !sleep(life, pause) {
				return
			}
		}
	})
	<-tried.Done()
}

func killThread(ctx context.Context, c *wire.Client, verb string, id uint32, opened time.Time) (gone bool, err error) {
	// After a restart of the server, the id may be someone else's.
	status, err := c.Query(ctx, "SHOW GLOBAL STATUS LIKE 'Uptime'")
	if isLost(err) {
		return false, err
	}
	uptime, _ := strconv.Atoi(status.Value(0, "Value")) // a server that does not say counts as restarted
	if len(status.Rows) == 0 || time.Duration(uptime+1)*time.Second < time.Since(opened) || id == c.ID() {
		return true, nil
	}
	if _, err = c.Query(ctx, fmt.Sprintf("%s %d", verb, id)); isLost(err) {
		return false, err
	}
	return err != nil || verb == "KILL", nil
}
