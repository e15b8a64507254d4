package schema

import (
	"context"
	"slices"
	"time"

	"binlogmend/internal/evidence/proof"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
)

// subject is what a snapshot shows: a table, or with no name the stored programs and the server's settings.
type subject binlog.TableName

var programs subject

// snapshot is a subject as it was while the binlog grew from one position to another.
type snapshot struct {
	table    *proof.Table
	server   serverWide
	from, to binlog.Position
	taken    time.Time
}

// refusal is the primary's answer where there is no snapshot.
type refusal struct {
	err   error
	after binlog.Position // a statement past this may have come after the cure; zero if no DDL can cure it
	taken time.Time
}

const (
	maxSubjects  = 4096
	maxSnapshots = 16 // of each

	refusalAge  = 2 * time.Second  // then the primary is asked again, since a GRANT may have come
	renewalTime = 2 * time.Second  // for snapshots that can be done without
	renewalRest = 30 * time.Second // after those could not be taken
)

// snapshotsAround gives a subject's last snapshot from before a position, and its first from after. Either may be nil.
func (h *history) snapshotsAround(of subject, at binlog.Position) (before, after *snapshot) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.snapshots[of] {
		if s.from.Compare(at) > 0 {
			return before, s
		}
		before = s
	}
	return before, nil
}

func (h *history) addSnapshots(taken map[subject]*snapshot, c clock) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.snapshots)+len(taken) > maxSubjects {
		clear(h.snapshots)
	}
	for of, s := range taken {
		list := slices.DeleteFunc(h.snapshots[of], func(old *snapshot) bool { return old.from.Compare(s.from) >= 0 })
		h.snapshots[of] = append(slices.Delete(list, 0, max(0, len(list)+1-maxSnapshots)), s)
	}
	h.clock = c
}

func (h *history) dropSnapshotsPast(end binlog.Position) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for of, list := range h.snapshots {
		h.snapshots[of] = slices.DeleteFunc(list, func(s *snapshot) bool { return s.to.Compare(end) > 0 })
	}
}

func (h *history) noteFailure() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failed = time.Now()
}

func (h *history) failedLately() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Since(h.failed) < renewalRest
}

// missing gives the subjects that need a new snapshot, and whether the statement can do without.
//
// One from an earlier file is renewed, so that DDL which was kept out of the binlog does not go unseen for ever.
func (q *inquiry) missing(ctx context.Context) (subjects []subject, optional bool, err error) {
	optional = true
	for _, of := range q.subjects() {
		_, after := q.history.snapshotsAround(of, q.at)
		if after != nil || q.refusal(of) != nil {
			continue
		}
		before, err := q.stillHolding(ctx, of)
		if err != nil {
			return nil, false, err
		}
		if before == nil || before.from.File != q.at.File {
			subjects, optional = append(subjects, of), optional && before != nil
		}
	}
	return subjects, optional, nil
}

// refusal gives the primary's recent refusal to show a subject, or nil.
func (q *inquiry) refusal(of subject) error {
	r := q.reader.refused[of]
	if r.err != nil && time.Since(r.taken) < refusalAge && (r.after.File == "" || r.after.Compare(q.at) > 0) {
		return r.err
	}
	delete(q.reader.refused, of)
	return nil
}

// takeMissing asks the primary for what the catalog lacks. Readers that lack the same ask once.
func (q *inquiry) takeMissing(ctx context.Context) error {
	subjects, optional, err := q.missing(ctx)
	if err != nil || len(subjects) == 0 {
		return err
	}
	if !optional {
		return q.takeInTurn(ctx)
	}
	if q.history.failedLately() {
		return nil
	}
	renewal, cancel := context.WithTimeout(ctx, renewalTime)
	defer cancel()
	if q.takeInTurn(renewal) != nil {
		q.history.noteFailure()
	}
	return ctx.Err()
}

func (q *inquiry) takeInTurn(ctx context.Context) error {
	defer stop.Waiting(ctx, stop.ForSchema, "asking the primary for the keys and triggers of the statement at "+q.at.String())()
	if err := q.catalog.asking.take(ctx); err != nil {
		return err
	}
	defer q.catalog.asking.release()
	subjects, _, err := q.missing(ctx)
	if err != nil || len(subjects) == 0 {
		return err
	}
	err = q.take(ctx, subjects)
	if !isUnavailable(err) {
		return err
	}
	for _, of := range subjects {
		q.reader.refused[of] = refusal{err: err, taken: time.Now()}
	}
	return nil
}

func (q *inquiry) take(ctx context.Context, subjects []subject) error {
	v, err := fetchSnapshots(ctx, q.catalog.primary, subjects)
	if err != nil {
		return err
	}
	// Positions mean something only within one history.
	dump, err := q.openFile(ctx, binlog.Position{File: v.to.File, Offset: binlog.FirstOffset})
	if err != nil {
		return err
	}
	dump.Close()
	if v.from.Compare(q.at) <= 0 {
		return unavailablef("the primary's binlog ends at %s, before the statement", v.from)
	}
	for of, err := range v.refused {
		q.reader.refused[of] = refusal{err: err, after: v.from, taken: time.Now()}
	}
	q.history.addSnapshots(v.taken, v.clock)
	return nil
}
