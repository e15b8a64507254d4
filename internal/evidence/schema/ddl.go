package schema

import (
	"slices"
	"strings"
	"unsafe"

	"binlogmend/internal/evidence/proof"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
)

// effect is what a statement may do to the schema. Of those on a table, a later one includes an earlier.
type effect byte

const (
	nothing effect = iota // that evidence rests on
	dropsIndex
	altersTable
	movesTables // drops or renames them, and their triggers with them
	dropsDatabase
	createsTrigger // that did not exist
	replacesTrigger
	dropsTrigger
	createsRoutine
	dropsRoutine
	unclear // anything
)

// ddl is a logged statement that has an effect.
type ddl struct {
	effect           effect
	at               binlog.Position
	serverID, thread uint32
	ended            uint32 // by the server's clock
	size             int    // about the memory that it takes

	names   []binlog.TableName // of the tables, or the trigger, or with no Name the database
	table   binlog.TableName   // that it puts a trigger on
	trigger *proof.Trigger     // what it leaves under that name, if that is certain
}

// parseDDL gives nil for a Query event that has no effect.
func parseDDL(at binlog.Position, e binlog.Event, checksum bool) *ddl {
	q, err := binlog.ParseQuery(e, checksum)
	readable := err == nil && e.Type() == binlog.QueryEvent
	if readable && !mayBeDDL(q.Text) {
		return nil
	}
	d := &ddl{effect: unclear, at: at, serverID: e.ServerID(), thread: q.Thread, ended: loggedAt(e, q)}
	if readable {
		d.classify(string(q.Database), string(q.Text), sqltext.ModeOf(q))
	}
	if d.effect == nothing {
		return nil
	}
	d.size = int(unsafe.Sizeof(*d))
	if d.trigger != nil {
		d.size += len(e)
	}
	for i, name := range d.names { // so that they do not keep the text alive
		d.names[i] = binlog.TableName{Database: strings.Clone(name.Database), Name: strings.Clone(name.Name)}
		d.size += int(unsafe.Sizeof(name)) + len(name.Database) + len(name.Name)
	}
	return d
}

// mayBeDDL is on the event path, and copies only the start of a statement unless that is all comment.
func mayBeDDL(text []byte) bool {
	const start = 32
	word := sqltext.FirstWord(string(text[:min(len(text), start)]))
	if len(text) > start && (word == "" || !strings.HasPrefix(string(text[:start]), word)) {
		word = sqltext.FirstWord(string(text))
	}
	return slices.ContainsFunc([]string{"CREATE", "ALTER", "DROP", "RENAME", "SET"}, func(verb string) bool { return strings.EqualFold(word, verb) })
}

// loggedAt is the server's own clock, whatever the session's timestamp: the seconds are reckoned from that.
func loggedAt(e binlog.Event, q binlog.Query) uint32 { return e.Timestamp() + q.Seconds }

var objects = strings.Fields(`TABLE TABLES INDEX TRIGGER FUNCTION PROCEDURE PACKAGE DATABASE SCHEMA
	TEMPORARY VIEW EVENT USER ROLE SERVER SEQUENCE TABLESPACE LOGFILE`)

func (d *ddl) classify(database, text string, mode sqltext.Mode) {
	t, _, err := sqltext.Scan(text, mode)
	if err != nil {
		return
	}
	if t.Is(0, "SET") { // MariaDB's SET STATEMENT ... FOR may lead to anything
		if !t.Is(1, "STATEMENT") || t.Index("CREATE", "ALTER", "DROP", "RENAME") < 0 {
			d.effect = nothing
		}
		return
	}
	object := t.Index(objects...)
	creates, drops := t.Is(0, "CREATE"), t.Is(0, "DROP")
	if t.Is(1, "OR") { // OR REPLACE
		creates, drops = false, true
	}
	rest := t[t.Skip(t.Skip(object+1, "IF", "EXISTS"), "IF", "NOT", "EXISTS"):]
	d.effect = nothing
	switch {
	case t.Is(object, "TABLE", "TABLES") && t.Is(0, "ALTER"):
		d.alterTable(database, rest)
	case t.Is(object, "TABLE", "TABLES") && !creates: // a table that is created was not there, or its DROP is logged
		d.effect, d.names = movesTables, allNames(rest, database)
	case t.Is(object, "INDEX") && drops && !t.Is(object-1, "UNIQUE"):
		d.effect, d.names = dropsIndex, allNames(rest, database)
	case t.Is(object-1, "UNIQUE"):
		d.effect, d.names = altersTable, allNames(rest, database)
	case t.Is(object, "DATABASE", "SCHEMA") && drops && rest.IsName(0):
		d.effect, d.names = dropsDatabase, []binlog.TableName{{Database: rest[0].Text}}
	case t.Is(object, "FUNCTION", "PROCEDURE", "PACKAGE") && creates:
		d.effect = createsRoutine
	case t.Is(object, "FUNCTION", "PROCEDURE", "PACKAGE") && drops:
		d.effect = dropsRoutine
	case t.Is(object, "TRIGGER") && t.Is(0, "DROP"):
		database, name, _ := rest.Qualified(0, database)
		d.effect, d.names = dropsTrigger, []binlog.TableName{{Database: database, Name: name}}
	case t.Is(object, "TRIGGER"):
		d.createTrigger(database, text, mode, drops, t.Is(object+1, "IF"))
	}
}

func (d *ddl) createTrigger(database, text string, mode sqltext.Mode, orReplace, ifNotExists bool) {
	trigger, err := proof.ParseTrigger(database, text, mode)
	if err != nil {
		d.effect = unclear
		return
	}
	d.effect, d.names = createsTrigger, []binlog.TableName{{Database: trigger.Table.Database, Name: trigger.Name}}
	d.table = trigger.Table
	if orReplace || ifNotExists {
		d.effect = replacesTrigger
	}
	if !ifNotExists {
		d.trigger = trigger
	}
}

func (d *ddl) alterTable(defaultDatabase string, t sqltext.Tokens) {
	database, name, next := t.Qualified(0, defaultDatabase)
	d.names = []binlog.TableName{{Database: database, Name: name}}
	for _, c := range t[next:].Split(",") {
		switch {
		case c.Index("RENAME", "TABLE") >= 0:
			d.effect, d.names = movesTables, slices.Concat(d.names, allNames(c, database), allNames(c, defaultDatabase))
		case c.Is(0, "DROP") && c.Is(1, "INDEX", "KEY") && len(c) == 3:
			d.effect = max(d.effect, dropsIndex)
		case !touchesNoEvidence(c):
			d.effect = max(d.effect, altersTable)
		}
	}
}

// touchesNoEvidence knows some clauses that bring on the bug: a plain index, a comment, a default.
func touchesNoEvidence(c sqltext.Tokens) bool {
	switch {
	case c.Is(0, "ADD"):
		return c.Is(1, "INDEX", "KEY", "FULLTEXT") && c.Is(len(c)-1, ")") && c.Index("PARTITION") < 0
	case c.Is(0, "COMMENT"):
		return len(c) == c.Skip(1, "=")+1
	case c.Is(0, "ALTER"):
		verb := c.Skip(1, "COLUMN") + 1
		return c.Is(verb, "SET", "DROP") && c.Is(verb+1, "DEFAULT") && c.Index("PARTITION", "PARTITIONING") < 0
	}
	return c.Is(0, "ENABLE", "DISABLE") && c.Is(1, "KEYS") && len(c) == 2
}

// allNames takes every name for a table's, and keywords too.
func allNames(t sqltext.Tokens, defaultDatabase string) (names []binlog.TableName) {
	for i := 0; i < len(t); {
		database, name, next := t.Qualified(i, defaultDatabase)
		i = max(next, i+1)
		if name != "" {
			names = append(names, binlog.TableName{Database: database, Name: name})
		}
	}
	return names
}
