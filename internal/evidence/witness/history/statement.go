package history

import (
	"regexp"
	"slices"
	"strings"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
)

// verb is what a statement does to the tables that it names.
type verb byte

const (
	obstructs         verb = iota // something that is not followed
	obstructsAll                  // to any table
	obstructsNonASCII             // to any table whose name may be Unspelled
	reshapes                      // it obstructs, but brings no rows into an empty table
	creates
	createsAnew // the table was surely not there
	drops
	dropsDatabase
	renames // the first to the second
	addsColumns
	redefinesColumns
	addsUniqueKey
	dropsIndex
	references // it makes them the parents of a foreign key
)

// alteration is one effect of a statement that was logged as text.
type alteration struct {
	verb     verb
	at       binlog.Position
	names    []binlog.TableName
	columns  []string // that it adds
	obstacle *Obstacle
}

func (a *alteration) mayTouch(table binlog.TableName) bool {
	if a.verb == obstructsNonASCII {
		return mayBeUnspelled(table)
	}
	return a.verb == obstructsAll || slices.ContainsFunc(a.names, func(name binlog.TableName) bool {
		return Fold(name) == Fold(table) || a.verb == dropsDatabase && strings.EqualFold(name.Database, table.Database)
	})
}

// Fold is equal for two spellings that may be one table's.
func Fold(name binlog.TableName) binlog.TableName {
	return binlog.TableName{Database: strings.ToLower(name.Database), Name: strings.ToLower(name.Name)}
}

// Writes sums up the writes that were logged as text, and so may have changed or copied any table that they reach.
type Writes struct {
	First binlog.Position
	// Names has everything in them that may be a table's or a routine's name, with its first place.
	Names map[binlog.TableName]binlog.Position
	// Outlived is where a trigger, view or routine through which they may have written was dropped.
	Outlived binlog.Position
	// Removed has, under Fold, the tables and views that were dropped, renamed or given other parts since the first, and where.
	Removed map[binlog.TableName]binlog.Position
}

// RemovedAt looks a name up in Removed, under any spelling.
func (w Writes) RemovedAt(name binlog.TableName) (at binlog.Position, removed bool) {
	keys := keysFor(w.Removed, name)
	if len(keys) == 0 {
		return binlog.Position{}, false
	}
	return w.Removed[keys[0]], true
}

// statement is a Query being taken apart.
type statement struct {
	*Stretch
	at       binlog.Position
	database string
	tokens   sqltext.Tokens
}

// AddQuery takes in a statement that was logged as text, and neither begins nor ends a transaction.
func (s *Stretch) AddQuery(at binlog.Position, q binlog.Query) {
	tokens, _, err := sqltext.Scan(string(q.Text), sqltext.ModeOf(q))
	const unreadable = "the names in the statement at %s cannot be read, and it may have changed any table"
	if err != nil {
		s.alter(alteration{verb: obstructsAll, at: at, obstacle: Because(Statement, unreadable, at)})
		return
	}
	if Unspell(tokens, sqltext.InUTF8(q)) {
		s.alter(alteration{verb: obstructsNonASCII, at: at, obstacle: Because(Statement, unreadable+" whose name is not ASCII", at)})
	}
	st, t := statement{s, at, string(q.Database), tokens}, tokens
	switch {
	case len(t) == 0, t.Is(0, harmless...), t.Is(0, "SET") && t.Is(1, "PASSWORD", "DEFAULT"):
	case t.Is(0, "TRUNCATE"):
		table := st.table(t, t.Skip(1, "TABLE"))
		st.obstruct(table, "TRUNCATE")
		st.changesInBulk(table[0])
	case t.Is(0, "REPAIR"):
		st.obstruct(Names(t, st.database), "REPAIR TABLE")
	case t.Is(0, "CREATE", "ALTER", "DROP", "RENAME"):
		st.define(q.ErrorCode != 0)
	default:
		st.write()
	}
}

var (
	harmless = strings.Fields("SAVEPOINT ROLLBACK RELEASE BEGIN COMMIT XA GRANT REVOKE FLUSH ANALYZE OPTIMIZE INSTALL UNINSTALL")
	objects  = strings.Fields("TABLE TABLES INDEX TRIGGER FUNCTION PROCEDURE PACKAGE DATABASE SCHEMA VIEW EVENT USER ROLE SERVER SEQUENCE TABLESPACE LOGFILE")
	number   = regexp.MustCompile(`^(\d+([eE]\d*)?|0x[[:xdigit:]]+|0b[01]+)$`)
)

// Names takes every name for a table's, and keywords too.
func Names(t sqltext.Tokens, database string) (names []binlog.TableName) {
	for i := range t {
		if !t.IsName(i) || t[i].Kind == sqltext.Word && number.MatchString(t[i].Text) {
			continue
		}
		name := binlog.TableName{Database: database, Name: strings.Clone(t[i].Text)}
		if t.Is(i-1, ".") && t.IsName(i-2) {
			name.Database = strings.Clone(t[i-2].Text)
		}
		names = append(names, name)
	}
	return names
}

func (s statement) table(t sqltext.Tokens, at int) []binlog.TableName {
	database, name, _ := t.Qualified(at, s.database)
	return []binlog.TableName{{Database: database, Name: name}}
}

func (s statement) does(v verb, names ...binlog.TableName) {
	s.alter(alteration{verb: v, at: s.at, names: names})
}

func (s statement) obstruct(names []binlog.TableName, what string) {
	s.alter(alteration{verb: obstructs, at: s.at, names: names, obstacle: s.unfollowed(what)})
}

func (s statement) unfollowed(what string) *Obstacle {
	return Because(DDL, "%s at %s changes rows with no event", what, s.at)
}

const nameSize = 256 // the memory that a name in Writes is taken to need

func (s statement) write() {
	if s.Writes.Names == nil {
		s.Writes = Writes{First: s.at, Names: map[binlog.TableName]binlog.Position{}, Removed: map[binlog.TableName]binlog.Position{}}
	}
	for _, name := range Names(s.tokens, s.database) {
		if _, known := s.Writes.Names[name]; !known {
			s.Writes.Names[name] = s.at
			s.size += nameSize
		}
	}
}

// outlive notes that what earlier writes could reach may no longer be seen.
func (s statement) outlive() {
	if s.Writes.Names != nil && s.Writes.Outlived.File == "" {
		s.Writes.Outlived = s.at
	}
}

// removes notes that a name no longer leads where it did for earlier writes.
func (s statement) removes(name binlog.TableName) {
	if s.Writes.Names != nil {
		s.Writes.Removed[Fold(name)] = s.at
		s.size += nameSize
	}
}

func (s statement) define(failed bool) {
	t := s.tokens
	object := t.Index(objects...)
	rest := t[t.Skip(t.Skip(object+1, "IF", "EXISTS"), "IF", "NOT", "EXISTS"):]
	replaces := t.Is(0, "DROP") || t.Is(1, "OR")
	switch {
	case object < 0:
		s.write()
	case t.Is(object, "TRIGGER", "FUNCTION", "PROCEDURE", "PACKAGE", "VIEW"):
		if replaces || t.Is(0, "ALTER") && t.Is(object, "VIEW") {
			s.outlive()
		}
	case t.Is(object, "DATABASE", "SCHEMA") && replaces && rest.IsName(0):
		s.outlive()
		s.does(dropsDatabase, binlog.TableName{Database: rest[0].Text})
	case t.Is(object, "INDEX"):
		table := s.table(rest, rest.Index("ON")+1)
		if replaces {
			s.does(dropsIndex, table...)
		}
		if t.Is(object-1, "UNIQUE") {
			s.does(addsUniqueKey, table...)
		}
	case !t.Is(object, "TABLE", "TABLES"), t.Is(object-1, "TEMPORARY") && t.Is(0, "DROP"):
	case failed:
		s.obstruct(Names(rest, s.database), "a statement that failed halfway")
	case t.Is(object-1, "TEMPORARY"): // it hides the table from later statements
		s.write()
	default:
		s.defineTable(rest, replaces)
	}
}

// defineTable is given what follows the word TABLE.
func (s statement) defineTable(rest sqltext.Tokens, replaces bool) {
	t := s.tokens
	for i := range rest {
		if rest.Is(i, "REFERENCES") { // a bare name is in the child's database
			database, name, _ := rest.Qualified(i+1, s.table(rest, 0)[0].Database)
			s.does(references, binlog.TableName{Database: database, Name: name})
		}
	}
	switch {
	case t.Is(0, "ALTER"):
		s.noteDefinition(rest)
		s.alterTable(rest)
	case t.Is(0, "RENAME"):
		for _, pair := range rest.Split(",") {
			s.rename(s.table(pair, 0)[0], s.table(pair, pair.Index("TO")+1)[0])
		}
	case t.Is(0, "DROP"):
		for _, name := range rest.Split(",") {
			s.drop(s.table(name, 0)[0])
		}
	default:
		if replaces {
			s.drop(s.table(rest, 0)[0])
		}
		s.noteDefinition(rest)
		s.does(creates, s.table(rest, 0)...)
		if t.Index("EXISTS") < 0 {
			s.does(createsAnew, s.table(rest, 0)...)
		}
		if rest.Index("SELECT") >= 0 {
			s.write()
		}
	}
}

func (s statement) drop(name binlog.TableName) {
	s.removes(name)
	s.does(drops, name)
}

func (s statement) rename(from, to binlog.TableName) {
	s.removes(from)
	s.stemsFrom(to, from)
	s.does(renames, from, to)
}
