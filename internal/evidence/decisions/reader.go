package decisions

import (
	"context"
	"database/sql"
	"time"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
	"binlogmend/rewrite"
)

const (
	// pageLife is how long a stream that is running may overlook what another process has written.
	pageLife = 100 * time.Millisecond
	// leastPage is the number of decisions in a reader's first page.
	leastPage = 8
)

// reader finds decisions for one stream. It reads a page ahead, so that most statements cost no query.
type reader struct {
	store  *Store
	page   page
	read   time.Time // when the page came: on a slow disk it would otherwise come too old to use
	writes uint64    // the store's count of them before that
}

// Reader gives the decisions to one Rewriter. It sees all that was recorded before this call, and all that this process records later.
func (s *Store) Reader() rewrite.Decisions { return &reader{store: s} }

func (r *reader) Find(ctx context.Context, key reading.Key) (*reading.Decision, error) {
	d, err := r.stored(ctx, key)
	switch {
	case err != nil:
		return nil, err
	case d != nil && d.Kind != reading.BySchema:
		return d, nil
	case r.store.schemaOff.Load():
		return nil, nil
	case d != nil:
		return d, nil
	}
	return r.store.proofs.find(key), nil
}

func (r *reader) Proved(d *reading.Decision) { r.store.proofs.add(d) }

func (r *reader) Turn(ctx context.Context) (end func(), err error) { return r.store.takeTurn(ctx) }

func (r *reader) stored(ctx context.Context, key reading.Key) (*reading.Decision, error) {
	if r.store.file.path == "" {
		return nil, nil
	}
	covered := key.At.File == r.page.file && r.page.start <= key.At.Offset && key.At.Offset < r.page.end
	if !covered || r.writes != r.store.writes.Load() || time.Since(r.read) > pageLife {
		if err := r.turnTo(ctx, key.At); err != nil {
			return nil, err
		}
	}
	all := r.page.decisions
	for i := r.page.countBefore(key.At.Offset); i < len(all) && all[i].At == key.At; i++ {
		if all[i].Hash == key.Hash {
			return &all[i], nil
		}
	}
	return nil, nil
}

// turnTo reads twice as many decisions as the stream got through in the last page.
// So the cost of a statement stays the same, however often pages are outdated.
func (r *reader) turnTo(ctx context.Context, at binlog.Position) error {
	defer stop.Waiting(ctx, stop.ForDisk, "the decisions are being read")()
	size := min(max(2*r.page.countBefore(at.Offset), leastPage), pageDecisions)
	s := span{at.File, at.Offset, endOfFile}
	p, writes := page{span: s}, r.store.writes.Load()
	err := r.store.file.read(ctx, func(tx *sql.Tx) error {
		counts, err := readCounts(ctx, tx)
		if err != nil {
			return err
		}
		r.store.proofs.forgetAfter(counts[dropped])
		p, err = readPage(ctx, tx, s, Filter{}, size)
		return err
	})
	if err == nil {
		r.page, r.read, r.writes = p, time.Now(), writes
	}
	return err
}
