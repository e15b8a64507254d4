package archive

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

// keepHouse does the slow work on the disk, which neither the tap nor a reader should wait for.
func (a *Archive) keepHouse(ctx context.Context) {
	const surveyEvery = 5
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for round := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-a.replicas.changed:
		case <-ticker.C:
			round++
			a.folder.survey(round%surveyEvery == 0)
			a.folder.report(a.folder.expire(a.replicas.need))
			a.folder.sync()
			a.replicas.forgetRemovedAsides()
		}
		a.replicas.save(a.folder)
	}
}

// report shows a failure of the disk, and has the writer find out whether it lasts.
func (d *folder) report(err error) {
	if err != nil {
		d.setWriteError(err)
		d.locked(func() { d.interrupt() })
	}
}

// survey notices files that were removed or cut by hand: the last one, or all.
func (d *folder) survey(all bool) {
	d.changing.Lock()
	defer d.changing.Unlock()
	files := d.snapshot()
	if _, err := os.Stat(d.metaPath(manifestName)); err != nil && d.prepared {
		all = true
		defer d.locked(func() { d.interrupt() })
	}
	if !all {
		files = files[max(len(files)-1, 0):]
	}
	for i := range files {
		f := &files[i]
		info, err := os.Stat(d.path(f.name))
		if err == nil && (uint64(info.Size()) < f.size() || uint64(info.Size()) > f.size() && f.next != "") {
			err = fmt.Errorf("it has %d bytes, where %d were written", info.Size(), f.size())
		}
		if err != nil && !f.empty() {
			d.noteDamage(f, err)
		}
		if err == nil && f.damage != nil && f.next != "" && !info.ModTime().Equal(f.verified) {
			d.verifyAgain(f, info.ModTime())
		}
	}
}

// verifyAgain takes a damaged file for sound once a good copy has been put in its place.
func (d *folder) verifyAgain(seen *file, modified time.Time) {
	_, damage := seen.firstDamage(d.path(seen.name), seen.size())
	d.locked(func() {
		f := d.byName[seen.name]
		if f == nil || f.version != seen.version {
			return
		}
		f.verified = modified
		if damage == nil {
			f.damage = nil
			d.put(f) // so that readers open it anew
		}
	})
}

// sync makes what has been written outlast a power cut.
func (d *folder) sync() {
	var names []string
	stale := false
	d.locked(func() {
		stale = d.stale
		for _, f := range d.files {
			if f.unsynced {
				names, f.unsynced = append(names, f.name), false
			}
		}
	})
	for _, name := range names {
		if err := errors.Join(syncPath(d.path(name)), syncPath(d.sumsPath(name))); !errors.Is(err, os.ErrNotExist) {
			d.report(err)
		}
	}
	if stale {
		d.report(d.commit())
	}
}

// expire deletes the oldest files while the bounds say so. Only max_size takes one that is needed.
func (d *folder) expire(needed func(name string) bool) error {
	d.changing.Lock()
	defer d.changing.Unlock()
	expired := d.overdue(needed)
	if len(expired) == 0 {
		return nil
	}
	for _, f := range expired {
		d.locked(func() { d.drop(f.name) })
		d.raiseFloor(f.name)
	}
	_ = d.writeIndex() // a full disk may allow that only afterwards
	var failure error
	for _, f := range expired {
		failure = errors.Join(failure, removeIfThere(d.path(f.name)), removeIfThere(d.sumsPath(f.name)))
	}
	return errors.Join(failure, d.writeLists())
}

func (d *folder) overdue(needed func(name string) bool) []file {
	if !d.prepared {
		return nil
	}
	files, bounds, total := d.snapshot(), d.currentBounds(), int64(0)
	for i := range files {
		total += int64(files[i].size())
	}
	n := 0
	for ; n < len(files)-1; n++ {
		aged := time.Since(files[n].finished) > bounds.Keep && !needed(files[n].name)
		if !aged && total <= bounds.MaxSize {
			break
		}
		total -= int64(files[n].size())
	}
	return files[:n]
}
