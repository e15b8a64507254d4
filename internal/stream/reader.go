package stream

import (
	"context"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
)

// Source opens Readers on one binlog. It is safe for concurrent use.
type Source struct {
	log       primary.Log
	landmarks landmarks
}

// NewSource makes no connection yet.
func NewSource(log primary.Log) *Source { return &Source{log: log} }

// Reader gives the judged transactions of a primary.
type Reader struct {
	source    *Source
	dump      primary.Dump
	at        binlog.Position // of the last event that was taken
	format    *binlog.Format  // of its file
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
func (s *Source) Follow(ctx context.Context, from binlog.Position, serverID uint32, judge Judge) (*Reader, error) {
	dump, err := s.log.Dump(ctx, from, serverID)
	if err != nil {
		return nil, err
	}
	return &Reader{source: s, dump: dump, assembler: NewAssembler(judge, from)}, nil
}

// CatchUp reads from any position to the end of the binlog. If that lies inside
// a transaction, the first unit starts before it: the maps are back there.
func (s *Source) CatchUp(ctx context.Context, from binlog.Position, judge Judge) (*Reader, error) {
	r := &Reader{source: s, assembler: NewAssembler(judge, from)}
	starts := []uint64{from.Offset}
	if from.Offset > binlog.FirstOffset {
		starts = append(starts, s.landmarks.before(from), binlog.FirstOffset)
	}
	for i, start := range starts {
		if i == 1 && start == binlog.FirstOffset {
			continue
		}
		dump, err := s.log.Dump(ctx, binlog.Position{File: from.File, Offset: start}, 0)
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
		e, r.err = r.dump.Next()
		if r.err != nil {
			return false
		}
		if e.Type() == binlog.FormatEvent {
			e = r.dump.Format().Event
		}
		r.pending = append(r.pending, readAhead{e, r.dump.At(), r.dump.Format()})
		if len(r.pending) > 1 {
			role := e.Role(r.dump.Format().Checksum)
			return role == binlog.RoleBegin || role == binlog.RoleFile ||
				e.Type() == binlog.GTIDEvent || e.Type() == binlog.AnonymousGTIDEvent
		}
	}
}

// Next waits for a batch, which is valid until the next call. The first has the
// file's format and may have no unit. A transaction that the stream leaves
// incomplete is dropped. Errors are those of Dump.Next, a *stop.Error, or passing.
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
			r.err, r.pending = err, nil
			if !a.Ready() {
				return nil, err
			}
		}
		if newFile || err != nil {
			break
		}
	}
	r.source.landmarks.note(a.Batch())
	return a.Batch(), nil
}

func (r *Reader) event(wait bool) (binlog.Event, error) {
	if len(r.pending) > 0 {
		next := r.pending[0]
		r.pending, r.at, r.format = r.pending[1:], next.at, next.format
		return next.event, nil
	}
	if r.err != nil {
		return nil, r.err
	}
	read := r.dump.Arrived
	if wait {
		read = r.dump.Next
	}
	e, err := read()
	r.at, r.format = r.dump.At(), r.dump.Format()
	return e, err
}

func (r *Reader) putBack(e binlog.Event) {
	r.pending = append([]readAhead{{e, r.at, r.format}}, r.pending...)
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
	a, format := r.assembler, r.format
	if err := a.EndFile(ctx); err != nil || a.Ready() {
		r.putBack(format.Event)
		return err
	}
	a.BeginFile(r.at, format)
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
