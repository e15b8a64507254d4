package explain

import (
	"bufio"
	"fmt"
	"strings"
	"unicode/utf8"

	"binlogmend/internal/terminal"
)

const width = 110

// page writes the report. All of it passes through line, so no name or value can steer a terminal.
type page struct {
	w *bufio.Writer // keeps the first error for Flush
}

func (p page) line(format string, args ...any) {
	fmt.Fprintln(p.w, strings.TrimRight(terminal.Escape(fmt.Sprintf(format, args...)), " "))
}

func (p page) lines(lines []string) {
	for _, line := range lines {
		p.line("%s", line)
	}
}

func (p page) heading(title string) {
	p.line("")
	p.line("%s", title)
}

// text writes an indented paragraph.
func (p page) text(format string, args ...any) {
	p.fill("  ", "  ", strings.Fields(fmt.Sprintf(format, args...)))
}

// item writes one point of a list.
func (p page) item(format string, args ...any) {
	p.fill("  * ", "    ", strings.Fields(fmt.Sprintf(format, args...)))
}

func (p page) fill(first, rest string, words []string) { p.lines(fill(first, rest, words)) }

// fill breaks lines between words, and never inside one.
func fill(first, rest string, words []string) (lines []string) {
	line, empty := first, true
	for _, word := range words {
		switch {
		case empty:
		case utf8.RuneCountInString(line)+1+utf8.RuneCountInString(word) > width:
			lines, line = append(lines, line), rest
		default:
			line += " "
		}
		line, empty = line+word, false
	}
	return append(lines, line)
}

// separated puts a comma after each word but the last.
func separated(words []string) []string {
	for i := range max(len(words)-1, 0) {
		words[i] += ","
	}
	return words
}
