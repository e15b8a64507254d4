package scan

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"binlogmend/internal/terminal"
	"binlogmend/internal/terminal/toolkit"
)

// PastAStop is the way on from a stop.
func PastAStop(position string) string {
	return "With --config, the primary's schema or a recorded decision may settle a stop. For twins, a replica that stands before them makes the decisions:\n" +
		"  binlogmend settle --config FILE --replica USER@HOST:PORT\n" +
		"Failing that, a rule can. For the choices, run:\n" +
		"  binlogmend explain --config FILE " + terminal.ShellWord(position) + " [FILES...]"
}

var verdicts = map[Verdict]string{
	Empty:      "Nothing to judge: there is no whole transaction here.",
	Sound:      "Sound: no bad table id.",
	Harmless:   "Bad ids, harmless so far: none has sent a row astray. A statement that writes two tables with id 0 would.",
	Damaged:    "DAMAGED: a replica with no proxy stops on these events, or holds wrong rows.",
	Unreadable: "INCOMPLETE: not all could be read. This report covers the rest.",
}

// WriteText writes the report for a person, but for its Errors.
func (r *Report) WriteText(w io.Writer) error {
	var text strings.Builder
	p := page{tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)}
	p.heading(r)
	p.tables(r.Tables)
	p.outcomes(r)
	p.advice(r)
	_ = p.Flush()
	_, err := io.WriteString(w, text.String())
	return err
}

type page struct{ *tabwriter.Writer }

// line writes cells. Names and statements come from the log, so nothing in them may steer a terminal.
func (p page) line(cells ...string) {
	for i, cell := range cells {
		cells[i] = terminal.Escape(cell)
	}
	fmt.Fprintln(p, strings.Join(cells, "\t"))
}

func (p page) row(cells ...string) { p.line(append([]string{""}, cells...)...) }

func (p page) section(title string) {
	p.line()
	p.line(title)
}

func (p page) heading(r *Report) {
	read := fmt.Sprintf("Read %s, %s: %s", english.Plural(len(r.Files), "file", ""), humanize.Bytes(r.Bytes), english.Plural(int(r.Transactions), "transaction", ""))
	if !r.From.IsZero() {
		read += fmt.Sprintf(" from %s to %s UTC", r.From.Format(time.DateTime), r.Until.Format(time.DateTime))
	}
	p.line(read + ".")
	holes := false
	for _, note := range r.Notes {
		label := "Note: "
		if note.Hole {
			label, holes = "WARNING: ", true
		}
		p.line(label + note.String() + ".")
	}
	p.section(verdicts[r.Verdict])
	if holes {
		p.line("That says nothing of the transactions that are missing.")
	}
}

func (p page) tables(tables []*Table) {
	if len(tables) == 0 {
		return
	}
	p.section("Tables with bad ids:")
	p.row("TABLE", "ID", "STATEMENTS", "COLLISIONS", "FIRST", "LAST")
	for _, t := range tables {
		p.row(t.Table, number(t.ID), number(t.Count.Count), number(t.Collisions), t.First.String(), t.Last.String())
	}
	if slices.ContainsFunc(tables, func(t *Table) bool { return t.ID == 0 }) {
		p.section("Caused by:")
	}
	for _, t := range tables {
		if t.Cause != nil {
			p.row(t.Table, t.Cause.String(), t.Cause.Time.Format(time.DateTime), t.Cause.Statement+circumstances[t.Cause.Kind])
		} else if t.ID == 0 {
			p.row(t.Table, "a statement that is not in these files: it came earlier, or was not logged")
		}
	}
}

// circumstances are what the log does not show of a cause, for LOCK TABLES is never logged.
var circumstances = map[CauseKind]string{
	FlushUnderLock: "  (under LOCK TABLES, as mysqlhotcopy runs it)",
	DDLUnderLock:   "  (under LOCK TABLES)",
}

func (p page) outcomes(r *Report) {
	if len(r.Damage) > 0 {
		p.section("Damage:")
		p.row("KIND", "STATEMENTS", "FIRST", "MEANING")
	}
	for _, d := range r.Damage {
		p.row(d.Kind, number(d.Count.Count), d.First.String(), d.Meaning)
	}
	if len(r.Repairs) > 0 {
		p.section("Would be repaired:")
		p.row("BY", "STATEMENTS", "FIRST", "MEANING")
	}
	for _, repair := range r.Repairs {
		p.row(repair.By, number(repair.Count.Count), repair.First.String(), repair.Meaning)
	}
	for _, line := range r.Decisions.Lines() {
		p.line(line)
	}
	if len(r.Stops) == 0 {
		if len(r.Repairs) > 0 {
			p.line("Nothing would stop.")
		}
		return
	}
	p.section("Would stop:")
	for _, stop := range r.Stops {
		p.row(english.Plural(int(stop.Count.Count), "statement", "") + ", first " + stop.Message)
	}
	for line := range strings.Lines(PastAStop(r.Stops[0].First.Position)) {
		p.line(strings.TrimSuffix(line, "\n"))
	}
}

func (p page) advice(r *Report) {
	if r.Checksum != "" {
		p.section("A replica with no proxy may hold these tables wrongly, with no error. Compare it with the primary:")
		p.row(terminal.Statement(r.Checksum))
		p.line("On busy servers, or those of different versions, compare them with Percona Toolkit. The second line prints the cure:")
		p.row(r.ChecksumCommand)
		p.row(r.SyncCommand)
		p.line(toolkit.Caveat)
	}
	if r.SuspectsIncomplete {
		p.section("Rows with no Table_map name no table, so such a replica may lack rows in any table. Compare them all.")
	}
	if r.Flush != "" {
		p.section("To end it, run this on the primary. It is not logged, and the next such statement brings the bug back:")
		p.row(terminal.Statement(r.Flush))
	}
	if r.NeedsRestart {
		p.section("Only a restart of the primary brings its ids back under 2^32.")
	}
}

func number(n uint64) string { return strconv.FormatUint(n, 10) }

func (s Spot) String() string {
	if s.RelayLog == nil {
		return s.Position
	}
	return fmt.Sprintf("%s (%s:%d)", s.Position, filepath.Base(s.RelayLog.Path), s.RelayLog.Offset)
}
