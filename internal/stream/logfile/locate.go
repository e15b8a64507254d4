package logfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream"
)

// wholeFile says what a position with no offset stands for.
type wholeFile byte

const (
	atStart wholeFile = iota
	atEnd
)

// locator looks for the place in relay logs at which the primary's log stands at a position.
type locator struct {
	wanted binlog.Position // with offset 0, the end of its file

	found   Place
	unnamed Place // the match in the stretch before the primary's file is named

	first, last binlog.Position // of all that was passed
	inFile      [2]uint64       // the first and last offsets that were passed in the wanted file
}

var errLocated = errors.New("located")

// locate turns a position of the primary's into the name of a relay log, and an offset in that.
func locate(ctx context.Context, files []File, at binlog.Position, whole wholeFile, options Options) (binlog.Position, error) {
	if slices.ContainsFunc(files, func(f File) bool { return f.Series() != files[0].Series() }) {
		return at, fmt.Errorf("%s is none of these files, and to find it in relay logs they must be named alone, as one series", at.File)
	}
	if at.Offset == 0 && whole == atStart {
		at.Offset = binlog.FirstOffset
	}
	l := locator{wanted: at}
	r := newReader(Options{Judge: stream.Judge{Storage: options.Judge.Storage}, From: options.From, PrimaryFile: options.PrimaryFile, Progress: options.Progress})
	r.visit = func(at binlog.Position, place Place) error {
		if place.Path == files[0].Path && place.Offset < options.From {
			return nil
		}
		return l.visit(at, place)
	}
	if _, err := r.read(ctx, files); err != nil && !errors.Is(err, errLocated) {
		return at, err
	}
	if l.found.Path == "" {
		return at, l.notFound()
	}
	i := slices.IndexFunc(files, func(f File) bool { return f.Path == l.found.Path })
	return binlog.Position{File: files[i].Name, Offset: l.found.Offset}, nil
}

func (l *locator) visit(at binlog.Position, place Place) error {
	if l.first.File == "" {
		l.first = at
	}
	firstNamed := l.last.File == UnknownFile && at.File != UnknownFile
	l.last = at
	wantsEnd := l.wanted.Offset == 0
	if firstNamed && l.unnamed.Path != "" && fileBefore(at) == l.wanted.File {
		l.found = l.unnamed
		if !wantsEnd {
			return errLocated
		}
	}
	switch {
	case at.File == UnknownFile && (wantsEnd || at.Offset == l.wanted.Offset && l.unnamed.Path == ""):
		l.unnamed = place
	case at == l.wanted:
		l.found = place
		return errLocated
	case at.File == l.wanted.File:
		l.inFile = [2]uint64{cmp.Or(l.inFile[0], at.Offset), at.Offset}
		if wantsEnd {
			l.found = place
		}
	case l.found.Path != "":
		return errLocated
	}
	return nil
}

// fileBefore names the primary's file in which the events lay that came before a Rotate to this position.
func fileBefore(to binlog.Position) string {
	if to.Offset > binlog.FirstOffset {
		return to.File
	}
	before, _ := binlog.StepFile(to.File, -1)
	return before
}

func (l *locator) notFound() error {
	switch {
	case l.first.File == "":
		return fmt.Errorf("cannot find %s: these relay logs hold nothing of the primary's", l.wanted)
	case l.last.File == UnknownFile:
		return fmt.Errorf("cannot find %s: these relay logs do not name the primary's file. "+
			"Add --primary-file with the name of the one in which they start", l.wanted)
	case l.inFile[0] != 0 && l.inFile[0] < l.wanted.Offset && l.wanted.Offset < l.inFile[1]:
		return fmt.Errorf("no event starts at %s in these relay logs", l.wanted)
	}
	return fmt.Errorf("cannot find %s: these relay logs hold the primary's log from %s to %s", l.wanted, l.first, l.last)
}
