package testbed

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"binlogmend/test/corpus"
)

// Options shape a server. The zero value is a replica with no binlog.
type Options struct {
	ServerID uint32        // by default, one that no other server of this process has
	Binlog   bool          // write row events to mysql-bin.*, also for replicated changes
	Checksum bool          // end each event with a CRC32
	History  []corpus.File // binlog files to serve as its own past; implies Binlog
	NoInnoDB bool          // start faster, where the flavor allows it
	TempDir  string        // where to put its folder; by default in memory, if there is room
	Args     []string      // more options for mysqld, which override the defaults
}

// Server is a real server in a folder of its own. Its queries may be run from many
// goroutines; Start, Stop, Kill, Restart and Close from one at a time.
type Server struct {
	Flavor  Flavor
	ID      uint32
	Addr    string // 127.0.0.1:port, the same after a restart
	Socket  string
	DataDir string

	dir     string
	options Options
	process *process

	mu   sync.Mutex
	root *Session // for Exec and Query; opened on first use
}

var lastServerID atomic.Uint32

func newServer(f Flavor, o Options) (*Server, error) {
	dir, err := os.MkdirTemp(cmp.Or(o.TempDir, scratchDir()), "testbed-")
	if err != nil {
		return nil, err
	}
	return &Server{
		Flavor: f, ID: cmp.Or(o.ServerID, 100+lastServerID.Add(1)), Addr: FreeAddress(),
		Socket: filepath.Join(dir, "sock"), DataDir: filepath.Join(dir, "data"), dir: dir, options: o,
	}, nil
}

// Launch starts a new, empty server. The caller must Close it.
func Launch(f Flavor, o Options) (*Server, error) {
	template, err := f.template()
	if err != nil {
		return nil, err
	}
	s, err := newServer(f, o)
	if err != nil {
		return nil, err
	}
	if err = s.fill(template); err == nil {
		err = s.Start()
	}
	if err != nil && strings.Contains(s.Log(), "Address already in use") {
		s.Addr = FreeAddress() // another process took the port meanwhile
		err = s.Start()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) fill(template string) error {
	if err := os.CopyFS(s.DataDir, os.DirFS(template)); err != nil || len(s.options.History) == 0 {
		return err
	}
	var index []byte
	for _, file := range s.options.History {
		if err := os.WriteFile(filepath.Join(s.DataDir, file.Name), file.Data, 0o600); err != nil {
			return err
		}
		index = fmt.Appendf(index, "./%s\n", file.Name)
	}
	return os.WriteFile(filepath.Join(s.DataDir, "mysql-bin.index"), index, 0o600)
}

// LaunchCapture starts a primary whose history is a capture. With schema, it also
// holds the capture's final tables and triggers, made without logging.
func LaunchCapture(f Flavor, c corpus.Case, schema bool) (*Server, error) {
	files, err := c.Binlogs()
	if err != nil {
		return nil, err
	}
	s, err := Launch(f, Options{ServerID: 1, History: files, NoInnoDB: !schema})
	if err != nil || !schema {
		return s, err
	}
	if err := s.Script("SET sql_log_bin = 0;\n" + strings.ReplaceAll(c.Scenario, "FLUSH LOGS;\n", "")); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) args() []string {
	_, port, _ := net.SplitHostPort(s.Addr)
	args := append(s.Flavor.baseArgs(), "--datadir="+s.DataDir, "--tmpdir="+s.dir, "--socket="+s.Socket,
		"--pid-file="+filepath.Join(s.dir, "pid"), "--bind-address=127.0.0.1", "--port="+port,
		fmt.Sprint("--server-id=", s.ID), "--relay-log=relay-bin")
	if s.options.Binlog || len(s.options.History) > 0 {
		args = append(args, "--log-bin=mysql-bin", "--binlog-format=ROW", "--log-slave-updates", "--sync-binlog=0",
			"--log-bin-trust-function-creators=1")
	} else if s.Flavor.isMySQL8() {
		args = append(args, "--skip-log-bin")
	}
	if s.options.Checksum {
		args = append(args, "--binlog-checksum=CRC32")
	} else {
		args = append(args, "--loose-binlog-checksum=NONE")
	}
	if s.options.NoInnoDB && (s.Flavor == MariaDB || s.Flavor == Legacy) {
		args = append(args, "--loose-skip-innodb", "--default-storage-engine=MyISAM")
	}
	return append(args, s.options.Args...)
}

// Start starts a stopped server again, and waits until it answers. The arguments hold for this run only.
func (s *Server) Start(args ...string) error {
	mysqld, err := s.Flavor.Program("mysqld")
	if err != nil {
		return err
	}
	s.process, err = spawn(exec.Command(mysqld, append(s.args(), args...)...), s.logPath())
	if err != nil {
		return err
	}
	if err := s.process.await(func() bool { return s.Exec("DO 1") == nil }); err != nil {
		return fmt.Errorf("start %s: %w\n%s", s.Flavor, err, tail(s.Log()))
	}
	return nil
}

// Stop shuts the server down cleanly, and keeps its files.
func (s *Server) Stop() error {
	s.hangUp()
	if err := s.process.terminate(); err != nil {
		return fmt.Errorf("stop %s: %w\n%s", s.Flavor, err, tail(s.Log()))
	}
	return nil
}

// Kill is kill -9. The files stay.
func (s *Server) Kill() {
	if s.process != nil {
		s.process.kill()
	}
	s.hangUp()
}

// Restart is Stop, then Start.
func (s *Server) Restart(args ...string) error {
	if err := s.Stop(); err != nil {
		return err
	}
	return s.Start(args...)
}

// Close kills the server and removes its files.
func (s *Server) Close() {
	s.Kill()
	_ = os.RemoveAll(s.dir)
}

// Running is false once the process has ended, for whatever reason.
func (s *Server) Running() bool { return s.process.running() }

// PID is the id of the latest process.
func (s *Server) PID() int { return s.process.cmd.Process.Pid }

// Log is the error log of all runs.
func (s *Server) Log() string { return readLog(s.logPath()) }

func (s *Server) logPath() string { return filepath.Join(s.dir, "error.log") }

// Session opens a connection as root, for work that needs session state or blocks.
func (s *Server) Session() (*Session, error) { return Dial(s.Socket, "root", "") }

// Query runs a statement as root, on a connection that all callers share.
func (s *Server) Query(sql string) (Result, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.root == nil {
		root, err := s.Session()
		if err != nil {
			return Result{}, err
		}
		s.root = root
	}
	result, err := s.root.Query(sql)
	if err != nil && ErrorCode(err) == 0 {
		s.root.Close()
		s.root = nil
	}
	return result, err
}

// Exec runs statements like Query, up to the first error.
func (s *Server) Exec(statements ...string) error {
	for _, sql := range statements {
		if _, err := s.Query(sql); err != nil {
			return err
		}
	}
	return nil
}

// Script runs a script for the mysql client, such as a case's scenario, in a session of its own.
func (s *Server) Script(script string) error {
	session, err := s.Session()
	if err != nil {
		return err
	}
	defer session.Close()
	return session.Exec(Statements(script)...)
}

// Value is the first value that a query gives.
func (s *Server) Value(sql string) (string, error) {
	result, err := s.Query(sql)
	if err != nil {
		return "", err
	}
	if len(result.Rows) == 0 {
		return "", errors.New(sql + ": no rows")
	}
	return result.Rows[0][0], nil
}

func (s *Server) hangUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.root != nil {
		s.root.Close()
		s.root = nil
	}
}
