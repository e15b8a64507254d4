package trial

import (
	"hash/maphash"
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/evidence/witness/fit"
	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/mysql/binlog"
)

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
		} else if len(group.lagging) > 0 {
			t.keptTails = append(t.keptTails, group.steps)
		}
	}
	t.forgetPartialTails()
}

// forgetPartialTails takes back all answers on a tail once one on its group is gone.
// A lack shows only in all of those together, and only while they come from one view.
func (t *Trial) forgetPartialTails() {
	if len(t.keptTails) == 0 {
		return
	}
	partial := map[fit.CountID]bool{}
	for id, c := range t.problem.Counts {
		if c.After == fit.Unknown {
			partial[t.problem.Group(fit.CountID(id))] = true
		}
	}
	var whole [][]int
	for _, steps := range t.keptTails {
		if group := t.problem.Group(t.problem.Uses(steps[0])[0]); partial[group] {
			t.forget(steps)
		} else {
			whole = append(whole, steps)
		}
	}
	t.keptTails = whole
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
