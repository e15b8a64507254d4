package witness

import (
	"context"
	"time"

	"binlogmend/internal/evidence/witness/ask"
	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
)

// A replica that has not moved for restTime is taken to be at rest. That is checked again after it has been read.
const restTime, pollTime = 500 * time.Millisecond, 10 * time.Millisecond

// awaitRest waits while the replica is on its way to the awaited position.
func (q *inquiry) awaitRest(ctx context.Context) error {
	defer stop.Waiting(ctx, stop.ForWitness, "it is applying what came before")()
	var last binlog.Position
	began, moved := time.Now(), time.Now()
	for {
		status, err := q.Replica.Status(ctx)
		if err != nil {
			return err
		}
		q.status = status
		if status.Executed != last {
			last, moved = status.Executed, time.Now()
		}
		q.rests = !status.Applying || time.Since(moved) >= restTime
		if q.rests || status.Executed.Compare(q.awaited) >= 0 {
			return nil
		}
		if !ask.Pause(ctx, min(pollTime+time.Since(began)/20, restTime/4)) {
			return ctx.Err()
		}
	}
}

// Kinship looks for signs that the replica's position is in some other server's binlog.
func (w *Witnesses) Kinship(status *ask.Status, end binlog.Position) error {
	at := status.Executed
	switch {
	case w.Replica.ID == w.Primary.ID:
		return history.Because(history.Stranger, "the replica has the primary's own server_id, %s", w.Primary.ID)
	case status.PrimaryID != "" && status.PrimaryID != w.Primary.ID:
		return history.Because(history.Stranger, "the replica follows another primary: one with server_id %s, where the config's has %s", status.PrimaryID, w.Primary.ID)
	case !at.SameSeries(end) || at.Compare(end) > 0:
		return history.Because(history.Stranger, "the replica follows another primary: it stands at %s, and the binlog of the config's ends at %s", at, end)
	}
	return nil
}

// checkRest sends the inquiry back to wait if the replica is still applying what comes before the first doubt.
func (q *inquiry) checkRest(context.Context) error {
	first := q.stretch.Doubts[0]
	start := binlog.Position{File: first.At.File, Offset: first.Transaction.Start}
	if q.rests || !q.mattersBefore(start) {
		return nil
	}
	q.awaited = start
	return errMoved
}

// mattersBefore reports whether the twins may change between the stretch's start and a position.
func (q *inquiry) mattersBefore(at binlog.Position) bool {
	s := q.stretch
	return at != s.From && (at.Compare(s.From) < 0 || s.Revision > 0 || len(s.Events) > 0 && s.Events[0].At.Compare(at) < 0)
}

func (q *inquiry) askReplica(ctx context.Context) error {
	defer stop.Waiting(ctx, stop.ForWitness, "its rows are being read")()
	if err := q.Replica.Open(ctx); err != nil {
		return err
	}
	for _, question := range q.trial.Before() {
		if err := q.Replica.Count(ctx, question); err != nil {
			return err
		}
	}
	status, err := q.Replica.Status(ctx)
	if err == nil && q.mattersBefore(status.Executed) {
		return errMoved
	}
	return err
}
