package logfile

import (
	"context"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream"
	"binlogmend/rewrite"
)

// judged feeds the primary's events to an Assembler, and remembers where they lay.
type judged struct {
	options   Options
	assembler *stream.Assembler // nil after a break in the primary's log
	batch     Batch
	offset    uint64          // of the next event, by the assembler's count
	whole     binlog.Position // the end of the last whole transaction
	repaired  bool            // the events came through a detour, where the rules have done their work

	noSchema   bool // a evidence has failed
	lostSchema func(Place, error)
}

// begin says where the next event stands. No unit may be open.
func (s *judged) begin(ctx context.Context, at binlog.Position, format *binlog.Format, place Place) error {
	if err := s.flush(ctx); err != nil {
		return err
	}
	if s.assembler == nil {
		s.assembler = stream.NewAssembler(s.judge(at.File), binlog.Position{})
	}
	s.assembler.BeginFile(at, format)
	s.offset, s.batch.anchors = at.Offset, append(s.batch.anchors[:0], anchor{at.Offset, place})
	return nil
}

func (s *judged) judge(file string) stream.Judge {
	judge, given := s.options.Judge, s.options.Judge
	// Without the primary's file, nothing can say which schema was in force.
	judge.Evidence = nil
	if given.Evidence != nil && file != UnknownFile {
		judge.Evidence = func(from binlog.Position) stream.Evidence {
			if w := given.Evidence(from); w != nil {
				return optionalEvidence{w, s}
			}
			return nil
		}
	}
	judge.Rules = func() *rewrite.Rules {
		if s.repaired || given.Rules == nil {
			return nil
		}
		return given.Rules()
	}
	judge.Observe = func(f *rewrite.Finding) {
		if given.Observe != nil {
			given.Observe(f)
		}
		if s.options.Finding != nil {
			s.options.Finding(f, s.batch.Locate(f.At.Offset))
		}
	}
	return judge
}

// optionalEvidence does without a primary that is away: files are often all that is left of it.
type optionalEvidence struct {
	stream.Evidence
	stream *judged
}

func (w optionalEvidence) Narrow(ctx context.Context, statement *reading.Statement) error {
	s := w.stream
	if !s.noSchema {
		err := w.Evidence.Narrow(ctx, statement)
		if err == nil || ctx.Err() != nil {
			return err
		}
		s.noSchema = true
		s.lostSchema(s.batch.Locate(statement.Start), err)
	}
	statement.Notes = append(statement.Notes, "the primary could not be asked for its schema")
	return nil
}

// anchor notes the place of the next event, where it does not follow the last.
func (s *judged) anchor(place Place) {
	s.batch.anchors = append(s.batch.anchors, anchor{s.offset, place})
}

func (s *judged) add(ctx context.Context, e binlog.Event) error {
	for {
		taken, err := s.assembler.Add(ctx, e)
		if err == nil && s.assembler.Full() {
			err = s.flush(ctx)
		}
		if taken || err != nil {
			s.offset += uint64(len(e))
			return err
		}
	}
}

// open gives the place of the unit that is being read, if there is one.
func (s *judged) open() (Place, bool) {
	if s.assembler != nil {
		if start, open := s.assembler.Open(); open {
			return s.batch.Locate(start.Offset), true
		}
	}
	return Place{}, false
}

func (s *judged) inUnit() bool {
	if s.assembler == nil {
		return false
	}
	_, open := s.assembler.Open()
	return open
}

// flush hands out the whole units.
func (s *judged) flush(ctx context.Context) error {
	if s.assembler == nil || !s.assembler.Ready() {
		return ctx.Err()
	}
	defer s.assembler.Clear()
	s.batch.Batch = s.assembler.Batch()
	if !s.batch.Relay {
		s.whole = s.batch.Next
	}
	if s.options.Batch != nil {
		if err := s.options.Batch(&s.batch); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// endFile judges the open unit as one that a crash cut short.
func (s *judged) endFile(ctx context.Context) error {
	if s.assembler == nil {
		return nil
	}
	if err := s.assembler.EndFile(ctx); err != nil {
		return err
	}
	return s.flush(ctx)
}

// close drops the open unit. What comes next gets a new assembler, since the
// old one's evidence must not believe that it saw all that lay between.
func (s *judged) close() {
	if s.assembler != nil {
		s.assembler.Close()
		s.assembler = nil
	}
}
