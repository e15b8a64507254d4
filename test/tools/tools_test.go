// Package tools runs the change-capture libraries and the Percona Toolkit programs that DBAs
// use through the proxy, on a damaged stream. scripts/tool-deps.sh installs them.
package tools

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/corpus"
	"binlogmend/test/testbed"
)

func TestMain(m *testing.M) {
	defer testbed.Cleanup()
	m.Run()
}

// The account of the tools. The primary has it too.
const user, password = "dba", "tools"

// rig is a primary whose history needs splits, and a proxy that passes on the tools' queries.
type rig struct {
	capture corpus.Case
	end     binlog.Position // of its last transaction
	primary *testbed.Server
	proxy   *testbed.Proxy
}

// eachPrimary serves a capture from MariaDB, and from a server with the bug where there is one.
func eachPrimary(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	t.Parallel()
	for _, f := range []testbed.Flavor{testbed.MariaDB, testbed.Legacy} {
		t.Run(string(f), func(t *testing.T) {
			t.Parallel()
			r := &rig{capture: corpus.Get(t, "merged-event"), end: testbed.Origin}
			for _, e := range binlog.Events(r.capture.Files(t)[0].Data[binlog.FirstOffset:]) {
				if e.Type() == binlog.XidEvent {
					r.end.Offset = uint64(e.LogPos())
				}
			}
			r.primary = testbed.StartCapture(t, f, r.capture, true)
			r.primary.MustExec(t, "CREATE USER dba@'%' IDENTIFIED BY 'tools'", "GRANT ALL ON *.* TO dba@'%'")
			r.proxy = testbed.StartProxy(t, testbed.ProxyOptions{Primary: r.primary.Addr, Extra: "  - {user: dba, password: tools, queries: true}\n"})
			test(t, r)
		})
	}
}

// damage gives the trigger's tables id 0 again, where the primary has the bug.
func (r *rig) damage(t *testing.T) {
	t.Helper()
	r.primary.MustExec(t, "ALTER TABLE shop.notes COMMENT 'damaged'", "ALTER TABLE shop.sums COMMENT 'damaged'")
}

// need skips the test for want of a tool, unless `make test-tools` runs it.
func need(t *testing.T, missing error) {
	t.Helper()
	if missing != nil && os.Getenv("BINLOGMEND_TOOLS") == "required" {
		t.Fatal(missing)
	}
	if missing != nil {
		t.Skipf("%v: run make test-tools", missing)
	}
}

// run gives what a program has printed, and fails the test unless it exits with the code.
func run(t *testing.T, code int, env []string, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		t.Fatalf("%s %s: %v, want exit code %d\n%s%s", program, args, err, code, &stdout, &stderr)
	}
	return stdout.String()
}
