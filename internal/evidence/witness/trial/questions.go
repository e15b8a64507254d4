package trial

import (
	"hash/maphash"
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/evidence/witness/fit"
	"binlogmend/internal/evidence/witness/history"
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

// tail is the end of one group, summed up backwards.
type tail struct {
	balance     uint64 // of the images that it adds, less those that it removes, whatever their tables
	transaction *history.Transaction
	blind       bool
	steps       []int

	lagging []*Twin // whose rows are seen only after they are logged
	prompt  bool    // it also has a twin whose rows are seen at once, as in MyISAM
}

// mayHideLack reports whether some reading could fit a view that lacks some of these changes. Beside
// a prompt twin, the changes to two others may cancel out though those to all do not.
func (t *tail) mayHideLack() bool {
	return len(t.lagging) > 0 && (t.blind || t.balance == 0 || t.prompt && len(t.lagging) > 1)
}

// MayLack takes back the answers of a snapshot that may lack the transactions
// from some position on, as far as that could go unnoticed: a transaction is
// logged a moment before it can be seen.
//
// Every reading adds and removes the same images, only in other tables. So a
// snapshot that lacks a group's last transactions fits no reading at all, unless
// what they add and remove cancels out.
func (t *Trial) MayLack(since binlog.Position) {
	tails := map[fit.CountID]*tail{}
	for index, e := range slices.Backward(t.stretch.Events) {
		if e.At.Compare(since) < 0 {
			break
		}
		step := int(t.eventSteps[index])
		for piece := range e.Pieces {
			if uses := t.problem.Uses(step); len(uses) > 0 {
				group := t.problem.Group(uses[0])
				if tails[group] == nil {
					tails[group] = &tail{transaction: e.Transaction}
				}
				t.prepend(tails[group], e, piece, step)
			}
			step++
		}
	}
	for _, group := range tails {
		if group.mayHideLack() {
			t.forget(group.steps)
		}
	}
}

func (t *Trial) prepend(group *tail, e *history.Event, piece reading.Graph, step int) {
	group.blind = group.blind || e.Transaction != group.transaction && group.balance == 0
	group.transaction, group.steps = e.Transaction, append(group.steps, step)
	at := piece[0].Start
	for _, row := range piece {
		twin := t.twinOf(e, row)
		group.blind = group.blind || twin == nil || twin.After == nil || twin.trouble() != nil && twin.trouble().Cause != history.ForeignKey ||
			!twin.Testifies() || len(twin.Life.Added) > 0
		if twin != nil && twin.After != nil && !twin.After.Transactional() {
			group.prompt = true
		} else if !slices.Contains(group.lagging, twin) {
			group.lagging = append(group.lagging, twin)
		}
		if row.Start == at && e.Rollback == nil {
			group.balance, at = group.balance+balance(e, row), row.End
		}
	}
}

func balance(e *history.Event, row reading.Row) uint64 {
	data, split := e.Data[row.Start:row.End], 0
	if before, _ := e.Images(row); before != nil {
		split = (len(before) + 7) / 8
		for i, value := range before {
			if !value.Null {
				split += int(e.Tables[row.Table].Columns[i].Prefix) + len(value.Bytes)
			}
		}
	}
	return imageHash(data[split:]) - imageHash(data[:split])
}

func imageHash(image []byte) uint64 {
	if len(image) == 0 {
		return 0
	}
	return maphash.Bytes(habitSeed, image)
}

func (t *Trial) forget(steps []int) {
	for _, step := range steps {
		for _, id := range t.problem.Uses(step) {
			if c := &t.problem.Counts[id]; c.After >= 0 {
				c.After = fit.Unknown
			}
		}
	}
}
