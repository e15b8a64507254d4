package scan

import (
	"regexp"
	"slices"
	"strings"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
)

const (
	maxShownText = 300
	maxTokens    = 50_000 // mysqlhotcopy names every table of a database in one statement
)

// CauseKind is the way in which a statement leaves a table with id 0.
type CauseKind string

// The kinds. Each such statement makes the server open the table again, so of several only the last counts.
const (
	noCause        CauseKind = ""           // it gives the table a real id
	FastAlter      CauseKind = "alter"      // an ALTER that copies no data
	FlushUnderLock CauseKind = "flush"      // FLUSH TABLES under LOCK TABLES
	DDLUnderLock   CauseKind = "locked_ddl" // other DDL under LOCK TABLES ... WRITE, for that session only
)

// reopening is what a statement does to the ids of tables.
type reopening struct {
	kind   CauseKind
	tables []binlog.TableName
	all    bool // it names no table, and means every one
}

// parseReopening reads these statements, and gives no tables for any other:
//
//	ALTER [ONLINE] [IGNORE] TABLE t ...
//	CREATE [UNIQUE] INDEX i [USING BTREE] ON t ..., DROP INDEX i ON t
//	FLUSH TABLES [t, ...]
//	OPTIMIZE TABLE t, ..., REPAIR TABLE t, ...
//	CREATE [DEFINER = u] TRIGGER g AFTER INSERT ON t ...
//	DROP TABLE t, ..., RENAME TABLE t TO u, ...
func parseReopening(text, database string) reopening {
	limit := maxTokens
	switch strings.ToUpper(sqltext.FirstWord(text)) {
	case "ALTER", "DROP", "FLUSH", "OPTIMIZE", "REPAIR", "RENAME":
	case "CREATE":
		limit = 32
	default:
		return reopening{}
	}
	t := sqltext.Leading(text, sqltext.Mode{ANSIQuotes: true}, limit)
	at := 1
	for t.Is(at, "ONLINE", "OFFLINE", "IGNORE", "UNIQUE", "FULLTEXT", "SPATIAL") {
		at++
	}
	on, ofTables := t.Index("ON"), t.Is(at, "TABLE", "TABLES")
	switch {
	case t.Is(0, "ALTER") && ofTables:
		return parseAlter(t[at+1:], database)
	case t.Is(0, "CREATE", "DROP") && t.Is(at, "INDEX") && on > at:
		return reopening{kind: FastAlter, tables: firstTable(t[on+1:], database)}
	case t.Is(0, "CREATE") && t.Is(on-2, "BEFORE", "AFTER") && t[:on].Index("TRIGGER") > 0:
		return reopening{kind: DDLUnderLock, tables: firstTable(t[on+1:], database)}
	case t.Is(0, "FLUSH") && ofTables:
		return reopening{kind: FlushUnderLock, tables: tableList(t[at+1:], database), all: len(t) == at+1}
	case t.Is(0, "OPTIMIZE", "REPAIR") && ofTables:
		return reopening{kind: DDLUnderLock, tables: tableList(t[at+1:], database)}
	case t.Is(0, "DROP", "RENAME") && ofTables:
		return reopening{kind: noCause, tables: tableList(t[t.Skip(at+1, "IF", "EXISTS"):], database)}
	}
	return reopening{}
}

// parseAlter reads what follows ALTER TABLE.
func parseAlter(t sqltext.Tokens, database string) reopening {
	_, _, next := t.Qualified(0, database)
	r := reopening{kind: FastAlter, tables: firstTable(t, database)}
	if slices.ContainsFunc(t[next:].Split(","), copiesRows) {
		r.kind = DDLUnderLock
	}
	return r
}

// copiesRows reports whether a clause of an ALTER is sure to make MySQL 5.1 copy the table.
func copiesRows(clause sqltext.Tokens) bool {
	ofNoColumn := clause.Is(1, "INDEX", "KEY", "UNIQUE", "PRIMARY", "FULLTEXT", "SPATIAL", "CONSTRAINT", "FOREIGN", "PARTITION")
	return clause.Is(0, "ADD", "DROP") && !ofNoColumn || clause.Is(0, "ORDER")
}

func firstTable(t sqltext.Tokens, database string) []binlog.TableName {
	database, name, _ := t.Qualified(0, database)
	if name == "" {
		return nil
	}
	return []binlog.TableName{{Database: sqltext.Decode(database), Name: sqltext.Decode(name)}}
}

func tableList(t sqltext.Tokens, database string) (tables []binlog.TableName) {
	for _, item := range t.Split(",") {
		tables = append(tables, firstTable(item, database)...)
	}
	return tables
}

// secrets are the table options that can hold a password, and the body of a trigger, which can hold row values.
var secrets = regexp.MustCompile(`(?is)\b(CONNECTION|PASSWORD)\s*=?\s*['"].*|\b(FOR\s+EACH\s+ROW)\b.*`)

// display is a statement on one short line.
func display(text string) string {
	const enough = 8 << 10
	text = sqltext.Decode(text)
	text = strings.ToValidUTF8(text[:min(len(text), enough)], "")
	line := strings.Join(strings.Fields(secrets.ReplaceAllString(text, "$1$2 ...")), " ")
	if runes := []rune(line); len(runes) > maxShownText {
		return string(runes[:maxShownText]) + " ..."
	}
	return line
}
