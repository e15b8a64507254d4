package doctor

import (
	"regexp"
	"strings"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
)

var queryInError = regexp.MustCompile(`(?s)Default database: '(.*?)'\. Query: '(.*)`)

// failedCreate gives the table of the CREATE TABLE on which the SQL thread failed, if it did.
func (v *visit) failedCreate(tx *transaction) (binlog.TableName, bool) {
	m := queryInError.FindStringSubmatch(v.status.sql.message)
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
	return v.replica.stored(table), ok
}

// stored is a table's name in the letter case that the server files it under.
func (r *replica) stored(t binlog.TableName) binlog.TableName {
	if r.variables["lower_case_table_names"] == "1" {
		return binlog.TableName{Database: strings.ToLower(t.Database), Name: strings.ToLower(t.Name)}
	}
	return t
}

const (
	// gap is white space, a comment, or either end of a comment that the server executes.
	gap        = `(?:\s|/\*M?!\d*|\*/|/\*(?:(?:[^!M*]|M[^!*]|\*+[^*/])(?:[^*]|\*+[^*/])*)?\*+/|(?:#|--\s)[^\n]*\n)`
	identifier = "(`(?:[^`]|``)+`" + `|"(?:[^"]|"")+"|[\w$\x{80}-\x{10FFFF}]+)`
)

// createTable wants to see what follows the name, so that a text cut short gives no wrong one.
var createTable = regexp.MustCompile(strings.ReplaceAll(
	`(?i)^~*CREATE~+(?:OR~+REPLACE~+)?TABLE\b~*(?:IF~+NOT~+EXISTS\b~*)?`+identifier+`(?:~*\.~*`+identifier+`)?(?:~*\(|~+[a-z]+\b~*[^'])`, "~", gap))

// createdTable reads the name from a CREATE TABLE. A temporary table has no file in the data directory.
func createdTable(database, sql string) (binlog.TableName, bool) {
	m := createTable.FindStringSubmatch(sqltext.Decode(sql))
	switch {
	case m == nil, m[2] == "" && (database == "" || strings.EqualFold(m[1], "IF")):
		return binlog.TableName{}, false
	case m[2] == "":
		return binlog.TableName{Database: database, Name: unquote(m[1])}, true
	}
	return binlog.TableName{Database: unquote(m[1]), Name: unquote(m[2])}, true
}

func unquote(name string) string {
	if quote := name[:1]; quote == "`" || quote == `"` {
		return strings.ReplaceAll(name[1:len(name)-1], quote+quote, quote)
	}
	return name
}
