package trial

import (
	"maps"
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/evidence/witness/stored"
)

// In a table with no primary key, a 5.1 replica that is to remove one row may remove a look-alike.
// Where the stretch removes a row that may have one, every change to either is risky: a reading
// that only brings the look-alike in a little early is enough. So is one that lets it stay a
// little longer, by changing another twin instead. No reading of the look-alike's changes is safe, then.

// confusable is a column in which a replica may overlook a difference between two rows.
type confusable struct {
	table    *stored.Table
	column   int // in that table
	compared int // in Twin.columns
}

// lookalikes are the rows of a twin that differ only in its confusable columns, from one that may be removed.
type lookalikes struct {
	removed source
	exact   stored.Fingerprint // of that row
	several bool               // the stretch has another, or nobody can be asked
	// removesSeveral says that the stretch may remove another than that row.
	removesSeveral bool

	before, exactBefore int32 // how many of them the replica has, and how many equal to that row
}

func (l *lookalikes) isRisky() bool { return l != nil && (l.several || l.before != l.exactBefore) }

// findConfusable looks at the definitions from before and after the stretch, since a replica goes from one to the other.
func (t *Twin) findConfusable() {
	byKey := false
	add := func(table *stored.Table, place func(column) int) {
		for _, wanted := range table.Confusable() {
			if n := slices.IndexFunc(t.columns, func(c column) bool { return place(c) == wanted }); n >= 0 {
				t.confusable, byKey = append(t.confusable, confusable{table, wanted, n}), byKey || table.HasUniqueKey()
			}
		}
	}
	if t.Before != nil {
		add(t.Before, func(c column) int { return c.before })
	}
	if t.After != nil {
		add(t.After, func(c column) int { return c.after })
	}
	for n := range t.columns {
		if !byKey && !slices.ContainsFunc(t.confusable, func(c confusable) bool { return c.compared == n }) {
			t.distinct = append(t.distinct, n)
		}
	}
}

func (t *Twin) mayBeConfused(logged *reading.Table, image []reading.Value) bool {
	return image != nil && slices.ContainsFunc(t.confusable, func(c confusable) bool {
		at := t.positions[c.compared]
		return image[at].Null || c.table.MayBeConfused(c.column, &logged.Columns[at], image[at].Bytes)
	})
}

// sighting is an image that may be confused, as one claim reads it.
type sighting struct {
	source
	twin        *Twin
	step, claim int
}

func (t *Trial) eachConfusable(yield func(sighting) bool) {
	if !slices.ContainsFunc(t.Twins, func(twin *Twin) bool { return twin.confusable != nil }) {
		return
	}
	for index, first := range t.eventSteps {
		e, at := t.stretch.Events[index], sighting{source: source{event: int32(index)}, step: int(first)}
		for piece := range e.Pieces {
			at.claim = 0
			for _, row := range piece {
				at.twin = t.twinOf(e, row)
				if at.twin != nil && at.twin.confusable != nil && !t.yieldConfusable(at, yield) {
					return
				}
				at.row, at.claim = at.row+1, at.claim+at.twin.holders(e.Change)
			}
			at.step++
		}
	}
}

func (t *Trial) yieldConfusable(at sighting, yield func(sighting) bool) bool {
	for _, after := range []bool{false, true} {
		at.after = after
		if at.twin.Testifies() && at.twin.mayBeConfused(t.image(at.twin, at.source)) && !yield(at) {
			return false
		}
	}
	return true
}

func (t *Trial) fingerprint(at sighting, columns probe) stored.Fingerprint {
	logged, image := t.image(at.twin, at.source)
	return t.read(at.twin, logged, image, columns, false).Fingerprint()
}

// findLookalikes gives the questions by which the replica shows whether it holds any.
func (t *Trial) findLookalikes() (questions []stored.Question) {
	for _, twin := range t.Twins {
		twin.lookalikes = map[stored.Fingerprint]*lookalikes{}
	}
	for at := range t.eachConfusable {
		if !at.after {
			at.twin.lookalikes[t.fingerprint(at, at.twin.distinct)] = &lookalikes{
				removed: at.source, exact: t.fingerprint(at, at.twin.probes[0]), several: at.twin.distinct == nil,
			}
		}
	}
	for at := range t.eachConfusable {
		if l := at.twin.lookalikes[t.fingerprint(at, at.twin.distinct)]; l != nil && l.exact != t.fingerprint(at, at.twin.probes[0]) {
			l.several, l.removesSeveral = true, l.removesSeveral || !at.after
		}
	}
	for _, twin := range t.Twins {
		open := slices.DeleteFunc(slices.Collect(maps.Values(twin.lookalikes)), func(l *lookalikes) bool { return l.several })
		if twin.Before == nil || len(open) == 0 {
			continue
		}
		removed := func(n int) source { return open[n].removed }
		alike, equal := t.question(twin, twin.distinct, false, len(open), removed), t.question(twin, twin.probes[0], false, len(open), removed)
		alike.Answer = func(n int, rows int32) { open[n].before = rows }
		equal.Answer = func(n int, rows int32) { open[n].exactBefore = rows }
		questions = append(questions, alike, equal)
	}
	return questions
}

// markLookalikes needs the replica's answers.
func (t *Trial) markLookalikes() {
	for at := range t.eachConfusable {
		l := at.twin.lookalikes[t.fingerprint(at, at.twin.distinct)]
		if !l.isRisky() {
			continue
		}
		inTheWay := l.removesSeveral || l.exact != t.fingerprint(at, at.twin.probes[0]) // of a row that is removed
		t.problem.MarkRisky(at.step, at.claim, at.twin.holders(t.stretch.Events[at.event].Change), inTheWay)
	}
}
