package doctor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
)

// replica is the connection to the stalled server.
type replica struct {
	*wire.Client
	variables map[string]string // global ones, by lower-case name
}

func connect(ctx context.Context, to wire.Target) (*replica, error) {
	client, err := wire.Dial(ctx, to)
	if err != nil && wire.Code(err) == 0 {
		return nil, fmt.Errorf("%w; if the server crashes whenever it starts, start it with --skip-slave-start", err)
	} else if err != nil {
		return nil, err
	}
	r := &replica{Client: client}
	if _, err = r.Query(ctx, "SET SESSION sql_mode = ''"); err == nil { // sqltext.Literal relies on backslash escapes
		r.variables, err = r.pairs(ctx, "SHOW GLOBAL VARIABLES")
	}
	if err != nil {
		client.Close()
		return nil, fmt.Errorf("ask the replica for its variables: %w", err)
	}
	return r, nil
}

// pairs runs a SHOW statement that gives names and values.
func (r *replica) pairs(ctx context.Context, sql string) (map[string]string, error) {
	result, err := r.Query(ctx, sql)
	pairs := map[string]string{}
	for i := range result.Rows {
		pairs[strings.ToLower(result.Value(i, "Variable_name"))] = result.Value(i, "Value")
	}
	return pairs, err
}

// value is the first value that a query gives, or "".
func (r *replica) value(ctx context.Context, sql string) (string, error) {
	result, err := r.Query(ctx, sql)
	if err != nil || len(result.Rows) == 0 {
		return "", err
	}
	return result.Rows[0][0], nil
}

func (r *replica) version() binlog.Version { return binlog.ParseVersion(r.variables["version"]) }

// hasBug reports whether the server is from before the fix. Such a server
// applies a collision's rows; a later one stops at its maps.
func (r *replica) hasBug() bool { return r.version().HasBug() }

// leavesGaps reports whether the server may commit out of order. MariaDB's workers do not.
func (r *replica) leavesGaps() bool {
	return number(r.variables["slave_parallel_workers"]) > 0 && !binlog.IsMariaDB(r.variables["version"])
}

func number(text string) uint64 {
	n, _ := strconv.ParseUint(text, 10, 64)
	return n
}

// status is SHOW SLAVE STATUS.
type status struct {
	io, sql  thread
	executed binlog.Position
	read     binlog.Position // by the IO thread
	skips    uint64          // the events that it would skip if it were started
	all      wire.Result
}

// thread is the state of the IO or the SQL thread.
type thread struct {
	running, connecting bool
	errno               uint64
	message             string
}

func (r *replica) status(ctx context.Context) (status, error) {
	all, err := r.Query(ctx, "SHOW SLAVE STATUS")
	switch {
	case err != nil:
		return status{}, fmt.Errorf("SHOW SLAVE STATUS: %w", err)
	case len(all.Rows) == 0:
		return status{}, errors.New("SHOW SLAVE STATUS is empty: this server is no replica, or has only named connections")
	case len(all.Rows) > 1:
		return status{}, errors.New("this replica has several channels, and doctor handles one")
	}
	s := status{all: all}
	s.executed = binlog.Position{File: s.get("Relay_Master_Log_File"), Offset: number(s.get("Exec_Master_Log_Pos"))}
	s.read = binlog.Position{File: s.get("Master_Log_File"), Offset: number(s.get("Read_Master_Log_Pos"))}
	s.io, s.sql = s.thread("IO"), s.thread("SQL")
	s.io.connecting = !s.io.running && (s.io.connecting || s.get("Slave_IO_State") != "") // MySQL 5.1 says "No" while it retries
	// MySQL 5.6 and later show a new counter only in the variable, and 5.1 only in the status.
	counter, err := r.pairs(ctx, "SHOW GLOBAL VARIABLES LIKE 'sql_slave_skip_counter'")
	s.skips = max(number(s.get("Skip_Counter")), number(counter["sql_slave_skip_counter"]))
	return s, err
}

func (s status) get(column string) string { return s.all.Value(0, column) }

func (s status) thread(name string) thread {
	state := s.get("Slave_" + name + "_Running")
	return thread{
		running: state == "Yes", connecting: state != "Yes" && state != "No",
		errno: number(s.get("Last_" + name + "_Errno")), message: s.get("Last_" + name + "_Error"),
	}
}

func (s status) master() string { return net.JoinHostPort(s.get("Master_Host"), s.get("Master_Port")) }

// idle reports whether all that was read has been executed.
func (s status) idle() bool { return s.executed == s.read }

// failed also goes by the text, because MySQL 5.1 reports some errors under number 0.
func (t thread) failed() bool { return !t.running && (t.errno != 0 || t.message != "") }

func (t thread) String() string {
	state := "stopped"
	if t.running {
		state = "running"
	} else if t.connecting {
		state = "connecting"
	}
	if t.failed() {
		return fmt.Sprintf("%s, error %d: %s", state, t.errno, t.message)
	}
	return state
}

var failedEventEnd = regexp.MustCompile(`end_log_pos (\d+)\D*$`)

// failedEvent is the low 32 bits of where the event ends that the error is about, if it says.
func (t thread) failedEvent() (end uint32, known bool) {
	m := failedEventEnd.FindStringSubmatch(t.message)
	if m == nil {
		return 0, false
	}
	return uint32(number(m[1])), true
}

// rowsDiffer reports whether a row that an event needs is missing, or one that it inserts is there.
func (t thread) rowsDiffer() bool {
	return t.errno == mysql.ER_KEY_NOT_FOUND || t.errno == mysql.ER_DUP_ENTRY
}

// rowIsRefused reports whether a foreign key, a partition or a CHECK has kept a row from being changed.
func (t thread) rowIsRefused() bool {
	const checkOfMySQL, checkOfMariaDB = 3819, 4025
	switch t.errno {
	case mysql.ER_ROW_IS_REFERENCED_2, mysql.ER_NO_REFERENCED_ROW_2, mysql.ER_NO_PARTITION_FOR_GIVEN_VALUE, checkOfMySQL, checkOfMariaDB:
		return true
	}
	return false
}

// mayBeTheBug reports whether the error is one that damaged events give. Rows in the wrong table can fail in any way.
func (t thread) mayBeTheBug() bool {
	switch t.errno {
	case mysql.ER_KEY_NOT_FOUND, mysql.ER_DUP_ENTRY, mysql.ER_SLAVE_FATAL_ERROR, mysql.ER_SLAVE_CORRUPT_EVENT:
		return true
	}
	_, inRows := t.failedEvent()
	return inRows
}
