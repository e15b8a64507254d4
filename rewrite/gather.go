package rewrite

import (
	"bytes"
	"slices"
	"unsafe"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// A statement gets no evidence if its events pass maxGathered, or if their readings take more than that and
// readingsPerByte for each of their bytes. Rules and decisions still apply, since they are followed event by event.
const (
	maxGathered     = 64 << 20
	readingsPerByte = 3
)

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
		Maps: len(l.mapIDs),
	}
	count, size, err := r.measure()
	if err != nil {
		return nil, err
	}
	if size > maxGathered {
		return nil, notGathered("the statement is too large for evidence from the schema")
	}
	s.Events = make([]reading.Event, 0, count)
	graphs := graphSet{room: maxGathered + readingsPerByte*size - count*int(unsafe.Sizeof(reading.Event{}))}
	last, err := r.eachRows(func(e binlog.Event, offset uint64, g *group) error {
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
		event.Readings, s.ServerID = graphs.keep(readings), e.ServerID()
		if graphs.room < 0 {
			return notGathered("the statement has too many rows and twins for evidence from the schema")
		}
		s.Events = append(s.Events, event)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if last != nil {
		r.noteEnd(s, last)
	}
	return s, r.readBegin(s)
}

// measure gives the number and the size of the current statement's Rows events.
func (r *Rewriter) measure() (count, size int, err error) {
	_, err = r.eachRows(func(e binlog.Event, _ uint64, _ *group) error {
		count++
		size += len(e)
		return nil
	})
	return count, size, err
}

// noteEnd notes whether the event at which a statement stops shows it to be whole.
func (r *Rewriter) noteEnd(s *reading.Statement, last binlog.Event) {
	role := last.Role(r.tx.Checksum)
	s.Ended = role == binlog.RoleRows && last.EndsStatement()
	unmapped := role == binlog.RoleRows && r.stmt.layout.group(last.TableID()) == nil && !last.IsDummy(r.tx.Checksum)
	r.stmt.partial = r.stmt.partial || role == binlog.RoleTableMap || unmapped
}

// graphSet holds the readings of a statement's events. Events whose rows have the
// same sizes have the same readings, and those are often all, so they share a copy.
type graphSet struct {
	latest [16]reading.Graph
	next   int // in latest
	room   int // bytes
}

func (set *graphSet) keep(readings reading.Graph) reading.Graph {
	for _, kept := range set.latest {
		if slices.Equal(kept, readings) {
			return kept
		}
	}
	kept := slices.Clip(slices.Clone(readings))
	set.latest[set.next] = kept
	set.next = (set.next + 1) % len(set.latest)
	set.room -= len(kept) * int(unsafe.Sizeof(reading.Row{}))
	return kept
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
				s.BeginTimestamp, s.BeginSeconds = e.Timestamp(), int32(query.Seconds)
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
