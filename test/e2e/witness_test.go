package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/command/settle"
	"binlogmend/test/corpus"
	"binlogmend/test/testbed"
)

func dataDirConfig(t testing.TB) string { return fmt.Sprintf("data_dir: %s\n", t.TempDir()) }

func witnessConfig(replica *testbed.Server, wait string) string {
	return fmt.Sprintf("witness:\n  address: %s\n  user: root\n  password: ''\n  wait: %s\n", replica.Addr, wait)
}

// mustSettle runs settle, and checks that its exit code says whether anything is left.
func mustSettle(t testing.TB, proxy *testbed.Proxy, replica *testbed.Server, flags ...string) (report settle.Report) {
	t.Helper()
	out := testbed.Run(t, append([]string{"settle", "--config", proxy.ConfigPath, "--replica", "root@" + replica.Addr, "--json"}, flags...)...)
	if err := json.Unmarshal([]byte(out.Stdout), &report); err != nil || out.Code != min(report.Left, 1) {
		t.Fatalf("settle ended with %d: %v\n%s%s", out.Code, err, out.Stdout, out.Stderr)
	}
	return report
}

func capturesWithTwins(t *testing.T) []corpus.Case {
	apps, err := corpus.LoadApps()
	testbed.Must(t, err)
	cases := append(apps, slices.DeleteFunc(corpus.All(t), func(c corpus.Case) bool { return !strings.HasPrefix(c.Name, "twins-") })...)
	if len(cases) < 21 {
		t.Fatalf("found only %d captures", len(cases))
	}
	return cases
}

// startHolderOf starts a primary that has a capture's binlog, and holds its twins as its server did in the end.
func startHolderOf(t *testing.T, c corpus.Case) *testbed.Server {
	host := testbed.MariaDB
	switch c.Name {
	case "apps/sequence-fn": // MariaDB has a nextval of its own
		host = testbed.MySQL57
	case "twins-new-value-differs": // newer servers give a TIMESTAMP other defaults
		c.Scenario += "UPDATE history SET at = 0;\nUPDATE orders SET at = NOW();\n"
	}
	return testbed.StartCapture(t, host, c, true)
}

// One replica is stopped and settled by hand, and then another gets the same from the decisions
// alone, as does fix. A third is the witness of another proxy, and is never stopped.
func TestWitnessesOnCaptures(t *testing.T) {
	t.Parallel()
	for n, c := range capturesWithTwins(t) {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			flavors := []testbed.Flavor{testbed.MariaDB, testbed.MySQL57}
			primary := startHolderOf(t, c)
			dataDir := dataDirConfig(t) + "archive: false\n"
			proxy := testbed.StartProxy(t, testbed.ProxyOptions{Primary: primary.Addr, Extra: dataDir})
			replica, end := followOrigin(t, flavors[n%2], proxy), primary.MustPosition(t)
			if awaitStatus(t, replica, "the end or a stop", func(s testbed.Status) bool { return s.Executed == end || s.Failed() }).Failed() {
				if report := mustSettle(t, proxy, replica); report.Left > 0 || report.Proved+report.Equivalent == 0 {
					t.Fatalf("%+v", report)
				}
				replica.MustExec(t, "START SLAVE")
			}
			replica.MustCatchUp(t, primary)
			replica.MustHold(t, c.Tables)

			second := followOrigin(t, flavors[1-n%2], proxy)
			second.MustCatchUp(t, primary)
			second.MustHold(t, c.Tables)
			testbed.Must(t, proxy.Stop())
			mustFixFromDecisions(t, c, dataDir, second)

			testbed.Must(t, second.Reset())
			watched := testbed.StartProxy(t, testbed.ProxyOptions{Primary: primary.Addr, Extra: dataDirConfig(t) + witnessConfig(second, "1m")})
			testbed.Must(t, second.Follow(watched.Addr, testbed.Origin))
			second.MustCatchUp(t, primary)
			second.MustHold(t, c.Tables)
		})
	}
}

// mustFixFromDecisions mends the capture's files with no primary, and has a replica apply them.
func mustFixFromDecisions(t *testing.T, c corpus.Case, config string, replica *testbed.Server) {
	t.Helper()
	path := filepath.Join(corpus.Folder(t, corpus.File{Name: "offline.yaml", Data: []byte(config)}), "offline.yaml")
	fixed := corpus.Case{Dir: filepath.Join(t.TempDir(), "fixed")}
	if out := testbed.Run(t, append([]string{"fix", "--config", path, "--out", fixed.Dir}, c.Unpack(t)...)...); out.Code != 0 {
		t.Fatalf("%+v", out)
	}
	host := testbed.StartCapture(t, testbed.MariaDB, fixed, false)
	testbed.Must(t, replica.Reset())
	testbed.Must(t, replica.Follow(testbed.StartProxy(t, testbed.ProxyOptions{Primary: host.Addr}).Addr, testbed.Origin))
	replica.MustCatchUp(t, host)
	replica.MustHold(t, c.Tables)
}

// Here a server with the bug runs the applications while its witness follows.
func TestWitnessOfAPrimaryWithTheBug(t *testing.T) {
	t.Parallel()
	testbed.Need(t, testbed.Legacy)
	primary, replica := testbed.Start(t, testbed.Legacy, testbed.Options{Binlog: true}), testbed.Borrow(t, testbed.Legacy)
	proxy := testbed.StartProxy(t, testbed.ProxyOptions{Primary: primary.Addr, Extra: dataDirConfig(t) + witnessConfig(replica, "1m")})
	testbed.Must(t, replica.Follow(proxy.Addr, testbed.Origin))
	for _, c := range capturesWithTwins(t) {
		t.Log(c.Name)
		testbed.Must(t, primary.Script(c.Scenario))
		replica.MustCatchUp(t, primary)
		replica.MustHold(t, c.Tables)
		primary.MustExec(t, "DROP DATABASE IF EXISTS app", "DROP DATABASE IF EXISTS shop")
	}
}
