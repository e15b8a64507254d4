// Package terminal makes what commands print for a person: safe text and shell lines.
package terminal

import (
	"fmt"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"binlogmend/internal/mysql/sqltext"
)

// Printable reports whether a terminal shows text as it is, on one line.
func Printable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) })
}

// runs cuts text into stretches that are Printable, and stretches that are not.
func runs(text string) iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		start, printable := 0, true
		for i := range text {
			_, size := utf8.DecodeRuneInString(text[i:])
			if Printable(text[i:i+size]) == printable {
				continue
			}
			if i > start && !yield(text[start:i], printable) {
				return
			}
			start, printable = i, !printable
		}
		yield(text[start:], printable)
	}
}

// Escape spells out control characters, marks that turn the direction of text, and bytes that are not UTF-8.
func Escape(text string) string {
	if Printable(text) {
		return text
	}
	var escaped strings.Builder
	for run, printable := range runs(text) {
		if !printable {
			run = strings.Trim(strconv.QuoteToASCII(run), `"`)
		}
		escaped.WriteString(run)
	}
	return escaped.String()
}

// Statement is SQL as a person can paste it, with its semicolon. A quoted name has no
// escapes, so a statement with a character that is not Printable is put together on the server.
func Statement(sql string) string {
	if Printable(sql) {
		return sql + ";"
	}
	var parts []string
	for run, printable := range runs(sql) {
		if printable && !strings.Contains(run, `\`) { // whose meaning depends on sql_mode
			parts = append(parts, sqltext.Literal(run))
		} else {
			parts = append(parts, fmt.Sprintf("X'%x'", run))
		}
	}
	return "SET @q = CONVERT(CONCAT(" + strings.Join(parts, ", ") + ") USING utf8); PREPARE q FROM @q; EXECUTE q;"
}

// A # starts a comment only at the start of a word.
var plainWord = regexp.MustCompile(`^[\w@%+=:,./-][\w@%+=:,./#-]*$`)

// ShellWord quotes text for a POSIX shell, if it needs that. The word is Printable.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	if Printable(text) {
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	// $(...) drops newlines at its end. $'\n' gives them, but not in older versions of dash.
	body := strings.TrimRight(text, "\n")
	var format strings.Builder
	for run, printable := range runs(body) {
		for _, c := range []byte(run) {
			if !printable || strings.IndexByte(`\%'"!`, c) >= 0 || c == '-' && format.Len() == 0 {
				fmt.Fprintf(&format, `\%03o`, c)
			} else {
				format.WriteByte(c)
			}
		}
	}
	return `"$(printf '` + format.String() + `')"` + strings.Repeat(`$'\n'`, len(text)-len(body))
}
