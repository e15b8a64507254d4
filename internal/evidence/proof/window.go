package proof

import "slices"

// handOn gives the outcome the edges up to the last offset at which the statement can be cut in two.
// No row lies across such an offset. Each place there leads to every place ahead, so that
// later rows rule out all of them or none. And the paths to them have given each table as many rows.
func (s *search) handOn() {
	leadsTo, ahead := s.dropDeadEnds()
	if ahead > 64 {
		return
	}
	everyPlace := uint64(1)<<ahead - 1
	counts := map[int32]uint64{} // for each place, a hash of how many rows each table has had
	uneven := false              // two paths to one place differ in that, so no order makes them equal
	var reach uint32
	cut := 0
	for i := 0; i < len(s.edges); {
		group := sameStart(s.edges[i:])
		first := group[0]
		unlike := func(e edge) bool {
			return leadsTo[e.from] != everyPlace || !uneven && counts[e.from] != counts[first.from]
		}
		if reach <= first.start && !slices.ContainsFunc(group, unlike) {
			cut = i
		}
		for _, e := range group {
			count := counts[e.from] + weight(e.table)
			known, reached := counts[e.to]
			uneven = uneven || reached && known != count
			counts[e.to], reach = count, max(reach, e.end)
		}
		i += len(group)
	}
	s.outcome.take(s.edges[:cut])
	s.edges = slices.Delete(s.edges, 0, cut)
}

// weight spreads tables over 64 bits, so that sums of weights are as good as never equal by chance.
func weight(table int32) uint64 {
	w := uint64(table+1) * 0x9e3779b97f4a7c15
	return (w ^ w>>29) * 0xbf58476d1ce4e5b9
}

// dropDeadEnds leaves the edges that lead to a place ahead, and counts those places.
// For each place on the way it gives a bit for each that it leads to, which is exact for up to 64.
func (s *search) dropDeadEnds() (leadsTo map[int32]uint64, ahead int) {
	leadsTo = map[int32]uint64{}
	for _, places := range s.ahead {
		for _, p := range places {
			leadsTo[p.id] = 1 << (ahead % 64)
			ahead++
		}
	}
	first := len(s.edges)
	for _, e := range slices.Backward(s.edges) {
		if places := leadsTo[e.to]; places != 0 {
			first--
			leadsTo[e.from] |= places
			s.edges[first] = e
		}
	}
	s.edges = slices.Delete(s.edges, 0, first)
	return leadsTo, ahead
}

// sameStart gives the edges that start where the first does.
func sameStart(edges []edge) []edge {
	n := 0
	for n < len(edges) && edges[n].start == edges[0].start {
		n++
	}
	return edges[:n]
}
