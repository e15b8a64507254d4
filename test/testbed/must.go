package testbed

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/corpus"
)

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits for a condition, and ends the test if it never holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	Must(t, Poll(what, func() (bool, error) { return holds(), nil }))
}

// Need skips the test under -short, or if a flavor is missing. A missing flavor fails
// instead if its variable is set, and so do MariaDB and MySQL 5.7 under CI=true.
func Need(t testing.TB, flavors ...Flavor) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out real servers")
	}
	for _, f := range flavors {
		if _, err := f.Program("mysqld"); err != nil {
			if f.required() && os.Getenv("CI") == "true" || os.Getenv(f.variable()) != "" {
				t.Fatal(err)
			}
			t.Skip(err)
		}
	}
}

// Start is Launch for a test.
func Start(t testing.TB, f Flavor, o Options) *Server {
	t.Helper()
	Need(t, f)
	s, err := Launch(f, o)
	Must(t, err)
	s.closeAfter(t)
	return s
}

// StartCapture is LaunchCapture for a test.
func StartCapture(t testing.TB, f Flavor, c corpus.Case, schema bool) *Server {
	t.Helper()
	Need(t, f)
	s, err := LaunchCapture(f, c, schema)
	Must(t, err)
	s.closeAfter(t)
	return s
}

func (s *Server) closeAfter(t testing.TB) {
	t.Cleanup(func() {
		s.logFailure(t)
		s.Close()
	})
}

func (s *Server) logFailure(t testing.TB) {
	if t.Failed() {
		t.Logf("end of the log of %s at %s:\n%s", s.Flavor, s.Addr, tail(s.Log()))
	}
}

// StartProxy is LaunchProxy for a test, which fails if the proxy panics or has a data race.
func StartProxy(t testing.TB, o ProxyOptions) *Proxy {
	t.Helper()
	p, err := LaunchProxy(o)
	Must(t, err)
	t.Cleanup(func() {
		defer p.Close()
		if log := p.Log(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "\ngoroutine ") {
			t.Errorf("the proxy at %s raced or panicked:\n%s", p.Addr, log)
		} else if t.Failed() {
			t.Logf("end of the log of the proxy at %s:\n%s", p.Addr, tail(log))
		}
	})
	return p
}

// Output is what a program printed, and its exit code.
type Output struct {
	Stdout, Stderr string
	Code           int
}

// Run runs binlogmend to its end.
func Run(t testing.TB, args ...string) Output {
	t.Helper()
	binary, err := Binary()
	Must(t, err)
	return run(t, binary, args)
}

// Run runs one of the flavor's clients, such as mysqlbinlog, to its end.
func (f Flavor) Run(t testing.TB, name string, args ...string) Output {
	t.Helper()
	Need(t, f)
	program, err := f.Program(name)
	Must(t, err)
	return run(t, program, append([]string{"--no-defaults"}, args...))
}

func run(t testing.TB, program string, args []string) Output {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	err := cmd.Run()
	if ctx.Err() != nil {
		t.Fatalf("%s did not end in %s:\n%s", program, Patience, tail(stdout.String()+stderr.String()))
	}
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		Must(t, err)
	}
	return Output{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// MustExec is Exec for a test.
func (s *Server) MustExec(t testing.TB, statements ...string) {
	t.Helper()
	Must(t, s.Exec(statements...))
}

// MustQuery is Query for a test.
func (s *Server) MustQuery(t testing.TB, sql string) Result {
	t.Helper()
	result, err := s.Query(sql)
	Must(t, err)
	return result
}

// MustValue is Value for a test.
func (s *Server) MustValue(t testing.TB, sql string) string {
	t.Helper()
	value, err := s.Value(sql)
	Must(t, err)
	return value
}

// MustPosition is Position for a test.
func (s *Server) MustPosition(t testing.TB) binlog.Position {
	t.Helper()
	position, err := s.Position()
	Must(t, err)
	return position
}

// MustStatus is Status for a test.
func (s *Server) MustStatus(t testing.TB) Status {
	t.Helper()
	status, err := s.Status()
	Must(t, err)
	return status
}

// MustTables is Tables for a test.
func (s *Server) MustTables(t testing.TB) string {
	t.Helper()
	tables, err := s.Tables()
	Must(t, err)
	return tables
}

// MustCatchUp waits until the replica has executed all of an idle primary's binlog, and stands exactly at its end.
func (s *Server) MustCatchUp(t testing.TB, primary *Server) {
	t.Helper()
	Must(t, s.WaitFor(primary.MustPosition(t)))
	// MariaDB may log a checkpoint of its own accord, so the end is read anew.
	_, err := s.WaitUntil("exactly the primary's position", func(status Status) bool {
		return status.Executed == primary.MustPosition(t)
	})
	Must(t, err)
}

// MustHold ends the test unless the server's tables are as given, in the format of tables.tsv.
func (s *Server) MustHold(t testing.TB, want string) {
	t.Helper()
	if got := s.MustTables(t); got != want {
		t.Fatalf("%s holds the wrong rows (%d, want %d)\nmissing:\n%s\nunwanted:\n%s",
			s.Flavor, strings.Count(got, "\n"), strings.Count(want, "\n"), tail(without(want, got)), tail(without(got, want)))
	}
}

// without is the lines of a, less those of b.
func without(a, b string) string {
	count := map[string]int{}
	for line := range strings.Lines(b) {
		count[line]++
	}
	return strings.Join(slices.DeleteFunc(strings.SplitAfter(a, "\n"), func(line string) bool {
		count[line]--
		return count[line] >= 0
	}), "")
}
