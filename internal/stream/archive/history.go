package archive

import (
	"context"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"slices"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
	"binlogmend/internal/stop"
)

// The trail reaches back so far, across files: two histories may begin files of one name in the same second.
const (
	trailSize = 1 << 20
	trailSums = 64
)

// history is the binlog of one primary, from one RESET MASTER or lost tail to the next.
type history struct {
	tail     *tail
	trail    []checksummed // what the primary must still hold, oldest first; the tap's own
	jumped   bool          // the next chunk does not follow the trail, and begins a new one
	lifetime context.Context
	end      context.CancelFunc
	next     chan struct{} // closed when another has taken its place
}

// checksummed is some events of one file, known by their sum.
type checksummed struct {
	start  binlog.Position
	size   uint64
	sum    uint32
	format *binlog.Format
}

// beginHistory goes on from what the folder holds.
func (a *Archive) beginHistory() *history {
	files := a.folder.snapshot()
	h := &history{tail: newTail(binlog.Position{}, nil), trail: trailOf(files), next: make(chan struct{})}
	if len(files) > 0 {
		last := &files[len(files)-1]
		h.tail = newTail(last.after(), last.format)
	}
	h.lifetime, h.end = context.WithCancel(context.Background())
	if old := a.history.Swap(h); old != nil {
		close(old.next)
	}
	return h
}

func (h *history) ended() bool { return h.lifetime.Err() != nil }

// bind gives a context that also ends with the history.
func (h *history) bind(ctx context.Context) (bound context.Context, release func()) {
	bound, cancel := context.WithCancelCause(ctx)
	unbind := context.AfterFunc(h.lifetime, func() { cancel(errOtherHistory) })
	return bound, func() { unbind(); cancel(nil) }
}

func (h *history) jump(to binlog.Position) {
	if h.tail.view().head != to {
		h.tail.jump(to)
	}
	h.jumped = true
}

func (h *history) add(c chunk) {
	h.tail.add(c) // first, since readers are waiting
	if h.jumped {
		h.trail, h.jumped = nil, false
	}
	last := len(h.trail) - 1
	if last < 0 || h.trail[last].start.File != c.start.File || h.trail[last].size >= chunkSize {
		h.trail = append(shorten(h.trail), checksummed{start: c.start, format: c.format})
		last = len(h.trail) - 1
	}
	s := &h.trail[last]
	s.size, s.sum = s.size+uint64(len(c.data)), crc32.Update(s.sum, castagnoli, c.data)
}

func shorten(trail []checksummed) []checksummed {
	size := uint64(0)
	for i, s := range slices.Backward(trail) {
		size += s.size
		if size >= trailSize || len(trail)-i >= trailSums {
			return trail[i:]
		}
	}
	return trail
}

// trailOf takes the trail from the sums of the last files, which hold even if the files are damaged.
func trailOf(files []file) (trail []checksummed) {
	for _, f := range slices.Backward(unbrokenRun(files)) {
		var own []checksummed
		for i := max(f.blocks.count()-trailSums, 0); i < f.blocks.count(); i++ {
			start, b := f.blocks.start(i), f.blocks.at(i)
			own = append(own, checksummed{binlog.Position{File: f.name, Offset: start}, b.end - start, b.sum, f.format})
		}
		trail = append(own, trail...)
		if short := shorten(trail); len(short) < len(trail) || len(own) < f.blocks.count() {
			return short
		}
	}
	return trail
}

// lengthen adds the files that were filled in behind a trail that starts with a file.
func lengthen(trail []checksummed, files []file) []checksummed {
	if len(trail) == 0 || trail[0].start.Offset != binlog.FirstOffset {
		return trail
	}
	before := slices.IndexFunc(files, func(f file) bool { return f.next == trail[0].start.File })
	return shorten(append(trailOf(files[:before+1]), trail...))
}

// comparison is how the primary's binlog stands to the archive.
type comparison struct {
	facts    *primary.Facts // from before it was made
	other    bool           // it is another history
	purgedTo string         // its oldest file, if that is later than all of ours
}

func (a *Archive) compare(ctx context.Context, trail []checksummed) (comparison, error) {
	facts, err := a.primary.FreshFacts(ctx)
	if err != nil {
		return comparison{}, err
	}
	same, err := a.holds(ctx, trail)
	if same || err != nil {
		return comparison{facts: facts}, err
	}
	first, format, err := a.primarysFirst(ctx)
	if err != nil {
		return comparison{}, err
	}
	if kept := unpurged(trail, first); len(kept) > 0 {
		same, err = a.holds(ctx, kept) // if nothing was purged, this rules out a passing error 1236
		return comparison{facts: facts, other: !same}, err
	}
	// No bytes are left to compare, so it must at least be the same server, and later.
	ours := trail[len(trail)-1].format.Event
	if format.Event.ServerID() != ours.ServerID() || format.Event.Timestamp() < ours.Timestamp() || !a.folder.sameUUID(facts) {
		return comparison{facts: facts, other: true}, nil
	}
	return comparison{facts: facts, purgedTo: first}, nil
}

func unpurged(trail []checksummed, first string) []checksummed {
	return slices.DeleteFunc(slices.Clone(trail), func(s checksummed) bool { return older(s.start.File, first) })
}

// primarysFirst finds its oldest file with a dump, since an old primary lists its files only to SUPER.
func (a *Archive) primarysFirst(ctx context.Context) (string, *binlog.Format, error) {
	dump, err := a.primary.DumpVerbatim(ctx, startOf(""), 0)
	if err != nil {
		return "", nil, err
	}
	defer dump.Close()
	if _, err := dump.Next(); err != nil {
		return "", nil, err
	}
	return dump.At().File, dump.Format(), nil
}

// holds reports whether the primary's binlog has these events, one after the other.
func (a *Archive) holds(ctx context.Context, trail []checksummed) (same bool, err error) {
	if len(trail) > 0 && trail[0].start.Offset > math.MaxUint32 { // no dump can start there
		trail = []checksummed{{start: startOf(trail[0].start.File), format: trail[0].format}}
	}
	for same = true; same && len(trail) > 0; {
		same, trail, err = a.holdsAsFarAsSent(ctx, trail)
	}
	return same, err
}

// holdsAsFarAsSent compares by one dump. If an event is too large for that, it gives the trail after it.
func (a *Archive) holdsAsFarAsSent(ctx context.Context, trail []checksummed) (same bool, rest []checksummed, err error) {
	dump, err := a.primary.DumpVerbatim(ctx, trail[0].start, 0)
	if err != nil {
		return false, nil, err
	}
	defer dump.Close()
	for i, s := range trail {
		same, err := s.matches(dump)
		switch {
		case isTooLarge(err) && s.size >= chunkSize: // such an event ends its part of the trail
			return true, trail[i+1:], nil
		case stop.Is(err), errors.Is(err, io.EOF):
			return false, nil, nil
		case !same:
			return false, nil, err
		}
	}
	return true, nil, nil
}

// isTooLarge reports whether a limit keeps a dump from an event that we hold. A restart of the primary often lowers its max_allowed_packet.
func isTooLarge(err error) bool {
	cause, stopped := stop.As(primary.AtEvent(err))
	return stopped && (cause.Reason == stop.EventLimit || cause.Reason == stop.PacketLimit)
}

// matches reads the events from a dump. If there are none, it compares only the file's format.
func (s checksummed) matches(dump primary.Dump) (bool, error) {
	at, sum := s.start, uint32(0)
	for {
		e, err := dump.Next()
		if err != nil {
			return false, err
		}
		if dump.At() != at || !sameFormat(dump.Format(), s.format) {
			return false, nil
		}
		if !isRepeated(e) {
			clearInUse(e)
			at.Offset, sum = at.Offset+uint64(len(e)), crc32.Update(sum, castagnoli, e)
		}
		if read := at.Offset - s.start.Offset; read >= s.size {
			return s.size == 0 || read == s.size && sum == s.sum, nil
		}
	}
}

// sameFormat goes by what a repeated Format_description keeps.
func sameFormat(f, g *binlog.Format) bool {
	return f.Event.Timestamp() == g.Event.Timestamp() && f.Event.ServerID() == g.Event.ServerID() && f.Version == g.Version
}
