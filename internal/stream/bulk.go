package stream

import (
	"context"

	"binlogmend/internal/mysql/binlog"
)

// bulkDump is a dump that can show its next events laid end to end, as an archive can.
type bulkDump interface {
	// Ahead gives whole events as they are in the file, and takes none. They are valid until the dump is read.
	Ahead() []byte
	// Skip takes so many bytes of them.
	Skip(n int)
}

// addInBulk takes the transactions that lie ahead whole and hold only rows. It
// does what Add would do for their events, with one copy for each transaction.
func (d *Driver) addInBulk(ctx context.Context, dump bulkDump) error {
	if d.state != between || d.evidence != nil && !d.sawBegin {
		return nil
	}
	for {
		events := dump.Ahead()
		size := d.screenTransaction(events)
		if size == 0 {
			return nil
		}
		if err := d.hold(ctx, events[:size]); err != nil {
			return err
		}
		dump.Skip(size)
		d.offset += uint64(size)
		if err := d.closeUnit(ctx); err != nil {
			return err
		}
	}
}

// screenTransaction opens a unit for the transaction with which the events start, and gives
// its size. It gives 0 unless that is all there, and is BEGIN, maps and rows, and an end.
func (d *Driver) screenTransaction(events []byte) int {
	if len(events) == 0 {
		return 0
	}
	begin := binlog.Event(events[:binlog.Event(events).Size()])
	if begin.Type() != binlog.QueryEvent || begin.Role(d.checksum) != binlog.RoleBegin {
		return 0
	}
	d.openUnit(begin)
	for size := len(begin); size < len(events); {
		e := binlog.Event(events[size:])
		e = e[:e.Size()]
		if e.ServerID() != d.unit.ServerID {
			return 0
		}
		switch role := e.Role(d.checksum); role {
		case binlog.RoleTableMap, binlog.RoleRows:
			d.suspect = d.suspect || !d.screen.Pass(e, role)
			if role == binlog.RoleTableMap {
				d.showMap(e, d.offset+uint64(size))
			}
		case binlog.RoleEnd:
			d.unit.Timestamp = e.Timestamp()
			return size + len(e)
		default:
			return 0
		}
		size += len(e)
	}
	return 0
}
