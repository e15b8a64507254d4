// Package sqltext cuts SQL into tokens as a MySQL server does. It serves where
// the SQL parser cannot: for DDL and for the frame of a stored program.
package sqltext

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// Mode is the part of sql_mode that changes where a token ends.
type Mode struct {
	ANSIQuotes         bool
	NoBackslashEscapes bool
	Foreign            bool // the text is in another dialect, or a character set in which a byte may pass for a quote
}

// ParseMode reads a value of sql_mode, as the server shows it.
func ParseMode(sqlMode string) Mode {
	has := func(flag string) bool { return slices.Contains(strings.Split(sqlMode, ","), flag) }
	return Mode{has("ANSI_QUOTES"), has("NO_BACKSLASH_ESCAPES"), has("ORACLE") || has("MSSQL")}
}

// Kind is a kind of token.
type Kind byte

// The kinds.
const (
	Word     Kind = iota + 1 // a keyword, a number or a bare name
	Name                     // certainly a name: it is quoted, or follows a dot
	String                   // a quoted literal
	Variable                 // @name
	Symbol                   // any other byte
)

// Token is one token. Comments are none.
type Token struct {
	Kind   Kind
	Text   string // without quotes; empty for a String
	Spaced bool   // white space or a comment comes before it
}

// Tokens is a run of tokens. Its methods accept any index.
type Tokens []Token

var errUnclear = errors.New("its quotes or comments cannot be followed")

// Scan cuts text into tokens. What a versioned comment (/*!50003 ... */) holds counts as text.
func Scan(text string, mode Mode) (tokens Tokens, versioned bool, err error) {
	s := scanner{text: text, mode: mode}
	for s.skipSpace(); s.at < len(text) && !s.unclear; s.skipSpace() {
		s.token()
	}
	if s.unclear || mode.Foreign {
		return nil, false, errUnclear
	}
	return s.tokens, s.versioned, nil
}

// Leading gives the first tokens, at most limit, of a text that may be cut short. It ends before
// a quote or comment that is not closed. Only a token that has a successor is certain to be whole.
func Leading(text string, mode Mode, limit int) Tokens {
	s := scanner{text: text, mode: mode}
	for s.skipSpace(); s.at < len(text) && len(s.tokens) < limit; s.skipSpace() {
		s.token()
		if s.unclear {
			return s.tokens[:len(s.tokens)-1]
		}
	}
	return s.tokens
}

// Trim gives text from its first token to its last, without the space and comments around them.
func Trim(text string, mode Mode) string {
	s := scanner{text: text, mode: mode}
	s.skipSpace()
	start, end := s.at, s.at
	for ; s.at < len(text) && !s.unclear; s.skipSpace() {
		s.token()
		end = min(s.at, len(text))
	}
	return text[start:end]
}

// FirstWord is the first token of text, if that is a word.
func FirstWord(text string) string {
	s := scanner{text: text}
	s.skipSpace()
	return s.word()
}

// ASCII reports whether text reads the same in every character set.
func ASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= 0x80 })
}

// Decode takes text that is not UTF-8 for latin1, the default of old servers. A statement
// is logged in its client's character set, while Table_maps are always UTF-8.
func Decode(text string) string {
	if !utf8.ValidString(text) {
		text, _ = charmap.Windows1252.NewDecoder().String(text) // it takes any byte
	}
	return text
}

type scanner struct {
	text   string
	mode   Mode
	at     int
	tokens Tokens

	spaced, inVersioned, versioned, unclear bool
}

func (s *scanner) skipSpace() {
	start := s.at
	for s.at < len(s.text) && s.skipOne(s.text[s.at:]) {
	}
	s.spaced = s.at > start
}

func (s *scanner) skipOne(rest string) bool {
	switch {
	case rest[0] <= ' ':
		s.at++
	case rest[0] == '#', strings.HasPrefix(rest, "--") && (len(rest) == 2 || rest[2] <= ' '):
		line, _, _ := strings.Cut(rest, "\n")
		s.at += len(line)
	case strings.HasPrefix(rest, "/*!"), strings.HasPrefix(rest, "/*M!"):
		_, code, _ := strings.Cut(rest, "!")
		s.at += len(rest) - len(strings.TrimLeft(code, "0123456789"))
		s.inVersioned, s.versioned = true, true
	case strings.HasPrefix(rest, "/*"):
		_, after, closed := strings.Cut(rest[2:], "*/")
		s.at, s.unclear = len(s.text)-len(after), s.unclear || !closed
	case s.inVersioned && strings.HasPrefix(rest, "*/"):
		s.at, s.inVersioned = s.at+2, false
	default:
		return false
	}
	return true
}

func (s *scanner) token() {
	t := Token{Spaced: s.spaced}
	switch c := s.text[s.at]; {
	case c == '`', c == '"' && s.mode.ANSIQuotes:
		t.Kind, t.Text = Name, s.quoted(false)
	case c == '\'', c == '"':
		t.Kind = String
		s.quoted(!s.mode.NoBackslashEscapes)
	case c == '@':
		s.at++
		t.Kind, t.Text = Variable, "@"+s.word()
	case isWordByte(c):
		t.Kind, t.Text = Word, s.word()
		if n := len(s.tokens); !t.Spaced && n >= 2 && s.tokens.Is(n-1, ".") && s.tokens.IsName(n-2) {
			t.Kind = Name
		}
	default:
		t.Kind, t.Text = Symbol, s.text[s.at:s.at+1]
		s.at++
	}
	s.tokens = append(s.tokens, t)
}

func isWordByte(c byte) bool {
	return c >= 0x80 || c == '_' || c == '$' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

func (s *scanner) word() string {
	start := s.at
	for s.at < len(s.text) && isWordByte(s.text[s.at]) {
		s.at++
	}
	return s.text[start:s.at]
}

// quoted reads up to the closing quote. A doubled quote stands for itself.
func (s *scanner) quoted(escapes bool) string {
	quote, start := s.text[s.at:s.at+1], s.at+1
	for s.at = start; s.at < len(s.text); s.at++ {
		switch rest := s.text[s.at:]; {
		case escapes && rest[0] == '\\', len(rest) > 1 && rest[0] == quote[0] && rest[1] == quote[0]:
			s.at++
		case rest[0] == quote[0]:
			s.at++
			return strings.ReplaceAll(s.text[start:s.at-1], quote+quote, quote)
		}
	}
	s.at, s.unclear = len(s.text), true
	return ""
}

// Is reports whether token i is one of some keywords or symbols, in any letter case.
func (t Tokens) Is(i int, texts ...string) bool {
	if i < 0 || i >= len(t) || t[i].Kind != Word && t[i].Kind != Symbol {
		return false
	}
	return slices.ContainsFunc(texts, func(text string) bool { return strings.EqualFold(t[i].Text, text) })
}

// IsName reports whether token i can be a name.
func (t Tokens) IsName(i int) bool {
	return i >= 0 && i < len(t) && (t[i].Kind == Name || t[i].Kind == Word && strings.Trim(t[i].Text, "0123456789") != "")
}

// Index finds the first token that Is one of the texts, or gives -1.
func (t Tokens) Index(texts ...string) int {
	for i := range t {
		if t.Is(i, texts...) {
			return i
		}
	}
	return -1
}

// Skip gives the index after the keywords if they all stand at i, in order, and otherwise i.
func (t Tokens) Skip(i int, keywords ...string) int {
	for n, keyword := range keywords {
		if !t.Is(i+n, keyword) {
			return i
		}
	}
	return i + len(keywords)
}

// Qualified reads name or database.name at i. If there is no name, next is i.
func (t Tokens) Qualified(i int, defaultDatabase string) (database, name string, next int) {
	switch {
	case !t.IsName(i):
		return "", "", i
	case t.Is(i+1, ".") && t.IsName(i+2):
		return t[i].Text, t[i+2].Text, i + 3
	}
	return defaultDatabase, t[i].Text, i + 1
}

// Split cuts at each separator that stands outside parentheses.
func (t Tokens) Split(separator string) (parts []Tokens) {
	start, depth := 0, 0
	for i := range t {
		switch {
		case t.Is(i, "("):
			depth++
		case t.Is(i, ")"):
			depth--
		case depth == 0 && t.Is(i, separator):
			parts, start = append(parts, t[start:i]), i+1
		}
	}
	return append(parts, t[start:])
}
