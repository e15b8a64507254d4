package reading

import (
	"sort"

	"binlogmend/internal/mysql/binlog"
)

// Statement is a statement that its bytes leave open, as evidence sees it: the
// maps and every Rows event from one expiry of the maps to the next.
type Statement struct {
	Transaction binlog.Position // where its transaction starts
	Start       uint64          // the offset of its first Table_map in that file
	ServerID    uint32          // of the server that first logged it
	Thread      uint32          // the connection that ran it; 0 if the log does not say
	BeginStatus []byte          // the status variables of its BEGIN; nil if the log has none
	Timestamp   uint32          // when it began
	First       bool            // it is its transaction's first: only the BEGIN and events that annotate it come before
	Ended       bool            // its last event has the end-of-statement flag
	Tables      []Table         // every mapped table, with a bad id or not, in the order of the maps
	Events      []Event         // in order; those with no rows are left out

	// Notes say, for the operator, what evidence was used or what was lacking.
	// They are logged, so they hold no row values.
	Notes []string

	Maps           int    // how many Table_maps it has: a table has one for each time that it is locked
	BeginTimestamp uint32 // of its BEGIN; 0 if the log has none
	BeginSeconds   int32  // from that to the commit, by the server's own clock

	Key Key // under which a decision on it is kept; set only where there are decisions
}

// Event is a Rows event with the readings that are left. An event with a sound
// id has one, all in its own table.
type Event struct {
	Offset   uint64 // where it starts in the file
	Rows     binlog.Rows
	Readings Graph // never empty; evidence replaces it with a part of itself, and never changes it in place: events share it
}

// Open reports whether any event has several readings left.
func (s *Statement) Open() bool {
	for i := range s.Events {
		if s.Events[i].Readings.Open() {
			return true
		}
	}
	return false
}

// At gives the event that starts at an offset, or nil.
func (s *Statement) At(offset uint64) *Event {
	i := sort.Search(len(s.Events), func(i int) bool { return s.Events[i].Offset >= offset })
	if i == len(s.Events) || s.Events[i].Offset != offset {
		return nil
	}
	return &s.Events[i]
}

// Images reads the values of a row of e. An insert has no before image, and a delete no after image.
func (s *Statement) Images(e *Event, r Row) (before, after []Value) {
	table := &s.Tables[r.Table]
	c := binlog.NewCursor(e.Rows.Data[r.Start:r.End])
	first := table.image(&c, e.Rows.Present)
	switch e.Rows.Change {
	case binlog.Insert:
		return nil, first
	case binlog.Update:
		return first, table.image(&c, e.Rows.PresentAfter)
	default:
		return first, nil
	}
}
