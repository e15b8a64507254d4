package rewrite

import (
	"context"
	"crypto/sha256"
	"strings"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// Decisions remembers how statements were settled, for all the Rewriters of a process and beyond it.
type Decisions interface {
	// Find gives the decision on a statement, or nil. An error is a passing failure.
	Find(context.Context, reading.Key) (*reading.Decision, error)
	// Proved is told what Evidence alone has settled. It must not block.
	Proved(*reading.Decision)
	// Turn waits until no other Rewriter holds a large statement in memory.
	Turn(context.Context) (end func(), err error)
}

// A statement is large from so many bytes, counted once for each of its tables, since each may read every row.
const largeStatement = 256 << 10

// recall looks for a decision on the current statement. Without one, a large statement is ours alone to work on.
func (r *Rewriter) recall(ctx context.Context) error {
	if r.Decisions == nil {
		return nil
	}
	key, size, err := r.statementKey()
	if err != nil {
		return err
	}
	r.stmt.finding.Key = key
	d, err := r.Decisions.Find(ctx, key)
	if d == nil && err == nil && size*len(r.stmt.layout.tables) >= largeStatement {
		r.turn, err = r.Decisions.Turn(ctx)
		if err == nil {
			d, err = r.Decisions.Find(ctx, key) // whoever had the turn may have proved it
		}
	}
	if d == nil || err != nil {
		return err
	}
	r.endTurn()
	r.stmt.finding.Decision, r.stmt.open.chosen = d, map[uint64]reading.Choice{}
	for distance, choice := range d.Choices.Events() {
		r.stmt.open.chosen[key.At.Offset+distance] = choice
	}
	return nil
}

func (r *Rewriter) endTurn() {
	if r.turn != nil {
		r.turn()
		r.turn = nil
	}
}

// statementKey hashes the current statement event by event. Stored decisions are found by it, so it must never change.
func (r *Rewriter) statementKey() (key reading.Key, size int, err error) {
	if r.hash == nil {
		r.hash = sha256.New()
	}
	r.hash.Reset()
	add := func(e binlog.Event, _ uint64, _ *group) error {
		size += len(e)
		_, err := r.hash.Write(e[:binlog.HeaderSize+len(e.Body(r.tx.Checksum))])
		return err
	}
	key.At = r.stmt.finding.At
	for offset := key.At.Offset; offset < r.stmt.firstRows; {
		e, err := r.in.at(offset)
		if err == nil {
			err = add(e, offset, nil)
		}
		if err != nil {
			return key, 0, err
		}
		offset += uint64(len(e))
	}
	_, err = r.eachRows(add)
	copy(key.Hash[:], r.hash.Sum(nil))
	return key, size, err
}

// follow gives the reading that a decision names, valid until the next call, or all of them if it names none.
func (r *Rewriter) follow(choice reading.Choice, readings reading.Graph) reading.Graph {
	var fits bool
	r.decided, fits = choice.Follow(r.decided[:0], readings)
	if !fits {
		return readings
	}
	return r.decided
}

// witnessed reports whether the current statement has a witness's decision.
func (r *Rewriter) witnessed() bool {
	d := r.stmt.finding.Decision
	return d != nil && d.Kind != reading.BySchema
}

// keepProof passes on what the schema has made of a statement, if that is one reading.
func (r *Rewriter) keepProof(s *reading.Statement) {
	if r.Decisions != nil && !s.Open() {
		d := s.Decide(reading.BySchema, strings.Join(s.Notes, "; "))
		r.Decisions.Proved(&d)
	}
}
