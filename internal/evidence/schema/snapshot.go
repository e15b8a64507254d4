package schema

import (
	"context"
	"slices"
	"strings"
	"time"

	"binlogmend/internal/evidence/proof"
	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// snapshot is a part of the schema as it was while the binlog grew from one position to another.
type snapshot[T any] struct {
	value    T
	from, to binlog.Position
	lack     error // why there is no value
	taken    time.Time
}

const (
	maxTableSets = 256
	lackAge      = 2 * time.Second // then the primary is asked again, since a GRANT may have come
)

// snapshots gives a statement's tables and the stored programs, as they were at that statement or later.
func (w *Evidence) snapshots(ctx context.Context, s *reading.Statement, oneCache bool) (*snapshot[tableSet], *snapshot[*proof.Routines], error) {
	names := make([]binlog.TableName, len(s.Tables))
	var key strings.Builder
	for i, t := range s.Tables {
		names[i] = t.Name
		key.WriteString(t.Name.Quoted())
	}
	if len(w.tables) >= maxTableSets {
		clear(w.tables)
	}
	tables, err := refresh(ctx, w, s, w.tables[key.String()], func(c *session) (tableSet, error) { return c.tables(ctx, names) })
	w.tables[key.String()] = tables
	if err != nil {
		return nil, nil, err
	}
	w.routines, err = refresh(ctx, w, s, w.routines, func(c *session) (*proof.Routines, error) { return c.routines(ctx, oneCache) })
	return tables, w.routines, err
}

// refresh takes a new snapshot unless the old one, if any, will do for a statement.
func refresh[T any](ctx context.Context, w *Evidence, s *reading.Statement, old *snapshot[T], read func(*session) (T, error)) (*snapshot[T], error) {
	switch {
	case old == nil:
	case old.lack != nil:
		if time.Since(old.taken) < lackAge && (old.from.File == "" || old.from.Compare(start(s)) > 0) {
			return old, old.lack
		}
	case old.from.Compare(start(s)) > 0:
		return old, nil
	case old.from.File == s.Transaction.File:
		c, err := w.contents(ctx, start(s), s)
		if err != nil || !slices.ContainsFunc(c.ddl, func(d *ddl) bool { return old.from.Offset <= d.at.Offset && d.at.Offset < s.Start }) {
			return old, err
		}
	}
	// A connection keeps the global privileges with which it logged in, so each snapshot has a new one.
	client, err := w.catalog.primary.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer client.Quit()
	c, taken := &session{client}, &snapshot[T]{taken: time.Now()}
	taken.from, err = c.begin(ctx)
	if err == nil {
		taken.value, err = read(c)
	}
	if err == nil {
		taken.to, err = c.endOfLog(ctx)
	}
	if err != nil && !IsUnavailable(err) {
		return nil, err
	}
	taken.lack = err
	return taken, err
}
