package fit

import (
	"cmp"
	"slices"
)

// debts are the rows that the steps with no choice will take from one Count.
type debts struct {
	sum int32   // of all that those steps add and remove
	due []int64 // for each further row that they need, how many steps before the group's end it is first missed
}

// nearest gives the places of as many states as the width allows. If some must go, it keeps
// those that have done most of what is needed soonest. That proves nothing: it only finds a reading more often.
func (s *search) nearest(states []state) []int32 {
	places := make([]int32, len(states))
	for i := range places {
		places[i] = int32(i)
	}
	if len(states) <= s.width {
		return places
	}
	if !s.truncated {
		s.truncated, s.debts = true, s.findDebts()
	}
	distances := make([]int64, len(states))
	for i, state := range states {
		for _, o := range state {
			distances[i] += s.distance(o)
		}
	}
	slices.SortStableFunc(places, func(a, b int32) int { return cmp.Compare(distances[a], distances[b]) })
	return places[:s.width]
}

func (s *search) findDebts() map[CountID]debts {
	all := map[CountID]debts{}
	for n, step := range s.group {
		if s.hasChoice(int(step)) {
			continue
		}
		removes, adds := s.effects(&s.claims[s.steps[step]])
		for _, id := range removes {
			d := all[id]
			d.sum--
			if int(-d.sum) > len(d.due) {
				d.due = append(d.due, int64(len(s.group)-n))
			}
			all[id] = d
		}
		for _, id := range adds {
			all[id] = debts{all[id].sum + 1, all[id].due}
		}
	}
	return all
}

// distance is how much further from the end one offset takes a state. A row that is due early counts for more.
func (s *search) distance(o offset) (distance int64) {
	after, a, d := s.Counts[o.id].After, &s.ledger[o.id], s.debts[o.id]
	if after >= 0 {
		lacking := after - a.now - a.certain
		distance = int64(max(lacking-o.by, o.by-lacking) - max(lacking, -lacking))
	}
	paid := a.now - (d.sum - a.certain) // what the count would be without the steps that have no choice
	for row := max(paid+min(o.by, 0), 0); row < min(paid+max(o.by, 0), int32(len(d.due))); row++ {
		distance -= int64(cmp.Compare(o.by, 0)) * d.due[row]
	}
	return distance
}
