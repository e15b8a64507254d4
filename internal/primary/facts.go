package primary

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
)

// Facts is what replicas and other clients ask about a primary before their dump.
type Facts struct {
	Greeting  string            // the version in its greeting
	Variables map[string]string // some global variables, by lower-case name; only those that it has
	ServerID  uint32
	Skew      time.Duration   // its clock, less ours
	Position  binlog.Position // the end of its binlog; zero without REPLICATION CLIENT
	Asked     time.Time       // by our clock; all that was logged before then lies before Position

	DoDB, IgnoreDB, GTIDSet string // the rest of SHOW MASTER STATUS

	// Only FreshFacts asks for these. They are zero if the primary does not tell.
	Started time.Time // by our clock
	Resets  uint64    // the RESET statements since then
}

const (
	// So that a crowd of replicas or probes costs one round of queries.
	factsAge   = 750 * time.Millisecond
	failureAge = 100 * time.Millisecond

	variablesQuery = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('server_id', 'server_uuid', 'version', 'version_comment', " +
		"'version_compile_os', 'version_compile_machine', 'hostname', 'port', 'read_only', " +
		"'log_bin', 'binlog_format', 'binlog_checksum', 'binlog_row_image', 'binlog_row_metadata', 'gtid_mode', 'gtid_domain_id', " +
		"'character_set_server', 'collation_server', 'time_zone', 'system_time_zone', 'lower_case_table_names', " +
		"'sql_mode', 'tx_isolation', 'transaction_isolation', 'auto_increment_increment', 'max_allowed_packet', " +
		"'wait_timeout', 'interactive_timeout', 'net_read_timeout', 'net_write_timeout')"
)

// knownFacts is the last answer to Facts.
type knownFacts struct {
	facts *Facts
	err   error
	began time.Time // the round of queries
	until time.Time
}

// Facts asks the primary, unless it did so a moment ago. An error means that the primary is
// away, has been silent for 5 s, or refuses our login. One that is merely full still answers.
func (s *Server) Facts(ctx context.Context) (*Facts, error) {
	return s.factsSince(ctx, time.Time{}, &s.control.facts, readFacts)
}

// FreshFacts gives Facts that were asked for after the call began, with Started and Resets.
func (s *Server) FreshFacts(ctx context.Context) (*Facts, error) {
	return s.factsSince(ctx, time.Now(), &s.control.freshFacts, readFactsAndStatus)
}

func (s *Server) factsSince(ctx context.Context, since time.Time, known *knownFacts, read question[*Facts]) (*Facts, error) {
	facts, err := exchange(ctx, s, s.control.turn, answerTime, func(life context.Context) (*Facts, error) {
		if time.Now().Before(known.until) && (known.began.After(since) || known.err != nil) {
			return known.facts, known.err
		}
		known.began = time.Now()
		known.facts, known.err = s.askFacts(life, read)
		known.until = time.Now().Add(factsAge)
		if known.err != nil {
			known.until = time.Now().Add(failureAge)
		}
		return known.facts, known.err
	}, nil)
	return facts, away(err)
}

func (s *Server) askFacts(life context.Context, read question[*Facts]) (*Facts, error) {
	// The control connection may have outlived the login that made it.
	if s.control.client != nil && s.logins.unproven.Load() {
		if err := s.renewControl(life); err != nil && !isFull(err) {
			return nil, err
		}
	}
	return askInTurn(life, s, read)
}

func readFactsAndStatus(ctx context.Context, c *wire.Client) (*Facts, error) {
	facts, err := readFacts(ctx, c)
	if err != nil {
		return nil, err
	}
	status, err := c.Query(ctx, "SHOW GLOBAL STATUS WHERE Variable_name IN ('Com_reset', 'Uptime')")
	if isLost(err) {
		return nil, err
	}
	for i := range status.Rows {
		value, _ := strconv.ParseUint(status.Value(i, "Value"), 10, 64) // both are counters
		if strings.EqualFold(status.Value(i, "Variable_name"), "Uptime") {
			facts.Started = time.Now().Add(-time.Duration(value) * time.Second)
		} else {
			facts.Resets = value
		}
	}
	return facts, nil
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
	facts.Asked = time.Now()
	facts.ServerID, facts.Skew = uint32(id), time.Duration(now-facts.Asked.Unix())*time.Second
	status, err := masterStatus(ctx, c)
	if isLost(err) {
		return nil, err
	}
	facts.DoDB, facts.IgnoreDB = status.Value(0, "Binlog_Do_DB"), status.Value(0, "Binlog_Ignore_DB")
	facts.GTIDSet = status.Value(0, "Executed_Gtid_Set")
	facts.Position, err = positionIn(status)
	return facts, err
}

// End is where the primary will log its next event, asked afresh, or zero if it has no binlog.
func (s *Server) End(ctx context.Context) (binlog.Position, error) {
	return ask(ctx, s, func(ctx context.Context, c *wire.Client) (binlog.Position, error) { return endOfLog(ctx, c) })
}

type querier interface {
	Query(ctx context.Context, sql string) (wire.Result, error)
}

func endOfLog(ctx context.Context, c querier) (binlog.Position, error) {
	status, err := masterStatus(ctx, c)
	if err != nil {
		return binlog.Position{}, err
	}
	return positionIn(status)
}

func masterStatus(ctx context.Context, c querier) (wire.Result, error) {
	status, err := c.Query(ctx, "SHOW MASTER STATUS")
	if wire.Code(err) == mysql.ER_PARSE_ERROR {
		return c.Query(ctx, "SHOW BINARY LOG STATUS") // its name from MySQL 8.4 on
	}
	return status, err
}

func positionIn(status wire.Result) (binlog.Position, error) {
	if len(status.Rows) == 0 {
		return binlog.Position{}, nil
	}
	return binlog.ParsePosition(status.Value(0, "File") + ":" + status.Value(0, "Position"))
}

// File is one of the primary's binlog files.
type File struct {
	Name string
	Size uint64
}

// Files is SHOW BINARY LOGS, oldest first. Before MySQL 5.1.64 that needs SUPER.
func (s *Server) Files(ctx context.Context) ([]File, error) {
	return ask(ctx, s, func(ctx context.Context, c *wire.Client) ([]File, error) {
		shown, err := c.Query(ctx, "SHOW BINARY LOGS")
		if err != nil {
			return nil, err
		}
		files := make([]File, len(shown.Rows))
		for i := range files {
			size, err := strconv.ParseUint(shown.Value(i, "File_size"), 10, 64)
			if err != nil {
				return nil, fmt.Errorf("SHOW BINARY LOGS: %w", err)
			}
			files[i] = File{Name: shown.Value(i, "Log_name"), Size: size}
		}
		return files, nil
	})
}
