package logfile

import (
	"context"
	"encoding/binary"

	"binlogmend/internal/mysql/binlog"
)

// readBinlog reads one of the primary's files, or a copy of one.
func (r *reader) readBinlog(ctx context.Context) error {
	if r.batch.Relay {
		r.leaveRelayLogs()
	}
	r.batch.Relay, r.repaired = false, false
	last, err := r.binlogEvents(ctx)
	if err := r.checkEnd(ctx, err); err != nil {
		return err
	}
	r.extent.closed = (last == binlog.RotateEvent || last == binlog.StopEvent) && len(r.events.rest) == 0 && !r.events.content.torn
	if !r.extent.closed {
		return r.endUnclosed(ctx)
	}
	if r.next == nil {
		r.close()
	}
	return nil
}

// endUnclosed ends a binlog that lacks its last event.
func (r *reader) endUnclosed(ctx context.Context) error {
	inUse := r.extent.Format.Event.Flags()&binlog.FlagInUse != 0
	switch {
	case inUse && r.next != nil && followsRestart(*r.next):
		return r.endCrashed(ctx)
	case r.next != nil:
		r.dropUnfinished(CutShort, "it was cut short, so transactions may be missing before "+r.next.Name)
	case inUse && !r.events.content.torn:
		r.dropUnfinished(StillOpen, "it is still being written, or its server never closed it")
	default:
		r.dropUnfinished(CutShort, "it was cut short")
	}
	return nil
}

// binlogEvents gives the type of the last whole event, and the error that came after it.
func (r *reader) binlogEvents(ctx context.Context) (last binlog.Type, err error) {
	s := &r.events
	file := binlogFile{format: r.extent.Format, next: s.offset}
	for {
		h, err := s.header()
		if err != nil {
			return last, err
		}
		start := file.next
		file.next += uint64(h.Size())
		if h.LogPos() != uint32(file.next) {
			start, err = r.followRawCopy(&file, start)
			if err != nil {
				return last, err
			}
		}
		e, err := s.event()
		if err != nil {
			return last, err
		}
		last = e.Type()
		if err := r.binlogEvent(ctx, &file, start, e); err != nil {
			return last, err
		}
		s.take(len(e))
	}
}

// binlogFile is where the reading of a binlog stands.
type binlogFile struct {
	format *binlog.Format
	next   uint64 // the primary's offset of the next event
	begun  bool   // Options.From has been reached
	pieces uint64 // in a raw copy, the offset in the file at which the last piece of a split ended
}

// binlogEvent takes the event that starts at an offset of the primary's.
func (r *reader) binlogEvent(ctx context.Context, file *binlogFile, start uint64, e binlog.Event) (err error) {
	switch {
	case e.Type() == binlog.FormatEvent:
		file.format, err = r.events.format()
		if err == nil {
			err = r.endFile(ctx)
		}
	case file.format.Checksum && !e.ChecksumOK():
		err = r.events.corrupt("the event here fails its checksum")
	case e.Type() == binlog.RotateEvent:
		to, _ := binlog.ParseRotate(e, file.format.Checksum) // a malformed one names no file
		r.extent.rotatesTo = to.File
	}
	if err != nil {
		return err
	}
	if !file.begun {
		if before, err := r.passedOver(e, file.format.Checksum); before {
			return err
		}
	}
	if !file.begun || e.Type() == binlog.FormatEvent || r.at.Offset != start && !r.inUnit() {
		file.begun = true
		if err := r.begin(ctx, binlog.Position{File: r.extent.Name, Offset: start}, file.format, r.events.place()); err != nil {
			return err
		}
	}
	return r.add(ctx, e)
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
