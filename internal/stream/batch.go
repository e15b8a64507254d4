// Package stream turns a stream of events, from a primary or from files, into
// batches of whole, judged transactions in the primary's own coordinates.
package stream

import (
	"bytes"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/rewrite"
)

// Kind tells transactions from the events that are about files.
type Kind byte

// The kinds of Unit.
const (
	Transaction Kind = iota // or a statement or event that stands alone
	FileStart               // a file's Format_description
	FileEnd                 // its Rotate or Stop
)

// Unit is what a replica gets whole or not at all.
type Unit struct {
	Start, End uint64 // true offsets in the batch's file
	Timestamp  uint32 // of its last event
	ServerID   uint32 // of all its events; 0 if they differ
	Kind       Kind
	Renumbered bool // its repaired events differ from the original
	Split      bool // its repaired events are longer than End-Start
	Unfinished bool // a crash cut it short

	repaired, original span
	extras             *extras
}

// span is a part of the buffer in which a batch was made.
type span struct{ from, to uint32 }

// extras holds what few units have, to keep the others small.
type extras struct {
	verdict            rewrite.Verdict
	repaired, original *spill
}

var noVerdict rewrite.Verdict

// Verdict says whether the unit is skipped or refused, or rests on more than its bytes.
func (u *Unit) Verdict() *rewrite.Verdict {
	if u.extras == nil {
		return &noVerdict
	}
	return &u.extras.verdict
}

func (u *Unit) spills() bool {
	return u.extras != nil && (u.extras.original != nil || u.extras.repaired != nil)
}

// Batch is a run of units from one file.
type Batch struct {
	File   string
	Format *binlog.Format
	Units  []Unit
	Next   binlog.Position // where the stream goes on

	data []byte
	base uint32 // where data starts, as spans count
	loan *loan  // whose memory it has, if it is a clone of a full batch
}

func (b *Batch) bytes(s span) []byte { return b.data[s.from-b.base : s.to-b.base] }

// UnitsAfter leaves out the units that end at or before a position.
func (b *Batch) UnitsAfter(at binlog.Position) []Unit {
	units := b.Units
	for len(units) > 0 && (binlog.Position{File: b.File, Offset: units[0].End}).Compare(at) <= 0 {
		units = units[1:]
	}
	return units
}

// Events are whole events laid end to end: in one piece of memory, or in a spill.
type Events struct {
	Bytes   []byte
	Spilled *io.SectionReader
}

// Size is their length in bytes.
func (e Events) Size() uint64 {
	if e.Spilled != nil {
		return uint64(e.Spilled.Size())
	}
	return uint64(len(e.Bytes))
}

// Reader reads them from the start.
func (e Events) Reader() *io.SectionReader {
	if e.Spilled != nil {
		return io.NewSectionReader(e.Spilled, 0, e.Spilled.Size())
	}
	return io.NewSectionReader(bytes.NewReader(e.Bytes), 0, int64(len(e.Bytes)))
}

// After gives those after the first n bytes.
func (e Events) After(n uint64) Events {
	if e.Spilled != nil {
		return Events{Spilled: io.NewSectionReader(e.Spilled, int64(n), e.Spilled.Size()-int64(n))}
	}
	return Events{Bytes: e.Bytes[n:]}
}

// Repaired gives a unit's events as replicas get them. Look at its Verdict first.
func (b *Batch) Repaired(u *Unit) Events {
	if u.extras != nil && u.extras.repaired != nil {
		return Events{Spilled: u.extras.repaired.reader()}
	}
	return Events{Bytes: b.bytes(u.repaired)}
}

// Original gives a unit's events as the primary logged them.
func (b *Batch) Original(u *Unit) Events {
	if u.extras != nil && u.extras.original != nil {
		return Events{Spilled: u.extras.original.reader()}
	}
	return Events{Bytes: b.bytes(u.original)}
}

// Size is the memory that the batch takes, and whether it also holds spills.
func (b *Batch) Size() (size int64, spills bool) {
	b.eachSpill(func(*spill) { spills = true })
	return int64(len(b.data) + len(b.Units)*int(unsafe.Sizeof(Unit{})) + int(unsafe.Sizeof(*b))), spills
}

// Clone copies a batch so that it outlives the next read. Spills are
// shared, not copied. The caller releases the copy.
func (b *Batch) Clone() *Batch {
	clone := *b
	if batchSize <= len(b.data) && len(b.data) <= loanSize {
		clone.loan, _ = loans.Get().(*loan)
		clone.loan.units = append(clone.loan.units[:0], b.Units...)
		clone.Units, clone.data = clone.loan.units, append(clone.loan.data[:0], b.data...)
	} else {
		clone.Units, clone.data, clone.loan = slices.Clone(b.Units), bytes.Clone(b.data), nil
	}
	clone.Retain()
	return &clone
}

// Retain keeps a clone valid until a matching Release.
func (b *Batch) Retain() {
	b.eachSpill((*spill).retain)
	if b.loan != nil {
		b.loan.users.Add(1)
	}
}

// Release undoes a Clone or a Retain.
func (b *Batch) Release() {
	b.eachSpill((*spill).release)
	if b.loan != nil && b.loan.users.Add(-1) == 0 {
		clear(b.loan.units) // their verdicts may be large
		loans.Put(b.loan)
	}
}

// loan is memory for the clone of a full batch. A fast stream would otherwise keep the collector busy.
type loan struct {
	users atomic.Int32
	units []Unit
	data  []byte
}

const loanSize = batchSize + batchSize/4

var loans = sync.Pool{New: func() any { return &loan{data: make([]byte, loanSize)} }}

// A unit that spills ends its batch, so only the last can hold any.
func (b *Batch) eachSpill(f func(*spill)) {
	if len(b.Units) == 0 || b.Units[len(b.Units)-1].extras == nil {
		return
	}
	last := b.Units[len(b.Units)-1].extras
	if last.original != nil {
		f(last.original)
	}
	if last.repaired != nil && last.repaired != last.original {
		f(last.repaired)
	}
}
