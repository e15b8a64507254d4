package schema

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/evidence/proof"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/internal/primary/grants"
)

// session reads the schema over one connection.
type session struct{ client *wire.Client }

// passingCodes are the errors of a server that is busy or going down.
var passingCodes = []uint16{
	mysql.ER_OUTOFMEMORY, mysql.ER_OUT_OF_RESOURCES, mysql.ER_SERVER_SHUTDOWN, mysql.ER_NET_READ_INTERRUPTED,
	mysql.ER_NET_WRITE_INTERRUPTED, mysql.ER_LOCK_WAIT_TIMEOUT, mysql.ER_LOCK_DEADLOCK, mysql.ER_USER_LIMIT_REACHED,
	mysql.ER_QUERY_INTERRUPTED, 1927 /* MariaDB: connection killed */, 1969, 3024, /* statement timed out */
}

func (c *session) query(ctx context.Context, sql string) (wire.Result, error) {
	result, err := c.client.Query(ctx, sql)
	if code := wire.Code(err); code != 0 && !slices.Contains(passingCodes, code) {
		err = lackf("the primary does not show it (%v)", err)
	}
	return result, err
}

// list queries information_schema, which leaves out with a warning what it fails to read.
func (c *session) list(ctx context.Context, sql string) ([][]string, error) {
	result, err := c.query(ctx, sql)
	if err != nil {
		return nil, err
	}
	warnings, err := c.query(ctx, "SHOW WARNINGS")
	for i := range warnings.Rows {
		const noDefiner, noCreationContext = "1454", "1603" // a trigger from 5.0 is listed all the same
		if code := warnings.Value(i, "Code"); code != noDefiner && code != noCreationContext {
			return nil, lackf("the primary shows only a part of it (%s)", warnings.Value(i, "Message"))
		}
	}
	return result.Rows, err
}

// begin makes sure that the account sees everything, since it would be shown
// no trigger and no function where it may see none. It gives the end of the binlog.
func (c *session) begin(ctx context.Context) (binlog.Position, error) {
	shown, err := c.query(ctx, "SHOW GRANTS")
	if err != nil {
		return binlog.Position{}, err
	}
	missing := grants.Missing(shown.Rows, "SELECT", "TRIGGER")
	if _, err := c.query(ctx, "SET NAMES utf8, sql_mode = '', sql_select_limit = 18446744073709551615"); err != nil {
		return binlog.Position{}, err
	}
	end, err := primary.EndOfLog(ctx, c.client)
	if wire.Code(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR {
		missing = append(missing, "REPLICATION CLIENT")
	}
	if len(missing) == 0 {
		return end, err
	}
	account, err := c.query(ctx, "SELECT CURRENT_USER() AS account")
	if err != nil {
		return binlog.Position{}, err
	}
	return binlog.Position{}, lack("it needs " + grants.Statement(account.Value(0, "account"), missing...))
}

func (c *session) endOfLog(ctx context.Context) (binlog.Position, error) {
	end, err := primary.EndOfLog(ctx, c.client)
	if err == nil && end.File == "" {
		err = lack("the primary has no binlog")
	}
	return end, err
}

func literal(text string) string { return "'" + mysql.Escape(text) + "'" }

// routines reads the stored programs. With one cache, a statement's maps name
// all its tables but those that the binlog leaves out; with two, only those of one cache.
func (c *session) routines(ctx context.Context, oneCache bool) (*proof.Routines, error) {
	rows, err := c.list(ctx, "SELECT ROUTINE_TYPE, ROUTINE_NAME, ROUTINE_DEFINITION FROM information_schema.ROUTINES "+
		"WHERE NOT (ROUTINE_SCHEMA = 'sys' AND DEFINER LIKE '%.sys@localhost')")
	if err != nil {
		return nil, err
	}
	routines := &proof.Routines{}
	for _, row := range rows {
		if row[0] == "PROCEDURE" {
			routines.AddProcedure(row[2])
		} else {
			routines.AddFunction(row[1], row[2])
		}
	}
	conditions := []string{"TRIGGER_SCHEMA <> 'sys'"}
	if oneCache {
		conditions, err = c.unloggedDatabases(ctx)
		if err != nil {
			return nil, err
		}
	}
	for _, condition := range conditions {
		rows, err = c.list(ctx, "SELECT ACTION_STATEMENT FROM information_schema.TRIGGERS WHERE "+condition)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			routines.AddUnseenTrigger(row[0])
		}
	}
	return routines, nil
}

// unloggedDatabases gives a condition on TRIGGERS for each database that binlog-do-db or binlog-ignore-db leaves out.
func (c *session) unloggedDatabases(ctx context.Context) (conditions []string, err error) {
	status, err := c.query(ctx, "SHOW MASTER STATUS")
	do, ignore := status.Value(0, "Binlog_Do_DB"), status.Value(0, "Binlog_Ignore_DB")
	if err != nil || do == "" && ignore == "" {
		return nil, err
	}
	databases, err := c.query(ctx, "SHOW DATABASES")
	for _, row := range databases.Rows {
		in := func(list string) bool { return strings.Contains(","+list+",", ","+row[0]+",") }
		if row[0] != "information_schema" && (do != "" && !in(do) || in(ignore)) {
			conditions = append(conditions, "EVENT_OBJECT_SCHEMA = "+literal(row[0]))
		}
	}
	return conditions, err
}

// tableSet is the tables of a statement, in its order.
type tableSet struct {
	tables   []*proof.Table
	foldCase bool
}

func (c *session) tables(ctx context.Context, names []binlog.TableName) (set tableSet, err error) {
	variable, err := c.query(ctx, "SELECT @@lower_case_table_names AS fold")
	if err != nil {
		return set, err
	}
	set.foldCase = variable.Value(0, "fold") != "0"
	for _, name := range names {
		t := tableReader{session: c, name: name, foldCase: set.foldCase}
		// Reading triggers opens the table, and so waits for DDL that has taken effect but is not logged yet.
		for _, read := range []func(context.Context) error{t.engine, t.columns, t.keys, t.foreignKeys, t.triggers} {
			if err := read(ctx); err != nil {
				return set, err
			}
		}
		set.tables = append(set.tables, &t.Table)
	}
	return set, nil
}

// tableReader fills in one table.
type tableReader struct {
	proof.Table
	session  *session
	name     binlog.TableName
	foldCase bool
}

// list gives the table's rows in a view of information_schema, whose columns for its name start with prefix.
func (t *tableReader) list(ctx context.Context, columns, view, prefix, rest string) ([][]string, error) {
	database, table := prefix+"_SCHEMA", prefix+"_NAME"
	if view == "TRIGGERS" {
		table = prefix + "_TABLE"
	}
	rows, err := t.session.list(ctx, "SELECT "+columns+", "+database+", "+table+" FROM information_schema."+view+
		" WHERE "+database+" = "+literal(t.name.Database)+" AND "+table+" = "+literal(t.name.Name)+rest)
	// The comparison there may ignore case and accents.
	return slices.DeleteFunc(rows, func(row []string) bool {
		found := binlog.TableName{Database: row[len(row)-2], Name: row[len(row)-1]}
		return found != t.name && (!t.foldCase || !strings.EqualFold(found.Quoted(), t.name.Quoted()))
	}), err
}

func (t *tableReader) engine(ctx context.Context) error {
	rows, err := t.list(ctx, "TABLE_TYPE, ENGINE", "TABLES", "TABLE", "")
	switch {
	case err != nil:
		return err
	case len(rows) != 1:
		return lackf("the primary has no table %s now", t.name)
	case rows[0][0] != "BASE TABLE":
		return lackf("%s is no plain table (%s)", t.name, rows[0][0])
	}
	t.Engine = rows[0][1]
	return nil
}

func (t *tableReader) columns(ctx context.Context) error {
	rows, err := t.list(ctx, "COLUMN_NAME, COLUMN_TYPE, COLLATION_NAME, IS_NULLABLE, EXTRA", "COLUMNS", "TABLE", " ORDER BY ORDINAL_POSITION")
	for _, row := range rows {
		t.Columns = append(t.Columns, proof.Column{Name: row[0], Type: row[1], Collation: row[2], Nullable: row[3] == "YES", Extra: row[4]})
	}
	return err
}

func (t *tableReader) keys(ctx context.Context) error {
	rows, err := t.list(ctx, "INDEX_NAME, COLUMN_NAME", "STATISTICS", "TABLE", " AND NON_UNIQUE = 0")
	index := map[string]int{}
	for _, row := range rows {
		if _, known := index[row[0]]; !known {
			index[row[0]], t.Keys = len(t.Keys), append(t.Keys, nil)
		}
		key := &t.Keys[index[row[0]]]
		*key = append(*key, slices.IndexFunc(t.Columns, func(c proof.Column) bool { return c.Name == row[1] }))
	}
	t.Keys = slices.DeleteFunc(t.Keys, func(key []int) bool { return slices.Contains(key, -1) }) // on an expression
	return err
}

var cascade = regexp.MustCompile(`ON (DELETE|UPDATE) (CASCADE|SET )`)

// foreignKeys does not use information_schema, where SELECT alone may show none.
func (t *tableReader) foreignKeys(ctx context.Context) error {
	shown, err := t.session.query(ctx, "SHOW CREATE TABLE "+t.name.Quoted())
	definition := shown.Value(0, "Create Table")
	t.ForeignKey, t.Cascades = strings.Contains(definition, "FOREIGN KEY"), cascade.MatchString(definition)
	return err
}

// triggers takes their text from SHOW CREATE TRIGGER: in information_schema, 5.1 drops the escapes in strings.
func (t *tableReader) triggers(ctx context.Context) error {
	rows, err := t.list(ctx, "TRIGGER_NAME", "TRIGGERS", "EVENT_OBJECT", " ORDER BY ACTION_ORDER")
	for _, row := range rows {
		name := binlog.TableName{Database: t.name.Database, Name: row[0]}
		shown, err := t.session.query(ctx, "SHOW CREATE TRIGGER "+name.Quoted())
		if err != nil {
			return err
		}
		trigger, err := proof.ParseTrigger(name.Database, shown.Value(0, "SQL Original Statement"), sqltext.ParseMode(shown.Value(0, "sql_mode")))
		if err != nil {
			return lackf("the trigger %s cannot be read: %v", name, err)
		}
		trigger.Name, trigger.Table = name.Name, t.name // as they are after any RENAME
		t.Triggers = append(t.Triggers, trigger)
	}
	return err
}
