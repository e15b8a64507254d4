package doctor

import (
	"fmt"
	"io"
	"strings"

	"binlogmend/internal/terminal"
)

// report prints paragraphs. Lines are not wrapped, so that they can be searched for and pasted.
type report struct {
	out    io.Writer
	inList bool
}

func (r *report) field(name, format string, args ...any) {
	fmt.Fprintf(r.out, "%-11s %s\n", name, terminal.Escape(fmt.Sprintf(format, args...)))
}

func (r *report) say(format string, args ...any) {
	r.inList = false
	fmt.Fprintf(r.out, "\n%s\n", terminal.Escape(fmt.Sprintf(format, args...)))
}

// item prints a line of a list, under a mark such as "ok".
func (r *report) item(mark, format string, args ...any) {
	if !r.inList {
		fmt.Fprintln(r.out)
	}
	r.inList = true
	fmt.Fprintf(r.out, "  %-5s %s\n", mark, terminal.Escape(fmt.Sprintf(format, args...)))
}

func (r *report) commands(lines ...string) {
	r.inList = false
	for _, line := range lines {
		fmt.Fprintf(r.out, "    %s\n", terminal.Escape(line))
	}
}

// statements prints SQL to paste.
func (r *report) statements(statements ...string) {
	for _, sql := range statements {
		r.commands(terminal.Statement(sql))
	}
}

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
