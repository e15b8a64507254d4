package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary/heal"
	"binlogmend/rewrite"
)

const resume = "Then send the proxy SIGHUP, and run START SLAVE on the replica."

func (r *report) writeLookups(l *listing) {
	if len(l.selects) == 0 && len(l.nameless) == 0 {
		return
	}
	r.heading("WHERE THE ROWS WENT")
	var signs []string
	if l.changes[binlog.Insert] || l.changes[binlog.Update] {
		signs = append(signs, "a written row is found on the primary, but not on the replica")
	}
	if l.changes[binlog.Delete] {
		signs = append(signs, "a deleted row is found on the replica, but not on the primary")
	}
	if len(signs) > 0 {
		r.text("Run this on the primary and on the stopped replica. Under the right choice, %s. "+
			"Later changes on the primary can hide that. A table with no fitting index is read whole.", strings.Join(signs, "; "))
		r.lines(l.selects)
		if len(l.nameless) > 0 {
			r.line("")
		}
	}
	if len(l.nameless) > 0 {
		r.text("Without column names there is no WHERE to print. Add one, from the values above:")
		r.line("")
	}
	for _, table := range l.nameless {
		r.lines(pasteable([]string{"  SELECT * FROM " + table.Quoted() + " LIMIT 20"}))
	}
}

func (r *report) misfit() bool {
	return slices.ContainsFunc(r.tx.unit.Verdict().Refusals, func(refusal *rewrite.Refusal) bool { return refusal.Reason == rewrite.RuleMisfit })
}

func (r *report) writeRules(l *listing) {
	open := r.survey.open
	if open == 0 {
		if r.finding.Refusal.Reason == rewrite.RuleMisfit {
			r.heading("RULES")
			r.text("One reading is left, so the statement needs no rule: remove the one that does not fit. %s", resume)
		}
		return
	}
	r.heading("RULES")
	if r.misfit() {
		r.text("Remove an `at` rule that does not fit. A standing rule can stay, since `at` rules come before it.")
	}
	if open == 1 {
		r.text("Add one rule under `rules:` in the config. %s", resume)
	} else {
		r.text("Add one rule for each of the %s in doubt under `rules:` in the config. %s", count(open, "event"), resume)
	}
	if l.ruledFor < open {
		r.text("--all prints those for the %s not shown in full.", count(open-l.ruledFor, "event"))
	}
	r.lines(l.rules)
}

// patterns are the standing orders that would settle the statement.
func (r *report) patterns() []*pattern {
	if r.finding.Refusal == nil || r.survey == nil || r.survey.open == 0 || r.survey.uncounted {
		return nil
	}
	return fittingPatterns(r.survey.inDoubt(), r.events)
}

func (r *report) writePatterns() {
	patterns := r.patterns()
	if len(patterns) == 0 || r.tx.unit.Unfinished && r.survey.left <= maxChoices {
		return
	}
	r.heading("PATTERNS")
	r.text("Each of these orders fits the whole statement, which does not prove it right. " +
		"To apply one to this statement alone, --pattern NUMBER prints its `at` rules.")
	if !r.tx.unit.Unfinished {
		r.text("Pasted as it stands, it is a standing rule: it also decides every other statement that is in doubt " +
			"between these tables, so do that only if they are always written in this order.")
	}
	for i, p := range patterns {
		r.line("")
		r.line("  # pattern %d", i+1)
		r.lines(standingRule(r.statement.names(p.between), r.statement.names(p.rows)))
	}
}

// spellOut writes a pattern as one rule for each open event.
func (r *report) spellOut(number int) error {
	patterns := r.patterns()
	if number < 1 || number > len(patterns) {
		return fmt.Errorf("--pattern %d: this statement has %s; run without --pattern to see what fits", number, count(len(patterns), "pattern"))
	}
	p := patterns[number-1]
	p.taken = 0
	r.line("  # the statement at %s, in the order %s", r.tx.position(r.statement.start), strings.Join(scalars(r.statement.names(p.rows)), ", "))
	for e := range r.events {
		if e.shared() {
			if path, _ := p.follow(e.left, nil); e.left.Open() {
				r.lines(rowsRule(r.tx.position(e.offset), scalars(e.namesOf(path))))
			}
		}
	}
	return nil
}

func (r *report) writeSkip() {
	if refusal := r.finding.Refusal; refusal == nil {
		r.heading("LEFT OUT")
		r.text("Replicas lack all of this, until you copy it from the primary:")
		r.writeLosses()
	} else {
		r.heading("SKIPPING")
		r.text("As a last resort, this rule leaves out the whole transaction, for every replica. %s", resume)
		r.line("")
		r.lines(skipRule(refusal.At))
		r.line("")
		r.text("Replicas then differ from the primary, and can fail on later changes, until you copy this over:")
		r.writeLosses()
	}
	if r.options.All {
		r.writeOtherRows()
	}
}

// writeLosses sums up what the transaction changes.
func (r *report) writeLosses() {
	var reader reading.Reader
	rows, unplaced := map[binlog.TableName]*[binlog.Delete + 1]int{}, map[string]int{}
	for raw := range r.tx.rowsEvents() {
		e := read(&reader, raw)
		if len(e.left) == 0 || e.left.Open() {
			unplaced[e.whose()]++
			continue
		}
		for _, name := range e.namesOf(e.left) {
			if rows[name] == nil {
				rows[name] = new([binlog.Delete + 1]int)
			}
			rows[name][e.rows.Change]++
		}
	}
	var losses []string
	for name, changes := range rows {
		var counts []string
		for change, n := range changes {
			if n > 0 {
				counts = append(counts, count(n, binlog.Change(change).String()))
			}
		}
		losses = append(losses, nameOf(name)+": "+strings.Join(counts, ", "))
	}
	slices.Sort(losses)
	for _, whose := range slices.Sorted(maps.Keys(unplaced)) {
		losses = append(losses, whose+": the rows of "+count(unplaced[whose], "event"))
	}
	for _, loss := range losses {
		r.item("%s", loss)
	}
	r.writeQueries()
}

// whose names the tables that an event's rows may belong to.
func (e *readEvent) whose() string {
	var names []string
	for _, name := range e.names(e.under[e.id]) {
		if len(e.left) == 0 || slices.ContainsFunc(e.left, func(row reading.Row) bool { return e.tables[row.Table].Name == name }) {
			names = append(names, nameOf(name))
		}
	}
	slices.Sort(names)
	if len(names) == 0 {
		return "an unknown table"
	}
	return strings.Join(names, " or ")
}

func (r *report) writeQueries() {
	shown, hidden := 0, 0
	for offset, e := range r.tx.each() {
		query, err := binlog.ParseQuery(e, r.tx.checksum)
		switch {
		case e.Role(r.tx.checksum) != binlog.RoleQuery || err != nil:
		case shown < maxListed || r.options.All:
			shown++
			r.line("  * the statement at %d: %s", offset, (&column{charset: "utf8"}).showString(query.Text, r.options.All))
		default:
			hidden++
		}
	}
	if hidden > 0 {
		r.item("%s logged as text", count(hidden, "more statement"))
	}
}

// writeOtherRows shows what a skip leaves out and the report has not shown, for an operator who applies it by hand.
func (r *report) writeOtherRows() {
	var reader reading.Reader
	l, first := r.newListing(), true
	for e := range r.tx.rowsEvents() {
		if r.showsStatement() && e.start == r.statement.start {
			continue
		}
		if first {
			r.heading("OTHER ROWS OF THE TRANSACTION, BY THEIR BYTES ALONE")
			first = false
		}
		l.event(read(&reader, e))
		l.selects, l.rules = nil, nil
	}
}

func (r *report) writeCure() {
	var cures []string
	for _, bad := range r.finding.Bad {
		if bad.ID == 0 {
			cures = append(cures, pasteable([]string{"  " + heal.Statement(bad.Table)})...)
		}
	}
	if len(cures) > 0 && r.finding.Refusal != nil {
		r.heading("PREVENTION")
		r.text("On the primary, this gives the tables real ids until their next ALTER. It is not logged. " +
			"It can wait behind a long query, and block others meanwhile.")
		r.line("")
		r.lines(cures)
	}
}
