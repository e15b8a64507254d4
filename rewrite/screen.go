package rewrite

import "binlogmend/internal/mysql/binlog"

// Screen tells, at a few nanoseconds an event, that a transaction is sound and
// need not go through Repair. It may suspect a sound one, but never passes a
// damaged one. The zero value is ready for a transaction's first event.
type Screen struct {
	ids  [32]uint64 // of the current statement
	n    int
	rows bool // it has had some
}

// Pass reports whether the next event of the transaction is plainly sound.
func (s *Screen) Pass(e binlog.Event, role binlog.Role) bool {
	switch role {
	case binlog.RoleQuery, binlog.RoleBegin, binlog.RoleEnd:
		s.Reset()
	case binlog.RoleTableMap, binlog.RoleRows:
		return len(e) >= binlog.TableHeadSize && s.passID(e, role)
	}
	return true
}

func (s *Screen) passID(e binlog.Event, role binlog.Role) bool {
	id, mapped := e.TableID(), false
	for _, known := range s.ids[:s.n] {
		mapped = mapped || known == id
	}
	if role == binlog.RoleRows {
		s.rows = true
		if e.EndsStatement() {
			s.Reset()
		}
		return mapped
	}
	if mapped || s.rows || outOfRange(id) || s.n == len(s.ids) {
		return false
	}
	s.ids[s.n] = id
	s.n++
	return true
}

// Reset readies s for another transaction.
func (s *Screen) Reset() { s.n, s.rows = 0, false }

// outOfRange reports whether an id is bad in itself. A 5.1 replica keeps 32
// bits of it (bug #67352), and MariaDB takes 32 ones for the dummy's and drops the rows.
func outOfRange(id uint64) bool { return id == 0 || id >= 1<<32-1 }
