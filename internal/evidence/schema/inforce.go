package schema

import (
	"context"
	"errors"
	"slices"
	"time"

	"binlogmend/internal/evidence/proof"
	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// subjects lists what the statement needs to know. The programs come first.
func (q *inquiry) subjects() []subject {
	subjects := append(make([]subject, 0, 1+len(q.statement.Tables)), programs)
	for _, t := range q.statement.Tables {
		subjects = append(subjects, subject(t.Name))
	}
	return subjects
}

// schema gives the tables and stored programs as they were at the statement's place in the binlog.
func (q *inquiry) schema(ctx context.Context) (*proof.Schema, error) {
	if err := q.takeMissing(ctx); err != nil {
		return nil, err
	}
	s, err := q.atStatement(ctx, programs, false)
	if err != nil {
		return nil, err
	}
	schema := &proof.Schema{Routines: s.server.routines, FoldCase: s.server.foldCase, Unmapped: s.server.filtered}
	for _, t := range q.statement.Tables {
		s, err := q.atStatement(ctx, subject(t.Name), schema.FoldCase)
		if err != nil {
			return nil, err
		}
		schema.Tables = append(schema.Tables, s.table)
	}
	return schema, nil
}

var errForgotten = errors.New("the catalog has had to make room")

// atStatement gives a subject as it was at the statement. It takes a snapshot from earlier in the
// statement's file if that still holds, then a later one turned back, then one from an earlier file.
func (q *inquiry) atStatement(ctx context.Context, of subject, foldCase bool) (*snapshot, error) {
	before, err := q.stillHolding(ctx, of)
	if err != nil || before != nil && before.from.File == q.at.File {
		return before, err
	}
	_, after := q.history.snapshotsAround(of, q.at)
	if after != nil {
		after, err = q.recall(ctx, of, after, foldCase)
	} else {
		err = q.reader.refused[of].err
	}
	switch {
	case before != nil && (after == nil || after.server.lostRoutines):
		return before, ctx.Err()
	case after == nil && err == nil:
		return nil, errForgotten
	}
	return after, err
}

// stillHolding gives the last snapshot from before the statement, unless DDL may have outdated it.
func (q *inquiry) stillHolding(ctx context.Context, of subject) (*snapshot, error) {
	s, _ := q.history.snapshotsAround(of, q.at)
	if s == nil || q.misfits(of, s) && time.Since(s.taken) > refusalAge {
		return nil, nil
	}
	// A new snapshot costs less than a search of whole files.
	if _, _, unread := q.history.unread(s.from, q.at); unread && s.from.File != q.at.File {
		return nil, nil
	}
	err := q.learn(ctx, s.from, slices.MaxFunc([]binlog.Position{q.at, s.to}, binlog.Position.Compare))
	if isUnavailable(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	outdating := s.outdatedBy(of)
	if q.history.first(s.from, q.at, outdating...) != nil || q.history.first(q.at, s.to, outdating...) != nil {
		return nil, nil
	}
	return s, nil
}

// misfits reports whether a table has other columns in the binlog, as after an ALTER that was not logged.
func (q *inquiry) misfits(of subject, s *snapshot) bool {
	return s.table != nil && slices.ContainsFunc(q.statement.Tables, func(t reading.Table) bool {
		return subject(t.Name) == of && len(t.Columns) != len(s.table.Columns)
	})
}

// outdatedBy lists the DDL after which a snapshot may be untrue.
func (s *snapshot) outdatedBy(of subject) []topic {
	if of == programs {
		return []topic{{kind: unclearDDL}, {kind: routineCreated}, {kind: routineLost}}
	}
	name := binlog.TableName(of)
	topics := append(changing(name), about(indexDropped, name), about(triggerPutOn, name))
	for _, t := range s.table.Triggers {
		topics = append(topics, about(triggerLike, binlog.TableName{Database: name.Database, Name: t.Name}))
	}
	return topics
}

// recalled is a later snapshot turned back, or why it cannot be. It holds for all statements up to the next DDL that it rests on.
type recalled struct {
	source      *snapshot
	from, until binlog.Position
	snapshot    *snapshot
	err         error
}

// recall turns a snapshot back, unless the reader has done so for an earlier statement with the same outcome.
func (q *inquiry) recall(ctx context.Context, of subject, later *snapshot, foldCase bool) (*snapshot, error) {
	r := q.reader.recalled[of]
	if r.source == later && r.from.Compare(q.at) <= 0 && q.at.Compare(r.until) < 0 {
		return r.snapshot, r.err
	}
	if err := q.learn(ctx, q.at, later.to); err != nil {
		return nil, err
	}
	t := turnBack{inquiry: q, foldCase: foldCase, to: later.to, until: later.to}
	r = recalled{source: later, from: q.at}
	if of == programs {
		r.snapshot = t.programs(later)
	} else {
		r.snapshot, r.err = t.table(ctx, binlog.TableName(of), later)
	}
	if r.err != nil && !isUnavailable(r.err) {
		return nil, r.err
	}
	if len(q.reader.recalled) >= maxSubjects {
		clear(q.reader.recalled)
	}
	r.until = t.until
	q.reader.recalled[of] = r
	return r.snapshot, r.err
}
