package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"binlogmend/internal/evidence/decisions"
	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/setup"
	"binlogmend/internal/terminal"
	"binlogmend/internal/terminal/toolkit"
	"binlogmend/rewrite"
)

// adviseOnDrift is for a replica whose rows differ from the primary's. A wrong rule or decision has that effect, some time later.
func (ex *examination) adviseOnDrift(ctx context.Context, tx *transaction) {
	tables := ex.failedTables(tx)
	until := binlog.Position{File: tx.start.File, Offset: tx.end}
	if ex.status.sql.rowIsRefused() && ex.Config != nil && len(ex.suspectDecisions(ctx, tables, until)) > 0 {
		ex.say("An equivalent decision may lead a row through the other twin for a while. If that table refuses it, " +
			"lift the constraint on this replica until it has passed the decision's certain_from.")
	}
	if !ex.status.sql.rowsDiffer() || len(tables) == 0 {
		return
	}
	if ex.Config == nil {
		ex.say("If the replica follows a proxy, run doctor again with --config, to see whether a rule or a decision gave rows to %s.", list(tables))
	} else {
		twins := slices.Concat(ex.suspectRules(ctx, tables, until), ex.suspectDecisions(ctx, tables, until))
		for _, table := range twins {
			if !slices.Contains(tables, table) {
				tables = append(tables, table)
			}
		}
	}
	ex.say("The replica's rows differ from the primary's. To compare %s, and to print the cure:", list(tables))
	ex.printToolkit(tables)
}

// failedTables is the table that the error names, or else all that the transaction writes.
func (ex *examination) failedTables(tx *transaction) []binlog.TableName {
	for _, table := range tx.tables() {
		if strings.Contains(ex.status.sql.message, " "+table.String()+";") {
			return []binlog.TableName{table}
		}
	}
	return tx.tables()
}

func (ex *examination) printToolkit(tables []binlog.TableName) {
	var primary toolkit.Server
	if ex.Config != nil {
		primary.Address = ex.Config.Primary.Address
	}
	checksum, sync := toolkit.Commands(primary, toolkit.Server{Address: ex.Replica.Address, User: ex.Replica.User}, tables)
	ex.item("check", "%s", checksum)
	ex.item("cure", "%s", sync)
	ex.say("%s", toolkit.Caveat)
}

// suspectRules prints the rules that may have given rows to the tables before a position, or kept rows from them. It gives their tables.
func (ex *examination) suspectRules(ctx context.Context, tables []binlog.TableName, until binlog.Position) (touched []binlog.TableName) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	s := setup.Open(ex.Config)
	defer s.Close()
	for _, rule := range slices.Backward(s.Rules()) { // later ones first, whose look back serves the earlier
		if rule.At.File != "" && rule.At.SameSeries(until) && rule.At.Compare(until) >= 0 {
			continue
		}
		own, err := tablesOfRule(ctx, s, &rule)
		switch {
		case slices.ContainsFunc(own, func(t binlog.TableName) bool { return slices.Contains(tables, t) }):
			ex.say("Suspect: the rule on line %d of %s (%s). It is the operator's own claim, which nothing has checked.", rule.Line, ex.ConfigPath, &rule)
			touched = append(touched, own...)
		case err != nil:
			ex.say("The rule on line %d (%s) may be about %s too. Its statement cannot be read: %v.", rule.Line, &rule, list(tables), err)
		}
	}
	return touched
}

// tablesOfRule asks the primary, since a rule for one event names only the tables that it chose.
func tablesOfRule(ctx context.Context, s *setup.Setup, rule *rewrite.Rule) ([]binlog.TableName, error) {
	if len(rule.Between) > 0 {
		return rule.Between, nil
	}
	f := finder{executed: rule.At, whole: true}
	tx, err := f.searchPrimary(ctx, s)
	if err != nil {
		return rule.Rows, err
	}
	return slices.DeleteFunc(tx.tables(), func(t binlog.TableName) bool { return !rule.Skip && !tx.shares(t) }), nil
}

// shares reports whether the transaction has rows under an id that the table shares with another.
func (tx *transaction) shares(table binlog.TableName) bool {
	for w := range tx.writes {
		if w.shared && w.table == table {
			return true
		}
	}
	return false
}

// suspectDecisions is suspectRules for what the schema or a witness has decided.
func (ex *examination) suspectDecisions(ctx context.Context, tables []binlog.TableName, until binlog.Position) (touched []binlog.TableName) {
	store := decisions.Open(ex.Config.DataDir)
	defer store.Close()
	for _, table := range tables {
		count, last := 0, new(reading.Decision)
		for decision, err := range store.List(ctx, decisions.Filter{Table: table, Until: until}) {
			if err != nil {
				ex.say("The decisions cannot be read: %v.", err)
				return touched
			}
			count, last = count+1, decision
		}
		if count == 0 {
			continue
		}
		ex.say("Suspect: the decision at %s (%s: %s), the last of %d on %s. A decision is wrong only if what it rests on was, such as a witness that had drifted. To see them all:",
			last.At, last.Kind, last.Proof, count, table)
		ex.commands(fmt.Sprintf("%s --table %s --until %s", ex.ownCommand("decisions list"), terminal.ShellWord(table.String()), terminal.ShellWord(until.String())))
		touched = append(touched, last.Tables...)
	}
	return touched
}
