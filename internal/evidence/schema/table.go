package schema

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"binlogmend/internal/evidence/proof"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
)

// table reads one table, and opens no other.
func (c session) table(ctx context.Context, name binlog.TableName, foldCase bool) (*proof.Table, error) {
	t := &tableReader{session: c, name: name, foldCase: foldCase}
	// Reading triggers opens the table, and so waits for DDL that has taken effect but is not logged yet.
	for _, read := range []func(context.Context) error{t.engine, t.columns, t.keys, t.foreignKeys, t.triggers} {
		if err := read(ctx); err != nil {
			return nil, err
		}
	}
	return &t.Table, nil
}

// tableReader fills in one table.
type tableReader struct {
	proof.Table
	session  session
	name     binlog.TableName
	foldCase bool
}

// list gives the table's rows in a view of information_schema, whose columns for its name start with prefix.
// Only = on just these two columns keeps a server from opening every table of the database.
func (t *tableReader) list(ctx context.Context, columns, view, prefix, rest string) ([][]string, error) {
	database, table := prefix+"_SCHEMA", prefix+"_NAME"
	if view == "TRIGGERS" {
		table = prefix + "_TABLE"
	}
	rows, err := t.session.list(ctx, "SELECT "+columns+", "+database+", "+table+" FROM information_schema."+view+
		" WHERE "+database+" = "+sqltext.Literal(t.name.Database)+" AND "+table+" = "+sqltext.Literal(t.name.Name)+rest)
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
		return unavailablef("the primary has no table %s now", t.name)
	case rows[0][0] != "BASE TABLE":
		return unavailablef("%s is no plain table (%s)", t.name, rows[0][0])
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
	names, columns := []string{"PRIMARY"}, map[string][]int{}
	for _, row := range rows {
		if !slices.Contains(names, row[0]) {
			names = append(names, row[0])
		}
		columns[row[0]] = append(columns[row[0]], slices.IndexFunc(t.Columns, func(c proof.Column) bool { return c.Name == row[1] }))
	}
	for _, name := range names {
		key := columns[name]
		if onExpression := slices.Contains(key, -1); len(key) > 0 && !onExpression {
			t.Keys = append(t.Keys, key)
			t.PrimaryKey = t.PrimaryKey || name == "PRIMARY"
		}
	}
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
			return unavailablef("the trigger %s cannot be read: %v", name, err)
		}
		trigger.Name, trigger.Table = name.Name, t.name // as they are after any RENAME
		t.Triggers = append(t.Triggers, trigger)
	}
	return err
}
