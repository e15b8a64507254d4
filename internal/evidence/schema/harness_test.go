package schema

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"binlogmend/internal/command/demo/fileprimary"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/internal/stream"
	"binlogmend/rewrite"
	"binlogmend/test/forge"
	"binlogmend/test/hybrid"
	"binlogmend/test/testbed"
)

func TestMain(m *testing.M) {
	code := m.Run()
	testbed.Cleanup()
	os.Exit(code)
}

// The twins of each scene. The rows of a statement go to s, a and b in turn, which only the trigger x can tell.
var (
	tableS = forge.NewTable(7, "s", forge.Key, forge.Int)
	tableA = forge.NewTable(0, "a", forge.Key)
	tableB = forge.NewTable(0, "b", forge.Key)
)

const (
	triggerX  = "CREATE TRIGGER x AFTER INSERT ON s FOR EACH ROW "
	fillsAB   = triggerX + "BEGIN INSERT INTO a VALUES (NEW.id + 1); INSERT INTO b VALUES (NEW.id + 2); END"
	fillsBA   = triggerX + "BEGIN INSERT INTO b VALUES (NEW.id + 1); INSERT INTO a VALUES (NEW.id + 2); END"
	ownThread = 1
)

// scene is a primary with a binlog in the format of 5.1, and a catalog of it.
type scene struct {
	*hybrid.Primary
	t       testing.TB
	tables  *testbed.Server
	files   *fileprimary.Primary
	log     *forge.Log
	file    string
	server  *primary.Server
	catalog *Catalog
	key     int
}

// newScene makes its tables and triggers without logging them, a minute before its first statement.
func newScene(t testing.TB, tables *testbed.Server) *scene {
	s := &scene{t: t, tables: tables}
	tables.MustExec(t, "DROP DATABASE IF EXISTS shop", "CREATE DATABASE shop", "USE shop",
		"CREATE TABLE s (id INT PRIMARY KEY, v INT)", "CREATE TABLE a (id INT PRIMARY KEY)", "CREATE TABLE b LIKE a", fillsAB)
	s.serve(forge.NewLog(false))
	s.server = primary.New(s.target(), 1<<20)
	t.Cleanup(s.server.Close)
	s.catalog = New(s.server, s.server)
	s.log.Timestamp += 60
	return s
}

// serve starts a binlog.
func (s *scene) serve(log *forge.Log) {
	var err error
	s.log, s.file = log, "mysql-bin.000001"
	s.files, err = fileprimary.New(s.file, log.Take())
	testbed.Must(s.t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(s.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	files := s.files
	running.Go(func() { files.Serve(ctx, listener) })
	s.t.Cleanup(func() { cancel(); running.Wait() })
	s.Primary = hybrid.Start(s.t, listener.Addr().String(), s.tables)
}

func (s *scene) target() wire.Target { return wire.Target{Address: s.Addr, User: fileprimary.User} }

// play runs steps that are divided by " | ". Any step not named here is DDL of the statements' own connection.
func (s *scene) play(script string) {
	for step := range strings.SplitSeq(script, " | ") {
		verb, rest, _ := strings.Cut(step, " ")
		switch verb {
		case "twins":
			s.twins()
		case "rotate":
			s.rotate()
		case "purge":
			s.PurgeTo(s.file)
		case "tick":
			s.log.Timestamp++
		case "untick": // as for a statement that began before what has been logged last
			s.log.Timestamp--
		case "other:":
			s.ddl(ownThread+1, rest)
		case "unlogged:":
			s.tables.MustExec(s.t, rest)
		case "only-logged:":
			s.log.Thread = ownThread
			s.log.Query("shop", rest)
		default:
			s.ddl(ownThread, step)
		}
		s.flush()
	}
}

func (s *scene) flush() { s.files.Append(s.file, s.log.Take()) }

func (s *scene) ddl(thread uint32, sql string) {
	s.tables.MustExec(s.t, sql)
	s.log.Thread = thread
	s.log.Query("shop", sql)
}

func (s *scene) twins() {
	s.log.Thread = ownThread
	s.log.Begin()
	s.twinsAfterBegin()
}

func (s *scene) twinsAfterBegin() {
	s.key += 10
	s.log.Statement([]*forge.Table{tableS, tableA, tableB},
		tableS.Insert(forge.Int32(s.key), nil), tableA.Insert(forge.Int32(s.key+1)), tableB.Insert(forge.Int32(s.key+2)))
	s.log.Commit()
}

func (s *scene) rotate() {
	next, _ := binlog.StepFile(s.file, 1)
	s.log.Rotate(next)
	s.flush()
	s.file, s.log = next, logBegunAt(s.log.Timestamp)
}

func logBegunAt(second uint32) *forge.Log {
	log := forge.NewLog(false)
	copy(log.Bytes[binlog.FirstOffset:], forge.Int32(int(second)))
	log.Timestamp, log.Thread = second, ownThread
	return log
}

// reader judges the scene's binlog, from where it stands on each time.
type reader struct {
	scene    *scene
	driver   *stream.Driver
	next     binlog.Position
	begun    bool
	outcomes []string
}

func (s *scene) reader(from binlog.Position) *reader {
	r := &reader{scene: s, next: from}
	r.driver = stream.NewDriver(stream.Judge{
		Storage:  &stream.Storage{MemoryLimit: 1 << 20},
		Evidence: func(from binlog.Position) stream.Evidence { return s.catalog.Evidence(from) },
		Observe:  func(f *rewrite.Finding) { r.outcomes = append(r.outcomes, outcomeOf(f)) },
	}, from, func(*stream.Batch) error { return nil })
	s.t.Cleanup(r.driver.Close)
	return r
}

// outcomeOf is the twins in the order of their rows, or else the notes.
func outcomeOf(f *rewrite.Finding) (outcome string) {
	if f.Refusal != nil {
		return strings.Join(f.Open.Notes, "; ")
	}
	for _, row := range f.Open.Events[1].Readings {
		outcome += f.Open.Tables[row.Table].Name.Name
	}
	return outcome
}

// read takes the new events from the files themselves, so that only what the catalog asks is heard.
func (r *reader) read(ctx context.Context) error {
	server := primary.New(r.scene.Log(), 1<<20)
	defer server.Close()
	dump, err := server.Dump(ctx, r.next, 0)
	if err != nil {
		return err
	}
	defer dump.Close()
	r.next = r.scene.files.End()
	for first := true; err == nil; first = false {
		var e binlog.Event
		e, err = dump.Next()
		if err == nil && e.Type() == binlog.FormatEvent && (!r.begun || !first) {
			r.begun = true
			err = r.driver.Begin(ctx, dump.At(), dump.Format())
		}
		if err == nil && e.LogPos() != 0 {
			err = r.driver.Add(ctx, e)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// mustFind reads on. Each new outcome must be as wanted or, if that is no order of the twins, hold it.
func (r *reader) mustFind(want ...string) {
	t := r.scene.t
	t.Helper()
	testbed.Must(t, r.read(t.Context()))
	if len(r.outcomes) != len(want) {
		t.Fatalf("got %q, want %q", r.outcomes, want)
	}
	for i, got := range r.outcomes {
		if got != want[i] && (len(want[i]) == 2 || !strings.Contains(got, want[i])) {
			t.Errorf("statement %d: got %q, want %q", i+1, got, want[i])
		}
	}
	r.outcomes = nil
}

func (s *scene) mustHearNothing() {
	s.t.Helper()
	if queries, dumps := s.Heard(); len(queries)+len(dumps) > 0 {
		s.t.Errorf("the primary was asked for the dumps %v and %q", dumps, queries)
	}
}

// eachScene runs each case in a scene of its own, on one server.
func eachScene[C fmt.Stringer](t *testing.T, cases []C, test func(*scene, C)) {
	tables := testbed.Borrow(t, testbed.MariaDB)
	for _, c := range cases {
		t.Run(c.String(), func(t *testing.T) { test(newScene(t, tables), c) })
	}
}

func sessionOf(t *testing.T, server *testbed.Server) *primary.Session {
	owner := primary.New(wire.Target{Address: server.Addr, User: testbed.User, Password: testbed.Password}, 0)
	t.Cleanup(owner.Close)
	connection, err := owner.Session(t.Context())
	testbed.Must(t, err)
	t.Cleanup(connection.Close)
	return connection
}
