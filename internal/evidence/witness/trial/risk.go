package trial

import (
	"bytes"
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/evidence/witness/fit"
	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/evidence/witness/stored"
)

// An equivalent reading may lead a row through a twin that never had it. That is sound only if a replica does with
// the row just what the log says. A claim for which it might not is risky, and is taken only where it is proved.

var risky = history.Because(history.Table, "several readings fit, and in each a replica might store or remove another row than the logged one: "+
	"NULL or BIT in a table with no primary key, a value that its column cannot hold, 0 for AUTO_INCREMENT, or the CSV or ARCHIVE engine")

// mayMisapply reports whether that is so for a row. The twin has located its map.
func (t *Twin) mayMisapply(before, after []reading.Value) bool {
	if before == nil {
		return t.wouldNumber(after) || !t.accepts(after)
	}
	return t.mayRemoveAnother(before) || after != nil && !t.accepts(after)
}

// wouldNumber reports whether an image has 0 in an AUTO_INCREMENT column. A 5.1 replica inserts that as the next number.
func (t *Twin) wouldNumber(image []reading.Value) bool {
	for n, c := range t.columns {
		counts := c.Counts || t.Before != nil && t.Before.Columns[c.before].Counts
		if counts && len(bytes.Trim(image[t.positions[n]].Bytes, "\x00")) == 0 {
			return true
		}
	}
	return false
}

func (t *Twin) accepts(image []reading.Value) bool {
	for n, c := range t.columns {
		value := image[t.positions[n]]
		if value.Null {
			continue
		}
		if !c.Accepts(value.Bytes) || t.Before != nil && !t.Before.Columns[c.before].Accepts(value.Bytes) {
			return false
		}
	}
	return true
}

func (t *Twin) mayRemoveAnother(image []reading.Value) bool {
	return t.removesUnsurely || slices.ContainsFunc(t.confusable, func(c confusable) bool {
		value := image[t.positions[c.compared]]
		return value.Null || c.table.MayBeConfused(c.column, value.Bytes)
	})
}

// confusable is a column in which a replica may overlook a difference between two rows.
type confusable struct {
	table    *stored.Table
	column   int // in that table
	compared int // in Twin.columns
}

// findConfusable looks at the definitions from before and after the stretch, since a replica goes from one to the other.
func (t *Twin) findConfusable() {
	add := func(table *stored.Table, place func(column) int) {
		if table == nil {
			return
		}
		t.removesUnsurely = t.removesUnsurely || !table.RemovesRowsSurely()
		for _, wanted := range table.Confusable() {
			if n := slices.IndexFunc(t.columns, func(c column) bool { return place(c) == wanted }); n >= 0 {
				t.confusable = append(t.confusable, confusable{table, wanted, n})
			}
		}
	}
	add(t.Before, func(c column) int { return c.before })
	add(t.After, func(c column) int { return c.after })
}

// findRiskyChoices serves only to word why a choice is left.
func (r *Result) findRiskyChoices() {
	r.riskyChoices = map[int32]bool{}
	for _, doubt := range r.trial.stretch.Doubts {
		r.eachChoice(doubt, func(e *history.Event, piece reading.Graph, step int32) {
			if r.solution.Outcomes[step] == fit.Pinned && r.trial.hasRiskyRow(e, piece) {
				r.riskyChoices[r.solution.Rejoins[step]] = true
			}
		})
	}
}

func (t *Trial) hasRiskyRow(e *history.Event, piece reading.Graph) bool {
	return slices.ContainsFunc(piece, func(row reading.Row) bool {
		twin := t.twinOf(e, row)
		return twin != nil && twin.Testifies() && twin.locate(&e.Tables[row.Table], e.At) && twin.mayMisapply(e.Images(row))
	})
}
