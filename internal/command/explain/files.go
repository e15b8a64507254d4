package explain

import (
	"context"
	"errors"
	"fmt"
	"iter"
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
	found := errors.New("found")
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
		return found
	}})
	if errors.Is(err, found) {
		return t, nil
	} else if err == nil {
		err = fmt.Errorf("no whole transaction in these files holds %s: the position must be the primary's, also for relay logs", at)
	}
	return nil, err
}

// rejudge copies a unit out of its batch, and judges it alone.
func rejudge(ctx context.Context, judge stream.Judge, at binlog.Position, b *stream.Batch, u *stream.Unit) (*transaction, error) {
	original := &transaction{at: at, unit: *u, events: b.Original(u)}
	next, stop := iter.Pull2(original.each())
	defer stop()
	opened := u.Kind == stream.FileStart
	return assemble(ctx, judge, at, func() (binlog.Event, binlog.Position, *binlog.Format, error) {
		if !opened {
			opened = true
			return b.Format.Repeat(0), original.position(u.Start), b.Format, nil
		}
		if offset, e, ok := next(); ok {
			return e, original.position(offset), b.Format, nil
		} else if original.err != nil {
			return nil, at, nil, original.err
		}
		return b.Format.Event, binlog.Position{}, b.Format, nil // another file, which ends what a crash left open
	})
}
