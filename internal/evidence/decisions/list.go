package decisions

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// Filter picks decisions. The zero value picks all.
type Filter struct {
	From, Until binlog.Position  // of statements that start at From or later, and before Until, in files named like these
	Table       binlog.TableName // one of the statement's
	Kind        reading.Kind
}

// endOfFile is an offset past every statement.
const endOfFile = math.MaxInt64

// span is the offsets of one file from start on and before end.
type span struct {
	file       string
	start, end uint64
}

// spans gives the part of each file with decisions that the filter takes, in the order of the log.
func (f Filter) spans(ctx context.Context, tx *sql.Tx) (spans []span, err error) {
	for file := ""; ; {
		var next sql.NullString
		err := tx.QueryRowContext(ctx, "SELECT min(file) FROM decisions WHERE file > ?", file).Scan(&next)
		if !next.Valid {
			slices.SortFunc(spans, func(a, b span) int { return binlog.Position{File: a.file}.Compare(binlog.Position{File: b.file}) })
			return spans, err
		}
		file = next.String
		if s := f.spanOf(file); s.start < s.end {
			spans = append(spans, s)
		}
	}
}

func (f Filter) spanOf(file string) span {
	s := span{file: file, end: endOfFile}
	first, last := binlog.Position{File: file}, binlog.Position{File: file, Offset: endOfFile}
	if f.From.File != "" && (!f.From.SameSeries(first) || f.From.Compare(last) > 0) {
		return span{}
	}
	if f.Until.File != "" && (!f.Until.SameSeries(first) || f.Until.Compare(first) < 0) {
		return span{}
	}
	if f.From.File == file {
		s.start = f.From.Offset
	}
	if f.Until.File == file {
		s.end = f.Until.Offset
	}
	return s
}

// picked is the condition for a span and a filter, whose values come from arguments.
const picked = ` WHERE file = ?1 AND start >= ?2 AND start < ?3 AND ?4 IN ('', kind) AND (?6 = '' OR grounds IN (
	SELECT g.id FROM grounds g, json_each(g.tables) WHERE value ->> 'Database' = ?5 AND value ->> 'Name' = ?6))`

func (f Filter) arguments(s span) []any {
	return []any{s.file, int64(s.start), int64(s.end), string(f.Kind), f.Table.Database, f.Table.Name}
}

// List gives the decisions that a filter picks, in the order of the log, and ends after an error.
// It holds no lock between them, so what is written meanwhile may or may not be among them.
func (s *Store) List(ctx context.Context, filter Filter) iter.Seq2[*reading.Decision, error] {
	return list(ctx, filter, func(look func(*sql.Tx) error) error { return s.file.read(ctx, look) })
}

func list(ctx context.Context, filter Filter, read func(look func(*sql.Tx) error) error) iter.Seq2[*reading.Decision, error] {
	return func(yield func(*reading.Decision, error) bool) {
		var spans []span
		err := read(func(tx *sql.Tx) (err error) {
			spans, err = filter.spans(ctx, tx)
			return err
		})
		for err == nil && len(spans) > 0 {
			p := page{span: spans[0]}
			err = read(func(tx *sql.Tx) (err error) {
				p, err = readPage(ctx, tx, spans[0], filter, pageDecisions)
				return err
			})
			for i := range p.decisions {
				if !yield(&p.decisions[i], nil) {
					return
				}
			}
			spans[0].start = p.end
			if spans[0].start == spans[0].end {
				spans = spans[1:]
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// page is all the picked decisions of a span, by offset.
type page struct {
	span
	decisions []reading.Decision
}

func (p *page) countBefore(offset uint64) int {
	n, _ := slices.BinarySearchFunc(p.decisions, offset, func(d reading.Decision, offset uint64) int { return cmp.Compare(d.At.Offset, offset) })
	return n
}

// The bounds of a page.
const (
	pageDecisions = 512
	pageBytes     = 256 << 10
)

// readPage reads about so many decisions from the start of a span, or all of it.
func readPage(ctx context.Context, tx *sql.Tx, s span, filter Filter, wanted int) (page, error) {
	rows, err := tx.QueryContext(ctx, "SELECT start, hash, kind, logged, recorded, certain_file, certain_offset, choices, grounds "+
		"FROM decisions"+picked+" ORDER BY start", filter.arguments(s)...)
	if err != nil {
		return page{}, err
	}
	defer func() { _ = rows.Close() }() // they were only read
	p, size, common := page{span: s}, 0, map[int64]*reading.Decision{}
	for rows.Next() {
		d := reading.Decision{Key: reading.Key{At: binlog.Position{File: s.file}}}
		var hash sql.RawBytes
		var recorded, id int64
		err := rows.Scan(&d.At.Offset, &hash, (*string)(&d.Kind), &d.Timestamp, &recorded,
			&d.CertainFrom.File, &d.CertainFrom.Offset, (*[]byte)(&d.Choices), &id)
		if err == nil && common[id] == nil {
			common[id], err = readGrounds(ctx, tx, id)
		}
		if err != nil {
			return page{}, err
		}
		n := len(p.decisions)
		if (n >= wanted || size >= pageBytes) && d.At != p.decisions[n-1].At {
			p.end = d.At.Offset
			break
		}
		copy(d.Hash[:], hash)
		d.Tables, d.Proof, d.Series, d.Recorded = common[id].Tables, common[id].Proof, common[id].Series, time.Unix(recorded, 0)
		if err := validate(&d); err != nil {
			return page{}, formatError(fmt.Sprintf("%v: drop it with 'binlogmend decisions drop'", err))
		}
		p.decisions, size = append(p.decisions, d), size+len(d.Choices)
	}
	return p, rows.Err()
}

// readGrounds gives a decision that has only what it shares with others.
func readGrounds(ctx context.Context, tx *sql.Tx, id int64) (*reading.Decision, error) {
	d := new(reading.Decision)
	var names []byte
	err := tx.QueryRowContext(ctx, "SELECT tables, proof, series FROM grounds WHERE id = ?", id).Scan(&names, &d.Proof, &d.Series)
	if err != nil {
		return nil, err
	}
	return d, json.Unmarshal(names, &d.Tables)
}

// Drop removes the decisions that a filter picks, and gives their number by kind.
func (s *Store) Drop(ctx context.Context, filter Filter) (map[reading.Kind]int64, error) {
	counts := map[reading.Kind]int64{}
	var spans []span
	err := s.file.read(ctx, func(tx *sql.Tx) (err error) {
		spans, err = filter.spans(ctx, tx)
		return err
	})
	if len(spans) == 0 || err != nil {
		return counts, err
	}
	defer s.writes.Add(1)
	return counts, s.file.write(ctx, func(tx *sql.Tx) error {
		for _, kind := range reading.Kinds {
			if filter.Kind != "" && filter.Kind != kind {
				continue
			}
			ofKind := filter
			ofKind.Kind = kind
			n, err := drop(ctx, tx, spans, ofKind)
			if err != nil {
				return err
			}
			counts[kind] = n
		}
		_, err := tx.ExecContext(ctx, "DELETE FROM grounds WHERE id NOT IN (SELECT DISTINCT grounds FROM decisions)")
		return err
	})
}

// drop takes a filter that names a kind.
func drop(ctx context.Context, tx *sql.Tx, spans []span, filter Filter) (total int64, err error) {
	for _, s := range spans {
		result, err := tx.ExecContext(ctx, "DELETE FROM decisions"+picked, filter.arguments(s)...)
		if err != nil {
			return 0, err
		}
		n, err := result.RowsAffected()
		if err != nil {
			return 0, err
		}
		total += n
	}
	if err := addToCount(ctx, tx, string(filter.Kind), -total); err != nil {
		return 0, err
	}
	return total, addToCount(ctx, tx, dropped, total)
}
