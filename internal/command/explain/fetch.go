package explain

import (
	"cmp"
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
	batch    *stream.Batch   // that holds its events
	at       binlog.Position // that was asked for
	unit     stream.Unit
	events   stream.Events // as the primary logged them
	checksum bool
	err      error // from reading a spill file

	// Of its findings only these are kept, since it may have millions.
	here, next, firstRefused *rewrite.Finding // the last up to the position, the first after it
	refused                  int
	refusedAt                []uint64 // the first few
}

const maxListed = 5

// unitOf gives a unit of a batch, with no findings. It is valid as long as the batch.
func unitOf(b *stream.Batch, u *stream.Unit) *transaction {
	return &transaction{batch: b, at: binlog.Position{File: b.File, Offset: u.Start}, unit: *u, events: b.Original(u), checksum: b.Format.Checksum}
}

// fetch reads from the file's start. That finds the maps, and makes any offset
// safe to ask for: a dump from the middle of an event would read garbage.
func fetch(ctx context.Context, log primary.Log, judge stream.Judge, at binlog.Position) (*transaction, error) {
	t, err := fetchFrom(ctx, log, judge, binlog.FirstOffset, at)
	if stop.Is(err) && at.Offset > binlog.FirstOffset {
		// What is unreadable may lie before it.
		if later, err := fetchFrom(ctx, log, judge, at.Offset, at); err == nil {
			return later, nil
		}
	}
	return t, err
}

func fetchFrom(ctx context.Context, log primary.Log, judge stream.Judge, start uint64, at binlog.Position) (*transaction, error) {
	dump, err := log.Dump(ctx, binlog.Position{File: at.File, Offset: start}, 0)
	if err != nil {
		return nil, err
	}
	defer dump.Close()
	file := &oneFile{Dump: dump, start: start}
	if err := file.open(); err != nil {
		return nil, err
	}
	at.File = file.name // as the primary spells it
	t, err := judgeFirst(judge, at, func(d *stream.Driver) error {
		err := d.Read(ctx, file)
		if errors.Is(err, errNextFile) {
			return cmp.Or(d.EndFile(ctx), err)
		}
		return err
	})
	switch {
	case errors.Is(err, io.EOF):
		return nil, fmt.Errorf("no whole transaction holds %s: the binlog ends at offset %d", at, file.end)
	case errors.Is(err, errNextFile):
		return nil, fmt.Errorf("%s lies past the end of that file, which has %d bytes", at, file.end)
	}
	return t, err
}

// oneFile is a dump that ends with its first file, and that starts with that file or with a transaction.
type oneFile struct {
	primary.Dump
	name       string
	start, end uint64
	format     binlog.Event // the first event, until it is taken
}

var errNextFile = errors.New("the file has ended")

func (f *oneFile) open() (err error) {
	f.format, err = f.Dump.Next()
	f.name, f.end = f.At().File, f.At().Offset
	return err
}

func (f *oneFile) Arrived() (binlog.Event, error) { return f.Next() }

func (f *oneFile) Next() (e binlog.Event, err error) {
	e, f.format = f.format, nil
	if e == nil {
		e, err = f.Dump.Next()
	}
	switch {
	case err != nil:
		return nil, err
	case f.At().File != f.name:
		return nil, errNextFile
	case e.Type() == binlog.FormatEvent && e.LogPos() == 0: // it takes no room
		return e, nil
	case f.start > binlog.FirstOffset && f.end == f.start && e.Role(f.Format().Checksum) != binlog.RoleBegin:
		return nil, errors.New("no transaction starts there")
	}
	f.end += uint64(len(e))
	return e, nil
}

var errFound = errors.New("found")

// judgeFirst judges the first unit that ends after a position, and no other. If
// drive feeds no such unit, it must give an error. The caller closes the transaction.
func judgeFirst(judge stream.Judge, at binlog.Position, drive func(*stream.Driver) error) (*transaction, error) {
	t := &transaction{at: at}
	judge.Observe, judge.Singly = t.observe, true
	driver := stream.NewDriver(judge, at, func(b *stream.Batch) error {
		if len(b.Units) == 0 {
			return nil
		}
		t.batch = b.Clone()
		return errFound
	})
	defer driver.Close()
	if err := drive(driver); t.batch == nil {
		return nil, err
	}
	t.unit, t.checksum = t.batch.Units[0], t.batch.Format.Checksum
	t.events = t.batch.Original(&t.unit)
	return t, nil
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

func (t *transaction) close() { t.batch.Release() }
