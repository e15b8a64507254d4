// Package stored describes a table as a server stores it, and brings a value from
// the binlog and one from a SELECT into one form, equal only if what is stored is.
// SQL's = would ignore case and trailing spaces, and a printed float loses digits.
package stored

import (
	"regexp"
	"slices"
	"strings"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
)

// Table is a base table on one server.
type Table struct {
	Name    binlog.TableName
	Engine  string // in lower case
	Columns []Column
	Indexes []Index

	ForeignKeys []ForeignKey
	Cascades    bool // one of those changes its rows, which is not logged

	// Bounds is what may leave it no room for a row: partitions that do not take every value, or the MEMORY engine.
	Bounds string

	Parts []binlog.TableName // of a MERGE table
	// InsertPart is the one of them that takes its new rows, if any does.
	InsertPart binlog.TableName

	rowFormat  bool // it states one
	wordsFirst bool // its first index is FULLTEXT or SPATIAL
}

// ForeignKey is a constraint of a child table.
type ForeignKey struct {
	Columns       []int
	Parent        binlog.TableName
	ParentColumns []string
}

func (k ForeignKey) equal(other ForeignKey) bool {
	return k.Parent == other.Parent && slices.Equal(k.Columns, other.Columns) && slices.Equal(k.ParentColumns, other.ParentColumns)
}

// BindsLike reports whether a row needs the same parent rows in both tables.
func (t *Table) BindsLike(other *Table) bool {
	sameColumns := slices.EqualFunc(t.Columns, other.Columns, func(a, b Column) bool { return a.Like(&b) })
	return sameColumns && t.hasKeysOf(other) && other.hasKeysOf(t)
}

func (t *Table) hasKeysOf(other *Table) bool {
	for _, key := range other.ForeignKeys {
		if !slices.ContainsFunc(t.ForeignKeys, key.equal) {
			return false
		}
	}
	return true
}

// Parent is a table at which a foreign key points.
type Parent struct {
	Name     binlog.TableName
	Cascades bool // that key changes its child's rows
}

// Index is an index that can find rows by their values.
type Index struct {
	Columns []int
	Unique  bool
	Partial bool // it holds only the start of some value, or an expression
}

// Transactional reports whether the table has snapshots and rollbacks.
func (t *Table) Transactional() bool { return t.Engine == "innodb" }

// Merges reports whether the table's rows are those of other tables.
func (t *Table) Merges() bool { return t.Engine == "mrg_myisam" }

// KeepsItsRows reports whether the table holds what was logged for it, and nothing else.
func (t *Table) KeepsItsRows() bool {
	return slices.Contains([]string{"innodb", "myisam", "aria", "memory", "archive", "csv"}, t.Engine)
}

// Column finds a column by its name, or gives -1.
func (t *Table) Column(name string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

var boundedPartitions = regexp.MustCompile(`(?s)\bPARTITION BY (RANGE|LIST)\b.*`)

// Define takes engine, indexes, foreign keys and bounds from SHOW CREATE TABLE, printed
// under an empty sql_mode. The name and the columns must be there.
func (t *Table) Define(create string) error {
	tokens, _, err := sqltext.Scan(create, sqltext.Mode{})
	if err != nil {
		return err
	}
	definitions, options := parenthesized(tokens)
	for _, d := range definitions.Split(",") {
		switch {
		case d.Is(0, "PRIMARY", "UNIQUE", "KEY"):
			t.addIndex(d)
		case d.Is(0, "FULLTEXT", "SPATIAL"):
			t.wordsFirst = t.wordsFirst || len(t.Indexes) == 0
		case d.Is(0, "CONSTRAINT", "FOREIGN") && d.Index("REFERENCES") >= 0:
			t.addForeignKey(d)
		}
	}
	if at := options.Index("ENGINE"); at >= 0 && options.IsName(at+2) {
		t.Engine = strings.ToLower(options[at+2].Text)
	}
	if options.Index("VERSIONING") >= 0 {
		t.Engine += " with system versioning"
	}
	t.rowFormat = options.Index("ROW_FORMAT") >= 0
	if options.Index("MAXVALUE") < 0 {
		t.Bounds = boundedPartitions.FindString(create)
	}
	if t.Engine == "memory" {
		t.Bounds += t.Engine
	}
	if at := options.Index("UNION"); at >= 0 {
		parts, _ := parenthesized(options[at:])
		for _, part := range parts.Split(",") {
			database, name, _ := part.Qualified(0, t.Name.Database)
			t.Parts = append(t.Parts, binlog.TableName{Database: database, Name: name})
		}
	}
	method := options.Index("INSERT_METHOD")
	switch {
	case method < 0 || len(t.Parts) == 0:
	case options.Is(method+2, "FIRST"):
		t.InsertPart = t.Parts[0]
	case options.Is(method+2, "LAST"):
		t.InsertPart = t.Parts[len(t.Parts)-1]
	}
	return nil
}

func (t *Table) addIndex(definition sqltext.Tokens) {
	index := Index{Unique: !definition.Is(0, "KEY")}
	parts, _ := parenthesized(definition)
	for _, part := range parts.Split(",") {
		if !part.IsName(0) || t.Column(part[0].Text) < 0 {
			index.Partial = true
			break
		}
		index.Columns = append(index.Columns, t.Column(part[0].Text))
		index.Partial = index.Partial || part.Is(1, "(")
	}
	t.Indexes = append(t.Indexes, index)
}

// addForeignKey reads: CONSTRAINT name FOREIGN KEY (columns) REFERENCES parent (columns) actions
func (t *Table) addForeignKey(definition sqltext.Tokens) {
	database, name, _ := definition.Qualified(definition.Index("REFERENCES")+1, t.Name.Database)
	own, rest := parenthesized(definition)
	parents, _ := parenthesized(rest)
	key := ForeignKey{Parent: binlog.TableName{Database: database, Name: name}, ParentColumns: namesIn(parents)}
	for _, column := range namesIn(own) {
		key.Columns = append(key.Columns, t.Column(column))
	}
	t.ForeignKeys = append(t.ForeignKeys, key)
	t.Cascades = t.Cascades || definition.Index("CASCADE", "SET") >= 0
}

func namesIn(list sqltext.Tokens) (names []string) {
	for _, item := range list.Split(",") {
		if item.IsName(0) {
			names = append(names, item[0].Text)
		}
	}
	return names
}

// parenthesized gives what the first parentheses hold, and what follows them.
func parenthesized(t sqltext.Tokens) (inside, after sqltext.Tokens) {
	open, depth := t.Index("("), 0
	for i := max(open, 0); open >= 0 && i < len(t); i++ {
		if t.Is(i, "(") {
			depth++
		} else if t.Is(i, ")") {
			depth--
		}
		if depth == 0 {
			return t[open+1 : i], t[i+1:]
		}
	}
	return nil, nil
}
