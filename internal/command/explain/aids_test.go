package explain

import (
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
)

func TestAQueryIsOfferedOnlyIfNothingElseTouchesItsRows(t *testing.T) {
	t.Parallel()
	mended := func(table *forge.Table) *forge.Table {
		with := *table
		with.ID = 30
		return &with
	}
	write := func(row forge.Row) func(*forge.Log) {
		return func(l *forge.Log) { l.Transaction([]*forge.Table{row.Table}, row) }
	}
	update := forge.Row{Table: mended(audit), Change: binlog.Update, Bytes: slices.Concat(pair(audit, 1).Bytes, pair(audit, 2).Bytes)}
	for name, test := range map[string]struct {
		later func(*forge.Log)
		why   string // there is no query
	}{
		"another row":          {write(pair(mended(audit), 2)), ""},
		"another table":        {write(pair(mended(archive), 1)), ""},
		"a stand-in":           {func(l *forge.Log) { l.Query("", "# Dum") }, ""},
		"updated":              {write(update), "touch rows like these"},
		"written to its twin":  {write(pair(mended(outbox), 1)), "touch rows like these"},
		"again in doubt":       {func(l *forge.Log) { l.Transaction(twins, pair(outbox, 1)) }, "touch rows like these"},
		"a statement as text":  {func(l *forge.Log) { l.Query("shop", "TRUNCATE audit") }, "was logged as text"},
		"rows that lack a map": {func(l *forge.Log) { l.Rows(7, binlog.Delete, 2, pair(audit, 1).Bytes, true) }, "cannot be read in full"},
	} {
		s := scene{ask: idAndTotal, log: logOf(func(l *forge.Log) {
			l.Transaction(twins, pair(audit, 1))
			test.later(l)
		})}
		report := s.explain(t, start)
		if strings.Contains(report, "SELECT") != (test.why == "") {
			t.Errorf("%s:\n%s", name, report)
		}
		mustHave(t, report, test.why)
	}
}

func TestValuesThatSQLTakesForEqualGetNoQuery(t *testing.T) {
	t.Parallel()
	a, b := forge.NewTable(0, "a", forge.Key, forge.Varchar), forge.NewTable(0, "b", forge.Key, forge.Varchar)
	s := statementOf([]*forge.Table{a, b}, a.Insert(forge.Int32(1), forge.Text("x")), b.Insert(forge.Int32(1), forge.Text("X ")))
	s.ask = everyTableHas("id", "int(11)", "name", "varchar(40)")
	mustHave(t, s.explain(t, start), "No query is offered for 1 event")
}

func TestAStandingRuleIsOfferedOnlyForWhatLooksLikeATrigger(t *testing.T) {
	t.Parallel()
	orders := forge.NewTable(9, "orders", forge.Key, forge.Int)
	mapped := []*forge.Table{orders, audit, outbox}
	rows := func(tables ...*forge.Table) (all []forge.Row) {
		for i, table := range tables {
			all = append(all, pair(table, i))
		}
		return all
	}
	both := "rows: [shop.audit, shop.outbox]"
	for name, test := range map[string]struct {
		rows    []forge.Row
		offered bool
	}{
		"after each row":  {rows(orders, audit, outbox, orders, audit, outbox), true},
		"before each row": {rows(audit, outbox, orders, audit, outbox, orders), true},
		"uneven":          {rows(orders, orders, audit, outbox, audit, outbox), false},
		"two rounds":      {rows(orders, audit, outbox, audit, outbox), false},
		"no other table":  {rows(audit, outbox), false},
	} {
		s := statementOf(mapped, test.rows...)
		report := s.explain(t, start)
		mustHave(t, report, "pattern 3: shop.audit, shop.outbox", "your own claim")
		if offered := len(rulesIn(report, "between: [shop.audit, shop.outbox]\n    "+both)) > 0; offered != test.offered {
			t.Errorf("%s: offered is %t in:\n%s", name, offered, report)
		}
		s.evidence = keepsAll{}
		if report := s.explain(t, start); strings.Contains(report, "between:") {
			t.Errorf("%s: the schema knows of no such trigger, but:\n%s", name, report)
		}
	}
}

// No application's tables that are written in varying order get a standing rule, even with no schema to go by.
func TestNoStandingRuleForLinkOrHistoryTables(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"links", "bugzilla", "history-same-select"} {
		c := corpus.Get(t, "apps/"+name)
		for _, file := range c.Files(t) {
			for _, e := range c.Rows {
				if e.BytesDecide || e.File != file.Name {
					continue
				}
				report := scene{log: file.Data, file: file.Name}.explain(t, e.Start)
				mustHave(t, report, "binlogmend settle --config")
				if strings.Contains(report, "between:") {
					t.Fatalf("%s:\n%s", name, report)
				}
			}
		}
	}
}
