package schema

import (
	"context"
	"time"

	"binlogmend/internal/evidence/proof"
	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// allowForOvertaking weakens a schema, or voids it, for the DDL that is earlier in the log
// but perhaps not in time. A transaction is logged at its commit, and before MySQL 5.5
// another connection's DDL does not wait for that.
func (q *inquiry) allowForOvertaking(ctx context.Context, schema *proof.Schema) error {
	began := earliestStart(q.statement)
	since, err := q.openSince(ctx, began)
	if err != nil {
		return err
	}
	overtaking := func(topics ...topic) *ddl {
		if d := q.history.last(since, q.at, topics...); d != nil && d.ended >= began {
			return d
		}
		return nil
	}
	for _, t := range q.statement.Tables {
		d := overtaking(append(changing(t.Name), about(triggerPutOn, t.Name), inDatabaseOf(triggerLost, t.Name))...)
		if d != nil {
			return unavailablef("DDL at %s, from another connection, may have changed %s or its triggers while the transaction was open%s", d.at, t.Name, whyUnsure(began))
		}
	}
	if overtaking(topic{kind: routineLost}) != nil {
		schema.Routines = proof.UnknownRoutines()
	}
	return nil
}

// earliestStart is when a statement began, or 0 if that is not known. Its timestamp is its session's, which
// SET TIMESTAMP may have put anywhere. One in the past only makes more DDL look as if it overtook the
// statement. One in the future shows against the server's own clock, which the BEGIN holds as of the commit.
func earliestStart(s *reading.Statement) uint32 {
	switch {
	case s.BeginTimestamp == 0:
		return s.Timestamp
	case s.BeginSeconds < -1, s.Timestamp > s.BeginTimestamp:
		return 0
	case s.BeginSeconds == -1: // the commit is timed by a coarser clock, which is a moment late to start each second
		return s.Timestamp - 1
	}
	return s.Timestamp
}

func whyUnsure(began uint32) string {
	if began == 0 {
		return " (its session's timestamp was ahead of the clock)"
	}
	return ""
}

// openSince gives a position before which no DDL can have overtaken the statement. All DDL from there on is known.
func (q *inquiry) openSince(ctx context.Context, began uint32) (binlog.Position, error) {
	at, whole := q.at, "" // whole is the earliest file that is known from its start
	for files := 0; files <= maxFilesBack; {
		known, _ := q.history.around(at)
		from := binlog.Position{File: at.File, Offset: known.from}
		if own := q.ownDDL(from); own != nil {
			return binlog.Position{File: own.at.File, Offset: own.at.Offset + 1}, nil
		}
		if q.history.loggedBefore(known, began) {
			return from, nil
		}
		if from.Offset > binlog.FirstOffset {
			err := q.learn(ctx, binlog.Position{File: at.File, Offset: binlog.FirstOffset}, from)
			// Of a file that has been purged, only the time at which the next was begun is left.
			if isUnavailable(err) && whole != "" && q.history.file(whole).timestamp < began {
				return from, nil
			} else if err != nil {
				return from, err
			}
			continue
		}
		earlier, exists := binlog.StepFile(at.File, -1)
		if !exists || q.history.file(at.File).restart {
			return from, nil
		}
		at, whole = binlog.Position{File: earlier, Offset: wholeFile}, at.File
		files++
	}
	return at, unavailablef("it would take more than %d earlier binlog files to tell which schema was in force%s", maxFilesBack, whyUnsure(began))
}

// ownDDL gives the last DDL of the statement's own connection from a position on, or nil. The transaction began after that.
func (q *inquiry) ownDDL(from binlog.Position) *ddl {
	s := q.statement
	if s.Thread == 0 {
		return nil
	}
	return q.history.last(from, s.Transaction, topic{kind: ranInThread, serverID: s.ServerID, thread: s.Thread})
}

// loggedBefore reports whether all that comes before a span had been logged before some second of the primary's clock.
func (h *history) loggedBefore(s span, second uint32) bool {
	if s.loggedBy != 0 && s.loggedBy < second {
		return true
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	const longestWithoutDrift = time.Hour
	if s.seenBy.IsZero() || s.seenBy.Sub(h.clock.asked).Abs() > longestWithoutDrift {
		return false
	}
	start := time.Unix(int64(second), 0)
	// A second that is still to come is not of this clock.
	return !h.clock.latestAt(s.seenBy).After(start) && start.Before(h.clock.latestAt(time.Now()))
}

// clock is the primary's, as it was shown in whole seconds.
type clock struct {
	asked time.Time // by ours, before the question was sent
	shown time.Time
}

// latestAt is a time that the primary's clock had not reached at a time of ours.
func (c clock) latestAt(t time.Time) time.Time { return c.shown.Add(time.Second + t.Sub(c.asked)) }
