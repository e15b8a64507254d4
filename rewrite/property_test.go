package rewrite_test

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"testing"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/rewrite"
	"binlogmend/test/forge"
)

var seeds = flag.Uint64("seeds", 1500, "how many random transactions the property test repairs")

// trial is a random transaction, damaged as the bug damages it, and the truth about it.
type trial struct {
	tx         *rewrite.Transaction
	rows       []forge.Row
	rowsAt     map[uint64][]forge.Row // by the offset of their event
	collides   bool
	unmeasured bool // some table has a column of unknown size
}

func newTrial(seed uint64) *trial {
	dice, tr := forge.NewDice(seed), new(trial)
	tables := tr.randomTables(dice)
	tr.tx = forged(seed%2 == 1, func(l *forge.Log) {
		l.Begin()
		for range 1 + dice.IntN(2) {
			tr.randomStatement(dice, l, tables)
		}
		l.Commit()
	})
	tr.index()
	return tr
}

// index finds the event of each row.
func (tr *trial) index() {
	tr.rowsAt = map[uint64][]forge.Row{}
	rows, offset := tr.rows, tr.tx.Start.Offset
	for _, e := range eventsOf(tr.tx.Events) {
		var parsed binlog.Rows
		if parsed.Parse(e, tr.tx.Checksum) == nil {
			for left := len(parsed.Data); left > 0; rows = rows[1:] {
				tr.rowsAt[offset], left = append(tr.rowsAt[offset], rows[0]), left-len(rows[0].Bytes)
			}
		}
		offset += uint64(len(e))
	}
}

// randomTables are mostly of one width, and many differ from another in a column or in none.
func (tr *trial) randomTables(dice forge.Dice) []*forge.Table {
	tables := make([]*forge.Table, 2+dice.IntN(3))
	width := []int{1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 16, 25}[dice.IntN(12)]
	for i := range tables {
		columns := make([]forge.Column, width+dice.IntN(6)/5)
		for j := range columns {
			columns[j] = dice.Column()
		}
		if i > 0 && dice.IntN(4) == 0 {
			columns = slices.Clone(tables[dice.IntN(i)].Columns)
			if dice.IntN(4) > 0 {
				columns[dice.IntN(len(columns))] = dice.Column()
			}
		}
		if dice.IntN(60) == 0 {
			columns[dice.IntN(len(columns))], tr.unmeasured = forge.OldDecimal, true
		}
		sound := uint64(20 + i)
		id := []uint64{0, 0, 0, 0, 0, 0, 0, sound, sound, 1<<32 + sound - 1, 1<<48 - 2, 7}[dice.IntN(12)]
		tables[i] = forge.NewTable(id, fmt.Sprint("t", i), columns...)
	}
	return tables
}

func (tr *trial) randomStatement(dice forge.Dice, l *forge.Log, tables []*forge.Table) {
	mapped := slices.Clone(tables)
	dice.Shuffle(len(mapped), func(i, j int) { mapped[i], mapped[j] = mapped[j], mapped[i] })
	mapped = mapped[dice.IntN(5)/4:]
	for i, table := range mapped {
		tr.collides = tr.collides || slices.ContainsFunc(mapped[:i], func(t *forge.Table) bool { return t.ID == table.ID })
	}
	rows, change := make([]forge.Row, 1+dice.IntN(1+dice.IntN(30))), binlog.Insert+binlog.Change(dice.IntN(3))
	for i := range rows {
		if dice.IntN(8) == 0 {
			change = binlog.Insert + binlog.Change(dice.IntN(3))
		}
		rows[i] = dice.Row(mapped[dice.IntN(len(mapped))], change)
	}
	if dice.IntN(8) == 0 { // a self-join, whose other map allows no NULL
		twin := *mapped[0]
		twin.Columns = slices.Clone(twin.Columns)
		for i := range twin.Columns {
			twin.Columns[i].Nullable = false
		}
		mapped = slices.Insert(mapped, dice.IntN(len(mapped)+1), &twin)
	}
	l.Statement(mapped, rows...)
	tr.rows = append(tr.rows, rows...)
}

// trueRules name the table of every row.
func (tr *trial) trueRules() *rewrite.Rules {
	var rules []rewrite.Rule
	for offset, rows := range tr.rowsAt {
		rule := rewrite.Rule{At: at(offset)}
		for _, row := range rows {
			rule.Rows = append(rule.Rows, row.Table.Name)
		}
		rules = append(rules, rule)
	}
	return rewrite.NewRules(rules...)
}

// Narrow is evidence that knows the truth.
func (tr *trial) Narrow(_ context.Context, s *reading.Statement) error {
	for i := range s.Events {
		event, truth, start := &s.Events[i], map[uint32]rewrite.Table{}, uint32(0)
		for _, row := range tr.rowsAt[event.Offset] {
			truth[start], start = row.Table.Name, start+uint32(len(row.Bytes))
		}
		event.Readings = event.Readings.Keep(func(row reading.Row) bool { return truth[row.Start] == s.Tables[row.Table].Name })
	}
	return nil
}

// check repairs the trial by its bytes, and reports what became of it.
func (tr *trial) check(t *testing.T, r *rewrite.Rewriter) rewrite.Verdict {
	verdict, out := repair(t, r, tr.tx)
	for _, refusal := range verdict.Refusals {
		if refusal.Reason != rewrite.Twins && (refusal.Reason != rewrite.Unreadable || !tr.unmeasured) {
			t.Fatalf("the truth is always a reading, but: %v", refusal)
		}
	}
	if damaged := checkIDs(t, align(t, tr.tx, out), tr.tx.Checksum); verdict.Changed != damaged || damaged && screened(tr.tx) {
		t.Fatalf("damaged %t, screened %t, verdict %+v", damaged, screened(tr.tx), verdict)
	}
	if verdict.Split != (len(out) > len(tr.tx.Events)) || verdict.Settled != (len(verdict.Refusals) > 0) {
		t.Fatalf("%d bytes became %d, with the verdict %+v", len(tr.tx.Events), len(out), verdict)
	}
	// A refused transaction still goes to the replicas that ignore the tables in doubt.
	got, want := apply(t, out, tr.tx.Checksum).ignoring(verdict.Refusals), historyOf(tr.rows).ignoring(verdict.Refusals)
	if !slices.Equal(got, want) {
		t.Fatalf("a replica gets\n%v\nbut the primary wrote\n%v\nrefusals: %v", got, want, verdict.Refusals)
	}
	if len(verdict.Refusals) > 0 && !tr.unmeasured {
		mustRepair(t, &rewrite.Rewriter{Rules: tr.trueRules()}, tr.tx, tr.rows...)
		mustRepair(t, &rewrite.Rewriter{Evidence: tr}, tr.tx, tr.rows...)
	}
	return verdict
}

func TestRandomDamageIsRepairedRightOrRefused(t *testing.T) {
	var r rewrite.Rewriter // one for all, so that nothing may linger from one transaction to the next
	var colliding, refused, split int
	for seed := range *seeds {
		tr := newTrial(seed)
		var verdict rewrite.Verdict
		if !t.Run(fmt.Sprint(seed), func(t *testing.T) { verdict = tr.check(t, &r) }) {
			return
		}
		switch {
		case len(verdict.Refusals) > 0:
			refused++
		case verdict.Split:
			split++
		}
		if tr.collides {
			colliding++
		}
	}
	t.Logf("%d transactions, %d with a collision: %d refused, %d repaired with a split", *seeds, colliding, refused, split)
	if refused > colliding/2 || refused < colliding/20 || split < colliding/4 {
		t.Errorf("of %d collisions %d were refused and %d split: want most repaired, and a fair share of each", colliding, refused, split)
	}
}

// One large transaction crosses the windows through which a spilled one is read, and the chunks in which it is written.
func TestRandomDamageInALargeTransaction(t *testing.T) {
	var rows []forge.Row
	var events []byte
	for seed := uint64(1); len(events) < 600<<10; seed += 2 {
		tr := newTrial(seed)
		if tr.unmeasured {
			continue
		}
		rows, events = append(rows, tr.rows...), append(events, tr.tx.Events...)
	}
	tr := &trial{rows: rows}
	tr.tx = forged(true, func(l *forge.Log) {
		l.Begin()
		for _, e := range eventsOf(events) {
			if role := e.Role(true); role == binlog.RoleTableMap || role == binlog.RoleRows {
				l.Event(e.Type(), e.Body(true))
			}
		}
		l.Commit()
	})
	tr.index()
	if verdict := tr.check(t, new(rewrite.Rewriter)); len(verdict.Refusals) == 0 || !verdict.Split {
		t.Errorf("the transaction should hold both twins and splits, but the verdict is %+v", verdict)
	}
}
