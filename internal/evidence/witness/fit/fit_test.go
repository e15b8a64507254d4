package fit

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

// world is a small problem with the claims as they were given.
type world struct {
	Problem
	given [][]Claim
}

func (w *world) add(claims ...Claim) {
	w.given = append(w.given, claims)
	w.AddStep(claims)
}

// play applies a claim to some counts as a server would.
func (w *world) play(counts []int32, c Claim) ([]int32, bool) {
	counts = slices.Clone(counts)
	for _, id := range c.Removes {
		counts[id]--
		if counts[id] < 0 {
			return nil, false
		}
	}
	for _, id := range c.Adds {
		counts[id]++
		if w.Counts[id].Unique && counts[id] > 1 {
			return nil, false
		}
	}
	return counts, true
}

// ending is a whole reading: the claims of each step, and the counts that they leave.
type ending struct {
	claims [][]int
	counts []int32
}

// everyReading tries them all, one by one.
func (w *world) everyReading() (endings []ending) {
	var walk func(step int, at uint32, so ending)
	walk = func(step int, at uint32, so ending) {
		if step == len(w.given) {
			endings = append(endings, so)
			return
		}
		if !slices.ContainsFunc(w.given[step], func(c Claim) bool { return c.From == at }) {
			walk(step+1, 0, so)
		}
		for n, c := range w.given[step] {
			if counts, ok := w.play(so.counts, c); ok && c.From == at {
				claims := slices.Clone(so.claims)
				claims[step] = append(slices.Clone(claims[step]), n)
				walk(step, c.To, ending{claims, counts})
			}
		}
	}
	before := make([]int32, len(w.Counts))
	for id, c := range w.Counts {
		before[id] = c.Before
	}
	walk(0, 0, ending{make([][]int, len(w.given)), before})
	return endings
}

// randomWorld has two tables of three rows each. In the first, two of them share a unique key.
func randomWorld(dice *rand.Rand) *world {
	const rows, key = 3, 6
	w := new(world)
	for id := range 2 * rows {
		w.AddCount(Count{Table: uint16(id / rows), Before: int32(dice.IntN(2))})
	}
	w.Counts[1].Before *= 1 - w.Counts[0].Before
	w.AddCount(Count{Unique: true, Before: w.Counts[0].Before + w.Counts[1].Before, After: Irrelevant})
	counts := func(table, row int) []CountID {
		switch {
		case row < 0:
			return nil
		case table == 0 && row < 2:
			return []CountID{CountID(row), key}
		}
		return []CountID{CountID(table*rows + row)}
	}
	for range 2 + dice.IntN(6) {
		removes, adds := dice.IntN(rows+2)-2, dice.IntN(rows+1)-1
		claim := func(table int, from, to uint32) Claim {
			return Claim{From: from, To: to, Removes: counts(table, removes), Adds: counts(table, adds), Pinned: dice.IntN(30) == 0, Risky: dice.IntN(10) == 0}
		}
		switch dice.IntN(6) {
		case 0:
			w.add(claim(dice.IntN(2), 0, 1))
		case 1: // the same bytes are one long row, or two short ones
			w.add(claim(0, 0, 1), claim(1, 0, 2), claim(0, 1, 2), claim(1, 1, 2))
		default:
			w.add(claim(0, 0, 1), claim(1, 0, 1))
		}
	}
	return w
}

func (w *world) taken(s *Solution, step int) (claims []int) {
	for n := range w.given[step] {
		if s.Takes(step, n) {
			claims = append(claims, n)
		}
	}
	return claims
}

func TestAgainstEveryReading(t *testing.T) {
	seen := map[Outcome]int{}
	for seed := range uint64(3000) {
		dice := rand.New(rand.NewPCG(seed, 11))
		w := randomWorld(dice)
		endings := w.everyReading()
		if len(endings) == 0 {
			continue
		}
		truth := endings[dice.IntN(len(endings))]
		for id := range w.Counts[:6] {
			w.Counts[id].After = truth.counts[id]
			if seed%3 == 0 && dice.IntN(2) == 0 {
				w.Counts[id].After = Unknown
			}
		}
		fitting := slices.DeleteFunc(endings, func(e ending) bool {
			for id, c := range w.Counts {
				if c.After >= 0 && c.After != e.counts[id] {
					return true
				}
			}
			return false
		})
		solution, err := w.Solve(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		for _, outcome := range solution.Outcomes {
			seen[outcome]++
		}
		if complaint := w.review(solution, truth, fitting); complaint != "" {
			t.Fatalf("seed %d: %s\n%+v\n%+v\n%v", seed, complaint, w.Counts, w.given, solution.Outcomes)
		}
	}
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, []Outcome{Proved, Equivalent, Pending, Pinned}) {
		t.Errorf("the outcomes were %v", seen)
	}
}

// review plays what was settled, and the truth for the rest: that must end in the true tables.
func (w *world) review(s *Solution, truth ending, fitting []ending) string {
	mixed := slices.Clone(truth.claims)
	for step, outcome := range s.Outcomes {
		agree := !slices.ContainsFunc(fitting, func(e ending) bool { return !slices.Equal(e.claims[step], truth.claims[step]) })
		if agree != (outcome == Proved) {
			return "a step is proved only and always if all readings agree on it"
		}
		if outcome <= Equivalent {
			mixed[step] = w.taken(s, step)
		}
		pinned := func(n int) bool { return w.given[step][n].Pinned }
		if outcome == Equivalent && (slices.ContainsFunc(mixed[step], pinned) || slices.ContainsFunc(truth.claims[step], pinned)) {
			return "a pinned claim is equivalent to another"
		}
		if outcome == Equivalent && slices.ContainsFunc(mixed[step], func(n int) bool { return w.given[step][n].Risky }) {
			return "a risky claim is taken without proof"
		}
	}
	at := slices.IndexFunc(fitting, func(e ending) bool { return slices.EqualFunc(e.claims, mixed, slices.Equal) })
	if at < 0 || !slices.Equal(fitting[at].counts, truth.counts) {
		return "what was settled does not lead to the true tables"
	}
	return ""
}

// equalRows has so many inserts of one row, half of which each table got.
func equalRows(inserts int, pinned bool) *world {
	w := new(world)
	a, b := w.AddCount(Count{After: int32(inserts / 2)}), w.AddCount(Count{Table: 1, After: int32(inserts / 2)})
	for range inserts {
		w.add(Claim{To: 1, Adds: []CountID{a}, Pinned: pinned}, Claim{To: 1, Adds: []CountID{b}})
	}
	return w
}

func TestOneReadingWillDoPastTheBound(t *testing.T) {
	w := equalRows(400, false)
	s, _ := w.Solve(t.Context())
	first := 0
	for step, outcome := range s.Outcomes {
		if outcome != Equivalent || s.Rejoins[step] != 399 {
			t.Fatalf("step %d has outcome %d until %d", step, outcome, s.Rejoins[step])
		}
		if s.Takes(step, 0) {
			first++
		}
	}
	if first != 200 {
		t.Errorf("the first table gets %d rows", first)
	}
}

// Changelogs with no key get equal rows, and each is emptied now and then.
func TestAReadingIsFoundAmongManyChangelogs(t *testing.T) {
	const tables = 6
	for seed := range uint64(4) {
		dice, w := rand.New(rand.NewPCG(seed, 11)), new(world)
		var inserts, deletes []Claim
		for table := range uint16(tables) {
			id := []CountID{w.AddCount(Count{Table: table})}
			inserts, deletes = append(inserts, Claim{To: 1, Adds: id}), append(deletes, Claim{To: 1, Removes: id})
		}
		for range 300 {
			table := dice.IntN(tables)
			rows := &w.Counts[table].After
			*rows++
			w.add(inserts...)
			for emptied := dice.IntN(20) == 0; emptied && *rows > 0; *rows-- {
				w.add([][]Claim{deletes, deletes[table : table+1]}[seed%2]...) // in doubt, or by a statement on one table
			}
		}
		s, _ := w.Solve(t.Context())
		counts, possible := make([]int32, tables), true
		for step, outcome := range s.Outcomes {
			if outcome > Equivalent || !possible {
				t.Fatalf("seed %d: step %d has outcome %d, possible: %v", seed, step, outcome, possible)
			}
			counts, possible = w.play(counts, w.given[step][w.taken(s, step)[0]])
		}
		if !slices.EqualFunc(counts, w.Counts, func(got int32, c Count) bool { return got == c.After }) {
			t.Fatalf("seed %d ends in %v, want %+v", seed, counts, w.Counts)
		}
	}
}

func TestTheBoundIsReported(t *testing.T) {
	s, _ := equalRows(2400, true).Solve(t.Context())
	if slices.ContainsFunc(s.Outcomes, func(o Outcome) bool { return o != TooMany }) {
		t.Errorf("the outcomes start with %v", s.Outcomes[:5])
	}
}

func TestDriftNamesItsTableAndSparesOtherGroups(t *testing.T) {
	w := new(world)
	for _, c := range []Count{{After: 1}, {Table: 1, Before: 3}, {}, {Table: 1, After: 1}} {
		w.AddCount(c)
	}
	w.add(Claim{To: 1, Adds: []CountID{0}}, Claim{To: 1, Adds: []CountID{1}})
	w.add(Claim{To: 1, Adds: []CountID{2}}, Claim{To: 1, Adds: []CountID{3}})
	s, _ := w.Solve(t.Context())
	if !slices.Equal(s.Outcomes, []Outcome{NoFit, Proved}) || !s.Takes(1, 1) || len(s.Drift) != 1 || !slices.Equal(s.Drift[0].Tables, []uint16{1}) {
		t.Errorf("%v, %+v", s.Outcomes, s.Drift)
	}
}

func TestEquivalentReadingsFollowProvedHabits(t *testing.T) {
	w := new(world)
	for _, c := range []Count{{}, {Table: 1}, {}, {Table: 1, After: 1}} {
		w.AddCount(c)
	}
	w.add(Claim{To: 1, Adds: []CountID{0}, Habit: 1}, Claim{To: 1, Adds: []CountID{1}, Habit: 2})
	w.add(Claim{To: 1, Removes: []CountID{0}}, Claim{To: 1, Removes: []CountID{1}})
	w.add(Claim{To: 1, Adds: []CountID{2}, Habit: 1}, Claim{To: 1, Adds: []CountID{3}, Habit: 2})
	s, _ := w.Solve(t.Context())
	if s.Outcomes[0] != Equivalent || !s.Takes(0, 1) || !s.Takes(1, 1) {
		t.Errorf("%v: the row that came and went is not in the table that its like were proved to go to", s.Outcomes)
	}
}
