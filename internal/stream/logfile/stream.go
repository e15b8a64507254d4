package logfile

import (
	"cmp"
	"context"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream"
	"binlogmend/rewrite"
)

// judged feeds the primary's events to a Driver, and remembers where they lay.
type judged struct {
	options  Options
	driver   *stream.Driver // nil after a break in the primary's log
	batch    Batch
	at       binlog.Position // of the next event, by the driver's count
	format   *binlog.Format  // that the driver was last given
	whole    binlog.Position // the end of the last whole transaction
	repaired bool            // the events came through a detour, where the rules have done their work

	noSchema bool // the primary could not be asked
	tell     func(Note)
}

// begin says where the next event stands. No unit may be open.
func (s *judged) begin(ctx context.Context, at binlog.Position, format *binlog.Format, place Place) error {
	if s.driver == nil {
		s.driver = stream.NewDriver(s.judge(at.File), binlog.Position{}, s.deliver)
	}
	if err := s.driver.Begin(ctx, at, format); err != nil {
		return err
	}
	s.at, s.format = at, format
	s.batch.anchors = append(s.batch.anchors[:0], anchor{at.Offset, place})
	return nil
}

// expects reports whether the driver takes the next event to be at that position, in that format.
func (s *judged) expects(at binlog.Position, format *binlog.Format) bool {
	return s.driver != nil && s.at == at && s.format == format
}

func (s *judged) deliver(b *stream.Batch) error {
	if len(b.Units) == 0 {
		return nil
	}
	s.batch.Batch = b
	if !s.batch.Relay {
		s.whole = b.Next
	}
	for _, note := range s.batch.Incidents() {
		s.tell(note)
	}
	if s.options.Batch == nil {
		return nil
	}
	return s.options.Batch(&s.batch)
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
		text := "the primary could not be asked for its schema, so from here only bytes, rules and decisions count: " + err.Error()
		s.tell(Note{Kind: NoSchema, Place: s.batch.Locate(statement.Start), Text: text})
	}
	statement.Notes = append(statement.Notes, "the primary could not be asked for its schema")
	return nil
}

// anchor notes the place of the next event, where it does not follow the last.
func (s *judged) anchor(place Place) {
	s.batch.anchors = append(s.batch.anchors, anchor{s.at.Offset, place})
}

func (s *judged) add(ctx context.Context, e binlog.Event) error {
	s.at.Offset += uint64(len(e))
	return s.driver.Add(ctx, e)
}

// open gives the place of the unit that is being read, if there is one.
func (s *judged) open() (Place, bool) {
	if !s.inUnit() {
		return Place{}, false
	}
	start, _ := s.driver.Open()
	return s.batch.Locate(start.Offset), true
}

func (s *judged) inUnit() bool {
	if s.driver == nil {
		return false
	}
	_, open := s.driver.Open()
	return open
}

// flush hands out the whole units.
func (s *judged) flush(ctx context.Context) error {
	if s.driver == nil {
		return ctx.Err()
	}
	return cmp.Or(s.driver.Flush(), ctx.Err())
}

// endFile judges the open unit as one that a crash cut short.
func (s *judged) endFile(ctx context.Context) error {
	if s.driver == nil {
		return nil
	}
	return cmp.Or(s.driver.EndFile(ctx), ctx.Err())
}

// close drops the open unit. What comes next gets a new driver, since the
// old one's evidence must not believe that it saw all that lay between.
func (s *judged) close() {
	if s.driver != nil {
		s.driver.Close()
		s.driver = nil
	}
}
