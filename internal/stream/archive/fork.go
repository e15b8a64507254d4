package archive

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
)

// changeHistory sets aside what the primary no longer holds. If the primary goes away meanwhile, all stays as it was.
func (a *Archive) changeHistory(ctx context.Context) {
	files := a.folder.snapshot()
	shared, fork, err := a.findFork(ctx, files)
	if err != nil {
		a.link.finishAttempt(nil, err)
		pause(ctx, time.Second)
		a.beginHistory()
		return
	}
	a.link.lose()
	old := a.folder.setAside(files[shared:], asideRecord{
		Version: formatVersion, Fork: place{File: fork.File, Offset: fork.Offset}, Replicas: a.replicas.forgetAll(), Moved: a.primaryMoved(),
	})
	a.replicas.addAside(old)
	a.replicas.save(a.folder)
	attributes := []any{"code", stop.OtherHistory.Code(), "folder", old.folder, "files", len(files) - shared}
	if fork.File != "" {
		attributes = append(attributes, "same_up_to", fork.String())
	}
	a.log.Error("the primary's binlog is another history than the archive's: it was reset or restored, has lost its tail, or is another server's; "+
		"the archive's files are set aside, and replicas that stand in them will be stopped", attributes...)
	a.beginHistory()
}

// findFork counts the leading files that both histories share, and gives the position at which they part, if they ever agree.
func (a *Archive) findFork(ctx context.Context, files []file) (shared int, fork binlog.Position, err error) {
	first, _, err := a.primarysFirst(ctx)
	if err != nil {
		return 0, fork, err
	}
	proved := false // the primary has the file before
	for shared = len(files); shared > 0 && !older(files[shared-1].name, first); shared-- {
		trail := unpurged(trailOf(files[:shared]), first)
		proved, err = a.holds(ctx, trail)
		proved = proved && len(trail) > 0
		if proved || err != nil {
			break
		}
	}
	switch {
	case err != nil, shared == len(files) && !proved:
		return 0, fork, err
	case shared == len(files): // they part in what was never written
		return shared, files[shared-1].after(), nil
	}
	fork, err = a.firstDifference(ctx, &files[shared])
	switch {
	case proved || fork.Offset > binlog.FirstOffset:
		return shared, fork, err
	case shared == 0 && fork.File == first: // both start here, and before its first event all histories are the same
		return 0, fork, err
	}
	return 0, binlog.Position{}, err
}

// firstDifference compares one of our files with the primary's, event by event. One that is too large to be sent counts as the same.
func (a *Archive) firstDifference(ctx context.Context, f *file) (binlog.Position, error) {
	from := startOf(f.name)
	for {
		at, unsent, err := a.sameFrom(ctx, f, from)
		if unsent == 0 {
			return at, err
		}
		from.Offset = at.Offset + uint64(unsent)
	}
}

// sameFrom gives how far one dump agrees with a file, and the size of our event there if the dump cannot send its own.
func (a *Archive) sameFrom(ctx context.Context, f *file, at binlog.Position) (_ binlog.Position, unsent int, err error) {
	dump, err := a.primary.DumpVerbatim(ctx, at, 0)
	if err != nil {
		return at, 0, err
	}
	defer dump.Close()
	var disk blockReader
	defer disk.close()
	for ours := []byte(nil); at.Offset < f.size(); {
		if len(ours) == 0 {
			block, err := disk.read(a.folder.path(f.name), f, at.Offset)
			if err != nil {
				break // what is damaged differs
			}
			ours = block.data[at.Offset-block.start.Offset:]
		}
		e, err := dump.Next()
		switch size := binlog.Event(ours).Size(); {
		case isTooLarge(err) && size >= chunkSize:
			return at, size, nil
		case stop.Is(err), errors.Is(err, io.EOF):
			return at, 0, nil
		case err != nil:
			return at, 0, err
		case isRepeated(e):
			continue
		}
		clearInUse(e)
		if dump.At() != at || !bytes.HasPrefix(ours, e) {
			break
		}
		ours, at.Offset = ours[len(e):], at.Offset+uint64(len(e))
	}
	return at, 0, nil
}

// unbrokenRun is the last files, as far back as each leads to the next.
func unbrokenRun(files []file) []file {
	for i := range slices.Backward(files) {
		if i > 0 && files[i-1].next != files[i].name {
			return files[i:]
		}
	}
	return files
}
