package proxy

import (
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"
	literal "github.com/pingcap/tidb/pkg/parser/test_driver" // the parser's literals, without the rest of TiDB

	"binlogmend/internal/mysql/sqltext"
	"binlogmend/internal/mysql/wire"
)

// value is what an expression gives.
type value struct {
	text string
	kind wire.Type
}

var null = value{kind: wire.Null}

// evaluation works out the expressions of one statement, and notes what they rest on.
type evaluation struct {
	*handshake
	aliased   bool   // the one at hand has an alias, as no server's has
	ofProxy   bool   // one is about the proxy or the dump
	ofSession bool   // a session on the primary could change one
	failure   *reply // set by the first that has no value
}

func (e *evaluation) fail(r reply) value {
	if e.failure == nil {
		e.failure = &r
	}
	return null
}

// answerSelect knows a SELECT of expressions from no table.
func (h *handshake) answerSelect(s *ast.SelectStmt) reply {
	hasRow, plain := selectsOneRow(s)
	if !plain {
		return notOurs
	}
	e := evaluation{handshake: h}
	var table wire.Table
	var row []string
	for _, field := range s.Fields.Fields {
		e.aliased = field.AsName.O != ""
		v := e.evaluate(field.Expr)
		table.Columns = append(table.Columns, wire.Column{Name: columnName(field), Type: v.kind})
		row = append(row, v.text)
	}
	if e.failure != nil {
		return *e.failure
	}
	h.noteSelect(s.Fields.Fields)
	if hasRow {
		table.Rows = [][]string{row}
	}
	if e.ofProxy && !e.ofSession {
		return reply{table: table, validity: always}
	}
	return reply{table: table, validity: untilSession}
}

// selectsOneRow reports whether a SELECT has no clause but a LIMIT, and whether that leaves its row.
func selectsOneRow(s *ast.SelectStmt) (hasRow, plain bool) {
	hasClause := s.From != nil || s.Where != nil || s.GroupBy != nil || s.Having != nil || s.OrderBy != nil ||
		s.WindowSpecs != nil || s.LockInfo != nil || s.SelectIntoOpt != nil || s.With != nil
	if hasClause || s.Fields == nil || s.SelectStmtOpts != nil && s.CalcFoundRows {
		return false, false
	}
	if s.Limit == nil {
		return true, true
	}
	count, plain := s.Limit.Count.(*literal.ValueExpr)
	return plain && count.GetUint64() > 0, plain && s.Limit.Offset == nil
}

// columnName is the alias, the value of a string, or else the expression as it was written.
func columnName(field *ast.SelectField) string {
	if field.AsName.O != "" {
		return field.AsName.O
	}
	if constant, is := field.Expr.(*literal.ValueExpr); is && constant.Kind() == literal.KindString {
		return constant.GetString()
	}
	name := sqltext.Trim(field.Text(), sqltext.Mode{})
	name = strings.TrimSpace(strings.TrimSuffix(name, "*/")) // of a versioned comment that began before it
	if strings.EqualFold(name, "NULL") {
		return "NULL"
	}
	return name
}

func (h *handshake) noteSelect(fields []*ast.SelectField) {
	if len(fields) > 1 || fields[0].AsName.O != "" {
		h.asked.other = true
		return
	}
	switch expression := fields[0].Expr.(type) {
	case *ast.VariableExpr:
		h.asked.serverID = h.asked.serverID || expression.IsSystem && expression.Name == "server_id"
	case *ast.FuncCallExpr:
		h.asked.clock = h.asked.clock || expression.FnName.L == ast.UnixTimestamp
		h.asked.version = h.asked.version || expression.FnName.L == ast.Version
	default:
		h.asked.other = true
	}
}

func (e *evaluation) evaluate(expression ast.ExprNode) value {
	switch x := expression.(type) {
	case *literal.ValueExpr:
		return e.constant(x)
	case *ast.ParenthesesExpr:
		return e.evaluate(x.Expr)
	case *ast.UnaryOperationExpr:
		return e.signed(x.Op, e.evaluate(x.V))
	case *ast.BinaryOperationExpr:
		return e.arithmetic(x.Op, e.evaluate(x.L), e.evaluate(x.R))
	case *ast.FuncCallExpr:
		return e.call(x)
	case *ast.VariableExpr:
		return e.variable(x)
	}
	return e.fail(notOurs)
}

func (e *evaluation) constant(c *literal.ValueExpr) value {
	switch c.Kind() {
	case literal.KindNull:
		return null
	case literal.KindInt64:
		return value{strconv.FormatInt(c.GetInt64(), 10), wire.Signed}
	case literal.KindUint64:
		return value{strconv.FormatUint(c.GetUint64(), 10), wire.Unsigned}
	case literal.KindMysqlDecimal:
		return value{c.GetMysqlDecimal().String(), wire.Decimal}
	case literal.KindString:
		return value{c.GetString(), wire.Text}
	}
	return e.fail(notOurs)
}

func (e *evaluation) signed(sign opcode.Op, v value) value {
	isNonzeroDecimal := v.kind == wire.Decimal && strings.Trim(v.text, "0.") != "" && v.text[0] != '-'
	if sign == opcode.Minus && isNonzeroDecimal {
		return value{"-" + v.text, wire.Decimal}
	}
	return e.arithmetic(sign, value{"0", wire.Signed}, v)
}

// arithmetic knows +, - and * of signed integers, where no server has a rule of its own.
func (e *evaluation) arithmetic(operator opcode.Op, left, right value) value {
	a, aIsInteger := new(big.Int).SetString(left.text, 10)
	b, bIsInteger := new(big.Int).SetString(right.text, 10)
	operate := map[opcode.Op]func(z, a, b *big.Int) *big.Int{
		opcode.Plus: (*big.Int).Add, opcode.Minus: (*big.Int).Sub, opcode.Mul: (*big.Int).Mul,
	}[operator]
	if operate == nil || left.kind != wire.Signed || right.kind != wire.Signed || !aIsInteger || !bIsInteger {
		return e.fail(notOurs)
	}
	result := operate(a, a, b)
	if !result.IsInt64() || result.Int64() == math.MinInt64 {
		return e.fail(notOurs)
	}
	return value{result.String(), wire.Signed}
}

func (e *evaluation) call(f *ast.FuncCallExpr) value {
	if f.FnName.L == "binlog_gtid_pos" && e.asked.clock { // a MariaDB replica asks it of its own position, which may lie in a detour
		return e.fail(reply{refusal: mysql.NewError(mysql.ER_NOT_SUPPORTED_YET, "binlogmend knows no GTID positions"), validity: always})
	}
	if len(f.Args) > 0 || f.Schema.O != "" {
		return e.fail(notOurs)
	}
	switch f.FnName.L {
	case ast.Version:
		return value{e.facts.Variables["version"], wire.Text}
	case ast.ConnectionID:
		e.ofProxy = true
		return value{strconv.FormatUint(uint64(e.login.id), 10), wire.Unsigned}
	case ast.UnixTimestamp:
		e.ofSession = true
		return value{strconv.FormatInt(time.Now().Add(e.facts.Skew).Unix(), 10), wire.Signed}
	case ast.Database, ast.Schema:
		e.ofSession = true
		if e.login.database == "" {
			return null
		}
		return value{e.login.database, wire.Text}
	}
	return e.fail(notOurs)
}
