package logfile

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"binlogmend/internal/binlog"
)

// File is a binlog or a relay log on disk.
type File struct {
	Path string
	Name string // as its server knew it: no folder, no ".gz"
	Size int64  // on disk, when it was listed
}

// Expand lists the files that paths name. Each is a file (plain or gzipped), a
// folder or an index file. The files of one series come in the order of their
// numbers, and a file that is named twice comes once.
func Expand(paths ...string) ([]File, error) {
	var files []File
	seen, series := map[string]bool{}, map[string]int{}
	for _, path := range paths {
		found, err := expand(path)
		if err != nil {
			return nil, err
		}
		for _, f := range found {
			if real := realPath(f.Path); !seen[real] {
				seen[real], files = true, append(files, f)
			}
			if _, known := series[f.series()]; !known {
				series[f.series()] = len(series)
			}
		}
	}
	slices.SortStableFunc(files, func(a, b File) int {
		_, m := splitName(a.Name)
		_, n := splitName(b.Name)
		return cmp.Or(cmp.Compare(series[a.series()], series[b.series()]), cmp.Compare(m, n))
	})
	return files, nil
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
	if err == nil && strings.HasSuffix(path, ".index") {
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

// expandFolder goes by content, so that a whole data directory will do. A file
// that is numbered like a binlog beside it is kept, so that its damage is reported.
func expandFolder(dir string) ([]File, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, pathError(dir, err)
	}
	var files []File
	binlogs, series := map[string]bool{}, map[string]bool{}
	for _, entry := range entries {
		f, err := stat(filepath.Join(dir, entry.Name()))
		if err != nil {
			continue
		}
		files = append(files, f)
		switch start, err := readStart(f, len(binlog.Magic)); {
		case string(start) == binlog.Magic, string(start) == encryptedMagic:
			binlogs[f.Path], series[f.series()] = true, true
		case errors.Is(err, fs.ErrPermission) && f.numbered():
			return nil, err
		}
	}
	files = slices.DeleteFunc(files, func(f File) bool { return !binlogs[f.Path] && (!f.numbered() || !series[f.series()]) })
	if len(files) == 0 {
		return nil, fmt.Errorf("the folder %s holds no binlog and no relay log", dir)
	}
	return files, nil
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

func expandIndex(path string) ([]File, error) {
	index, err := os.Open(path)
	if err != nil {
		return nil, pathError(path, err)
	}
	defer func() { _ = index.Close() }()
	var files []File
	lines := bufio.NewScanner(index)
	for n := 1; lines.Scan(); n++ {
		if entry := strings.TrimSpace(lines.Text()); entry != "" {
			f, found := findListed(filepath.Dir(path), entry)
			if !found {
				return nil, fmt.Errorf("%s, line %d: cannot find %.200q; name the files or their folder instead", path, n, entry)
			}
			files = append(files, f)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, pathError(path, err)
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("the index %s lists no file", path)
	}
	return files, nil
}

// findListed looks beside the index first: a copied index still holds the paths of the live files.
func findListed(dir, entry string) (File, bool) {
	listed := entry
	if !filepath.IsAbs(entry) {
		listed = filepath.Join(dir, entry)
	}
	beside := filepath.Join(dir, filepath.Base(entry))
	for _, path := range []string{beside, beside + ".gz", listed, listed + ".gz"} {
		if f, err := stat(path); err == nil {
			return f, true
		}
	}
	return File{}, false
}

// splitName parts mysql-bin.000042 into mysql-bin and 42. A name with no number has -1.
func splitName(name string) (stem string, number int64) {
	if i := strings.LastIndexByte(name, '.'); i >= 0 {
		if n, err := strconv.ParseUint(name[i+1:], 10, 62); err == nil {
			return name[:i], int64(n)
		}
	}
	return name, -1
}

func (f File) numbered() bool {
	_, number := splitName(f.Name)
	return number >= 0
}

func (f File) series() string {
	stem, _ := splitName(f.Name)
	return filepath.Join(filepath.Dir(f.Path), stem)
}

// distance is how many files later than f the server wrote g, or 0 if their names do not say.
func (f File) distance(g File) int64 {
	stem, m := splitName(f.Name)
	if other, n := splitName(g.Name); stem == other && m >= 0 && n > m {
		return n - m
	}
	return 0
}
