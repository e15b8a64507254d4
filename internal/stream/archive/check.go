package archive

import (
	"errors"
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
