package stream

import (
	"context"
	"errors"
	"slices"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
	"binlogmend/rewrite"
)

// Assembler groups events into units and judges each. Its user calls BeginFile,
// then Add for each event, and takes the Batch when it is Full or sooner.
type Assembler struct {
	judge    Judge
	from     binlog.Position
	evidence Evidence
	rewriter rewrite.Rewriter
	tx       rewrite.Transaction

	batch    Batch
	buffer   buffer
	complete int // bytes of the buffer that belong to whole units
	full     bool
	checksum bool
	offset   uint64 // of the next event

	state              state
	unit               Unit
	screen             rewrite.Screen
	suspect            bool
	original, repaired holder
}

// NewAssembler makes an Assembler that drops, unjudged, the units of from's file that end at or before it.
func NewAssembler(judge Judge, from binlog.Position) *Assembler {
	a := &Assembler{judge: judge, from: from, buffer: buffer{storage: judge.Storage, limit: maxMemory}}
	if judge.MaxHeld > 0 {
		a.buffer.limit = int(min(max(judge.MaxHeld, freeMemory), maxMemory))
	}
	a.rewriter.Observe = judge.Observe
	if judge.Decisions != nil {
		a.rewriter.Decisions = judge.Decisions()
	}
	a.batch.Next = from
	return a
}

// BeginFile says where the next event stands and in which format. The batch must be empty and no unit open.
func (a *Assembler) BeginFile(at binlog.Position, format *binlog.Format) {
	if a.batch.Format == nil && a.judge.Evidence != nil {
		a.evidence = a.judge.Evidence(at)
		if a.evidence != nil {
			a.rewriter.Evidence = a.evidence
		}
	}
	a.batch.File, a.batch.Format, a.offset, a.checksum = at.File, format, at.Offset, format.Checksum
	if at.File != a.from.File {
		a.from, a.batch.Next = at, at
	}
	if a.evidence != nil {
		a.evidence.Saw(at, format.Event, format)
	}
}

// Add takes the next event, which has passed Check. It may not be called while
// the batch is Full. If the event ends an unfinished unit that fills the batch,
// it is not taken, and must be added again after Clear.
func (a *Assembler) Add(ctx context.Context, e binlog.Event) (taken bool, err error) {
	role := e.Role(a.checksum)
	if a.state != between && (role == binlog.RoleFile || role == binlog.RoleBegin && a.state != inPrefix) {
		if err := a.EndFile(ctx); err != nil || a.full {
			return false, err
		}
	}
	if a.state == between {
		a.unit = Unit{Start: a.offset, ServerID: e.ServerID()}
		a.original.start(&a.buffer)
		a.screen.Reset()
		a.suspect = false
	}
	if _, err := a.original.Write(e); err != nil {
		return false, a.holdError(err)
	}
	a.unit.Timestamp = e.Timestamp()
	if e.ServerID() != a.unit.ServerID {
		a.unit.ServerID = 0
	}
	a.suspect = a.suspect || !a.screen.Pass(e, role)
	if role == binlog.RoleQuery && a.evidence != nil {
		a.evidence.Saw(binlog.Position{File: a.batch.File, Offset: a.offset}, e, a.batch.Format)
	}
	a.offset += uint64(len(e))
	a.state = a.state.after(e, role)
	if a.state != between {
		return true, nil
	}
	if role == binlog.RoleFile {
		return true, a.closeFileUnit(ctx, e)
	}
	return true, a.closeUnit(ctx)
}

// EndFile closes the open unit, if any. It was cut short by a crash, and is never joined to the next.
func (a *Assembler) EndFile(ctx context.Context) error {
	if a.state == between {
		return nil
	}
	a.unit.Unfinished, a.state = a.state != inPrefix, between
	return a.closeUnit(ctx)
}

func (a *Assembler) closeFileUnit(ctx context.Context, e binlog.Event) error {
	a.unit.Kind = FileEnd
	if e.Type() == binlog.FormatEvent {
		a.unit.Kind = FileStart
	}
	err := a.closeUnit(ctx)
	if e.Type() == binlog.RotateEvent && err == nil {
		if next, err := binlog.ParseRotate(e, a.checksum); err == nil {
			a.batch.Next, a.full = next, true
		}
	}
	return err
}

// Open gives the start of the unit that is being read, if there is one.
func (a *Assembler) Open() (start binlog.Position, open bool) {
	return binlog.Position{File: a.batch.File, Offset: a.unit.Start}, a.state != between
}

// Ready reports whether the batch has a unit.
func (a *Assembler) Ready() bool { return len(a.batch.Units) > 0 }

// Full reports whether the batch must be taken before the next Add.
func (a *Assembler) Full() bool { return a.full }

// Batch gives the whole units so far. It is valid until Clear.
func (a *Assembler) Batch() *Batch {
	a.batch.data = a.buffer.data[:a.complete]
	return &a.batch
}

// Clear empties the batch, and keeps the open unit.
func (a *Assembler) Clear() {
	a.batch.Release()
	a.batch.Units, a.batch.data, a.full = a.batch.Units[:0], nil, false
	a.buffer.drop(a.complete)
	a.original.from, a.complete = 0, 0
}

// Close gives back all memory and spill files.
func (a *Assembler) Close() {
	a.Clear()
	a.original.spill.release()
	a.original.spill = nil
	a.buffer.free()
}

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
