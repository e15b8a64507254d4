package explain

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"binlogmend/config"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

func TestFilesInPlaceOfThePrimary(t *testing.T) {
	t.Parallel()
	run := func(cfg *config.Config, file string, offset uint64, paths ...string) (string, error) {
		var out strings.Builder
		err := Run(t.Context(), &out, cfg, binlog.Position{File: file, Offset: offset}, Options{Files: paths})
		return out.String(), err
	}
	paths := corpus.Get(t, "twins-trigger-replaced").Unpack(t)
	away, err := config.Parse("test.yaml", []byte(testbed.Config(testbed.FreeAddress())))
	testbed.Must(t, err)
	for _, cfg := range []*config.Config{config.Default(), away} {
		report, err := run(cfg, "mysql-bin.000002", 692, paths...)
		testbed.Must(t, err)
		mustHave(t, report, "Replicas stop at mysql-bin.000002:692", "no primary could be asked", "rows: [shop.outbox, shop.audit]")
	}
	report, err := run(away, firstFile, 4, paths...)
	testbed.Must(t, err)
	mustHave(t, report, "opens or ends a file")
	if _, err := run(away, "mysql-bin.000009", 692, paths...); err == nil || !strings.Contains(err.Error(), "no whole transaction in these files") {
		t.Errorf("got %v", err)
	}

	crashed := filepath.Join(t.TempDir(), firstFile)
	testbed.Must(t, os.WriteFile(crashed, logOf(func(l *forge.Log) {
		l.Begin()
		l.Statement(twins, pair(audit, 1))
	}), 0o600))
	report, err = run(away, firstFile, start, crashed)
	testbed.Must(t, err)
	mustHave(t, report, "Replicas stop", "A crash cut the transaction short")
}
