package proof

import (
	"regexp"
	"slices"
	"strings"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
)

// Schema is what was in force when a statement ran.
type Schema struct {
	Tables   []*Table // one for each table of the statement, in its order
	Routines *Routines

	FoldCase    bool // names of tables and databases ignore letter case
	OneCache    bool // the server is older than 5.5, and logs all rows of a statement together, whatever their engines
	Replicated  bool // the statement ran on another server, under that one's triggers
	Unmapped    bool // its maps may lack a table with triggers: that of another cache, or of a database that is not logged
	Interrupted bool // its transaction holds a Query, such as a SAVEPOINT
}

// Table is a base table.
type Table struct {
	Engine     string
	Columns    []Column
	Keys       [][]int // the columns of each unique key
	PrimaryKey bool    // the first of those is one
	ForeignKey bool
	Cascades   bool       // a foreign key changes its rows, which is not logged
	Triggers   []*Trigger // those for one event in the order in which they fire
}

// Column is a column as information_schema describes it.
type Column struct {
	Name      string
	Type      string // with its size and sign: int(10) unsigned
	Collation string
	Nullable  bool
	Extra     string // auto_increment, VIRTUAL GENERATED, ...
}

// engine is how far a storage engine can be relied on.
type engine struct {
	transactional bool
	unique        bool // it enforces unique keys
}

// engines lacks those that log rows by themselves, or change tables from afar: NDB, FEDERATED.
var engines = map[string]engine{
	"innodb": {transactional: true, unique: true},
	"myisam": {unique: true}, "aria": {unique: true}, "memory": {unique: true},
	"archive": {}, "csv": {}, "blackhole": {}, mergeEngine: {},
}

const mergeEngine = "mrg_myisam"

func (t *Table) engine() engine { return engines[strings.ToLower(t.Engine)] }

func (t *Table) transactional() bool { return t.engine().transactional }

func (t *Table) merges() bool { return strings.EqualFold(t.Engine, mergeEngine) }

// dependsOnOthers reports whether the effect of a row can depend on what has been written to other tables.
func (t *Table) dependsOnOthers() bool { return t.ForeignKey || t.merges() }

func (t *Table) column(name string) int {
	for i, c := range t.Columns {
		if strings.EqualFold(c.Name, name) {
			return i
		}
	}
	return -1
}

// triggers gives those that fire before or after one kind of change, in order.
func (t *Table) triggers(before bool, change binlog.Change) (found []*Trigger) {
	for _, trigger := range t.Triggers {
		if trigger.Before == before && trigger.Change == change {
			found = append(found, trigger)
		}
	}
	return found
}

func (c Column) baseType() string {
	name, _, _ := strings.Cut(strings.ToLower(c.Type), " ")
	name, _, _ = strings.Cut(name, "(")
	return name
}

// copiesExactly reports whether a value keeps its bytes on its way from one such
// column to another. Dates, ENUM and floats do not: sql_mode can alter them.
func (c Column) copiesExactly() bool {
	switch c.baseType() {
	case "tinyint", "smallint", "mediumint", "int", "bigint", "decimal", "char", "varchar", "binary", "varbinary":
		return c.Extra == ""
	}
	return false
}

// loggedExactly reports whether a stored value is logged as the same bytes each time.
func (c Column) loggedExactly() bool {
	if strings.Contains(strings.ToUpper(c.Extra), "VIRTUAL") {
		return false
	}
	switch c.baseType() {
	case "date", "time", "datetime", "timestamp", "year", "enum", "set":
		return true
	}
	return Column{Type: c.Type}.copiesExactly()
}

// Routines sums up the stored programs that can take part in a statement
// without showing in its maps. The zero value is a server that has none.
type Routines struct {
	names                 map[string]bool // of the functions
	accented              []string        // those of them that are not ASCII
	functions, procedures traits
}

// traits is what some program of a group may do.
type traits uint8

const (
	writes     traits = 1 << iota // changes rows
	calls                         // calls a procedure
	catches                       // goes on after a write has failed
	interrupts                    // logs a Query, after which the rest of the statement is mapped anew
	unlogs                        // turns the binlog off
)

// UnknownRoutines stands for programs that may do anything, short of turning the binlog off.
func UnknownRoutines() *Routines { return &Routines{functions: ^unlogs} }

// AddFunction takes in a stored function.
func (r *Routines) AddFunction(name, body string) {
	if r.names == nil {
		r.names = map[string]bool{}
	}
	r.names[strings.ToLower(name)] = true
	if !sqltext.ASCII(name) {
		r.accented = append(r.accented, name)
	}
	r.functions |= traitsOf(body)
}

// mayHaveFunction is given a name in lower case.
func (r *Routines) mayHaveFunction(name string) bool {
	return r.names[name] || slices.ContainsFunc(r.accented, func(own string) bool { return sqltext.MayBeOneRoutine(name, own) })
}

// AddProcedure takes in a stored procedure.
func (r *Routines) AddProcedure(body string) { r.procedures |= traitsOf(body) }

// reach adds to a program's traits those of the procedures that it may call.
func (r *Routines) reach(t traits) traits {
	if t&calls != 0 {
		t |= r.procedures
	}
	return t
}

// These look at words wherever they stand, in strings and comments too, so that
// they can see too much but never too little. A version may be glued to a word.
var (
	traitWords     = regexp.MustCompile(`(?i)(?:^|[^a-z_])(insert|replace|update|delete|execute|call|handler|exception|savepoint|create|drop|sql_log_bin)\b(\(?)`)
	cursorHandlers = regexp.MustCompile(`(?i)\bhandler\s+for\s+(not\s+found|sqlstate\s+(value\s+)?'02000')\s+(set|begin)\b`)
)

func traitsOf(body string) traits {
	if body == "" { // the server does not show it
		return ^unlogs
	}
	var t traits
	for _, found := range traitWords.FindAllStringSubmatch(cursorHandlers.ReplaceAllString(body, " "), -1) {
		switch word := strings.ToLower(found[1]); word {
		case "insert", "replace":
			if found[2] == "" { // or it is the string function
				t |= writes
			}
		case "update", "delete", "execute":
			t |= writes
		case "call":
			t |= writes | calls
		case "handler", "exception":
			t |= catches
		case "sql_log_bin":
			t |= unlogs
		default:
			t |= interrupts
		}
	}
	if t&writes == 0 {
		t &^= catches
	}
	return t
}
