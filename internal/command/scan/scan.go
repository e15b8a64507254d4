package scan

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
	"binlogmend/internal/stream"
	"binlogmend/internal/stream/logfile"
	"binlogmend/rewrite"
)

// Files scans files. It sets the Batch and Finding of options itself. A corrupt
// file is an entry of the report's Errors, and the scan goes on with the next.
func Files(ctx context.Context, files []logfile.File, options logfile.Options) (*Report, error) {
	t := newTally()
	options.Finding = t.finding
	options.Batch = func(b *logfile.Batch) error { return t.batch(ctx, b) }
	for _, f := range files {
		t.report.Files = append(t.report.Files, f.Path)
	}
	progress, done := options.Progress, int64(0)
	if progress != nil {
		options.Progress = func(n int64) { progress(done + n) }
	}
	for len(files) > 0 {
		summary, err := logfile.Read(ctx, files, options)
		t.report.Notes = append(t.report.Notes, summary.Notes...)
		if err == nil {
			break
		}
		corrupt, ok := errors.AsType[*logfile.Error](err)
		if !ok {
			return nil, err
		}
		t.report.Errors = append(t.report.Errors, corrupt)
		read := 1 + max(slices.IndexFunc(files, func(f logfile.File) bool { return f.Path == corrupt.Path }), len(summary.Files)-1, 0)
		done, files = done+logfile.TotalSize(files[:read]), files[read:]
		options.From, options.PrimaryFile = 0, ""
		t.blame(math.MaxUint64, 0)
	}
	return t.finish(), nil
}

// Failed is the report of a scan that could not run. Its one error has a cause and no place.
func Failed(err error) *Report {
	t := newTally()
	t.report.Errors = []*logfile.Error{{Cause: err.Error()}}
	return t.finish()
}

// Primary scans a live primary's log, from a position or else from its oldest
// file, up to its end. progress gets the bytes read, and their total if known.
func Primary(ctx context.Context, server *primary.Server, judge stream.Judge, from binlog.Position, progress func(done, total int64)) (*Report, error) {
	t := newTally()
	from.Offset = max(from.Offset, binlog.FirstOffset)
	total, err := logSize(ctx, server, from)
	if err != nil {
		return nil, err
	}
	judge.Observe = func(f *rewrite.Finding) { t.finding(f, logfile.Place{}) }
	reader, err := stream.NewSource(server).CatchUp(ctx, from, judge)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	for {
		b, err := reader.Next(ctx)
		if err == nil {
			if files := t.report.Files; len(files) == 0 || files[len(files)-1] != b.File {
				t.report.Files = append(files, b.File)
			}
			placed := logfile.InPlace(b)
			t.report.Notes = append(t.report.Notes, placed.Incidents()...)
			err = t.batch(ctx, placed)
			progress(int64(t.report.Bytes), total)
		}
		switch corrupt, isCorrupt := errors.AsType[*logfile.Error](err); {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case isCorrupt:
			t.report.Errors = append(t.report.Errors, corrupt)
			return t.finish(), nil
		case errors.Is(err, io.EOF):
			return t.finish(), nil
		case err != nil:
			return nil, err
		}
	}
}

// logSize is the size of a primary's log from a position on, or 0 if the account may not ask.
func logSize(ctx context.Context, server *primary.Server, from binlog.Position) (size int64, err error) {
	if _, err := server.Facts(ctx); err != nil {
		return 0, err
	}
	files, _ := server.Files(ctx) // it serves only the progress bar
	for _, f := range files {
		if f.Name == from.File {
			size += int64(f.Size - min(from.Offset, f.Size))
		} else if from.Compare(binlog.Position{File: f.Name}) < 0 {
			size += int64(f.Size)
		}
	}
	return size, nil
}
