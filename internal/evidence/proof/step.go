package proof

import (
	"cmp"
	"strings"

	"github.com/pingcap/tidb/pkg/parser"
	"github.com/pingcap/tidb/pkg/parser/ast"
	_ "github.com/pingcap/tidb/pkg/parser/test_driver" // the parser's literals, without the rest of TiDB

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
)

// step is one statement of a trigger that writes one table.
type step struct {
	verb    verb
	table   binlog.TableName
	columns []string  // of a plain insert; none stands for all
	rows    [][]field // and its values
}

type verb byte

const (
	insertsPlainly verb = iota // INSERT ... VALUES: each row is logged, or the statement fails
	insertsSome                // INSERT IGNORE, INSERT ... SELECT
	upserts                    // ON DUPLICATE KEY UPDATE
	replaces
	updates
	deletes
)

// field is NEW.column or OLD.column. For any other value it is zero.
type field struct {
	old    bool
	column string
}

// parseStep reads a write. It fails on one that names several tables.
func parseStep(database string, tokens sqltext.Tokens) (s step, ok bool) {
	defer func() {
		if recover() != nil { // the parser's literals panic on numbers that are too long
			ok = false
		}
	}()
	statement, err := parser.New().ParseOneStmt(plainText(tokens), "", "")
	if err != nil {
		return step{}, false
	}
	var tables *ast.TableRefsClause
	switch statement := statement.(type) {
	case *ast.InsertStmt:
		s, tables = insertStep(statement), statement.Table
	case *ast.UpdateStmt:
		s.verb, tables = updates, statement.TableRefs
	case *ast.DeleteStmt:
		s.verb, tables = deletes, statement.TableRefs
	}
	if tables == nil || tables.TableRefs.Right != nil {
		return step{}, false
	}
	if source, ok := tables.TableRefs.Left.(*ast.TableSource); ok {
		if name, ok := source.Source.(*ast.TableName); ok {
			s.table = binlog.TableName{Database: cmp.Or(name.Schema.O, database), Name: name.Name.O}
		}
	}
	return s, s.table.Name != ""
}

func insertStep(insert *ast.InsertStmt) step {
	switch {
	case insert.IsReplace:
		return step{verb: replaces}
	case len(insert.OnDuplicate) > 0:
		return step{verb: upserts}
	case insert.IgnoreErr, insert.Select != nil:
		return step{verb: insertsSome}
	}
	s := step{verb: insertsPlainly}
	for _, column := range insert.Columns {
		s.columns = append(s.columns, column.Name.O)
	}
	for _, values := range insert.Lists {
		row := make([]field, len(values))
		for i, value := range values {
			c, ok := value.(*ast.ColumnNameExpr)
			if ok && c.Name.Schema.L == "" && (c.Name.Table.L == "new" || c.Name.Table.L == "old") {
				row[i] = field{old: c.Name.Table.L == "old", column: c.Name.Name.O}
			}
		}
		s.rows = append(s.rows, row)
	}
	return s
}

// reservedSince are names in 5.1 and keywords to the parser.
var reservedSince = strings.Fields(`ARRAY CUME_DIST DENSE_RANK EXCEPT FIRST_VALUE GENERATED GROUPS INTERSECT LAG LAST_VALUE
	LEAD NTILE OF OVER RANK RECURSIVE ROW ROWS ROW_NUMBER STORED SYSTEM VIRTUAL WINDOW`)

// plainText writes tokens so that neither sql_mode nor a character set matters: no comments, and empty strings.
func plainText(tokens sqltext.Tokens) string {
	var text strings.Builder
	for i, t := range tokens {
		if t.Spaced {
			text.WriteByte(' ')
		}
		switch {
		case t.Kind == sqltext.String:
			text.WriteString("'' ")
		case t.Kind == sqltext.Name, tokens.Is(i, reservedSince...):
			text.WriteString(binlog.QuoteName(t.Text))
		default:
			text.WriteString(t.Text)
		}
	}
	return text.String()
}
