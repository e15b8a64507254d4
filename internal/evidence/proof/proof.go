// Package proof removes the readings of a statement that its schema rules out.
//
// The triggers become a machine that accepts each sequence of rows which they
// allow, and the unique keys become chains that the rows must not break. One
// pass takes all readings through both. Wherever something is not understood,
// or not remembered, more sequences are allowed: the true reading always stays.
//
// The package does no I/O.
package proof

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"binlogmend/internal/evidence/reading"
)

// Narrow removes the readings of s that cannot have happened under schema, and
// notes what it used and lacked. The only error is that of ctx.
func Narrow(ctx context.Context, s *reading.Statement, schema *Schema) error {
	if why := unusable(s, schema); why != "" {
		Lacking(s, why)
		return nil
	}
	setting := newSetting(s, schema)
	if setting.traits()&unlogs != 0 {
		Lacking(s, "a stored program sets sql_log_bin")
		return nil
	}
	machine := newMachine(setting)
	if machine == nil {
		Lacking(s, "the triggers nest too richly to follow")
		return nil
	}
	rows := newRows(s)
	search := &search{setting: setting, machine: machine, rows: rows, chains: newChains(setting, rows)}
	for _, search.memory = range []int{maxFacts, 1} {
		edges, done, err := search.run(ctx)
		switch {
		case err != nil:
			return err
		case !done:
			continue
		case len(edges) == 0:
			Lacking(s, "it allows none of the readings, so it may have been changed with sql_log_bin off")
		default:
			search.keep(edges)
			s.Notes = append(s.Notes, search.notes()...)
		}
		return nil
	}
	Lacking(s, "the statement has too many readings to follow")
	return nil
}

// Lacking notes why the schema proves nothing about s.
func Lacking(s *reading.Statement, why string) {
	s.Notes = append(s.Notes, "no evidence from the schema: "+why)
}

func unusable(s *reading.Statement, schema *Schema) string {
	for i, t := range schema.Tables {
		if len(t.Columns) != len(s.Tables[i].Columns) {
			return fmt.Sprintf("%s has %d columns on the primary and %d in the binlog", s.Tables[i].Name, len(t.Columns), len(s.Tables[i].Columns))
		}
		if _, known := engines[strings.ToLower(t.Engine)]; !known {
			return fmt.Sprintf("how the engine of %s (%s) logs its rows is not known", s.Tables[i].Name, t.Engine)
		}
	}
	return ""
}

// keep leaves the statement the rows of some edges, or those of one path if all have the same effect.
func (s *search) keep(edges []edge) {
	kept := make([]bool, len(s.rows.list))
	if path := s.impliedOrder(edges); s.sameEffect(edges, path) {
		for _, row := range path {
			kept[row] = true
		}
	} else {
		for _, e := range edges {
			kept[e.row] = true
		}
	}
	events := s.statement.Events
	for i := range events {
		events[i].Readings = nil
	}
	for i, row := range s.rows.list {
		if kept[i] {
			events[row.event].Readings = append(events[row.event].Readings, row.Row)
		}
	}
}

func (s *search) notes() []string {
	var keys, triggers, opaque, used []string
	for i, table := range s.Tables {
		if len(s.chains.keys[i]) > 0 {
			keys = append(keys, s.statement.Tables[i].Name.String())
		}
		for _, t := range table.Triggers {
			switch name := t.Table.Database + "." + t.Name; {
			case !s.fires:
			case s.understood(t.body()):
				triggers = append(triggers, name)
			default:
				opaque = append(opaque, name)
			}
		}
	}
	if len(triggers) > 0 {
		used = append(used, "the triggers "+strings.Join(triggers, ", "))
	}
	if len(keys) > 0 {
		used = append(used, "the unique keys of "+strings.Join(keys, ", "))
	}
	notes := []string{"evidence used: " + strings.Join(used, " and ")}
	if len(used) == 0 {
		notes[0] = "no trigger or unique key tells the tables apart"
	}
	if !s.statement.Open() {
		return notes
	}
	if len(opaque) > 0 {
		notes = append(notes, "branches, calls or tables that are not mapped hide the order of writes in "+strings.Join(opaque, ", "))
	}
	return append(notes, s.exceptions(len(triggers) > 0)...)
}

// exceptions names what weakened the evidence.
func (s *search) exceptions(hasTriggers bool) (notes []string) {
	switch {
	case s.Replicated:
		notes = append(notes, "the statement ran on another server, whose triggers are not known")
	case !s.fires:
		notes = append(notes, "the rows may be only a part of their statement, so triggers prove nothing")
	case !hasTriggers:
	case s.carriesOn:
		notes = append(notes, "a table is not transactional, so a trigger may have failed after any row")
	case s.resume != resumesNever:
		notes = append(notes, "a stored program may have handled an error, so a trigger may have failed after any row")
	}
	if s.undoes {
		notes = append(notes, "beside a MyISAM table or a procedure that handles errors, InnoDB rows may have been rolled back, so their keys prove nothing")
	}
	if slices.ContainsFunc(s.Tables, (*Table).dependsOnOthers) {
		notes = append(notes, "with a foreign key or a MERGE table, even the order of equal rows matters")
	}
	return notes
}
