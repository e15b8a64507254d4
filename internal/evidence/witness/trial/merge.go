package trial

import (
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/evidence/witness/fit"
	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/mysql/binlog"
)

// A MERGE table has no rows of its own. What is logged for it is counted in its parts: an
// insert in the one that INSERT_METHOD names, and an update or delete in any that has the row.
//
// A replica takes the first row with the right key, in whichever part. So an update or delete is
// given to a MERGE table only if that is proved, and only while the parts are as on the primary.
// And a replica of MariaDB or MySQL 5.7 silently drops the rows of some tables that a statement
// maps before a MERGE table. So those, too, get a row only if that is proved.

// FollowMerge counts the rows of a MERGE table in its parts, and reports whether that can be done: all
// must be twins that have been described, alike on both servers and throughout. Call it before Begin.
func (t *Trial) FollowMerge(name binlog.TableName) bool {
	merge := t.steadyTwin(name, "mrg_myisam")
	if merge == nil || !slices.Equal(merge.Before.Parts, merge.After.Parts) || merge.Before.InsertPart != merge.After.InsertPart {
		return false
	}
	var parts []*Twin
	for _, part := range merge.After.Parts {
		parts = append(parts, t.steadyTwin(part, "myisam"))
	}
	if len(parts) == 0 || slices.Contains(parts, nil) {
		return false
	}
	merge.parts = parts
	for i, part := range parts {
		part.isPart = true
		if merge.After.Parts[i] == merge.After.InsertPart {
			merge.insertPart = part
		}
	}
	return true
}

// steadyTwin gives the twin that had a name, an engine and its columns all through the stretch, or nil.
func (t *Trial) steadyTwin(name binlog.TableName, engine string) *Twin {
	twin := t.twinAt(name, t.stretch.From)
	if twin == nil || twin.Before == nil || twin.After == nil || twin.Before.Engine != engine || twin.After.Engine != engine {
		return nil
	}
	life := twin.Life
	if len(life.Names) > 1 || life.End != life.Start || life.MayBeNew || len(life.Added) > 0 || len(life.Redefined) > 0 {
		return nil
	}
	return twin
}

// shareTrouble lets a MERGE table and its parts testify all, or none.
func (t *Trial) shareTrouble() {
	for spreading := true; spreading; { // a part may be in several
		spreading = false
		for _, merge := range t.Twins {
			family := append([]*Twin{merge}, merge.parts...)
			at := slices.IndexFunc(family, func(twin *Twin) bool { return !twin.Testifies() })
			for _, twin := range family {
				if at >= 0 && twin.Testifies() {
					twin.NoWitness, spreading = family[at].trouble(), true
				}
			}
		}
	}
}

// locateParts is locate for the parts that testify, with a map of their MERGE table.
func (t *Twin) locateParts(logged *reading.Table, at binlog.Position) bool {
	return !slices.ContainsFunc(t.parts, func(part *Twin) bool { return part.Testifies() && !part.locate(logged, at) })
}

func (t *Twin) merges() bool {
	return t != nil && (t.Before != nil && t.Before.Merges() || t.After != nil && t.After.Merges())
}

// mayBeDropped reports whether a row's statement maps a MERGE table after the row's own. With old servers
// that counts only for an insert that the MERGE table can take as well, for the sake of any newer replica.
func (t *Trial) mayBeDropped(e *history.Event, row reading.Row) bool {
	for later := int(row.Table) + 1; t.hasMerge && later < len(e.Tables); later++ {
		merge := t.twinAt(e.Tables[later].Name, e.At)
		if merge.merges() && (!t.OldServers || e.Change == binlog.Insert && merge.insertPart != nil && merge.insertPart == t.twinOf(e, row)) {
			return true
		}
	}
	return false
}

// picksPart reports whether the server chooses the table that a change to this one goes to.
func (t *Twin) picksPart(change binlog.Change) bool {
	return t.parts != nil && (change != binlog.Insert || t.insertPart == nil)
}

// holders is the number of tables that may hold a row which is logged for this one.
func (t *Twin) holders(change binlog.Change) int {
	if t != nil && t.Testifies() && t.picksPart(change) {
		return len(t.parts)
	}
	return 1
}

// holder gives the nth of them.
func (t *Twin) holder(change binlog.Change, n int) *Twin {
	switch {
	case t.picksPart(change):
		return t.parts[n]
	case t.insertPart != nil:
		return t.insertPart
	}
	return t
}

var merged = history.Because(history.Table, "several readings fit, but a MERGE table is involved, with which a replica may find another row than the primary did, or drop one")

// touchesMerge reports whether some reading of a piece changes a part.
func (t *Trial) touchesMerge(e *history.Event, piece reading.Graph) bool {
	return slices.ContainsFunc(piece, func(row reading.Row) bool {
		twin := t.twinOf(e, row)
		return twin != nil && twin.isPart || twin.merges()
	})
}

// findPicks lists the steps at which a replica may have to pick a part.
func (r *Result) findPicks() {
	if !slices.ContainsFunc(r.trial.Twins, func(twin *Twin) bool { return twin.isPart }) {
		return
	}
	for _, e := range r.trial.stretch.Events {
		step := r.trial.firstStep(e)
		for piece := range e.Pieces {
			rows := piece
			if r.solution.Outcomes[step] == fit.Proved { // any other may be left to a rule
				rows = r.appendTaken(nil, e, piece, step)
			}
			if slices.ContainsFunc(rows, func(row reading.Row) bool {
				twin := r.trial.twinOf(e, row)
				return twin != nil && twin.picksPart(e.Change)
			}) {
				r.picks = append(r.picks, step)
			}
			step++
		}
	}
}

// picksMeanwhile reports whether a replica may pick a part after an Equivalent step, before its
// readings meet again. Steps that are part of the same choice do not count: they take no such row.
func (r *Result) picksMeanwhile(step int32) bool {
	rejoin := r.solution.Rejoins[step]
	next, _ := slices.BinarySearch(r.picks, step)
	for ; next < len(r.picks) && r.picks[next] <= rejoin; next++ {
		pick := r.picks[next]
		if r.solution.Outcomes[pick] != fit.Equivalent || r.solution.Rejoins[pick] != rejoin {
			return true
		}
	}
	return false
}
