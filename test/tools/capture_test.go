package tools

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/canal"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"binlogmend/test/testbed"
)

// mustHaveEachRowOnce takes lines in the form of tables.tsv, in the order in which a client got them.
func (r *rig) mustHaveEachRowOnce(t *testing.T, lines []string) {
	t.Helper()
	var got, want []string
	for _, line := range lines {
		table, _, _ := strings.Cut(line, "\t")
		got = append(got, table)
	}
	for _, event := range r.capture.Rows {
		want = append(want, event.Tables...)
	}
	if !slices.Equal(got, want) || strings.Join(slices.Sorted(slices.Values(lines)), "") != r.capture.Tables {
		t.Errorf("the client got\n%s\nwant, in the order %v,\n%s", strings.Join(lines, ""), want, r.capture.Tables)
	}
}

// runScript runs a client that prints each row, and "connect" for each dump. It is stopped and resumed after
// each transaction, or each Rows event, or never. Within a statement it must keep its maps, as with any primary.
func (r *rig) runScript(t *testing.T, env []string, interpreter, script string) {
	t.Helper()
	host, port, _ := net.SplitHostPort(r.proxy.Addr)
	for stopAfter, wantDumps := range map[string]int{"never": 1, "transaction": 3, "event": 13} {
		t.Run("stopped after "+stopAfter, func(t *testing.T) {
			out := run(t, 0, env, interpreter, script, host, port, user, password, r.end.File, fmt.Sprint(r.end.Offset), stopAfter)
			if dumps := strings.Count(out, "connect\n"); dumps != wantDumps {
				t.Errorf("it took %d dumps, want %d", dumps, wantDumps)
			}
			r.mustHaveEachRowOnce(t, slices.Collect(strings.Lines(strings.ReplaceAll(out, "connect\n", ""))))
		})
	}
}

func TestZongji(t *testing.T) {
	modules := filepath.Join(testbed.CacheDir(), "node", "node_modules")
	_, noLibrary := os.Stat(filepath.Join(modules, "zongji"))
	_, noNode := exec.LookPath("node")
	need(t, errors.Join(noNode, noLibrary))
	eachPrimary(t, func(t *testing.T, r *rig) {
		env := []string{"NODE_PATH=" + modules, fmt.Sprint("CHECKSUM_IS_NONE=", r.primary.Flavor != testbed.Legacy)}
		r.runScript(t, env, "node", "testdata/zongji.js")
	})
}

func TestPythonMySQLReplication(t *testing.T) {
	folder, python := os.Getenv("BINLOGMEND_PYMYSQLREPLICATION"), os.Getenv("BINLOGMEND_PYTHON")
	if folder == "" {
		t.Skip("set BINLOGMEND_PYMYSQLREPLICATION to a folder that holds the package pymysqlreplication")
	}
	if python == "" {
		python = "/usr/bin/python3"
	}
	eachPrimary(t, func(t *testing.T, r *rig) {
		r.runScript(t, []string{"PYTHONPATH=" + folder, "PYTHONDONTWRITEBYTECODE=1"}, python, "testdata/replication.py")
	})
}

// canalReader hands over the rows of each transaction, with its end.
type canalReader struct {
	canal.DummyEventHandler
	rows      []string
	committed chan canalCommit
	stopped   chan struct{}
}

type canalCommit struct {
	rows []string
	end  mysql.Position
}

func (c *canalReader) OnRow(e *canal.RowsEvent) error {
	for _, row := range e.Rows {
		line := e.Table.String()
		for _, value := range row {
			line += fmt.Sprint("\t", value)
		}
		c.rows = append(c.rows, line+"\n")
	}
	return nil
}

func (c *canalReader) OnXID(_ *replication.EventHeader, end mysql.Position) error {
	select {
	case c.committed <- canalCommit{c.rows, end}:
	case <-c.stopped:
	}
	c.rows = nil
	return nil
}

// runCanal runs canal at its defaults, and gives it to read. With no position it starts with a mysqldump.
func (r *rig) runCanal(t *testing.T, from mysql.Position, read func(c *canal.Canal, next func() canalCommit)) {
	t.Helper()
	cfg := canal.NewDefaultConfig()
	cfg.Addr, cfg.User, cfg.Password, cfg.Logger = r.proxy.Addr, user, password, slog.New(slog.DiscardHandler)
	cfg.Dump.Databases = []string{"shop"}
	if r.primary.Flavor == testbed.Legacy { // it knows no utf8mb4, and today's mysqldump fails on it
		mysqldump, err := testbed.Legacy.Program("mysqldump")
		testbed.Must(t, err)
		cfg.Charset, cfg.Dump.ExecutionPath = "utf8", mysqldump
	}
	c, err := canal.NewCanal(cfg)
	testbed.Must(t, err)
	reader := &canalReader{committed: make(chan canalCommit), stopped: make(chan struct{})}
	c.SetEventHandler(reader)
	ended := make(chan struct{})
	go func() { err = c.RunFrom(from); close(ended) }()
	defer func() { close(reader.stopped); c.Close(); <-ended }()
	read(c, func() (commit canalCommit) {
		select {
		case commit = <-reader.committed:
		case <-ended:
			t.Fatal("canal has ended: ", err)
		case <-time.After(testbed.Patience):
			t.Fatal("canal gets no transaction")
		}
		return commit
	})
}

func TestCanal(t *testing.T) {
	eachPrimary(t, func(t *testing.T, r *rig) {
		for _, transactionsPerRun := range []int{3, 1} {
			var rows []string
			for at := (mysql.Position{Name: r.end.File, Pos: 4}); uint64(at.Pos) < r.end.Offset; {
				r.runCanal(t, at, func(_ *canal.Canal, next func() canalCommit) {
					for range transactionsPerRun {
						commit := next()
						rows, at = append(rows, commit.rows...), commit.end
					}
				})
			}
			r.mustHaveEachRowOnce(t, rows)
		}

		r.damage(t)
		r.runCanal(t, mysql.Position{}, func(c *canal.Canal, next func() canalCommit) {
			<-c.WaitDumpDone()
			r.primary.MustExec(t, "INSERT INTO shop.orders VALUES (5, 50, 5)")
			want := r.primary.MustTables(t)
			if got := strings.Join(slices.Sorted(slices.Values(next().rows)), ""); got != want {
				t.Errorf("from a snapshot and the stream after it, canal has\n%s\nwant\n%s", got, want)
			}
		})
	})
}
