package logfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"binlogmend/internal/mysql/binlog"
)

// reader is the state of one Read.
type reader struct {
	judged
	events  events
	relay   relay
	summary Summary
	extent  *Extent // of the file being read
	from    uint64  // events before this offset are passed over
	opened  uint64  // the start of the transaction that is being passed over, or 0
	until   uint64  // where the file being read is taken to end
	done    int64   // the size of the files before it
	next    *File   // its successor, if that is to be read
	more    bool    // a later file of its series is to be read

	// visit, if set, is told of the primary's position at each place between the events of relay logs. Nothing is judged then.
	visit func(binlog.Position, Place) error
}

// Read reads files in order. A file that is still being written or was cut
// short is read up to its last whole transaction, with a Note. A corrupt one
// ends the reading with an *Error, after the transactions before the damage.
// The summary is never nil.
func Read(ctx context.Context, files []File, options Options) (*Summary, error) {
	return newReader(options).read(ctx, files)
}

func newReader(options Options) *reader {
	r := &reader{judged: judged{options: options}, from: options.From, until: math.MaxUint64}
	r.tell = r.record
	r.relay.file = options.PrimaryFile
	return r
}

func (r *reader) read(ctx context.Context, files []File) (*Summary, error) {
	defer r.close()
	for i, f := range files {
		r.next = nil
		if i+1 < len(files) && f.distance(files[i+1]) == 1 {
			r.next = &files[i+1]
		}
		r.more = i+1 < len(files) && f.distance(files[i+1]) > 0
		if i > 0 && files[i-1].distance(f) > 1 {
			r.note(Gap, Place{f.Path, 0}, "%s missing before this file", between(files[i-1], f))
		}
		for _, path := range f.Copies {
			r.note(Copy, Place{path, 0}, "left out, since %s holds all of it", f.Path)
		}
		if i == len(files)-1 && r.options.Until != 0 {
			r.until = r.options.Until
		}
		if err := r.readFile(ctx, f); err != nil {
			return &r.summary, err
		}
		if err := r.checkUntil(); err != nil {
			return &r.summary, err
		}
		r.from, r.done = 0, r.done+f.Size
	}
	return &r.summary, nil
}

// between names the files that a server numbered after f and before g.
func between(f, g File) string {
	first, _ := binlog.StepFile(f.Name, 1) // both have numbers
	last, _ := binlog.StepFile(g.Name, -1)
	if f.distance(g) > 2 {
		return first + " to " + last + " are"
	}
	return first + " is"
}

// checkUntil speaks of an end that the file does not reach. In a closed file, that is a wrong name or number.
func (r *reader) checkUntil() error {
	size := r.events.offset + uint64(len(r.events.rest))
	if r.until == math.MaxUint64 || size >= r.until {
		return nil
	}
	if r.extent.closed {
		return &Error{Place{r.events.path, r.until}, fmt.Sprintf("the end that was asked for lies past the file's end, which is at %d", size)}
	}
	r.note(CutShort, Place{r.events.path, size}, "it ends here, before the offset %d that was asked for", r.until)
	return nil
}

func (r *reader) readFile(ctx context.Context, f File) error {
	c, err := openContent(f)
	if err != nil {
		return err
	}
	defer c.close()
	r.events = events{content: c, path: f.Path, window: r.events.window, until: r.until}
	r.events.reading = func() error {
		r.progress()
		return ctx.Err()
	}
	if err := r.events.takeMagic(); err != nil {
		return err
	}
	r.summary.Files = append(r.summary.Files, Extent{File: f, End: binlog.FirstOffset})
	r.extent = &r.summary.Files[len(r.summary.Files)-1]
	r.extent.Format, err = r.events.format()
	if errors.Is(err, io.EOF) {
		if r.from > binlog.FirstOffset && !r.events.reachedUntil() {
			return &Error{Place{f.Path, r.from}, "no event starts here: the file holds none"}
		}
		if !r.events.reachedUntil() {
			r.note(CutShort, r.events.place(), "it ends before its first event does")
		}
		r.leaveRelayLogs()
		return nil
	} else if err != nil {
		return err
	}
	r.extent.Relay = r.events.isRelayLog(r.extent.Format.Event) || r.amongRelayLogs(f)
	if r.extent.Relay {
		err = r.readRelayLog(ctx)
	} else {
		err = r.readBinlog(ctx)
	}
	if _, corrupt := errors.AsType[*Error](err); corrupt {
		// A stop before the damage is the first thing that went wrong.
		if earlier := r.flush(ctx); earlier != nil {
			err = earlier
		}
	}
	r.summary.Next = r.whole
	r.progress()
	return blameOldFormat(err, r.extent.Format.Version)
}

// amongRelayLogs tells the relay log that holds nothing of the primary's, and so looks like a binlog.
func (r *reader) amongRelayLogs(f File) bool {
	const nearlyEmpty = 1 << 10
	if before := r.summary.Files[:len(r.summary.Files)-1]; len(before) > 0 && before[len(before)-1].Relay {
		return before[len(before)-1].Series() == f.Series()
	}
	return f.Size < nearlyEmpty && r.next != nil && r.next.IsRelayLog()
}

func (r *reader) progress() {
	if r.options.Progress != nil {
		r.options.Progress(r.done + r.events.content.consumed())
	}
}

// passedOver reports whether the next event lies before Options.From.
func (r *reader) passedOver(e binlog.Event, checksum bool) (bool, error) {
	at, role := r.events.offset, e.Role(checksum)
	switch {
	case at < r.from && at+uint64(len(e)) > r.from:
		return true, &Error{Place{r.events.path, r.from}, fmt.Sprintf("no event starts here: the one before starts at %d", at)}
	case role == binlog.RoleFile, e.Type() == binlog.GTIDEvent, e.Type() == binlog.AnonymousGTIDEvent:
		r.opened = 0
	case role == binlog.RoleBegin:
		r.opened = 0
		if at < r.from {
			r.opened = at
		}
	case at >= r.from && r.opened != 0:
		return true, &Error{Place{r.events.path, r.from}, fmt.Sprintf("this is the middle of a transaction, which starts at %d", r.opened)}
	case role == binlog.RoleEnd:
		r.opened = 0
	}
	return at < r.from, nil
}

// checkEnd turns the error that ended a file's events into nil if it is the file's end.
func (r *reader) checkEnd(ctx context.Context, err error) error {
	switch {
	case !errors.Is(err, io.EOF):
		return err
	case r.events.offset < r.from:
		return &Error{Place{r.events.path, r.from}, fmt.Sprintf("no event starts here: the last one ends at %d", r.events.offset)}
	}
	r.extent.End = r.events.offset
	return r.flush(ctx)
}

// dropUnfinished leaves out what follows the last whole transaction, and says how far the file counts.
func (r *reader) dropUnfinished(kind NoteKind, why string) {
	at, lost := r.events.place(), len(r.events.rest) > 0
	if start, open := r.open(); open {
		at, lost = start, true
		r.extent.End = start.Offset
		if start.Path != r.events.path {
			r.endEarlierFile(start)
		}
	}
	r.close()
	if r.events.reachedUntil() {
		if lost {
			r.note(CutShort, at, "offset %d lies inside this transaction, which is left out", r.until)
		}
	} else if lost {
		r.note(kind, at, "%s; read up to here, its last whole transaction, and left out the unfinished one", why)
	} else {
		r.note(kind, at, "%s; read up to here, its last whole transaction", why)
	}
}

// endEarlierFile takes back what was counted from a place in an earlier relay log on.
func (r *reader) endEarlierFile(at Place) {
	for i := len(r.summary.Files) - 1; i >= 0; i-- {
		extent := &r.summary.Files[i]
		extent.End = binlog.FirstOffset
		if extent.Path == at.Path {
			extent.End = at.Offset
			return
		}
	}
}

func (r *reader) note(kind NoteKind, at Place, format string, args ...any) {
	hole := kind == Gap || (kind == CutShort || kind == StillOpen) && r.more
	r.tell(Note{Kind: kind, Place: at, Text: fmt.Sprintf(format, args...), Hole: hole})
}

func (r *reader) record(note Note) {
	r.summary.Notes = append(r.summary.Notes, note)
	if r.options.Note != nil {
		r.options.Note(note)
	}
}
