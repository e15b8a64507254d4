package scan

import (
	"fmt"

	"github.com/dustin/go-humanize/english"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/terminal"
)

// Decided counts the statements that recorded decisions settled. Its JSON form is a public interface.
type Decided struct {
	Schema     uint64 `json:"schema"`
	Witness    uint64 `json:"witness"`
	Equivalent uint64 `json:"equivalent"`
	// CertainFrom is where the tables are the primary's, whichever of the equivalent readings were true.
	CertainFrom string `json:"certain_from,omitempty"`
	// EndsUncertain is set if what was read ends before that.
	EndsUncertain bool `json:"ends_uncertain,omitempty"`

	certainFrom binlog.Position
}

// Add counts the decision of a finding, which may be nil.
func (d *Decided) Add(decision *reading.Decision) {
	if decision == nil {
		return
	}
	switch decision.Kind {
	case reading.BySchema:
		d.Schema++
	case reading.ByWitness:
		d.Witness++
	case reading.Equivalent:
		d.Equivalent++
		if decision.CertainFrom.Compare(d.certainFrom) > 0 {
			d.certainFrom = decision.CertainFrom
		}
	}
}

// End says how far the log was read.
func (d *Decided) End(at binlog.Position) {
	if d.Equivalent > 0 {
		d.CertainFrom, d.EndsUncertain = d.certainFrom.String(), at.Compare(d.certainFrom) < 0
	}
}

// Lines says it to a person.
func (d *Decided) Lines() (lines []string) {
	if total := d.Schema + d.Witness + d.Equivalent; total > 0 {
		lines = append(lines, fmt.Sprintf("Recorded decisions settled %s: %d proved by the schema, %d by a witness, %d with equivalent readings.",
			english.Plural(int(total), "statement", ""), d.Schema, d.Witness, d.Equivalent))
	}
	if d.EndsUncertain {
		return append(lines, "WARNING: equivalent readings give the primary's tables only from "+terminal.Escape(d.CertainFrom)+
			" on. These logs end before that, so a row may be in the wrong one of the twins until the rest is applied.")
	}
	if d.Equivalent > 0 {
		lines = append(lines, "Whichever of those was true, the tables are the primary's from "+terminal.Escape(d.CertainFrom)+" on.")
	}
	return lines
}
