package fit

import (
	"cmp"
	"math"
	"slices"
)

// search goes forward through one group with the states that can be reached,
// and then back from its end to find those that lie on a reading that fits.
type search struct {
	*Problem
	ledger  []account
	width   int // the most states of a layer that are followed
	ignored int // a table whose counts are not believed, or -1

	group     []int32           // its steps
	debts     map[CountID]debts // once it is truncated
	edges     []edge
	stages    []stage // one for each step that was reached
	states    int32
	truncated bool   // some state was dropped for the width alone
	live      []bool // for each state: it leads to the end
	scratch   state
}

// edge is a claim that leads from one state to another.
type edge struct{ from, to, claim int32 }

// stage is where a step's edges end, and the states after it.
type stage struct{ edgesEnd, firstState, statesEnd int32 }

// run reports whether some reading of the steps fits.
func (s *search) run(steps []int32) bool {
	s.edges, s.stages, s.states, s.truncated = s.edges[:0], s.stages[:0], 1, false
	s.group = steps
	s.openLedger(steps)
	current := layer{states: []state{nil}}
	for _, step := range steps {
		current = s.cross(int(step), current)
		if len(current.states) == 0 {
			return false
		}
		s.rebase(current.states)
		s.stages = append(s.stages, stage{int32(len(s.edges)), current.first, s.states})
	}
	s.live = append(s.live[:0], make([]bool, s.states)...)
	for last := current.first; last < s.states; last++ {
		s.live[last] = true
	}
	for _, e := range slices.Backward(s.edges) {
		s.live[e.from] = s.live[e.from] || s.live[e.to]
	}
	return true
}

func (s *search) openLedger(steps []int32) {
	for _, step := range steps {
		for _, id := range s.Uses(int(step)) {
			s.ledger[id] = account{now: s.Counts[id].Before}
		}
	}
	for _, step := range steps {
		first, end := s.span(int(step))
		for i := first; i < end; i++ {
			s.book(&s.claims[i], end-first == 1, +1)
		}
	}
}

// book enters a claim among those to come, or with a sign of -1 takes it out.
func (s *search) book(c *claim, certain bool, sign int32) {
	for _, id := range s.usesOf([]claim{*c}) {
		s.ledger[id].uses += sign
	}
	removes, adds := s.effects(c)
	for _, id := range removes {
		a := &s.ledger[id]
		if certain {
			a.certain -= sign
		} else {
			a.mayRemove += sign
		}
	}
	for _, id := range adds {
		a := &s.ledger[id]
		if certain {
			a.certain += sign
		} else {
			a.mayAdd += sign
		}
	}
}

// cross gives the states after a step. It takes the step's offsets in order, and at each the claims that end there.
func (s *search) cross(step int, start layer) layer {
	first, end := s.span(step)
	claims := s.claims[first:end]
	byEnd := make([]int32, len(claims))
	for i := range byEnd {
		byEnd[i] = int32(i)
	}
	slices.SortStableFunc(byEnd, func(a, b int32) int { return cmp.Compare(claims[a].to, claims[b].to) })

	layers := map[uint32]layer{claims[0].from: start}
	var target layer
	passed := 0 // the claims that start before the offset
	for n, i := range byEnd {
		c := &claims[i]
		if n == 0 || c.to != claims[byEnd[n-1]].to {
			target = layer{first: s.states}
		}
		for ; passed < len(claims) && claims[passed].from < c.to; passed++ {
			s.book(&claims[passed], len(claims) == 1, -1)
		}
		rivals, _ := slices.BinarySearchFunc(claims, c.from, func(c claim, from uint32) int { return cmp.Compare(c.from, from) })
		source := layers[c.from]
		if source.followed == nil {
			source.followed = s.nearest(source.states)
			layers[c.from] = source
		}
		s.follow(first+i, claims[rivals:passed], source, &target)
		layers[c.to] = target
	}
	return target
}

// follow takes each state of a layer along one claim. Passed are the claims that this takes or leaves for good.
func (s *search) follow(index int32, passed []claim, source layer, target *layer) {
	for _, i := range source.followed {
		s.scratch = append(s.scratch[:0], source.states[i]...)
		if !s.apply(&s.claims[index]) || !s.review(passed) {
			continue
		}
		after := target.index(s.scratch)
		if after < 0 {
			after = target.add(slices.Clone(s.scratch))
			s.states++
		}
		s.edges = append(s.edges, edge{source.first + i, target.first + int32(after), index})
	}
}

// apply changes the scratch state, unless a row is not there to remove or a key is taken.
func (s *search) apply(c *claim) bool {
	removes, adds := s.effects(c)
	for _, id := range removes {
		if s.believed(id) && !s.Counts[id].Unique && s.value(id) < 1 {
			return false
		}
		s.scratch = s.scratch.plus(id, -1)
	}
	for _, id := range adds {
		if s.believed(id) && s.Counts[id].Unique && s.value(id) > 0 {
			return false
		}
		s.scratch = s.scratch.plus(id, +1)
	}
	return true
}

// review reports whether the counts of some claims can still end as they must. It forgets those that matter no more.
func (s *search) review(passed []claim) bool {
	for _, id := range s.usesOf(passed) {
		after, a := s.Counts[id].After, &s.ledger[id]
		switch {
		case !s.believed(id), after == Irrelevant && a.uses == 0:
			s.scratch = s.scratch.plus(id, -s.scratch.of(id))
		case after >= 0 && !a.canReach(s.value(id), after):
			return false
		}
	}
	return true
}

func (s *search) value(id CountID) int32 {
	value := s.ledger[id].now + s.scratch.of(id)
	if s.Counts[id].overlay {
		value += s.value(s.bases[id])
	}
	return value
}

func (s *search) believed(id CountID) bool { return int(s.Counts[id].Table) != s.ignored }

// rebase moves the first state into the ledger, so that the others hold only how they differ from it.
func (s *search) rebase(states []state) {
	for _, o := range states[0] {
		s.ledger[o.id].now += o.by
		for i := 1; i < len(states); i++ {
			states[i] = states[i].plus(o.id, -o.by)
		}
	}
	states[0] = nil
}

// risks gives, for each live state, the fewest risky claims on a way to the end.
func (s *search) risks() []int32 {
	risks := make([]int32, s.states)
	for state := range s.stages[len(s.stages)-1].firstState {
		risks[state] = math.MaxInt32
	}
	for _, e := range slices.Backward(s.edges) {
		if s.live[e.to] {
			risks[e.from] = min(risks[e.from], s.risk(e)+risks[e.to])
		}
	}
	return risks
}

func (s *search) risk(e edge) int32 {
	if s.claims[e.claim].risky {
		return 1
	}
	return 0
}

// edgesOf gives the edges of the group's nth step.
func (s *search) edgesOf(n int) []edge {
	if n == 0 {
		return s.edges[:s.stages[0].edgesEnd]
	}
	return s.edges[s.stages[n-1].edgesEnd:s.stages[n].edgesEnd]
}

// converges reports whether all readings that fit are in one state after the group's nth step.
func (s *search) converges(n int) bool {
	live := s.live[s.stages[n].firstState:s.stages[n].statesEnd]
	return !slices.Contains(live[slices.Index(live, true)+1:], true)
}
