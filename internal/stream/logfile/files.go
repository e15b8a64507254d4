package logfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// File is a binlog or a relay log on disk.
type File struct {
	Path string
	Name string // as its server knew it: no folder, no ".gz"
	Size int64  // on disk, when it was listed

	Folder string   // the folder that was named, if it was found by searching one
	Copies []string // the paths of files that are left out, since this one holds all that they do

	apart bool // files of its stem clash, so each folder has a series of its own
}

// Expand lists the files that paths name. Each is a file (plain or gzipped), a
// folder or an index file. The files of one series come in the order of their
// numbers, whatever their folders. A file that is named twice, or copied, comes once.
func Expand(paths ...string) ([]File, error) {
	var files []File
	seen := map[string]bool{}
	for _, path := range paths {
		found, err := expand(path)
		if err != nil {
			return nil, err
		}
		for _, f := range found {
			if real := realPath(f.Path); !seen[real] {
				seen[real], files = true, append(files, f)
			}
		}
	}
	return inOrder(withoutCopies(files)), nil
}

func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute
	}
	return path
}

func expand(path string) ([]File, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return expandFolder(path)
	}
	f, err := stat(path)
	if err == nil && strings.EqualFold(filepath.Ext(path), ".index") {
		return expandIndex(path)
	}
	return []File{f}, err
}

func stat(path string) (File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return File{}, pathError(path, err)
	}
	if !info.Mode().IsRegular() {
		return File{}, fmt.Errorf("%s is not a regular file: save it to one first", path)
	}
	return File{Path: path, Name: strings.TrimSuffix(filepath.Base(path), ".gz"), Size: info.Size()}, nil
}

func pathError(path string, err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return fmt.Errorf("cannot read %s: %w", path, err)
}

// readStart gives up to n bytes from the start of a file's content.
func readStart(f File, n int) ([]byte, error) {
	c, err := openContent(f)
	if err != nil {
		return nil, err
	}
	defer c.close()
	return io.ReadAll(io.LimitReader(c, int64(n)))
}
