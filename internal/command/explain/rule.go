package explain

import (
	"regexp"
	"strconv"

	"binlogmend/config"
	"binlogmend/internal/mysql/binlog"
)

// Rules are indented as the items under `rules:` are in the example config.

func rowsRule(at binlog.Position, rows []string) []string {
	return append([]string{"  - at: " + scalar(at.String())}, list("    rows: ", rows)...)
}

func standingRule(between, rows []binlog.TableName) []string {
	return append(list("  - between: ", scalars(between)), list("    rows: ", scalars(rows))...)
}

func skipRule(at binlog.Position) []string {
	return []string{"  - at: " + scalar(at.String()), "    skip: true"}
}

func list(key string, items []string) []string {
	lines := fill(key+"[", "      ", separated(items))
	lines[len(lines)-1] += "]"
	return lines
}

func scalars(tables []binlog.TableName) []string {
	texts := make([]string, len(tables))
	for i, table := range tables {
		texts[i] = scalar(nameOf(table))
	}
	return texts
}

// nameOf spells a table as the config does.
func nameOf(table binlog.TableName) string { return config.Table(table).String() }

var plainScalar = regexp.MustCompile(`^[\pL_][\pL\pN_$.-]*(:[0-9]+)?$`)

// scalar quotes text for YAML, whose escapes include all of Go's.
func scalar(text string) string {
	if plainScalar.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}
