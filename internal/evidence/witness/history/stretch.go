// Package history holds what a stretch of the binlog did to the tables that have
// twins: their row changes, and the statements that renamed, altered or may have
// written them. It does no I/O.
package history

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
)

// Stretch is a part of the binlog. It grows at its end, by whole transactions.
type Stretch struct {
	From, To binlog.Position
	Events   []*Event // those that may have a row of a tracked table
	Doubts   []*Doubt
	// Stops are the first of those that are not for twins, which no witness can settle.
	Stops []*stop.Error
	// Untracked has the columns of the other tables that were written.
	Untracked map[binlog.TableName][]binlog.Column
	// Writes is what the writes that were logged as text have named.
	Writes Writes
	// Revision counts the statements and gaps that may have touched a tracked table.
	Revision int

	tracked     map[binlog.TableName]bool
	alterations []alteration
	bulk        bulkChanges
	size        int64
	rollbacks   int
}

// Event is a Rows event whose images have every column.
type Event struct {
	At          binlog.Position
	Transaction *Transaction
	Tables      []reading.Table // of its statement
	Rollback    *Rollback       // that undoes it in transactional tables, or nil
	Readings    reading.Graph
	Data        []byte
	Number      int32 // its place in Stretch.Events
	Change      binlog.Change
	Ordinal     uint8 // among its statement's events, as far as that counts
	Adjoins     bool  // it starts where the one before it in Stretch.Events ends
}

// Rollback is a ROLLBACK, of a transaction or to a savepoint. Its rows are in the log if it had other effects too.
type Rollback struct {
	Number int
	Outer  *Rollback // a later one that goes further back
}

// RollBack undoes the events from the nth on.
func (s *Stretch) RollBack(first int) {
	s.rollbacks++
	rollback := &Rollback{Number: s.rollbacks}
	for _, e := range s.Events[first:] {
		outermost := &e.Rollback
		for *outermost != nil && *outermost != rollback {
			outermost = &(*outermost).Outer
		}
		*outermost = rollback
	}
}

// Depth is the number of rollbacks that undo the same event, this one among them.
func (r *Rollback) Depth() (depth int) {
	for ; r != nil; r = r.Outer {
		depth++
	}
	return depth
}

// Transaction is where one starts and ends in its file.
type Transaction struct{ Start, End uint64 }

// Doubt is a statement at which replicas stop for twins.
type Doubt struct {
	reading.Key
	Timestamp   uint32
	Transaction *Transaction
	Mapped      []binlog.TableName // all of its tables
	Tables      []binlog.TableName // those in doubt
	Open        []*Event           // its events that have several readings
	Known       reading.Choices    // of those for which the schema or a rule has left one
	Obstacle    *Obstacle          // if it cannot be settled, whatever the servers hold
}

// Causes reports whether a stop is for this statement. One with an Obstacle may not have all its events.
func (d *Doubt) Causes(s *stop.Error) bool {
	sameTransaction := d.At.File == s.At.File && d.Transaction.Start == s.Transaction.Offset
	return sameTransaction && (d.Obstacle != nil || slices.ContainsFunc(d.Open, func(e *Event) bool { return e.At == s.At }))
}

// MaxSize bounds the memory that the events of a Stretch may take.
const MaxSize = 1 << 30

// New makes an empty stretch that tracks some tables from its start.
func New(from binlog.Position, tracked []binlog.TableName) *Stretch {
	s := &Stretch{From: from, To: from, tracked: map[binlog.TableName]bool{}, Untracked: map[binlog.TableName][]binlog.Column{}, bulk: newBulkChanges()}
	for _, name := range tracked {
		s.Track(name)
	}
	return s
}

// Track keeps a table's changes from now on.
func (s *Stretch) Track(name binlog.TableName) { s.tracked[name] = true }

// Tracked lists the tables whose changes are kept.
func (s *Stretch) Tracked() []binlog.TableName {
	return slices.SortedFunc(maps.Keys(s.tracked), CompareNames)
}

// Tracks reports whether a table's changes are kept.
func (s *Stretch) Tracks(name binlog.TableName) bool { return s.tracked[name] }

// CompareNames orders tables by database and name.
func CompareNames(a, b binlog.TableName) int {
	if a.Database != b.Database {
		return strings.Compare(a.Database, b.Database)
	}
	return strings.Compare(a.Name, b.Name)
}

// Whole reports whether every change of the tracked tables has been kept. If not, read the stretch again.
func (s *Stretch) Whole() bool {
	for name := range s.tracked {
		if s.Untracked[name] != nil {
			return false
		}
	}
	return true
}

// Full reports whether the stretch has outgrown MaxSize.
func (s *Stretch) Full() bool { return s.size > MaxSize }

// Add copies an event if it may have a row of a tracked table, and gives the copy or nil.
func (s *Stretch) Add(e Event) *Event {
	const overhead = 256 // of an event here, and of its rows in the search
	wanted, last := false, int32(-1)
	for _, row := range e.Readings {
		if row.Table == last {
			continue
		}
		table := &e.Tables[row.Table]
		last, wanted = row.Table, wanted || s.tracked[table.Name]
		if !s.tracked[table.Name] {
			s.Untracked[table.Name] = table.Columns
		}
	}
	if !wanted {
		return nil
	}
	kept := new(Event)
	*kept = e
	kept.Number = int32(len(s.Events))
	kept.Data, kept.Readings = bytes.Clone(e.Data), s.share(e.Readings)
	s.Events = append(s.Events, kept)
	s.size += int64(len(e.Data) + overhead*len(e.Readings))
	return kept
}

// share gives a copy of some readings. Events with rows of the same sizes can have the same one.
func (s *Stretch) share(readings reading.Graph) reading.Graph {
	const recent = 8
	for _, e := range s.Events[max(len(s.Events)-recent, 0):] {
		if slices.Equal(e.Readings, readings) {
			return e.Readings
		}
	}
	return slices.Clone(readings)
}

// AddGap notes changes that cannot be followed: of some tables, or with none given of any.
func (s *Stretch) AddGap(at binlog.Position, what string, tables ...binlog.TableName) {
	a := alteration{verb: obstructs, at: at, names: tables, obstacle: Because(Gap, "%s at %s", what, at)}
	if len(tables) == 0 {
		a.verb = obstructsAll
	}
	s.alter(a)
}

// AddStop notes a transaction that is refused for another reason than twins.
func (s *Stretch) AddStop(refusal *stop.Error) {
	const maxStops = 100
	if len(s.Stops) < maxStops {
		s.Stops = append(s.Stops, refusal)
	}
	s.AddGap(refusal.Transaction, "replicas stop with "+refusal.Reason.Code()+" for the transaction", refusal.Tables...)
}

func (s *Stretch) alter(a alteration) {
	s.alterations = append(s.alterations, a)
	for tracked := range s.tracked {
		if a.mayTouch(tracked) {
			s.Revision++
			return
		}
	}
}

var allColumns = bytes.Repeat([]byte{0xff}, 8192)

// Images reads a row's values. An insert has no before image, and a delete no after image.
func (e *Event) Images(row reading.Row) (before, after []reading.Value) {
	statement, all := reading.Statement{Tables: e.Tables}, allColumns[:(len(e.Tables[row.Table].Columns)+7)/8]
	return statement.Images(&reading.Event{Rows: binlog.Rows{Change: e.Change, Present: all, PresentAfter: all, Data: e.Data}}, row)
}

// Pieces cuts the readings at each offset that all of them pass through.
func (e *Event) Pieces(yield func(reading.Graph) bool) {
	first, reach := 0, uint32(0)
	for i, row := range e.Readings {
		if i > 0 && row.Start == reach {
			if !yield(e.Readings[first:i]) {
				return
			}
			first = i
		}
		reach = max(reach, row.End)
	}
	yield(e.Readings[first:])
}
