package e2e

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"binlogmend/test/testbed"
)

// A limit on the size of the proxy's files fails its writes as a full disk does, half way, and needs no root.
func TestAFullDiskCostsNoReplicaAnything(t *testing.T) {
	t.Parallel()
	primary := testbed.Start(t, testbed.MariaDB, testbed.Options{Binlog: true})
	ticks := newLiveTable(t, primary)
	p, live, late := startArchivingProxy(t, primary.Addr), testbed.Borrow(t, testbed.MariaDB), testbed.Borrow(t, testbed.MariaDB)
	testbed.Must(t, live.Follow(p.Addr, testbed.Origin))
	ticks.mustReach(t, "", live)
	setRoom := func(bytes uint64) {
		testbed.Must(t, unix.Prlimit(p.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
	}

	setRoom(100 << 10)
	primary.MustExec(t, "CREATE TABLE live.blobs (body LONGBLOB)", "INSERT INTO live.blobs VALUES (REPEAT('x', 200000))", "FLUSH LOGS")
	ticks.mustReach(t, "", live)
	p.await("/status", http.StatusOK, "file too large")
	mustMention(t, p.Log(), "cannot write the archive")
	testbed.Must(t, late.Follow(p.Addr, testbed.Origin))
	ticks.mustReach(t, "", live, late)

	setRoom(unix.RLIM_INFINITY)
	p.mustEqualFiles(primary)

	setRoom(100 << 10) // enough for the newest file, and not for the one to fetch again
	testbed.Must(t, os.Remove(p.archived(testbed.Origin.File)))
	testbed.Eventually(t, "the log to tell of the older file", func() bool { return strings.Contains(p.Log(), "does not take an older file") })
	setRoom(unix.RLIM_INFINITY)
	p.mustEqualFiles(primary)
}
