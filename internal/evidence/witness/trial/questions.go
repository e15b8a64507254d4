package trial

import (
	"binlogmend/internal/evidence/witness/fit"
	"binlogmend/internal/evidence/witness/stored"
	"binlogmend/internal/mysql/binlog"
)

// Before gives the questions for the replica.
func (t *Trial) Before() []stored.Question {
	return append(t.questions(false, func(twin *Twin, _ *fit.Count) bool { return twin.Before != nil }), t.findLookalikes()...)
}

// After gives the questions that the primary has yet to answer, as of the stretch's end.
func (t *Trial) After() []stored.Question {
	return t.questions(true, func(_ *Twin, c *fit.Count) bool { return c.After == fit.Unknown })
}

func (t *Trial) questions(after bool, asked func(*Twin, *fit.Count) bool) (questions []stored.Question) {
	wanted := make([][][]fit.CountID, len(t.Twins)) // by twin and probe
	for i, twin := range t.Twins {
		wanted[i] = make([][]fit.CountID, len(twin.probes))
	}
	for id := range t.problem.Needed() {
		if c := &t.problem.Counts[id]; asked(t.Twins[c.Table], c) {
			list := &wanted[c.Table][t.sources[id].probe]
			*list = append(*list, id)
		}
	}
	for i, twin := range t.Twins {
		for probe, ids := range wanted[i] {
			if len(ids) > 0 {
				questions = append(questions, t.questionOnCounts(twin, probe, ids, after))
			}
		}
	}
	return questions
}

func (t *Trial) questionOnCounts(twin *Twin, probe int, ids []fit.CountID, after bool) stored.Question {
	q := t.question(twin, twin.probes[probe], probe > 0, len(ids), func(n int) source { return t.sources[ids[n]] })
	q.Answer = func(n int, rows int32) { t.problem.Counts[ids[n]].Before = rows }
	if after {
		q.Table = twin.After
		q.Answer = func(n int, rows int32) { t.problem.Counts[ids[n]].After = rows }
		for at, n := range twin.probes[probe] {
			q.Columns[at] = twin.columns[n].after
		}
	}
	return q
}

// question asks the replica for the rows that equal some images in some columns. It lacks its Answer.
func (t *Trial) question(twin *Twin, columns probe, asKey bool, size int, nth func(int) source) stored.Question {
	q := stored.Question{Table: twin.Before, AsKey: asKey, Size: size}
	for _, n := range columns {
		q.Columns = append(q.Columns, twin.columns[n].before)
	}
	q.Record = func(n int) *stored.Record {
		logged, image := t.image(twin, nth(n))
		return t.read(twin, logged, image, columns, asKey)
	}
	return q
}

// Lacks reports whether a statement before some position depends on an answer that the primary has yet to give.
func (t *Trial) Lacks(before binlog.Position) bool {
	matters := map[fit.CountID]bool{}
	for index, first := range t.eventSteps {
		e, step := t.stretch.Events[index], int(first)
		for piece := range e.Pieces {
			if uses := t.problem.Uses(step); len(piece) > 1 && len(uses) > 0 && e.At.Compare(before) < 0 {
				matters[t.problem.Group(uses[0])] = true
			}
			step++
		}
	}
	for id, c := range t.problem.Counts {
		if c.After == fit.Unknown && matters[t.problem.Group(fit.CountID(id))] {
			return true
		}
	}
	return false
}
