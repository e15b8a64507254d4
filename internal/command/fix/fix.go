// Package fix writes repaired copies of binlogs and relay logs, for mysqlbinlog to replay.
//
// Either every file appears, whole, or none does.
package fix

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"binlogmend/internal/command/scan"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream"
	"binlogmend/internal/stream/logfile"
	"binlogmend/internal/terminal"
	"binlogmend/rewrite"
)

// Result is what was written.
type Result struct {
	Files     []string `json:"files"` // all of them; see Replay for those that belong together
	Positions string   `json:"positions"`

	// Replay is the files for one run of mysqlbinlog: in order, with nothing twice, and up to the first hole.
	Replay []string `json:"replay"`
	// StopPosition, unless 0, is where that hole lies in the last of them.
	StopPosition uint64 `json:"stop_position,omitempty"`
	// SkipGTIDs is set if the replay needs that option of MySQL's newer mysqlbinlog: the logs are from before GTIDs, and so may be their target.
	SkipGTIDs bool `json:"skip_gtids,omitempty"`
	// LargestTransaction is in bytes. mysqlbinlog makes one packet of each statement, a third longer than its events.
	LargestTransaction uint64 `json:"largest_transaction"`
	// Warnings say why Replay is not all that was written.
	Warnings []string `json:"warnings"`

	Transactions uint64 `json:"transactions"`
	Repaired     uint64 `json:"repaired"`             // statements
	Split        uint64 `json:"split"`                // of those
	BySchema     uint64 `json:"by_schema"`            // of those
	ByRule       uint64 `json:"by_rule"`              // of those
	ByWitness    uint64 `json:"by_witness,omitempty"` // of those
	Closed       uint64 `json:"closed"`               // statements that were given the end flag that they lacked

	Decisions scan.Decided `json:"decisions,omitzero"`

	Skipped    []string       `json:"skipped"`     // the primary's positions of the transactions that rules left out
	StrayRules []int          `json:"stray_rules"` // the lines of rules that point at no event that they could apply to
	Notes      []logfile.Note `json:"notes"`
	// Next is where the primary's log goes on, if the last file is a relay log that says so and there are no Warnings.
	Next string `json:"next,omitempty"`
}

// Stop is a transaction that cannot be repaired with certainty.
type Stop struct {
	Refusal *rewrite.Refusal
	Place   logfile.Place // of the event, on disk
}

func (s *Stop) Error() string { return terminal.Escape(s.Refusal.Error()) }

// Run repairs files into the folder dir. It sets the Batch, Finding and Note of options itself.
// After an error, which may be a *Stop or a *logfile.Error, dir is as it was.
func Run(ctx context.Context, files []logfile.File, dir string, options logfile.Options) (*Result, error) {
	if err := oneSeriesToAFolder(files); err != nil {
		return nil, err
	}
	stage, err := newStage(dir, files)
	if err != nil {
		return nil, err
	}
	defer stage.discard()
	f := &fixer{stage: stage, inputs: files, result: Result{Skipped: []string{}, StrayRules: []int{}}}
	if err := f.positions.open(stage, slices.ContainsFunc(files, logfile.File.IsRelayLog)); err != nil {
		return nil, err
	}
	options.Batch, options.Finding, options.Note = f.batch, f.count, f.note
	summary, err := logfile.Read(ctx, files, options)
	if err != nil {
		return nil, withSchemaNote(err, summary.Notes)
	}
	if err := f.finish(summary); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	paths, err := stage.publish()
	if err != nil {
		return nil, err
	}
	f.result.Files, f.result.Positions = paths[:len(files)], paths[len(files)]
	f.planReplay(summary)
	f.result.Decisions.End(summary.Next)
	return &f.result, nil
}

// withSchemaNote adds to a stop why the schema did not help.
func withSchemaNote(err error, notes []logfile.Note) error {
	i := slices.IndexFunc(notes, func(n logfile.Note) bool { return n.Kind == logfile.NoSchema })
	if _, stop := errors.AsType[*Stop](err); stop && i >= 0 {
		return fmt.Errorf("%w\n%s", err, notes[i])
	}
	return err
}

// fixer is the state of one Run.
type fixer struct {
	stage     *stage
	inputs    []logfile.File
	next      int    // the first of the inputs that has no output yet
	path      string // of the input whose output is open
	out       output
	end       uint64 // in a binlog, the offset at which the last unit ended
	positions positions
	hole      *hole // the first
	result    Result
}

func (f *fixer) count(finding *rewrite.Finding, _ logfile.Place) {
	if len(finding.Bad) == 0 {
		return
	}
	f.result.Repaired++
	if finding.Split {
		f.result.Split++
	}
	switch finding.Basis {
	case rewrite.BySchema:
		f.result.BySchema++
	case rewrite.ByRule:
		f.result.ByRule++
	case rewrite.ByWitness:
		f.result.ByWitness++
	}
	f.result.Decisions.Add(finding.Decision)
}

func (f *fixer) batch(b *logfile.Batch) error {
	for i := range b.Units {
		if err := f.unit(b, &b.Units[i]); err != nil {
			return err
		}
	}
	return errors.Join(f.out.err, f.positions.err)
}

// unit writes a transaction to the output of the file in which it starts.
func (f *fixer) unit(b *logfile.Batch, u *stream.Unit) error {
	verdict := u.Verdict()
	if len(verdict.Refusals) > 0 {
		return refused(b, verdict.Refusals[0])
	}
	place := b.Locate(u.Start)
	if place.Path != f.path {
		if err := f.advance(place.Path, b.Format); err != nil {
			return err
		}
		f.out.relay = b.Relay
	}
	if u.Kind == stream.FileStart {
		f.out.format = b.Format
	} else if f.out.format != b.Format {
		f.out.describe(b.Format)
	}
	f.passHole(place)
	primary := binlog.Position{File: b.File, Offset: u.Start}
	f.positions.add(f.out.label, place.Offset, f.out.offset, primary)
	f.end = place.Offset + u.End - u.Start
	for _, rule := range verdict.Stray {
		f.result.StrayRules = append(f.result.StrayRules, rule.Line)
	}
	if verdict.Skip {
		f.result.Skipped = append(f.result.Skipped, primary.String())
		return nil
	}
	if u.Kind == stream.Transaction {
		f.result.Transactions++
	}
	events := b.Repaired(u)
	f.result.LargestTransaction = max(f.result.LargestTransaction, events.Size())
	err := f.out.copy(events)
	if u.Unfinished && b.Relay {
		f.out.rollBack(u)
	}
	return err
}

func refused(b *logfile.Batch, refusal *rewrite.Refusal) error {
	if refusal.Reason == rewrite.Corrupt {
		return b.Corrupt(refusal)
	}
	return &Stop{refusal, b.Locate(refusal.At.Offset)}
}

// advance opens the output of an input. Those that it passes hold no transaction.
func (f *fixer) advance(path string, format *binlog.Format) error {
	for f.path != path {
		if err := f.closeFile(format); err != nil {
			return err
		}
		input := f.inputs[f.next]
		if err := f.out.open(f.stage, input); err != nil {
			return err
		}
		f.next++
		f.path, f.end = input.Path, 0
	}
	return nil
}

// closeFile completes the open output. If nothing has given it a format, it takes this one.
func (f *fixer) closeFile(format *binlog.Format) error {
	if f.path == "" {
		return nil
	}
	if f.out.format == nil && format != nil {
		f.out.describe(format)
	}
	if !f.out.relay && f.end != 0 {
		f.positions.add(f.out.label, f.end, f.out.offset, binlog.Position{File: f.out.name, Offset: f.end})
	}
	return f.out.close()
}

func (f *fixer) finish(summary *logfile.Summary) error {
	format := f.out.format
	for _, extent := range summary.Files {
		if extent.Format != nil {
			format = extent.Format
		}
	}
	last := summary.Files[len(summary.Files)-1]
	if err := f.advance(last.Path, format); err != nil {
		return err
	}
	if f.out.format == nil && format != nil {
		f.out.describe(format)
	}
	if last.Relay && summary.Next.File != "" {
		f.positions.add(f.out.label, last.End, f.out.offset, summary.Next)
		f.result.Next = summary.Next.String()
	}
	if err := f.closeFile(format); err != nil {
		return err
	}
	f.result.Closed, f.result.Notes = f.out.closed, append([]logfile.Note{}, summary.Notes...)
	return f.positions.close()
}
