package explain

import (
	"fmt"
	"regexp"
	"testing"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/setup"
	"binlogmend/test/testbed"
)

func TestRecordedDecisionIsShown(t *testing.T) {
	t.Parallel()
	s := alternating(2)
	s.dataDir = t.TempDir()
	tx, err := s.judge(t, start)
	testbed.Must(t, err)
	open := tx.firstRefused.Open
	open.Events[0].Readings = open.Events[0].Readings.Keep(func(row reading.Row) bool { return (row.Start == 0) == (row.Table == 1) })
	d := open.Decide(reading.Equivalent, "db2 and the primary")
	d.CertainFrom = binlog.Position{File: firstFile, Offset: 9000}
	opened := setup.Open(s.config(t))
	defer opened.Close()
	testbed.Must(t, opened.Decisions.Record(t.Context(), []reading.Decision{d}))

	report := s.explain(t, start)
	mustHave(t, report, "Replicas do not stop", "a recorded decision names its reading", "kind equivalent", "db2 and the primary",
		fmt.Sprint("certain from ", d.CertainFrom), "shop.outbox id=0, total=0 shop.audit id=1, total=10")
	if regexp.MustCompile(`settle|SELECT|rows: `).MatchString(report) {
		t.Errorf("a decided statement gets advice:\n%s", report)
	}
}
