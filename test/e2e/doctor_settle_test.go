package e2e

import (
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/corpus"
	"binlogmend/test/testbed"
)

func TestDoctorSettlesTwins(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		c := corpus.Get(t, "twins-no-evidence")
		primary := testbed.StartCapture(t, historyHost(f), c, true)
		proxy := testbed.StartProxy(t, testbed.ProxyOptions{Primary: primary.Addr, Extra: "data_dir: " + t.TempDir() + "\n"})
		p := newPatient(t, testbed.Borrow(t, f))
		testbed.Must(t, p.Follow(proxy.Addr, testbed.Origin))
		await1236(t, p.Server)
		config := "--config " + proxy.ConfigPath
		p.doctorChangesNothing(config, doctorDiagnosed, "binlogmend settle "+config+" --replica "+p.login+"\n")
		p.doctorChangesNothing("--repair --config "+fixConfig(t, testbed.Config(primary.Addr)), doctorRefused, "data_dir")
		p.doctor("--repair --config "+fixConfig(t, testbed.Config(primary.Addr)+"data_dir: "+t.TempDir()+"\n"), doctorNotCured, "another data_dir")
		p.doctor("--repair "+config, doctorRunning, "Settling", "Cured.")
		p.MustCatchUp(t, primary)
		p.MustHold(t, c.Tables)

		// The decisions alone serve scan and fix.
		primary.Kill()
		if report := runScan(t, 1, "--config", proxy.ConfigPath, c.Dir); len(report.Stops) > 0 || report.Decisions.Witness == 0 {
			t.Errorf("%+v", report)
		}
		result := runFix(t, "--config", proxy.ConfigPath, c.Dir)
		if result.ByWitness == 0 || result.ByWitness != result.Decisions.Witness+result.Decisions.Equivalent {
			t.Errorf("%+v", result)
		}
		testbed.Must(t, p.Reset())
		testbed.Must(t, pipeToServer(t, p.Server, result.Replay...))
		p.MustHold(t, c.Tables)
	})
}

// The replica has stopped on Friday, behind no proxy. Later a row of the twins goes missing on it.
func TestDoctorSettlesOnTheWayToTheProxyAndSuspectsTheDecision(t *testing.T) {
	t.Parallel()
	c := corpus.Get(t, "twins-no-evidence")
	primary := testbed.StartCapture(t, testbed.MariaDB, c, true)
	proxy := testbed.StartProxy(t, testbed.ProxyOptions{Primary: primary.Addr, Extra: "data_dir: " + t.TempDir() + "\n"})
	p := newPatient(t, testbed.Borrow(t, testbed.MariaDB))
	p.stall(primary.Addr)
	config := "--config " + proxy.ConfigPath
	p.doctor("--repair --proxy "+proxy.Addr+" "+config, doctorRunning, "Cause: bug #56226", "Settling", "Cured.")
	p.MustCatchUp(t, primary)
	p.MustHold(t, c.Tables)

	p.MustExec(t, "DELETE FROM shop.audit")
	primary.MustExec(t, "DELETE FROM shop.audit LIMIT 1")
	p.stalled()
	out := p.doctorChangesNothing(config, doctorUnrelated, "error 1032", "Suspect: the decision at mysql-bin.000001:", "compare shop.audit and shop.outbox")
	p.obey(out)
}

func TestDoctorGoesOnFromTheBugToTwinsBehindIt(t *testing.T) {
	t.Parallel()
	r := newTwinsRig(t, testbed.MySQL57, "")
	r.begin(t, twinsCase{setup: "CREATE TABLE narrow (n INT) | CREATE TABLE wide (x INT, y INT, z INT)"})
	r.replica.MustExec(t, "STOP SLAVE")
	runInW(t, r.primary, testbed.Entangle("narrow", "wide")...)
	testbed.Must(t, r.replica.Follow(testbed.ZeroIDs(t, r.primary.Addr), r.primary.MustPosition(t)))
	runInW(t, r.primary, "INSERT INTO narrow VALUES (1)", oneOfEach)
	p := newPatient(t, r.replica)
	p.stalled()
	p.doctor("--repair --proxy "+r.proxy.Addr+" --config "+r.proxy.ConfigPath, doctorRunning, "Cause: bug #56226", "stopped it at twins", "passed the twins")
	r.mustMatch(t)
}

func TestDoctorSuspectsAnEquivalentDecisionWhoseRowIsRefused(t *testing.T) {
	t.Parallel()
	r := newTwinsRig(t, testbed.MariaDB, "")
	r.begin(t, twinsCase{})
	runInW(t, r.primary, cameAndWent)
	await1236(t, r.replica)
	mustSettle(t, r.proxy, r.replica)
	runInW(t, r.replica, partitioned("a", 6), partitioned("b", 6), "START SLAVE")
	p := newPatient(t, r.replica)
	p.stalled()
	p.doctorChangesNothing("--config "+r.proxy.ConfigPath, doctorUnrelated, "error 1526", "Suspect: the decision", "(equivalent:", "lift the constraint")
}

func TestFixWarnsOfEquivalentReadingsThatItCutsShort(t *testing.T) {
	t.Parallel()
	c := corpus.Get(t, "apps/history-same-select")
	primary := testbed.StartCapture(t, testbed.MariaDB, c, true)
	proxy := testbed.StartProxy(t, testbed.ProxyOptions{Primary: primary.Addr, Extra: "data_dir: " + t.TempDir() + "\n"})
	p := newPatient(t, testbed.Borrow(t, testbed.MariaDB))
	testbed.Must(t, p.Follow(proxy.Addr, testbed.Origin))
	await1236(t, p.Server)
	p.doctor("--repair --config "+proxy.ConfigPath, doctorRunning, "Cured.")
	whole := runFix(t, "--config", proxy.ConfigPath, c.Dir).Decisions
	certain, err := binlog.ParsePosition(whole.CertainFrom)
	if err != nil || whole.Equivalent == 0 || whole.EndsUncertain {
		t.Fatalf("%+v: %v", whole, err)
	}
	certain.Offset--
	mustMention(t, testbed.Run(t, "fix", "--out", t.TempDir(), "--config", proxy.ConfigPath, "--until", certain.String(), c.Dir).Stdout,
		"WARNING: equivalent readings", whole.CertainFrom)
}
