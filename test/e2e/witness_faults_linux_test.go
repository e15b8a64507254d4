package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"binlogmend/test/testbed"
)

func mountSmallDisk(t *testing.T) (dir string) {
	dir = t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=4m,mode=700"); err != nil {
		t.Skipf("only root can make a disk to fill: %v", err)
	}
	t.Cleanup(func() { testbed.Must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

func fillDisk(t *testing.T, dir string) (ballast string) {
	ballast = filepath.Join(dir, "ballast")
	if err := os.WriteFile(ballast, make([]byte, 8<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("the disk is not full: %v", err)
	}
	return ballast
}

// A decision that cannot be written is not used, and one that was used outlives kill -9 on a full disk.
func TestAFullDiskLosesNoDecision(t *testing.T) {
	t.Parallel()
	disk := mountSmallDisk(t)
	r := &twinsRig{primary: testbed.Start(t, testbed.MariaDB, testbed.Options{Binlog: true}), replica: testbed.Borrow(t, testbed.MariaDB)}
	p := startWatchedProxy(t, testbed.Config(testbed.ZeroIDs(t, r.primary.Addr))+decisionsConfig(disk)+witnessConfig(r.replica, "5m"))
	r.proxy = p.Proxy
	r.begin(t, twinsCase{})
	runInW(t, r.primary, oneOfEach)
	r.mustMatch(t)
	p.await("/metrics", http.StatusOK, `^binlogmend_decisions{kind="witness"} 2$`, `^binlogmend_witness_rounds_total [1-9]`, `^binlogmend_witness_failures_total 0$`)
	decided := r.primary.MustPosition(t)

	ballast := fillDisk(t, disk)
	runInW(t, r.primary, manyTwins(100))
	for range 2 {
		p.await("/status", http.StatusOK, `"waiting": "witness"`, `"waiting_seconds": [1-9]`, `"failures": [1-9]`, `"last_error": ".*with room`, `"witness": 2\b`)
		if status := r.replica.MustStatus(t); status.Failed() || status.Executed != decided {
			t.Fatalf("want a replica that waits at %s: %s", decided, status)
		}
		p.Kill()
		testbed.Must(t, p.Start())
		p.awaitPort()
	}

	testbed.Must(t, os.Remove(ballast))
	r.mustMatch(t)
	p.await("/status", http.StatusOK, `"witness": 102\b`, `"waiting_seconds": 0,\s+"rounds"`)
}

// manyTwins is a script that inserts into each twin in turn.
func manyTwins(statements int) string {
	var script []string
	for n := range statements {
		script = append(script, fmt.Sprintf("INSERT INTO %c VALUES (%d, 0)", "ab"[n%2], 10+n))
	}
	return strings.Join(script, " | ")
}

func countDecisions(t *testing.T, config string) int {
	var listed struct{ Decisions []struct{} }
	testbed.Must(t, json.Unmarshal([]byte(mustRunDecisions(t, config, "list", "--json")), &listed))
	return len(listed.Decisions)
}

// The moments are spread over the time that an undisturbed run takes.
func TestKillingSettleLeavesAllItsDecisionsOrNone(t *testing.T) {
	t.Parallel()
	const statements, moments = 400, 10
	r := newTwinsRig(t, testbed.MariaDB, "")
	r.begin(t, twinsCase{})
	runInW(t, r.primary, "BEGIN", manyTwins(statements), "COMMIT")
	await1236(t, r.replica)
	binary, err := testbed.Binary()
	testbed.Must(t, err)
	began := time.Now()
	mustSettle(t, r.proxy, r.replica)
	whole := time.Since(began)

	for delay := whole / moments; delay <= whole; delay += whole / moments {
		mustRunDecisions(t, r.proxy.ConfigPath, "drop", "--table", "w.a")
		settling := exec.Command(binary, "settle", "--config", r.proxy.ConfigPath, "--replica", "root@"+r.replica.Addr)
		testbed.Must(t, settling.Start())
		time.Sleep(delay)
		_, _ = settling.Process.Kill(), settling.Wait() // it may have ended by itself
		if n := countDecisions(t, r.proxy.ConfigPath); n != 0 && n != statements {
			t.Fatalf("%d decisions are left of %d", n, statements)
		}
	}
	mustSettle(t, r.proxy, r.replica)
	r.replica.MustExec(t, "START SLAVE")
	r.mustMatch(t)
}
