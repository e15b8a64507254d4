package archive

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
)

// The names under data_dir.
const (
	archiveName  = "archive"
	setAsideName = "set-aside"
	metaName     = ".meta" // in the archive, where no shell pattern and no search for binlogs looks
	manifestName = "archive.json"
	replicasName = "replicas.json"
	fillingName  = "filling" // an older file, until it is whole
	sumsSuffix   = ".sums"
)

// folder is the files on disk, and what is known of them.
type folder struct {
	dataDir string
	log     *slog.Logger
	lock    *Lock

	changing  sync.Mutex // held for each change of the disk but the growth of a file
	id        string     // in the manifest, which tells this archive from one that appears in its place
	prepared  bool       // the folder on disk is ours to write
	unmoved   []*aside   // their files are still here
	leftovers []string   // the paths of what a crash may have left half done

	mu         sync.Mutex // never held while the disk is used
	files      []*file    // oldest first
	byName     map[string]*file
	versions   uint64
	bounds     Bounds
	floor      string // the newest file that the bounds have ruled out
	facts      *storedFacts
	stale      bool // the manifest lacks a change
	writeError error
	fillError  error                // why the disk does not take an older file
	removed    map[string]time.Time // files that have vanished, and when
	interrupt  func()               // makes the writer start anew
}

func newFolder(options Options, log *slog.Logger) *folder {
	return &folder{dataDir: options.DataDir, log: log, bounds: options.Bounds, byName: map[string]*file{}, removed: map[string]time.Time{}, interrupt: func() {}}
}

func (d *folder) path(name string) string     { return filepath.Join(d.dataDir, archiveName, name) }
func (d *folder) metaPath(name string) string { return d.path(filepath.Join(metaName, name)) }
func (d *folder) sumsPath(name string) string { return d.metaPath(name + sumsSuffix) }

func (d *folder) locked(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f()
}

func (d *folder) snapshot() []file {
	d.mu.Lock()
	defer d.mu.Unlock()
	files := make([]file, len(d.files))
	for i, f := range d.files {
		files[i] = *f
	}
	return files
}

func (d *folder) find(name string) (file, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if f := d.byName[name]; f != nil {
		return *f, true
	}
	return file{}, false
}

func (d *folder) last() (file, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.files) == 0 {
		return file{}, false
	}
	return *d.files[len(d.files)-1], true
}

// put adds a file, in place of any of that name. The caller holds mu.
func (d *folder) put(f *file) {
	d.drop(f.name)
	d.versions++
	f.version = d.versions
	i := slices.IndexFunc(d.files, func(other *file) bool { return older(f.name, other.name) })
	if i < 0 {
		i = len(d.files)
	}
	d.files, d.byName[f.name] = slices.Insert(d.files, i, f), f
	delete(d.removed, f.name)
}

// drop forgets a file. The caller holds mu.
func (d *folder) drop(name string) {
	d.files = slices.DeleteFunc(d.files, func(f *file) bool { return f.name == name })
	delete(d.byName, name)
	d.stale = true
}

// begin starts the newest file. The manifest names it first, so that no crash leaves a file that nobody knows.
func (d *folder) begin(name string, format *binlog.Format) (*appender, error) {
	if !isFileName(name) {
		return nil, fmt.Errorf("the primary's file %q has no name that could be stored", name)
	}
	d.changing.Lock()
	defer d.changing.Unlock()
	if err := errors.Join(removeIfThere(d.path(name)), removeIfThere(d.sumsPath(name))); err != nil {
		return nil, err
	}
	begun := file{name: name, format: format}
	d.locked(func() {
		if n := len(d.files); n > 0 {
			d.files[n-1].finished = time.Now()
		}
		listed := begun
		d.put(&listed)
		begun.version = listed.version
	})
	if err := d.writeManifest(); err != nil {
		return nil, err
	}
	return openAppender(begun, d.path(name), d.sumsPath(name))
}

// update shows readers what an appender has written, and reports whether that is more.
func (d *folder) update(written *file) (grew bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f := d.byName[written.name]
	if f == nil || f.version != written.version {
		return false
	}
	grew = written.size() > f.size()
	d.stale = d.stale || f.empty() && grew || written.next != "" && f.next == ""
	f.blocks, f.stopped, f.unsynced = written.blocks, written.stopped, f.unsynced || grew
	if written.next != "" {
		f.next = written.next
	}
	return grew
}

// insert takes over a whole file that was written elsewhere. It never deletes events that the primary lacks.
func (d *folder) insert(f file, dataPath, sumsPath string) error {
	d.changing.Lock()
	defer d.changing.Unlock()
	if ours, found := d.find(f.name); found && ours.size() > f.size() {
		longer := &aside{folder: d.newAsideFolder(), files: []string{f.name}, asideRecord: asideRecord{Version: formatVersion, Unlisted: true}}
		d.log.Error("the primary's "+f.name+" is shorter than the archive's, which is set aside", "folder", longer.folder)
		if err := d.move(longer); err != nil {
			return err
		}
	}
	if err := os.Rename(sumsPath, d.sumsPath(f.name)); err != nil {
		return err
	}
	if err := os.Rename(dataPath, d.path(f.name)); err != nil {
		return err
	}
	f.finished = time.Now()
	d.locked(func() { d.put(&f) })
	return d.writeLists()
}

// joinAfterStop lets the last file lead to the next one if it is whole, which only its Stop event can show.
func (d *folder) joinAfterStop(next string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	before, _ := binlog.StepFile(next, -1)
	if f := d.byName[before]; f != nil && f.stopped && f.next == "" {
		f.next, d.stale = next, true
		d.interrupt()
	}
}

func (d *folder) setBounds(bounds Bounds) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if bounds.MaxSize > d.bounds.MaxSize || bounds.Keep > d.bounds.Keep {
		d.floor = ""
	}
	d.bounds, d.stale = bounds, true
}

func (d *folder) currentBounds() Bounds {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.bounds
}

func (d *folder) raiseFloor(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !older(name, d.floor) {
		d.floor, d.stale = name, true
	}
}

func (d *folder) noteFacts(address string, facts *primary.Facts) {
	d.mu.Lock()
	defer d.mu.Unlock()
	old := d.facts
	if old != nil && old.Address == address && old.Greeting == facts.Greeting && maps.Equal(old.Variables, facts.Variables) &&
		(old.Skew-facts.Skew).Abs() <= time.Second {
		return
	}
	d.facts = &storedFacts{Address: address, Greeting: facts.Greeting, Variables: facts.Variables, ServerID: facts.ServerID, Skew: facts.Skew}
	d.stale = true
}

func (d *folder) storedFacts() *storedFacts {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.facts
}

func (d *folder) sameUUID(facts *primary.Facts) bool {
	stored := d.storedFacts()
	return stored == nil || stored.Variables["server_uuid"] == facts.Variables["server_uuid"]
}

func (d *folder) setWriteError(err error) {
	var before error
	d.locked(func() { before, d.writeError = d.writeError, err })
	switch {
	case err != nil && before == nil:
		d.log.Error("cannot write the archive; what it lacks is served from the primary", "folder", d.path(""), "cause", err)
	case err == nil && before != nil:
		d.log.Info("the archive is being written again")
	}
}

// noteDamage has a file fetched again. Until then its sound blocks are still served.
func (d *folder) noteDamage(seen *file, cause error) {
	vanished, news := errors.Is(cause, fs.ErrNotExist), false
	d.locked(func() {
		f := d.byName[seen.name]
		news = f != nil && f.version == seen.version && (f.damage == nil || vanished)
		if !news {
			return
		}
		if f == d.files[len(d.files)-1] {
			d.interrupt()
		}
		f.damage, d.stale = cause, true
		if vanished {
			d.drop(f.name)
			d.removed[f.name] = time.Now()
		}
	})
	if news {
		d.log.Error("the archive's "+seen.name+" is damaged or missing; it is served from the primary and fetched again, if the primary still has it", "cause", cause)
	}
}

// trouble is what an operator should see to.
func (d *folder) trouble() error {
	const shownFor = time.Hour // a file that was removed on purpose is no lasting fault
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.writeError != nil {
		return d.writeError
	}
	for _, f := range d.files {
		if f.damage != nil {
			return fmt.Errorf("%s is damaged: %w", f.name, f.damage)
		}
	}
	maps.DeleteFunc(d.removed, func(_ string, when time.Time) bool { return time.Since(when) > shownFor })
	if len(d.removed) > 0 {
		return fmt.Errorf("%s has been removed from the archive", slices.Min(slices.Collect(maps.Keys(d.removed))))
	}
	return d.fillError
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
