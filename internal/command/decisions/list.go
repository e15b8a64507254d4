package decisions

import (
	"bufio"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"binlogmend/config"
	"binlogmend/internal/evidence/decisions"
	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/terminal"
)

// entry is a decision as it is listed. Its JSON form is a public interface.
type entry struct {
	Position    string       `json:"position"` // of the statement's first Table_map
	Hash        string       `json:"hash"`
	Kind        reading.Kind `json:"kind"`
	Logged      time.Time    `json:"logged"`
	Recorded    time.Time    `json:"recorded"`
	Tables      []share      `json:"tables"` // all of the statement's, with the rows that the decision gives them
	Proof       string       `json:"proof"`
	CertainFrom string       `json:"certain_from,omitzero"`
	Events      []event      `json:"events"`
}

type share struct {
	Table string `json:"table"`
	Rows  int    `json:"rows"`
}

type event struct {
	Offset uint64  `json:"offset"`
	Runs   []share `json:"runs"` // its rows in order
}

func entryOf(d *reading.Decision, withEvents bool) entry {
	e := entry{
		Position: d.At.String(), Hash: hex.EncodeToString(d.Hash[:]), Kind: d.Kind, Proof: d.Proof,
		Logged: time.Unix(int64(d.Timestamp), 0).UTC(), Recorded: d.Recorded.UTC(),
	}
	if d.CertainFrom.File != "" {
		e.CertainFrom = d.CertainFrom.String()
	}
	for _, table := range d.Tables {
		e.Tables = append(e.Tables, share{Table: config.Table(table).String()})
	}
	for distance, choice := range d.Choices.Events() {
		var runs []share
		for run := range choice.Runs() {
			e.Tables[run.Table].Rows += run.Rows
			runs = append(runs, share{e.Tables[run.Table].Table, run.Rows})
		}
		if withEvents {
			e.Events = append(e.Events, event{d.At.Offset + distance, runs})
		}
	}
	return e
}

// List prints the decisions that a filter picks, for a person.
func List(ctx context.Context, w io.Writer, store *decisions.Store, filter decisions.Filter) error {
	out, counts := bufio.NewWriter(w), map[reading.Kind]int64{}
	for d, err := range store.List(ctx, filter) {
		if err == nil {
			counts[d.Kind]++
			err = writeEntry(out, entryOf(d, false))
		}
		if err != nil {
			return errors.Join(err, out.Flush())
		}
	}
	fmt.Fprintf(out, "Listed %s from %s.\n", summary(counts), terminal.Escape(store.Path()))
	return out.Flush()
}

func writeEntry(w io.Writer, e entry) error {
	var rows []string
	for _, s := range e.Tables {
		rows = append(rows, s.Table+" "+humanize.Comma(int64(s.Rows)))
	}
	lines := []string{
		fmt.Sprintf("%s  %s  logged %s UTC, recorded %s UTC", e.Position, e.Kind, e.Logged.Format(time.DateTime), e.Recorded.Format(time.DateTime)),
		"  rows:   " + strings.Join(rows, ", "),
		"  proof:  " + e.Proof,
	}
	if e.CertainFrom != "" {
		lines = append(lines, "  One of several readings with the same end: the tables are certain from "+e.CertainFrom+".")
	}
	for i := range lines {
		lines[i] = terminal.Escape(lines[i])
	}
	_, err := io.WriteString(w, strings.Join(lines, "\n")+"\n\n")
	return err
}

// ListJSON prints them as one JSON object, with a decision to a line, and holds only one at a time.
func ListJSON(ctx context.Context, w io.Writer, store *decisions.Store, filter decisions.Filter) error {
	out, counts := bufio.NewWriter(w), map[reading.Kind]int64{}
	for _, kind := range reading.Kinds {
		counts[kind] = 0
	}
	fmt.Fprint(out, `{"decisions": [`)
	separator := "\n"
	for d, err := range store.List(ctx, filter) {
		if err == nil {
			counts[d.Kind]++
			err = writeJSON(out, separator, entryOf(d, true), "")
		}
		if err != nil {
			return err
		}
		separator = ",\n"
	}
	return errors.Join(writeJSON(out, "\n], \"counts\": ", counts, "}\n"), out.Flush())
}

func writeJSON[T entry | map[reading.Kind]int64](w io.Writer, before string, value T, after string) error {
	text, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s%s", before, text, after)
	}
	return err
}
