package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// Such a server knows its errors only by their numbers, and drops the text of the proxy's.
func TestDoctorOnAServerWithNoMessageFile(t *testing.T) {
	t.Parallel()
	l := newLedger(false).whole(forge.Colliding)
	forge.Twins(l.log, 2)
	primary := l.serve(t, testbed.MariaDB)
	proxy := bytesOnlyProxy(t, primary.Addr)
	p := newPatient(t, testbed.Start(t, testbed.MySQL57, testbed.Options{Args: []string{"--lc-messages-dir=" + t.TempDir()}}))
	testbed.Must(t, p.Follow(primary.Addr, testbed.Origin))
	status := awaitStatus(t, p.Server, "error 1593", func(s testbed.Status) bool { return s.SQLErrno == 1593 && !s.SQLRunning })
	if strings.Contains(status.SQLError, "table id") {
		t.Fatalf("the server has its messages: %s", status.SQLError)
	}
	p.doctorChangesNothing("", doctorDiagnosed, "Cause: bug #56226", "pt-table-checksum", "shop.queue", "pt-table-sync")
	repoint(t, p.Server, proxy.Addr)
	awaitStatus(t, p.Server, "error 1236", func(s testbed.Status) bool { return s.IOErrno == 1236 && s.Executed == l.ends[1] })
	p.doctorChangesNothing("", doctorDiagnosed, "the proxy stopped this replica", "(shop.audit, shop.outbox)", "binlogmend settle")
}

func TestDoctorSaysThatThePrimaryIsDown(t *testing.T) {
	t.Parallel()
	primary := newLedger(false).whole(forge.Sound).serve(t, testbed.MariaDB)
	plain := bytesOnlyProxy(t, primary.Addr)
	archiving := testbed.StartProxy(t, testbed.ProxyOptions{Primary: primary.Addr, Extra: "data_dir: " + t.TempDir() + "\n"})
	var patients []patient
	for _, source := range []string{primary.Addr, plain.Addr, archiving.Addr} {
		p := newPatient(t, testbed.Borrow(t, testbed.MariaDB))
		testbed.Must(t, p.Follow(source, testbed.Origin))
		p.MustCatchUp(t, primary)
		p.doctor("--config "+plain.ConfigPath, doctorRunning, "not stalled")
		patients = append(patients, p)
	}
	primary.Kill()
	for _, p := range patients {
		testbed.Eventually(t, "doctor to notice", func() bool {
			return strings.Contains(testbed.Run(t, "doctor", "--defaults-file", os.DevNull, "--replica", p.login).Stdout, "the primary is down")
		})
		p.doctorChangesNothing("--config "+plain.ConfigPath, doctorDiagnosed, "Cause: the primary is down", "promote")
	}
}

// The first rule gives both rows of a statement to one of the twins. The row that the other lacks is missed later.
func TestDoctorSuspectsARule(t *testing.T) {
	eachNewerFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(false)
		l.log.Query("shop", "CREATE TABLE a (id INT PRIMARY KEY)")
		l.log.Query("shop", "CREATE TABLE b LIKE a")
		twins := []*forge.Table{forge.NewTable(0, "a", forge.Key), forge.NewTable(0, "b", forge.Key)}
		rowsAt := func(tables []*forge.Table, rows ...forge.Row) uint64 {
			l.log.Transaction(tables, rows...)
			events := forge.Events(l.log.Bytes)
			return forge.Start(events[len(events)-2])
		}
		wrong := rowsAt(twins, twins[0].Insert(forge.Int32(1)), twins[1].Insert(forge.Int32(2)))
		orders := forge.NewTable(90, "orders", forge.Key, forge.Int, forge.Int)
		skipped := rowsAt([]*forge.Table{orders}, orders.Insert(forge.Int32(9), nil, nil))
		healed := forge.NewTable(91, "b", forge.Key)
		row := healed.Insert(forge.Int32(2))
		row.Change = binlog.Delete
		rowsAt([]*forge.Table{healed}, row)
		primary := l.serve(t, testbed.MariaDB)
		proxy := testbed.StartProxy(t, testbed.ProxyOptions{Primary: primary.Addr, Extra: fmt.Sprintf("schema_evidence: false\nrules:\n"+
			"  - {at: 'mysql-bin.000001:%d', rows: [shop.a, shop.a]}\n  - {at: 'mysql-bin.000001:%d', skip: true}\n"+
			"  - {between: [shop.audit, shop.outbox], rows: [shop.audit, shop.outbox]}\n", wrong, skipped)})
		p := newPatient(t, testbed.Borrow(t, f))
		p.stall(proxy.Addr)
		p.doctorChangesNothing("", doctorUnrelated, "error 1032", "again with --config", "pt-table-checksum")
		for _, flags := range []string{"", "--datadir " + t.TempDir()} {
			out := p.doctorChangesNothing(flags+" --config "+proxy.ConfigPath, doctorUnrelated, "Suspect: the rule on line", "rows [shop.a, shop.a]", "compare shop.b and shop.a")
			if strings.Count(out, "the rule on line") != 1 {
				t.Error("it suspects a rule that is about other tables")
			}
		}
	})
}
