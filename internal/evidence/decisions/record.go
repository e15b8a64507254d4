package decisions

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"time"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// Record keeps all of the decisions or none, and returns when they are on the disk. With none it shows
// that the store can be written. A disk that refuses is a *stop.Transient, and a contradiction a *Conflict.
func (s *Store) Record(ctx context.Context, decisions []reading.Decision) error {
	s.recording.Lock()
	defer s.recording.Unlock()
	defer s.writes.Add(1)
	now := time.Now()
	_, err := s.add(ctx, func(w *writer) error {
		counts, err := readCounts(ctx, w.tx)
		if err != nil || len(decisions) == 0 {
			return err
		}
		number := s.series.next(decisions, counts[dropped])
		for _, d := range decisions {
			d.Recorded, d.Series = now, number
			if err := w.add(ctx, &d); err != nil {
				return err
			}
		}
		return nil
	})
	return err
}

// series numbers the witnesses' decisions of one process. A replica that returns into a detour must
// meet the decisions that made it, and brings only a digest of their number. So a number must never
// come to mean another decision on the same statement, and yet change seldom: each change costs a relay log.
type series struct {
	begun  bool
	number uint32
	drops  uint64 // the store's count of them when number was drawn
}

// next numbers the first decisions by their content, so that two proxies that are settled alike
// stand in for each other. All later ones share a random number, until a drop makes room for others.
func (s *series) next(decisions []reading.Decision, drops uint64) uint32 {
	first := !s.begun
	if first || drops != s.drops {
		*s = series{begun: true, number: rand.Uint32(), drops: drops}
	}
	if !first {
		return s.number
	}
	var sum uint32
	for i := range decisions {
		sum = crc32.Update(crc32.Update(sum, crc32.IEEETable, decisions[i].Hash[:]), crc32.IEEETable, decisions[i].Choices)
	}
	return sum
}

// Conflict is a decision that contradicts a witness's, on which a replica may have acted.
type Conflict struct{ At binlog.Position }

func (c *Conflict) Error() string {
	return fmt.Sprintf("another decision on the statement at %s is recorded already, so nothing was added; "+
		"a fleet must have one set: drop the wrong one with 'binlogmend decisions drop'", c.At)
}

// writer adds decisions within one transaction.
type writer struct {
	tx      *sql.Tx
	insert  *sql.Stmt
	grounds map[grounds]int64
	tables  []binlog.TableName // of the last decision
	names   string             // and as they are stored
	change  map[reading.Kind]int64
	added   int
}

type grounds struct {
	tables, proof string
	series        uint32
}

// add gives the number of decisions that were new.
func (s *Store) add(ctx context.Context, fill func(*writer) error) (added int, err error) {
	err = s.file.write(ctx, func(tx *sql.Tx) error {
		insert, err := tx.PrepareContext(ctx, "INSERT OR IGNORE INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")
		if err != nil {
			return err
		}
		defer func() { _ = insert.Close() }() // the commit reports what matters
		w := &writer{tx: tx, insert: insert, grounds: map[grounds]int64{}, change: map[reading.Kind]int64{}}
		if err := fill(w); err != nil {
			return err
		}
		added = w.added
		for kind, n := range w.change {
			if err := addToCount(ctx, tx, string(kind), n); err != nil {
				return err
			}
		}
		return nil
	})
	return added, err
}

func (w *writer) add(ctx context.Context, d *reading.Decision) error {
	if err := errors.Join(ctx.Err(), validate(d)); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // the driver would start a goroutine to watch it
	id, err := w.groundsOf(ctx, d)
	if err != nil {
		return err
	}
	result, err := w.insert.ExecContext(ctx, d.At.File, int64(d.At.Offset), d.Hash[:], string(d.Kind), id,
		int64(d.Timestamp), d.Recorded.Unix(), d.CertainFrom.File, int64(d.CertainFrom.Offset), []byte(d.Choices))
	if err != nil {
		return err
	}
	inserted, err := result.RowsAffected()
	if inserted == 0 && err == nil {
		return w.addAgain(ctx, d)
	}
	w.change[d.Kind]++
	w.added++
	return err
}

// addAgain takes a decision on a statement that has one. Only the schema's gives way, to a witness's.
func (w *writer) addAgain(ctx context.Context, d *reading.Decision) error {
	if d.Kind == reading.BySchema {
		return nil
	}
	const same = " FROM decisions WHERE file = ? AND start = ? AND hash = ?"
	var kind reading.Kind
	var choices []byte
	err := w.tx.QueryRowContext(ctx, "SELECT kind, choices"+same, d.At.File, int64(d.At.Offset), d.Hash[:]).Scan(&kind, &choices)
	switch {
	case err != nil:
		return err
	case kind != reading.BySchema && bytes.Equal(choices, d.Choices):
		return nil
	case kind != reading.BySchema:
		return &Conflict{d.At}
	}
	if _, err := w.tx.ExecContext(ctx, "DELETE"+same, d.At.File, int64(d.At.Offset), d.Hash[:]); err != nil {
		return err
	}
	w.change[kind]--
	return w.add(ctx, d)
}

func validate(d *reading.Decision) error {
	switch {
	case !slices.Contains(reading.Kinds, d.Kind):
		return fmt.Errorf("the decision at %s is of the unknown kind %q", d.At, d.Kind)
	case d.At.File == "" || d.Hash == [16]byte{}:
		return fmt.Errorf("the decision at %s names no statement", d.At)
	case len(d.Choices) == 0 || !d.Choices.Valid(len(d.Tables)):
		return fmt.Errorf("the decision at %s does not give its rows to its tables", d.At)
	case d.Kind == reading.Equivalent && d.CertainFrom.File == "":
		return fmt.Errorf("the equivalent decision at %s does not say from where the tables are certain", d.At)
	}
	return nil
}

func (w *writer) groundsOf(ctx context.Context, d *reading.Decision) (id int64, err error) {
	if !slices.Equal(d.Tables, w.tables) {
		names, err := json.Marshal(d.Tables)
		if err != nil {
			return 0, err
		}
		w.tables, w.names = d.Tables, string(names)
	}
	g := grounds{tables: w.names, proof: d.Proof}
	if d.Kind != reading.BySchema {
		g.series = d.Series
	}
	id, known := w.grounds[g]
	if known {
		return id, nil
	}
	if len(w.grounds) >= 4096 {
		clear(w.grounds)
	}
	err = w.tx.QueryRowContext(ctx, "INSERT INTO grounds (tables, proof, series) VALUES (?, ?, ?) "+
		"ON CONFLICT DO UPDATE SET series = series RETURNING id", g.tables, g.proof, int64(g.series)).Scan(&id)
	w.grounds[g] = id
	return id, err
}
