package logfile

import (
	"context"
	"encoding/binary"

	"binlogmend/internal/mysql/binlog"
)

// readBinlog reads a file in which each event's log_pos is its own end.
func (r *reader) readBinlog(ctx context.Context) error {
	if r.batch.Relay {
		r.leaveRelayLogs()
	}
	r.batch.Relay, r.repaired = false, false
	last, err := r.binlogEvents(ctx)
	if err := r.checkEnd(ctx, err); err != nil {
		return err
	}
	closed := (last == binlog.RotateEvent || last == binlog.StopEvent) && len(r.events.rest) == 0 && !r.events.content.torn
	inUse := r.extent.Format.Event.Flags()&binlog.FlagInUse != 0
	r.extent.closed = closed
	switch {
	case closed:
	case inUse && r.next != nil && followsRestart(*r.next):
		return r.endCrashed(ctx)
	case r.next != nil:
		r.dropUnfinished(CutShort, "it was cut short, so transactions may be missing before "+r.next.Name)
	case inUse && !r.events.content.torn:
		r.dropUnfinished(StillOpen, "it is still being written, or its server never closed it")
	default:
		r.dropUnfinished(CutShort, "it was cut short")
	}
	if r.next == nil {
		r.close()
	}
	return nil
}

// binlogEvents gives the type of the last whole event, and the error that came after it.
func (r *reader) binlogEvents(ctx context.Context) (last binlog.Type, err error) {
	s, format, begun := &r.events, r.extent.Format, false
	for {
		e, err := s.header()
		if err != nil {
			return last, err
		}
		if end := s.offset + uint64(e.Size()); e.LogPos() != uint32(end) {
			return last, s.corrupt("the event here is %d bytes long but says that it ends at %d", e.Size(), e.LogPos())
		}
		e, err = s.event(e)
		if err != nil {
			return last, err
		}
		last = e.Type()
		if last == binlog.FormatEvent {
			format, err = s.format()
			if err == nil {
				begun, err = false, r.endFile(ctx)
			}
		} else if format.Checksum && !e.ChecksumOK() {
			err = s.corrupt("the event here fails its checksum")
		} else if last == binlog.RotateEvent {
			to, _ := binlog.ParseRotate(e, format.Checksum) // the assembler reports a malformed one
			r.extent.rotatesTo = to.File
		}
		if !begun && err == nil {
			begun, err = r.beginBinlog(ctx, e, format)
		}
		if begun && err == nil {
			err = r.add(ctx, e)
		}
		if err != nil {
			return last, err
		}
		s.take(len(e))
	}
}

func (r *reader) beginBinlog(ctx context.Context, e binlog.Event, format *binlog.Format) (begun bool, err error) {
	if before, err := r.passedOver(e, format.Checksum); before {
		return false, err
	}
	return true, r.begin(ctx, binlog.Position{File: r.extent.Name, Offset: r.events.offset}, format, r.events.place())
}

// endCrashed ends the file that a primary was writing when it crashed. Its
// MyISAM rows were kept, so an unfinished transaction counts.
func (r *reader) endCrashed(ctx context.Context) error {
	if start, open := r.open(); open {
		r.noteUnfinished(start)
	} else {
		r.note(Crash, r.events.place(), "the primary crashed here, after its last whole transaction")
	}
	return r.endFile(ctx)
}

func (r *reader) noteUnfinished(start Place) {
	r.note(Crash, start, "the primary crashed while it logged this transaction; its whole events are kept, as a replica gets them, and it has no COMMIT")
}

// followsRestart reports whether f is the first file that its server wrote after starting.
func followsRestart(f File) bool {
	const created = binlog.FirstOffset + binlog.HeaderSize + 2 + 50
	start, _ := readStart(f, created+4) // its own turn will report an error
	return len(start) == created+4 && binary.LittleEndian.Uint32(start[created:]) != 0
}
