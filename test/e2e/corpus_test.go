package e2e

import (
	"testing"

	"binlogmend/test/corpus"
	"binlogmend/test/testbed"
)

func TestDecidedCaptures(t *testing.T) {
	t.Parallel()
	cases := corpus.Decided(t)
	if len(cases) < 18 {
		t.Fatalf("the bytes decide only %d cases", len(cases))
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			eachReplicaOfCapture(t, c, func(t *testing.T, primary *testbed.Server, proxy *testbed.Proxy, f testbed.Flavor) {
				mustReplicateCase(t, c, primary, proxy, f)
			})
		})
	}
}

// Here the damage is done while the test runs, by a server that has the bug.
func TestDecidedCasesOnALivePrimary(t *testing.T) {
	t.Parallel()
	testbed.Need(t, testbed.Legacy)
	for _, c := range corpus.Decided(t) {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			primary := testbed.Start(t, testbed.Legacy, testbed.Options{Binlog: true})
			proxy := bytesOnlyProxy(t, primary.Addr)
			waiting := testbed.Borrow(t, testbed.Legacy)
			testbed.Must(t, waiting.Follow(proxy.Addr, testbed.Origin))
			waiting.MustCatchUp(t, primary)

			testbed.Must(t, primary.Script(c.Scenario))
			primary.MustHold(t, c.Tables)
			waiting.MustCatchUp(t, primary)
			waiting.MustHold(t, c.Tables)
			for _, f := range []testbed.Flavor{testbed.MariaDB, testbed.MySQL57} {
				t.Run(string(f), func(t *testing.T) { mustReplicateCase(t, c, primary, proxy, f) })
			}
		})
	}
}

func mustReplicateCase(t *testing.T, c corpus.Case, primary *testbed.Server, proxy *testbed.Proxy, f testbed.Flavor) {
	t.Helper()
	if f == testbed.MariaDB && c.Name == "savepoint-in-trigger" {
		t.Skip("MariaDB takes a statement with no end flag from no source")
	}
	replica := testbed.Borrow(t, f)
	testbed.Must(t, replica.Follow(proxy.Addr, testbed.Origin))
	replica.MustCatchUp(t, primary)
	replica.MustHold(t, c.Tables)
}

// The control for the tests above, and the manual's cure for a replica that the bug has stopped.
func TestCollisionStopsAReplicaWithNoProxy(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		c := corpus.Get(t, "trigger-two-widths")
		primary := testbed.StartCapture(t, historyHost(f), c, false)
		replica := testbed.Start(t, f, testbed.Options{}) // not borrowed, since the bug can corrupt its memory
		testbed.Must(t, replica.Follow(primary.Addr, testbed.Origin))
		status, err := replica.WaitForError()
		testbed.Must(t, err)
		if status.SQLErrno == 0 || replica.MustTables(t) == c.Tables {
			t.Fatalf("the replica took the damaged statement: %s", status)
		}

		repoint(t, replica, bytesOnlyProxy(t, primary.Addr).Addr)
		replica.MustCatchUp(t, primary)
		replica.MustHold(t, c.Tables)
	})
}

// eachReplicaOfCapture runs a subtest for each flavor of replica. Those that can, share a primary and a proxy.
func eachReplicaOfCapture(t *testing.T, c corpus.Case, test func(*testing.T, *testbed.Server, *testbed.Proxy, testbed.Flavor)) {
	t.Helper()
	for _, flavors := range [][]testbed.Flavor{{testbed.MariaDB, testbed.MySQL57}, {testbed.Legacy}} {
		host := historyHost(flavors[0])
		t.Run("from-"+string(host), func(t *testing.T) {
			primary := testbed.StartCapture(t, host, c, false)
			proxy := bytesOnlyProxy(t, primary.Addr)
			for _, f := range flavors {
				t.Run(string(f), func(t *testing.T) { test(t, primary, proxy, f) })
			}
		})
	}
}
