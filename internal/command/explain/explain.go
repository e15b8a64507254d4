// Package explain tells an operator why replicas stop at a position, and how to get them going again.
//
// It is the one place that prints row values. The verdict is the proxy's own;
// this package only shows it, and lists what is left without choosing.
package explain

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"path"

	"binlogmend/config"
	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
	"binlogmend/internal/setup"
	"binlogmend/internal/stop"
	"binlogmend/internal/stream"
	"binlogmend/internal/stream/detour"
	"binlogmend/rewrite"
)

// Options say what to read and to print.
type Options struct {
	Files   []string // binlogs or relay logs to read instead of the primary, which may then be gone
	All     bool     // every row and every value in full
	Pattern int      // if not 0, only the rules that apply the pattern with this number to the one statement
}

// Run explains the statement at a position, which may be anywhere in its transaction.
func Run(ctx context.Context, w io.Writer, cfg *config.Config, at binlog.Position, options Options) error {
	s := setup.Open(cfg)
	defer s.Close()
	at.File = path.Base(at.File)
	if name, ok := detour.Parse(at.File); ok {
		return fmt.Errorf("%s lies in a detour, which starts at %s: give the position that the stop names, "+
			"or the replica's Relay_Master_Log_File and Exec_Master_Log_Pos", at, name.Start)
	}
	r := &report{page: page{bufio.NewWriter(w)}, config: cfg, options: options, log: s.Log, storage: s.Judge.Storage, ask: showColumns(s.Primary)}
	judge := s.Judge
	var err error
	if len(options.Files) == 0 {
		r.tx, err = fetch(ctx, s.Log, judge, at)
		err = unread(at, err)
	} else {
		if cfg.Primary.Address == "" || !answers(ctx, s.Primary) {
			judge.Evidence, r.ask, r.log = nil, nil, nil
		}
		r.tx, err = fetchFiles(ctx, options.Files, judge, at)
	}
	if err != nil {
		return err
	}
	defer r.tx.close()
	return r.run(ctx)
}

func answers(ctx context.Context, primary *primary.Server) bool {
	_, err := primary.Facts(ctx)
	return err == nil
}

// unread adds what to do about a position whose transaction cannot be fetched.
func unread(at binlog.Position, err error) error {
	if cause, stopped := stop.As(err); stopped && cause.Reason != stop.Primary {
		return fmt.Errorf("cannot read up to %s, and no rule helps with that: %w", at, err)
	} else if stopped {
		return fmt.Errorf("the primary cannot send %s: %w; see if SHOW BINARY LOGS lists that file", at, err)
	}
	return err
}

// report is an explanation being written.
type report struct {
	page
	tx       *transaction
	config   *config.Config
	options  Options
	log      primary.Log // nil if there is no primary to ask
	storage  *stream.Storage
	ask      describer
	describe func(reading.Table) description

	finding   *rewrite.Finding // of the statement; empty if it is sound
	statement *statement       // nil if the transaction has no rows
	events    iter.Seq[*readEvent]
	survey    *survey
}

func (r *report) run(ctx context.Context) error {
	described := map[binlog.TableName]description{}
	r.describe = func(table reading.Table) description {
		d, known := described[table.Name]
		if !known || !d.describes(table) {
			d = describe(ctx, r.ask, table)
			described[table.Name] = d
		}
		return d
	}
	r.focus()
	var err error
	if r.options.Pattern != 0 {
		err = r.spellOut(r.options.Pattern)
	} else {
		r.write(ctx)
	}
	return errors.Join(err, r.tx.err, r.w.Flush(), ctx.Err())
}

// focus picks the statement: one that stops replicas if there is any, and else the one at the position or the next.
func (r *report) focus() {
	t := r.tx
	r.finding = t.firstRefused
	if t.here != nil && t.here.Refusal != nil {
		r.finding = t.here
	}
	target := t.at.Offset
	if r.finding != nil {
		target = r.finding.Refusal.At.Offset
	} else if target <= t.unit.Start && t.next != nil {
		target = t.next.At.Offset
	}
	for e := range t.rowsEvents() {
		r.statement = e.statement
		if e.end > target {
			break
		}
	}
	if r.finding == nil {
		r.finding = new(rewrite.Finding)
		for _, f := range []*rewrite.Finding{t.here, t.next} {
			if f != nil && r.statement != nil && f.At.Offset == r.statement.start && !t.unit.Verdict().Skip {
				r.finding = f
			}
		}
	}
	if r.statement != nil {
		r.events = t.statementEvents(r.statement, r.finding)
		r.survey = surveyOf(r.statement, r.events)
	}
}

func (r *report) write(ctx context.Context) {
	r.writeVerdict()
	refusal := r.finding.Refusal
	if refusal != nil {
		r.writeSettling()
	}
	if r.showsStatement() {
		r.writeTables()
		r.writeEvidence()
		rows := r.writeRows()
		if refusal != nil {
			r.writeLookups(ctx, rows)
			r.writeRules(rows)
			r.writePatterns()
		}
	}
	if refusal != nil || r.tx.unit.Verdict().Skip {
		r.writeSkip()
	}
	r.writeCure()
}

func (r *report) showsStatement() bool {
	refusal := r.finding.Refusal
	return r.statement != nil && !r.tx.unit.Verdict().Skip && (refusal == nil || refusal.Reason != rewrite.Corrupt)
}
