package stream

import (
	"context"
	"errors"
	"slices"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
	"binlogmend/rewrite"
)

// Evidence is evidence that also watches one reader's stream, and so learns of DDL without asking.
type Evidence interface {
	rewrite.Evidence
	// Saw is told of each Format_description, of the first BEGIN after it, and of each Query
	// that neither begins nor ends a transaction, in order. The event is valid during the call.
	Saw(at binlog.Position, e binlog.Event, f *binlog.Format)
}

// Judge is what a Driver judges with. Only Storage is required.
type Judge struct {
	Storage  *Storage
	Rules    func() *rewrite.Rules // asked once for each batch
	Evidence func(from binlog.Position) Evidence
	// Decisions gives each Driver its own.
	Decisions func() rewrite.Decisions
	Observe   func(*rewrite.Finding)
	// Mapped is told of each Table_map, sound or not, but of a batch's repeats perhaps only of the last.
	// The event is valid during the call, and its header may be that of an earlier one.
	Mapped func(at binlog.Position, tableMap binlog.Event)

	MaxHeld int64 // the most that a batch holds in one piece, if less than the default
	Singly  bool  // each unit is delivered before the next is looked at
	// Patient keeps a transaction when its evidence or its disk fails, and tries
	// again until the context ends. Two patient readers could wait for each other's spills.
	Patient bool
}

// judgeUnit judges the unit that has been read, and adds it to the batch.
func (d *Driver) judgeUnit(ctx context.Context) error {
	d.unit.End = d.offset
	if d.unit.End <= d.from.Offset {
		d.original.discard()
		return nil
	}
	d.findings.observed = 0
	if err := d.mend(ctx); err != nil {
		if err := d.retry(ctx, err, func() error { return d.mend(ctx) }); err != nil {
			return err
		}
	}
	d.original.spill = nil // the batch owns it now
	d.batch.Units = append(d.batch.Units, d.unit)
	d.batch.Next, d.complete = d.position(d.unit.End), len(d.buffer.data)
	return nil
}

// mend gives the unit its original and its repaired events. It can be tried again after an error.
func (d *Driver) mend(ctx context.Context) (err error) {
	u := &d.unit
	if len(d.batch.Units) == 0 && d.judge.Rules != nil {
		d.rewriter.Rules = d.judge.Rules()
	}
	u.original, err = d.original.complete()
	if err != nil {
		return err
	}
	u.repaired = u.original
	if spilled := d.original.spill; spilled != nil {
		u.extras = &extras{original: spilled, repaired: spilled}
	}
	needsRepair := d.suspect || u.Kind == Transaction && d.rewriter.Rules.Touch(d.position(u.Start), u.End)
	if !needsRepair {
		return nil
	}
	if err := d.repair(ctx); err != nil {
		d.repaired.discard()
		return err
	}
	return nil
}

func (d *Driver) repair(ctx context.Context) error {
	u := &d.unit
	d.tx.Start, d.tx.Checksum, d.tx.Unfinished = d.position(u.Start), d.checksum, u.Unfinished
	d.repaired.start(&d.buffer)
	if spilled := d.original.spill; spilled != nil {
		d.tx.Spilled, d.repaired.beside = spilled.reader(), spilled.size
	} else {
		d.tx.Events, d.repaired.beside = d.buffer.data[u.original.from:u.original.to], 0
	}
	d.findings.made = 0
	verdict, err := d.rewriter.Repair(ctx, &d.tx, &d.repaired)
	d.tx.Events, d.tx.Spilled = nil, nil
	if err != nil {
		return err
	}
	if !verdict.Changed || cutShort(&verdict) {
		d.repaired.discard()
	} else if err := d.keepRepair(verdict.Split); err != nil {
		return err
	}
	if u.extras != nil || verdict.Settled || verdict.Skip || len(verdict.Stray) > 0 {
		u.needExtras().verdict = verdict
	}
	return nil
}

// cutShort reports whether the repair ended early, as it does with a refusal that names no tables.
func cutShort(verdict *rewrite.Verdict) bool {
	return slices.ContainsFunc(verdict.Refusals, func(r *rewrite.Refusal) bool { return len(r.Tables) == 0 })
}

func (d *Driver) keepRepair(split bool) (err error) {
	u := &d.unit
	u.repaired, err = d.repaired.complete()
	if err != nil {
		return err
	}
	u.Renumbered, u.Split = true, split
	if u.extras != nil || d.repaired.spill != nil {
		u.needExtras().repaired = d.repaired.spill
		d.repaired.spill = nil
	}
	return nil
}

func (u *Unit) needExtras() *extras {
	if u.extras == nil {
		u.extras = new(extras)
	}
	return u.extras
}

func (d *Driver) observe(f *rewrite.Finding) {
	d.findings.made++
	if d.findings.made > d.findings.observed {
		d.findings.observed = d.findings.made
		d.judge.Observe(f)
	}
}

func (d *Driver) useEvidence(evidence Evidence) {
	if evidence != nil {
		d.evidence, d.rewriter.Evidence = evidence, afterDelivery{d}
	}
}

// afterDelivery asks the evidence once the whole units have been delivered. It
// may take long, and a witness cannot answer before it has applied them.
type afterDelivery struct{ driver *Driver }

// errUndelivered stands in for the error of a delivery, which the rewriter could take for a refusal.
var errUndelivered = errors.New("the units before could not be delivered")

func (a afterDelivery) Narrow(ctx context.Context, statement *rewrite.Statement) error {
	if a.driver.deliverWhole() != nil {
		return errUndelivered
	}
	return a.driver.evidence.Narrow(ctx, statement)
}

// turnAfterDelivery delivers before it waits, so that a replica that takes no data never holds the turn.
type turnAfterDelivery struct {
	rewrite.Decisions
	driver *Driver
}

func (t turnAfterDelivery) Turn(ctx context.Context) (func(), error) {
	if t.driver.deliverWhole() != nil {
		return nil, errUndelivered
	}
	return t.Decisions.Turn(ctx)
}

// retry deals with a step of the open unit that has failed. A patient judge repeats it while that may help.
func (d *Driver) retry(ctx context.Context, failure error, step func() error) error {
	const shortest, longest = 100 * time.Millisecond, 2 * time.Second
	if err := d.deliverWhole(); err != nil {
		return err
	}
	if d.waitsOut(failure) {
		defer stop.Waiting(ctx, stop.CauseOf(failure, stop.ForSchema), failure.Error())()
	}
	for pause := shortest; d.waitsOut(failure); pause = min(2*pause, longest) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return failure
		}
		failure = step()
	}
	if errors.Is(failure, errSpillLimit) {
		return stop.At(d.position(d.unit.Start), stop.SpillLimit, failure.Error())
	}
	return failure
}

func (d *Driver) waitsOut(err error) bool {
	return d.judge.Patient && err != nil && !stop.Is(err) && !errors.Is(err, errSpillLimit) && !NoSpillDir(err)
}
