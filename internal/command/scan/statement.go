package scan

import (
	"regexp"
	"strings"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
)

const (
	maxAlters       = 10_000 // in each of two generations
	maxAlterText    = 300
	maxAlterHeading = 8 << 10 // of a statement, in which its table must be named
)

// alters remembers the last ALTER of the tables that were altered most recently.
type alters struct {
	recent, older map[binlog.TableName]alter
}

type alter struct {
	sighting
	statement string
}

func (a *alters) note(e binlog.Event, checksum bool, s sighting) {
	q, err := binlog.ParseQuery(e, checksum)
	if err != nil {
		return
	}
	text := q.Text[:min(len(q.Text), maxAlterHeading)]
	table, ok := alteredTable(text, string(q.Database))
	if !ok {
		return
	}
	if a.recent == nil || len(a.recent) >= maxAlters {
		a.recent, a.older = map[binlog.TableName]alter{}, a.recent
	}
	a.recent[folded(table)] = alter{s, display(text)}
}

func (a *alters) last(table binlog.TableName) (alter, bool) {
	if found, ok := a.recent[folded(table)]; ok {
		return found, true
	}
	found, ok := a.older[folded(table)]
	return found, ok
}

// folded ignores letter case, as a server with lower_case_table_names does.
func folded(t binlog.TableName) binlog.TableName {
	return binlog.TableName{Database: strings.ToLower(t.Database), Name: strings.ToLower(t.Name)}
}

// alteredTable gives the table of a statement that can leave it with id 0:
//
//	ALTER [ONLINE] [IGNORE] TABLE t ...
//	CREATE [UNIQUE] INDEX i [USING BTREE] ON t ...
//	DROP INDEX i ON t
func alteredTable(text []byte, database string) (table binlog.TableName, ok bool) {
	const enough = 16
	t := sqltext.Leading(string(text), sqltext.Mode{ANSIQuotes: true}, enough)
	at := 1
	for t.Is(at, "ONLINE", "OFFLINE", "IGNORE", "UNIQUE", "FULLTEXT", "SPATIAL") {
		at++
	}
	switch {
	case t.Is(0, "ALTER") && t.Is(at, "TABLE"):
		at++
	case t.Is(0, "CREATE", "DROP") && t.Is(at, "INDEX") && t.Index("ON") > at:
		at = t.Index("ON") + 1
	default:
		return table, false
	}
	database, name, _ := t.Qualified(at, database)
	return binlog.TableName{Database: sqltext.Decode(database), Name: sqltext.Decode(name)}, name != ""
}

// secrets are the table options that can hold a password.
var secrets = regexp.MustCompile(`(?is)\b(CONNECTION|PASSWORD)\s*=?\s*['"].*`)

// display is a statement on one short line.
func display(text []byte) string {
	line := strings.Join(strings.Fields(secrets.ReplaceAllString(sqltext.Decode(string(text)), "$1 ...")), " ")
	if runes := []rune(line); len(runes) > maxAlterText {
		return string(runes[:maxAlterText]) + " ..."
	}
	return line
}
