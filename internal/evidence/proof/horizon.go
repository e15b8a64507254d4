package proof

import (
	"math"
	"slices"
)

// horizon looks ahead to the next row that the client may have written. Triggers must account for all
// rows before that, so a path on which they have too few left is dropped at once. Without that, each
// choice of inserts to leave out of a trigger would be followed to the end of the trigger.
type horizon struct {
	rows     *rows
	machine  *machine
	resumes  bool
	ofClient []bool // for each table
	longest  []int  // for each node, one more than the most rows that triggers can log after it; 0 if not known yet

	next   int32    // the index of the next row to look at
	reach  uint32   // the furthest end of those before
	joints []uint32 // where every reading has a row end, up to that of the client; the last may be the statement's end
	at     uint32   // where the client's row starts, or the statement ends
}

const endless = math.MaxInt32

func newHorizon(s *setting, m *machine, r *rows) *horizon {
	h := &horizon{rows: r, machine: m, resumes: s.resume != resumesNever, ofClient: make([]bool, len(s.Tables)), longest: make([]int, len(m.nodes))}
	for _, table := range s.clientTables() {
		h.ofClient[table] = true
	}
	return h
}

// reaches reports whether the triggers can go on from a node, after a row, for as long as they must.
func (h *horizon) reaches(node int32, after row) bool {
	if h.at <= after.start {
		h.lookPast(after.start)
	}
	passed, _ := slices.BinarySearch(h.joints, after.end+1)
	return len(h.joints)-passed <= h.mostRows(node)
}

func (h *horizon) lookPast(offset uint32) {
	h.joints = h.joints[:0]
	for ; h.next < h.rows.count(); h.next++ {
		row := h.rows.at(h.next)
		if row.start == h.reach && row.start > offset {
			h.joints = append(h.joints, row.start)
		}
		if row.start > offset && h.ofClient[row.table] {
			h.at = row.start
			return
		}
		h.reach = max(h.reach, row.end)
	}
	h.at = h.rows.end()
	h.joints = append(h.joints, h.at)
}

// mostRows is how many rows triggers can log after a node, before the client's next.
func (h *horizon) mostRows(node int32) int {
	if h.longest[node] > 0 {
		return h.longest[node] - 1
	}
	h.longest[node] = endless // for a loop that leads back here
	moves, returns := h.machine.allFrom(node)
	most := 0
	if node != top && (returns || h.resumes) {
		most = h.mostRows(top)
	}
	for _, m := range moves {
		if !m.direct {
			most = max(most, min(1+h.mostRows(m.to), endless-1))
		}
	}
	h.longest[node] = most + 1
	return most
}
