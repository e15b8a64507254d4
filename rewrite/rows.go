package rewrite

import (
	"context"
	"fmt"
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// statement is the state of a repair from one run of maps until they expire.
type statement struct {
	layout    *layout
	firstRows uint64 // the offset after its maps
	partial   bool   // more maps came between its rows, so this is only a part of it
	hadRows   bool
	finding   Finding
	open      *openStatement // set from its first open event on
}

func (r *Rewriter) endStatement() {
	s := &r.stmt
	if s.layout == nil && s.finding.Refusal == nil {
		return
	}
	if r.Observe != nil && (len(s.finding.Bad) > 0 || s.finding.Refusal != nil || len(s.finding.Rules) > 0) {
		r.Observe(&s.finding)
	}
	*s = statement{}
	r.endTurn()
}

func (r *Rewriter) mendRows(ctx context.Context, e binlog.Event, offset uint64) error {
	l := r.stmt.layout
	g := l.group(e.TableID())
	if g == nil {
		if e.IsDummy(r.tx.Checksum) {
			return r.out.copy(e)
		}
		return r.refusal(NoMap, offset, nil, fmt.Sprintf("table id %d", e.TableID()))
	}
	r.stmt.hadRows = true
	rule := r.Rules.rowsAt(r.tx.Start.File, offset)
	if !g.shared() && rule == nil {
		r.checkLone(e, offset, g)
		return r.sendAs(e, g, g.tables[0])
	}
	if g.shared() {
		r.stmt.finding.Basis = max(r.stmt.finding.Basis, ByBytes)
	}
	if rule == nil && r.stmt.open == nil {
		if table, found := r.byWidth(e, g); found {
			return r.sendAs(e, g, table)
		}
	}
	readings, refusal := r.read(e, offset, g, rule)
	if refusal != nil {
		r.refuse(refusal)
		return r.sendAs(e, g, l.byName[refusal.Tables[0]]) // one that a replica must ignore to get it
	}
	open := readings.Open()
	if open && r.stmt.open == nil {
		// Settling reads the whole statement, which moves the window from under e.
		if err := r.settle(ctx, offset); err != nil {
			return err
		}
		e, err := r.in.at(offset)
		if err != nil {
			return err
		}
		return r.mendRows(ctx, e, offset)
	}
	if r.stmt.open != nil || rule != nil {
		readings = r.choose(readings, offset, rule)
	}
	return r.split(e, g, readings)
}

// checkLone refuses rows that do not fit the only table with their bad id. A flush under LOCK TABLES
// can give another table that id after the maps were written. Rows that cannot be measured pass.
func (r *Rewriter) checkLone(e binlog.Event, offset uint64, g *group) {
	l := r.stmt.layout
	if g.renumber && r.rows.Parse(e, r.tx.Checksum) == nil && l.tables[g.tables[0]].Misfits(&r.rows) {
		detail := fmt.Sprintf("a table that is not mapped under id %d has written them", g.id)
		r.refuse(r.refusal(NoReading, offset, l.names(g.tables), detail))
	}
}

// byWidth finds an event's table with no graph of readings, if the group's tables all differ in width and the rows fit.
func (r *Rewriter) byWidth(e binlog.Event, g *group) (table int32, found bool) {
	if len(g.widths) < len(g.tables) || r.rows.Parse(e, r.tx.Checksum) != nil {
		return 0, false
	}
	candidates := g.candidates(r.rows.Width)
	if len(candidates) == 0 {
		return 0, false
	}
	return candidates[0], !r.stmt.layout.tables[candidates[0]].Misfits(&r.rows)
}

// read finds the readings that an event's bytes allow, and leaves the event parsed in r.rows.
func (r *Rewriter) read(e binlog.Event, offset uint64, g *group, rule *Rule) (reading.Graph, *Refusal) {
	l := r.stmt.layout
	if err := r.rows.Parse(e, r.tx.Checksum); err != nil {
		return nil, r.refusal(Unreadable, offset, l.names(g.tables), err.Error())
	}
	candidates := g.candidates(r.rows.Width)
	if len(candidates) == 0 {
		return nil, r.refusal(NoReading, offset, l.names(g.tables), fmt.Sprintf("none has %d columns", r.rows.Width))
	}
	readings, outcome := r.reader.Read(&r.rows, l.tables, candidates)
	switch {
	case len(readings) > 0:
		return readings, nil
	case len(r.rows.Data) == 0, outcome != reading.Complete && len(candidates) == 1:
		return r.whole(candidates[0]), nil
	case outcome == reading.Complete:
		return nil, r.refusal(NoReading, offset, l.names(g.tables), "")
	case outcome == reading.TooMany:
		return nil, r.refusal(Unreadable, offset, l.names(candidates), "the event holds too many")
	}
	// Rows that cannot be measured cannot be split, but a rule can give them all to one table.
	for _, table := range candidates {
		if rule.onlyNames(l.tables[table].Name) {
			if own, outcome := r.reader.Read(&r.rows, l.tables, []int32{table}); len(own) > 0 {
				return own, nil
			} else if outcome == reading.UnknownType {
				return r.whole(table), nil
			}
		}
	}
	return nil, r.refusal(Unreadable, offset, l.names(candidates), "a column has a type of unknown size")
}

// whole is the reading that gives a table the event in r.rows, however many rows that is.
func (r *Rewriter) whole(table int32) reading.Graph {
	r.path = append(r.path[:0], reading.Row{End: uint32(len(r.rows.Data)), Table: table})
	return r.path
}

func (r *Rewriter) sendAs(e binlog.Event, g *group, table int32) error {
	if !g.renumber {
		return r.out.copy(e)
	}
	return r.send(e, r.stmt.layout.newIDs[table])
}

// split writes one event for each run of rows of one table. It keeps their
// order, on which foreign keys depend.
func (r *Rewriter) split(e binlog.Event, g *group, rows reading.Graph) error {
	first := rows[0].Table
	if !slices.ContainsFunc(rows[1:], func(row reading.Row) bool { return row.Table != first }) {
		return r.sendAs(e, g, first)
	}
	r.verdict.Changed, r.verdict.Split, r.stmt.finding.Split = true, true, true
	head, start := e[:r.rows.DataOffset], uint32(0)
	for i, row := range rows {
		last := i == len(rows)-1
		if !last && rows[i+1].Table == row.Table {
			continue
		}
		if err := r.out.piece(head, r.stmt.layout.newIDs[row.Table], r.rows.Data[start:row.End], last); err != nil {
			return err
		}
		start = row.End
	}
	return nil
}
