package rewrite

import (
	"bytes"
	"slices"
	"unsafe"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// maxGathered bounds the memory for one open statement. A larger one gets no
// evidence, but rules still apply, since they are followed event by event.
const maxGathered = 64 << 20

// eachRows calls visit for each mapped Rows event of the current statement, and
// gives the event at which the statement stops, or nil at the transaction's end.
func (r *Rewriter) eachRows(visit func(e binlog.Event, offset uint64, g *group) error) (last binlog.Event, err error) {
	for offset := r.stmt.firstRows; offset < r.in.end; {
		e, role, err := r.event(offset)
		if err != nil {
			return nil, err
		}
		switch role {
		case binlog.RoleQuery, binlog.RoleBegin, binlog.RoleEnd, binlog.RoleTableMap:
			return e, nil
		case binlog.RoleRows:
			if g := r.stmt.layout.group(e.TableID()); g != nil {
				err = visit(e, offset, g)
			} else if !e.IsDummy(r.tx.Checksum) {
				return e, nil // the repair will refuse it
			}
			if err != nil || e.EndsStatement() {
				return e, err
			}
		}
		offset += uint64(len(e))
	}
	return nil, nil
}

// notGathered says why a statement cannot be shown to Evidence.
type notGathered string

func (why notGathered) Error() string { return string(why) }

// gather copies the current statement into memory, with the readings that its bytes allow.
func (r *Rewriter) gather() (*reading.Statement, error) {
	l := r.stmt.layout
	s := &reading.Statement{
		Transaction: r.tx.Start, Start: r.stmt.finding.At.Offset,
		Timestamp: r.stmt.finding.Timestamp, Tables: slices.Clone(l.tables), Key: r.stmt.finding.Key,
	}
	size := 0
	last, err := r.eachRows(func(e binlog.Event, offset uint64, g *group) error {
		size += len(e) + int(unsafe.Sizeof(reading.Event{}))
		if size > maxGathered {
			return notGathered("the statement is too large for evidence from the schema")
		}
		event := reading.Event{Offset: offset}
		err := event.Rows.Parse(bytes.Clone(e), r.tx.Checksum)
		if err == nil && len(event.Rows.Data) == 0 {
			return nil
		}
		var readings reading.Graph
		if err == nil {
			readings, _ = r.reader.Read(&event.Rows, l.tables, g.candidates(event.Rows.Width))
		}
		if len(readings) == 0 {
			return notGathered("some of the statement's rows cannot be read, so the schema proves nothing")
		}
		size += len(readings) * int(unsafe.Sizeof(reading.Row{}))
		event.Readings, s.ServerID = slices.Clone(readings), e.ServerID()
		s.Events = append(s.Events, event)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if last != nil {
		role := last.Role(r.tx.Checksum)
		s.Ended = role == binlog.RoleRows && last.EndsStatement()
		unmapped := role == binlog.RoleRows && l.group(last.TableID()) == nil && !last.IsDummy(r.tx.Checksum)
		r.stmt.partial = r.stmt.partial || role == binlog.RoleTableMap || unmapped
	}
	return s, r.readBegin(s)
}

// readBegin notes what the transaction's BEGIN says of the connection that ran it, and whether s comes next.
func (r *Rewriter) readBegin(s *reading.Statement) error {
	begun := false
	for offset := r.in.start; offset < s.Start; {
		e, role, err := r.event(offset)
		if err != nil {
			return err
		}
		query, malformed := binlog.ParseQuery(e, r.tx.Checksum)
		isQuery := e.Type() == binlog.QueryEvent && malformed == nil
		switch {
		case role == binlog.RoleBegin:
			begun = true
			if isQuery {
				s.Thread, s.BeginStatus = query.Thread, bytes.Clone(query.Status)
			}
		case role == binlog.RolePrefix:
		case isQuery && query.IsStandIn():
		default:
			return nil
		}
		offset += uint64(len(e))
	}
	s.First = begun
	return nil
}
