// Package terminal makes what commands print for a person: safe text and shell lines.
package terminal

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Printable reports whether a terminal shows text as it is, on one line.
func Printable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) })
}

// Escape spells out control characters, marks that turn the direction of text, and bytes that are not UTF-8.
func Escape(text string) string {
	if Printable(text) {
		return text
	}
	var escaped strings.Builder
	for len(text) > 0 {
		_, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if !Printable(char) {
			char = strings.Trim(strconv.QuoteToASCII(char), `"`)
		}
		escaped.WriteString(char)
		text = text[size:]
	}
	return escaped.String()
}

// A # starts a comment only at the start of a word.
var plainWord = regexp.MustCompile(`^[\w@%+=:,./-][\w@%+=:,./#-]*$`)

// ShellWord quotes text for a POSIX shell, if it needs that.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
