package detour

import "binlogmend/internal/mysql/binlog"

// Pieces gives the pieces of split events their positions for a client that is no server. Such a
// client takes log_pos for an event's identity, and resumes there. So each piece but the last carries
// the offset at which its last row ends in the primary's file, where a server's carries the event's start.
//
//	in the file:   | head | a row of notes | a row of sums | a row of notes | CRC32 |
//	log_pos:                               ^ first piece   ^ second                 ^ last
type Pieces struct {
	checksum   bool
	eventStart uint32 // of the primary's event that the next one is, or is a piece of
	rowBytes   uint32 // in that event's pieces so far
	rows       binlog.Rows
	placed     binlog.Event
}

// Begin starts on the repaired events of a transaction.
func (p *Pieces) Begin(start uint64, checksum bool) {
	p.checksum, p.eventStart, p.rowBytes = checksum, uint32(start), 0
}

// Place takes each of those events in turn, and gives it as the client gets it.
// A changed one is a copy, valid until the next call.
func (p *Pieces) Place(e binlog.Event) binlog.Event {
	logPos := p.next(e)
	if logPos == e.LogPos() {
		return e
	}
	const keepSize = 1 << 20
	if cap(p.placed) > keepSize {
		p.placed = nil
	}
	p.placed = append(p.placed[:0], e...)
	p.placed.SetLogPos(logPos)
	if p.checksum {
		p.placed.Seal()
	}
	return p.placed
}

// next gives the client's log_pos for the next event, of which it needs only the part before the rows.
func (p *Pieces) next(e binlog.Event) uint32 {
	if e.LogPos() != p.eventStart || p.rows.Parse(e, false) != nil {
		p.eventStart, p.rowBytes = e.LogPos(), 0
		return e.LogPos()
	}
	p.rowBytes += uint32(e.Size() - p.rows.DataOffset)
	if p.checksum {
		p.rowBytes -= binlog.ChecksumSize
	}
	return p.eventStart + uint32(p.rows.DataOffset) + p.rowBytes
}
