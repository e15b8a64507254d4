package fit

import (
	"cmp"
	"slices"
)

// state is how some readings leave the counts: the difference from what the
// ledger holds. It is ordered by id, has no zeros, and so stays small however
// large the group is.
type state []offset

type offset struct {
	id CountID
	by int32
}

func (s state) find(id CountID) (int, bool) {
	return slices.BinarySearchFunc(s, id, func(o offset, id CountID) int { return cmp.Compare(o.id, id) })
}

func (s state) of(id CountID) int32 {
	if i, found := s.find(id); found {
		return s[i].by
	}
	return 0
}

// plus changes s in place.
func (s state) plus(id CountID, by int32) state {
	i, found := s.find(id)
	switch {
	case by == 0:
		return s
	case !found:
		return slices.Insert(s, i, offset{id, by})
	case s[i].by+by == 0:
		return slices.Delete(s, i, i+1)
	}
	s[i].by += by
	return s
}

func (s state) hash() (h uint64) {
	for _, o := range s {
		h = (h ^ uint64(o.id)<<32 ^ uint64(uint32(o.by))) * 0x9e3779b97f4a7c15
		h ^= h >> 29
	}
	return h
}

// layer is the distinct states at one offset of one step.
type layer struct {
	first  int32 // the number of its first state, among all of the group
	states []state
	byHash map[uint64][]int32 // once there are too many to compare one by one

	followed []int32 // the places of those from which the search goes on
}

const fewStates = 8

func (l *layer) index(s state) int {
	if l.byHash == nil {
		return slices.IndexFunc(l.states, func(known state) bool { return slices.Equal(known, s) })
	}
	for _, i := range l.byHash[s.hash()] {
		if slices.Equal(l.states[i], s) {
			return int(i)
		}
	}
	return -1
}

func (l *layer) add(s state) int {
	l.states = append(l.states, s)
	unindexed := len(l.states) - 1
	if l.byHash == nil && len(l.states) > fewStates {
		l.byHash, unindexed = map[uint64][]int32{}, 0
	}
	for i := unindexed; l.byHash != nil && i < len(l.states); i++ {
		h := l.states[i].hash()
		l.byHash[h] = append(l.byHash[h], int32(i))
	}
	return len(l.states) - 1
}

// account is what the ledger knows of one Count at the search's place in the group.
type account struct {
	now               int32
	uses              int32 // by the claims that are still to come
	certain           int32 // the sum of those that are the only claim of their step
	mayAdd, mayRemove int32 // by the others
}

// canReach reports whether the claims to come could bring a count from now to after.
func (a *account) canReach(now, after int32) bool {
	lacking := after - now - a.certain
	return -a.mayRemove <= lacking && lacking <= a.mayAdd
}
