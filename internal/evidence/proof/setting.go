package proof

import (
	"slices"
	"strings"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// setting is a statement with its schema, and the exceptions that hold for it.
type setting struct {
	*Schema
	statement *reading.Statement

	fires           bool // the rows follow the triggers of these tables
	resume          resume
	outlivesFailure bool // a multi-table UPDATE or DELETE that fails inside a trigger goes on to its other tables
	mayUndo         bool // rows of transactional tables may have been logged and then rolled back, before other rows
	single          bool // it is one statement, and only it and these tables' triggers wrote rows

	// Only in a doubt:
	mayBeHidden []bool // for each table, whether a trigger's insert into it may have gone to a temporary one
	plainOnly   bool   // each write of the client logged a row, and none was to a table that another's trigger writes
}

// The session's options, as a BEGIN shows them at the commit.
const (
	notAutocommit       = 1 << 19
	relaxedUniqueChecks = 1 << 27
)

// hasOption reads the first status variable: its code 0, then the options (4).
func (s *setting) hasOption(option uint64) bool {
	c := binlog.NewCursor(s.statement.BeginStatus)
	return c.Byte() == 0 && c.Uint(4)&option != 0
}

// resume says when more rows may follow a write that failed in the middle of its triggers.
type resume byte

const (
	resumesNever resume = iota
	resumesLater        // unless it was the first statement's
	resumesAlways
)

func newSetting(statement *reading.Statement, schema *Schema) *setting {
	s := &setting{Schema: schema, statement: statement}
	r := schema.Routines
	outside := r.reach(r.functions)
	if s.Unmapped {
		outside |= writes
	}
	transactional := s.count((*Table).transactional)
	mixed := transactional > 0 && transactional < len(s.Tables)

	// A Query in the middle of a trigger makes the rest of it pass for a statement.
	// With no BEGIN, the events of several connections are mixed.
	cut := s.Interrupted && (s.Unmapped || s.traits()&interrupts != 0)
	s.fires = !s.Replicated && !cut && (s.OneCache || !mixed) && statement.Start > statement.Transaction.Offset

	// Under LOCK TABLES with autocommit off, a statement that has triggers or functions
	// may get no end flag. But a transaction that starts by writing only MyISAM is logged at
	// once, and so is one whose first statement fails after writing it.
	//
	// 5.1 also fails to take a later statement of such a run out of the log when it rolls
	// that back. Where all tables are transactional, this is assumed not to have happened: no
	// replica could follow such a log, and nothing of more than one row could be proved.
	joins := transactional > 0 || !statement.First
	handled := joins && s.OneCache && r.procedures&catches != 0 // the client need not even learn of the failure
	keepsFailedRows := transactional < len(s.Tables)
	switch {
	case outside&catches != 0, handled:
		s.resume = resumesAlways
	case joins && keepsFailedRows && statement.First:
		s.resume = resumesLater
	case joins && keepsFailedRows:
		s.resume = resumesAlways
	}
	s.outlivesFailure = keepsFailedRows
	s.mayUndo = handled || joins && mixed && s.OneCache
	s.single = !joins && s.OneCache && outside&writes == 0
	return s
}

func (s *setting) count(is func(*Table) bool) (n int) {
	for _, t := range s.Tables {
		if is(t) {
			n++
		}
	}
	return n
}

// traits is what any program that took part may have done.
func (s *setting) traits() traits {
	all := s.Routines.functions
	for _, table := range s.Tables {
		for _, trigger := range table.Triggers {
			all |= trigger.body().traits
		}
	}
	return s.Routines.reach(all)
}

// find gives the index of a mapped table, or -1.
func (s *setting) find(name binlog.TableName) int {
	return slices.IndexFunc(s.statement.Tables, func(t reading.Table) bool {
		return t.Name == name || s.FoldCase && strings.EqualFold(t.Name.Database, name.Database) && strings.EqualFold(t.Name.Name, name.Name)
	})
}

// bounded reports whether a body writes no table but those of its steps. One
// that is not mapped may be a view, or have triggers that were not read.
func (s *setting) bounded(b *body) bool {
	return !b.anything && !b.mayCallWriter(s.Routines) &&
		!slices.ContainsFunc(b.steps, func(step step) bool { return s.find(step.table) < 0 })
}

// understood reports whether a body runs its steps once each, in order, and writes nothing else.
func (s *setting) understood(b *body) bool { return !b.branches && s.bounded(b) }

// reachable marks the tables that a body may write, by itself or through their triggers.
func (s *setting) reachable(b *body, marks []bool) {
	if !s.bounded(b) {
		for i := range marks {
			marks[i] = true
		}
		return
	}
	for _, step := range b.steps {
		if i := s.find(step.table); !marks[i] {
			marks[i] = true
			for _, trigger := range s.Tables[i].Triggers {
				s.reachable(trigger.body(), marks)
			}
		}
	}
}

// writesFirst reports whether the triggers imply that, for one change, table a is written before table b.
func (s *setting) writesFirst(a, b int32, change binlog.Change) bool {
	writes := func(from int32, before bool, to int32) bool {
		return slices.ContainsFunc(s.Tables[from].triggers(before, change), func(t *Trigger) bool {
			return slices.ContainsFunc(t.body().steps, func(step step) bool { return s.find(step.table) == int(to) })
		})
	}
	return writes(a, false, b) || writes(b, true, a)
}
