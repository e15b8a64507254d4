package proxy

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"
	literal "github.com/pingcap/tidb/pkg/parser/test_driver"

	"binlogmend/internal/mysql/sqltext"
	"binlogmend/internal/mysql/wire"
)

// answerShow knows SHOW VARIABLES, of which it lists those among the primary's facts.
func (h *handshake) answerShow(s *ast.ShowStmt) reply {
	patterns, understood := []string{"%"}, true
	if s.Pattern != nil {
		patterns, understood = likePattern(s.Pattern)
	} else if s.Where != nil {
		patterns, understood = namePatterns(s.Where)
	}
	if s.Tp != ast.ShowVariables || !understood {
		return notOurs
	}
	r := reply{table: wire.TextTable([]string{"Variable_name", "Value"}), validity: always}
	for _, pattern := range patterns {
		name := strings.ToLower(strings.ReplaceAll(pattern, `\`, ""))
		r.validity = min(r.validity, h.variableValidity(name))
		if strings.Contains(pattern, "%") {
			r.validity = askPrimary
		}
		h.asked.serverID = h.asked.serverID || name == "server_id" && len(patterns) == 1
		h.asked.other = h.asked.other || name == "binlog_checksum" // as change-capture clients do
	}
	matcher := likeMatcher(patterns)
	for _, name := range slices.Sorted(maps.Keys(h.facts.Variables)) {
		if text, exists := h.shown(name, s.GlobalScope); exists && matcher.MatchString(name) {
			r.table.Rows = append(r.table.Rows, []string{name, text})
		}
	}
	return r
}

// namePatterns turns a WHERE on Variable_name, of =, IN, LIKE and OR, into patterns for LIKE.
func namePatterns(where ast.ExprNode) (patterns []string, understood bool) {
	switch x := where.(type) {
	case *ast.ParenthesesExpr:
		return namePatterns(x.Expr)
	case *ast.PatternLikeOrIlikeExpr:
		patterns, understood = likePattern(x)
		return patterns, understood && isVariableName(x.Expr)
	case *ast.PatternInExpr:
		patterns, understood = exactPatterns(x.List...)
		return patterns, understood && isVariableName(x.Expr) && !x.Not && x.Sel == nil
	case *ast.BinaryOperationExpr:
		if x.Op == opcode.EQ && isVariableName(x.L) {
			return exactPatterns(x.R)
		}
		left, leftUnderstood := namePatterns(x.L)
		right, rightUnderstood := namePatterns(x.R)
		return append(left, right...), x.Op == opcode.LogicOr && leftUnderstood && rightUnderstood
	}
	return nil, false
}

func isVariableName(x ast.ExprNode) bool {
	column, is := x.(*ast.ColumnNameExpr)
	return is && column.Name.Name.L == "variable_name"
}

func stringLiteral(x ast.ExprNode) (string, bool) {
	constant, is := x.(*literal.ValueExpr)
	if !is || constant.Kind() != literal.KindString {
		return "", false
	}
	return constant.GetString(), true
}

func likePattern(like *ast.PatternLikeOrIlikeExpr) ([]string, bool) {
	pattern, is := stringLiteral(like.Pattern)
	return []string{pattern}, is && !like.Not && like.Escape == '\\'
}

func exactPatterns(list ...ast.ExprNode) (patterns []string, understood bool) {
	for _, x := range list {
		name, is := stringLiteral(x)
		if !is {
			return nil, false
		}
		patterns = append(patterns, sqltext.EscapeLike(name))
	}
	return patterns, true
}

// likeToRegexp works on a pattern that has been through QuoteMeta, which doubles each backslash.
var likeToRegexp = strings.NewReplacer(`\\\\`, `\\`, `\\%`, `%`, `\\_`, `_`, `\\`, ``, `%`, `.*`, `_`, `.`)

func likeMatcher(patterns []string) *regexp.Regexp {
	alternatives := make([]string, len(patterns))
	for i, pattern := range patterns {
		alternatives[i] = likeToRegexp.Replace(regexp.QuoteMeta(strings.ToLower(pattern)))
	}
	return regexp.MustCompile(`^(?:` + strings.Join(alternatives, "|") + `)$`)
}
