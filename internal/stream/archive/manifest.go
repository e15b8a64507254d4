package archive

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"binlogmend/internal/mysql/binlog"
)

// formatVersion covers the manifest, the sums, and the records of replicas and of other histories.
const formatVersion = 1

// manifest is the folder's table of contents.
type manifest struct {
	Version int          `json:"version"`
	ID      string       `json:"id"`
	Primary *storedFacts `json:"primary"`
	Bounds  Bounds       `json:"bounds"`
	Floor   string       `json:"floor"`
	Files   []listedFile `json:"files"`
}

type storedFacts struct {
	Address   string            `json:"address"`
	Greeting  string            `json:"greeting"`
	Variables map[string]string `json:"variables"`
	ServerID  uint32            `json:"server_id"`
	Skew      time.Duration     `json:"skew"`
}

type listedFile struct {
	Name     string    `json:"name"`
	Format   []byte    `json:"format"` // its Format_description
	Size     uint64    `json:"size"`   // the last file may have grown since
	Next     string    `json:"next,omitzero"`
	Stopped  bool      `json:"stopped,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
	Damaged  bool      `json:"damaged,omitzero"`
}

var errUnreadable = errors.New("it is no manifest of an archive")

// isFileName reports whether a name from the primary or the manifest is that of a binlog, and stays in the folder.
func isFileName(name string) bool {
	_, numbered := binlog.StepFile(name, 1)
	return numbered && filepath.IsLocal(name) && !strings.ContainsAny(name, "/\\\n\x00")
}

func parseManifest(text []byte) (*manifest, error) {
	var m manifest
	err := json.Unmarshal(text, &m)
	if m.Version > formatVersion {
		return nil, fmt.Errorf("the archive has format %d, and this binlogmend knows only %d: upgrade it, or name another data_dir", m.Version, formatVersion)
	}
	if err != nil || m.Version < 1 {
		return nil, errUnreadable
	}
	seen := map[string]bool{}
	for _, f := range m.Files {
		if !isFileName(f.Name) || seen[f.Name] || seen[f.Next] || f.Next == f.Name || binlog.Event(f.Format).Check() != nil {
			return nil, errUnreadable
		}
		seen[f.Name] = true
	}
	return &m, nil
}

func (d *folder) readManifest() (*manifest, error) {
	text, err := os.ReadFile(d.metaPath(manifestName))
	if err != nil {
		return nil, err
	}
	return parseManifest(text)
}

// load takes up what is on disk, and changes nothing there. What is wrong with the folder as a whole, prepare reports.
func (d *folder) load() {
	d.leftovers = []string{d.metaPath(fillingName)}
	m, err := d.readManifest()
	if err != nil {
		d.id = rand.Text()
		return
	}
	bounds := d.currentBounds()
	d.locked(func() { d.id, d.facts, d.bounds, d.floor = m.ID, m.Primary, m.Bounds, m.Floor })
	d.setBounds(bounds)
	for i, listed := range m.Files {
		d.loadFile(listed, i >= len(m.Files)-1)
	}
}

func (d *folder) loadFile(listed listedFile, last bool) {
	f := &file{name: listed.Name, finished: listed.Finished}
	records, _ := os.ReadFile(d.sumsPath(f.name)) // without them it is recovered or damaged
	f.blocks = decodeBlocks(records)
	summed := f.size()
	var damage error
	f.format, damage = binlog.ParseFormat(listed.Format)
	if damage != nil {
		return
	}
	if last {
		damage = f.recover(d.path(f.name))
	} else {
		damage = checkSize(d.path(f.name), f.size(), listed.Size)
	}
	if !last && damage == nil && listed.Damaged {
		damage = errors.New("some of its bytes are not those that were written")
	}
	if last && f.empty() && listed.Size <= binlog.FirstOffset {
		d.leftovers = append(d.leftovers, d.path(f.name))
		return
	}
	if last && f.size() < summed {
		d.log.Warn("the archive's last file was cut back to its last whole event", "file", f.name, "from", summed, "to", f.size())
	}
	if f.size() == listed.Size {
		f.next, f.stopped = listed.Next, listed.Stopped
	}
	d.locked(func() { d.put(f) })
	if damage != nil {
		d.noteDamage(f, damage)
	}
}

// checkSize is for a file that no longer grows.
func checkSize(path string, summed, listed uint64) error {
	info, err := os.Stat(path)
	if err == nil && (uint64(info.Size()) != listed || summed != listed) {
		return fmt.Errorf("it has %d bytes and sums for %d, where %d were written", info.Size(), summed, listed)
	}
	return err
}

// prepare makes the folder fit for writing, at the start and after each failure.
func (d *folder) prepare(interrupt func()) error {
	d.changing.Lock()
	defer d.changing.Unlock()
	d.prepared = false
	d.locked(func() { d.interrupt = interrupt })
	if err := d.lock.hold(); err != nil {
		return err
	}
	if err := os.MkdirAll(d.metaPath(""), 0o700); err != nil {
		return err
	}
	switch m, err := d.readManifest(); {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, errUnreadable):
	case err != nil:
		return err
	case m.ID != d.id:
		return errors.New("another archive has appeared in the folder: restart the proxy to use it")
	}
	if err := errors.Join(d.moveAside(), d.sweep()); err != nil {
		return err
	}
	d.prepared = true
	return d.writeLists()
}

// sweep sets aside the binlogs that the manifest does not know, and deletes what a crash has left half done.
func (d *folder) sweep() error {
	for _, path := range d.leftovers {
		if err := removeIfThere(path); err != nil {
			return err
		}
	}
	d.leftovers = nil
	entries, err := os.ReadDir(d.path(""))
	var strangers []string
	for _, entry := range entries {
		if _, known := d.find(entry.Name()); !known && isFileName(entry.Name()) {
			strangers = append(strangers, entry.Name())
		}
	}
	if len(strangers) == 0 {
		return err
	}
	unknown := &aside{folder: d.newAsideFolder(), files: strangers, asideRecord: asideRecord{Version: formatVersion, Unlisted: true}}
	d.log.Error("the archive holds files that its manifest does not know; they are set aside", "folder", unknown.folder, "files", len(strangers))
	return d.move(unknown)
}

// commit brings the manifest and the index up to date.
func (d *folder) commit() error {
	d.changing.Lock()
	defer d.changing.Unlock()
	return d.writeLists()
}

func (d *folder) writeLists() error {
	return errors.Join(d.writeManifest(), d.writeIndex())
}

func (d *folder) writeManifest() error {
	if !d.prepared {
		return nil
	}
	m := manifest{Version: formatVersion, ID: d.id}
	d.locked(func() {
		m.Primary, m.Bounds, m.Floor, d.stale = d.facts, d.bounds, d.floor, false
		for _, f := range d.files {
			m.Files = append(m.Files, listedFile{f.name, f.format.Event, f.size(), f.next, f.stopped, f.finished, f.damage != nil})
		}
	})
	return writeJSON(d.metaPath(manifestName), m)
}

// writeIndex lists no file from before a gap, so that nobody replays across one.
func (d *folder) writeIndex() error {
	if !d.prepared {
		return nil
	}
	var names []string
	for _, f := range unbrokenRun(d.snapshot()) {
		if !f.empty() {
			names = append(names, f.name)
		}
	}
	return replaceIndex(d.path(""), names)
}

// replaceIndex writes the index as a server does, under the name of the last file's series, and leaves no other.
func replaceIndex(dir string, names []string) error {
	var own, text string
	for _, name := range names {
		own = strings.TrimSuffix(name, filepath.Ext(name)) + ".index"
		text += "./" + name + "\n"
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".index" && entry.Name() != own {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	if own == "" || err != nil {
		return err
	}
	return replaceFile(filepath.Join(dir, own), []byte(text))
}

func writeJSON[T manifest | replicasRecord | asideRecord](path string, record T) error {
	text, err := json.MarshalIndent(record, "", "\t")
	if err != nil {
		return err
	}
	return replaceFile(path, text)
}

// replaceFile leaves the old content or the new, whenever the power fails.
func replaceFile(path string, content []byte) error {
	draft := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".new")
	err := os.WriteFile(draft, content, 0o600)
	if err == nil {
		err = syncPath(draft)
	}
	if err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		_ = os.Remove(draft) // if it was made at all
		return err
	}
	return syncPath(filepath.Dir(path))
}

func syncPath(path string) error {
	open, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(open.Sync(), open.Close())
}
