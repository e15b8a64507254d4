package explain

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// statement is the maps that are in force for a run of Rows events.
type statement struct {
	start     uint64 // its first Table_map, or its first rows if it has none
	timestamp uint32
	tables    []reading.Table
	under     map[uint64][]int32 // the tables that were logged under each id, ascending
}

// event is a Rows event.
type event struct {
	*statement
	offset, end uint64
	id          uint64
	rows        binlog.Rows
	unreadable  error // why rows is not to be trusted
}

// each gives the transaction's events with their offsets. An event is valid until the next.
func (t *transaction) each() iter.Seq2[uint64, binlog.Event] {
	return func(yield func(uint64, binlog.Event) bool) {
		if t.events.Spilled == nil {
			for offset, e := range binlog.Events(t.events.Bytes) {
				if !yield(t.unit.Start+uint64(offset), e) {
					return
				}
			}
			return
		}
		spilled := binlog.NewScanner(t.events.Reader())
		for offset, e := range spilled.Events() {
			if !yield(t.unit.Start+offset, e) {
				return
			}
		}
		if err := spilled.Err(); err != nil {
			t.err = fmt.Errorf("read a spilled transaction: %w", err)
		}
	}
}

// rowsEvents gives the events that have rows, grouped into statements as the
// repair groups them. An event is valid until the next.
func (t *transaction) rowsEvents() iter.Seq[*event] {
	return func(yield func(*event) bool) {
		var s *statement
		mapping := false
		for offset, e := range t.each() {
			role := e.Role(t.checksum)
			switch role {
			case binlog.RoleQuery, binlog.RoleBegin, binlog.RoleEnd:
				s = nil
			case binlog.RoleTableMap:
				if !mapping {
					s = s.successor(offset, e.Timestamp())
				}
				if m, err := binlog.ParseTableMap(e, t.checksum); err == nil { // or else the repair has called it corrupt
					s.add(m)
				}
			case binlog.RoleRows:
				if len(e) < binlog.TableHeadSize {
					break
				}
				if s == nil {
					s = s.successor(offset, e.Timestamp())
				}
				if rows := t.parse(s, offset, e); (rows.unreadable != nil || len(rows.rows.Data) > 0) && !yield(rows) {
					return
				}
				if e.EndsStatement() {
					s = nil
				}
			}
			mapping = role == binlog.RoleTableMap
		}
	}
}

func (t *transaction) parse(s *statement, offset uint64, e binlog.Event) *event {
	rows := &event{statement: s, offset: offset, end: offset + uint64(len(e)), id: e.TableID()}
	rows.unreadable = rows.rows.Parse(e, t.checksum)
	if t.checksum && !e.ChecksumOK() {
		rows.unreadable = errors.New("it fails its checksum")
	}
	return rows
}

// successor begins a statement, which keeps the maps of s unless they have expired and s is nil.
func (s *statement) successor(offset uint64, timestamp uint32) *statement {
	next := &statement{start: offset, timestamp: timestamp, under: map[uint64][]int32{}}
	if s != nil {
		next.tables, next.under = slices.Clone(s.tables), maps.Clone(s.under)
	}
	return next
}

func (s *statement) add(m binlog.TableMap) {
	table := s.index(m.Table)
	if table < 0 {
		table, s.tables = int32(len(s.tables)), append(s.tables, reading.Table{Name: m.Table, Columns: m.Columns})
	}
	known := s.tables[table].Columns
	for i := range min(len(known), len(m.Columns)) {
		known[i].Nullable = known[i].Nullable || m.Columns[i].Nullable
	}
	if i, found := slices.BinarySearch(s.under[m.ID], table); !found {
		s.under[m.ID] = slices.Insert(slices.Clone(s.under[m.ID]), i, table)
	}
}

// index gives -1 for a table that is not mapped.
func (s *statement) index(name binlog.TableName) int32 {
	return int32(slices.IndexFunc(s.tables, func(t reading.Table) bool { return t.Name == name }))
}

func (s *statement) names(tables []int32) []binlog.TableName {
	names := make([]binlog.TableName, len(tables))
	for i, table := range tables {
		names[i] = s.tables[table].Name
	}
	return names
}

func (e *event) shared() bool { return len(e.under[e.id]) > 1 }

// candidates are the tables with the event's id and its number of columns.
func (e *event) candidates() []int32 {
	return slices.DeleteFunc(slices.Clone(e.under[e.id]), func(table int32) bool { return len(e.tables[table].Columns) != e.rows.Width })
}

// images reads the values of a row. An insert has no before image, and a delete no after image.
func (e *event) images(row reading.Row) (before, after []reading.Value) {
	return (&reading.Statement{Tables: e.tables}).Images(&reading.Event{Rows: e.rows}, row)
}
