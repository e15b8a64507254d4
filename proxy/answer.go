package proxy

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/pingcap/tidb/pkg/parser"
	"github.com/pingcap/tidb/pkg/parser/ast"
	dialect "github.com/pingcap/tidb/pkg/parser/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
	"binlogmend/internal/mysql/wire"
)

// reply is the proxy's own answer to a statement: a refusal, a table, or OK.
type reply struct {
	table   wire.Table
	refusal *mysql.MyError
	validity
}

// validity says whether a reply holds for an account with queries: true. For any other, it always does.
type validity byte

const (
	askPrimary     validity = iota // only the primary knows
	alsoForPrimary                 // it changes the session, so the primary must hear it, if only later
	untilSession                   // it holds until the client has a session on the primary, which may differ
	always                         // it is about the proxy or the dump, and never goes to the primary
)

const queriesHint = "to pass the rest on to the primary, set queries: true on this account in binlogmend's config"

var notOurs = reply{refusal: mysql.NewError(mysql.ER_NOT_SUPPORTED_YET, "binlogmend answers only what needs no privilege; "+queriesHint)}

// answer replies to the statements that need nothing but the primary's facts.
func (h *handshake) answer(text string) reply {
	if isSetNames(text) {
		return reply{validity: alsoForPrimary}
	}
	switch statement := h.parse(text).(type) {
	case *ast.SelectStmt:
		return h.answerSelect(statement)
	case *ast.SetStmt:
		return h.answerSet(statement)
	case *ast.ShowStmt:
		return h.answerShow(statement)
	}
	return notOurs
}

// parse gives nil unless the text is one statement that the primary would read as the parser does.
func (h *handshake) parse(text string) (statement ast.StmtNode) {
	if !sqltext.Leading(text, sqltext.Mode{}, 1).Is(0, "SELECT", "SET", "SHOW") || !utf8.ValidString(text) || !h.runsAllComments(text) {
		return nil
	}
	defer func() { _ = recover() }() // the parser panics at a number of more than 81 digits
	statement, err := h.parser().ParseOneStmt(text, "", "")
	if err != nil {
		return nil
	}
	return statement
}

func (h *handshake) parser() *parser.Parser {
	sqlMode, _ := h.shown("sql_mode", false)
	mode, _ := dialect.GetSQLMode(dialect.FormatSQLModeStr(strings.Join(lexicalModes.FindAllString(sqlMode, -1), ",")))
	p := parser.New()
	p.SetSQLMode(mode)
	return p
}

// lexicalModes change what a quoted text means. The parser refuses some other modes of real servers.
var lexicalModes = regexp.MustCompile(`(?i)\b(ANSI|ANSI_QUOTES|NO_BACKSLASH_ESCAPES)\b`)

var codeComment = regexp.MustCompile(`/\*([MT]?)!(\d*)`)

// runsAllComments checks /*!50038 ... */ and its kin, which the parser runs whatever their version.
func (h *handshake) runsAllComments(text string) bool {
	for _, comment := range codeComment.FindAllStringSubmatch(text, -1) {
		version := binlog.ParseVersion(h.facts.Variables["version"])
		needed, _ := strconv.Atoi(comment[2]) // none is 0, and one out of range the largest
		if comment[1] != "" || needed > int(version) {
			return false
		}
	}
	return true
}

// leadingTokens gives a short statement whole, without its semicolon, and enough of any other to tell it from those.
func leadingTokens(text string) sqltext.Tokens {
	const enough = 8
	tokens, _, _ := sqltext.Scan(text, sqltext.Mode{}) // none if they are unclear
	if tokens.Is(len(tokens)-1, ";") {
		tokens = tokens[:len(tokens)-1]
	}
	return tokens[:min(len(tokens), enough)]
}

// isSetNames goes by tokens, because the parser knows few character sets.
func isSetNames(text string) bool {
	tokens := leadingTokens(text)
	isName := func(i int) bool { return tokens.IsName(i) || tokens[i].Kind == sqltext.String }
	return tokens.Skip(0, "SET", "NAMES") == 2 &&
		(len(tokens) == 3 && isName(2) || len(tokens) == 5 && isName(2) && tokens.Is(3, "COLLATE") && isName(4))
}

// phrase is a short statement of nothing but words and numbers, in lower case; "" for any other.
func phrase(text string) string {
	var words []string
	for _, token := range leadingTokens(text) {
		if token.Kind != sqltext.Word {
			return ""
		}
		words = append(words, strings.ToLower(token.Text))
	}
	return strings.Join(words, " ")
}
