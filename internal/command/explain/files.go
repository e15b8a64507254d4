package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream"
	"binlogmend/internal/stream/logfile"
)

// fetchFiles finds a position of the primary in copies of its binlog, or in a replica's relay logs.
func fetchFiles(ctx context.Context, paths []string, judge stream.Judge, at binlog.Position) (t *transaction, err error) {
	files, err := logfile.Expand(paths...)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(files, func(f logfile.File) bool { return f.Name == at.File }); i >= 0 {
		files = files[i : i+1]
	}
	// The search needs neither rules nor the schema.
	_, err = logfile.Read(ctx, files, logfile.Options{Judge: stream.Judge{Storage: judge.Storage}, Batch: func(b *logfile.Batch) (err error) {
		i := slices.IndexFunc(b.Units, func(u stream.Unit) bool { return u.Start <= at.Offset && at.Offset < u.End })
		if b.File != at.File || i < 0 {
			return nil
		}
		t, err = rejudge(ctx, judge, at, b.Batch, &b.Units[i])
		if err != nil {
			return err
		}
		return errFound
	}})
	if errors.Is(err, errFound) {
		return t, nil
	} else if err == nil {
		err = fmt.Errorf("no whole transaction in these files holds %s: the position must be the primary's, also for relay logs", at)
	}
	return nil, err
}

// rejudge copies a unit out of its batch, and judges it alone.
func rejudge(ctx context.Context, judge stream.Judge, at binlog.Position, b *stream.Batch, u *stream.Unit) (*transaction, error) {
	original := unitOf(b, u)
	return judgeFirst(judge, at, func(d *stream.Driver) error {
		if err := d.Begin(ctx, original.at, b.Format); err != nil {
			return err
		}
		for _, e := range original.each() {
			if err := d.Add(ctx, e); err != nil {
				return err
			}
		}
		return cmp.Or(original.err, d.EndFile(ctx), fmt.Errorf("no whole transaction holds %s", at))
	})
}
