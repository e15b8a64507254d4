package archive

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
)

var errNoRoom = errors.New("archive.max_size leaves no room for it")

// fillBehind fetches the files that are missing, partial or damaged: the newest first, one at a time.
func (a *Archive) fillBehind(ctx context.Context) {
	const idle, afterFailure = 250 * time.Millisecond, 5 * time.Second
	beyondReach := map[string]bool{} // the primary has purged these, or cannot read them
	for first := ""; ctx.Err() == nil; {
		name := a.folder.newestWanted(first, beyondReach)
		if name == "" || !a.link.isCurrent() {
			pause(ctx, idle)
			continue
		}
		var err error
		first, err = a.fill(ctx, name)
		switch {
		case err == nil, ctx.Err() != nil:
		case errors.Is(err, errNoRoom):
			a.folder.raiseFloor(name)
		case stop.Is(err):
			beyondReach[name] = true
			if !startOf(name).SameSeries(startOf(first)) { // its oldest file says nothing of this series
				a.folder.raiseFloor(name)
			}
			a.log.Warn("the archive lacks a file that the primary cannot give", "file", name, "cause", err)
		default:
			a.log.Warn("cannot fill in an older file of the archive; trying again", "file", name, "cause", err)
			pause(ctx, afterFailure)
		}
	}
}

// fill fetches a file unless the primary has purged it, and names the primary's oldest.
func (a *Archive) fill(ctx context.Context, name string) (first string, err error) {
	if _, err := a.confirm(ctx); err != nil {
		return "", err
	}
	first, _, err = a.primarysFirst(ctx)
	if err != nil || older(name, first) {
		return first, err
	}
	dataPath := a.folder.metaPath(fillingName)
	sumsPath := dataPath + sumsSuffix
	defer func() { _, _ = os.Remove(dataPath), os.Remove(sumsPath) }() // they are gone if all went well
	filled, err := a.fetch(ctx, name, dataPath, sumsPath)
	if err != nil {
		return first, err
	}
	if _, err := a.confirm(ctx); err != nil { // the primary may have been reset meanwhile
		return first, err
	}
	return first, a.folder.insert(filled, dataPath, sumsPath)
}

func (a *Archive) fetch(ctx context.Context, name, dataPath, sumsPath string) (file, error) {
	dump, err := a.primary.DumpVerbatim(ctx, startOf(name), 0)
	if err != nil {
		return file{}, err
	}
	defer dump.Close()
	chunks, room := gatherer{dump: dump}, a.folder.roomFor(name)
	got, err := chunks.next(true)
	if err != nil {
		return file{}, err
	}
	out, err := openAppender(file{name: name, format: got.format}, dataPath, sumsPath)
	if err != nil {
		return file{}, err
	}
	defer func() { _ = out.close() }() // it has been synced, or is dropped
	for got.start.File == name && out.file.next == "" {
		if int64(got.end().Offset) > room {
			return file{}, errNoRoom
		}
		if err := out.take(&got); err != nil {
			return file{}, err
		}
		got, err = chunks.next(true)
		if err != nil && out.file.next == "" {
			return file{}, fmt.Errorf("at %s: %w", out.end(), err)
		}
	}
	if out.file.next == "" {
		out.file.next = got.start.File
	}
	if err := out.flush(); err != nil {
		return file{}, err
	}
	return out.file, out.sync()
}

// newestWanted names the file to fetch next, or gives "". It looks no further back than first, if that is known.
func (d *folder) newestWanted(first string, beyondReach map[string]bool) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.files) == 0 || d.writeError != nil {
		return ""
	}
	for name := d.files[len(d.files)-1].name; ; {
		var exists bool
		name, exists = binlog.StepFile(name, -1)
		if !exists || older(name, first) || name == d.floor || older(name, d.floor) {
			return ""
		}
		if f := d.byName[name]; !beyondReach[name] && (f == nil || f.next == "" || f.damage != nil) {
			return name
		}
	}
}

// roomFor is the bytes that a file may take. Older files will make way for it.
func (d *folder) roomFor(name string) int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	room := d.bounds.MaxSize
	for _, f := range d.files {
		if older(name, f.name) {
			room -= int64(f.size())
		}
	}
	return room
}
