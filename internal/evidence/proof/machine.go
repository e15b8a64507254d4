package proof

import (
	"cmp"
	"slices"

	"binlogmend/internal/mysql/binlog"
)

// machine accepts each sequence of rows that the triggers allow. It is a finite
// automaton, since no trigger may write a table that a statement above it uses
// (error 1442). A few registers hold rows that later ones must agree with.
//
// Node 0 is the client's level, at which any write may start. Every node
// accepts: a statement can end after any row, by an error that is not undone.
type machine struct {
	nodes []node
}

const (
	top       = 0
	registers = 3
	maxNodes  = 20_000
)

type node struct {
	moves []*move
	skips []int32 // nodes reached with no row
	live  uint8   // a bit for each register that a later move looks at

	closed  bool    // these two are set:
	reach   []*move // the moves after any skips, short of those from the top, by table
	returns bool    // skips lead to the top
}

// move is the logging of one row.
type move struct {
	table  int32
	change binlog.Change // 0 for any
	to     int32
	direct bool // the client wrote it, not a trigger
	save   int  // the register that takes the row, or -1
	checks []check
}

// check says that columns of a row hold the values of an earlier one's.
type check struct {
	register int
	copies   []copied
	isSource bool // the values went from this row to the earlier one, as a BEFORE trigger's do
}

// copied is a column that a trigger's insert sets to NEW.x or OLD.x.
type copied struct {
	old            bool
	source, target int
	nullsAgree     bool // both can be NULL, so that neither turns NULL into a default
}

// from gives a table's moves that can follow a node, and whether those of the top can too.
func (m *machine) from(at, table int32) (moves []*move, returns bool) {
	moves, returns = m.allFrom(at)
	first, _ := slices.BinarySearchFunc(moves, table, func(mv *move, table int32) int { return cmp.Compare(mv.table, table) })
	last := first
	for last < len(moves) && moves[last].table == table {
		last++
	}
	return moves[first:last], returns
}

func (m *machine) allFrom(at int32) (moves []*move, returns bool) {
	n := &m.nodes[at]
	if !n.closed {
		m.close(at)
	}
	return n.reach, n.returns
}

// after gives the node at which a move ends, or the top if nothing else can follow there.
func (m *machine) after(mv *move) int32 {
	if moves, returns := m.allFrom(mv.to); returns && len(moves) == 0 {
		return top
	}
	return mv.to
}

// close follows a node's skips.
func (m *machine) close(at int32) {
	n := &m.nodes[at]
	n.closed = true
	seen, queue := map[int32]bool{at: true}, []int32{at}
	for i := 0; i < len(queue); i++ {
		n.reach = append(n.reach, m.nodes[queue[i]].moves...)
		for _, next := range m.nodes[queue[i]].skips {
			if next == top {
				n.returns = true
			} else if !seen[next] {
				seen[next], queue = true, append(queue, next)
			}
		}
	}
	slices.SortStableFunc(n.reach, func(a, b *move) int { return cmp.Compare(a.table, b.table) })
}

// findLive works out where each register matters, so that states which differ in nothing else become one.
func (m *machine) findLive() {
	for changed := true; changed; {
		changed = false
		for i := range slices.Backward(m.nodes) {
			n := &m.nodes[i]
			live := n.live
			for _, next := range n.skips {
				live |= m.nodes[next].live
			}
			for _, mv := range n.moves {
				after := m.nodes[mv.to].live
				if mv.save >= 0 {
					after &^= 1 << mv.save
				}
				for _, c := range mv.checks {
					after |= 1 << c.register
				}
				live |= after
			}
			changed, n.live = changed || live != n.live, live
		}
	}
}
