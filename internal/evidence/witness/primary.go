package witness

import (
	"context"
	"errors"
	"slices"
	"time"

	"binlogmend/internal/evidence/witness/ask"
	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/evidence/witness/stored"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
)

// commitTime is allowed for a transaction to become visible after it has been logged.
const commitTime = 200 * time.Millisecond

// askPrimary learns the rows as of the stretch's end, which moves on meanwhile. InnoDB tables are read
// from a snapshot. Others are read as they are, and what changed under that is read again under a short lock.
func (q *inquiry) askPrimary(ctx context.Context) error {
	defer stop.Waiting(ctx, stop.ForWitness, "the primary's rows are being read")()
	var tables []*stored.Table
	for _, twin := range q.testifying() {
		if twin.After != nil && !twin.After.Merges() {
			tables = append(tables, twin.After)
		}
	}
	q.exact, q.tooLong = false, nil
	if err := q.Primary.Open(ctx); err != nil {
		return err
	}
	hasSnapshots := !slices.ContainsFunc(tables, func(t *stored.Table) bool { return !t.Transactional() })
	done := false
	var err error
	if hasSnapshots && (q.looked < 2 || !q.Primary.CanHold()) {
		done, err = q.readSnapshot(ctx)
	}
	if !done && err == nil {
		err = q.readLive(ctx, tables)
	}
	if err != nil {
		return err
	}
	found, err := q.findUnlogged(ctx)
	if found {
		return errNews
	}
	return err
}

// advance extends the stretch and the trial. What the new transactions touch is unknown again.
func (q *inquiry) advance(ctx context.Context, to binlog.Position) error {
	err := q.extend(ctx, to)
	if !q.trial.Extend() {
		q.tracked = q.stretch.Tracked()
		return errNews
	}
	return err
}

func (q *inquiry) advanceToEnd(ctx context.Context) error {
	end, err := q.Primary.End(ctx)
	if err != nil || end == q.stretch.To {
		return err
	}
	q.asked = time.Now()
	return q.advance(ctx, end)
}

// awaitCommits returns when all transactions of the stretch can be seen.
func (q *inquiry) awaitCommits(ctx context.Context) error {
	if time.Since(q.asked) > commitTime {
		if err := q.advanceToEnd(ctx); err != nil {
			return err
		}
	}
	ask.Pause(ctx, commitTime-time.Since(q.asked))
	return ctx.Err()
}

func (q *inquiry) countAfter(ctx context.Context) error {
	for _, question := range q.trial.After() {
		if err := q.Primary.Count(ctx, question); err != nil {
			return err
		}
	}
	return nil
}

func (q *inquiry) readSnapshot(ctx context.Context) (done bool, err error) {
	if !q.Primary.PlacesSnapshots() {
		if err := q.awaitCommits(ctx); err != nil {
			return false, err
		}
	}
	visible := q.stretch.To
	snapshot, err := q.Primary.Snapshot(ctx)
	if snapshot == nil || err != nil {
		return false, err
	}
	if events := q.stretch.Events; len(events) > 0 && events[len(events)-1].At.Compare(snapshot.At) >= 0 {
		return false, q.Primary.Release(ctx) // it was taken while a transaction of the stretch was being committed
	}
	if err := q.advance(ctx, snapshot.At); err != nil {
		return false, err
	}
	if err := errors.Join(q.countAfter(ctx), q.checkNoDDL(ctx)); err != nil {
		return false, err
	}
	q.exact = snapshot.Exact || q.stretch.To == visible
	if !snapshot.Exact {
		q.trial.MayLack(visible)
	}
	return true, q.Primary.Release(ctx)
}

// checkNoDDL looks past the stretch's end, since a snapshot does not hide a later RENAME or TRUNCATE.
func (q *inquiry) checkNoDDL(ctx context.Context) error {
	if err := q.Primary.Open(ctx); err != nil {
		return err
	}
	end, err := q.Primary.End(ctx)
	if err != nil {
		return err
	}
	later := history.New(q.stretch.To, q.stretch.Tracked())
	if err := q.Log.Skim(ctx, later, end); err != nil {
		return err
	}
	if later.Revision > 0 {
		return errNews
	}
	return nil
}

func (q *inquiry) readLive(ctx context.Context, tables []*stored.Table) error {
	const patientHolds = 2
	if err := q.awaitCommits(ctx); err != nil {
		return err
	}
	visible := q.stretch.To
	err := q.countAfter(ctx)
	if errors.Is(err, ask.ErrBusy) {
		q.tooLong, err = err, nil
	}
	if err := errors.Join(err, q.catchUp(ctx)); err != nil || !q.shouldHold() {
		return err
	}

	// A quick hold sees InnoDB as a snapshot does. That does for all rows but those that move between twins.
	if err := q.hold(ctx, q.worthHolding(tables), q.countAtOnce); err != nil {
		return err
	}
	q.trial.MayLack(visible)

	for try := 0; try < patientHolds && q.shouldHold(); try++ {
		ask.Pause(ctx, time.Second) // the writers that have waited go first
		if err := q.advanceToEnd(ctx); err != nil {
			return err
		}
		if err := q.hold(ctx, q.worthHolding(tables), q.countAfterCommits); err != nil {
			return err
		}
	}
	return nil
}

// worthHolding leaves out the InnoDB tables of which all is known.
func (q *inquiry) worthHolding(tables []*stored.Table) []*stored.Table {
	questions := q.trial.After()
	return slices.DeleteFunc(slices.Clone(tables), func(table *stored.Table) bool {
		inQuestion := slices.ContainsFunc(questions, func(open stored.Question) bool { return open.Table == table })
		return table.Transactional() && !inQuestion
	})
}

// counter reads held tables as of a position, or of a later one to which it advances.
type counter func(ctx context.Context, held []*stored.Table, at binlog.Position) error

// hold counts in some tables under a lock, as far as its time allows.
func (q *inquiry) hold(ctx context.Context, tables []*stored.Table, count counter) error {
	if len(tables) == 0 {
		return nil
	}
	err := q.Primary.Hold(ctx, tables, func(ctx context.Context, at binlog.Position) error { return count(ctx, tables, at) })
	if errors.Is(err, ask.ErrBusy) && !errors.Is(err, errNews) {
		return q.catchUp(ctx) // it may have read rows that were committed after the stretch's end
	}
	return err
}

// countAfterCommits gives open transactions a moment to commit, and waits until all that is logged can be seen.
func (q *inquiry) countAfterCommits(ctx context.Context, held []*stored.Table, at binlog.Position) error {
	if !slices.ContainsFunc(held, (*stored.Table).Transactional) {
		return q.countAtOnce(ctx, held, at)
	}
	ask.Pause(ctx, commitTime/2)
	if err := q.advanceToEnd(ctx); err != nil {
		return err
	}
	ask.Pause(ctx, commitTime)
	return q.countAtOnce(ctx, held, q.stretch.To)
}

// countAtOnce fixes the view first, since the lock does not keep InnoDB from committing.
// What was logged between the position and that moment may be in the view, and so is unknown again.
func (q *inquiry) countAtOnce(ctx context.Context, held []*stored.Table, at binlog.Position) error {
	unseen, fixed, err := q.Primary.FixView(ctx)
	if err != nil {
		return err
	}
	if err := q.advance(ctx, at); err != nil {
		return err
	}
	for _, question := range q.trial.After() {
		if !slices.Contains(held, question.Table) {
			continue
		}
		if err := q.Primary.Count(ctx, question); err != nil {
			return err
		}
	}
	switch {
	case fixed:
		return q.advance(ctx, unseen)
	case slices.ContainsFunc(held, (*stored.Table).Transactional):
		return q.advanceToEnd(ctx) // the view dates from some moment of the read
	}
	return nil
}

// shouldHold spares the writers at the first look, if only statements past the goal would gain.
func (q *inquiry) shouldHold() bool {
	if q.tooLong != nil || !q.Primary.CanHold() {
		return false
	}
	if q.looked == 0 {
		return q.trial.Lacks(q.goal)
	}
	return len(q.trial.After()) > 0
}

// catchUp is advanceToEnd after a query that may have failed, as it does on a table that has just been renamed.
func (q *inquiry) catchUp(ctx context.Context) error {
	if err := q.Primary.Open(ctx); err != nil {
		return err
	}
	return q.advanceToEnd(ctx)
}

// explainBusy says what would help the statements that were left for the primary's writes.
func (q *inquiry) explainBusy(f *Findings) {
	var better *history.Obstacle
	for i, v := range f.Verdicts {
		if v.Obstacle == nil || v.Obstacle.Cause != history.Busy {
			continue
		}
		switch grant := q.Primary.Lacks("LOCK TABLES"); {
		case better != nil:
		case q.tooLong != nil:
			better = history.Because(history.Busy, "%v", q.tooLong)
		case grant != "":
			better = history.Because(history.Busy, "%s; to hold its writers for a moment, run there: %s", v.Obstacle.Text, grant)
		default:
			better = v.Obstacle
		}
		f.Verdicts[i].Obstacle = better
	}
}
