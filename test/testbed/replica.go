package testbed

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"binlogmend/internal/mysql/binlog"
)

// Origin is where every server's binlog starts.
var Origin = binlog.Position{File: "mysql-bin.000001", Offset: 4}

// Status is SHOW SLAVE STATUS.
type Status struct {
	IORunning, SQLRunning bool // the IO thread also counts as running while it connects
	Connected             bool
	Read, Executed        binlog.Position
	IOErrno, SQLErrno     int
	IOError, SQLError     string
	all                   Result
}

// Field is any column, by its name before MySQL 8.
func (s Status) Field(name string) string { return s.all.Get(0, name) }

// Failed tells whether a thread has given up over an error.
func (s Status) Failed() bool {
	return s.SQLErrno != 0 && !s.SQLRunning || s.IOErrno != 0 && !s.IORunning
}

func (s Status) String() string {
	return fmt.Sprintf("read %s, executed %s; IO thread: %s %d %q; SQL thread: %s %d %q", s.Read, s.Executed,
		s.Field("Slave_IO_Running"), s.IOErrno, s.IOError, s.Field("Slave_SQL_Running"), s.SQLErrno, s.SQLError)
}

var (
	toMySQL84   = strings.NewReplacer("CHANGE MASTER", "CHANGE REPLICATION SOURCE", "SHOW MASTER", "SHOW BINARY LOG", "MASTER_", "SOURCE_", "SLAVE", "REPLICA")
	fromMySQL84 = strings.NewReplacer("Source", "Master", "Replica_", "Slave_")
)

// dialect rewords a replication statement for the server.
func (s *Server) dialect(sql string) string {
	if s.Flavor == MySQL84 {
		return toMySQL84.Replace(sql)
	}
	return sql
}

// Position is the end of the server's own binlog.
func (s *Server) Position() (binlog.Position, error) {
	result, err := s.Query(s.dialect("SHOW MASTER STATUS"))
	if err != nil {
		return binlog.Position{}, err
	}
	return binlog.ParsePosition(result.Get(0, "File") + ":" + result.Get(0, "Position"))
}

// ChangeMaster stops the replica and points it at a primary or a proxy. Options,
// such as "MASTER_HEARTBEAT_PERIOD=0.1", are added or replace a default.
func (s *Server) ChangeMaster(address string, from binlog.Position, options ...string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return err
	}
	list := []string{
		"MASTER_HOST='" + host + "'", "MASTER_PORT=" + port, "MASTER_CONNECT_RETRY=1",
		"MASTER_USER='" + User + "'", "MASTER_PASSWORD='" + Password + "'",
		"MASTER_LOG_FILE='" + from.File + "'", fmt.Sprint("MASTER_LOG_POS=", from.Offset),
	}
	if s.Flavor == MariaDB {
		list = append(list, "MASTER_USE_GTID=no")
	}
	for _, option := range options {
		name, _, _ := strings.Cut(option, "=")
		list = slices.DeleteFunc(list, func(old string) bool { return strings.HasPrefix(old, strings.TrimSpace(name)+"=") })
	}
	return s.Exec(s.dialect("STOP SLAVE"), s.dialect("CHANGE MASTER TO "+strings.Join(append(list, options...), ", ")))
}

// Follow is ChangeMaster, then START SLAVE.
func (s *Server) Follow(address string, from binlog.Position, options ...string) error {
	if err := s.ChangeMaster(address, from, options...); err != nil {
		return err
	}
	return s.Exec(s.dialect("START SLAVE"))
}

// Reset makes a replica ready for another test: stopped, with no relay log and no user database.
func (s *Server) Reset() error {
	reset := "RESET SLAVE ALL"
	if s.Flavor == Legacy {
		reset = "RESET SLAVE"
	}
	if err := s.Exec(s.dialect("STOP SLAVE"), s.dialect(reset)); err != nil {
		return err
	}
	return s.DropDatabases()
}

// Status reads SHOW SLAVE STATUS.
func (s *Server) Status() (Status, error) {
	all, err := s.Query(s.dialect("SHOW SLAVE STATUS"))
	if err != nil {
		return Status{}, err
	}
	for i, name := range all.Columns {
		all.Columns[i] = fromMySQL84.Replace(name)
	}
	text := func(name string) string { return all.Get(0, name) }
	number := func(name string) uint64 {
		n, _ := strconv.ParseUint(text(name), 10, 64)
		return n
	}
	io := text("Slave_IO_Running")
	return Status{
		// MySQL 5.1 says "No" while it connects, and shows a state only while the thread lives.
		IORunning: io != "No" && io != "" || s.Flavor == Legacy && text("Slave_IO_State") != "",
		Connected: io == "Yes", SQLRunning: text("Slave_SQL_Running") == "Yes",
		Read:     binlog.Position{File: text("Master_Log_File"), Offset: number("Read_Master_Log_Pos")},
		Executed: binlog.Position{File: text("Relay_Master_Log_File"), Offset: number("Exec_Master_Log_Pos")},
		IOErrno:  int(number("Last_IO_Errno")), IOError: text("Last_IO_Error"),
		SQLErrno: int(number("Last_SQL_Errno")), SQLError: text("Last_SQL_Error"),
		all: all,
	}, nil
}

// WaitUntil polls until the replica's status meets a condition.
func (s *Server) WaitUntil(what string, met func(Status) bool) (status Status, err error) {
	err = Poll(what, func() (bool, error) {
		status, err = s.Status()
		return err == nil && met(status), err
	})
	if err != nil {
		err = fmt.Errorf("%s replica: %w: %s", s.Flavor, err, status)
	}
	return status, err
}

// WaitFor waits until the replica has executed up to a position, and fails early if it stops short of it.
func (s *Server) WaitFor(position binlog.Position) error {
	reached := func(status Status) bool { return status.Executed.Compare(position) >= 0 }
	status, err := s.WaitUntil(position.String(), func(status Status) bool { return reached(status) || s.stalled(status) })
	if err == nil && !reached(status) {
		return fmt.Errorf("%s replica stopped before %s: %s", s.Flavor, position, status)
	}
	return err
}

// WaitForError waits until a thread has given up, and the replica has applied all that it can.
func (s *Server) WaitForError() (Status, error) {
	if _, err := s.WaitUntil("an error", s.stalled); err != nil {
		return Status{}, err
	}
	return s.Status()
}

// stalled tells whether the replica has failed and will apply nothing more.
func (s *Server) stalled(status Status) bool {
	if !status.Failed() {
		return false
	}
	if !status.SQLRunning {
		return true
	}
	// The SQL thread's state can be stale for a moment after the last event arrives, so look twice.
	if !s.sqlThreadIdle() {
		return false
	}
	time.Sleep(50 * time.Millisecond)
	again, err := s.Status()
	return err == nil && again.Failed() && again.Executed == status.Executed && s.sqlThreadIdle()
}

func (s *Server) sqlThreadIdle() bool {
	threads, _ := s.Query("SHOW PROCESSLIST")
	for i := range threads.Rows {
		if strings.Contains(threads.Get(i, "State"), "as read all relay log") {
			return true
		}
	}
	return false
}
