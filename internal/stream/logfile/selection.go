package logfile

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"binlogmend/internal/mysql/binlog"
)

// Between narrows files to those from one place to another, each given as the
// name of one of them and an offset in it. A zero position is no bound. The
// offsets are for Options.From and Options.Until.
func Between(files []File, from, until binlog.Position) ([]File, error) {
	first, err := indexOf(files, from.File, 0)
	if err != nil {
		return nil, err
	}
	last, err := indexOf(files, until.File, len(files)-1)
	if err != nil {
		return nil, err
	}
	if first > last || first == last && until.Offset != 0 && until.Offset < from.Offset {
		return nil, fmt.Errorf("the end, %s, lies before the start, %s", until, from)
	}
	return files[first : last+1], nil
}

func indexOf(files []File, name string, otherwise int) (int, error) {
	if name == "" {
		return otherwise, nil
	}
	base := strings.TrimSuffix(filepath.Base(name), ".gz")
	named := func(f File) bool { return f.Name == base }
	i := slices.IndexFunc(files, named)
	switch {
	case i < 0:
		return 0, fmt.Errorf("%s is not among the files to read", name)
	case slices.ContainsFunc(files[i+1:], named):
		return 0, fmt.Errorf("several of the files to read are called %s: name one folder at a time", base)
	case files[i].apart:
		return 0, fmt.Errorf("different files of the series of %s share a name, so their order is not known: name one folder at a time", base)
	}
	return i, nil
}

// TotalSize is the size of files on disk, which Options.Progress counts up to.
func TotalSize(files []File) (size int64) {
	for _, f := range files {
		size += f.Size
	}
	return size
}

// IsRelayLog reports whether a replica wrote f. A file that cannot be read is none.
func (f File) IsRelayLog() bool {
	c, err := openContent(f)
	if err != nil {
		return false
	}
	defer c.close()
	s := events{content: c, until: math.MaxUint64, reading: func() error { return nil }}
	if s.takeMagic() != nil {
		return false
	}
	format, err := s.format()
	return err == nil && s.isRelayLog(format.Event)
}
