// Package witness settles twins by what two servers hold. A replica that stands
// before the first doubt has the tables before it, the primary has them after it,
// and the binlog lists every change in between. A reading is possible only if it
// leads from the one to the other.
//
// This package takes the steps in order. Of those below it, ask talks to the
// servers, and history, stored, trial and fit do no I/O.
package witness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/evidence/witness/ask"
	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/evidence/witness/stored"
	"binlogmend/internal/evidence/witness/trial"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
)

// Log is the primary's binlog.
type Log interface {
	// Extend adds whole transactions to a stretch until it reaches a position. If
	// it fails, the stretch has as many as its To says.
	Extend(ctx context.Context, stretch *history.Stretch, to binlog.Position) error
	// Skim is Extend for the statements that were logged as text alone.
	Skim(ctx context.Context, stretch *history.Stretch, to binlog.Position) error
}

// Witnesses are a primary and one of its replicas, for one goroutine at a time.
type Witnesses struct {
	Primary, Replica *ask.Server
	Log              Log
	Name             string // of the replica, for the record
}

// Close ends the connections that are kept between uses.
func (w *Witnesses) Close() {
	w.Primary.Close()
	w.Replica.Close()
}

// Findings are what the witnesses have shown of one stretch.
type Findings struct {
	From, To binlog.Position
	// Verdicts has each statement in doubt up to the goal, and those after it that are settled.
	Verdicts  []trial.Verdict
	Drift     []trial.Drift
	Decisions []reading.Decision // for the caller to record, all or none
	Stops     []*stop.Error      // that are not for twins
	// Unsure is set if Drift may be rows that the primary has yet to log, or has logged and yet to show.
	Unsure bool
	// Paused is set if the replica's SQL thread is stopped.
	Paused bool
}

// Left gives the verdicts of the statements that are not settled.
func (f *Findings) Left() []trial.Verdict {
	var left []trial.Verdict
	for _, v := range f.Verdicts {
		if v.Obstacle != nil {
			left = append(left, v)
		}
	}
	return left
}

const (
	looks    = 6  // at the primary, while its writes may be why a statement is left
	restarts = 12 // after the replica has moved, or the log has brought news of the tables
)

var (
	errMoved = errors.New("the replica kept moving while it was read: STOP SLAVE SQL_THREAD there, and try again")
	errNews  = errors.New("the twins kept being altered while they were read: try again when that is over")
)

// Settle weighs the statements from the replica's position to the primary's end. It makes sure of those up
// to a stop, which the replica may still be on its way to, or with none of all that are logged by now.
// An error that is a *history.Obstacle will not pass by itself.
func (w *Witnesses) Settle(ctx context.Context, upTo *stop.Error) (*Findings, error) {
	q := &inquiry{Witnesses: w}
	if upTo != nil {
		q.goal, q.awaited, q.tracked = binlog.Position{File: upTo.At.File, Offset: upTo.At.Offset + 1}, upTo.Transaction, upTo.Tables
	}
	for restarted := 0; ; {
		findings, err := q.look(ctx)
		if err != nil || len(findings.Left()) > 0 {
			w.Close() // which ends a snapshot, and lets a new GRANT count
		}
		switch {
		case (errors.Is(err, errMoved) || errors.Is(err, errNews)) && restarted < restarts:
			restarted++
		case err == nil && q.looked+1 < looks && q.mayChange(findings):
			q.looked++
			ask.Pause(ctx, time.Duration(q.looked)*100*time.Millisecond)
		default:
			return findings, err
		}
	}
}

// InDoubt judges the transaction of a stop again, and reports whether its statement is still open.
func InDoubt(ctx context.Context, log Log, cause *stop.Error) (bool, error) {
	s := history.New(cause.Transaction, nil)
	err := log.Extend(ctx, s, binlog.Position{File: cause.At.File, Offset: cause.At.Offset + 1})
	return slices.ContainsFunc(s.Doubts, func(d *history.Doubt) bool { return d.Causes(cause) }), err
}

// inquiry is one call of Settle.
type inquiry struct {
	*Witnesses
	goal    binlog.Position // the statements before it matter
	awaited binlog.Position // where the replica will come to rest, if that is known
	tracked []binlog.TableName
	kin     []binlog.TableName // the MERGE tables and parts that share rows with a twin
	looked  int

	status  *ask.Status
	rests   bool // the replica, wherever that is
	stretch *history.Stretch
	trial   *trial.Trial
	asked   time.Time // for the stretch's end
	merges  map[binlog.TableName][]binlog.TableName
	hidden  map[binlog.TableName]*history.Obstacle // why the parts of a table, if any, are not known
	writes  int                                    // how many names of text writes have been followed
	exact   bool                                   // the primary was read at a position that is beyond doubt
	tooLong error                                  // why it could not be read at all
}

// mayChange reports whether another look could settle more. Nothing may fit a snapshot that
// lacks a transaction, nor MyISAM rows that an open transaction has written and not yet logged.
func (q *inquiry) mayChange(f *Findings) bool {
	return slices.ContainsFunc(f.Left(), func(v trial.Verdict) bool {
		return v.Obstacle.Cause == history.Busy || v.Obstacle.Cause == history.Drift && !q.exact
	})
}

func (q *inquiry) look(ctx context.Context) (*Findings, error) {
	if err := q.readLog(ctx); err != nil {
		return nil, err
	}
	if len(q.stretch.Doubts) == 0 {
		return &Findings{From: q.stretch.From, To: q.stretch.To, Stops: q.stretch.Stops, Paused: !q.status.Applying}, nil
	}
	for _, step := range []func(context.Context) error{q.checkRest, q.describe, q.askPrimary, q.askReplica} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	result, err := q.trial.Decide(ctx, func() ([]stored.Parent, error) { return q.Replica.Parents(ctx) })
	if err != nil {
		return nil, err
	}
	f := &Findings{From: q.stretch.From, To: q.stretch.To, Drift: result.Drift, Stops: q.stretch.Stops, Unsure: !q.exact, Paused: !q.status.Applying}
	f.Decisions = result.Decisions(fmt.Sprintf("the rows of %s at %s, and the primary's at %s", q.Name, f.From, f.To))
	f.Verdicts = slices.DeleteFunc(result.Verdicts, func(v trial.Verdict) bool { return v.Obstacle != nil && v.At.Compare(q.goal) >= 0 })
	q.explainBusy(f)
	return f, nil
}

// readLog reads from where the replica rests to the primary's end.
func (q *inquiry) readLog(ctx context.Context) error {
	if err := errors.Join(q.Primary.Open(ctx), q.Replica.Open(ctx)); err != nil {
		return err
	}
	if err := q.awaitRest(ctx); err != nil {
		return err
	}
	end, err := q.Primary.End(ctx)
	if err != nil {
		return err
	}
	q.asked = time.Now()
	if err := q.Kinship(q.status, end); err != nil {
		return err
	}
	if q.goal.File == "" {
		q.goal = end
	}
	for {
		if q.stretch == nil || q.stretch.From != q.status.Executed || !q.stretch.Whole() {
			q.stretch = history.New(q.status.Executed, q.tracked)
		}
		q.trial = nil
		if err := q.extend(ctx, end); err != nil {
			return err
		}
		q.trial = trial.New(q.stretch, q.Primary.FoldCase, q.kin...)
		q.tracked = q.stretch.Tracked()
		if q.stretch.Whole() {
			return nil
		}
	}
}

func (q *inquiry) extend(ctx context.Context, to binlog.Position) error {
	err := q.Log.Extend(ctx, q.stretch, to)
	if cause, stopped := stop.As(err); stopped {
		return history.Because(history.Gap, "the primary's binlog cannot be read on from %s, so the replica may be another primary's, or its files purged: %v",
			q.stretch.To, cause)
	}
	return err
}
