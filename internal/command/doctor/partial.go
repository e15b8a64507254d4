package doctor

import (
	"context"
	"encoding/csv"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
	"binlogmend/internal/terminal"
)

// partialTable is a table that cannot roll back, and that the replica may have written to before it failed.
type partialTable struct {
	table   binlog.TableName // on the replica
	logged  string           // the name of its database on the primary
	engine  string
	first   uint64 // where the first such event starts
	changes []string
	foreign bool // it may have got the rows of another table
}

func (p partialTable) String() string { return fmt.Sprintf("%s (%s)", p.table, p.engine) }

const (
	tablesWithEngines = "FROM information_schema.TABLES t LEFT JOIN information_schema.ENGINES e ON e.ENGINE = t.ENGINE WHERE "
	keepsRows         = "(IFNULL(e.TRANSACTIONS, '') <> 'YES' AND IFNULL(t.ENGINE, '') <> 'BLACKHOLE')"
)

// partialTables goes by how far the replica can have come, and not by its error: an earlier attempt may have come further.
func (ex *examination) partialTables(ctx context.Context, tx *transaction) ([]partialTable, error) {
	reach := tx.end
	if ex.stopsAtMaps(tx) {
		reach = tx.damage.at.Offset
	}
	written := map[binlog.TableName]partialTable{}
	add := func(table binlog.TableName, logged string, offset uint64, change string, foreign bool) {
		p, known := written[table]
		if !known || offset < p.first {
			p.first, p.logged = offset, logged
		}
		p.table = table
		p.changes = append(p.changes, change)
		p.foreign = p.foreign || foreign
		written[table] = p
	}
	for w, offset := range tx.writes {
		if offset >= reach {
			continue
		}
		tables, err := ex.targets(ctx, w.table)
		if err != nil {
			return nil, err
		}
		for _, table := range tables {
			add(table, w.table.Database, offset, w.change.String()+"s", w.shared)
		}
	}
	if err := ex.writtenByText(ctx, tx, reach, add); err != nil {
		return nil, err
	}
	var partial []partialTable
	for _, p := range slices.SortedFunc(maps.Values(written), func(a, b partialTable) int { return strings.Compare(a.table.String(), b.table.String()) }) {
		name := ex.replica.stored(p.table)
		found, err := ex.replica.Query(ctx, "SELECT IFNULL(t.ENGINE, 'engine unknown'), "+keepsRows+" "+tablesWithEngines+
			"t.TABLE_SCHEMA = "+sqltext.Literal(name.Database)+" AND t.TABLE_NAME = "+sqltext.Literal(name.Name))
		if err != nil {
			return nil, err
		}
		p.engine = "not visible to this account"
		if len(found.Rows) > 0 {
			p.engine = found.Rows[0][0]
		}
		if len(found.Rows) == 0 || found.Rows[0][1] != "0" {
			slices.Sort(p.changes)
			p.changes = slices.Compact(p.changes)
			partial = append(partial, p)
		}
	}
	return partial, nil
}

// writtenByText finds the tables that a statement logged as text could have
// written: those named in it, or in any trigger, routine or view.
func (ex *examination) writtenByText(ctx context.Context, tx *transaction, reach uint64, add func(binlog.TableName, string, uint64, string, bool)) error {
	var text strings.Builder
	first := reach
	for _, q := range tx.queries {
		if q.offset < reach && !strings.HasPrefix(q.text, "SAVEPOINT ") && !strings.HasPrefix(q.text, "ROLLBACK TO ") {
			first = min(first, q.offset)
			text.WriteString(q.text + "\n")
		}
	}
	if first == reach {
		return nil
	}
	for _, sql := range []string{
		"SELECT ACTION_STATEMENT FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA <> 'sys'",
		"SELECT ROUTINE_DEFINITION FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA <> 'sys'",
		"SELECT VIEW_DEFINITION FROM information_schema.VIEWS WHERE TABLE_SCHEMA NOT IN ('sys', 'mysql')",
	} {
		bodies, err := ex.replica.Query(ctx, sql)
		if err != nil {
			return err
		}
		text.WriteString(strings.Join(slices.Concat(bodies.Rows...), "\n") + "\n")
	}
	tables, err := ex.replica.Query(ctx, "SELECT t.TABLE_SCHEMA, t.TABLE_NAME "+tablesWithEngines+keepsRows+
		" AND t.TABLE_TYPE = 'BASE TABLE' AND t.TABLE_SCHEMA NOT IN ('mysql', 'performance_schema')")
	mentioned := strings.ToLower(text.String())
	for _, row := range tables.Rows {
		if strings.Contains(mentioned, strings.ToLower(row[1])) {
			add(binlog.TableName{Database: row[0], Name: row[1]}, ex.status.loggedAs(row[0]), first, "statements logged as text", false)
		}
	}
	return err
}

func (ex *examination) checkPartial(tx *transaction, partial []partialTable) (*obstacle, string) {
	open := slices.DeleteFunc(slices.Clone(partial), func(p partialTable) bool { return slices.Contains(ex.Undone, p.table.String()) })
	switch {
	case len(partial) == 0:
		return nil, "No non-transactional table holds a part of the transaction."
	case len(open) == 0:
		return nil, fmt.Sprintf("You have put right %s.", list(partial))
	}
	return &obstacle{
		text:   fmt.Sprintf("A part of the transaction may remain in %s, and would be applied twice.", list(open)),
		advise: func() { ex.adviseUndo(tx, partial); ex.adviseCopy(partial) },
	}, ""
}

func (ex *examination) adviseUndo(tx *transaction, partial []partialTable) {
	ex.say("Either undo the rows. The replica may have applied these, once for each attempt:")
	for _, p := range partial {
		note := ""
		if p.foreign {
			note = ", perhaps with rows meant for another table"
		}
		ex.item("-", "%s: %s from offset %d on%s", p.table, strings.Join(p.changes, ", "), p.first, note)
	}
	ex.say("The first transaction that this prints has the rows:")
	ex.commands(ex.listRows(tx))
	ex.say("On the replica, after SET sql_log_bin = 0, take back those that are there, last first: delete what was inserted, " +
		"set updated rows to their old values, insert what was deleted. Your statements fire triggers, so take back their rows too. Then run doctor again with:")
	ex.commands(undone(partial))
}

// listRows reads through the proxy, because mysqlbinlog is misled by a shared id as a replica is.
func (ex *examination) listRows(tx *transaction) string {
	host, port, err := net.SplitHostPort(ex.Proxy)
	if err != nil {
		host, port = "PROXY_HOST", "PROXY_PORT"
	}
	return fmt.Sprintf("mysqlbinlog -R -p %s -P %s -u %s -p -v --base64-output=DECODE-ROWS --start-position=%d %s | less",
		terminal.ShellWord(host), terminal.ShellWord(port), terminal.ShellWord(ex.status.get("Master_User")), tx.start.Offset, terminal.ShellWord(tx.start.File))
}

// adviseCopy has the replica leave the tables alone until it has reached the moment of the copy.
func (ex *examination) adviseCopy(partial []partialTable) {
	var ignores []string
	byDatabase, logged := map[string][]string{}, map[string]string{}
	for _, p := range partial {
		ignores = append(ignores, terminal.ShellWord("--replicate-ignore-table="+p.table.String()))
		byDatabase[p.table.Database] = append(byDatabase[p.table.Database], p.table.Name)
		logged[p.table.Database] = p.logged
	}
	ex.say("Or copy the tables again:")
	ex.item("1.", "Restart the replica with --skip-slave-start %s", strings.Join(ignores, " "))
	ex.item("2.", "Run doctor again with %s. When it has repaired the replica, STOP SLAVE.", undone(partial))
	for _, database := range slices.Sorted(maps.Keys(byDatabase)) {
		ex.item("3.", "On the primary: mysqldump --master-data=2 %s > copy.sql", operands(append([]string{logged[database]}, byDatabase[database]...)...))
		ex.item("4.", "On the replica: START SLAVE UNTIL the MASTER_LOG_FILE and MASTER_LOG_POS at the top of copy.sql. Once it is there: %s %s < copy.sql", ex.client(), operands(database))
		if len(byDatabase) > 1 {
			ex.item("", "Restart it with --skip-slave-start, without the ignore options for %s.", database)
		}
	}
	ex.item("5.", "Restart the replica without those options.")
}

// undone is the flag that names the tables. Its value is read as one line of CSV.
func undone(partial []partialTable) string {
	names := make([]string, len(partial))
	for i, p := range partial {
		names[i] = p.table.String()
	}
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{names}) // into memory
	return "--undone " + terminal.ShellWord(strings.TrimSuffix(line.String(), "\n"))
}

// operands are names for a command line, none of which may pass for an option.
func operands(names ...string) string {
	var words []string
	if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "-") }) {
		words = []string{"--"}
	}
	for _, name := range names {
		words = append(words, terminal.ShellWord(name))
	}
	return strings.Join(words, " ")
}
