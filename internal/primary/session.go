package primary

import (
	"context"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
)

// Session is a connection for queries, for one goroutine at a time. No global limit cuts its
// results, it speaks utf8 with an empty sql_mode, and none of its queries outlives its context.
//
// An error for which wire.Code is not 0 is the server's answer to that query. After any other,
// the Session is closed, and so its locks and its transaction are gone.
type Session struct {
	server *Server
	client *wire.Client
	opened time.Time
}

// Session makes a new connection, which the caller closes.
func (s *Server) Session(ctx context.Context) (*Session, error) {
	client, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	return &Session{server: s, client: client, opened: time.Now()}, nil
}

// Query runs one statement, for at most a minute if ctx has no deadline.
func (c *Session) Query(ctx context.Context, sql string) (wire.Result, error) {
	result, err := c.client.Query(ctx, sql)
	c.endIfLost(err)
	return result, err
}

// Each runs one statement, and gives its rows as they come. A value is nil only if it
// is NULL, and is valid during that call. An error from take ends the query and the Session.
func (c *Session) Each(ctx context.Context, sql string, take func(row [][]byte) error) error {
	var refused error
	_, err := c.client.Each(ctx, sql, func(row [][]byte) error {
		refused = take(row)
		return refused
	})
	if refused != nil {
		c.abandon()
		return refused
	}
	c.endIfLost(err)
	return err
}

func (c *Session) endIfLost(err error) {
	if isLost(err) {
		c.abandon()
	}
}

// abandon ends the query on the server too: one that waits for a table stays after its client has gone.
func (c *Session) abandon() {
	if c.Closed() {
		return
	}
	server := c.server
	c.server = nil
	c.client.Close()
	server.kill("KILL QUERY", c.client.ID(), c.opened)
}

// End is where the server will log its next event, or zero if it has no binlog.
func (c *Session) End(ctx context.Context) (binlog.Position, error) { return endOfLog(ctx, c) }

// Version is the one in the server's greeting.
func (c *Session) Version() string { return c.client.Version() }

// Closed reports whether the Session has been closed, by Close or by an error.
func (c *Session) Closed() bool { return c.server == nil }

// Close says goodbye. It may be called again.
func (c *Session) Close() {
	c.server = nil
	c.client.Quit()
}
