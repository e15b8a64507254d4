package rewrite

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
)

// openStatement is what is known of a statement that its bytes leave open.
type openStatement struct {
	chosen map[uint64]reading.Choice // by offset: what a recorded decision says
	notes  []string
	order  *standingOrder
}

// settle brings all the evidence to the current statement, whose first open
// event is at offset: a recorded decision or the schema, then rules for single
// events, then a standing order. What stays in doubt is refused.
func (r *Rewriter) settle(ctx context.Context, offset uint64) error {
	r.stmt.open = new(openStatement)
	err := r.recall(ctx)
	if err == nil && r.stmt.finding.Decision == nil {
		err = r.consult(ctx)
	}
	if err != nil {
		return err
	}
	d, err := r.doubts()
	if err != nil {
		return err
	}
	r.verdict.Settled = true
	if len(d.left) == 0 {
		if r.witnessed() {
			r.stmt.finding.Basis = ByWitness
			r.digest.addSeries(r.stmt.finding.Decision.Series)
		} else if d.needsSchema {
			r.stmt.finding.Basis = BySchema
		}
		return nil
	}
	if r.stmt.finding.Decision != nil {
		r.refuse(r.refusal(Twins, d.first, d.left, "its recorded decision does not fit it: drop that with 'binlogmend decisions drop'"))
		return nil
	}
	rule := r.Rules.between(d.left)
	if rule == nil {
		rule = r.Rules.between(d.byBytes)
	}
	if rule == nil || r.tx.Unfinished {
		r.refuse(r.refusal(Twins, d.first, d.left, strings.Join(r.stmt.open.notes, "; ")))
		return nil
	}
	return r.tryOrder(rule, offset)
}

// consult lets the evidence narrow the statement.
func (r *Rewriter) consult(ctx context.Context) error {
	open := r.stmt.open
	s, err := r.gather()
	if why, ok := errors.AsType[notGathered](err); ok {
		open.notes = []string{string(why)}
		return nil
	} else if err != nil {
		return err
	}
	r.stmt.finding.Open = s
	switch {
	case r.tx.Unfinished:
		s.Notes = []string{"a crash cut the transaction short, so only its bytes count"}
	case r.stmt.partial:
		s.Notes = []string{"the statement's maps and rows are mixed, so the schema proves nothing"}
	case r.Evidence != nil:
		err = r.Evidence.Narrow(ctx, s)
		if err == nil {
			r.keepProof(s)
		}
		// What a rule says of one event may let the schema settle the others.
		if err == nil && r.applyRules(s) && s.Open() {
			err = r.Evidence.Narrow(ctx, s)
		}
		// The primary may never be back, and a rule for each open event needs nothing from it.
		if _, away := errors.AsType[*stop.Transient](err); away && ctx.Err() == nil && r.applyRules(s) && !s.Open() {
			err = nil
		}
	}
	for _, note := range s.Notes {
		if !slices.Contains(open.notes, note) {
			open.notes = append(open.notes, note)
		}
	}
	return err
}

// applyRules narrows the open events of s that have a fitting rule, and reports whether there were any.
func (r *Rewriter) applyRules(s *reading.Statement) (applied bool) {
	for i := range s.Events {
		event := &s.Events[i]
		if rule := r.Rules.rowsAt(r.tx.Start.File, event.Offset); rule != nil && event.Readings.Open() {
			if path := rule.follow(event.Readings, s.Tables); path != nil {
				event.Readings, applied = path, true
			}
		}
	}
	return applied
}

// left gives the readings of an event that remain after the evidence and its own rule.
func (r *Rewriter) left(byBytes reading.Graph, offset uint64, rule *Rule) (readings reading.Graph, ruleFits bool) {
	readings = r.narrowed(byBytes, offset)
	if rule != nil {
		if path := rule.follow(readings, r.stmt.layout.tables); path != nil {
			return path, true
		}
	}
	return readings, false
}

// narrowed gives the readings of an event that the schema or a recorded decision leaves.
func (r *Rewriter) narrowed(byBytes reading.Graph, offset uint64) reading.Graph {
	if s := r.stmt.finding.Open; s != nil {
		if event := s.At(offset); event != nil && len(event.Readings) > 0 {
			return event.Readings
		}
	}
	if open := r.stmt.open; open != nil && open.chosen[offset] != nil {
		return r.follow(open.chosen[offset], byBytes)
	}
	return byBytes
}

// eachShared calls visit with the readings of each event of the statement whose id is shared.
func (r *Rewriter) eachShared(visit func(offset uint64, byBytes, left reading.Graph, rule *Rule)) error {
	_, err := r.eachRows(func(e binlog.Event, offset uint64, g *group) error {
		if !g.shared() {
			return nil
		}
		rule := r.Rules.rowsAt(r.tx.Start.File, offset)
		if byBytes, refusal := r.read(e, offset, g, rule); refusal == nil && len(r.rows.Data) > 0 {
			left, _ := r.left(byBytes, offset, rule)
			visit(offset, byBytes, left, rule)
		}
		return nil
	})
	return err
}

// doubt is what stays open in a statement.
type doubt struct {
	byBytes, left []Table // the tables with a row in doubt, before and after the evidence
	first         uint64  // the first event that is still open
	needsSchema   bool    // some open event has no rule of its own
}

func (r *Rewriter) doubts() (d doubt, err error) {
	l := r.stmt.layout
	byBytes, left := make([]bool, len(l.tables)), make([]bool, len(l.tables))
	err = r.eachShared(func(offset uint64, before, after reading.Graph, rule *Rule) {
		before.InDoubt(func(row reading.Row) { byBytes[row.Table] = true })
		if rule != nil {
			return // it settles the event, or is refused as a misfit
		}
		if d.first == 0 && after.Open() {
			d.first = offset
		}
		after.InDoubt(func(row reading.Row) { left[row.Table] = true })
		d.needsSchema = d.needsSchema || before.Open()
	})
	for i := range l.tables {
		if byBytes[i] {
			d.byBytes = append(d.byBytes, l.tables[i].Name)
		}
		if left[i] {
			d.left = append(d.left, l.tables[i].Name)
		}
	}
	return d, err
}

// tryOrder puts a standing order in force from the event at offset on, if it fits the whole statement.
func (r *Rewriter) tryOrder(rule *Rule, from uint64) error {
	order := standingOrder{rule: rule, tables: r.stmt.layout.tables}
	var atFrom standingOrder
	var misfit uint64
	err := r.eachShared(func(offset uint64, _, left reading.Graph, _ *Rule) {
		if offset == from {
			atFrom = order
		}
		if misfit == 0 && order.follow(left) == nil {
			misfit = offset
		}
	})
	switch {
	case err != nil:
		return err
	case misfit != 0:
		r.refuse(r.refusal(RuleMisfit, misfit, rule.Between, rule.origin()+" names a reading that the bytes or the schema rule out"))
	case order.next != 0:
		r.refuse(r.refusal(RuleMisfit, from, rule.Between, rule.origin()+" does not come out even"))
	default:
		r.stmt.open.order = &atFrom
		r.use(rule)
	}
	return nil
}

// choose picks the reading to send. Where a doubt has been refused, any will do,
// since only a replica that ignores those tables gets it.
func (r *Rewriter) choose(byBytes reading.Graph, offset uint64, rule *Rule) reading.Graph {
	l := r.stmt.layout
	readings, fits := r.left(byBytes, offset, rule)
	r.digest.addEvent(readings, !fits && len(readings) < len(byBytes))
	switch {
	case rule == nil:
	case fits:
		r.use(rule)
	default:
		against := "the schema (set schema_evidence: false to overrule it)"
		if rule.follow(byBytes, l.tables) == nil {
			against = "the bytes"
		} else if r.witnessed() {
			against = "a witness's decision (remove the rule, or overrule that with 'binlogmend decisions drop')"
		}
		tables := make([]int32, len(byBytes))
		for i, row := range byBytes {
			tables[i] = row.Table
		}
		r.refuse(r.refusal(RuleMisfit, offset, l.names(tables), fmt.Sprintf("%s is ruled out by %s", rule.origin(), against)))
	}
	if open := r.stmt.open; open != nil && open.order != nil && len(r.rows.Data) > 0 {
		if path := open.order.follow(readings); path != nil {
			return path
		}
	}
	return readings.First(nil)
}

// use records that a rule decided something.
func (r *Rewriter) use(rule *Rule) {
	r.stmt.finding.Basis = max(r.stmt.finding.Basis, ByRule)
	r.stmt.finding.Rules = append(r.stmt.finding.Rules, rule)
	r.verdict.Settled = true
	r.digest.add(rule.String())
}
