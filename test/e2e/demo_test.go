package e2e

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/corpus"
	"binlogmend/test/testbed"
)

func TestDemoListenPrintsWhatAttachesARealReplica(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		binary, err := testbed.Binary()
		testbed.Must(t, err)
		demo := exec.CommandContext(t.Context(), binary, "demo", "--listen", "127.0.0.1:0")
		printed, err := demo.StdoutPipe()
		testbed.Must(t, err)
		testbed.Must(t, demo.Start())
		var text strings.Builder
		for lines := bufio.NewScanner(printed); !strings.Contains(text.String(), "START SLAVE;") && lines.Scan(); {
			text.WriteString(lines.Text() + "\n")
		}

		replica, capture := testbed.Start(t, f, testbed.Options{ServerID: 1}), corpus.Get(t, "merged-event")
		_, script, _ := strings.Cut(text.String(), "\"shop\":\n")
		testbed.Must(t, replica.Script(script))
		const formatEnd = 106
		testbed.Must(t, replica.WaitFor(binlog.Position{File: "mysql-bin.000002", Offset: formatEnd}))
		replica.MustHold(t, capture.Tables)
		if status := replica.MustStatus(t); status.Failed() {
			t.Errorf("the replica has stopped: %s", status)
		}

		testbed.Must(t, demo.Process.Signal(os.Interrupt))
		testbed.Must(t, demo.Wait())
	})
}
