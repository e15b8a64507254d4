package schema

import (
	"slices"
	"strings"
	"unsafe"

	"binlogmend/internal/evidence/proof"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
)

// effect is what a statement may do to the schema.
type effect byte

const (
	nothing effect = iota // that evidence rests on
	weakens               // the schema after it proves less, but nothing false about the time before
	altersTable
	movesTables // drops or renames them, and their triggers with them
	dropsDatabase
	createsTrigger // that did not exist
	replacesTrigger
	dropsTrigger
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
	trigger *proof.Trigger     // what it leaves under that name, if that is certain
}

// parseDDL gives nil for a Query event that has no effect.
func parseDDL(at binlog.Position, e binlog.Event, checksum bool) *ddl {
	q, err := binlog.ParseQuery(e, checksum)
	readable := err == nil && e.Type() == binlog.QueryEvent
	if readable && !mayBeDDL(q.Text) {
		return nil
	}
	d := &ddl{effect: unclear, at: at, serverID: e.ServerID(), thread: q.Thread, ended: e.Timestamp() + q.Seconds}
	if readable {
		text := string(q.Text)
		d.classify(string(q.Database), text, ModeOf(q))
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

// MayChange reports whether a Query may alter, rename or drop a table, in more than its comment and plain indexes.
func MayChange(at binlog.Position, e binlog.Event, checksum bool, table binlog.TableName) bool {
	d := parseDDL(at, e, checksum)
	return d != nil && d.changes(table)
}

// ModeOf says how to cut a Query's text. It reads the status variables as far as the client's character set.
func ModeOf(q binlog.Query) (mode sqltext.Mode) {
	status, nonASCII := q.Status, !sqltext.ASCII(string(q.Text))
	const flags, sqlMode, autoIncrement, charset, catalog = 0, 1, 3, 4, 6
	const ansiQuotes, oracle, mssql, noBackslashEscapes = 1 << 2, 1 << 9, 1 << 10, 1 << 20
	// In Big5, Shift-JIS, GBK, cp932 and GB18030 a character may end in the byte of \ or `.
	hidesQuotes := []uint64{1, 84, 13, 88, 28, 87, 95, 96, 248, 249, 250}
	for c := binlog.NewCursor(status); c.Offset() < len(status); {
		switch c.Byte() {
		case flags, autoIncrement:
			c.Bytes(4)
		case catalog:
			c.Bytes(int(c.Byte()))
		case sqlMode:
			bits := c.Uint(8)
			mode = sqltext.Mode{ANSIQuotes: bits&ansiQuotes != 0, NoBackslashEscapes: bits&noBackslashEscapes != 0, Foreign: bits&(oracle|mssql) != 0}
		case charset:
			mode.Foreign = mode.Foreign || nonASCII && slices.Contains(hidesQuotes, c.Uint(2))
			return mode
		default:
			c.Rest()
		}
	}
	mode.Foreign = mode.Foreign || nonASCII
	return mode
}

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
		d.effect = weakens
	case t.Is(object-1, "UNIQUE"):
		d.effect, d.names = altersTable, allNames(rest, database)
	case t.Is(object, "DATABASE", "SCHEMA") && drops && rest.IsName(0):
		d.effect, d.names = dropsDatabase, []binlog.TableName{{Database: rest[0].Text}}
	case t.Is(object, "FUNCTION", "PROCEDURE", "PACKAGE") && creates:
		d.effect = weakens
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
	if orReplace || ifNotExists {
		d.effect = replacesTrigger
	}
	if !ifNotExists {
		d.trigger = trigger
	}
}

// alterTable lets pass the changes that bring on the bug and touch no evidence: a comment, a plain index.
func (d *ddl) alterTable(defaultDatabase string, t sqltext.Tokens) {
	database, name, next := t.Qualified(0, defaultDatabase)
	d.names = []binlog.TableName{{Database: database, Name: name}}
	for _, c := range t[next:].Split(",") {
		switch {
		case c.Index("RENAME", "TABLE") >= 0:
			d.effect, d.names = movesTables, slices.Concat(d.names, allNames(c, database), allNames(c, defaultDatabase))
		case c.Is(0, "DROP") && c.Is(1, "INDEX", "KEY") && len(c) == 3:
			d.effect = max(d.effect, weakens)
		case c.Is(0, "ADD") && c.Is(1, "INDEX", "KEY", "FULLTEXT") && c.Is(len(c)-1, ")") && c.Index("PARTITION") < 0,
			c.Is(0, "COMMENT") && len(c) == c.Skip(1, "=")+1,
			c.Is(0, "ENABLE", "DISABLE") && c.Is(1, "KEYS") && len(c) == 2:
		default:
			d.effect = max(d.effect, altersTable)
		}
	}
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

// mayBe reports whether two spellings may be one name, whatever their character sets and the server's rule on letter case.
func mayBe(a, b string) bool {
	return strings.EqualFold(a, b) || !sqltext.ASCII(a) && !sqltext.ASCII(b)
}

func maySame(a, b binlog.TableName) bool {
	return mayBe(a.Database, b.Database) && mayBe(a.Name, b.Name)
}

// inDatabase reports whether d may name a database, or something in it.
func (d *ddl) inDatabase(database string) bool {
	return slices.ContainsFunc(d.names, func(n binlog.TableName) bool { return mayBe(n.Database, database) })
}

func (d *ddl) mentions(name binlog.TableName) bool {
	return slices.ContainsFunc(d.names, func(n binlog.TableName) bool { return maySame(n, name) })
}

// moves reports whether a table's name may stand for another table after d, or for none.
func (d *ddl) moves(table binlog.TableName) bool {
	return d.effect == unclear || d.effect == movesTables && d.mentions(table) || d.effect == dropsDatabase && d.inDatabase(table.Database)
}

// changes reports whether a table's columns, keys or engine may differ after d.
func (d *ddl) changes(table binlog.TableName) bool {
	return d.moves(table) || d.effect == altersTable && d.mentions(table)
}

func (d *ddl) onTrigger() bool {
	return d.effect == createsTrigger || d.effect == replacesTrigger || d.effect == dropsTrigger
}
