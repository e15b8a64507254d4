package stream

import (
	"context"
	"errors"
	"slices"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
	"binlogmend/rewrite"
)

// closeUnit judges the unit that has been read, and adds it to the batch.
func (a *Assembler) closeUnit(ctx context.Context) (err error) {
	u := &a.unit
	u.End = a.offset
	if u.End <= a.from.Offset {
		a.original.discard()
		return nil
	}
	if len(a.batch.Units) == 0 && a.judge.Rules != nil {
		a.rewriter.Rules = a.judge.Rules()
	}
	u.original, err = a.original.complete()
	if err != nil {
		return err
	}
	u.repaired = u.original
	if file := a.original.spill; file != nil {
		u.extras = &extras{original: file, repaired: file}
	}
	start := binlog.Position{File: a.batch.File, Offset: u.Start}
	if a.suspect || u.Kind == Transaction && a.rewriter.Rules.Touch(start, u.End) {
		if err := a.repair(ctx, start); err != nil {
			a.repaired.discard()
			return a.holdError(err)
		}
	}
	a.original.spill = nil // the batch owns it now
	a.batch.Units = append(a.batch.Units, *u)
	a.batch.Next, a.complete = binlog.Position{File: a.batch.File, Offset: u.End}, len(a.buffer.data)
	a.full = a.complete >= batchSize || u.extras != nil && (u.extras.original != nil || u.extras.repaired != nil)
	return nil
}

func (a *Assembler) repair(ctx context.Context, start binlog.Position) error {
	u := &a.unit
	a.batch.data = a.buffer.data
	events := a.batch.Original(u)
	a.tx = rewrite.Transaction{Start: start, Events: events.Bytes, Spilled: events.Spilled, Checksum: a.checksum, Unfinished: u.Unfinished}
	a.repaired.start(&a.buffer)
	a.repaired.beside = 0
	if events.Spilled != nil {
		a.repaired.beside = events.Spilled.Size()
	}
	verdict, err := a.rewriter.Repair(ctx, &a.tx, &a.repaired)
	a.tx = (rewrite.Transaction{})
	if err != nil {
		return err
	}
	if u.extras == nil && (verdict.Settled || verdict.Skip || len(verdict.Stray) > 0 || a.repaired.spill != nil) {
		u.extras = new(extras)
	}
	if u.extras != nil {
		u.extras.verdict = verdict
	}
	// A refusal that names no tables has cut the repair short.
	if !verdict.Changed || slices.ContainsFunc(verdict.Refusals, func(r *rewrite.Refusal) bool { return len(r.Tables) == 0 }) {
		a.repaired.discard()
		return nil
	}
	u.repaired, err = a.repaired.complete()
	if err != nil {
		return err
	}
	u.Renumbered, u.Split = true, verdict.Split
	if u.extras != nil {
		u.extras.repaired, a.repaired.spill = a.repaired.spill, nil
	}
	return nil
}

func (a *Assembler) holdError(err error) error {
	if errors.Is(err, errSpillLimit) {
		return stop.At(binlog.Position{File: a.batch.File, Offset: a.unit.Start}, stop.SpillLimit, err.Error())
	}
	return err
}
