package schema

import (
	"slices"
	"sync"
	"time"
	"unsafe"

	"binlogmend/internal/mysql/binlog"
)

// history is what is known of one binlog: which stretches have been read, the
// DDL in those, and snapshots of the schema. It is safe for concurrent use.
type history struct {
	mu     sync.Mutex
	series binlog.Position // of its files
	files  map[string]*logFile
	size   int // about the memory that it takes

	ddl      map[topic][]*ddl              // in the order of the log
	triggers map[string][]binlog.TableName // those that DDL names, by their folded database

	snapshots map[subject][]*snapshot // in the order of the log
	clock     clock
	failed    time.Time // when a snapshot last could not be taken
}

// maxHistorySize holds about 100,000 DDL statements.
const maxHistorySize = 48 << 20

func newHistory() *history {
	return &history{
		files: map[string]*logFile{}, ddl: map[topic][]*ddl{},
		triggers: map[string][]binlog.TableName{}, snapshots: map[subject][]*snapshot{},
	}
}

func (h *history) full() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.size > maxHistorySize
}

// identity tells a file from one of the same name on another server, or from before a RESET MASTER.
type identity struct {
	name                string
	serverID, timestamp uint32
}

func identityOf(name string, f *binlog.Format) identity {
	return identity{name, f.Event.ServerID(), f.Event.Timestamp()}
}

// logFile is one of the binlog's files.
type logFile struct {
	identity
	searching turn
	read      []span // in order; no two touch
	next      string // the file after it, once some span reaches its end
	restart   bool   // its server had just started, so no transaction began before it
}

// span is a part of a file whose DDL is known.
type span struct {
	from, to uint64

	// All that comes before it had been logged by these times, where they are not zero.
	loggedBy uint32    // by the primary's clock
	seenBy   time.Time // by ours
}

// wholeFile is an offset beyond any.
const wholeFile = 1<<64 - 1

// join gives the span that two make up if they touch.
func (s span) join(other span) span {
	s.from, s.to = min(s.from, other.from), max(s.to, other.to)
	if s.loggedBy == 0 || other.loggedBy != 0 && other.loggedBy < s.loggedBy {
		s.loggedBy = other.loggedBy
	}
	if s.seenBy.IsZero() || !other.seenBy.IsZero() && other.seenBy.Before(s.seenBy) {
		s.seenBy = other.seenBy
	}
	return s
}

// admit takes in a file, unless that cannot be a part of this history.
func (h *history) admit(id identity) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if known := h.files[id.name]; known != nil {
		return known.identity == id
	}
	if h.series.File == "" {
		h.series.File = id.name
	}
	if !h.series.SameSeries(binlog.Position{File: id.name}) {
		return false
	}
	h.files[id.name] = &logFile{identity: id, searching: newTurn()}
	h.size += 512
	return true
}

// file gives a copy of what is known of a file, but for its stretches. It is zero if nothing is.
func (h *history) file(name string) (f logFile) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if known := h.files[name]; known != nil {
		f = *known
		f.read = nil
	}
	return f
}

// noteStart takes in the Format_description of a file that has been admitted.
func (h *history) noteStart(name string, f *binlog.Format) {
	const created = binlog.HeaderSize + 2 + 50 // zero unless the server has just started, and the dump too
	field := binlog.NewCursor(f.Event[created:])
	h.mu.Lock()
	defer h.mu.Unlock()
	h.files[name].restart = h.files[name].restart || field.Uint(4) != 0
}

// noteEnd takes in the last span of a file.
func (h *history) noteEnd(name string, last span, next string) {
	h.mu.Lock()
	h.files[name].next = next
	h.mu.Unlock()
	last.to = wholeFile
	h.noteRead(name, last)
}

// noteRead takes in a span of a file that has been admitted, after all its DDL.
func (h *history) noteRead(name string, s span) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f := h.files[name]
	first := 0
	for first < len(f.read) && f.read[first].to < s.from {
		first++
	}
	last := first
	for ; last < len(f.read) && f.read[last].from <= s.to; last++ {
		s = s.join(f.read[last])
	}
	f.read = slices.Replace(f.read, first, last, s)
	h.size += (1 + first - last) * int(unsafe.Sizeof(s))
}

// around gives the span that holds or ends at a position, which is empty if there is none, and where the next begins.
func (h *history) around(at binlog.Position) (s span, next uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s = span{from: at.Offset, to: at.Offset}
	f := h.files[at.File]
	if f == nil {
		return s, wholeFile
	}
	for _, known := range f.read {
		if known.from > at.Offset {
			return s, known.from
		}
		if known.to >= at.Offset {
			s = known
		}
	}
	return s, wholeFile
}

// unread gives the first span between two positions whose DDL is not known.
func (h *history) unread(from, to binlog.Position) (start binlog.Position, end uint64, found bool) {
	for from.Compare(to) < 0 {
		known, next := h.around(from)
		if known.to == wholeFile {
			from = binlog.Position{File: h.file(from.File).next, Offset: binlog.FirstOffset}
			continue
		}
		from.Offset = known.to
		if from.File == to.File {
			next = min(next, to.Offset)
		}
		return from, next, from.Offset < next
	}
	return from, 0, false
}
