package doctor

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"
)

// report prints paragraphs. Lines are not wrapped, so that they can be searched for and pasted.
type report struct {
	out    io.Writer
	inList bool
}

func (r *report) field(name, format string, args ...any) {
	fmt.Fprintf(r.out, "%-11s %s\n", name, printable(fmt.Sprintf(format, args...)))
}

func (r *report) say(format string, args ...any) {
	r.inList = false
	fmt.Fprintf(r.out, "\n%s\n", printable(fmt.Sprintf(format, args...)))
}

// item prints a line of a list, under a mark such as "ok".
func (r *report) item(mark, format string, args ...any) {
	if !r.inList {
		fmt.Fprintln(r.out)
	}
	r.inList = true
	fmt.Fprintf(r.out, "  %-5s %s\n", mark, printable(fmt.Sprintf(format, args...)))
}

func (r *report) commands(lines ...string) {
	r.inList = false
	for _, line := range lines {
		fmt.Fprintf(r.out, "    %s\n", printable(line))
	}
}

// printable keeps text from a server on one line, and away from the terminal's controls.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-][\w@%+=:,./#-]*$`)

// shellWord quotes text for a POSIX shell, if it needs that.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

var literalEscaper = strings.NewReplacer(`'`, `''`, `\`, `\\`)

// literal quotes text for SQL.
func literal(text string) string { return "'" + literalEscaper.Replace(text) + "'" }

// list gives "a, b and c".
func list[T fmt.Stringer](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	if last := len(texts) - 1; last > 0 {
		return strings.Join(texts[:last], ", ") + " and " + texts[last]
	}
	return strings.Join(texts, "")
}
