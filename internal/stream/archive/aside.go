package archive

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"binlogmend/internal/mysql/binlog"
)

const asideRecordName = "history.json"

// aside is the files of a history that the primary no longer holds. They may be the only copy.
type aside struct {
	asideRecord
	folder  string
	files   []string    // to be moved there
	pending atomic.Bool // the disk has not allowed that yet
}

type asideRecord struct {
	Version  int               `json:"version"`
	Fork     place             `json:"same_up_to"` // zero if the next history shares nothing with it
	Replicas map[uint32]*place `json:"replicas"`   // where those that read it were last seen, by server id

	// Moved says that primary.address was changed, after which an operator points each replica anew.
	Moved bool `json:"primary_moved,omitzero"`

	// Unlisted files were found with no manifest, or replaced by shorter ones. Nothing says that a replica stands in them.
	Unlisted bool `json:"unlisted,omitzero"`
}

// place is a position as it is stored.
type place struct {
	File   string    `json:"file"`
	Offset uint64    `json:"offset"`
	Seen   time.Time `json:"seen,omitzero"`

	// Of the replica that was seen there.
	User    string `json:"user,omitzero"`
	Address string `json:"address,omitzero"`
}

func (p *place) position() binlog.Position { return binlog.Position{File: p.File, Offset: p.Offset} }

// setAside takes files out of the archive at once, and moves them as soon as the disk allows.
func (d *folder) setAside(files []file, record asideRecord) *aside {
	d.changing.Lock()
	defer d.changing.Unlock()
	old := &aside{folder: d.newAsideFolder(), asideRecord: record}
	old.pending.Store(true)
	d.locked(func() {
		for _, f := range files {
			old.files = append(old.files, f.name)
			d.drop(f.name)
		}
		clear(d.removed)
		if len(d.files) == 0 {
			d.floor, d.facts = "", nil
		}
	})
	d.unmoved = append(d.unmoved, old)
	if d.prepared && d.moveAside() == nil {
		_ = d.writeLists() // the writer does so again, and reports a failure
	} else {
		d.prepared = false
	}
	return old
}

func (d *folder) newAsideFolder() string {
	stem := filepath.Join(d.dataDir, setAsideName, time.Now().UTC().Format("20060102T150405Z"))
	for n, path := 2, stem; ; n, path = n+1, fmt.Sprintf("%s-%d", stem, n) {
		_, err := os.Lstat(path)
		if err != nil && !slices.ContainsFunc(d.unmoved, func(other *aside) bool { return other.folder == path }) {
			return path
		}
	}
}

func (d *folder) moveAside() error {
	for len(d.unmoved) > 0 {
		if err := d.move(d.unmoved[0]); err != nil {
			return err
		}
		d.unmoved = d.unmoved[1:]
	}
	return nil
}

// move writes the record first, so that no crash lets a replica of that history in.
func (d *folder) move(old *aside) error {
	if err := os.MkdirAll(old.folder, 0o700); err != nil {
		return err
	}
	if err := writeJSON(filepath.Join(old.folder, asideRecordName), old.asideRecord); err != nil {
		return err
	}
	var moved []string
	for _, name := range old.files {
		target := filepath.Join(old.folder, name)
		if err := os.Rename(d.path(name), target); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if _, err := os.Stat(target); err == nil {
			moved = append(moved, name)
		}
		_ = os.Remove(d.sumsPath(name)) // the next file of that name replaces them anyway
	}
	err := replaceIndex(old.folder, moved)
	old.pending.Store(err != nil)
	return err
}

// loadAsides gives them oldest first. One whose record is lost still has its files to go by.
func (d *folder) loadAsides() (found []*aside) {
	root := filepath.Join(d.dataDir, setAsideName)
	entries, _ := os.ReadDir(root) // most archives have none
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		old := &aside{folder: filepath.Join(root, entry.Name())}
		text, _ := os.ReadFile(filepath.Join(old.folder, asideRecordName))
		if json.Unmarshal(text, &old.asideRecord) != nil {
			old.asideRecord = asideRecord{}
		}
		found = append(found, old)
	}
	return found
}

// fileSpot is what lies at an offset of a file.
type fileSpot byte

const (
	beyondFile   fileSpot = iota // the file is not there, or is shorter
	insideEvent                  // nobody can stand there
	beforeChange                 // only the events that open a file lie before it, as in any history
	afterChange
)

// holds reports whether a replica that asks for a position has read this history past the fork.
//
// Its request names only a file and an offset, which two histories may both have. So this goes by whether one
// can stand there at all, and by where the replica was last seen. Where it may be either, it is stopped.
func (old *aside) holds(d *folder, replica *Replica, primarysEnd binlog.Position) bool {
	at, fork, seen := replica.From, old.Fork.position(), old.Replicas[replica.ServerID]
	if fork.File != "" && (at == fork || precedes(at, fork)) {
		return replica.InDetour && at.File == fork.File && seen != nil && precedes(fork, seen.position())
	}
	path := filepath.Join(old.folder, at.File)
	if old.pending.Load() {
		path = d.path(at.File)
	}
	spot := spotIn(path, at.Offset)
	if replica.InDetour { // nobody points a replica at one
		return spot == beforeChange || spot == afterChange || spot == beyondFile && seen != nil
	}
	switch spot {
	case afterChange: // a stranger that asks for the primary's very end has just been given that position
		return seen != nil || at != primarysEnd
	case beforeChange: // a replica that was elsewhere has been pointed here
		if seen == nil || at.File == fork.File || seen.File != at.File {
			return false
		}
		pointedBack := old.Moved && at.Offset == binlog.FirstOffset && seen.Offset > at.Offset
		return !pointedBack && spotIn(path, seen.Offset) == beforeChange
	case beyondFile:
		if seen == nil {
			return false
		}
		if at.Offset <= binlog.FirstOffset {
			return seen.position() == at && at.File != fork.File
		}
		return seen.mayHaveFallenBackTo(at)
	}
	return false
}

// mayHaveFallenBackTo allows for a replica that kept less than it was sent: it stopped with events on the way, or dropped its relay log.
func (p *place) mayHaveFallenBackTo(at binlog.Position) bool {
	before, _ := binlog.StepFile(p.File, -1)
	return at.File == p.File && at.Offset <= p.Offset || at.File == before
}

func spotIn(path string, offset uint64) fileSpot {
	const previousGTIDs, checkpoint = 35, 161
	open, err := os.Open(path)
	if err != nil {
		return beyondFile
	}
	defer func() { _ = open.Close() }() // it was only read
	size, err := open.Seek(0, io.SeekEnd)
	if err != nil || offset > uint64(size) {
		return beyondFile
	}
	header := make(binlog.Event, binlog.HeaderSize)
	startsEvent := func(at uint64) bool {
		_, err := open.ReadAt(header, int64(at))
		return err == nil && header.Size() >= binlog.HeaderSize && header.LogPos() == uint32(at+uint64(header.Size()))
	}
	at := uint64(binlog.FirstOffset)
	for at < offset && startsEvent(at) && slices.Contains([]binlog.Type{binlog.FormatEvent, previousGTIDs, checkpoint, gtidListEvent}, header.Type()) {
		at += uint64(header.Size())
	}
	switch {
	case at == offset:
		return beforeChange
	case offset == uint64(size) || startsEvent(offset):
		return afterChange
	}
	return insideEvent
}
