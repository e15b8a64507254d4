package scan

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/setup"
	"binlogmend/internal/stream/logfile"
	"binlogmend/rewrite"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
)

func scanFolder(t testing.TB, dir string, rules ...rewrite.Rule) *Report {
	t.Helper()
	files, err := logfile.Expand(dir)
	if err != nil {
		t.Fatal(err)
	}
	judge, set := setup.Offline(), rewrite.NewRules(rules...)
	judge.Rules = func() *rewrite.Rules { return set }
	report, err := Files(t.Context(), files, logfile.Options{Judge: judge})
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func binlogs(t testing.TB, contents ...[]byte) string {
	return corpus.Folder(t, corpus.Series("mysql-bin", contents...)...)
}

func query(text string) forge.Workload { return func(l *forge.Log, _ int) { l.Query("shop", text) } }

// counts is the report's damage, repairs and stops on one line.
func counts(r *Report) string {
	words := []string{string(r.Verdict)}
	for _, d := range r.Damage {
		words = append(words, fmt.Sprint(d.Kind, "=", d.Count.Count))
	}
	for _, repair := range r.Repairs {
		words = append(words, fmt.Sprint("by_", repair.By, "=", repair.Count.Count))
	}
	for _, stop := range r.Stops {
		words = append(words, fmt.Sprint("stop_", stop.Reason, "=", stop.Count.Count))
	}
	return strings.Join(words, " ")
}

func TestTheCorpus(t *testing.T) {
	harmless := []string{"lone-zero", "self-join", "savepoint-in-trigger"}
	for _, c := range corpus.All(t) {
		t.Run(c.Name, func(t *testing.T) {
			r, want := scanFolder(t, c.Dir), Damaged
			if c.Name == "healthy" {
				want = Sound
			} else if slices.Contains(harmless, c.Name) {
				want = Harmless
			}
			if r.Verdict != want || (len(r.Stops) == 0) != c.BytesDecide() || (len(r.Suspects) > 0) != (want == Damaged) {
				t.Errorf("%s with the suspects %v; want %s", counts(r), r.Suspects, want)
			}
			for _, event := range c.Rows {
				mustAccountFor(t, r, event)
			}
			for _, table := range r.Tables {
				if table.ID == 0 && (table.Cause == nil || !strings.Contains(c.Scenario, table.Cause.Statement+";") || !strings.Contains(table.Cause.Statement, table.Table[len("shop."):])) {
					t.Errorf("the cause of %s is %+v", table.Table, table.Cause)
				}
			}
		})
	}
}

func mustAccountFor(t *testing.T, r *Report, event corpus.RowsEvent) {
	t.Helper()
	for _, name := range event.Tables {
		listed := slices.ContainsFunc(r.Tables, func(table *Table) bool { return table.Table == name })
		if event.LoggedID == 0 && (!listed || !strings.Contains(r.Flush, "`"+strings.Replace(name, ".", "`.`", 1)+"`")) {
			t.Errorf("%s has id 0, but is not listed or not in %q", name, r.Flush)
		}
		atRisk := event.LoggedID > math.MaxUint32 || !event.BytesDecide || len(slices.Compact(slices.Clone(event.Tables))) > 1
		if atRisk && !slices.Contains(r.Suspects, name) {
			t.Errorf("%s is not among %v", name, r.Suspects)
		}
	}
}

func TestCounts(t *testing.T) {
	lone, other := forge.NewTable(0, "a", forge.Key), forge.NewTable(0, "b", forge.Key)
	sound, large := forge.NewTable(7, "c", forge.Key), forge.NewTable(1<<32, "d", forge.Key)
	write := func(target *forge.Table, others ...*forge.Table) forge.Workload {
		return func(l *forge.Log, n int) { l.Transaction(append(others, target), target.Insert(forge.Int32(n))) }
	}
	unmapped := func(l *forge.Log, n int) { l.Transaction(nil, sound.Insert(forge.Int32(n))) }
	for want, workloads := range map[string][]forge.Workload{
		"sound []":                            {forge.Sound},
		"harmless lone_zero=2 by_id=2 []":     {write(lone), write(other)},
		"harmless collision=1 by_id=1 []":     {write(sound, lone, other)},
		"damaged large_id=1 by_id=1 [shop.d]": {write(large)},
		"damaged no_map=2 stop_no_map=2 []":   {unmapped, forge.Sound, unmapped},
		"damaged collision=3 merged=2 by_bytes=3 [shop.audit shop.notes shop.queue shop.sums]":         {forge.Split, forge.Colliding, forge.Split},
		"damaged collision=3 twins=3 stop_twins=2 stop_twins=1 [shop.a shop.audit shop.b shop.outbox]": {forge.Twins, write(lone, other), forge.Twins},
	} {
		r := scanFolder(t, binlogs(t, forge.File(false, "next", workloads...)))
		if got := fmt.Sprint(counts(r), " ", r.Suspects); got != want || r.Transactions != uint64(len(workloads)) {
			t.Errorf("%s in %d transactions; want %s", got, r.Transactions, want)
		}
	}
}

func TestTheCauseIsTheLastAlterBefore(t *testing.T) {
	r := scanFolder(t, binlogs(t,
		forge.File(false, "next", query("ALTER TABLE audit ADD x INT"), query("CREATE INDEX i ON shop.AUDIT (total)"), query("ALTER TABLE other.queue COMMENT 'x'")),
		forge.File(false, "next", forge.Colliding, query("ALTER TABLE queue COMMENT 'late'"), query("ALTER TABLE audit COMMENT 'late'"), forge.Colliding)))
	if audit, queue := r.Tables[0].Cause, r.Tables[1].Cause; audit == nil || !strings.HasPrefix(audit.Statement, "CREATE INDEX") || queue != nil {
		t.Errorf("the causes are %+v and %+v", audit, queue)
	}
}

func TestNoInnocentStatementIsBlamed(t *testing.T) {
	const alter, copying, hotcopy = "ALTER TABLE t COMMENT 'x'", "ALTER TABLE t ADD c INT", "FLUSH TABLES /*!32323 `shop`.`u`, `shop`.`t` */"
	write := func(id uint64, thread, secondsLater uint32) forge.Workload {
		return func(l *forge.Log, n int) {
			table, own := forge.NewTable(id, "t", forge.Key), l.Thread
			l.Thread, l.Timestamp = thread, l.Timestamp+secondsLater
			l.Transaction([]*forge.Table{table}, table.Insert(forge.Int32(n)))
			l.Thread = own
		}
	}
	const same, other = 7, 8 // sessions
	for name, c := range map[string]struct {
		before []forge.Workload
		writer uint32
		want   string
	}{
		"mysqlhotcopy after an ALTER":         {[]forge.Workload{query(alter), query(hotcopy)}, other, hotcopy},
		"every table":                         {[]forge.Workload{query(alter), query("FLUSH TABLES")}, other, "FLUSH TABLES"},
		"an ALTER after a flush":              {[]forge.Workload{query("FLUSH TABLES"), write(9, same, 0), query(alter)}, other, alter},
		"a real id after a flush":             {[]forge.Workload{query("FLUSH TABLES"), write(9, same, 0)}, other, ""},
		"a real id later":                     {[]forge.Workload{query(alter), write(9, other, 1)}, other, ""},
		"a real id from before the ALTER":     {[]forge.Workload{query(alter), write(9, other, 0)}, other, alter},
		"two real ids of one session":         {[]forge.Workload{query(alter), write(9, other, 0), write(9, other, 0)}, other, ""},
		"a table that was made anew":          {[]forge.Workload{query(alter), query("DROP TABLE t")}, other, ""},
		"a copying ALTER":                     {[]forge.Workload{query(alter), query(copying)}, other, ""},
		"a copying ALTER in the same session": {[]forge.Workload{query(copying)}, same, copying},
	} {
		r, got := scanFolder(t, binlogs(t, forge.File(false, "next", append(c.before, write(0, c.writer, 0))...))), ""
		if cause := r.Tables[0].Cause; cause != nil {
			got = cause.Statement
		}
		if got != c.want {
			t.Errorf("%s: the cause is %q, want %q", name, got, c.want)
		}
	}
}

func TestASkippedTransactionStillCounts(t *testing.T) {
	file := forge.File(false, "next", query("ALTER TABLE outbox COMMENT 'x'"), forge.Twins, forge.Colliding)
	events := forge.Events(file)
	at := func(event int) binlog.Position {
		return binlog.Position{File: "mysql-bin.000001", Offset: forge.Start(events[event])}
	}
	r := scanFolder(t, binlogs(t, file), rewrite.Rule{At: at(7), Skip: true}, rewrite.Rule{At: at(9), Rows: []rewrite.Table{{}}, Line: 4})
	audit, outbox := r.Tables[0], r.Tables[1]
	if counts(r) != "damaged collision=2 twins=1 by_bytes=1 by_skip=1" || audit.First.Position != at(3).String() || audit.Last.Position != at(10).String() || outbox.Cause == nil {
		t.Errorf("%s, %+v, %+v", counts(r), audit, outbox)
	}
	if len(r.Notes) != 1 || !strings.Contains(r.Notes[0].Text, "line 4") {
		t.Errorf("notes: %v", r.Notes)
	}
}

func TestTheScanGoesOnAfterCorruptFiles(t *testing.T) {
	file := forge.File(false, "next", forge.Colliding)
	badMap := forge.File(false, "next", forge.Sound, func(l *forge.Log, _ int) { l.Event(binlog.TableMapEvent, make([]byte, 9)) })
	r := scanFolder(t, binlogs(t, append(slices.Clone(file), make([]byte, 50)...), []byte("text"), badMap, file))
	if counts(r) != "unreadable collision=2 by_bytes=2" || len(r.Errors) != 3 || r.Errors[0].Offset != uint64(len(file)) {
		t.Errorf("%s, with the errors %v", counts(r), r.Errors)
	}
}

func TestARelayLogsSpotsAreInBothFiles(t *testing.T) {
	file := forge.File(false, "next", forge.Twins)
	events := forge.Events(file)
	relay := forge.NewRelay().Connect(binlog.Position{File: "mysql-bin.000007", Offset: 4}, file).Add(events[1:6]...)
	want := fmt.Sprintf("mysql-bin.000007:%d (relay-bin.000001:%d)", forge.Start(events[6]), len(relay.Bytes))
	r := scanFolder(t, corpus.Folder(t, corpus.Series("relay-bin", relay.Add(events[6:8]...).Close("next"))...))
	if got := r.Stops[0].First.String(); got != want {
		t.Errorf("the stop is at %s, want %s", got, want)
	}
}

func TestNamesCannotSteerATerminalOrTheSQL(t *testing.T) {
	odd := forge.NewTable(0, "a`b\x1b[2J", forge.Key)
	r := scanFolder(t, binlogs(t, forge.File(false, "next", func(l *forge.Log, n int) { l.Transaction([]*forge.Table{odd}, odd.Insert(forge.Int32(n))) })))
	var text strings.Builder
	if err := r.WriteText(&text); err != nil || strings.Contains(text.String(), "\x1b") || r.Flush != "FLUSH LOCAL TABLES `shop`.`a``b\x1b[2J`" {
		t.Errorf("%q, %q, %v", &text, r.Flush, err)
	}
}

func TestJSONListsAreNeverNull(t *testing.T) {
	text, err := json.Marshal(scanFolder(t, binlogs(t, forge.File(false, "next"))))
	if err != nil || strings.Contains(string(text), "null") {
		t.Errorf("%s, %v", text, err)
	}
}
