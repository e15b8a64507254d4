package e2e

import (
	"encoding/json"
	"path/filepath"
	"reflect"
	"testing"

	"binlogmend/internal/command/scan"
	"binlogmend/test/corpus"
	"binlogmend/test/testbed"
)

func runScan(t *testing.T, code int, args ...string) (report scan.Report) {
	t.Helper()
	out := testbed.Run(t, append([]string{"scan", "--json"}, args...)...)
	if err := json.Unmarshal([]byte(out.Stdout), &report); err != nil || out.Code != code {
		t.Fatalf("%+v: %v; want the code %d", out, err, code)
	}
	return report
}

func TestScanReportsAndExitCodes(t *testing.T) {
	t.Parallel()
	dir := func(name string) string { return corpus.Get(t, name).Dir }
	data := corpus.Get(t, "trigger-two-widths").Files(t)[0].Data
	cut := corpus.Folder(t, corpus.Series("mysql-bin", data[:1200])...)
	away := fixConfig(t, testbed.Config(testbed.FreeAddress()))
	for _, c := range []struct {
		args           []string
		code           int
		stdout, stderr []string
	}{
		{[]string{dir("healthy")}, 0, []string{"Sound"}, nil},
		{[]string{dir("lone-zero")}, 1, []string{"harmless so far", "ALTER TABLE orders CHANGE qty quantity INT", "FLUSH LOCAL TABLES `shop`.`orders`;"}, nil},
		{[]string{dir("twins-same-size")}, 1, []string{"DAMAGED", "Would stop", "CHECKSUM TABLE", "pt-table-checksum --", "pt-table-sync --", "percona.checksums"}, nil},
		{[]string{dir("ids-past-32-bits")}, 1, []string{"large_id", "restart"}, nil},
		{[]string{cut}, 0, []string{"cut short", "its last whole transaction"}, nil},
		{[]string{corpus.Folder(t, corpus.Series("mysql-bin", data[:4])...)}, 0, []string{"Nothing to judge", "before its first event"}, nil},
		{[]string{"--json", "absent"}, 2, []string{`"verdict": "unreadable"`, "cannot read absent"}, []string{"cannot read absent"}},
		{[]string{filepath.Join(dir("healthy"), "rows.tsv")}, 2, nil, []string{"rows.tsv, offset 0: it is no binlog"}},
		{[]string{filepath.Join(dir("healthy"), "rows.tsv"), dir("lone-zero")}, 2, []string{"INCOMPLETE", "shop.orders"}, []string{"rows.tsv"}},
		{[]string{"absent"}, 2, nil, []string{"cannot read absent"}},
		{[]string{"--config", away}, 2, nil, []string{"cannot read the primary 127.0.0.1:"}},
		{[]string{"--jsno", cut}, 2, nil, []string{"unknown flag"}},
		{[]string{"--from", "mysql-bin.000001:x", cut}, 2, nil, []string{"FILE:OFFSET"}},
		{nil, 2, nil, []string{"--config"}},
	} {
		got := testbed.Run(t, append([]string{"scan"}, c.args...)...)
		mustMention(t, got.Stdout, c.stdout...)
		mustMention(t, got.Stderr, c.stderr...)
		if got.Code != c.code || (got.Stdout == "") != (c.stdout == nil) || (got.Stderr == "") != (c.stderr == nil) {
			t.Errorf("%v: %+v; want the code %d", c.args, got, c.code)
		}
	}
}

func TestScanOfALivePrimaryEqualsThatOfItsFiles(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		primary := testbed.StartCapture(t, f, corpus.Get(t, "across-files"), false)
		newLiveTable(t, primary).write(t)
		config := fixConfig(t, testbed.Config(primary.Addr))
		live, files := runScan(t, 1, "--config", config), runScan(t, 1, primary.DataDir)
		if len(files.Notes) != 1 || files.Notes[0].Kind != "still_open" || len(live.Files) != 4 || len(files.Files) != 4 || len(live.Tables) != 2 {
			t.Errorf("live: %+v\nfiles: %+v", live, files)
		}
		if !reflect.DeepEqual(live.Tables, files.Tables) || !reflect.DeepEqual(live.Damage, files.Damage) || live.Bytes != files.Bytes {
			t.Errorf("live: %+v\nfiles: %+v", live, files)
		}
		if recent := runScan(t, 0, "--config", config, "--from", "mysql-bin.000004"); recent.Transactions < 3 {
			t.Errorf("%+v", recent)
		}
	})
}
