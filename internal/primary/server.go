package primary

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
)

// Server is the server whose binlog is read. It is safe for concurrent use.
type Server struct {
	target   atomic.Pointer[wire.Target]
	maxEvent int64

	dumps, bytesRead atomic.Int64
	doubted          atomic.Bool // the control connection may have outlived the login that made it

	turn    chan struct{} // holds one token; its taker may use the fields below
	control *wire.Client
	facts   *Facts
	failure error
	asked   time.Time
}

// New makes no connection yet. It refuses events of more than maxEvent bytes.
func New(target wire.Target, maxEvent int64) *Server {
	s := &Server{maxEvent: maxEvent, turn: make(chan struct{}, 1)}
	s.turn <- struct{}{}
	s.SetTarget(target)
	return s
}

// SetTarget changes the login for later connections.
func (s *Server) SetTarget(target wire.Target) {
	s.target.Store(&target)
	s.doubted.Store(true)
}

// Connect makes a new connection, which the caller closes.
func (s *Server) Connect(ctx context.Context) (*wire.Client, error) {
	client, err := wire.Dial(ctx, *s.target.Load())
	if err != nil && ctx.Err() == nil {
		s.doubted.Store(true)
	}
	return client, err
}

// Usage is the number of dumps open now, and the bytes that all dumps have read.
func (s *Server) Usage() (dumps, bytesRead int64) { return s.dumps.Load(), s.bytesRead.Load() }

// Close ends the connection that Facts keeps.
func (s *Server) Close() {
	<-s.turn
	s.quit()
	s.turn <- struct{}{}
}

func (s *Server) quit() {
	if s.control != nil {
		s.control.Quit()
		s.control = nil
	}
}

// Facts is what replicas ask about a primary before their dump.
type Facts struct {
	Greeting  string            // the version in its greeting
	Variables map[string]string // some global variables, by lower-case name; only those that it has
	ServerID  uint32
	Skew      time.Duration   // its clock, less ours
	Position  binlog.Position // the end of its binlog; zero without REPLICATION CLIENT
}

const (
	factsAge  = time.Second // so that a crowd of replicas or probes costs one round of queries
	factsTime = 5 * time.Second

	variablesQuery = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('server_id', 'server_uuid', 'version', 'version_comment', " +
		"'log_bin', 'binlog_format', 'binlog_checksum', 'binlog_row_image', 'binlog_row_metadata', " +
		"'gtid_mode', 'gtid_domain_id', 'collation_server', 'time_zone')"
)

// Facts asks the primary, unless it did so a moment ago. An error means that the primary is away.
func (s *Server) Facts(ctx context.Context) (*Facts, error) {
	select {
	case <-s.turn:
		defer func() { s.turn <- struct{}{} }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if age := time.Since(s.asked); age < factsAge/10 || age < factsAge && s.failure == nil {
		return s.facts, s.failure
	}
	if s.doubted.Swap(false) {
		s.quit()
	}
	reused := s.control != nil
	facts, err := s.ask(ctx)
	if err != nil && reused { // the primary may have dropped an idle connection
		facts, err = s.ask(ctx)
	}
	if ctx.Err() == nil {
		s.facts, s.failure, s.asked = facts, err, time.Now()
	}
	return facts, err
}

func (s *Server) ask(ctx context.Context) (facts *Facts, err error) {
	ctx, cancel := context.WithTimeout(ctx, factsTime)
	defer cancel()
	if s.control == nil {
		s.control, err = s.Connect(ctx)
		if err != nil {
			return nil, err
		}
	}
	facts, err = readFacts(ctx, s.control)
	if err != nil {
		s.control.Close()
		s.control = nil
	}
	return facts, err
}

func readFacts(ctx context.Context, c *wire.Client) (*Facts, error) {
	variables, err := c.Query(ctx, variablesQuery)
	if err != nil {
		return nil, err
	}
	facts := &Facts{Greeting: c.Version(), Variables: map[string]string{}}
	for i := range variables.Rows {
		facts.Variables[strings.ToLower(variables.Value(i, "Variable_name"))] = variables.Value(i, "Value")
	}
	id, err := strconv.ParseUint(facts.Variables["server_id"], 10, 32)
	if err != nil {
		return nil, fmt.Errorf("the primary's server_id: %w", err)
	}
	clock, err := c.Query(ctx, "SELECT UNIX_TIMESTAMP()")
	if err != nil {
		return nil, err
	}
	now, err := strconv.ParseInt(clock.Value(0, "UNIX_TIMESTAMP()"), 10, 64)
	if err != nil {
		return nil, fmt.Errorf("the primary's clock: %w", err)
	}
	facts.ServerID, facts.Skew = uint32(id), time.Duration(now-time.Now().Unix())*time.Second
	facts.Position, err = EndOfLog(ctx, c)
	if err != nil && wire.Code(err) == 0 {
		return nil, err
	}
	return facts, nil
}

// EndOfLog is where a server will log its next event, or zero if it has no binlog.
func EndOfLog(ctx context.Context, c *wire.Client) (binlog.Position, error) {
	const syntaxError = 1064
	status, err := c.Query(ctx, "SHOW MASTER STATUS")
	if wire.Code(err) == syntaxError {
		status, err = c.Query(ctx, "SHOW BINARY LOG STATUS") // its name from MySQL 8.4 on
	}
	if err != nil || len(status.Rows) == 0 {
		return binlog.Position{}, err
	}
	return binlog.ParsePosition(status.Value(0, "File") + ":" + status.Value(0, "Position"))
}
