package fit

import (
	"context"
	"slices"
)

// Outcome is what became of a step.
type Outcome byte

// The outcomes, from the best to the worst.
const (
	Proved     Outcome = iota // every reading that fits reads it alike
	Equivalent                // they differ, but all end in the same tables
	Pending                   // they differ in counts whose After is Unknown
	Pinned                    // they differ in a pinned claim
	TooMany                   // the search met its bound
	NoFit                     // no reading of its group fits
)

// Solution has an outcome for each step.
type Solution struct {
	Outcomes []Outcome
	// Rejoins has, for an Equivalent step, the step after which the readings
	// agree again. Those with the same are one choice: take all or none.
	Rejoins []int32
	// Drift has, for each group that nothing fits, the tables of which one is not as its counts say.
	Drift []Drift

	problem *Problem
	taken   []bool // for each claim
	habits  map[uint32]int
}

// Drift is a group that no reading fits.
type Drift struct {
	Steps  []int32
	Tables []uint16
}

// Takes reports whether the reading of a Proved or Equivalent step has its nth claim, or a variant of it.
func (s *Solution) Takes(step, n int) bool { return s.taken[int(s.problem.steps[step])+n] }

// The bounds of a search. A group gets the wide one only if the narrow one did not do.
const (
	narrow   = 32      // states at once
	wide     = 4096    // the same
	maxEdges = 2 << 20 // for which a wide search of a long group is made narrower
)

// Solve needs Before and After of the Counts that are Needed.
func (p *Problem) Solve(ctx context.Context) (*Solution, error) {
	solution := &Solution{
		Outcomes: make([]Outcome, len(p.steps)), Rejoins: make([]int32, len(p.steps)),
		problem: p, taken: make([]bool, len(p.claims)), habits: map[uint32]int{},
	}
	for step, first := range p.steps {
		solution.taken[first] = !p.hasChoice(step)
	}
	s := &search{Problem: p, ledger: make([]account, len(p.Counts))}
	var equivalent [][]int32
	for steps := range p.groups() {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		solution.solve(s, steps)
		if slices.ContainsFunc(steps, func(step int32) bool { return solution.Outcomes[step] == Equivalent }) {
			equivalent = append(equivalent, slices.Clone(steps))
		}
	}
	solution.learnHabits()
	for _, steps := range equivalent {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		solution.solve(s, steps)
	}
	return solution, nil
}

func (s *Solution) learnHabits() {
	for step, outcome := range s.Outcomes {
		first, end := s.problem.span(step)
		for i := first; i < end && outcome == Proved; i++ {
			if s.taken[i] {
				s.habits[s.problem.claims[i].habit]++
			}
		}
	}
}

func (s *Solution) solve(search *search, steps []int32) {
	search.width, search.ignored = narrow, -1
	fits := search.run(steps)
	if search.truncated && (!fits || s.anyReading(steps) == TooMany) {
		search.width = max(narrow, min(wide, maxEdges/s.problem.size(steps)))
		fits = search.run(steps)
	}
	switch {
	case !fits && search.truncated:
		s.mark(steps, TooMany)
	case !fits:
		s.mark(steps, NoFit)
		s.Drift = append(s.Drift, Drift{slices.Clone(steps), search.suspects(steps)})
	case search.truncated:
		s.choose(search, steps)
		s.mark(steps, s.anyReading(steps))
	default:
		s.choose(search, steps)
		s.classify(search, steps)
	}
}

func (p *Problem) size(steps []int32) (claims int) {
	for _, step := range steps {
		first, end := p.span(int(step))
		claims += int(end - first)
	}
	return claims
}

// anyReading says what one reading that fits is worth, when the others have not been looked at.
func (s *Solution) anyReading(steps []int32) Outcome {
	p, outcome := s.problem, Equivalent
	for _, step := range steps {
		first, end := p.span(int(step))
		if end-first > 1 && slices.ContainsFunc(p.claims[first:end], func(c claim) bool { return c.pinned || c.risky }) {
			return TooMany
		}
		if slices.ContainsFunc(p.Uses(int(step)), func(id CountID) bool { return p.Counts[id].After == Unknown }) {
			outcome = Pending
		}
	}
	return outcome
}

// mark gives one outcome to all the steps that have a choice.
func (s *Solution) mark(steps []int32, outcome Outcome) {
	for _, step := range steps {
		if s.problem.hasChoice(int(step)) {
			s.Outcomes[step], s.Rejoins[step] = outcome, steps[len(steps)-1]
		}
	}
}

// choose takes one reading that fits.
func (s *Solution) choose(search *search, steps []int32) {
	at, risks := int32(0), search.risks()
	for n, step := range steps {
		first, end := s.problem.span(int(step))
		clear(s.taken[first:end])
		edges := search.edgesOf(n)
		for at < search.stages[n].firstState {
			best := edge{claim: -1}
			for _, e := range edges {
				safest := e.from == at && search.live[e.to] && search.risk(e)+risks[e.to] == risks[at]
				if safest && (best.claim < 0 || s.votes(e) > s.votes(best)) {
					best = e
				}
			}
			s.taken[s.problem.original(best.claim)], at = true, best.to
		}
	}
}

func (s *Solution) votes(e edge) int {
	p := s.problem
	claim, allVotes := &p.claims[e.claim], len(p.claims)
	leaning := Leaning(0)
	switch removes, adds := p.effects(claim); {
	case len(adds) > 0:
		leaning = p.Leanings[p.Counts[adds[0]].Table]
	case len(removes) > 0:
		leaning = -p.Leanings[p.Counts[removes[0]].Table]
	}
	return int(leaning)*allVotes + s.habits[claim.habit]
}

// classify cuts the group wherever all its readings are in one state. What
// they do between two such places has no effect on what follows.
func (s *Solution) classify(search *search, steps []int32) {
	var differing []int32
	outcome := Equivalent
	for n, step := range steps {
		differs, pinned := false, false
		for _, e := range search.edgesOf(n) {
			if !search.live[e.to] {
				continue
			}
			c, taken := &s.problem.claims[e.claim], s.taken[s.problem.original(e.claim)]
			differs = differs || !taken
			pinned = pinned || c.pinned || taken && c.risky
			if taken && c.variant { // the reading that was chosen may need another variant than a replica applies
				outcome = Pinned
			}
		}
		s.Outcomes[step] = Proved
		if differs {
			differing = append(differing, step)
		}
		if differs && pinned {
			outcome = Pinned
		}
		if search.converges(n) {
			for _, earlier := range differing {
				s.Outcomes[earlier], s.Rejoins[earlier] = outcome, step
			}
			differing, outcome = differing[:0], Equivalent
		}
	}
	for _, step := range differing {
		s.Outcomes[step] = Pending
	}
}

// suspects are the tables without whose counts a reading would fit or, if no one table explains it, all.
func (s *search) suspects(steps []int32) []uint16 {
	var all, suspects []uint16
	for _, step := range steps {
		for _, id := range s.Uses(int(step)) {
			if !slices.Contains(all, s.Counts[id].Table) {
				all = append(all, s.Counts[id].Table)
			}
		}
	}
	for _, table := range all {
		s.width, s.ignored = narrow, int(table)
		if s.run(steps) {
			suspects = append(suspects, table)
		}
	}
	if len(suspects) == 0 {
		return all
	}
	return suspects
}
