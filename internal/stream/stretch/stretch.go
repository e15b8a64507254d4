// Package stretch reads a part of the binlog for the witnesses. It judges each
// transaction as for a replica, and keeps the row changes of the twins with the
// readings that bytes, schema, decisions and rules have left.
package stretch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/evidence/witness/ask"
	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
	"binlogmend/internal/stream"
	"binlogmend/rewrite"
)

// Reader is a witness.Log, for one goroutine at a time.
type Reader struct {
	Log      primary.Log
	Judge    stream.Judge
	Progress func(from, at, to binlog.Position) // may be nil

	layouts layouts
}

// Extend makes the Reader a witness.Log.
func (r *Reader) Extend(ctx context.Context, s *history.Stretch, to binlog.Position) error {
	w := &walker{stretch: s, layouts: &r.layouts, refused: map[binlog.Position]*refusal{}}
	judge := r.Judge
	judge.Observe, judge.Mapped = w.observe, nil
	return r.read(ctx, judge, w, to)
}

// Skim makes the Reader a witness.Log.
func (r *Reader) Skim(ctx context.Context, s *history.Stretch, to binlog.Position) error {
	return r.read(ctx, stream.Judge{Storage: r.Judge.Storage}, &walker{stretch: s, skims: true}, to)
}

var errReached = errors.New("the stretch is long enough")

// read tries again at the end of the log, since an archive is a moment behind the primary.
func (r *Reader) read(ctx context.Context, judge stream.Judge, w *walker, to binlog.Position) error {
	const patience = 30 * time.Second
	s, moved := w.stretch, time.Now()
	for s.To.Compare(to) < 0 {
		from := s.To
		err := r.dump(ctx, judge, w, to)
		if s.To != from {
			moved = time.Now()
		}
		switch {
		case errors.Is(err, errReached):
		case !errors.Is(err, io.EOF):
			return err
		case time.Since(moved) > patience:
			return fmt.Errorf("the binlog ends at %s, though the primary has logged up to %s", s.To, to)
		case !ask.Pause(ctx, 2*time.Millisecond+time.Since(moved)/4):
			return ctx.Err()
		}
	}
	return nil
}

func (r *Reader) dump(ctx context.Context, judge stream.Judge, w *walker, to binlog.Position) error {
	s := w.stretch
	dump, err := r.Log.Dump(ctx, s.To, 0)
	if err != nil {
		return err
	}
	defer dump.Close()
	driver := stream.NewDriver(judge, s.To, func(b *stream.Batch) error {
		for i := range b.Units {
			u := &b.Units[i]
			if (binlog.Position{File: b.File, Offset: u.Start}).Compare(to) >= 0 {
				s.To = to
				return errReached
			}
			if err := w.unit(b, u); err != nil {
				return err
			}
			s.To = binlog.Position{File: b.File, Offset: u.End}
		}
		if r.Progress != nil && !w.skims {
			r.Progress(s.From, s.To, to)
		}
		switch {
		case s.Full():
			return history.Because(history.Bound, "the twins' rows from %s to %s take more than %d MiB, which is the limit",
				s.From, s.To, history.MaxSize>>20)
		case s.To.Compare(to) >= 0:
			return errReached
		}
		return nil
	})
	defer driver.Close()
	return driver.Read(ctx, dump)
}

// refusal is what is kept of a statement that was refused, until its transaction is delivered.
type refusal struct {
	*rewrite.Refusal
	key       reading.Key
	timestamp uint32
	narrowed  map[uint64]reading.Graph // by offset
	obstacle  *history.Obstacle
}

func (w *walker) observe(f *rewrite.Finding) {
	if f.Refusal == nil {
		return
	}
	r := &refusal{Refusal: f.Refusal, key: f.Key, timestamp: f.Timestamp}
	r.key.At = f.At
	switch {
	case f.Decision != nil:
		r.obstacle = history.Because(history.Gap, "%s", f.Refusal.Detail)
	case f.Open == nil && len(f.Rules) > 0:
		r.obstacle = history.Because(history.Gap, "a rule settles a part of this large statement: remove the rule")
	case f.Open != nil:
		r.narrowed = make(map[uint64]reading.Graph, len(f.Open.Events))
		for _, e := range f.Open.Events {
			r.narrowed[e.Offset] = e.Readings
		}
	}
	w.refused[f.At] = r
}
