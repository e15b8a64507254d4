package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Rule is an operator's answer to a stop. It has one of three forms: File,
// Offset and Rows; Between and Rows; or File, Offset and Skip.
type Rule struct {
	File          string
	Offset        uint64 // where a Rows event starts
	Between, Rows []Table
	Skip          bool
	Line          int // in the config
}

func parseRules(v value) (rules []Rule) {
	lines := map[string]int{}
	for _, item := range v.list() {
		r := parseRule(item.section())
		if first, twice := lines[r.subject()]; twice {
			item.fail(fmt.Sprintf("the rule on line %d is already about %s: keep one of them", first, r.subject()))
		}
		lines[r.subject()] = r.Line
		rules = append(rules, r)
	}
	return rules
}

// subject is the same for two rules that would decide the same statements.
func (r Rule) subject() string {
	if r.File != "" {
		return fmt.Sprintf("%s:%d", r.File, r.Offset)
	}
	names := make([]string, len(r.Between))
	for i, table := range r.Between {
		names[i] = table.String()
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}

func parseRule(s section) Rule {
	at, between, rows, skip := s.get("at"), s.get("between"), s.get("rows"), s.get("skip")
	r := Rule{Between: between.tables(), Rows: rows.tables(), Skip: skip.boolean(false), Line: s.line}
	if at.present() {
		r.File, r.Offset = at.position()
	}
	switch {
	case at.present() && between.present():
		between.fail("contradicts at: a rule is either for one event (at) or for a set of tables (between)")
	case !at.present() && !between.present():
		s.fail("a rule needs at or between: paste one that `binlogmend explain` prints")
	case r.Skip && rows.present():
		skip.fail("contradicts rows: keep one of them")
	case r.Skip && between.present():
		skip.fail("works only with at: name the one event whose transaction is to be left out")
	case !r.Skip && len(r.Rows) == 0:
		rows.fail("is missing: list the table of each row, such as [shop.orders, shop.history]")
	case between.present():
		r.checkStanding(between, rows)
	}
	return r
}

func (r Rule) checkStanding(between, rows value) {
	listed := map[Table]bool{}
	for _, table := range r.Between {
		if listed[table] {
			between.fail("lists " + table.String() + " twice: name each table once")
		}
		listed[table] = true
	}
	if len(listed) < 2 {
		between.fail("needs at least two tables: list all that the stop names")
	}
	for _, table := range r.Rows {
		if !listed[table] {
			rows.fail(table.String() + " is not listed in between: check its spelling and letter case")
		}
	}
}

func (v value) tables() (tables []Table) {
	for _, item := range v.list() {
		tables = append(tables, item.table())
	}
	return tables
}

func (v value) position() (file string, offset uint64) {
	const firstEvent = 4
	s := v.text()
	colon := strings.LastIndexByte(s, ':')
	offset, err := strconv.ParseUint(s[colon+1:], 10, 63)
	if colon < 1 || err != nil || offset < firstEvent {
		v.refuse("is no binlog position: write FILE:OFFSET, such as mysql-bin.000042:1086")
		return "", 0
	}
	file = s[:colon]
	if strings.Contains(file, "/") || strings.Contains(file, "-detour-") {
		v.refuse("is not in one of the primary's files: copy the position from the stop's message, with no folder")
	}
	return file, offset
}
