package trial

import (
	"bytes"
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/evidence/witness/fit"
	"binlogmend/internal/evidence/witness/history"
)

// equalRun is the steps of one choice so far, while they are equal rows that follow each other in the binlog.
type equalRun struct {
	event  *history.Event
	row    []byte
	first  int32
	broken bool
}

// findReordered finds the choices that are only about the order of equal rows, as when a
// trigger copies a row to a history table. Every reading gives each table the same
// bytes with nothing in between, so foreign keys and what is not compared have no say.
func (r *Result) findReordered() {
	r.reordered = map[int32]bool{}
	runs := map[int32]*equalRun{}
	for _, doubt := range r.trial.stretch.Doubts {
		clear(runs)
		r.eachChoice(doubt, func(e *history.Event, piece reading.Graph, step int32) {
			outcome, last := r.solution.Outcomes[step], r.solution.Rejoins[step]
			if outcome != fit.Equivalent && outcome != fit.Pinned {
				return
			}
			if _, begun := r.reordered[last]; !begun {
				r.reordered[last] = false
				runs[last] = &equalRun{event: e, row: e.Data[piece[0].Start:piece[0].End], first: step}
			}
			run := runs[last]
			if run == nil { // it began in an earlier statement
				return
			}
			run.broken = run.broken || !run.takes(e, piece) || !r.commutes(e, piece)
			run.event = e
			if step == last && step > run.first && !run.broken {
				r.reordered[last] = r.allShare(run.first, last)
			}
		})
	}
}

func (run *equalRun) takes(e *history.Event, piece reading.Graph) bool {
	follows := e == run.event || e.Adjoins && e.Number == run.event.Number+1 && e.Change == run.event.Change
	differs := func(row reading.Row) bool {
		return !bytes.Equal(e.Data[row.Start:row.End], run.row) || row.Start != piece[0].Start
	}
	return follows && e.Rollback == nil && !slices.ContainsFunc(piece, differs)
}

// allShare reports whether no other step lies among those of a choice.
func (r *Result) allShare(first, last int32) bool {
	return !slices.ContainsFunc(r.solution.Rejoins[first:last], func(rejoin int32) bool { return rejoin != last })
}

// commutes reports whether the primary has counted the rows of all tables of a piece, and none is another's parent.
func (r *Result) commutes(e *history.Event, piece reading.Graph) bool {
	var twins []*Twin
	for _, row := range piece {
		twin := r.trial.twinOf(e, row)
		if twin == nil || !twin.Testifies() || twin.After == nil || twin.merges() {
			return false
		}
		if slices.ContainsFunc(twins, func(other *Twin) bool { return twin.references(other) || other.references(twin) }) {
			return false
		}
		twins = append(twins, twin)
	}
	return true
}
