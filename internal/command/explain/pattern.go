package explain

import (
	"iter"
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/rewrite"
)

// pattern is the rows of a rule on their way through a statement.
type pattern struct {
	rows    []int32 // tables, which repeat
	between []int32 // the tables whose rows count; nil if all do
	taken   int
}

func (s *statement) patternOf(rule *rewrite.Rule) *pattern {
	if rule == nil {
		return nil
	}
	p := new(pattern)
	for _, name := range rule.Rows {
		p.rows = append(p.rows, s.index(name))
	}
	for _, name := range rule.Between {
		p.between = append(p.between, s.index(name))
	}
	return p
}

// follow appends to path the reading that the pattern names for the next event.
func (p *pattern) follow(readings, path reading.Graph) (_ reading.Graph, fits bool) {
	for choices := readings.From(0); len(choices) > 0; choices = readings.From(path[len(path)-1].End) {
		i := 0
		if p.between == nil || slices.Contains(p.between, choices[0].Table) {
			want := p.rows[p.taken%len(p.rows)]
			i = slices.IndexFunc(choices, func(row reading.Row) bool { return row.Table == want })
			if i < 0 {
				return path, false
			}
			p.taken++
		}
		path = append(path, choices[i])
	}
	return path, true
}

// followsEachRow reports whether a pattern that fits looks like a trigger's work: all its rows are
// inserts, and there is one round of them for each row of one other table, always after it or always before.
func (p *pattern) followsEachRow(events iter.Seq[*readEvent]) bool {
	order := pattern{rows: p.rows, between: p.between}
	rounds := map[int32]*lockstep{}
	inserts := 0
	for e := range events {
		path, _ := order.follow(e.left, nil)
		for _, row := range path {
			if !slices.Contains(p.between, row.Table) {
				rounds[row.Table] = rounds[row.Table].next(inserts, len(p.rows))
			} else if e.rows.Change != binlog.Insert {
				return false
			} else {
				inserts++
			}
		}
	}
	for _, other := range rounds {
		if !other.broken && other.rows*len(p.rows) == inserts {
			return true
		}
	}
	return false
}

// lockstep follows the rows of a table that may fire a trigger.
type lockstep struct {
	rows   int
	lead   int // the inserts before its first row
	broken bool
}

func (l *lockstep) next(inserts, period int) *lockstep {
	if l == nil {
		l = &lockstep{lead: inserts, broken: inserts != 0 && inserts != period}
	}
	l.broken = l.broken || inserts != l.lead+l.rows*period
	l.rows++
	return l
}

const (
	maxPatterns   = 16  // to offer
	maxCandidates = 256 // to try in one pass
	maxPeriod     = 6
)

// fittingPatterns gives the simplest standing orders that fit a whole statement.
// Triggers write each table once, mostly, so orders that repeat a table come
// into it only when no other fits.
func fittingPatterns(between []int32, events iter.Seq[*readEvent]) (fitting []*pattern) {
	for _, repeats := range []bool{false, true} {
		fitting = nil
		for length := 1; length <= maxPeriod; length++ {
			fitting = appendOrders(fitting, nil, between, length, repeats)
		}
		fitting = keepFitting(fitting, events)
		if len(fitting) > 0 {
			break
		}
	}
	return fitting[:min(len(fitting), maxPatterns)]
}

// appendOrders appends the orders of so many rows that start with a prefix.
func appendOrders(all []*pattern, prefix, between []int32, length int, repeats bool) []*pattern {
	if len(prefix) == length {
		if !periodic(prefix) {
			all = append(all, &pattern{rows: slices.Clone(prefix), between: between})
		}
		return all
	}
	for _, table := range between {
		if len(all) < maxCandidates && (repeats || !slices.Contains(prefix, table)) {
			all = appendOrders(all, append(prefix, table), between, length, repeats)
		}
	}
	return all
}

// periodic reports whether a shorter order says the same.
func periodic(rows []int32) bool {
	for period := 1; period < len(rows); period++ {
		if len(rows)%period == 0 && slices.Equal(rows[period:], rows[:len(rows)-period]) {
			return true
		}
	}
	return false
}

func keepFitting(patterns []*pattern, events iter.Seq[*readEvent]) []*pattern {
	var path reading.Graph
	for e := range events {
		if !e.shared() {
			continue
		}
		patterns = slices.DeleteFunc(patterns, func(p *pattern) bool {
			var fits bool
			path, fits = p.follow(e.left, path[:0])
			return !fits
		})
	}
	// One row shows no pattern, and a standing order made from it would be a guess at all later ones.
	return slices.DeleteFunc(patterns, func(p *pattern) bool { return p.taken < 2 || p.taken%len(p.rows) != 0 })
}
