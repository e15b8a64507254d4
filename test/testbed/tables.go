package testbed

import (
	"slices"
	"strings"

	"binlogmend/internal/mysql/binlog"
)

const userDatabases = "NOT IN ('mysql', 'information_schema', 'performance_schema', 'sys')"

var tsvEscaper = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\x00", `\0`)

// Tables prints every row of every user table in the format of the corpus's tables.tsv.
func (s *Server) Tables() (string, error) {
	tables, err := s.Query("SELECT table_schema, table_name FROM information_schema.tables" +
		" WHERE table_schema " + userDatabases + " AND table_type = 'BASE TABLE'")
	if err != nil {
		return "", err
	}
	var lines []string
	for _, table := range tables.Rows {
		rows, err := s.rowsOf(binlog.QuoteName(table[0]) + "." + binlog.QuoteName(table[1]))
		if err != nil {
			return "", err
		}
		for _, row := range rows {
			for i, value := range row {
				row[i] = tsvEscaper.Replace(value)
			}
			lines = append(lines, table[0]+"."+table[1]+"\t"+strings.Join(row, "\t")+"\n")
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, ""), nil
}

func (s *Server) rowsOf(table string) ([][]string, error) {
	columns, err := s.Query("SHOW COLUMNS FROM " + table)
	if err != nil {
		return nil, err
	}
	var list []string
	for _, column := range columns.Rows {
		value := binlog.QuoteName(column[0])
		switch kind, _, _ := strings.Cut(column[1], "("); kind {
		case "longblob":
			value = "MD5(" + value + ")"
		case "bit", "binary":
			value = "HEX(" + value + ")"
		}
		list = append(list, value)
	}
	result, err := s.Query("SELECT " + strings.Join(list, ", ") + " FROM " + table)
	return result.Rows, err
}

// DropDatabases drops every user database, without logging that.
func (s *Server) DropDatabases() error {
	names, err := s.Query("SELECT schema_name FROM information_schema.schemata WHERE schema_name " + userDatabases)
	if err != nil {
		return err
	}
	script := "SET sql_log_bin = 0, foreign_key_checks = 0;\n"
	for _, name := range names.Rows {
		script += "DROP DATABASE " + binlog.QuoteName(name[0]) + ";\n"
	}
	return s.Script(script)
}
