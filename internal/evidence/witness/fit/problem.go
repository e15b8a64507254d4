// Package fit finds the readings of a stretch of the binlog that lead from the
// tables before it to the tables after it.
//
// It knows nothing of rows or servers. A Count is a number that the readings
// change, such as the copies of one row in one table. A step is a piece of an
// event with the ways to read it. Steps that share a Count form a group, and
// groups are searched one by one.
package fit

import (
	"iter"
	"slices"
)

// CountID is an index into Problem.Counts.
type CountID int32

// Count is the number of one table's rows that equal a row image, or that hold a value of a unique key.
type Count struct {
	Before  int32
	After   int32 // or Unknown or Irrelevant
	Table   uint16
	Unique  bool // it may never rise above 1
	overlay bool // it is in Problem.bases
}

// What After may be in place of a number.
const (
	Unknown    = -1 // readings that leave it different end in different tables
	Irrelevant = -2 // it follows from other counts, or its table has been dropped
)

// Claim is one way to read the bytes from one offset of a step to another.
type Claim struct {
	From, To      uint32
	Removes, Adds []CountID // removing comes first
	// Pinned says that it has effects which no Count shows, so that a reading
	// with it is equivalent to no other.
	Pinned bool
	// Risky says that a replica might not apply it as it is. It is taken only if it is proved.
	Risky bool
	// Variant says that it is the same reading as the claim before it, with other
	// effects. The log does not tell which happened, and no decision can.
	Variant bool
	// Habit is shared by the claims that put a row at the same place in like
	// statements into the same table. Of equivalent readings, the one is taken
	// whose habits have been proved most often: triggers repeat themselves.
	Habit uint32
}

// claim is a Claim as it is kept: there may be millions.
type claim struct {
	from, to, habit uint32
	uses            int32 // where its removes and adds start in Problem.uses
	removes, adds   uint8
	reads           uint16 // the bases of its overlays, which follow those
	pinned, risky   bool
	variant         bool
}

// Leaning says where a row is best kept while equivalent readings differ. It outweighs any Habit.
type Leaning int

// The leanings of a table.
const (
	KeepIn  Leaning = 1
	KeepOut Leaning = -1
)

// Problem is a stretch of the binlog. The zero value is an empty one.
type Problem struct {
	Counts   []Count
	Leanings map[uint16]Leaning // by table

	claims []claim
	uses   []CountID
	steps  []int32   // the first claim of each
	parent []CountID // a forest whose trees are the groups
	bases  map[CountID]CountID
}

// Grow makes room for so many more claims, and about so many Counts.
func (p *Problem) Grow(claims, counts int) {
	p.claims, p.uses = slices.Grow(p.claims, claims), slices.Grow(p.uses, counts)
	p.Counts, p.parent = slices.Grow(p.Counts, counts), slices.Grow(p.parent, counts)
}

// AddCount makes a Count that no step has used yet.
func (p *Problem) AddCount(c Count) CountID {
	id := CountID(len(p.Counts))
	p.Counts, p.parent = append(p.Counts, c), append(p.parent, id)
	return id
}

// AddOverlay makes a Count for changes to another that are rolled back. They must
// be possible on top of its value, and leave no trace after the overlay's last use.
func (p *Problem) AddOverlay(base CountID) CountID {
	id := p.AddCount(Count{After: Irrelevant, Table: p.Counts[base].Table, Unique: p.Counts[base].Unique, overlay: true})
	if p.bases == nil {
		p.bases = map[CountID]CountID{}
	}
	p.bases[id] = base
	return id
}

// AddStep appends a step, and gives its number. Its claims are ordered by
// From, and each lies on a path from the first offset to the last.
func (p *Problem) AddStep(claims []Claim) int {
	first := len(p.uses)
	p.steps = append(p.steps, int32(len(p.claims)))
	for _, c := range claims {
		kept := claim{from: c.From, to: c.To, habit: c.Habit, uses: int32(len(p.uses)), removes: uint8(len(c.Removes)), adds: uint8(len(c.Adds)),
			pinned: c.Pinned, risky: c.Risky, variant: c.Variant}
		p.uses = append(append(p.uses, c.Removes...), c.Adds...)
		for _, id := range p.uses[kept.uses:] {
			for ; p.Counts[id].overlay; id = p.bases[id] {
				p.uses, kept.reads = append(p.uses, p.bases[id]), kept.reads+1
			}
		}
		p.claims = append(p.claims, kept)
	}
	for _, id := range p.uses[first:] {
		p.parent[p.Group(id)] = p.Group(p.uses[first])
	}
	return len(p.steps) - 1
}

// MarkRisky sets Risky, and perhaps Pinned too, on so many claims of a step, from its nth on.
func (p *Problem) MarkRisky(step, n, claims int, pin bool) {
	for i := range claims {
		c := &p.claims[int(p.steps[step])+n+i]
		c.risky, c.pinned = true, c.pinned || pin
	}
}

// HasRisky reports whether some claim of a step is.
func (p *Problem) HasRisky(step int) bool {
	first, end := p.span(step)
	return slices.ContainsFunc(p.claims[first:end], func(c claim) bool { return c.risky })
}

// Steps is the number of steps so far.
func (p *Problem) Steps() int { return len(p.steps) }

// Group gives the Count that stands for all of a Count's group, until the next AddStep.
func (p *Problem) Group(id CountID) CountID {
	for p.parent[id] != id {
		p.parent[id] = p.parent[p.parent[id]]
		id = p.parent[id]
	}
	return id
}

// Uses gives the Counts that some claim of a step changes or reads. Do not change the result.
func (p *Problem) Uses(step int) []CountID {
	first, end := p.span(step)
	return p.usesOf(p.claims[first:end])
}

func (p *Problem) usesOf(claims []claim) []CountID {
	last := &claims[len(claims)-1]
	return p.uses[claims[0].uses : last.uses+int32(last.removes)+int32(last.adds)+int32(last.reads)]
}

// Needed gives the Counts of the groups that have a choice. No other Count is looked at.
func (p *Problem) Needed() iter.Seq[CountID] {
	return func(yield func(CountID) bool) {
		open := p.openGroups()
		for id := range CountID(len(p.Counts)) {
			if open[p.Group(id)] && !p.Counts[id].overlay && !yield(id) {
				return
			}
		}
	}
}

func (p *Problem) openGroups() []bool {
	open := make([]bool, len(p.Counts))
	for step := range p.steps {
		if uses := p.Uses(step); p.hasChoice(step) && len(uses) > 0 {
			open[p.Group(uses[0])] = true
		}
	}
	return open
}

// span gives the indexes of a step's claims.
func (p *Problem) span(step int) (first, end int32) {
	if step+1 < len(p.steps) {
		return p.steps[step], p.steps[step+1]
	}
	return p.steps[step], int32(len(p.claims))
}

func (p *Problem) hasChoice(step int) bool {
	first, end := p.span(step)
	return p.original(end-1) > first
}

// original gives the claim of which one is a variant, or else that one.
func (p *Problem) original(claim int32) int32 {
	for p.claims[claim].variant {
		claim--
	}
	return claim
}

func (p *Problem) effects(c *claim) (removes, adds []CountID) {
	uses := p.uses[c.uses:]
	return uses[:c.removes], uses[c.removes : int(c.removes)+int(c.adds)]
}

// groups gives the steps of each group that has a choice, in order.
func (p *Problem) groups() iter.Seq[[]int32] {
	return func(yield func([]int32) bool) {
		const none = 0 // steps are linked by their numbers plus one
		open := p.openGroups()
		head, next := make([]int32, len(p.Counts)), make([]int32, len(p.steps))
		for step := len(p.steps) - 1; step >= 0; step-- {
			uses := p.Uses(step)
			if len(uses) == 0 && p.hasChoice(step) && !yield([]int32{int32(step)}) {
				return
			}
			if len(uses) > 0 && open[p.Group(uses[0])] {
				group := p.Group(uses[0])
				next[step], head[group] = head[group], int32(step+1)
			}
		}
		var steps []int32
		for _, link := range head {
			for steps = steps[:0]; link != none; link = next[link-1] {
				steps = append(steps, link-1)
			}
			if len(steps) > 0 && !yield(steps) {
				return
			}
		}
	}
}
