package proof

import (
	"iter"
	"math/bits"
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// rows numbers the rows of all readings of a statement, in the order of their
// starts, and copies none. Offsets run on from one event to the next.
type rows struct {
	statement *reading.Statement
	first     []int32  // for each event and one more, the index of its first row
	base      []uint32 // and its offset
	recent    [64]images
}

// row is one row of some reading.
type row struct {
	start, end          uint32
	table, event, index int32
}

type images struct {
	row           int32 // its index, plus one
	before, after []reading.Value
}

// maxRows keeps a rowSet within 16 MB.
const maxRows = 128 << 20

// newRows gives nil if there are too many.
func newRows(s *reading.Statement) *rows {
	r := &rows{statement: s, first: make([]int32, len(s.Events)+1), base: make([]uint32, len(s.Events)+1)}
	for i := range s.Events {
		e := &s.Events[i]
		if int(r.first[i])+len(e.Readings) > maxRows {
			return nil
		}
		r.first[i+1], r.base[i+1] = r.first[i]+int32(len(e.Readings)), r.base[i]+uint32(len(e.Rows.Data))
	}
	return r
}

func (r *rows) count() int32 { return r.first[len(r.first)-1] }
func (r *rows) end() uint32  { return r.base[len(r.base)-1] }

func (r *rows) all() iter.Seq[row] {
	return func(yield func(row) bool) {
		for event := range r.statement.Events {
			for index := r.first[event]; index < r.first[event+1]; index++ {
				if !yield(r.inEvent(event, index)) {
					return
				}
			}
		}
	}
}

func (r *rows) at(index int32) row {
	after, _ := slices.BinarySearch(r.first, index+1)
	return r.inEvent(after-1, index)
}

func (r *rows) inEvent(event int, index int32) row {
	own, base := r.statement.Events[event].Readings[index-r.first[event]], r.base[event]
	return row{start: base + own.Start, end: base + own.End, table: own.Table, event: int32(event), index: index}
}

func (r *rows) change(of row) binlog.Change { return r.statement.Events[of.event].Rows.Change }

func (r *rows) bytes(of row) []byte {
	base := r.base[of.event]
	return r.statement.Events[of.event].Rows.Data[of.start-base : of.end-base]
}

func (r *rows) images(index int32) images {
	known := &r.recent[int(index)%len(r.recent)]
	if known.row != index+1 {
		event := r.at(index).event
		e := &r.statement.Events[event]
		known.row = index + 1
		known.before, known.after = r.statement.Images(e, e.Readings[index-r.first[event]])
	}
	return *known
}

// agrees reports whether a row passes a check against an earlier one.
func (r *rows) agrees(c check, earlier, later int32) bool {
	source, target := r.images(earlier), r.images(later)
	if c.isSource {
		source, target = target, source
	}
	for _, column := range c.copies {
		image := source.after
		if column.old {
			image = source.before
		}
		v, w := image[column.source], target.after[column.target]
		if !v.Equal(w) && !v.Absent && !w.Absent && (column.nullsAgree || !v.Null && !w.Null) {
			return false
		}
	}
	return true
}

// keep leaves the statement only some rows. Events may share a graph, so none
// is written to, and an event that ends up like the one before shares its graph.
func (r *rows) keep(kept rowSet) {
	var left, previous reading.Graph
	for i := range r.statement.Events {
		e := &r.statement.Events[i]
		left = left[:0]
		for j, own := range e.Readings {
			if kept.has(r.first[i] + int32(j)) {
				left = append(left, own)
			}
		}
		if len(left) == len(e.Readings) {
			continue
		}
		if !slices.Equal(left, previous) {
			previous = slices.Clone(left)
		}
		e.Readings = previous
	}
}

// rowSet holds a bit for each row.
type rowSet []uint64

func (r *rows) newSet() rowSet { return make(rowSet, r.count()/64+1) }

func (s rowSet) add(index int32)      { s[index/64] |= 1 << (index % 64) }
func (s rowSet) has(index int32) bool { return s[index/64]>>(index%64)&1 != 0 }

func (s rowSet) addAll(other rowSet) {
	for i, word := range other {
		s[i] |= word
	}
}

// next gives the first member from an index on, or -1.
func (s rowSet) next(index int32) int32 {
	for ; int(index/64) < len(s); index += 64 - index%64 {
		if word := s[index/64] >> (index % 64); word != 0 {
			return index + int32(bits.TrailingZeros64(word))
		}
	}
	return -1
}
