package logfile

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// splitName parts mysql-bin.000042 into mysql-bin and 42. A name with no number has -1.
func splitName(name string) (stem string, number int64) {
	if i := strings.LastIndexByte(name, '.'); i >= 0 {
		if n, err := strconv.ParseUint(name[i+1:], 10, 62); err == nil {
			return name[:i], int64(n)
		}
	}
	return name, -1
}

func stemOf(name string) string {
	stem, _ := splitName(name)
	return stem
}

func numberOf(name string) int64 {
	_, number := splitName(name)
	return number
}

var suffixed = regexp.MustCompile(`^(.+\.\d{6,})\D.*$`)

// origin is mysql-bin.000042 for mysql-bin.000042.xz, and for mysql-bin.000042 itself.
func origin(name string) string {
	if m := suffixed.FindStringSubmatch(name); m != nil && len(name)-len(stemOf(name)) < len(".000001") {
		return m[1]
	}
	return name
}

// Series is a pattern for the files that one server numbered along with f.
func (f File) Series() string {
	pattern := f.Name
	if stem, number := splitName(f.Name); number >= 0 {
		pattern = stem + ".[0-9]*"
	}
	if f.apart {
		return filepath.Join(realPath(filepath.Dir(f.Path)), pattern)
	}
	return pattern
}

// inOrder sorts by series and number. A stem is one series across folders,
// unless two files have one name, as those of two servers do.
func inOrder(files []File) []File {
	named, clashes := map[string]bool{}, map[string]bool{}
	for _, f := range files {
		if named[f.Name] {
			clashes[stemOf(f.Name)] = true
		}
		named[f.Name] = true
	}
	first, rank := map[string]int{}, map[string]int{}
	for i := range files {
		f := &files[i]
		f.apart = clashes[stemOf(f.Name)]
		series := f.Series()
		if _, known := first[series]; !known {
			first[series] = i
		}
		rank[f.Path] = first[series]
	}
	slices.SortStableFunc(files, func(a, b File) int {
		return cmp.Or(cmp.Compare(rank[a.Path], rank[b.Path]), cmp.Compare(numberOf(a.Name), numberOf(b.Name)))
	})
	return files
}

// distance is how many files later than f the server wrote g, or 0 if their names do not say.
func (f File) distance(g File) int64 {
	if m, n := numberOf(f.Name), numberOf(g.Name); m >= 0 && n > m && f.Series() == g.Series() {
		return n - m
	}
	return 0
}

// Misfit says why a binlog cannot be the one after before, whatever their numbers say, or gives "".
func (e Extent) Misfit(before Extent) string {
	if e.Relay || before.Relay || e.Format == nil || before.Format == nil {
		return ""
	}
	mine, theirs, number := e.Format.Event, before.Format.Event, numberOf(e.Name)
	// Within a folder, a changed server_id or a session's timestamp is the likelier cause.
	elsewhere := filepath.Dir(e.Path) != filepath.Dir(before.Path)
	switch {
	case numberOf(before.rotatesTo) >= 0 && numberOf(before.rotatesTo) != number:
		return before.Name + " says that the log goes on in " + strconv.Quote(before.rotatesTo)
	case numberOf(e.rotatesTo) >= 0 && numberOf(e.rotatesTo) != number+1:
		return "it seems to be another file under a new name: it says that the log goes on in " + strconv.Quote(e.rotatesTo)
	case elsewhere && mine.ServerID() != theirs.ServerID():
		return "another server wrote it than wrote " + before.Path
	case elsewhere && mine.Timestamp() < theirs.Timestamp():
		return "it was begun before " + before.Path + " was"
	}
	return ""
}
