package archive

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Check tests whether an archive could be written under dataDir, and leaves nothing behind. It gives
// the bytes that are free on that disk, and those that the archive has now. A folder that can be made passes.
func Check(dataDir string) (free, used int64, err error) {
	d := newFolder(Options{DataDir: dataDir}, nil)
	dir := d.path("")
	for _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir); _, err = os.Stat(dir) {
		dir = filepath.Dir(dir)
	}
	probe, err := os.CreateTemp(dir, ".binlogmend-check-")
	if err != nil {
		return 0, 0, err
	}
	_, err = probe.WriteString("binlogmend")
	if err := errors.Join(err, probe.Close(), os.Remove(probe.Name())); err != nil {
		return 0, 0, err
	}
	m, err := d.readManifest()
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errUnreadable) {
		return 0, 0, err
	}
	if err == nil {
		for _, listed := range m.Files {
			if info, err := os.Stat(d.path(listed.Name)); err == nil {
				used += info.Size()
			}
		}
	}
	free, err = freeSpace(dir)
	return free, used, err
}

// Verify compares a file that lies in an archive with its sums, up to an offset, for those who open it by its path.
// Any other file passes. So does one that is cut short, which its reader finds out by itself.
func Verify(path string, until uint64) error {
	records, err := os.ReadFile(filepath.Join(filepath.Dir(path), metaName, filepath.Base(path)+sumsSuffix))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	f := file{name: filepath.Base(path), blocks: decodeBlocks(records)}
	offset, err := f.firstDamage(path, until)
	if err == nil || errors.Is(err, io.EOF) {
		return nil
	}
	return fmt.Errorf("the archive's %s is damaged: %w; take that file from the primary or a backup, or end before the damage with --until %s:%d",
		path, err, f.name, offset)
}
