package reading

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"binlogmend/internal/mysql/binlog"
)

// Row is the claim that Data[Start:End] of a Rows event is one row of a table.
type Row struct {
	Start, End uint32
	Table      int32 // an index into the statement's tables
}

// Graph holds an event's readings: every Row that lies on some path through
// the event, ordered by Start and then by Table. It is empty if there is none.
type Graph []Row

// Open reports whether g holds several readings.
func (g Graph) Open() bool {
	for i := 1; i < len(g); i++ {
		if g[i].Start == g[i-1].Start {
			return true
		}
	}
	return false
}

// From gives the rows that start at an offset.
func (g Graph) From(offset uint32) Graph {
	first, _ := slices.BinarySearchFunc(g, offset, func(r Row, at uint32) int { return int(r.Start) - int(at) })
	last := first
	for last < len(g) && g[last].Start == offset {
		last++
	}
	return g[first:last]
}

// First appends to dst the reading that takes the first row at each choice.
func (g Graph) First(dst Graph) Graph {
	var at uint32
	for _, r := range g {
		if r.Start == at {
			dst, at = append(dst, r), r.End
		}
	}
	return dst
}

// InDoubt calls f for each row that some reading lacks.
func (g Graph) InDoubt(f func(Row)) {
	var reach uint32 // how far the rows before this one go
	for i, r := range g {
		if reach > r.Start || i+1 < len(g) && g[i+1].Start < r.End {
			f(r)
		}
		reach = max(reach, r.End)
	}
}

// Count is the number of readings, or limit if there are more.
func (g Graph) Count(limit int) int {
	ways, end := map[uint32]int{0: 1}, uint32(0)
	for _, r := range g {
		ways[r.End] = min(ways[r.End]+ways[r.Start], limit)
		end = max(end, r.End)
	}
	if len(g) == 0 {
		return 0
	}
	return ways[end]
}

// Keep gives the readings of g that use only rows that keep accepts.
func (g Graph) Keep(keep func(Row) bool) Graph {
	var size uint32
	for _, r := range g {
		size = max(size, r.End)
	}
	var reached offsets
	reached.reset(int(size), 0)
	var kept Graph
	for _, r := range g {
		if reached.has(r.Start) && keep(r) {
			kept = append(kept, r)
			reached.add(r.End)
		}
	}
	return kept.dropDeadEnds(&reached, int(size))
}

// dropDeadEnds removes in place the rows from which no path leads to offset size.
func (g Graph) dropDeadEnds(live *offsets, size int) Graph {
	live.reset(size, uint32(size))
	first := len(g)
	for i := len(g) - 1; i >= 0; i-- {
		if live.has(g[i].End) {
			live.add(g[i].Start)
			first--
			g[first] = g[i]
		}
	}
	return g[first:]
}

// Outcome says how far the bytes of an event could be read.
type Outcome byte

// The outcomes of Reader.Read.
const (
	Complete    Outcome = iota // the graph holds every reading
	UnknownType                // a row may be there whose end cannot be found, so nothing is ruled out
	TooMany                    // the graph would not fit in memory
)

// maxRows bounds a graph at 48 MB. A server cuts its events at about 1 KB.
const maxRows = 4 << 20

// Reader finds readings, and reuses its memory from one event to the next.
type Reader struct {
	rows    Graph
	reached offsets
}

// Read finds the readings of an event among the candidates, which are indexes,
// in ascending order, of tables as wide as the event. The graph is valid until
// the next call.
func (r *Reader) Read(ev *binlog.Rows, tables []Table, candidates []int32) (Graph, Outcome) {
	data, update := ev.Data, ev.Change == binlog.Update
	present, presentAfter := countBits(ev.Present, ev.Width), 0
	if update {
		presentAfter = countBits(ev.PresentAfter, ev.Width)
	}
	rows := r.rows[:0]
	r.reached.reset(len(data), 0)
	for at := 0; at < len(data); at = r.reached.after(at) {
		var nulls uint64
		if present == ev.Width && at+8 <= len(data) {
			nulls = binary.LittleEndian.Uint64(data[at:])
		}
		for _, i := range candidates {
			if nulls&tables[i].notNull != 0 {
				continue
			}
			end := tables[i].imageEnd(data, at, ev.Present, present)
			if update && end >= 0 {
				end = tables[i].imageEnd(data, end, ev.PresentAfter, presentAfter)
			}
			if end == unknown {
				return nil, UnknownType
			}
			if end >= 0 {
				rows = append(rows, Row{uint32(at), uint32(end), i})
				r.reached.add(uint32(end))
			}
		}
		if len(rows) > maxRows {
			return nil, TooMany
		}
	}
	r.rows = rows
	return rows.dropDeadEnds(&r.reached, len(data)), Complete
}

// Misfits reports whether the bytes of an event rule out that all its rows are t's. It is Read for one table, with no graph.
func (t *Table) Misfits(ev *binlog.Rows) bool {
	if len(t.Columns) != ev.Width {
		return len(ev.Data) > 0
	}
	update := ev.Change == binlog.Update
	present, presentAfter := countBits(ev.Present, ev.Width), countBits(ev.PresentAfter, ev.Width)
	at := 0
	for at >= 0 && at < len(ev.Data) {
		at = t.imageEnd(ev.Data, at, ev.Present, present)
		if update && at >= 0 {
			at = t.imageEnd(ev.Data, at, ev.PresentAfter, presentAfter)
		}
	}
	return at == misfit
}

// countBits counts the ones among the first n bits.
func countBits(bitmap []byte, n int) (ones int) {
	for _, b := range bitmap {
		if n < 8 {
			b &= 1<<n - 1
		}
		ones += bits.OnesCount8(b)
		n -= 8
	}
	return ones
}

// offsets is a set of byte offsets.
type offsets []uint64

// reset makes the set hold only first, with room for offsets up to size.
func (s *offsets) reset(size int, first uint32) {
	if size < 64 && cap(*s) > 0 {
		*s = append((*s)[:0], 1<<first)
		return
	}
	*s = append((*s)[:0], make(offsets, size/64+1)...)
	s.add(first)
}

func (s offsets) add(at uint32)      { s[at/64] |= 1 << (at % 64) }
func (s offsets) has(at uint32) bool { return s[at/64]>>(at%64)&1 != 0 }

// after is the lowest offset above at, or one beyond all.
func (s offsets) after(at int) int {
	for at++; at/64 < len(s); at += 64 - at%64 {
		if word := s[at/64] >> (at % 64); word != 0 {
			return at + bits.TrailingZeros64(word)
		}
	}
	return at
}
