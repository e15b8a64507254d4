package explain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
	"binlogmend/internal/stop"
	"binlogmend/internal/stream"
	"binlogmend/rewrite"
)

// transaction is the unit that holds the position, judged as the proxy judges it.
type transaction struct {
	assembler *stream.Assembler
	at        binlog.Position // that was asked for
	unit      stream.Unit
	events    stream.Events // as the primary logged them
	checksum  bool
	err       error // from reading a spill file

	// Of its findings only these are kept, since it may have millions.
	here, next, firstRefused *rewrite.Finding // the last up to the position, the first after it
	refused                  int
	refusedAt                []uint64 // the first few
}

const maxListed = 5

// fetch reads from the file's start. That finds the maps, and makes any offset
// safe to ask for: a dump from the middle of an event would read garbage.
func fetch(ctx context.Context, primary *primary.Server, judge stream.Judge, at binlog.Position) (*transaction, error) {
	t, err := fetchFrom(ctx, primary, judge, binlog.FirstOffset, at)
	if stop.Is(err) && at.Offset > binlog.FirstOffset {
		// What is unreadable may lie before it.
		if later, err := fetchFrom(ctx, primary, judge, at.Offset, at); err == nil {
			return later, nil
		}
	}
	return t, err
}

func fetchFrom(ctx context.Context, primary *primary.Server, judge stream.Judge, start uint64, at binlog.Position) (*transaction, error) {
	dump, err := primary.Dump(ctx, binlog.Position{File: at.File, Offset: start}, 0)
	if err != nil {
		return nil, err
	}
	defer dump.Close()
	return assemble(ctx, judge, at, func() (binlog.Event, binlog.Position, *binlog.Format, error) {
		e, err := dump.Next()
		if err == nil && start > binlog.FirstOffset && dump.At().Offset == start && e.LogPos() != 0 && e.Role(dump.Format().Checksum) != binlog.RoleBegin {
			err = errors.New("no transaction starts there")
		}
		return e, dump.At(), dump.Format(), err
	})
}

// nextEvent gives the events of a dump, each with its position and its file's format.
type nextEvent func() (binlog.Event, binlog.Position, *binlog.Format, error)

// assemble judges the first unit that ends after a position, and no other. The caller closes it.
func assemble(ctx context.Context, judge stream.Judge, at binlog.Position, next nextEvent) (*transaction, error) {
	t := &transaction{at: at}
	judge.Observe = t.observe
	t.assembler = stream.NewAssembler(judge, at)
	if err := t.read(ctx, next); err != nil {
		t.close()
		return nil, err
	}
	batch := t.assembler.Batch()
	t.unit, t.checksum = batch.Units[0], batch.Format.Checksum
	t.events = batch.Original(&t.unit)
	return t, nil
}

func (t *transaction) read(ctx context.Context, next nextEvent) error {
	a, end := t.assembler, uint64(0)
	for !a.Ready() {
		e, at, format, err := next()
		switch {
		case errors.Is(err, io.EOF):
			return fmt.Errorf("no whole transaction holds %s: the binlog ends at offset %d", t.at, end)
		case err != nil:
			return err
		case end == 0:
			t.at.File, end = at.File, at.Offset // as the primary spells it
			a.BeginFile(at, format)
		case at.File != t.at.File:
			if err := a.EndFile(ctx); err != nil || a.Ready() {
				return err
			}
			return fmt.Errorf("%s lies past the end of that file, which has %d bytes", t.at, end)
		}
		if e.Type() == binlog.FormatEvent && e.LogPos() == 0 {
			continue
		}
		end += uint64(len(e))
		if _, err := a.Add(ctx, e); err != nil {
			return err
		}
	}
	return nil
}

func (t *transaction) observe(f *rewrite.Finding) {
	kept := *f
	kept.Bad, kept.Rules = slices.Clone(f.Bad), slices.Clone(f.Rules)
	if f.At.Offset <= t.at.Offset {
		t.here = &kept
	} else if t.next == nil {
		t.next = &kept
	}
	if f.Refusal == nil {
		return
	}
	t.refused++
	if t.refused == 1 {
		t.firstRefused = &kept
	}
	if len(t.refusedAt) <= maxListed {
		t.refusedAt = append(t.refusedAt, f.Refusal.At.Offset)
	}
}

func (t *transaction) position(offset uint64) binlog.Position {
	return binlog.Position{File: t.at.File, Offset: offset}
}

func (t *transaction) close() { t.assembler.Close() }
