package explain

import (
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/terminal"
)

// budget is how much more a listing may show.
type budget struct {
	doubts, certainRows, undecoded, ruleLines int

	choiceRows, tangledRows, bytes int // of each
}

var (
	shortBudget = budget{doubts: 6, certainRows: 8, undecoded: 3, ruleLines: 32, choiceRows: 4, tangledRows: 12, bytes: 128}
	noBudget    = budget{math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt}
)

// maxChoices is the most readings that are spelled out, for a doubt and for an event.
const maxChoices = 8

// listing shows the rows of events, and collects the lookups and rules for the doubts that it has shown.
type listing struct {
	*report
	budget budget
	doubts int // so far; each gets a number, and each of its choices a letter

	guessing bool            // no row is certain, since the tables are only those that might be meant
	cut      bool            // something was left out
	ruledFor int             // events that have been given rules
	lookups  []lookup        // of the current event
	queries  [][]lookup      // those of each event
	unnamed  []reading.Table // shown without column names
	nameless bool            // one of them is in doubt
	rules    []string
}

func (r *report) newListing() *listing {
	l := &listing{report: r, budget: shortBudget}
	if r.options.All {
		l.budget = noBudget
	}
	return l
}

func (l *listing) event(e *readEvent) {
	open := e.left.Open() || l.guessing
	switch {
	case len(e.left) == 0 && l.budget.undecoded > 0:
		l.budget.undecoded--
		l.undecoded(e)
	case len(e.left) == 0, open && min(l.budget.doubts, l.budget.ruleLines-len(l.rules)) <= 0, !open && l.budget.certainRows <= 0:
		l.cut = true
	default:
		l.line("  Event %d, %s%s", e.offset, e.rows.Change, readingsNote(e))
		l.decoded(e)
	}
}

func readingsNote(e *readEvent) string {
	before, after := times(1, e.byBytes), times(1, e.left)
	switch {
	case before != after:
		return fmt.Sprintf(": %s left of the %s that its bytes allow", count(after, "reading"), strings.TrimSuffix(readingsText(before), " readings"))
	case after > 1:
		return ": " + readingsText(after)
	}
	return ""
}

func (l *listing) decoded(e *readEvent) {
	var all []reading.Graph
	if e.left.Open() {
		all = paths(e.left, maxChoices)
	}
	var choices []choice
	var form []string // the event's rule, with blanks to fill in
	hiddenRows, hiddenDoubts := 0, 0
	for part := range parts(e.left) {
		switch certain := len(part) == 1 && !l.guessing; {
		case certain && l.budget.certainRows <= 0:
			hiddenRows++
		case certain:
			l.budget.certainRows--
			l.row(e, "", part[0])
		case l.budget.doubts <= 0 && all == nil:
			hiddenDoubts++
		default:
			l.omitted(&hiddenRows, "certain row")
			choices = append(choices, l.doubt(e, part)...)
		}
		if len(part) == 1 {
			form = append(form, scalar(nameOf(e.tables[part[0].Table].Name)))
		} else {
			form = append(form, fmt.Sprintf("<%d>", l.doubts))
		}
	}
	if e.left.Open() && hiddenDoubts == 0 && !l.guessing {
		l.offer(e, all, choices, form)
	}
	l.omitted(&hiddenRows, "certain row")
	l.omitted(&hiddenDoubts, "doubt")
	if len(l.lookups) > 0 {
		l.queries = append(l.queries, l.lookups)
		l.lookups = nil
	}
}

func (l *listing) omitted(n *int, noun string) {
	if *n > 0 {
		l.line("        ... %s", count(*n, "more "+noun))
		*n, l.cut = 0, true
	}
}

// choice is one way to read a doubt.
type choice struct {
	label string
	rows  reading.Graph
}

// doubt shows the ways to read one part of an event.
func (l *listing) doubt(e *readEvent, part reading.Graph) (choices []choice) {
	l.doubts++
	l.budget.doubts--
	for i, path := range paths(part, maxChoices) {
		choices = append(choices, choice{fmt.Sprintf("%d%c", l.doubts, 'a'+i), path})
	}
	hidden := 0
	if choices == nil {
		l.line("    Doubt %d has too many readings to list. Each is a chain of these rows, whose bytes join up:", l.doubts)
		hidden = max(len(part)-l.budget.tangledRows, 0)
		for i, row := range part[:len(part)-hidden] {
			letter := 'a' + slices.Index(part.From(row.Start), row)%26
			choices = append(choices, choice{fmt.Sprintf("%d:%d-%d%c", l.doubts, row.Start, row.End, letter), part[i : i+1]})
		}
	}
	for _, c := range choices {
		unshown := max(len(c.rows)-l.budget.choiceRows, 0)
		for _, row := range c.rows[:len(c.rows)-unshown] {
			l.row(e, c.label, row)
			l.look(e, c.label, row)
		}
		l.omitted(&unshown, "row")
	}
	l.omitted(&hidden, "row")
	return choices
}

func (l *listing) row(e *readEvent, label string, row reading.Row) {
	table := e.tables[row.Table]
	d := l.describe(table)
	if d.whyUnnamed != "" && !slices.ContainsFunc(l.unnamed, func(t reading.Table) bool { return t.Name == table.Name }) {
		l.unnamed = append(l.unnamed, table)
	}
	columns := d.columns
	before, after := e.images(row)
	var words []string
	for i := range columns {
		var shown []string
		for j, image := range [][]reading.Value{before, after} {
			if image != nil && !image[i].Absent && (j == 0 || before == nil || !before[i].Equal(after[i])) {
				shown = append(shown, columns[i].show(image[i], l.options.All))
			}
		}
		if len(shown) > 0 {
			words = append(words, columns[i].name+"="+strings.Join(shown, " -> "))
		}
	}
	lead := fmt.Sprintf("    %-3s %-*s  ", label, e.nameWidth(), terminal.Escape(nameOf(table.Name)))
	l.fill(lead, strings.Repeat(" ", min(utf8.RuneCountInString(lead), width/3)), separated(words))
}

func (s *statement) nameWidth() (widest int) {
	for _, table := range s.tables {
		widest = max(widest, utf8.RuneCountInString(terminal.Escape(nameOf(table.Name))))
	}
	return widest
}

func (l *listing) look(e *readEvent, label string, row reading.Row) {
	table := e.tables[row.Table]
	d := l.describe(table)
	if d.whyUnnamed != "" {
		l.nameless = true
		return
	}
	before, image := e.images(row)
	if image == nil {
		image = before
	}
	query := newLookup(label, table, d.columns, image)
	query.change = e.rows.Change
	l.lookups = append(l.lookups, query)
}

// offer collects the rule for each reading of an event, or one to fill in if there are too many.
func (l *listing) offer(e *readEvent, all []reading.Graph, choices []choice, form []string) {
	at := l.tx.position(e.offset)
	l.ruledFor++
	if all == nil {
		l.addRule("for each <doubt>, put in the tables of its choice", rowsRule(at, form))
	}
	for _, path := range all {
		var labels []string
		for _, c := range choices {
			if first := slices.Index(path, c.rows[0]); first >= 0 && slices.Equal(path[first:min(first+len(c.rows), len(path))], c.rows) {
				labels = append(labels, c.label)
			}
		}
		l.addRule("if "+strings.Join(labels, " and "), rowsRule(at, scalars(e.namesOf(path))))
	}
}

func (l *listing) addRule(comment string, rule []string) {
	l.rules = append(append(l.rules, "", "  # "+comment), rule...)
}

// undecoded shows an event that has no reading, or none that can be found.
func (l *listing) undecoded(e *readEvent) {
	why := "they fit no table with that id"
	switch {
	case e.unreadable != nil:
		l.line("  Event %d cannot be read: %v.", e.offset, e.unreadable)
		return
	case len(e.under[e.id]) == 0:
		why = "no Table_map says what they are"
	case e.outcome == reading.UnknownType:
		why = "a column has a type of unknown size"
	case e.outcome == reading.TooMany:
		why = "they are too many to read"
	}
	data := e.rows.Data
	l.line("  Event %d, %s: %s of rows with %s and id %d; %s",
		e.offset, e.rows.Change, count(len(data), "byte"), count(e.rows.Width, "column"), e.id, why)
	for line := range strings.Lines(hex.Dump(data[:min(len(data), l.budget.bytes)])) {
		l.line("    %s", strings.TrimSuffix(line, "\n"))
	}
	l.cut = l.cut || len(data) > l.budget.bytes
	if e.unmeasured() {
		l.ruledFor++
		for _, name := range e.names(e.candidates()) {
			l.addRule(fmt.Sprintf("if every row of event %d went to %s", e.offset, nameOf(name)),
				rowsRule(l.tx.position(e.offset), []string{scalar(nameOf(name))}))
		}
	}
}

func (l *listing) end() {
	if l.cut {
		l.line("  Not all is shown: --all prints every row.")
	}
}
