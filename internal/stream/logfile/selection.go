package logfile

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"binlogmend/internal/mysql/binlog"
)

// Narrow narrows files to those from one place to another, and sets From, Until and PrimaryFile
// of the options to match. Each place is as for Between or, with relay logs, a position of the primary's.
func Narrow(ctx context.Context, files []File, from, until binlog.Position, options *Options) ([]File, error) {
	primaryFile := options.PrimaryFile
	if isPrimarys(files, from) {
		place, err := locate(ctx, files, from, atStart, *options)
		if err != nil {
			return nil, err
		}
		primaryFile, from = from.File, place
	}
	later, err := Between(files, from, binlog.Position{})
	if err != nil {
		return nil, err
	}
	options.From, options.PrimaryFile = from.Offset, primaryFile
	if isPrimarys(files, until) {
		until, err = locate(ctx, later, until, atEnd, *options)
		if err != nil {
			return nil, err
		}
	}
	options.Until = until.Offset
	return Between(files, from, until)
}

// isPrimarys reports whether a position names a file that can only be the primary's, behind some relay logs.
func isPrimarys(files []File, at binlog.Position) bool {
	name := baseName(at.File)
	ownSeries := slices.ContainsFunc(files, func(f File) bool { return stemOf(f.Name) == stemOf(name) })
	return numberOf(name) >= 0 && !ownSeries && slices.ContainsFunc(files, File.IsRelayLog)
}

func baseName(path string) string { return strings.TrimSuffix(filepath.Base(path), ".gz") }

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
	base := baseName(name)
	named := func(f File) bool { return f.Name == base }
	i := slices.IndexFunc(files, named)
	switch {
	case i < 0:
		return 0, fmt.Errorf("%q is not among the files to read: write FILE or FILE:OFFSET, such as %s:4, the first (an archive's index starts after its last gap)", name, files[0].Name)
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
