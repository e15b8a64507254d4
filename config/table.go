package config

import (
	"regexp"
	"strings"

	"binlogmend/internal/mysql/binlog"
)

// A name is bare, or in backquotes with each backquote doubled.
const namePattern = "(`(?:[^`]|``)+`|[^`.,\\s'\"]+)"

var (
	tablePattern = regexp.MustCompile(`^` + namePattern + `\.` + namePattern + `$`)
	plainName    = regexp.MustCompile(`^[\pL\pN_$]+$`)
)

// Table is a table as the binlog names it. Letter case matters.
type Table struct{ Database, Name string }

// String gives the form that the config reads.
func (t Table) String() string { return quoteName(t.Database) + "." + quoteName(t.Name) }

func quoteName(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return binlog.QuoteName(name)
}

func unquoteName(name string) (text string, quoted bool) {
	if !strings.HasPrefix(name, "`") {
		return name, false
	}
	return strings.ReplaceAll(name[1:len(name)-1], "``", "`"), true
}

// names gives the two parts of database.table as they are written.
func (v value) names() (database, table string) {
	m := tablePattern.FindStringSubmatch(v.textWithEscapes())
	if m == nil {
		v.refuse("is no table: write a list of database.table, such as [shop.orders, 'shop.`odd name`']")
		return "", ""
	}
	return m[1], m[2]
}

func (v value) table() Table {
	name := func(written string) string {
		text, quoted := unquoteName(written)
		if !quoted && strings.ContainsAny(text, "*%") {
			v.refuse("has a wildcard: a rule must name each table in full")
		}
		return text
	}
	database, table := v.names()
	return Table{name(database), name(table)}
}

// pattern matches tables; outside backquotes, * stands for any text.
type pattern struct{ database, table *regexp.Regexp }

func (p pattern) matches(database, table string) bool {
	return p.database.MatchString(database) && p.table.MatchString(table)
}

func (v value) pattern() pattern {
	compile := func(written string) *regexp.Regexp {
		text, quoted := unquoteName(written)
		expression := regexp.QuoteMeta(text)
		if !quoted {
			if strings.ContainsAny(text, `%\`) {
				v.refuse("is a LIKE pattern: write * for %, and _ without a backslash, such as scratch.*")
			}
			expression = strings.ReplaceAll(expression, `\*`, ".*")
		}
		compiled, err := regexp.Compile("(?s)^" + expression + "$")
		if err != nil {
			v.refuse("is no table: write database.table, such as scratch.*")
		}
		return compiled
	}
	database, table := v.names()
	return pattern{compile(database), compile(table)}
}
