package schema

import (
	"context"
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
type session struct{ Querier }

// Querier is a connection to a server.
type Querier interface {
	Query(ctx context.Context, sql string) (wire.Result, error)
}

// passingCodes are the errors of a server that is busy or going down.
var passingCodes = []uint16{
	mysql.ER_OUTOFMEMORY, mysql.ER_OUT_OF_RESOURCES, mysql.ER_SERVER_SHUTDOWN, mysql.ER_NET_READ_INTERRUPTED,
	mysql.ER_NET_WRITE_INTERRUPTED, mysql.ER_LOCK_WAIT_TIMEOUT, mysql.ER_LOCK_DEADLOCK, mysql.ER_USER_LIMIT_REACHED,
	mysql.ER_QUERY_INTERRUPTED, 1927 /* MariaDB: connection killed */, 1969, 3024, /* statement timed out */
}

func (c session) query(ctx context.Context, sql string) (wire.Result, error) {
	result, err := c.Query(ctx, sql)
	if code := wire.Code(err); code != 0 && !slices.Contains(passingCodes, code) {
		err = unavailablef("the primary does not show it (%v)", err)
	}
	return result, err
}

// list queries information_schema, which leaves out with a warning what it fails to read.
func (c session) list(ctx context.Context, sql string) ([][]string, error) {
	result, err := c.query(ctx, sql)
	if err != nil {
		return nil, err
	}
	warnings, err := c.query(ctx, "SHOW WARNINGS")
	for i := range warnings.Rows {
		const noDefiner, noCreationContext = "1454", "1603" // a trigger from 5.0 is listed all the same
		if code := warnings.Value(i, "Code"); code != noDefiner && code != noCreationContext {
			return nil, unavailablef("the primary shows only a part of it (%s)", warnings.Value(i, "Message"))
		}
	}
	return result.Rows, err
}

// begin makes sure that the account sees everything, since it would be shown
// no trigger and no function where it may see none. It gives the end of the binlog.
func (c session) begin(ctx context.Context) (binlog.Position, error) {
	shown, err := c.query(ctx, "SHOW GRANTS")
	if err != nil {
		return binlog.Position{}, err
	}
	missing := grants.Missing(shown.Rows, "SELECT", "TRIGGER")
	if _, err := c.query(ctx, "SET NAMES utf8, sql_mode = '', sql_select_limit = 18446744073709551615"); err != nil {
		return binlog.Position{}, err
	}
	end, err := primary.EndOfLog(ctx, c.Querier.(*wire.Client))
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
	return binlog.Position{}, unavailable("it needs " + grants.Statement(account.Value(0, "account"), missing...))
}

func (c session) endOfLog(ctx context.Context) (binlog.Position, error) {
	end, err := primary.EndOfLog(ctx, c.Querier.(*wire.Client))
	if err == nil && end.File == "" {
		err = unavailable("the primary has no binlog")
	}
	return end, err
}

// routines reads the stored programs. With one cache, a statement's maps name
// all its tables but those that the binlog leaves out; with two, only those of one cache.
func (c session) routines(ctx context.Context, oneCache bool) (*proof.Routines, error) {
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
func (c session) unloggedDatabases(ctx context.Context) (conditions []string, err error) {
	status, err := c.query(ctx, "SHOW MASTER STATUS")
	do, ignore := status.Value(0, "Binlog_Do_DB"), status.Value(0, "Binlog_Ignore_DB")
	if err != nil || do == "" && ignore == "" {
		return nil, err
	}
	databases, err := c.query(ctx, "SHOW DATABASES")
	for _, row := range databases.Rows {
		in := func(list string) bool { return strings.Contains(","+list+",", ","+row[0]+",") }
		if row[0] != "information_schema" && (do != "" && !in(do) || in(ignore)) {
			conditions = append(conditions, "EVENT_OBJECT_SCHEMA = "+sqltext.Literal(row[0]))
		}
	}
	return conditions, err
}

// tableSet is the tables of a statement, in its order.
type tableSet struct {
	tables   []*proof.Table
	foldCase bool
}

func (c session) tables(ctx context.Context, names []binlog.TableName) (set tableSet, err error) {
	set.foldCase, err = c.foldsCase(ctx)
	if err != nil {
		return set, err
	}
	for _, name := range names {
		t, err := c.table(ctx, name, set.foldCase)
		if err != nil {
			return set, err
		}
		set.tables = append(set.tables, t)
	}
	return set, nil
}

func (c session) foldsCase(ctx context.Context) (bool, error) {
	variable, err := c.query(ctx, "SELECT @@lower_case_table_names AS fold")
	return variable.Value(0, "fold") != "0", err
}
