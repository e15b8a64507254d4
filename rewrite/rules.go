package rewrite

import (
	"errors"
	"slices"

	"binlogmend/internal/mysql/binlog"
)

// Rules is a set of rules that never changes. Nil is the empty set.
type Rules struct {
	at       []*Rule // by position
	standing []*Rule
}

// NewRules makes a set of copies of the rules.
func NewRules(rules ...Rule) *Rules {
	set := new(Rules)
	for _, rule := range rules {
		switch {
		case len(rule.Between) == 0:
			set.at = append(set.at, &rule)
		case len(rule.Rows) > 0:
			rule.Between = sortedSet(rule.Between)
			set.standing = append(set.standing, &rule)
		}
	}
	slices.SortStableFunc(set.at, func(a, b *Rule) int { return a.At.Compare(b.At) })
	return set
}

// Touch reports whether a rule points into the transaction from start to end,
// which then needs Repair even if it is sound.
func (s *Rules) Touch(start Position, end uint64) bool {
	return s != nil && len(s.at) > 0 && len(s.within(start, end)) > 0
}

func (s *Rules) within(start Position, end uint64) []*Rule {
	compare := func(r *Rule, p Position) int { return r.At.Compare(p) }
	first, _ := slices.BinarySearchFunc(s.at, start, compare)
	last, _ := slices.BinarySearchFunc(s.at, Position{File: start.File, Offset: end}, compare)
	return s.at[first:last]
}

func (s *Rules) rowsAt(file string, offset uint64) *Rule {
	if s == nil || len(s.at) == 0 {
		return nil
	}
	for _, rule := range s.within(Position{File: file, Offset: offset}, offset+1) {
		if !rule.Skip {
			return rule
		}
	}
	return nil
}

func (s *Rules) between(tables []Table) *Rule {
	if s == nil {
		return nil
	}
	tables = sortedSet(tables)
	for _, rule := range s.standing {
		if slices.Equal(rule.Between, tables) {
			return rule
		}
	}
	return nil
}

// applySkips looks at the rules that point into the transaction: for one that
// skips it, and for those that point at nothing.
func (r *Rewriter) applySkips() error {
	if !r.Rules.Touch(r.tx.Start, r.in.end) {
		return nil
	}
	offset := r.in.start
	for _, rule := range r.Rules.within(r.tx.Start, r.in.end) {
		e, err := r.in.at(offset)
		for err == nil && offset+uint64(len(e)) <= rule.At.Offset {
			offset += uint64(len(e))
			e, err = r.in.at(offset)
		}
		switch {
		case errors.Is(err, binlog.ErrMalformed):
			return nil // the repair will say where
		case err != nil:
			return err
		case offset != rule.At.Offset, !rule.Skip && e.Role(r.tx.Checksum) != binlog.RoleRows:
			r.verdict.Stray = append(r.verdict.Stray, rule)
		case rule.Skip:
			r.verdict.Skip = true
			if r.Observe != nil {
				r.Observe(&Finding{At: rule.At, Timestamp: e.Timestamp(), Basis: ByRule, Rules: []*Rule{rule}})
			}
		}
	}
	return nil
}
