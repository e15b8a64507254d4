package stream

import (
	"context"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
	"binlogmend/rewrite"
)

// batchSize is where a batch is full. Each batch wakes its readers, so larger is faster, while it and one more unit fit 128 KiB.
const batchSize = 112 << 10

// state is where a Driver stands in the stream.
type state byte

const (
	between       state = iota // no unit is open
	inPrefix                   // after events that belong to the next statement
	inStatement                // after maps or rows with no BEGIN, as old servers log MyISAM
	inTransaction              // after BEGIN
)

func (s state) after(e binlog.Event, role binlog.Role) state {
	switch {
	case role == binlog.RoleEnd:
		return between
	case s == inTransaction, role == binlog.RoleBegin:
		return inTransaction
	case role == binlog.RolePrefix:
		return max(s, inPrefix)
	case role == binlog.RoleTableMap, role == binlog.RoleOther && s == inStatement:
		return inStatement
	case role == binlog.RoleRows && len(e) >= binlog.TableHeadSize && !e.EndsStatement():
		return inStatement
	}
	return between
}

// cutShortBy reports whether such an event cannot belong to the open unit, which a crash must have ended.
func (s state) cutShortBy(role binlog.Role) bool {
	return s != between && (role == binlog.RoleFile || role == binlog.RoleBegin && s != inPrefix)
}

// Driver groups events into units, judges each, and delivers them in batches: when
// a batch is full, on Flush, and before anything that may take long, such as asking
// the evidence. Give it a whole dump with Read, or call Begin and then Add for each
// event. After an error, only Flush and Close may be called.
type Driver struct {
	judge   Judge
	from    binlog.Position
	deliver func(*Batch) error
	refused error // what deliver gave

	batch    Batch
	buffer   buffer
	complete int // bytes of the buffer that belong to whole units
	checksum bool
	offset   uint64 // of the next event

	state              state
	unit               Unit
	screen             rewrite.Screen
	suspect            bool // the screen has not passed the open unit
	original, repaired holder

	recentMaps [16]recentMap
	evidence   Evidence
	sawBegin   bool // the evidence has been shown one of this file
	rewriter   rewrite.Rewriter
	tx         rewrite.Transaction
	findings   struct{ made, observed int } // of the open unit, so that a second repair tells none twice
}

// NewDriver makes a Driver that drops, unjudged, the units of from's file that end at or
// before it. A batch is valid while deliver runs, and an error of deliver ends the stream.
func NewDriver(judge Judge, from binlog.Position, deliver func(*Batch) error) *Driver {
	d := &Driver{judge: judge, from: from, deliver: deliver, buffer: buffer{storage: judge.Storage, limit: maxMemory}}
	if judge.MaxHeld > 0 {
		d.buffer.limit = int(min(max(judge.MaxHeld, freeMemory), maxMemory))
	}
	if judge.Observe != nil {
		d.rewriter.Observe = d.observe
	}
	if judge.Decisions != nil {
		d.rewriter.Decisions = turnAfterDelivery{judge.Decisions(), d}
	}
	d.batch.Next = from
	return d
}

// Read takes a dump's events until it fails or ends with io.EOF, and delivers
// whenever no more have arrived. Each Format_description is followed by a batch,
// even one with no unit. A unit that the dump leaves open stays open.
func (d *Driver) Read(ctx context.Context, dump primary.Dump) error {
	bulk, _ := dump.(bulkDump)
	for {
		if bulk != nil {
			if err := d.addInBulk(ctx, bulk); err != nil {
				return d.flushBefore(err)
			}
		}
		e, err := dump.Arrived()
		if e == nil && err == nil {
			if err := d.Flush(); err != nil {
				return err
			}
			e, err = dump.Next()
		}
		if err == nil {
			err = d.take(ctx, e, dump)
		}
		if err != nil {
			return d.flushBefore(err)
		}
	}
}

// flushBefore delivers the units that precede a failure.
func (d *Driver) flushBefore(failure error) error {
	if err := d.Flush(); err != nil {
		return err
	}
	return failure
}

// take is given the dump's latest event.
func (d *Driver) take(ctx context.Context, e binlog.Event, dump primary.Dump) error {
	if e.Type() == binlog.FormatEvent {
		return d.openFile(ctx, dump.At(), dump.Format())
	}
	return d.Add(ctx, e)
}

func (d *Driver) openFile(ctx context.Context, at binlog.Position, format *binlog.Format) error {
	if err := d.Begin(ctx, at, format); err != nil {
		return err
	}
	if format.Event.LogPos() != 0 { // or else it is repeated, and takes no room
		if err := d.Add(ctx, format.Event); err != nil {
			return err
		}
	}
	return d.deliverBatch()
}

// Begin says where the next event stands and in which format. It ends the file before.
func (d *Driver) Begin(ctx context.Context, at binlog.Position, format *binlog.Format) error {
	if err := d.EndFile(ctx); err != nil {
		return err
	}
	if d.batch.Format == nil && d.judge.Evidence != nil {
		d.useEvidence(d.judge.Evidence(at))
	}
	d.batch.File, d.batch.Format, d.offset, d.checksum = at.File, format, at.Offset, format.Checksum
	if at.File != d.from.File {
		d.from, d.batch.Next = at, at
	}
	if d.evidence != nil {
		d.evidence.Saw(at, format.Event, format)
		d.sawBegin = false
	}
	return nil
}

// Add takes the next event, which has passed Check.
func (d *Driver) Add(ctx context.Context, e binlog.Event) error {
	role := e.Role(d.checksum)
	if d.state.cutShortBy(role) {
		if err := d.EndFile(ctx); err != nil {
			return err
		}
	}
	if d.state == between {
		d.openUnit(e)
	}
	if err := d.hold(ctx, e); err != nil {
		return err
	}
	d.unit.Timestamp = e.Timestamp()
	if e.ServerID() != d.unit.ServerID {
		d.unit.ServerID = 0
	}
	d.suspect = d.suspect || !d.screen.Pass(e, role)
	if role != binlog.RoleRows {
		d.show(e, role)
	}
	d.offset += uint64(len(e))
	d.state = d.state.after(e, role)
	if d.state != between {
		return nil
	}
	if role == binlog.RoleFile {
		return d.closeFileUnit(ctx, e)
	}
	return d.closeUnit(ctx)
}

// hold adds events to the open unit.
func (d *Driver) hold(ctx context.Context, events []byte) error {
	if _, err := d.original.Write(events); err != nil {
		return d.retry(ctx, err, func() error { _, err := d.original.Write(events); return err })
	}
	return nil
}

// show tells those who watch the stream of the events that they want.
func (d *Driver) show(e binlog.Event, role binlog.Role) {
	switch {
	case role == binlog.RoleTableMap:
		d.showMap(e, d.offset)
	case d.evidence == nil:
	case role == binlog.RoleQuery, role == binlog.RoleBegin && !d.sawBegin:
		d.sawBegin = d.sawBegin || role == binlog.RoleBegin
		d.evidence.Saw(d.position(d.offset), e, d.batch.Format)
	}
}

func (d *Driver) position(offset uint64) binlog.Position {
	return binlog.Position{File: d.batch.File, Offset: offset}
}

func (d *Driver) openUnit(first binlog.Event) {
	d.unit = Unit{Start: d.offset, ServerID: first.ServerID()}
	d.original.start(&d.buffer)
	d.screen.Reset()
	d.suspect = false
}

func (d *Driver) closeUnit(ctx context.Context) error {
	if err := d.judgeUnit(ctx); err != nil {
		return err
	}
	if d.complete >= batchSize || d.unit.spills() || d.judge.Singly {
		return d.Flush()
	}
	return nil
}

func (d *Driver) closeFileUnit(ctx context.Context, e binlog.Event) error {
	if e.Type() == binlog.FormatEvent {
		d.unit.Kind = FileStart
		return d.judgeUnit(ctx)
	}
	d.unit.Kind = FileEnd
	if err := d.judgeUnit(ctx); err != nil {
		return err
	}
	if next, err := binlog.ParseRotate(e, d.checksum); e.Type() == binlog.RotateEvent && err == nil {
		d.batch.Next = next
	}
	return d.Flush()
}

// EndFile delivers all that is left. An open unit was cut short by a crash, and is never joined to the next.
func (d *Driver) EndFile(ctx context.Context) error {
	if d.state != between {
		d.unit.Unfinished = d.state != inPrefix
		d.state = between
		if err := d.judgeUnit(ctx); err != nil {
			return err
		}
	}
	return d.Flush()
}

// Open gives the start of the unit that is being read, if there is one.
func (d *Driver) Open() (start binlog.Position, open bool) {
	return d.position(d.unit.Start), d.state != between
}

// Flush delivers the whole units so far, if there are any, and keeps the open one.
func (d *Driver) Flush() error {
	err := d.deliverWhole()
	if d.complete > 0 {
		d.buffer.drop(d.complete)
		d.original.from, d.complete, d.batch.base = 0, 0, 0
	}
	return err
}

// deliverWhole is Flush for the middle of a repair: it moves nothing in the buffer.
func (d *Driver) deliverWhole() error {
	d.showRepeats()
	if len(d.batch.Units) == 0 {
		return d.refused
	}
	return d.deliverBatch()
}

func (d *Driver) deliverBatch() error {
	if d.refused == nil {
		d.batch.data = d.buffer.data[d.batch.base:d.complete]
		d.refused = d.deliver(&d.batch)
	}
	d.clearBatch()
	return d.refused
}

func (d *Driver) clearBatch() {
	d.batch.Release()
	d.batch.Units, d.batch.data, d.batch.base = d.batch.Units[:0], nil, uint32(d.complete)
}

// Close drops what has not been delivered, and gives back all memory and spills.
func (d *Driver) Close() {
	d.clearBatch()
	d.original.spill.release()
	d.original.spill = nil
	d.buffer.free()
}
