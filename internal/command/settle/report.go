package settle

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"binlogmend/internal/evidence/witness"
	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/evidence/witness/trial"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/terminal"
	"binlogmend/internal/terminal/toolkit"
)

// Report is what one run found. Its JSON form is a public interface. It counts statements.
type Report struct {
	From        string `json:"from"` // the replica's position
	To          string `json:"to"`   // the primary's
	DryRun      bool   `json:"dry_run"`
	Proved      int    `json:"proved"`
	Equivalent  int    `json:"equivalent"`
	CertainFrom string `json:"certain_from"` // where the last equivalent readings meet; empty if there are none
	Left        int    `json:"left"`

	Twins   []Twins  `json:"twins"`
	Reasons []Reason `json:"reasons"` // for those that are left, in the order of the log
	Drift   []Drift  `json:"drift"`

	firstLeft binlog.Position
}

// Twins counts the statements that were in doubt among the same tables.
type Twins struct {
	Tables     []string `json:"tables"`
	Proved     int      `json:"proved"`
	Equivalent int      `json:"equivalent"`
	Left       int      `json:"left"`
}

// Reason is why some statements are left.
type Reason struct {
	Cause      string `json:"cause"` // one word
	Text       string `json:"text"`
	Statements int    `json:"statements"`
	First      string `json:"first"`
}

// Drift is a table, or one of several, in which the replica differs from the primary.
type Drift struct {
	Tables []string `json:"tables"`
	Rows   int      `json:"rows"` // at least
	Check  string   `json:"check"`
	Cure   string   `json:"cure"`
}

// Complete reports whether nothing is left.
func (r *Report) Complete() bool { return r.Left == 0 }

// Passes reports whether nothing is left up to a position.
func (r *Report) Passes(at binlog.Position) bool { return r.Left == 0 || at.Compare(r.firstLeft) < 0 }

func newReport(f *witness.Findings, o Options) *Report {
	r := &Report{From: f.From.String(), To: f.To.String(), DryRun: o.DryRun, Twins: []Twins{}, Reasons: []Reason{}, Drift: []Drift{}}
	var certain binlog.Position
	places := map[string]int{}
	for _, v := range f.Verdicts {
		key := fmt.Sprint(v.Tables)
		if _, known := places[key]; !known {
			places[key], r.Twins = len(r.Twins), append(r.Twins, Twins{Tables: names(v.Tables)})
		}
		r.count(&r.Twins[places[key]], v)
		if v.Obstacle == nil && v.Certain.Compare(certain) > 0 {
			certain, r.CertainFrom = v.Certain, v.Certain.String()
		}
	}
	for _, other := range f.Stops {
		r.leave(other.Transaction, history.Because("stop", "%v; %s", other, other.Next()))
	}
	for _, drift := range f.Drift {
		check, cure := toolkit.Commands(toolkit.Server{Address: o.Config.Primary.Address},
			toolkit.Server{Address: o.Replica.Address}, drift.Tables)
		r.Drift = append(r.Drift, Drift{names(drift.Tables), drift.Rows, check, cure})
	}
	return r
}

func (r *Report) count(twins *Twins, v trial.Verdict) {
	switch {
	case v.Obstacle != nil:
		twins.Left++
		r.leave(binlog.Position{File: v.At.File, Offset: v.Transaction.Start}, v.Obstacle)
	case v.Equivalent:
		twins.Equivalent++
		r.Equivalent++
	default:
		twins.Proved++
		r.Proved++
	}
}

func (r *Report) leave(transaction binlog.Position, why *history.Obstacle) {
	if r.Left == 0 || transaction.Compare(r.firstLeft) < 0 {
		r.firstLeft = transaction
	}
	r.Left++
	at := slices.IndexFunc(r.Reasons, func(known Reason) bool { return known.Text == why.Text })
	if at < 0 {
		at, r.Reasons = len(r.Reasons), append(r.Reasons, Reason{Cause: string(why.Cause), Text: why.Text, First: transaction.String()})
	}
	r.Reasons[at].Statements++
}

func names(tables []binlog.TableName) []string {
	texts := make([]string, len(tables))
	for i, table := range tables {
		texts[i] = table.String()
	}
	return texts
}

// WriteText writes the report for a person, with what to do next.
func (r *Report) WriteText(w io.Writer) {
	r.WriteFindings(w)
	if r.Proved+r.Equivalent+r.Left > 0 {
		fmt.Fprintln(w, terminal.Escape(r.conclusion(statements(r.Proved+r.Equivalent))))
	}
}

func statements(n int) string { return english.Plural(n, "statement", "") }

// WriteFindings writes what was proved, what is equivalent, and what is left and why.
func (r *Report) WriteFindings(w io.Writer) {
	say := func(format string, args ...any) { fmt.Fprintln(w, terminal.Escape(fmt.Sprintf(format, args...))) }
	say("From the replica's position, %s, to the primary's, %s:", r.From, r.To)
	if r.Proved+r.Equivalent+r.Left == 0 {
		say("no statement is in doubt, so there is nothing to settle.")
		return
	}
	say("")
	say("%8s  %10s  %8s  %s", "proved", "equivalent", "left", "twins")
	for _, t := range r.Twins {
		say("%8d  %10d  %8d  %s", t.Proved, t.Equivalent, t.Left, strings.Join(t.Tables, ", "))
	}
	say("")
	if r.Equivalent > 0 {
		say("Equivalent: several readings end in the same tables, and one was taken. A replica's tables are certain from %s on.", r.CertainFrom)
	}
	for _, reason := range r.Reasons {
		say("Left, %s from %s: %s.", statements(reason.Statements), reason.First, reason.Text)
	}
	for _, drift := range r.Drift {
		say("")
		say("To check %s, and to print the statements that cure the replica:", strings.Join(drift.Tables, " and "))
		say("  %s", drift.Check)
		say("  %s", drift.Cure)
	}
	if len(r.Drift) > 0 {
		say("%s", toolkit.Caveat)
		say("")
	}
}

func (r *Report) conclusion(settled string) string {
	switch {
	case r.DryRun:
		return "This was a dry run: nothing was recorded. It would settle " + settled + "."
	case r.Left == 0:
		return "Settled and recorded " + settled + "; nothing is left. Run START SLAVE on each stopped replica."
	case r.Proved+r.Equivalent == 0:
		return "Nothing was recorded. Mend the cause and settle again, or see 'binlogmend explain' for a rule."
	}
	return fmt.Sprintf("Settled and recorded %s. Replicas will stop at %s: mend the cause and settle again from there.", settled, r.firstLeft)
}
