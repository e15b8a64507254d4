package proof

import (
	"context"
	"slices"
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
type edge struct{ from, to, row int32 }

// Bounds on a search. They keep its time and memory linear in the rows.
const (
	maxPlacesAtOnce = 256 // at one offset
	maxEdges        = 8 << 20
	workForEachRow  = 2000
	workAtLeast     = 1 << 20
)

// search walks all readings at once, and merges those that reach an offset in the same state.
type search struct {
	*setting
	machine *machine
	rows    *rows
	chains  *chains
	memory  int // how many facts a state may hold

	ahead  map[uint32][]place // by offset
	spare  [][]place
	places int32
	edges  []edge // by their row's start
	work   int    // that is left
}

// run gives the edges that lie on a path through the statement. It is not done if it met a bound.
func (s *search) run(ctx context.Context) (live []edge, done bool, err error) {
	s.ahead, s.places, s.edges = map[uint32][]place{0: {{}}}, 1, nil
	s.work = workAtLeast + workForEachRow*len(s.rows.list)
	list := s.rows.list
	for i, row := range list {
		here, there := s.ahead[row.start()], s.ahead[row.end()]
		if n := len(s.spare) - 1; there == nil && n >= 0 {
			there, s.spare = s.spare[n], s.spare[:n]
		}
		for _, p := range here {
			there = s.follow(p, int32(i), there)
		}
		s.ahead[row.end()] = there
		if len(there) > maxPlacesAtOnce || len(s.edges) > maxEdges || s.work < 0 {
			return nil, false, nil
		}
		if i+1 == len(list) || list[i+1].start() != row.start() {
			delete(s.ahead, row.start())
			s.spare = append(s.spare, here[:0])
		}
		if i%4096 == 0 && ctx.Err() != nil {
			return nil, false, ctx.Err()
		}
	}
	return s.dropDeadEnds(), true, nil
}

// follow adds to there each place that a row leads to from p.
func (s *search) follow(p place, row int32, there []place) []place {
	var ok bool
	p.facts, ok = s.chains.follow(p.facts, row, s.memory)
	if !ok {
		return there
	}
	returns := p.node == top
	if !returns {
		var moves []*move
		moves, returns = s.machine.from(p.node)
		there = s.try(moves, p, row, there)
		returns = returns || s.resume == resumesAlways || s.resume == resumesLater && p.later
	}
	if returns {
		p.later = s.resume == resumesLater && p.id != 0
		moves, _ := s.machine.from(top)
		there = s.try(moves, p, row, there)
	}
	return there
}

func (s *search) try(moves []*move, p place, row int32, there []place) []place {
	table, change := s.rows.list[row].Table, s.rows.change(row)
	s.work -= len(moves)
	for _, m := range moves {
		if m.table != table || m.change != change && m.change != 0 {
			continue
		}
		next, ok := s.take(p.state, m, row)
		if !ok {
			continue
		}
		s.work -= len(there)
		i := slices.IndexFunc(there, func(q place) bool { return q.state == next })
		if i < 0 {
			i, there = len(there), append(there, place{next, s.places})
			s.places++
		}
		if e := (edge{p.id, there[i].id, row}); len(s.edges) == 0 || s.edges[len(s.edges)-1] != e {
			s.edges = append(s.edges, e)
		}
	}
	return there
}

// take gives the state after a move, unless the row cannot make it.
func (s *search) take(at state, m *move, row int32) (state, bool) {
	if s.single { // error 1442; a table past the 32nd has no bit
		if m.direct {
			at.direct |= 1 << m.table
		} else {
			at.triggered |= 1 << m.table
		}
		if at.direct&at.triggered != 0 {
			return at, false
		}
	}
	for _, c := range m.checks {
		if !s.rows.agrees(c, at.saved[c.register], row) {
			return at, false
		}
	}
	at.node = m.to
	if m.save >= 0 {
		at.saved[m.save] = row
	}
	for i := range at.saved {
		if s.machine.nodes[m.to].live>>i&1 == 0 {
			at.saved[i] = 0
		}
	}
	return at, true
}

func (s *search) dropDeadEnds() []edge {
	live := make([]bool, s.places)
	for _, p := range s.ahead[s.rows.end] {
		live[p.id] = true
	}
	first := len(s.edges)
	for _, e := range slices.Backward(s.edges) {
		if live[e.to] {
			first--
			live[e.from], s.edges[first] = true, e
		}
	}
	return s.edges[first:]
}
