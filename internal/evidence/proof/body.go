package proof

import (
	"slices"
	"strings"

	"binlogmend/internal/mysql/sqltext"
)

// body is what a trigger does, as far as rows go.
type body struct {
	steps    []step
	branches bool // any step may run any number of times, and fail unnoticed
	anything bool // it may also write tables that no step names

	functions []string // those that it calls, in lower case; a qualified one is ""
	reads     bool     // it reads a table, which may be a view that calls a function
	sets      []string // the columns of NEW that it may assign
	setsAll   bool
	traits    traits
}

// parseBody cuts a body into statements, and leaves each that writes to the SQL parser.
func parseBody(database string, tokens sqltext.Tokens) *body {
	b := &body{}
	var locals []string
	for _, statement := range tokens.Split(";") {
		statement = withoutFrame(statement)
		write := writeStart(statement)
		switch {
		case len(statement) == 0, write == 0, statement.Is(0, "SELECT", "DO") && write < 0:
		case statement.Is(0, "DECLARE") && statement.Index("HANDLER", "CURSOR") < 0:
			locals = append(locals, declared(statement)...)
		case statement.Is(0, "SET") && write < 0 && setsOnlyValues(statement, locals):
		default:
			b.branches = true
		}
		if write < 0 {
			write = len(statement)
		} else if s, ok := parseStep(database, statement[write:]); ok {
			b.steps = append(b.steps, s)
		} else {
			b.anything = true
		}
		b.noteExpressions(statement[:write])
		b.noteExpressions(afterTarget(statement[write:]))
		b.noteAssignments(statement[:write])
	}
	b.noteTraits(tokens)
	return b
}

// withoutFrame drops BEGIN and END with their labels. Blocks change nothing while no statement leaves one.
func withoutFrame(t sqltext.Tokens) sqltext.Tokens {
	for {
		switch {
		case t.Is(0, "BEGIN"):
			t = t[1:]
		case t.IsName(0) && t.Is(1, ":") && t.Is(2, "BEGIN"):
			t = t[3:]
		case t.Is(0, "END") && len(t) <= 2: // what END IF closes has been seen
			return nil
		default:
			return t
		}
	}
}

// writeStart finds the keyword with which a write starts, after any IF ... THEN and the like, or gives -1.
func writeStart(t sqltext.Tokens) int {
	for i := range t {
		if t.Is(i, "INSERT", "REPLACE") && !t.Is(i+1, "(") || t.Is(i, "UPDATE") && !t.Is(i-1, "FOR") || t.Is(i, "DELETE") {
			return i
		}
	}
	return -1
}

// afterTarget drops a write's start, whose table would pass for a function or a read.
func afterTarget(t sqltext.Tokens) sqltext.Tokens {
	at := min(1, len(t))
	for t.Is(at, "LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE", "INTO", "FROM") {
		at++
	}
	_, _, at = t.Qualified(at, "")
	return t[at:]
}

// declared gives the names in DECLARE a, b INT.
func declared(t sqltext.Tokens) (names []string) {
	for i := 1; t.IsName(i) && t.Is(i-1, "DECLARE", ","); i += 2 {
		names = append(names, strings.ToLower(t[i].Text))
	}
	return names
}

// setsOnlyValues reports whether a SET leaves the server's variables alone.
func setsOnlyValues(t sqltext.Tokens, locals []string) bool {
	for _, a := range t[1:].Split(",") {
		_, isField := newField(a, 0)
		isUser := len(a) > 1 && a[0].Kind == sqltext.Variable && a[1].Kind != sqltext.Variable
		isLocal := a.IsName(0) && a.Is(1, "=", ":") && slices.Contains(locals, strings.ToLower(a[0].Text))
		if !isField && !isUser && !isLocal {
			return false
		}
	}
	return true
}

// newField reads NEW.column at i.
func newField(t sqltext.Tokens, i int) (column string, ok bool) {
	row, column, _ := t.Qualified(i, "")
	return column, strings.EqualFold(row, "NEW")
}

func (b *body) noteExpressions(t sqltext.Tokens) {
	for i := range t {
		switch {
		case t.Is(i, "FROM", "JOIN"):
			b.reads = true
		case !t.IsName(i) || !t.Is(i+1, "("), t.Is(i, keywordsBeforeParenthesis...) && !t.Is(i-1, "."):
		case t.Is(i-1, ".") || t[i].Kind == sqltext.Name:
			b.functions = append(b.functions, "")
		default:
			b.functions = append(b.functions, strings.ToLower(t[i].Text))
		}
	}
}

// noteAssignments takes each NEW.column that is followed by = or := for an assignment.
func (b *body) noteAssignments(t sqltext.Tokens) {
	for i := range t {
		if column, ok := newField(t, i); ok && (t.Is(i+3, "=", ":") || t.Index("CALL", "INTO") >= 0) {
			b.sets = append(b.sets, strings.ToLower(column))
		}
	}
}

func (b *body) noteTraits(t sqltext.Tokens) {
	if t.Index("CALL", "EXECUTE") >= 0 {
		b.anything = true
		b.traits |= calls
	}
	if t.Index("SAVEPOINT", "CREATE", "DROP") >= 0 {
		b.anything = true
		b.traits |= interrupts
	}
	if slices.ContainsFunc(t, func(token sqltext.Token) bool { return strings.Contains(strings.ToLower(token.Text), "sql_log_bin") }) {
		b.traits |= unlogs
	}
}

// mayCallWriter reports whether the body may run a stored function that writes.
func (b *body) mayCallWriter(r *Routines) bool {
	if r.functions&writes == 0 {
		return false
	}
	return b.reads || slices.ContainsFunc(b.functions, func(name string) bool {
		return r.mayHaveFunction(name) || !slices.Contains(builtIns, name)
	})
}

func (b *body) assigns(column string) bool {
	return b.setsAll || slices.Contains(b.sets, strings.ToLower(column))
}

var keywordsBeforeParenthesis = strings.Fields(`VALUES IN AND OR XOR NOT IF ELSEIF WHILE WHEN THEN ELSE CASE WHERE
	SELECT BETWEEN LIKE INTERVAL DEFAULT DIV MOD BINARY EXISTS INT INTEGER TINYINT SMALLINT MEDIUMINT BIGINT DECIMAL NUMERIC
	FLOAT DOUBLE CHAR VARCHAR VARBINARY`)

// builtIns are common functions that every server since 5.1 has. Any other name may be a stored function's.
var builtIns = strings.Fields(`abs adddate ascii cast ceil ceiling char_length coalesce concat concat_ws connection_id
	convert convert_tz crc32 curdate current_date current_time current_timestamp current_user curtime database date date_add
	date_format date_sub datediff day floor format from_unixtime greatest hex hour ifnull inet_aton inet_ntoa insert instr
	isnull last_insert_id lcase least left length locate lower lpad ltrim md5 minute month now nullif pow power rand repeat
	replace reverse right round rpad rtrim second session_user sha1 sign sqrt str_to_date subdate substr substring
	substring_index sysdate time timestamp timestampdiff to_days trim truncate ucase unhex unix_timestamp upper user
	utc_date utc_timestamp uuid uuid_short value week year`)
