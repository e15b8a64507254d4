package trial

import (
	"cmp"
	"context"
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/evidence/witness/fit"
	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/evidence/witness/stored"
	"binlogmend/internal/mysql/binlog"
)

// Verdict is what became of one statement in doubt.
type Verdict struct {
	*history.Doubt
	Obstacle   *history.Obstacle // why it is left; nil if it is settled
	Equivalent bool              // other readings fit too, and end in the same tables
	Certain    binlog.Position   // if so, from where the tables are certain
}

// Drift is a finding that the replica's rows and the log do not lead to the primary's.
type Drift struct {
	Tables []binlog.TableName // one of them, at least
	Rows   int                // at least
}

// Result is the end of a Trial.
type Result struct {
	Verdicts []Verdict
	Drift    []Drift

	trial        *Trial
	solution     *fit.Solution
	drifted      map[int32]int  // for a step that nothing fits, its Drift
	reordered    map[int32]bool // by the step at which its readings rejoin: a choice is only about the order of equal rows
	riskyChoices map[int32]bool // by the same step: a pinned choice has a risky row
	picks        []int32        // the steps at which a replica may have to pick a part of a MERGE table
}

// Decide weighs the answers. Only if some readings are equivalent does it ask which tables are parents of a foreign key.
func (t *Trial) Decide(ctx context.Context, parents func() ([]stored.Parent, error)) (*Result, error) {
	t.index, t.sources = index{}, nil
	t.markLookalikes()
	solution, err := t.problem.Solve(ctx)
	if err != nil {
		return nil, err
	}
	if slices.Contains(solution.Outcomes, fit.Equivalent) && slices.ContainsFunc(t.Twins, (*Twin).mayHaveConstraints) {
		found, err := parents()
		if err != nil {
			return nil, err
		}
		if t.noteLeanings(found) {
			solution, err = t.problem.Solve(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	r := &Result{trial: t, solution: solution, Verdicts: make([]Verdict, len(t.stretch.Doubts))}
	r.sumDrift()
	r.findPicks()
	r.findRiskyChoices()
	if r.anyTrouble() != nil || len(t.problem.Leanings) > 0 || slices.Contains(solution.Outcomes, fit.Pinned) {
		r.findReordered()
	}
	for i, doubt := range t.stretch.Doubts {
		r.Verdicts[i] = r.judge(doubt)
	}
	r.keepChoicesWhole()
	return r, nil
}

// outcome is the search's, unless a pin does not matter.
func (r *Result) outcome(step int32) fit.Outcome {
	if r.solution.Outcomes[step] == fit.Pinned && r.reordered[r.solution.Rejoins[step]] {
		return fit.Equivalent
	}
	return r.solution.Outcomes[step]
}

func (r *Result) sumDrift() {
	r.drifted = map[int32]int{}
	for _, group := range r.solution.Drift {
		var tables []binlog.TableName
		for _, number := range group.Tables {
			twin := r.trial.Twins[number]
			tables = append(tables, cmp.Or(twin.Life.End, twin.Name))
		}
		slices.SortFunc(tables, history.CompareNames)
		at := slices.IndexFunc(r.Drift, func(d Drift) bool { return slices.Equal(d.Tables, tables) })
		if at < 0 {
			at, r.Drift = len(r.Drift), append(r.Drift, Drift{Tables: tables})
		}
		r.Drift[at].Rows++
		for _, step := range group.Steps {
			r.drifted[step] = at
		}
	}
}

// eachChoice visits the pieces of a statement that have several readings.
func (r *Result) eachChoice(doubt *history.Doubt, visit func(e *history.Event, piece reading.Graph, step int32)) {
	for _, open := range doubt.Open {
		step := r.trial.firstStep(open)
		for piece := range open.Pieces {
			if len(piece) > 1 {
				visit(open, piece, step)
			}
			step++
		}
	}
}

func (r *Result) judge(doubt *history.Doubt) Verdict {
	v := Verdict{Doubt: doubt, Obstacle: doubt.Obstacle}
	for _, name := range doubt.Tables {
		if twin := r.trial.twinAt(name, doubt.At); twin != nil {
			v.Obstacle = cmp.Or(v.Obstacle, twin.Blocked)
		} else {
			v.Obstacle = history.Because(history.DDL, "%s has rows in the binlog after it was dropped or renamed", name)
		}
	}
	r.eachChoice(doubt, func(e *history.Event, piece reading.Graph, step int32) {
		if v.Obstacle == nil || v.Obstacle == busy {
			v.Obstacle = cmp.Or(r.obstacle(e, piece, step), v.Obstacle)
		}
		if r.outcome(step) == fit.Equivalent {
			v.Equivalent = true
			if certain := r.certainFrom(e, piece, step); certain.Compare(v.Certain) > 0 {
				v.Certain = certain
			}
		}
	})
	return v
}

var (
	busy    = history.Because(history.Busy, "the primary kept changing these rows while they were read")
	tooMany = history.Because(history.Bound, "the search met its bound: too many readings of these rows are open at once")
	widened = history.Because(history.DDL, "the readings differ in rows that cannot be taken for equivalent: they have columns or a unique key that an ALTER TABLE added")
)

func (r *Result) obstacle(e *history.Event, piece reading.Graph, step int32) *history.Obstacle {
	var trouble *history.Obstacle
	for _, row := range piece {
		if twin := r.trial.twinOf(e, row); twin != nil {
			trouble = cmp.Or(twin.NoWitness, trouble, twin.trouble())
		}
	}
	switch r.outcome(step) {
	case fit.Proved:
		return nil
	case fit.Equivalent:
		if r.trial.touchesMerge(e, piece) && r.picksMeanwhile(step) {
			return merged
		}
		if r.reordered[r.solution.Rejoins[step]] {
			return nil
		}
		return r.trial.constraintObstacle(e, piece)
	case fit.Pending:
		return busy
	case fit.Pinned:
		if trouble == nil && (r.trial.touchesMerge(e, piece) || r.trial.mayBeDropped(e, piece[0])) {
			return merged
		}
		if trouble == nil && r.riskyChoices[r.solution.Rejoins[step]] {
			return risky
		}
		return cmp.Or(trouble, r.anyTrouble(), widened)
	case fit.TooMany:
		return tooMany
	}
	return r.Drift[r.drifted[step]].obstacle()
}

func (r *Result) anyTrouble() (trouble *history.Obstacle) {
	for _, twin := range r.trial.Twins {
		trouble = cmp.Or(trouble, twin.trouble())
	}
	return trouble
}

func (d Drift) obstacle() *history.Obstacle {
	names := d.Tables[0].String()
	for _, table := range d.Tables[1:] {
		names += " or " + table.String()
	}
	rows := "rows"
	if d.Rows == 1 {
		rows = "row"
	}
	return history.Because(history.Drift, "%s has drifted in at least %d %s: no reading leads from the replica's rows to the primary's", names, d.Rows, rows)
}

// certainFrom gives the end of the transaction in which the readings of a step meet again.
func (r *Result) certainFrom(e *history.Event, piece reading.Graph, step int32) binlog.Position {
	t := r.trial
	if slices.ContainsFunc(piece, func(row reading.Row) bool { twin := t.twinOf(e, row); return twin == nil || twin.After == nil }) {
		return t.stretch.To
	}
	next, _ := slices.BinarySearch(t.eventSteps, r.solution.Rejoins[step]+1)
	last := t.stretch.Events[next-1]
	return binlog.Position{File: last.At.File, Offset: last.Transaction.End}
}

// keepChoicesWhole leaves each statement that shares a choice among equivalent readings
// with one that is left. Half of one reading and half of another would end in wrong tables.
func (r *Result) keepChoicesWhole() {
	sharers := map[int32][]int{}
	var left []int
	eachShared := func(i int, visit func(choice int32)) {
		r.eachChoice(r.Verdicts[i].Doubt, func(_ *history.Event, _ reading.Graph, step int32) {
			if r.outcome(step) == fit.Equivalent {
				visit(r.solution.Rejoins[step])
			}
		})
	}
	for i := range r.Verdicts {
		eachShared(i, func(choice int32) { sharers[choice] = append(sharers[choice], i) })
		if r.Verdicts[i].Obstacle != nil {
			left = append(left, i)
		}
	}
	for n := 0; n < len(left); n++ {
		eachShared(left[n], func(choice int32) {
			for _, other := range sharers[choice] {
				if r.Verdicts[other].Obstacle == nil {
					r.Verdicts[other].Obstacle, left = r.Verdicts[left[n]].Obstacle, append(left, other)
				}
			}
			delete(sharers, choice)
		})
	}
}

// Decisions gives one for each statement that is settled. The proof says who the witnesses were.
func (r *Result) Decisions(proof string) []reading.Decision {
	decisions := make([]reading.Decision, 0, len(r.Verdicts))
	for _, v := range r.Verdicts {
		if v.Obstacle != nil {
			continue
		}
		d := reading.Decision{Key: v.Key, Kind: reading.ByWitness, Timestamp: v.Timestamp, Tables: v.Mapped, Proof: proof, Choices: slices.Clip(v.Known)}
		if v.Equivalent {
			d.Kind, d.CertainFrom = reading.Equivalent, v.Certain
		}
		for _, e := range v.Open {
			d.Choices = d.Choices.Add(e.At.Offset-v.At.Offset, r.reading(e))
		}
		decisions = append(decisions, d)
	}
	return decisions
}

// reading gives the one that was taken for an event.
func (r *Result) reading(e *history.Event) (path reading.Graph) {
	step := r.trial.firstStep(e)
	for piece := range e.Pieces {
		path = r.appendTaken(path, e, piece, step)
		step++
	}
	return path
}

func (r *Result) appendTaken(path reading.Graph, e *history.Event, piece reading.Graph, step int32) reading.Graph {
	claim := 0
	for _, row := range piece {
		if r.solution.Takes(int(step), claim) {
			path = append(path, row)
		}
		claim += r.trial.twinOf(e, row).holders(e.Change)
	}
	return path
}
