package e2e

import (
	"strings"
	"testing"

	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// The replica has shop under another name, and never made the table that it ignores.
func TestDoctorFollowsReplicationFilters(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(false)
		l.log.Query("shop", "CREATE TABLE marks (id INT PRIMARY KEY) ENGINE=MyISAM")
		marks := forge.NewTable(90, "marks", forge.Key)
		l.record().log.Begin()
		l.log.Statement([]*forge.Table{marks}, marks.Insert(forge.Int32(1)))
		l.log.Statement(forge.SplitTables(), forge.SplitRows(1)...)
		l.log.Commit()
		primary := l.record().serve(t, historyHost(f))
		repair := "--repair --proxy " + bytesOnlyProxy(t, primary.Addr).Addr
		p := newPatient(t, testbed.Start(t, f, testbed.Options{Args: []string{
			"--replicate-rewrite-db=old->new", "--replicate-rewrite-db=shop->store", "--replicate-ignore-table=store.orders",
		}}))
		p.MustExec(t, "CREATE DATABASE store")
		testbed.Must(t, p.ChangeMaster(primary.Addr, testbed.Origin))
		mustRunUntil(t, p.Server, l.ends[1])
		if f != testbed.Legacy { // which may crash on the next statement
			p.MustExec(t, "STOP SLAVE", "START SLAVE")
			p.stalled()
			p.MustHold(t, "store.marks\t1\n")
		} else {
			awaitStatus(t, p.Server, "all events", func(s testbed.Status) bool { return s.Read == primary.MustPosition(t) })
			p.restartIfLegacy()
		}
		p.doctorChangesNothing(repair, doctorRefused, "may remain in store.marks (MyISAM), and", "--replicate-ignore-table=store.marks",
			"mysqldump --master-data=2 shop marks", " store < copy.sql")

		if f == testbed.MySQL57 { // an account that may not read a table cannot show that it is absent
			blind := p
			blind.login = "blind@" + p.Addr
			p.MustExec(t, "CREATE USER blind", "GRANT SUPER, PROCESS, REPLICATION CLIENT ON *.* TO blind")
			blind.doctorChangesNothing(repair, doctorRefused, "store.orders (not visible to this account)")
		}

		p.MustExec(t, "DELETE FROM store.marks")
		p.doctor(repair+" --undone store.marks", doctorRunning, "Cured.")
		p.MustCatchUp(t, primary)
		p.MustHold(t, strings.Join([]string{"store.marks\t1", "store.notes\t1\torder 1 placed", "store.sums\t1\t1000\n"}, "\n"))
	})
}
