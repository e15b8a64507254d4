package stream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
	"binlogmend/internal/stop"
)

// ErrEndOfCopy is the io.EOF of a copy of the binlog whose primary is away. There
// may be more, and the copy may end inside a transaction.
var ErrEndOfCopy = fmt.Errorf("the primary is away, and the archive has no more: %w", io.EOF)

// ErrPastCopy is for a replica that has read further than such a copy reaches.
var ErrPastCopy = &stop.Transient{Cause: stop.ForPrimary, Err: errors.New("the primary is away, and the replica has read more than the archive holds")}

// Source opens Readers on one binlog. It is safe for concurrent use.
type Source struct {
	log       primary.Log
	landmarks landmarks
}

// NewSource makes no connection yet.
func NewSource(log primary.Log) *Source { return &Source{log: log} }

// Follow reads from a position between transactions. With a server id other than 0, it waits for more.
func (s *Source) Follow(ctx context.Context, from binlog.Position, serverID uint32, judge Judge) (*Reader, error) {
	dump, err := s.log.Dump(ctx, from, serverID)
	if err != nil {
		return nil, err
	}
	return s.newReader(ctx, &peekedDump{Dump: dump}, from, judge), nil
}

// CatchUp reads from any position to the end of the binlog. If that lies inside
// a transaction, the first unit starts before it: the maps are back there.
func (s *Source) CatchUp(ctx context.Context, from binlog.Position, judge Judge) (*Reader, error) {
	dump, err := s.lookBack(ctx, from)
	if err != nil {
		return nil, err
	}
	return s.newReader(ctx, dump, from, judge), nil
}

// lookBack opens a dump between transactions: at the position, at a landmark before it, or at the file's start.
func (s *Source) lookBack(ctx context.Context, from binlog.Position) (*peekedDump, error) {
	dump, err := s.peek(ctx, from)
	if err != nil || dump.between {
		return dump, err
	}
	if dump.err != nil && !errors.Is(dump.err, ErrEndOfCopy) { // an error at the position asked for is the answer
		return dump, nil
	}
	dump.Close()
	dump, err = s.peek(ctx, binlog.Position{File: from.File, Offset: s.landmarks.before(from)})
	if err != nil || dump.between { // an error at a landmark shows only that the file was replaced
		return dump, err
	}
	dump.Close()
	return s.peek(ctx, binlog.Position{File: from.File, Offset: binlog.FirstOffset})
}

// peekedDump is a dump whose opening may have been read already.
type peekedDump struct {
	primary.Dump
	between bool // it starts between transactions

	at     binlog.Position
	format *binlog.Format // that it opened with
	first  binlog.Event   // the dump's latest event
	err    error          // which came in place of either
}

func (s *Source) peek(ctx context.Context, from binlog.Position) (*peekedDump, error) {
	dump, err := s.log.Dump(ctx, from, 0)
	if err != nil {
		return nil, err
	}
	p := &peekedDump{Dump: dump, between: from.Offset <= binlog.FirstOffset}
	if p.between {
		return p, nil
	}
	_, p.err = dump.Next()
	if p.err != nil {
		return p, nil
	}
	p.at, p.format = dump.At(), dump.Format()
	p.first, p.err = dump.Next()
	p.between = p.err == nil && startsUnit(p.first, dump.Format().Checksum)
	return p, nil
}

// startsUnit reports whether an event is sure to be the first of its unit.
func startsUnit(e binlog.Event, checksum bool) bool {
	role := e.Role(checksum)
	return role == binlog.RoleBegin || role == binlog.RoleFile || e.Type() == binlog.GTIDEvent || e.Type() == binlog.AnonymousGTIDEvent
}

// drive gives a Driver what has been read, and then the rest.
func (p *peekedDump) drive(ctx context.Context, d *Driver) error {
	if p.format != nil {
		if err := d.openFile(ctx, p.at, p.format); err != nil {
			return err
		}
	}
	if p.err != nil {
		return p.err
	}
	if p.first != nil {
		if err := d.take(ctx, p.first, p.Dump); err != nil {
			return d.flushBefore(err)
		}
	}
	return d.Read(ctx, p.Dump)
}

// Reader gives the judged transactions of a primary, until the context that it was opened with ends.
type Reader struct {
	source *Source
	dump   primary.Dump
	next   func() (*Batch, bool)
	stop   func()
	err    error // that ended the stream
}

var errClosed = errors.New("the reader is closed")

// newReader runs a Driver as a coroutine, which rests in each delivery until the next batch is asked for.
func (s *Source) newReader(ctx context.Context, dump *peekedDump, from binlog.Position, judge Judge) *Reader {
	r := &Reader{source: s, dump: dump.Dump, err: errClosed}
	r.next, r.stop = iter.Pull(func(yield func(*Batch) bool) {
		driver := NewDriver(judge, from, func(b *Batch) error {
			if !yield(b) {
				return errClosed
			}
			return nil
		})
		defer driver.Close()
		r.err = dump.drive(ctx, driver)
		if start, open := driver.Open(); open && start.Compare(from) < 0 && errors.Is(r.err, ErrEndOfCopy) {
			r.err = ErrPastCopy // it must not be taken to stand between transactions
		}
	})
	return r
}

// Next waits for a batch, which is valid until the next call. The first has the
// file's format and may have no unit. A transaction that the stream leaves
// incomplete is dropped. Errors are those of Dump.Next, a *stop.Error, or passing.
func (r *Reader) Next(ctx context.Context) (*Batch, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	batch, ok := r.next()
	if !ok {
		return nil, r.err
	}
	r.source.landmarks.note(batch)
	return batch, nil
}

// Close ends the dump and frees the last batch.
func (r *Reader) Close() {
	r.stop()
	r.dump.Close()
}
