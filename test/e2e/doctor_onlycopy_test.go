package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// stallHavingRead stalls the replica once its relay logs reach a position.
func (p patient) stallHavingRead(address string, end binlog.Position) {
	p.t.Helper()
	testbed.Must(p.t, p.ChangeMaster(address, testbed.Origin))
	p.MustExec(p.t, "START SLAVE IO_THREAD")
	awaitStatus(p.t, p.Server, "the events", func(s testbed.Status) bool { return s.Read == end })
	p.MustExec(p.t, "START SLAVE")
	p.stalled()
}

func purgeTo(t *testing.T, primary *testbed.Server, file string) {
	t.Helper()
	testbed.Eventually(t, "the purge", func() bool {
		primary.MustExec(t, "PURGE BINARY LOGS TO '"+file+"'")
		return primary.MustValue(t, "SHOW BINARY LOGS") == file
	})
}

func TestDoctorKeepsTheOnlyCopyOfPurgedEvents(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(false).whole(forge.Sound).whole(forge.Colliding).splits(2)
		primary := l.serve(t, historyHost(f))
		proxy := bytesOnlyProxy(t, primary.Addr)
		filter := "--replicate-ignore-db=scratch"
		p := newPatient(t, testbed.Start(t, f, testbed.Options{Args: []string{filter}}))
		p.stallHavingRead(primary.Addr, primary.MustPosition(t))
		purgeTo(t, primary, "mysql-bin.000002")
		repair := "--repair --proxy " + proxy.Addr
		p.doctorChangesNothing(repair, doctorRefused, "cannot serve "+l.ends[1].String(), "Do not run CHANGE MASTER", "Run STOP SLAVE")
		p.MustExec(t, "STOP SLAVE")
		p.restartIfLegacy()
		if f == testbed.MariaDB {
			p.login = "root@" + p.Addr
		}
		p.obey(p.doctorChangesNothing(repair, doctorRefused, "binlogmend fix", "ONLY ONCE", "has replication filters"))
		p.MustCatchUp(t, primary)
		p.MustHold(t, l.all())
	})
}

func TestDoctorPrintsNoWayIntoAPurgedFile(t *testing.T) {
	t.Parallel()
	l := newLedger(false).whole(forge.Colliding).splits(2)
	primary := l.serve(t, testbed.MariaDB)
	p := newPatient(t, testbed.Borrow(t, testbed.MariaDB))
	held, release := holdAfter(t, primary.Addr, l.ends[2].Offset)
	p.stallHavingRead(held, l.ends[2])
	p.MustExec(t, "STOP SLAVE")
	release()
	purgeTo(t, primary, "mysql-bin.000002")
	out := p.doctorChangesNothing("--repair --proxy "+bytesOnlyProxy(t, primary.Addr).Addr, doctorRefused, "They end at "+l.ends[2].String(), "clone the replica")
	if strings.Contains(out, "CHANGE MASTER TO") {
		t.Error("it printed a CHANGE MASTER that cannot work")
	}
}

func TestDoctorPrintsNoReplayAcrossAHole(t *testing.T) {
	t.Parallel()
	primary := newLedger(false).whole(forge.Colliding).rotate().splits(1).rotate().splits(1).serve(t, testbed.MariaDB)
	p := newPatient(t, testbed.Start(t, testbed.MariaDB, testbed.Options{}))
	p.stallHavingRead(primary.Addr, primary.MustPosition(t))
	p.MustExec(t, "STOP SLAVE")
	purgeTo(t, primary, "mysql-bin.000002")
	relayLogs, err := filepath.Glob(filepath.Join(p.DataDir, "relay-bin.0*"))
	testbed.Must(t, err)
	for _, path := range relayLogs {
		if data, _ := os.ReadFile(path); strings.Contains(string(data), "order 2 placed") {
			testbed.Must(t, os.Remove(path))
		}
	}
	out := p.doctorChangesNothing("--repair --proxy "+bytesOnlyProxy(t, primary.Addr).Addr, doctorRefused, "Transactions may be missing")
	if strings.Contains(out, "CHANGE MASTER TO") || strings.Contains(out, "mysqlbinlog") {
		t.Error("it printed a way across the hole")
	}
}

// A power cut takes the end of a binlog that was not synced, after a replica has read it.
func TestDoctorKeepsTheOnlyCopyOfLostEvents(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(false).whole(forge.Colliding).whole(forge.Sound).whole(forge.Sound)
		primary := l.serve(t, historyHost(f))
		p := newPatient(t, testbed.Borrow(t, f))
		held, release := holdAfter(t, primary.Addr, l.ends[3].Offset)
		p.stallHavingRead(held, l.ends[3])
		p.MustExec(t, "STOP SLAVE")
		release()
		testbed.Must(t, os.Truncate(filepath.Join(primary.DataDir, "mysql-bin.000001"), int64(l.ends[2].Offset)))
		proxy := bytesOnlyProxy(t, primary.Addr)
		repair, lost := "--repair --proxy "+proxy.Addr, l.ends[3].String()+", which the primary's binlog no longer has"
		p.doctorChangesNothing(repair+" --config "+proxy.ConfigPath+" --datadir "+t.TempDir(), doctorRefused, lost, "with --datadir")

		p.MustExec(t, "START SLAVE IO_THREAD")
		awaitStatus(t, p.Server, "error 1236", func(s testbed.Status) bool { return s.IOErrno == 1236 && !s.IORunning })
		p.doctorChangesNothing(repair, doctorRefused, lost, "has refused to go on")
		p.restartIfLegacy()
		p.obey(p.doctorChangesNothing(repair, doctorRefused, "MASTER_LOG_FILE='mysql-bin.000002', MASTER_LOG_POS=4"))
		p.MustCatchUp(t, primary)
		p.MustHold(t, l.all())
	})
}

// The read position is sound, and no thread shows the loss.
func TestDoctorComparesEachFileOfTheRelayLogs(t *testing.T) {
	t.Parallel()
	l := newLedger(false).whole(forge.Colliding).whole(forge.Sound).rotate().whole(forge.Sound)
	forge.Twins(l.log, 4)
	primary := l.record().serve(t, testbed.MariaDB)
	p := newPatient(t, testbed.Borrow(t, testbed.MariaDB))
	p.stallHavingRead(primary.Addr, primary.MustPosition(t))
	proxy := "--proxy " + bytesOnlyProxy(t, primary.Addr).Addr
	// The primary has a transaction that the proxy stops at, or skips.
	p.doctorChangesNothing(proxy, doctorDiagnosed, "The primary still has")
	skipping := testbed.StartProxy(t, testbed.ProxyOptions{Primary: primary.Addr, Extra: fmt.Sprintf("schema_evidence: false\nrules: [{at: '%s', skip: true}]\n", l.ends[3])})
	p.doctorChangesNothing("--proxy "+skipping.Addr, doctorDiagnosed, "The primary still has")

	path, file := filepath.Join(primary.DataDir, l.files[0].Name), l.files[0].Data
	const xidSize = binlog.HeaderSize + 8
	lookalike := append([]byte{}, file...)
	lookalike[l.ends[2].Offset-xidSize]++ // the time of its commit
	for _, data := range [][]byte{lookalike, file[:l.ends[1].Offset]} {
		testbed.Must(t, os.WriteFile(path, data, 0o660))
		p.doctorChangesNothing("--repair "+proxy, doctorRefused, l.ends[2].String()+", which the primary's binlog no longer has")
	}
	testbed.Must(t, os.WriteFile(path, file[:l.ends[0].Offset], 0o660))
	p.doctorChangesNothing("--repair "+proxy, doctorRefused, "cannot serve "+l.ends[0].String(), "may be the only copy of these events")
}
