package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary/heal"
	"binlogmend/internal/terminal"
	"binlogmend/rewrite"
)

const resume = "Then send the proxy SIGHUP, and run START SLAVE on the replica."

// writeSettling leads with the one way out of twins that needs no judgement.
func (r *report) writeSettling() {
	if r.finding.Refusal.Reason != rewrite.Twins || r.finding.Decision != nil {
		return
	}
	r.heading("WHAT TO DO")
	r.text("Let the stopped replica and the primary prove where the rows went. This only reads both servers, " +
		"and settles every statement from here to the primary's end. Then run START SLAVE on the replica.")
	r.line("")
	r.line("  binlogmend settle --config %s --replica USER@HOST:PORT", terminal.ShellWord(cmp.Or(r.config.Path, "FILE")))
	r.line("")
	if r.config.DataDir == "" {
		r.item("First set data_dir in the config, and restart the proxy: the decisions are kept there.")
	}
	if r.log == nil {
		r.item("It needs the primary. Without one, import the decisions of a proxy that has them: see 'binlogmend decisions --help'.")
	}
	if r.config.Witness == nil {
		r.item("With `witness` in the config, the proxy does this by itself, and no replica stops.")
	} else {
		r.item("If the stop says that the witness cannot settle it, this will do no better, unless the cause lies in that replica.")
	}
	r.item("The rules below are for what it cannot settle. A rule is your own claim: " +
		"a wrong one that fits puts rows in the wrong table, with no error.")
}

// writeLookups prints the queries that are sure to tell the choices apart, and says why there are no others.
func (r *report) writeLookups(ctx context.Context, l *listing) {
	if len(l.queries) == 0 && !l.nameless {
		return
	}
	r.heading("WHERE THE ROWS WENT")
	if l.nameless {
		r.text("No query is offered, because the names of the columns are not known.")
		return
	}
	seen, err := watch(ctx, r.log, r.storage, r.tx.position(r.tx.unit.Start), slices.Concat(l.queries...))
	if err != nil {
		r.text("No query is offered, because it could point at the wrong table: %v.", err)
		return
	}
	sound := slices.DeleteFunc(slices.Clone(l.queries), func(query []lookup) bool { return !seen.vouchesFor(query) })
	if len(sound) > 0 {
		r.text("Run this now, on the primary and on the stopped replica once that has applied all it has. Under the right choice, %s; "+
			"under any other, the counts are equal. No other change up to %s touches such a row, but a newer one could. "+
			"A table with no fitting index is read whole.", signsOf(slices.Concat(sound...)), seen.end)
	}
	for _, query := range sound {
		r.line("")
		r.lines(selectLines(query))
	}
	if withheld := len(l.queries) - len(sound); withheld > 0 {
		if len(sound) > 0 {
			r.line("")
		}
		r.text("No query is offered for %s, because it could point at the wrong table: "+
			"other changes, in this transaction or since, touch rows like these.", count(withheld, "event"))
	}
}

func signsOf(lookups []lookup) string {
	var signs []string
	if slices.ContainsFunc(lookups, func(l lookup) bool { return l.change != binlog.Delete }) {
		signs = append(signs, "the primary has a written row once more than the replica")
	}
	if slices.ContainsFunc(lookups, func(l lookup) bool { return l.change == binlog.Delete }) {
		signs = append(signs, "the replica has a deleted row once more than the primary")
	}
	return strings.Join(signs, ", and ")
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
	standing := slices.ContainsFunc(patterns, r.mayStand)
	if standing {
		r.text("Those that are printed as rules could be the work of a trigger. Pasted as it stands, such a standing rule is your own claim, " +
			"which nothing can check: it also decides every other statement that is in doubt between these tables. " +
			"Use one only if you have read the triggers, and they always write the tables in this order.")
	}
	for i, p := range patterns {
		if standing || i == 0 {
			r.line("")
		}
		r.line("  # pattern %d: %s", i+1, strings.Join(scalars(r.statement.names(p.rows)), ", "))
		if r.mayStand(p) {
			r.lines(standingRule(r.statement.names(p.between), r.statement.names(p.rows)))
		}
	}
	if !standing {
		r.line("")
		r.text("No standing rule is offered: nothing shows that these tables are always written in one order. It would be your own claim.")
	}
}

// mayStand reports whether a pattern could hold for other statements too. Only a trigger fixes
// an order, and where the schema was asked, its triggers have had their say.
func (r *report) mayStand(p *pattern) bool {
	schemaAsked := r.log != nil && r.config.SchemaEvidence
	return !schemaAsked && !r.tx.unit.Unfinished && p.followsEachRow(r.events)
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
