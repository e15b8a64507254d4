package doctor

import (
	"regexp"
	"strings"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
)

var queryInError = regexp.MustCompile(`(?s)Default database: '(.*?)'\. Query: '(.*)`)

// failedCreate gives the table of the CREATE TABLE on which the SQL thread failed, if it did.
func (ex *examination) failedCreate(tx *transaction) (binlog.TableName, bool) {
	m := queryInError.FindStringSubmatch(ex.status.sql.message)
	if m == nil {
		return binlog.TableName{}, false
	}
	table, ok := createdTable(m[1], m[2])
	if tx != nil && len(tx.queries) > 0 && (ok || len(tx.queries) == 1) {
		// The error's copy of the text may be cut short, or have lost its accents.
		// Its database is the one that counts, for replicate-rewrite-db has been applied to it.
		if exact, isCreate := createdTable(m[1], tx.queries[0].text); isCreate {
			table, ok = exact, true
		}
	}
	return ex.replica.stored(table), ok
}

// stored is a table's name in the letter case that the server files it under.
func (r *replica) stored(t binlog.TableName) binlog.TableName {
	if r.variables["lower_case_table_names"] == "1" {
		return binlog.TableName{Database: strings.ToLower(t.Database), Name: strings.ToLower(t.Name)}
	}
	return t
}

// createdTable reads the name from a CREATE TABLE. A temporary table has no file in the data directory.
// It wants to see what follows the name, so that a text cut short gives no wrong one.
func createdTable(database, sql string) (binlog.TableName, bool) {
	const enough = 12
	t := sqltext.Leading(sqltext.Decode(sql), sqltext.Mode{ANSIQuotes: true}, enough)
	at := t.Skip(1, "OR", "REPLACE")
	if !t.Is(0, "CREATE") || !t.Is(at, "TABLE") {
		return binlog.TableName{}, false
	}
	at = t.Skip(at+1, "IF", "NOT", "EXISTS")
	database, name, next := t.Qualified(at, database)
	whole := t.Is(next, "(") || next < len(t) && t[next].Kind == sqltext.Word
	if database == "" || name == "" || !whole || t.Is(at, "IF") {
		return binlog.TableName{}, false
	}
	return binlog.TableName{Database: database, Name: name}, true
}
