package logfile

import (
	"slices"

	"binlogmend/internal/mysql/binlog"
)

// followRawCopy looks at a next event whose log_pos is not its end, if it starts where it was expected.
// That is corruption, unless mysqlbinlog --raw made the file: it writes the events of a dump as they come,
// with the primary's log_pos. followRawCopy corrects file.next, and gives the event's true start.
func (r *reader) followRawCopy(file *binlogFile, expected uint64) (start uint64, err error) {
	s := &r.events
	h := binlog.Event(slices.Clone(s.rest[:binlog.HeaderSize]))
	size, step := uint64(h.Size()), stepTo(h, expected)
	if h.Type() == binlog.FormatEvent && h.LogPos() == 0 && s.offset == binlog.FirstOffset {
		return expected, nil // of a dump that began later in the file
	}
	first := s.offset == binlog.FirstOffset+uint64(len(file.format.Event))
	start = expected
	switch {
	case first && file.format.Event.LogPos() == 0 && uint64(h.LogPos()) > file.next:
		start, file.next = uint64(h.LogPos())-size, uint64(h.LogPos())
		r.note(RawCopy, s.place(), "mysqlbinlog --raw began this copy at the primary's offset %d; %s", start, ownOffsets)
	case step >= 0 && (step < int64(size) || file.pieces == s.offset) && s.hasRowsUnderNewID():
		if file.pieces == 0 {
			r.note(RawCopy, s.place(), "it is a copy that mysqlbinlog --raw took through the proxy, so it is mended already; %s", ownOffsets)
		}
		file.next, file.pieces = expected+uint64(step), s.offset+size
	case step > int64(size) && !r.inUnit() && s.successorAgrees():
		file.next = expected + uint64(step)
		start = file.next - size
		r.note(Gap, s.place(), "the primary's bytes from %d to %d are not in it, as in a copy that mysqlbinlog --raw "+
			"took through a proxy whose rule skips them", expected, start)
	default:
		return 0, s.corrupt("the event here is %d bytes long but says that it ends at %d", size, h.LogPos())
	}
	return start, nil
}

const ownOffsets = "positions are reported as the primary's, but --from and --until take this file's own offsets"

// hasRowsUnderNewID reports whether the next event is a Rows event under an id such as the proxy gives.
func (s *events) hasRowsUnderNewID() bool {
	const lowest, highest = 1 << 30, 1<<31 - 1
	if s.fill(binlog.TableHeadSize) != nil {
		return false
	}
	e := binlog.Event(s.rest[:binlog.TableHeadSize])
	return e.Role(false) == binlog.RoleRows && lowest <= e.TableID() && e.TableID() <= highest
}

// successorAgrees reports whether the event after the next one bears out its size and its log_pos.
func (s *events) successorAgrees() bool {
	size := binlog.Event(s.rest).Size()
	if size > windowSize || s.fill(size+binlog.HeaderSize) != nil {
		return false
	}
	successor := binlog.Event(s.rest[size:])
	return successor.LogPos() == binlog.Event(s.rest).LogPos()+uint32(successor.Size())
}
