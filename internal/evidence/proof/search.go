package proof

import (
	"context"
	"errors"
)

// state is all that the rows so far mean for those to come.
type state struct {
	node      int32
	later     bool // the first statement may be over
	direct    uint32
	triggered uint32 // a bit for each table that the client wrote, and each that a trigger wrote
	saved     [registers]int32
	facts     facts
}

// place is a state at an offset.
type place struct {
	state
	id int32
}

// edge is a row that leads from one place to another. Place 0 is the start.
type edge struct {
	from, to int32
	row
}

// Bounds on a search. They keep its time linear in the rows, and its memory small.
const (
	maxPlacesAtOnce = 256 // at one offset
	maxPlaces       = 1 << 30
	maxEdges        = 1 << 19 // that cannot be handed on yet
	workForEachRow  = 2000
	workAtLeast     = 1 << 20
)

// minWindow is how many edges gather before those that are certain are handed on. Tests lower it.
var minWindow = 1 << 12

var errTooMany = errors.New("the statement has too many readings to follow")

// search walks all readings at once, and merges those that reach an offset in the same state.
// It hands the edges that later rows cannot affect to its outcome, and forgets them.
type search struct {
	*setting
	machine *machine
	rows    *rows
	chains  *chains
	memory  int // how many facts a state may hold
	outcome *outcome
	horizon *horizon // nil if the client may write any table

	ahead  map[uint32][]place // by offset
	spare  [][]place
	places int32
	edges  []edge // by their row's start
	window int    // how many may gather
	work   int    // that is left
}

// run reports whether any path leads through the statement. It gives errTooMany if it meets a bound.
func (s *search) run(ctx context.Context) (found bool, err error) {
	s.ahead, s.places, s.window = map[uint32][]place{0: {{}}}, 1, minWindow
	s.work = workAtLeast + workForEachRow*int(s.rows.count())
	if s.plainOnly {
		s.horizon = newHorizon(s.setting, s.machine, s.rows)
	}
	offset, here := uint32(0), s.ahead[0]
	for row := range s.rows.all() {
		if row.start != offset {
			s.leave(offset)
			if len(s.ahead) == 0 {
				return false, nil
			}
			offset, here = row.start, s.ahead[row.start]
		}
		if !s.step(here, row) {
			return false, errTooMany
		}
		if row.index%4096 == 0 && ctx.Err() != nil {
			return false, ctx.Err()
		}
	}
	delete(s.ahead, offset)
	s.dropDeadEnds()
	s.outcome.take(s.edges)
	return len(s.edges) > 0, nil
}

// step follows a row from all places at its start. It reports whether the search is still within its bounds.
func (s *search) step(here []place, row row) bool {
	there := s.ahead[row.end]
	if n := len(s.spare) - 1; there == nil && n >= 0 {
		there, s.spare = s.spare[n], s.spare[:n]
	}
	for i := range here {
		there = s.follow(&here[i], row, there)
	}
	if len(there) > 0 {
		s.ahead[row.end] = there
	} else if there != nil {
		s.spare = append(s.spare, there)
	}
	return len(there) <= maxPlacesAtOnce && len(s.edges) <= maxEdges && s.places <= maxPlaces && s.work >= 0
}

// leave is called when all rows from an offset have been followed.
func (s *search) leave(offset uint32) {
	if left := s.ahead[offset]; left != nil {
		s.spare = append(s.spare, left[:0])
		delete(s.ahead, offset)
	}
	if len(s.edges) >= s.window {
		s.handOn()
		s.window = max(minWindow, 2*len(s.edges))
	}
}

// follow adds to there each place that a row leads to from p.
func (s *search) follow(p *place, row row, there []place) []place {
	var inTriggers, fromTop []*move
	returns := p.node == top
	if !returns {
		inTriggers, returns = s.machine.from(p.node, row.table)
	}
	if returns || s.resume == resumesAlways || s.resume == resumesLater && p.later {
		fromTop, _ = s.machine.from(top, row.table)
	}
	s.work--
	if len(inTriggers)+len(fromTop) == 0 {
		return there
	}
	facts, ok := s.chains.follow(&p.facts, row, s.memory)
	if !ok {
		return there
	}
	from := *p
	from.facts = facts
	there = s.try(inTriggers, &from, row, there)
	from.later = s.resume == resumesLater && p.id != 0
	return s.try(fromTop, &from, row, there)
}

func (s *search) try(moves []*move, p *place, row row, there []place) []place {
	change := s.rows.change(row)
	s.work -= len(moves)
	for _, m := range moves {
		if m.change != change && m.change != 0 || s.horizon != nil && !s.horizon.reaches(m.to, row) {
			continue
		}
		next := p.state
		if !s.take(&next, m, row.index) {
			continue
		}
		s.work -= len(there)
		i := 0
		for i < len(there) && there[i].state != next {
			i++
		}
		if i == len(there) {
			there = append(there, place{next, s.places})
			s.places++
		}
		if e := (edge{p.id, there[i].id, row}); len(s.edges) == 0 || s.edges[len(s.edges)-1] != e {
			s.edges = append(s.edges, e)
		}
	}
	return there
}

// take changes a state by a move. It reports whether the row can make it.
func (s *search) take(at *state, m *move, row int32) bool {
	if s.single { // error 1442; a table past the 32nd has no bit
		if m.direct {
			at.direct |= 1 << m.table
		} else {
			at.triggered |= 1 << m.table
		}
		if at.direct&at.triggered != 0 {
			return false
		}
	}
	for _, c := range m.checks {
		if !s.rows.agrees(c, at.saved[c.register], row) {
			return false
		}
	}
	at.node = s.machine.after(m)
	if m.save >= 0 {
		at.saved[m.save] = row
	}
	for i := range at.saved {
		if s.machine.nodes[m.to].live>>i&1 == 0 {
			at.saved[i] = 0
		}
	}
	return true
}
