package proof

import (
	"bytes"
	"slices"
)

// impliedOrder picks the rows of one path. At each choice it takes the table
// that the triggers put first, or else the one that was mapped first. A replica
// may get one transaction from two repairs, so this must never change.
func (s *search) impliedOrder(edges []edge) (path []int32) {
	reached := make([]bool, s.places)
	reached[0] = true
	var choices []int32
	for len(edges) > 0 {
		n, start := 0, s.rows.list[edges[0].row].start()
		for choices = choices[:0]; n < len(edges) && s.rows.list[edges[n].row].start() == start; n++ {
			if reached[edges[n].from] && !slices.Contains(choices, edges[n].row) {
				choices = append(choices, edges[n].row)
			}
		}
		if len(choices) > 0 {
			row := s.firstOf(choices)
			path = append(path, row)
			for _, e := range edges[:n] {
				reached[e.to] = reached[e.to] || e.row == row && reached[e.from]
			}
		}
		edges = edges[n:]
	}
	return path
}

func (s *search) firstOf(rows []int32) int32 {
	for _, row := range rows {
		if !slices.ContainsFunc(rows, func(other int32) bool {
			return other != row && writesFirst(s.Tables, s.find, int(s.rows.list[other].Table), int(s.rows.list[row].Table), s.rows.change(row))
		}) {
			return row
		}
	}
	return rows[0]
}

// sameEffect reports whether every path gives each table the same rows in the
// same order as one does, and moves no row of a table that depends on others.
func (s *search) sameEffect(edges []edge, path []int32) bool {
	ofTable := make([][]int32, len(s.Tables))
	for _, row := range path {
		table := s.rows.list[row].Table
		ofTable[table] = append(ofTable[table], row)
	}
	// How many rows each table has had: at the places of this offset and the next, and on the path.
	onPath := make([]int32, len(s.Tables))
	here, there := map[int32][]int32{0: slices.Clone(onPath)}, map[int32][]int32{}
	for _, own := range path {
		ownRow := s.rows.list[own]
		for ; len(edges) > 0 && s.rows.list[edges[0].row].start() < ownRow.end(); edges = edges[1:] {
			e := edges[0]
			row, counts := s.rows.list[e.row], here[e.from]
			if row.start() != ownRow.start() || row.end() != ownRow.end() || int(counts[row.Table]) == len(ofTable[row.Table]) {
				return false
			}
			due := ofTable[row.Table][counts[row.Table]]
			moved := e.row != own || !slices.Equal(counts, onPath)
			if moved && s.Tables[row.Table].dependsOnOthers() || s.rows.change(due) != s.rows.change(e.row) || !bytes.Equal(s.rows.bytes(due), s.rows.bytes(e.row)) {
				return false
			}
			counts = slices.Clone(counts)
			counts[row.Table]++
			if known := there[e.to]; known != nil && !slices.Equal(known, counts) {
				return false
			}
			there[e.to] = counts
		}
		onPath[ownRow.Table]++
		clear(here)
		here, there = there, here
	}
	return true
}
