package monitor

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// WriteTable writes the status for a person.
func (s Status) WriteTable(w io.Writer) error {
	var text strings.Builder
	t := table{tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)}
	t.primary(s.Primary)
	t.totals(s.Totals)
	t.storage(s)
	t.replicas(s.Replicas)
	t.stops(s.Stops)
	t.badTables(s.BadTables)
	t.verdict(s.Verdict())
	_ = t.Flush()
	_, err := io.WriteString(w, text.String())
	return err
}

type table struct{ *tabwriter.Writer }

func (t table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = cmp.Or(printable(cell), "-")
	}
	_, _ = io.WriteString(t, strings.Join(cells, "\t")+"\n") // into memory
}

func (t table) verdict(f Finding) {
	t.row()
	t.row(f.Sentence)
	if f.Command != "" {
		t.row("    " + f.Command)
	}
	if f.Advice != "" {
		t.row(f.Advice)
	}
}

func (t table) primary(p Primary) {
	switch {
	case !p.Reachable:
		t.row("Primary", p.Address+" does NOT answer: "+cmp.Or(p.Error, "not reached yet"))
	case p.Position == "":
		t.row("Primary", p.Address+", version "+p.Version)
	default:
		t.row("Primary", p.Address+", version "+p.Version+", at "+p.Position)
	}
}

func (t table) totals(all Totals) {
	var repairs, stops []string
	for _, r := range all.Repairs {
		if r.Count > 0 {
			repairs = append(repairs, fmt.Sprintf("%d %s (evidence: %s)", r.Count, r.Kind, r.Evidence))
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(all.Stops)) {
		if all.Stops[reason] > 0 {
			stops = append(stops, fmt.Sprintf("%d %s", all.Stops[reason], reason))
		}
	}
	t.row("Traffic", humanize.IBytes(all.BytesIn)+" in, "+humanize.IBytes(all.BytesOut)+" out")
	t.row("Repairs", cmp.Or(strings.Join(repairs, ", "), "none"))
	t.row("Stops", cmp.Or(strings.Join(stops, ", "), "none"))
	if all.FailedHeals > 0 {
		t.row("Heals", fmt.Sprintf("%d, and %d failed", all.Heals, all.FailedHeals))
	} else if all.Heals > 0 {
		t.row("Heals", strconv.FormatUint(all.Heals, 10))
	}
	if all.RefusedLogins > 0 {
		t.row("Refused logins", strconv.FormatUint(all.RefusedLogins, 10))
	}
}

func (t table) storage(s Status) {
	if s.Decisions != nil {
		var kinds []string
		for _, kind := range slices.Sorted(maps.Keys(s.Decisions)) {
			kinds = append(kinds, fmt.Sprintf("%d %s", s.Decisions[kind], kind))
		}
		t.row("Decisions", strings.Join(kinds, ", "))
	}
	if w := s.Witness; w != nil {
		t.row("Witness", fmt.Sprintf("%s, %d rounds, %d failed", w.Address, w.Rounds, w.Failures))
		t.noteIf(w.WaitingSeconds >= 1, fmt.Sprintf("the stream has been held for it for %.0f s", w.WaitingSeconds))
		t.noteIf(w.Paused, "its SQL thread is stopped")
		t.noteIf(w.LastError != "", "last error: "+w.LastError)
	}
	if a := s.Archive; a != nil {
		span := "empty"
		if a.From != "" {
			span = a.From + " to " + a.To
		}
		t.row("Archive", fmt.Sprintf("%s, %s of %s, %s behind the primary", span,
			humanize.IBytes(uint64(a.Bytes)), humanize.IBytes(uint64(a.MaxBytes)), humanize.IBytes(uint64(a.BehindBytes))))
		t.noteIf(a.Error != "", "FAULT: "+a.Error)
		t.noteIf(a.GapBefore != "", "GAP before "+a.GapBefore+": no recovery can cross it")
		t.noteIf(len(a.SetAside) > 0, "other histories, set aside: "+strings.Join(a.SetAside, ", "))
	}
}

// noteIf adds a line to the row above.
func (t table) noteIf(due bool, note string) {
	if due {
		t.row(" ", note)
	}
}

// stops shows the latest few.
func (t table) stops(stops []Stop) {
	const shown = 5
	if len(stops) == 0 {
		return
	}
	t.row()
	t.row("LATEST STOPS", "REPLICA", "CODE", "REASON", "POSITION", "TABLES")
	for _, s := range stops[max(len(stops)-shown, 0):] {
		t.row(s.Time.Local().Format(time.DateTime), strconv.FormatUint(uint64(s.ServerID), 10), s.Code, s.Reason, s.Position, strings.Join(s.Tables, ", "))
	}
}

func (t table) replicas(replicas []Replica) {
	t.row()
	if len(replicas) == 0 {
		t.row("No replica is connected.")
		return
	}
	t.row("REPLICA", "USER", "ADDRESS", "STATE", "POSITION", "LAG", "SENT", "SINCE")
	var notes []string
	for _, r := range replicas {
		id := strconv.FormatUint(uint64(r.ServerID), 10)
		lag := time.Duration(r.LagSeconds * float64(time.Second)).Round(time.Second)
		t.row(id, r.User, r.Address, string(r.State), r.Position, lag.String(), humanize.IBytes(r.BytesSent), r.Since.Local().Format(time.DateTime))
		if r.Detour != "" {
			notes = append(notes, "Replica "+id+" is in the detour "+r.Detour)
		}
		if r.LastError != "" {
			notes = append(notes, "Replica "+id+", last error: "+r.LastError)
		}
		if r.Next != "" {
			notes = append(notes, "Replica "+id+", next step for "+r.StopCode+": "+r.Next)
		}
		if r.Waiting != "" {
			notes = append(notes, "Replica "+id+" is sent nothing ("+r.Waiting+"): "+r.Cause)
		}
	}
	if len(notes) > 0 {
		t.row()
	}
	for _, note := range notes {
		t.row(note)
	}
}

func (t table) badTables(tables []BadTable) {
	if len(tables) == 0 {
		return
	}
	t.row()
	t.row("TABLE WITH A BAD ID", "ID", "LAST SEEN", "CURE ON THE PRIMARY")
	for _, bad := range tables {
		t.row(bad.Table, strconv.FormatUint(bad.ID, 10), bad.Position, bad.Cure)
	}
}

// printable makes a replica's text safe for a label and for a terminal: valid UTF-8, with no control characters.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, s)
}
