package stream

import (
	"context"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/rewrite"
)

// Evidence is evidence that also watches one reader's stream, and so learns of DDL without asking.
type Evidence interface {
	rewrite.Evidence
	// Saw is told of each Format_description, and of each Query that neither
	// begins nor ends a transaction, in order. The event is valid during the call.
	Saw(at binlog.Position, e binlog.Event, f *binlog.Format)
}

// Judge is what an Assembler judges with. Only Storage is required.
type Judge struct {
	Storage  *Storage
	Rules    func() *rewrite.Rules // asked once for each batch
	Evidence func(from binlog.Position) Evidence
	Observe  func(*rewrite.Finding)
	MaxHeld  int64 // the memory for a transaction and its repair, if less than the default
}

// batchSize is where a batch is full: small enough to stay in the processor's cache.
const batchSize = 64 << 10

// state is where an Assembler stands in the stream.
type state byte

const (
	between       state = iota // no unit is open
	inPrefix                   // after events that belong to the next statement
	inStatement                // after maps or rows with no BEGIN, as old servers log MyISAM
	inTransaction              // after BEGIN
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

func (s state) after(e binlog.Event, role binlog.Role) state {
	switch {
	case role == binlog.RoleEnd:
		return between
	case s == inTransaction, role == binlog.RoleBegin:
		return inTransaction
	case role == binlog.RolePrefix:
		return max(s, inPrefix)
	case role == binlog.RoleTableMap, role == binlog.RoleOther && s == inStatement,
		role == binlog.RoleRows && len(e) >= binlog.TableHeadSize && !e.EndsStatement():
		return inStatement
	}
	return between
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
