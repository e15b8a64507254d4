package stream

import (
	"context"
	"errors"
	"io"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
)

// RowsStart gives the start of the Rows event that a position lies inside, as the end of a piece of
// a split does. It gives any other position back as it is. The end of the log costs a look back.
func (s *Source) RowsStart(ctx context.Context, at binlog.Position) (binlog.Position, error) {
	if at.Offset <= binlog.FirstOffset {
		return at, nil
	}
	// What a primary makes of a dump from inside an event is chance: an error, the end of the log, or the next file.
	for _, from := range []uint64{at.Offset, s.landmarks.before(at), binlog.FirstOffset} {
		start, err := s.findRows(ctx, from, at)
		if !stop.Is(err) && !errors.Is(err, io.EOF) {
			return start, err
		}
		if from == binlog.FirstOffset {
			break
		}
	}
	return at, nil // a dump from there meets the same error, or the end
}

// findRows is RowsStart for one dump from an offset. It gives io.EOF if the file ends first.
func (s *Source) findRows(ctx context.Context, from uint64, at binlog.Position) (binlog.Position, error) {
	dump, err := s.log.Dump(ctx, binlog.Position{File: at.File, Offset: from}, 0)
	if err != nil {
		return at, err
	}
	defer dump.Close()
	for {
		e, err := dump.Next()
		if err != nil {
			return at, err
		}
		start := dump.At()
		if start.File != at.File {
			return at, io.EOF
		}
		if e.Type() == binlog.FormatEvent {
			continue
		}
		end := start.Offset + uint64(len(e))
		if start.Offset < at.Offset && at.Offset < end && e.Role(dump.Format().Checksum) == binlog.RoleRows {
			return start, nil
		}
		if end >= at.Offset {
			return at, nil
		}
	}
}
