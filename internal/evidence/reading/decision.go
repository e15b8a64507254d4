package reading

import (
	"encoding/binary"
	"iter"
	"math"
	"time"

	"binlogmend/internal/mysql/binlog"
)

// Key names a statement. With the hash, another history at the same position never matches.
type Key struct {
	At   binlog.Position // its first Table_map
	Hash [16]byte        // the start of the SHA-256 of its Table_map and Rows events, without their checksums
}

// Kind says what made a decision. Its text is stored.
type Kind string

// The kinds of decision.
const (
	BySchema   Kind = "schema"     // keys and triggers allow one reading
	ByWitness  Kind = "witness"    // one reading leads from the replica's tables to the primary's
	Equivalent Kind = "equivalent" // several do, and all end in the same tables
)

// Kinds lists them all.
var Kinds = []Kind{BySchema, ByWitness, Equivalent}

// Decision gives the table of each row of one statement, and what proved it.
type Decision struct {
	Key
	Kind        Kind
	Timestamp   uint32             // of the statement
	Tables      []binlog.TableName // all of the statement's, in the order of the maps
	Choices     Choices
	Proof       string          // for the operator, with no row values
	CertainFrom binlog.Position // if Equivalent: from here on, the tables are the primary's whichever reading was true

	// The store sets these.
	Recorded time.Time
	// Series stands for a witness's decision in a detour's digest. Many decisions share
	// one, and so a detour, but two different decisions on a statement never do.
	Series uint32
}

// Decide makes the decision on a statement whose events have one reading left each.
func (s *Statement) Decide(kind Kind, proof string) Decision {
	d := Decision{Key: s.Key, Kind: kind, Timestamp: s.Timestamp, Proof: proof, Tables: make([]binlog.TableName, len(s.Tables))}
	for i := range s.Tables {
		d.Tables[i] = s.Tables[i].Name
	}
	for i := range s.Events {
		if event := &s.Events[i]; !event.Readings.Open() {
			d.Choices = d.Choices.Add(event.Offset-s.Start, event.Readings)
		}
	}
	return d
}

// Choices are the readings that were chosen for a statement's events. This is a stored format, all of unsigned varints.
//
//	for each event:  its distance from the statement's start   for each run: rows, table   0
type Choices []byte

// Run is so many rows in a row of one table, which is an index into the statement's.
type Run struct {
	Table int32
	Rows  int
}

// Add appends one reading of the event that starts so far after its statement.
func (c Choices) Add(distance uint64, path Graph) Choices {
	c = binary.AppendUvarint(c, distance)
	first := 0
	for i, row := range path {
		if i+1 == len(path) || path[i+1].Table != row.Table {
			c = binary.AppendUvarint(binary.AppendUvarint(c, uint64(i+1-first)), uint64(row.Table))
			first = i + 1
		}
	}
	return append(c, 0)
}

// Events gives each event's distance and choice. It ends early at bytes that Add did not write.
func (c Choices) Events() iter.Seq2[uint64, Choice] {
	return func(yield func(uint64, Choice) bool) {
		for distance, choice, rest := c.cut(); choice != nil && yield(distance, choice); {
			distance, choice, rest = rest.cut()
		}
	}
}

// Valid reports whether Add could have written c for a statement of so many tables.
func (c Choices) Valid(tables int) bool {
	for len(c) > 0 {
		var choice Choice
		_, choice, c = c.cut()
		if choice == nil {
			return false
		}
		for run := range choice.Runs() {
			if int(run.Table) >= tables {
				return false
			}
		}
	}
	return true
}

// cut takes off the first event. The choice is nil if there is no whole one.
func (c Choices) cut() (distance uint64, choice Choice, rest Choices) {
	distance, size := binary.Uvarint(c)
	if size <= 0 {
		return 0, nil, nil
	}
	runs := Choice(c[size:])
	after := runs
	for more := true; more; {
		_, after, more = after.cut()
	}
	if len(after) == 0 || after[0] != 0 {
		return 0, nil, nil
	}
	return distance, runs[:len(runs)-len(after)], Choices(after[1:])
}

// Choice is the part of Choices that is about one event.
type Choice []byte

// Runs gives the event's rows in order.
func (c Choice) Runs() iter.Seq[Run] {
	return func(yield func(Run) bool) {
		for run, rest, ok := c.cut(); ok && yield(run); {
			run, rest, ok = rest.cut()
		}
	}
}

// cut takes off the first run, if c starts with one.
func (c Choice) cut() (run Run, rest Choice, ok bool) {
	rows, n := binary.Uvarint(c)
	if n <= 0 || rows == 0 || rows > math.MaxInt32 {
		return Run{}, c, false
	}
	table, m := binary.Uvarint(c[n:])
	if m <= 0 || table > math.MaxInt32 {
		return Run{}, c, false
	}
	return Run{Table: int32(table), Rows: int(rows)}, c[n+m:], true
}

// Follow appends to dst the reading that c names. It reports false if that is not among these.
func (c Choice) Follow(dst, readings Graph) (Graph, bool) {
	var at uint32
	for run := range c.Runs() {
		for range run.Rows {
			for len(readings) > 0 && (readings[0].Start != at || readings[0].Table != run.Table) {
				readings = readings[1:]
			}
			if len(readings) == 0 {
				return dst, false
			}
			dst, at = append(dst, readings[0]), readings[0].End
		}
	}
	return dst, at > 0 && len(readings.From(at)) == 0
}
