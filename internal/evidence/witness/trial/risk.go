package trial

import (
	"bytes"
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/evidence/witness/fit"
	"binlogmend/internal/evidence/witness/history"
)

// An equivalent reading may lead a row through a twin that never had it. That is sound only if a replica does with
// the row just what the log says. A claim for which it might not is risky, and is taken only where it is proved.

var risky = history.Because(history.Table, "several readings fit, and a replica might not apply them as logged: "+
	"a look-alike in a table with no primary key, a value that its column cannot hold, 0 for AUTO_INCREMENT, a column on the replica alone, "+
	"partitions or a MEMORY table that may have no room, CSV or ARCHIVE, or FULLTEXT as the first index")

// mayMisapply reports whether that is so for a row. The twin has located its map.
func (t *Twin) mayMisapply(logged *reading.Table, before, after []reading.Value) bool {
	if before == nil {
		return t.wouldNumber(after) || !t.accepts(logged, after)
	}
	return t.removesUnsurely || after != nil && !t.accepts(logged, after)
}

// mayLackRoom reports whether a twin has bounds that another twin of an event has not.
func (t *Trial) mayLackRoom(twin *Twin, e *history.Event) bool {
	return twin.bounds != "" && slices.ContainsFunc(e.Tables, func(table reading.Table) bool {
		other := t.twinAt(table.Name, e.At)
		return other != nil && other.bounds != twin.bounds
	})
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

func (t *Twin) accepts(logged *reading.Table, image []reading.Value) bool {
	for n, c := range t.columns {
		as, value := &logged.Columns[t.positions[n]], image[t.positions[n]]
		if value.Null {
			continue
		}
		if !c.Accepts(as, value.Bytes) || t.Before != nil && !t.Before.Columns[c.before].Accepts(as, value.Bytes) {
			return false
		}
	}
	return true
}

// findRiskyChoices serves only to word why a choice is left.
func (r *Result) findRiskyChoices() {
	r.riskyChoices = map[int32]bool{}
	for step, outcome := range r.solution.Outcomes {
		if outcome == fit.Pinned && r.trial.problem.HasRisky(step) {
			r.riskyChoices[r.solution.Rejoins[step]] = true
		}
	}
}
