package e2e

import (
	"strings"
	"testing"

	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/corpus"
	"binlogmend/test/testbed"
)

// attachToDemo runs on a new replica the statements that the demo has printed.
func attachToDemo(t *testing.T, f testbed.Flavor, printed string) *testbed.Server {
	replica := testbed.Start(t, f, testbed.Options{ServerID: 1})
	_, script, _ := strings.Cut(printed, "\"shop\":\n")
	script, _, _ = strings.Cut(script, "START SLAVE;")
	testbed.Must(t, replica.Script(script+"START SLAVE;\n"))
	return replica
}

func TestDemoListenPrintsWhatAttachesARealReplica(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		replica := attachToDemo(t, f, testbed.StartDemo(t, "START SLAVE;", "--listen", "127.0.0.1:0"))
		const formatEnd = 106
		testbed.Must(t, replica.WaitFor(binlog.Position{File: "mysql-bin.000002", Offset: formatEnd}))
		replica.MustHold(t, corpus.Get(t, "merged-event").Tables)
		if status := replica.MustStatus(t); status.Failed() {
			t.Errorf("the replica has stopped: %s", status)
		}
	})
}

func TestARealReplicaAppliesTheDemosLiveStream(t *testing.T) {
	t.Parallel()
	testbed.Need(t, testbed.MariaDB)
	web := testbed.FreeAddress()
	replica := attachToDemo(t, testbed.MariaDB, testbed.StartDemo(t, "http://"+web+"/", "--listen", "127.0.0.1:0", "--web", web))
	const severalRounds = 4000
	testbed.Must(t, replica.WaitFor(binlog.Position{File: "mysql-bin.000002", Offset: severalRounds}))
	status, err := monitor.Fetch(t.Context(), web)
	testbed.Must(t, err)
	if verdict := status.Verdict().Sentence; !strings.Contains(verdict, "4 replicas are being served") || len(status.BadTables) != 2 {
		t.Errorf("%s: %+v", verdict, status)
	}
}
