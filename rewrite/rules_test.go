package rewrite_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/rewrite"
	"binlogmend/test/forge"
)

func ruled(rules ...rewrite.Rule) *rewrite.Rewriter {
	return &rewrite.Rewriter{Rules: rewrite.NewRules(rules...)}
}

// firstRows is where the first Rows event of tx starts.
func firstRows(tx *rewrite.Transaction) rewrite.Position { return at(rowsOffsets(tx)[0]) }

var auditThenOutbox = rewrite.Rule{Between: shop("outbox", "audit"), Rows: shop("audit", "outbox")}

type evidenceFunc func(*reading.Statement) error

func (f evidenceFunc) Narrow(_ context.Context, s *reading.Statement) error { return f(s) }

// never is evidence that a table got no row.
func never(table *forge.Table) evidenceFunc {
	return func(s *reading.Statement) error {
		for i := range s.Events {
			s.Events[i].Readings = s.Events[i].Readings.Keep(func(r reading.Row) bool { return s.Tables[r.Table].Name != table.Name })
		}
		return nil
	}
}

func TestARuleForOneEventMustFitItsBytes(t *testing.T) {
	rows := rowsOf(outbox, sums, audit)
	tx := oneStatement(tables(audit, outbox, sums, queue), rows...)
	verdict := mustRepair(t, ruled(rewrite.Rule{At: firstRows(tx), Rows: shop("outbox", "sums", "audit")}), tx, rows...)
	if !verdict.Settled || verdict.Digest == 0 || !verdict.Split {
		t.Errorf("the verdict is %+v", verdict)
	}
	for name, names := range map[string][]string{
		"too few rows":             {"outbox", "sums"},
		"too many rows":            {"outbox", "sums", "audit", "audit"},
		"no rows":                  {},
		"a table that cannot fit":  {"outbox", "audit", "audit"},
		"a table of another width": {"queue", "sums", "audit"},
		"a table with no map":      {"mirror", "sums", "audit"},
	} {
		verdict, _ := repair(t, ruled(rewrite.Rule{At: firstRows(tx), Rows: shop(names...), Line: 12}), tx)
		// Were the twins refused as well, the operator would see the same stop as before the rule.
		if all := verdict.Refusals; len(all) != 1 || all[0].Reason != rewrite.RuleMisfit || all[0].At != firstRows(tx) || !strings.Contains(all[0].Error(), "line 12") {
			t.Errorf("%s: refusals are %v", name, verdict.Refusals)
		}
	}
}

func TestARuleIsNeverForcedOnAnEventThatIsInNoDoubt(t *testing.T) {
	for _, table := range tables(sums, orders) {
		tx := oneStatement(tables(orders, audit, sums), row(table, 1))
		mustRefuse(t, ruled(rewrite.Rule{At: firstRows(tx), Rows: shop("audit")}), tx, rewrite.RuleMisfit, table.Name.Name)
		mustRepair(t, ruled(rewrite.Rule{At: firstRows(tx), Rows: shop(table.Name.Name)}), tx, row(table, 1))
	}
}

func TestARuleSettlesOnlyItsOwnEvent(t *testing.T) {
	tx := oneStatement(tables(orders, audit, outbox), rowsOf(audit, orders, outbox)...)
	refusal := mustRefuse(t, ruled(rewrite.Rule{At: firstRows(tx), Rows: shop("audit")}), tx, rewrite.Twins, "audit", "outbox")
	if want := at(rowsOffsets(tx)[2]); refusal.At != want {
		t.Errorf("the refusal is at %s, want %s", refusal.At, want)
	}
	elsewhere := rewrite.Position{File: "mysql-bin.000002", Offset: firstRows(tx).Offset}
	if refusal := mustRefuse(t, ruled(rewrite.Rule{At: elsewhere, Rows: shop("audit")}), tx, rewrite.Twins, "audit", "outbox"); refusal.At != firstRows(tx) {
		t.Errorf("a rule for another file moved the refusal to %s", refusal.At)
	}
}

func TestARuleCanGiveUnreadableRowsToOneTable(t *testing.T) {
	for _, table := range tables(prices, sums) {
		rows := rowsOf(table, table)
		tx := oneStatement(tables(prices, sums), rows...)
		mustRepair(t, ruled(rewrite.Rule{At: firstRows(tx), Rows: shop(table.Name.Name, table.Name.Name)}), tx, rows...)
		mustRefuse(t, ruled(rewrite.Rule{At: firstRows(tx), Rows: shop("prices", "sums")}), tx, rewrite.Unreadable, "prices", "sums")
		mustRefuse(t, ruled(rewrite.Rule{At: firstRows(tx)}), tx, rewrite.Unreadable, "prices", "sums")
	}
}

func TestAStandingOrderRepeatsThroughAStatement(t *testing.T) {
	long := slices.Repeat(tables(audit, outbox), 200)
	for name, order := range map[string][]*forge.Table{
		"in one event":                   {audit, outbox, audit, outbox},
		"across events cut at 1 KB":      long,
		"across events of a sound table": {orders, audit, orders, outbox},
		"past rows that are in no doubt": {sums, audit, sums, queue, outbox, sums},
	} {
		t.Run(name, func(t *testing.T) {
			rows := rowsOf(order...)
			verdict := mustRepair(t, ruled(auditThenOutbox), oneStatement(tables(orders, outbox, sums, queue, audit), rows...), rows...)
			if !verdict.Settled || verdict.Digest == 0 {
				t.Errorf("the verdict is %+v", verdict)
			}
		})
	}
}

func TestAStandingOrderCountsItsRowsThatTheBytesDecide(t *testing.T) {
	strict := forge.NewTable(0, "outbox", forge.Key, forge.Key)
	withNull := audit.Insert(forge.Int32(1), nil)
	rows := []forge.Row{withNull, row(orders, 1), row(strict, 1)}
	mustRepair(t, ruled(auditThenOutbox), oneStatement(tables(orders, audit, strict), rows...), rows...)
	tx := oneStatement(tables(audit, strict), row(audit, 1), withNull)
	mustRefuse(t, ruled(auditThenOutbox), tx, rewrite.RuleMisfit, "audit", "outbox")
}

func TestAStandingOrderMustComeOutEvenInEachStatement(t *testing.T) {
	tx := forged(false, func(l *forge.Log) {
		l.Begin()
		l.Statement(tables(audit, outbox), rowsOf(audit, outbox, audit)...)
		l.Statement(tables(audit, outbox), rowsOf(outbox)...)
		l.Commit()
	})
	if refusal := mustRefuse(t, ruled(auditThenOutbox), tx, rewrite.RuleMisfit, "audit", "outbox"); !strings.Contains(refusal.Detail, "even") {
		t.Errorf("the detail is %q", refusal.Detail)
	}
}

func TestAStandingOrderIsForExactlyItsTables(t *testing.T) {
	rows := rowsOf(audit, outbox)
	mustRefuse(t, ruled(auditThenOutbox), oneStatement(tables(audit, outbox, mirror), rows...), rewrite.Twins, "audit", "mirror", "outbox")
	wider := rewrite.Rule{Between: shop("audit", "outbox", "mirror"), Rows: auditThenOutbox.Rows}
	mustRefuse(t, ruled(wider), oneStatement(tables(audit, outbox), rows...), rewrite.Twins, "audit", "outbox")

	sound := tables(withID(21, outbox), withID(22, audit))
	if verdict := mustRepair(t, ruled(auditThenOutbox), oneStatement(sound, rowsOf(sound...)...), rowsOf(sound...)...); verdict.Settled {
		t.Error("a sound statement used the order")
	}
}

func TestAnUnfinishedTransactionGetsNoSchemaAndNoStandingOrder(t *testing.T) {
	tx := forged(false, func(l *forge.Log) { l.Begin(); l.Statement(tables(audit, outbox), rowsOf(audit, audit)...) })
	tx.Unfinished = true
	r := ruled(auditThenOutbox)
	r.Evidence = never(outbox)
	mustRefuse(t, r, tx, rewrite.Twins, "audit", "outbox")
	mustRepair(t, ruled(rewrite.Rule{At: firstRows(tx), Rows: shop("audit", "audit")}), tx, rowsOf(audit, audit)...)
}

func TestSkipTakesAnyEventOfTheTransaction(t *testing.T) {
	for _, workload := range []forge.Workload{forge.Sound, forge.Twins, func(l *forge.Log, n int) { logRow(l, row(audit, n), true) }} {
		tx := forged(false, func(l *forge.Log) { workload(l, 1) })
		offset := tx.Start.Offset
		for _, e := range eventsOf(tx.Events) {
			if verdict, _ := repair(t, ruled(rewrite.Rule{At: at(offset), Skip: true}), tx); !verdict.Skip || len(verdict.Refusals) > 0 {
				t.Errorf("a skip at %d gives %+v", offset, verdict)
			}
			if verdict, _ := repair(t, ruled(rewrite.Rule{At: at(offset + 1), Skip: true}), tx); verdict.Skip || len(verdict.Stray) != 1 {
				t.Errorf("a skip inside the event at %d gives %+v", offset, verdict)
			}
			offset += uint64(len(e))
		}
		if verdict, _ := repair(t, ruled(rewrite.Rule{At: at(offset), Skip: true}), tx); verdict.Skip || len(verdict.Stray) > 0 {
			t.Errorf("a skip of the next transaction gives %+v", verdict)
		}
	}
}

func TestARuleForRowsThatPointsAtNoneIsStray(t *testing.T) {
	tx := oneStatement(tables(audit), row(audit, 1))
	verdict := mustRepair(t, ruled(rewrite.Rule{At: tx.Start, Rows: shop("audit"), Line: 3}), tx, row(audit, 1))
	if len(verdict.Stray) != 1 || verdict.Stray[0].Line != 3 || verdict.Settled {
		t.Errorf("the verdict is %+v", verdict)
	}
}

func TestTouch(t *testing.T) {
	rules := rewrite.NewRules(rewrite.Rule{At: at(900), Skip: true}, auditThenOutbox, rewrite.Rule{At: at(200), Rows: shop("audit")})
	for span, want := range map[[2]uint64]bool{{4, 200}: false, {4, 201}: true, {200, 300}: true, {201, 900}: false, {800, 1000}: true} {
		if got := rules.Touch(at(span[0]), span[1]); got != want {
			t.Errorf("from %d to %d: %t", span[0], span[1], got)
		}
	}
	if rules.Touch(rewrite.Position{File: "mysql-bin.000002", Offset: 4}, 1000) || (*rewrite.Rules)(nil).Touch(at(4), 1000) {
		t.Error("another file, or the empty set, is touched")
	}
}

func TestTheDigestTellsWhichRulesWereUsed(t *testing.T) {
	tx := oneStatement(tables(audit, outbox), rowsOf(audit, outbox)...)
	digest := func(rules ...rewrite.Rule) uint32 {
		verdict, _ := repair(t, ruled(rules...), tx)
		return verdict.Digest
	}
	reworded := rewrite.Rule{Between: shop("audit", "outbox", "audit"), Rows: auditThenOutbox.Rows, Line: 40}
	unused := rewrite.Rule{Between: shop("notes", "sums"), Rows: shop("notes")}
	if digest(auditThenOutbox) != digest(unused, reworded) {
		t.Error("a rule's line, the order of its set, or an unused rule changes the digest")
	}
	digests := []uint32{
		0, digest(), digest(auditThenOutbox),
		digest(rewrite.Rule{Between: auditThenOutbox.Between, Rows: shop("outbox", "audit")}),
		digest(rewrite.Rule{At: firstRows(tx), Rows: shop("outbox", "audit")}),
		digest(rewrite.Rule{At: firstRows(tx), Rows: shop("audit", "audit")}),
	}
	if len(slices.Compact(slices.Sorted(slices.Values(digests)))) != len(digests) {
		t.Errorf("different repairs share a digest: %x", digests)
	}
}

// A replica that ignores the tables in doubt gets one of the readings that the schema left. If the schema
// leaves others when it resumes, the pieces differ, and only the digest can tell.
func TestTheDigestOfADoubtTellsWhatTheSchemaLeft(t *testing.T) {
	tx := oneStatement(tables(orders, audit, outbox), rowsOf(audit, outbox, orders, audit)...)
	settlesFirstEvent := evidenceFunc(func(s *reading.Statement) error {
		s.Events[0].Readings = s.Events[0].Readings.Keep(func(r reading.Row) bool { return (r.Start == 0) == (s.Tables[r.Table].Name == audit.Name) })
		return nil
	})
	with, withOut := repair(t, &rewrite.Rewriter{Evidence: settlesFirstEvent}, tx)
	without, withoutOut := repair(t, new(rewrite.Rewriter), tx)
	if len(withOut) == len(withoutOut) || len(with.Refusals) != 1 || with.Digest == without.Digest {
		t.Errorf("%d bytes with %+v, and %d with %+v", len(withOut), with, len(withoutOut), without)
	}
}

func TestTransactionsOfOneShapeShareADigest(t *testing.T) {
	r := ruled(auditThenOutbox)
	r.Evidence = never(mirror)
	tx := oneStatement(tables(audit, outbox, mirror), rowsOf(audit, outbox)...)
	first, _ := repair(t, r, tx)
	tx.Start.Offset += 5000
	if later, _ := repair(t, r, tx); later.Digest != first.Digest || first.Digest == 0 {
		t.Errorf("the digests %08x and %08x would start a detour each", first.Digest, later.Digest)
	}
}

func TestEvidenceIsToldWhichStatementIsFirst(t *testing.T) {
	var first []bool
	r := rewrite.Rewriter{Evidence: evidenceFunc(func(s *reading.Statement) error { first = append(first, s.First); return nil })}
	tx := forged(false, func(l *forge.Log) {
		l.Begin()
		l.Statement(tables(audit, outbox), row(audit, 1))
		l.Statement(tables(audit, outbox), row(audit, 2))
		l.Commit()
	})
	if _, err := r.Repair(t.Context(), tx, io.Discard); err != nil || !slices.Equal(first, []bool{true, false}) {
		t.Errorf("first: %v (%v)", first, err)
	}
}

func TestEvidenceSeesTheWholeStatement(t *testing.T) {
	tx := oneStatement(tables(orders, audit, outbox), rowsOf(orders, audit, audit, orders)...)
	var seen *reading.Statement
	var basis rewrite.Basis
	r := rewrite.Rewriter{
		Evidence: evidenceFunc(func(s *reading.Statement) error { seen = s; return never(outbox)(s) }),
		Observe:  func(f *rewrite.Finding) { basis = f.Basis },
	}
	if verdict := mustRepair(t, &r, tx, rowsOf(orders, audit, audit, orders)...); !verdict.Settled || verdict.Digest != 0 || basis != rewrite.BySchema {
		t.Errorf("by %s, with the verdict %+v", basis, verdict)
	}
	var offsets []uint64
	for _, e := range seen.Events {
		offsets = append(offsets, e.Offset)
	}
	log := forge.NewLog(false)
	if !slices.Equal(offsets, rowsOffsets(tx)) || len(seen.Tables) != 3 || !seen.Ended || seen.Transaction != tx.Start ||
		seen.Thread != log.Thread || seen.Timestamp != log.Timestamp || seen.ServerID != log.ServerID {
		t.Errorf("the evidence saw %+v", seen)
	}
}

func TestEvidenceIsAskedOnlyWhenItCanProveSomething(t *testing.T) {
	twins := tables(audit, outbox)
	for name, tx := range map[string]*rewrite.Transaction{
		"the bytes decide":        forged(false, func(l *forge.Log) { forge.Split(l, 1) }),
		"maps come between rows":  mapsBetweenRows(twins, twins, rowsOf(audit, audit)),
		"some rows fit no table":  oneStatement(twins, rowsOf(audit, queue)...),
		"some rows have no map":   oneStatement(twins, rowsOf(audit, orders)...),
		"some rows have no sizes": oneStatement(tables(audit, outbox, withID(9, prices)), rowsOf(audit, withID(9, prices))...),
	} {
		repair(t, &rewrite.Rewriter{Evidence: evidenceFunc(func(*reading.Statement) error {
			t.Errorf("asked although %s", name)
			return nil
		})}, tx)
	}
}

func TestEvidenceThatFailsOrLacksSomething(t *testing.T) {
	tx, away := oneStatement(tables(audit, outbox), row(audit, 1)), errors.New("the primary is away")
	r := rewrite.Rewriter{Evidence: evidenceFunc(func(*reading.Statement) error { return away })}
	if verdict, err := r.Repair(t.Context(), tx, io.Discard); !errors.Is(err, away) || len(verdict.Refusals) > 0 {
		t.Errorf("error %v, refusals %v", err, verdict.Refusals)
	}
	r.Evidence = evidenceFunc(func(s *reading.Statement) error { s.Notes = append(s.Notes, "GRANT TRIGGER"); return nil })
	if refusal := mustRefuse(t, &r, tx, rewrite.Twins, "audit", "outbox"); !strings.Contains(refusal.Error(), "GRANT TRIGGER") {
		t.Errorf("the refusal lacks the note: %v", refusal)
	}
}

func TestTheSchemaComesBeforeRules(t *testing.T) {
	with := func(e rewrite.Evidence, rule rewrite.Rule) *rewrite.Rewriter {
		return &rewrite.Rewriter{Evidence: e, Rules: rewrite.NewRules(rule)}
	}
	tx := oneStatement(tables(audit, outbox), rowsOf(audit, audit)...)
	if verdict := mustRepair(t, with(never(outbox), auditThenOutbox), tx, rowsOf(audit, audit)...); verdict.Digest != 0 {
		t.Error("a standing order was used where the schema decides")
	}
	against := with(never(outbox), rewrite.Rule{At: firstRows(tx), Rows: shop("audit", "outbox")})
	if refusal := mustRefuse(t, against, tx, rewrite.RuleMisfit, "audit", "outbox"); !strings.Contains(refusal.Detail, "schema_evidence: false") {
		t.Errorf("the detail is %q", refusal.Detail)
	}
	three := oneStatement(tables(audit, outbox, mirror), rowsOf(audit, outbox)...)
	mustRepair(t, with(never(mirror), auditThenOutbox), three, rowsOf(audit, outbox)...)
}

// An order that an operator wrote without the schema must go on working with it.
func TestAStandingOrderMayNameAllThatTheBytesLeaveOpen(t *testing.T) {
	rule := rewrite.Rule{Between: shop("audit", "outbox", "mirror"), Rows: shop("audit", "outbox")}
	r, rows := ruled(rule), rowsOf(audit, outbox)
	r.Evidence = never(mirror)
	mustRepair(t, r, oneStatement(tables(audit, outbox, mirror), rows...), rows...)
}

func TestARuleForOneEventMayLetTheSchemaSettleTheNext(t *testing.T) {
	rows := rowsOf(audit, orders, outbox)
	tx := oneStatement(tables(orders, audit, outbox), rows...)
	r := ruled(rewrite.Rule{At: firstRows(tx), Rows: shop("audit")})
	r.Evidence = evidenceFunc(func(s *reading.Statement) error { // no table gets two rows
		if first, last := s.Events[0].Readings, &s.Events[2].Readings; !first.Open() {
			*last = last.Keep(func(row reading.Row) bool { return row.Table != first[0].Table })
		}
		return nil
	})
	mustRepair(t, r, tx, rows...)
}

func TestAStatementTooLargeForEvidenceStillFollowsRules(t *testing.T) {
	a, b := forge.NewTable(0, "audit", forge.LongBlob), forge.NewTable(0, "outbox", forge.LongBlob)
	blob := forge.Image(forge.Blob(make([]byte, 1<<20)))
	tx := forged(false, func(l *forge.Log) {
		l.Bytes = make([]byte, 0, 67<<20)
		l.Statement(tables(a, b), slices.Repeat([]forge.Row{{Table: a, Change: binlog.Insert, Bytes: blob}}, 66)...)
	})
	verdict, err := (&rewrite.Rewriter{Evidence: never(b)}).Repair(t.Context(), tx, io.Discard)
	if err != nil || len(verdict.Refusals) != 1 || !strings.Contains(verdict.Refusals[0].Detail, "too large") {
		t.Errorf("without a rule: error %v, refusals %v", err, verdict.Refusals)
	}
	if verdict, err := ruled(auditThenOutbox).Repair(t.Context(), tx, io.Discard); err != nil || len(verdict.Refusals) > 0 || verdict.Digest == 0 {
		t.Errorf("with one: error %v, verdict %+v", err, verdict)
	}
}
