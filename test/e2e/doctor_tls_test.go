package e2e

import (
	"os"
	"strings"
	"testing"

	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

func TestDoctorTowardsAProxyWithTLS(t *testing.T) {
	t.Parallel()
	own, other := newTLSAuthority(t, "own"), newTLSAuthority(t, "other")
	l := newLedger(false).whole(forge.Colliding).splits(1).rotate()
	primary := testbed.Start(t, testbed.MariaDB, testbed.Options{ServerID: 1, History: l.files, NoInnoDB: true,
		Args: []string{"--ssl-ca=" + own.ca, "--ssl-cert=" + own.server, "--ssl-key=" + own.key}})
	towards := func(tls string) string {
		return "--repair --proxy " + testbed.StartProxy(t, testbed.ProxyOptions{YAML: tlsConfig(primary.Addr, testbed.User, "", tls)}).Addr
	}
	required, certified := towards(own.offer()+", required: true"), towards(own.offer()+", client_ca: "+own.ca)
	p := newPatient(t, testbed.Start(t, testbed.MariaDB, testbed.Options{}))

	p.stall(primary.Addr, "MASTER_SSL=0")
	p.doctorChangesNothing(certified, doctorRefused, "has no MASTER_SSL_CERT", "could NOT check", "MASTER_SSL_CERT='CERT_FILE'")
	p.MustExec(t, "STOP SLAVE", "SET GLOBAL sql_slave_skip_counter = 1")
	if strings.Contains(p.doctorChangesNothing(required, doctorRefused, "requires TLS"), "CHANGE MASTER TO") {
		t.Error("it printed a repair that another check forbids")
	}
	p.MustExec(t, "SET GLOBAL sql_slave_skip_counter = 0")
	p.obey(p.doctorChangesNothing(required, doctorRefused, "requires TLS", "The primary still has", "MASTER_SSL=1;"))
	p.MustCatchUp(t, primary)
	p.MustHold(t, l.all())

	testbed.Must(t, p.Reset())
	p.stall(primary.Addr, append(own.verifying(), own.certified()...)...)
	p.doctorChangesNothing(towards(""), doctorRefused, "offers no TLS")
	p.doctorChangesNothing(towards(own.offer()+", client_ca: "+other.ca), doctorRefused, "it refuses the replica's")
	testbed.Must(t, os.Rename(own.client, own.client+".away"))
	p.doctorChangesNothing(certified, doctorRefused, "cannot be read from here", own.client, "CHANGE MASTER TO")
	testbed.Must(t, os.Rename(own.client+".away", own.client))
	p.doctor(certified, doctorRunning, "Cured.")
	p.MustCatchUp(t, primary)
	p.MustHold(t, l.all())
}
