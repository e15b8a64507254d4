package proof

import (
	"slices"

	"binlogmend/internal/evidence/reading"
)

// doubt is a way in which the triggers may not have done what their text says. The
// log cannot rule it out, so its readings stay beside those of the ordinary setting.
type doubt struct {
	setting *setting
	note    string
}

// doubts gives the other settings under which the statement may have run.
//
// A TEMPORARY table hides the real one of its name from triggers too, and its rows
// are not logged. The real one is mapped all the same if it was locked before:
// by LOCK TABLES, or for a stored program that then makes the temporary one.
//
// A trigger on a table that is not mapped may have caught the errors of those that are.
//
// Together with all that a client can do, either would leave triggers nothing to prove: any rows could
// come from writes that changed nothing, or that went straight to the triggers' tables. So that much is
// allowed only where the maps show LOCK TABLES. The manual names the rest as an assumption.
func (s *setting) doubts() (doubts []doubt) {
	if !s.fires {
		return nil
	}
	hidden := s.hideable()
	if slices.Contains(hidden, true) {
		other := *s
		other.mayBeHidden, other.plainOnly = hidden, !s.hasExtraMaps()
		doubts = append(doubts, doubt{&other, "a TEMPORARY table may have hidden a table that a trigger writes"})
	}
	if s.Unmapped && s.resume != resumesAlways {
		other := *s
		other.mayBeHidden, other.plainOnly, other.resume = hidden, true, resumesAlways
		doubts = append(doubts, doubt{&other, "a trigger on a table that is not mapped may have handled an error"})
	}
	return doubts
}

// hideable marks the tables that a trigger's plain insert must write, unless they were hidden.
func (s *setting) hideable() []bool {
	marks := make([]bool, len(s.Tables))
	s.eachStep(func(w triggerWrite) { marks[w.target] = marks[w.target] || w.verb == insertsPlainly })
	// A temporary table may come or go between statements that are logged as one, or inside a stored program.
	if s.hasOption(notAutocommit) || s.traits()&interrupts != 0 {
		return marks
	}
	for i := range s.statement.Events {
		eachCertain(s.statement.Events[i].Readings, func(table int32) { marks[table] = false })
	}
	return marks
}

// eachCertain calls f with the table of each row that all readings have.
func eachCertain(g reading.Graph, f func(table int32)) {
	var reach uint32
	for i, r := range g {
		if reach <= r.Start && (i+1 == len(g) || g[i+1].Start >= r.End) {
			f(r.Table)
		}
		reach = max(reach, r.End)
	}
}

// clientTables gives the tables that the client may have written itself.
func (s *setting) clientTables() (tables []int32) {
	targets := make([]bool, len(s.Tables))
	if s.plainOnly {
		s.eachStep(func(w triggerWrite) { targets[w.target] = targets[w.target] || w.target != w.table })
	}
	for i, isTarget := range targets {
		if !isTarget {
			tables = append(tables, int32(i))
		}
	}
	if len(tables) == 0 { // triggers write each other's tables, and the statement's own is mapped first
		return []int32{0}
	}
	return tables
}

// hasExtraMaps reports whether there are more maps than the triggers account for. A table is mapped once
// for each trigger that writes it, and once more if LOCK TABLES names it too.
func (s *setting) hasExtraMaps() bool {
	type use struct {
		trigger *Trigger
		target  int
	}
	uses, targets := map[use]bool{}, map[int]bool{}
	s.eachStep(func(w triggerWrite) {
		uses[use{w.trigger, w.target}], targets[w.target] = true, true
	})
	return s.statement.Maps > len(uses)+len(s.Tables)-len(targets)
}

// triggerWrite is a step of a table's trigger that writes a mapped table.
type triggerWrite struct {
	table, target int
	trigger       *Trigger
	verb          verb
}

func (s *setting) eachStep(f func(triggerWrite)) {
	for i, table := range s.Tables {
		for _, trigger := range table.Triggers {
			for _, step := range trigger.body().steps {
				if target := s.find(step.table); target >= 0 {
					f(triggerWrite{table: i, target: target, trigger: trigger, verb: step.verb})
				}
			}
		}
	}
}
