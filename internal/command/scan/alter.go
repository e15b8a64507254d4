package scan

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
)

const (
	maxAlters       = 10_000 // in each of two generations
	maxAlterText    = 300
	maxAlterHeading = 8 << 10 // of a statement, in which its table must be named
)

// alters remembers the last ALTER of the tables that were altered most recently.
type alters struct {
	recent, older map[binlog.TableName]alter
}

type alter struct {
	sighting
	statement string
}

func (a *alters) note(e binlog.Event, checksum bool, s sighting) {
	q, err := binlog.ParseQuery(e, checksum)
	if err != nil {
		return
	}
	text := q.Text[:min(len(q.Text), maxAlterHeading)]
	table, ok := alteredTable(text, string(q.Database))
	if !ok {
		return
	}
	if a.recent == nil || len(a.recent) >= maxAlters {
		a.recent, a.older = map[binlog.TableName]alter{}, a.recent
	}
	a.recent[folded(table)] = alter{s, display(text)}
}

func (a *alters) last(table binlog.TableName) (alter, bool) {
	if found, ok := a.recent[folded(table)]; ok {
		return found, true
	}
	found, ok := a.older[folded(table)]
	return found, ok
}

// folded ignores letter case, as a server with lower_case_table_names does.
func folded(t binlog.TableName) binlog.TableName {
	return binlog.TableName{Database: strings.ToLower(t.Database), Name: strings.ToLower(t.Name)}
}

// alteredTable gives the table of a statement that can leave it with id 0:
//
//	ALTER [ONLINE] [IGNORE] TABLE t ...
//	CREATE [UNIQUE] INDEX i [USING BTREE] ON t ...
//	DROP INDEX i ON t
func alteredTable(text []byte, database string) (table binlog.TableName, ok bool) {
	w := words{rest: text}
	w.next()
	switch {
	case w.take("ALTER"):
		for w.take("ONLINE", "OFFLINE", "IGNORE") {
		}
		ok = w.take("TABLE")
	case w.take("CREATE", "DROP"):
		for w.take("ONLINE", "OFFLINE", "UNIQUE", "FULLTEXT", "SPATIAL") {
		}
		ok = w.take("INDEX")
		if ok {
			for len(w.word) > 0 && !w.take("ON") {
				w.next()
			}
		}
	}
	if !ok {
		return table, false
	}
	table = binlog.TableName{Database: database, Name: w.name()}
	if w.take(".") {
		table = binlog.TableName{Database: table.Name, Name: w.name()}
	}
	return table, table.Name != ""
}

// words cuts the start of a statement into names, keywords and signs.
type words struct {
	word []byte // the current one, with any quotes; empty at the end
	rest []byte
}

// take moves on if the current word is one of these.
func (w *words) take(keywords ...string) bool {
	found := slices.ContainsFunc(keywords, func(k string) bool { return strings.EqualFold(k, string(w.word)) })
	if found {
		w.next()
	}
	return found
}

// name moves on, and gives the current word without its quotes.
func (w *words) name() string {
	name := sqltext.Decode(string(w.word))
	w.next()
	if len(name) >= 2 && isQuote(name[0]) {
		quote := name[:1]
		return strings.ReplaceAll(strings.TrimSuffix(name[1:], quote), quote+quote, quote)
	}
	return name
}

func (w *words) next() {
	s := skipBlanks(w.rest)
	n := min(1, len(s))
	switch {
	case n == 0:
	case isQuote(s[0]):
		for open := true; n < len(s) && (open || s[n] == s[0]); n++ {
			open = open != (s[n] == s[0])
		}
	case isLetter(s[0]):
		for n < len(s) && isLetter(s[n]) {
			n++
		}
	}
	w.word, w.rest = s[:n], s[n:]
}

// skipBlanks skips comments too, but not what stands in /*!40000 ... */, which the server runs.
func skipBlanks(s []byte) []byte {
	for {
		s = bytes.TrimLeft(s, " \t\r\n\f\v")
		switch {
		case bytes.HasPrefix(s, []byte("/*!")):
			s = bytes.TrimLeft(s[3:], "0123456789")
		case bytes.HasPrefix(s, []byte("*/")):
			s = s[2:]
		case bytes.HasPrefix(s, []byte("/*")):
			_, s, _ = bytes.Cut(s[2:], []byte("*/"))
		case bytes.HasPrefix(s, []byte("#")), bytes.HasPrefix(s, []byte("--")):
			_, s, _ = bytes.Cut(s, []byte("\n"))
		default:
			return s
		}
	}
}

func isQuote(c byte) bool { return c == '`' || c == '"' }

func isLetter(c byte) bool {
	return c|0x20 >= 'a' && c|0x20 <= 'z' || c >= '0' && c <= '9' || c == '_' || c == '$' || c >= utf8.RuneSelf
}

// secrets are the table options that can hold a password.
var secrets = regexp.MustCompile(`(?is)\b(CONNECTION|PASSWORD)\s*=?\s*['"].*`)

// display is a statement on one short line.
func display(text []byte) string {
	line := strings.Join(strings.Fields(secrets.ReplaceAllString(sqltext.Decode(string(text)), "$1 ...")), " ")
	if runes := []rune(line); len(runes) > maxAlterText {
		return string(runes[:maxAlterText]) + " ..."
	}
	return line
}
