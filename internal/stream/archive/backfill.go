package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
)

var (
	errNoRoom    = errors.New("archive.max_size leaves no room for it")
	errDiskShort = errors.New("it would take over half of the disk's free space: make room there, or lower archive.max_size")
)

// setback is a file that the disk did not take. Each try costs the primary a dump, so the next needs a reason.
type setback struct {
	name  string
	cause error
	free  int64         // to wait for
	delay time.Duration // after the last try
	until time.Time
}

func (s *setback) note(name string, cause error, free int64) {
	const shortest, longest = 5 * time.Second, 10 * time.Minute
	if name != s.name {
		*s = setback{name: name}
	}
	s.cause = cause
	if errors.Is(cause, errDiskShort) {
		s.free = free + free/4 + chunkSize
		return
	}
	s.delay = min(max(2*s.delay, shortest), longest)
	s.until = time.Now().Add(s.delay)
}

// trouble gives nil unless the file that is wanted next is the one refused.
func (s *setback) trouble(wanted string) error {
	if wanted != s.name || s.cause == nil {
		return nil
	}
	return fmt.Errorf("%s cannot be filled in: %w", s.name, s.cause)
}

func (s *setback) allowsTry(free int64) bool { return free >= s.free && !time.Now().Before(s.until) }

// fillBehind fetches the files that are missing, partial or damaged: the newest first, one at a time.
func (a *Archive) fillBehind(ctx context.Context) {
	const idle, afterFailure = 250 * time.Millisecond, 5 * time.Second
	beyondReach := map[string]bool{} // the primary has purged these, or cannot read them
	var refused setback
	defer a.folder.setFillError(nil)
	for first := ""; ctx.Err() == nil; {
		name := a.folder.newestWanted(first, beyondReach)
		a.folder.setFillError(refused.trouble(name))
		if name == "" || !a.link.isCurrent() || name == refused.name && !refused.allowsTry(a.folder.freeSpace()) {
			pause(ctx, idle)
			continue
		}
		var err error
		first, err = a.fill(ctx, name)
		switch {
		case err == nil, ctx.Err() != nil:
			refused = setback{}
		case errors.Is(err, errNoRoom):
			a.folder.raiseFloor(name)
		case errors.Is(err, errDiskShort), errors.As(err, new(*fs.PathError)):
			refused.note(name, err, a.folder.freeSpace())
			a.log.Error("the disk does not take an older file of the archive; it is served from the primary", "file", name, "cause", err)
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
	spare := a.folder.freeSpace() / 2 // the rest is for new events, and for decisions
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
		if int64(got.end().Offset) > spare {
			return file{}, errDiskShort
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

// freeSpace has no bound where the system does not tell it.
func (d *folder) freeSpace() int64 {
	free, err := freeSpace(d.path(""))
	if err != nil {
		return math.MaxInt64 / 2
	}
	return free
}

func (d *folder) setFillError(err error) { d.locked(func() { d.fillError = err }) }
