package rewrite

import (
	"fmt"
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// Rule is an operator's word on a statement that the evidence leaves open. It
// has At and Rows, At and Skip, or Between and Rows.
type Rule struct {
	At      Position // where one event starts
	Between []Table  // any statement that is open between exactly these tables
	Rows    []Table  // the table of each row; with Between it repeats, and must come out even
	Skip    bool     // leave out the transaction that holds the event
	Line    int      // in the config file, for messages
}

// String says what the rule does. A detour's name holds a digest of this text, so it must never change.
func (r *Rule) String() string {
	switch {
	case r.Skip:
		return fmt.Sprintf("at %s skip", r.At)
	case len(r.Between) > 0:
		return fmt.Sprintf("between [%s] rows [%s]", joinTables(sortedSet(r.Between)), joinTables(r.Rows))
	}
	return fmt.Sprintf("at %s rows [%s]", r.At, joinTables(r.Rows))
}

func (r *Rule) origin() string {
	if r.Line == 0 {
		return "the rule"
	}
	return fmt.Sprintf("the rule on line %d", r.Line)
}

func (r *Rule) onlyNames(table Table) bool {
	return r != nil && len(r.Rows) > 0 && !slices.ContainsFunc(r.Rows, func(t Table) bool { return t != table })
}

// follow gives the reading that the rule names, or nil if it is not among these.
func (r *Rule) follow(readings reading.Graph, tables []reading.Table) (path reading.Graph) {
	if only := &tables[readings[0].Table]; len(readings) == 1 && r.onlyNames(only.Name) &&
		slices.ContainsFunc(only.Columns, func(c binlog.Column) bool { return c.Unknown }) {
		return readings // the rows cannot be counted
	}
	var at uint32
	for _, name := range r.Rows {
		row, ok := rowOf(name, readings.From(at), tables)
		if !ok {
			return nil
		}
		path, at = append(path, row), row.End
	}
	if len(readings.From(at)) > 0 {
		return nil
	}
	return path
}

func rowOf(name Table, choices reading.Graph, tables []reading.Table) (reading.Row, bool) {
	for _, row := range choices {
		if tables[row.Table].Name == name {
			return row, true
		}
	}
	return reading.Row{}, false
}

// standingOrder is a Between rule on its way through a statement.
type standingOrder struct {
	rule   *Rule
	tables []reading.Table
	next   int // in rule.Rows
}

// follow gives the reading of the next event, or nil if the order names none.
// Rows of other tables, which are in no doubt, do not count.
func (o *standingOrder) follow(readings reading.Graph) (path reading.Graph) {
	for choices := readings.From(0); len(choices) > 0; choices = readings.From(path[len(path)-1].End) {
		row := choices[0]
		if slices.Contains(o.rule.Between, o.tables[row.Table].Name) {
			var ok bool
			row, ok = rowOf(o.rule.Rows[o.next], choices, o.tables)
			if !ok {
				return nil
			}
			o.next = (o.next + 1) % len(o.rule.Rows)
		}
		path = append(path, row)
	}
	return path
}
