package proof

import (
	"bytes"
	"slices"
)

// outcome sums up the paths that a search has found.
type outcome struct {
	setting *setting
	rows    *rows

	possible rowSet // the rows of all paths
	chosen   rowSet // those of one
	differs  bool   // some path has another effect than that one

	reached map[int32]bool // the places that the chosen path has led to

	given bool  // an earlier search has chosen the path
	next  int32 // then its rows before this index have been compared
}

// newOutcome compares all paths with a given one, or else with one of them.
func newOutcome(s *setting, r *rows, given rowSet) *outcome {
	o := &outcome{setting: s, rows: r, possible: r.newSet(), chosen: given, given: given != nil, reached: map[int32]bool{0: true}}
	if !o.given {
		o.chosen = r.newSet()
	}
	return o
}

// take is given the statement's edges part by part. Between two parts, all paths have given each table as many rows.
func (o *outcome) take(edges []edge) {
	for _, e := range edges {
		o.possible.add(e.index)
	}
	if o.differs || len(edges) == 0 {
		return
	}
	var path []row
	if o.given {
		path = o.givenUpTo(edges[len(edges)-1].end)
	} else {
		path = o.impliedOrder(edges)
		for _, row := range path {
			o.chosen.add(row.index)
		}
	}
	others := slices.ContainsFunc(edges, func(e edge) bool { return !o.chosen.has(e.index) })
	o.differs = others && !o.sameEffect(edges, path)
}

func (o *outcome) givenUpTo(end uint32) (path []row) {
	for index := o.chosen.next(o.next); index >= 0; index = o.chosen.next(o.next) {
		row := o.rows.at(index)
		if row.start >= end {
			break
		}
		path, o.next = append(path, row), index+1
	}
	return path
}

// impliedOrder picks the rows of one path. At each choice it takes the table
// that the triggers put first, or else the one that was mapped first. A replica
// may get one transaction from two repairs, so this must never change.
func (o *outcome) impliedOrder(edges []edge) (path []row) {
	reached, end := o.reached, edges[len(edges)-1].end
	o.reached = map[int32]bool{}
	var choices []row
	for len(edges) > 0 {
		group := sameStart(edges)
		edges, choices = edges[len(group):], choices[:0]
		for _, e := range group {
			if reached[e.from] && !slices.Contains(choices, e.row) {
				choices = append(choices, e.row)
			}
		}
		if len(choices) == 0 {
			continue
		}
		row := o.firstOf(choices)
		path = append(path, row)
		for _, e := range group {
			switch {
			case e.row != row || !reached[e.from]:
				continue
			case e.end == end:
				o.reached[e.to] = true
			default:
				reached[e.to] = true
			}
		}
	}
	return path
}

func (o *outcome) firstOf(rows []row) row {
	for _, r := range rows {
		precedes := func(other row) bool {
			return other != r && o.setting.writesFirst(other.table, r.table, o.rows.change(r))
		}
		if !slices.ContainsFunc(rows, precedes) {
			return r
		}
	}
	return rows[0]
}

// sameEffect reports whether every path gives each table the same rows in the
// same order as one does, and moves no row of a table that depends on others.
func (o *outcome) sameEffect(edges []edge, path []row) bool {
	tables := o.setting.Tables
	ofTable := make([][]row, len(tables))
	for _, row := range path {
		ofTable[row.table] = append(ofTable[row.table], row)
	}
	// How many rows each table has had: at the places of this offset and the next, and on the path.
	onPath := make([]int32, len(tables))
	here, there := map[int32][]int32{}, map[int32][]int32{}
	for _, e := range sameStart(edges) {
		here[e.from] = slices.Clone(onPath)
	}
	for _, own := range path {
		for ; len(edges) > 0 && edges[0].start < own.end; edges = edges[1:] {
			e, counts := edges[0], here[edges[0].from]
			if e.start != own.start || e.end != own.end || int(counts[e.table]) == len(ofTable[e.table]) {
				return false
			}
			moved := e.row != own || !slices.Equal(counts, onPath)
			if moved && tables[e.table].dependsOnOthers() || !o.equal(e.row, ofTable[e.table][counts[e.table]]) {
				return false
			}
			counts = slices.Clone(counts)
			counts[e.table]++
			if known := there[e.to]; known != nil && !slices.Equal(known, counts) {
				return false
			}
			there[e.to] = counts
		}
		onPath[own.table]++
		clear(here)
		here, there = there, here
	}
	return len(edges) == 0
}

func (o *outcome) equal(a, b row) bool {
	return o.rows.change(a) == o.rows.change(b) && bytes.Equal(o.rows.bytes(a), o.rows.bytes(b))
}
