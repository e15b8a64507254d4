package stream

import (
	"context"
	"errors"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
)

// Reader gives the judged transactions of a primary.
type Reader struct {
	dump      *Dump
	assembler *Assembler
	pending   []readAhead // read from the dump, and not yet added
	err       error       // to return after the batch before it
}

type readAhead struct {
	event  binlog.Event
	at     binlog.Position
	format *binlog.Format
}

// Follow reads from a position between transactions, and waits for more.
func (p *Primary) Follow(ctx context.Context, from binlog.Position, serverID uint32, judge Judge) (*Reader, error) {
	dump, err := p.Dump(ctx, from, serverID)
	if err != nil {
		return nil, err
	}
	return &Reader{dump: dump, assembler: NewAssembler(judge, from)}, nil
}

// CatchUp reads from any position to the end of the binlog. If that lies inside
// a transaction, the first unit starts before it: the maps are back there.
func (p *Primary) CatchUp(ctx context.Context, from binlog.Position, judge Judge) (*Reader, error) {
	r := &Reader{assembler: NewAssembler(judge, from)}
	starts := []uint64{from.Offset}
	if from.Offset > binlog.FirstOffset {
		starts = append(starts, p.landmarks.before(from), binlog.FirstOffset)
	}
	for i, start := range starts {
		if i == 1 && start == binlog.FirstOffset {
			continue
		}
		dump, err := p.Dump(ctx, binlog.Position{File: from.File, Offset: start}, 0)
		if err != nil {
			return nil, err
		}
		r.dump, r.pending, r.err = dump, nil, nil
		// An error at the position asked for is the answer; at a landmark, it shows a replaced file.
		if start <= binlog.FirstOffset || r.startsBetweenTransactions() || r.err != nil && i == 0 {
			break
		}
		dump.Close()
	}
	return r, nil
}

// startsBetweenTransactions reads ahead to the first event after the opening Format_description.
func (r *Reader) startsBetweenTransactions() bool {
	for {
		var e binlog.Event
		if e, r.err = r.dump.Next(); r.err != nil {
			return false
		}
		if e.Type() == binlog.FormatEvent {
			e = r.dump.Format.Event
		}
		r.pending = append(r.pending, readAhead{e, r.dump.At, r.dump.Format})
		if len(r.pending) > 1 {
			role := e.Role(r.dump.Format.Checksum)
			return role == binlog.RoleBegin || role == binlog.RoleFile ||
				e.Type() == binlog.GTIDEvent || e.Type() == binlog.AnonymousGTIDEvent
		}
	}
}

// Next waits for a batch, which is valid until the next call. The first has the
// file's format and may have no unit. A transaction that the stream leaves
// incomplete is dropped. Errors are those of Dump.Next, a *Stop, or passing.
func (r *Reader) Next(ctx context.Context) (*Batch, error) {
	a := r.assembler
	a.Clear()
	for !a.Full() {
		e, err := r.event(!a.Ready())
		if e == nil && err == nil {
			break
		}
		newFile := err == nil && e.Type() == binlog.FormatEvent
		if newFile {
			err = r.changeFile(ctx)
		} else if err == nil {
			err = r.add(ctx, e)
		}
		if err != nil {
			if r.err, r.pending = err, nil; !a.Ready() {
				return nil, err
			}
		}
		if newFile || err != nil {
			break
		}
	}
	r.dump.primary.landmarks.note(a.Batch())
	return a.Batch(), nil
}

func (r *Reader) event(wait bool) (binlog.Event, error) {
	if len(r.pending) > 0 {
		next := r.pending[0]
		r.pending, r.dump.At, r.dump.Format = r.pending[1:], next.at, next.format
		return next.event, nil
	}
	if r.err != nil {
		return nil, r.err
	}
	return r.dump.read(wait)
}

func (r *Reader) putBack(e binlog.Event) {
	r.pending = append([]readAhead{{e, r.dump.At, r.dump.Format}}, r.pending...)
}

func (r *Reader) add(ctx context.Context, e binlog.Event) error {
	taken, err := r.assembler.Add(ctx, e)
	if !taken {
		r.putBack(e)
	}
	return err
}

// changeFile takes a Format_description, once the units of the file before have been handed out.
func (r *Reader) changeFile(ctx context.Context) error {
	a, format := r.assembler, r.dump.Format
	if err := a.EndFile(ctx); err != nil || a.Ready() {
		r.putBack(format.Event)
		return err
	}
	a.BeginFile(r.dump.At, format)
	if format.Event.LogPos() == 0 {
		return nil
	}
	return r.add(ctx, format.Event)
}

// Close ends the dump and frees the last batch.
func (r *Reader) Close() {
	r.assembler.Close()
	r.dump.Close()
}

// Lasting reports whether reading again would end in the same error: a Stop, or the primary's own 1236.
func Lasting(err error) bool {
	_, stop := errors.AsType[*Stop](err)
	return stop || wire.Code(err) == mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG
}
