// Package settle decides, once, the twins between a replica's position and the
// primary's end, by the rows that the two hold. It only reads both servers.
package settle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"

	"binlogmend/config"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/internal/setup"
)

// Options say what to settle.
type Options struct {
	Config   *config.Config
	Replica  wire.Target
	DryRun   bool                    // record nothing
	Progress func(done, total int64) // in bytes of the binlog; total is 0 if it is not known. May be nil.
}

// Run gives an error only if it could not look, or could not record. What it had to leave is in the report.
func Run(ctx context.Context, o Options) (*Report, error) {
	s := setup.Open(o.Config)
	defer s.Close()
	if !o.DryRun {
		if err := s.Decisions.Record(ctx, nil); err != nil {
			return nil, err
		}
		s.Decisions.KeepProofs(slog.New(slog.DiscardHandler)) // the witnesses' decisions lean on the schema's
	}
	witnesses, release := s.Witnesses(o.Replica, meter(ctx, s.Primary, o.Progress))
	defer release()
	findings, err := witnesses.Settle(ctx, nil)
	if errors.Is(err, context.Canceled) {
		return nil, errors.New("interrupted: nothing was recorded")
	} else if err != nil {
		return nil, err
	}
	report, decisions := newReport(findings, o), findings.Decisions
	if o.DryRun {
		return report, nil
	}
	debug.FreeOSMemory() // that of the rows, since the store takes its own from the system
	if err := s.Decisions.Record(ctx, decisions); err != nil {
		return nil, fmt.Errorf("nothing was recorded: %w", err)
	}
	return report, nil
}

// meter turns positions into bytes.
func meter(ctx context.Context, server *primary.Server, show func(done, total int64)) func(from, at, to binlog.Position) {
	if show == nil {
		return nil
	}
	files, _ := server.Files(ctx) // without them, only the bytes of one file are counted
	distance := func(from, to binlog.Position) int64 {
		bytes := int64(to.Offset) - int64(from.Offset)
		for _, file := range files {
			if end := (binlog.Position{File: file.Name, Offset: 1 << 62}); from.Compare(end) < 0 && end.Compare(to) < 0 {
				bytes += int64(file.Size)
			}
		}
		return max(bytes, 0)
	}
	return func(from, at, to binlog.Position) {
		if len(files) == 0 && from.File != to.File {
			show(int64(at.Offset), 0)
			return
		}
		show(distance(from, at), distance(from, to))
	}
}
