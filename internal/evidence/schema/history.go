package schema

import (
	"context"
	"slices"
	"strings"

	"binlogmend/internal/evidence/proof"
	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// history is the DDL around a statement.
type history struct {
	evidence  *Evidence
	statement *reading.Statement

	past    []contents // its file and some before it, latest first
	later   []*ddl     // in order
	overlap []*ddl     // earlier in the log, but perhaps not in time
}

// maxFilesBack bounds the search for what came before a statement.
const maxFilesBack = 64

// load finds the DDL that may have run after the statement, up to a position.
func (h *history) load(ctx context.Context, to binlog.Position, mayOverlap bool) error {
	s := h.statement
	for name := s.Transaction.File; ; {
		end := binlog.Position{File: name, Offset: wholeFile}
		if name == to.File {
			end = to
		}
		c, err := h.evidence.contents(ctx, end, s)
		if err != nil {
			return err
		}
		if h.past == nil {
			earlier := c
			n, _ := slices.BinarySearchFunc(c.ddl, start(s), func(d *ddl, at binlog.Position) int { return d.at.Compare(at) })
			earlier.ddl, c.ddl = c.ddl[:n], c.ddl[n:]
			h.past = []contents{earlier}
		}
		for _, d := range c.ddl {
			if d.at.Compare(to) < 0 {
				h.later = append(h.later, d)
			}
		}
		if name == to.File {
			break
		}
		name = c.next
	}
	if !mayOverlap { // from 5.5 on, DDL waits for the transactions that have used its table
		return nil
	}
	return h.loadOverlap(ctx)
}

// loadOverlap looks back in time to the statement's start. Its transaction was
// logged at its commit, so another connection's DDL may have overtaken it.
func (h *history) loadOverlap(ctx context.Context) error {
	s := h.statement
	for i := 0; ; i++ {
		c := h.past[i]
		for _, d := range c.ddl {
			own := s.Thread != 0 && d.thread == s.Thread && d.serverID == s.ServerID
			if !own && d.ended >= s.Timestamp {
				h.overlap = append(h.overlap, d)
			}
		}
		if c.restart || c.firstLogged != 0 && c.firstLogged < s.Timestamp {
			return nil
		}
		if more, err := h.goBack(ctx); !more {
			return err
		}
	}
}

// goBack adds one more file to the past, unless the binlog starts with the last.
func (h *history) goBack(ctx context.Context) (more bool, err error) {
	name, more := fileBefore(h.past[len(h.past)-1].name)
	if !more {
		return false, nil
	}
	if len(h.past) > maxFilesBack {
		return false, unavailablef("it would take more than %d earlier binlog files to tell which schema was in force", maxFilesBack)
	}
	c, err := h.evidence.contents(ctx, binlog.Position{File: name, Offset: wholeFile}, h.statement)
	if err == nil {
		h.past = append(h.past, c)
	}
	return err == nil, err
}

// lostRoutines reports whether a stored program may have been dropped since the statement.
func (h *history) lostRoutines() bool {
	drops := func(d *ddl) bool { return d.effect == dropsRoutine || d.effect == dropsDatabase }
	return slices.ContainsFunc(h.later, drops) || slices.ContainsFunc(h.overlap, drops)
}

// turnBack gives today's tables as they were at the statement, of which only triggers can be brought back.
func (h *history) turnBack(ctx context.Context, today tableSet) ([]*proof.Table, error) {
	for _, t := range h.statement.Tables {
		for _, d := range h.later {
			if d.changes(t.Name) {
				return nil, unavailablef("DDL at %s may have changed %s since", d.at, t.Name)
			}
		}
		for _, d := range h.overlap {
			if d.changes(t.Name) || d.onTrigger() && d.inDatabase(t.Name.Database) && (d.effect != createsTrigger || maySame(d.trigger.Table, t.Name)) {
				return nil, unavailablef("DDL at %s, from another connection, may have changed %s or its triggers while the transaction was open", d.at, t.Name)
			}
		}
	}
	tables, done := slices.Clone(today.tables), map[binlog.TableName]bool{}
	for _, d := range h.later {
		if !d.onTrigger() || done[d.names[0]] || !slices.ContainsFunc(h.statement.Tables, func(t reading.Table) bool { return d.inDatabase(t.Name.Database) }) {
			continue
		}
		done[d.names[0]] = true
		if err := h.undo(ctx, d, tables, today.foldCase); err != nil {
			return nil, err
		}
	}
	return tables, nil
}

// undo puts a trigger back as it was before d, the first DDL on it after the statement.
func (h *history) undo(ctx context.Context, d *ddl, tables []*proof.Table, foldCase bool) error {
	name := d.names[0]
	unknown := unavailablef("DDL at %s has changed the trigger %s since, and the binlog does not show what it was", d.at, name)
	var old *proof.Trigger
	if d.effect != createsTrigger {
		var known bool
		var err error
		old, known, err = h.lastDefinition(ctx, name)
		if err != nil && !IsUnavailable(err) {
			return err
		} else if !known {
			return unknown
		}
	}
	for i, mapped := range h.statement.Tables {
		table := *tables[i]
		table.Triggers = nil
		for _, t := range tables[i].Triggers {
			switch own := (binlog.TableName{Database: mapped.Name.Database, Name: t.Name}); {
			case own == name:
			case d.mentions(own): // it may be the same, spelled in another way
				return unknown
			default:
				table.Triggers = append(table.Triggers, t)
			}
		}
		if old != nil && maySame(old.Table, mapped.Name) {
			// The order of several triggers for one event is not in their text.
			rival := func(t *proof.Trigger) bool { return t.Before == old.Before && t.Change == old.Change }
			if old.Table != mapped.Name && (!foldCase || !strings.EqualFold(old.Table.Quoted(), mapped.Name.Quoted())) || slices.ContainsFunc(table.Triggers, rival) {
				return unknown
			}
			table.Triggers = append(table.Triggers, old)
		}
		tables[i] = &table
	}
	return nil
}

// lastDefinition finds what the binlog last made of a trigger before the statement: nil if it dropped it.
func (h *history) lastDefinition(ctx context.Context, name binlog.TableName) (trigger *proof.Trigger, known bool, err error) {
	var since []*ddl
	for i := 0; ; i++ {
		if i == len(h.past) {
			if more, err := h.goBack(ctx); !more {
				return nil, false, err
			}
		}
		for _, d := range slices.Backward(h.past[i].ddl) {
			switch {
			case d.effect == unclear:
				return nil, false, nil
			case !d.onTrigger():
				since = append(since, d)
			case !d.mentions(name):
			case d.names[0] != name, d.effect == dropsTrigger:
				return nil, d.names[0] == name, nil
			default:
				known = d.trigger != nil && !slices.ContainsFunc(since, func(after *ddl) bool { return after.moves(d.trigger.Table) })
				return d.trigger, known, nil
			}
		}
	}
}
