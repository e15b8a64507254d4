package archive

import (
	"context"
	"slices"
	"sync"

	"binlogmend/internal/mysql/binlog"
)

// The tail's size in bytes.
const (
	tailKept    = 1 << 20  // of what is on disk already, so that live readers need not go there
	tailPatient = 4 << 20  // past it the tap waits for the writer, while no reader waits for the tap
	tailMost    = 16 << 20 // past it the writer is left behind

	chunkOverhead = 128
)

// tail is the newest chunks, in memory. They are numbered, and follow each other with no gap.
type tail struct {
	mu     sync.Mutex
	chunks []chunk
	first  uint64 // the number of chunks[0]
	size   int
	floor  binlog.Position // after the chunk before the first
	format *binlog.Format  // of the head's file, if it has begun
	tailView

	written  uint64        // the number of the first chunk that the writer needs
	writing  bool          // the writer reads the tail, and its disk works
	starving int           // readers that wait for the next chunk
	room     chan struct{} // nudged when either changes
}

// tailView is the tail at one moment.
type tailView struct {
	head    binlog.Position // after the last chunk; zero until the tap has a place to start
	down    error           // why the tap is not connected
	stuck   bool            // it cannot get past the head
	changed chan struct{}   // closed when any of this changes
}

func newTail(head binlog.Position, format *binlog.Format) *tail {
	return &tail{floor: head, format: format, tailView: tailView{head: head, changed: make(chan struct{})}, room: make(chan struct{}, 1)}
}

func (t *tail) view() tailView {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.tailView
}

// oldest is where the tail starts.
func (t *tail) oldest() binlog.Position {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.floor
}

func (t *tail) announce() {
	close(t.changed)
	t.changed = make(chan struct{})
}

func (t *tail) setDown(cause error, stuck bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.down, t.stuck = cause, stuck
	t.announce()
}

// jump empties the tail, to go on somewhere else.
func (t *tail) jump(to binlog.Position) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.first += uint64(len(t.chunks)) + 1 // no reader's number leads across the gap
	t.chunks, t.size, t.floor, t.head, t.format, t.stuck = nil, 0, to, to, nil, false
	t.announce()
}

func (t *tail) add(c chunk) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.format = c.format
	if len(c.data) > 0 {
		t.chunks, t.size, t.head = append(t.chunks, c), t.size+len(c.data)+chunkOverhead, c.after()
		t.trim()
	}
	t.announce()
}

func (t *tail) trim() {
	for t.size > tailKept && t.first < t.written || t.size > tailMost && len(t.chunks) > 1 {
		t.floor, t.size = t.chunks[0].after(), t.size-len(t.chunks[0].data)-chunkOverhead
		t.chunks[0] = chunk{}
		t.chunks, t.first = t.chunks[1:], t.first+1
	}
}

// setWritten is the writer's word on which chunk it needs next, or that it is elsewhere.
func (t *tail) setWritten(number uint64, writing bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.writing = writing
	if writing {
		t.written = number
		t.trim()
	}
	nudge(t.room)
}

// starve counts a reader that begins or ceases to wait.
func (t *tail) starve(more int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.starving += more
	nudge(t.room)
}

// awaitRoom lets the writer keep up, which saves it a dump of its own, unless that would hold up a reader.
func (t *tail) awaitRoom(ctx context.Context) {
	for t.crowded() && ctx.Err() == nil {
		select {
		case <-t.room:
		case <-ctx.Done():
		}
	}
}

func (t *tail) crowded() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.size > tailPatient && t.writing && t.written >= t.first && t.starving == 0
}

// numbered gives a chunk, or one with no data if that is yet to come. It reports whether the tail still reaches back so far.
func (t *tail) numbered(number uint64) (chunk, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if number < t.first {
		return chunk{}, false
	}
	if i := number - t.first; i < uint64(len(t.chunks)) {
		return t.chunks[i], true
	}
	return chunk{}, true
}

// find gives the number of the chunk that holds a position or follows it, and the format of the position's file.
func (t *tail) find(at binlog.Position) (number uint64, format *binlog.Format, found bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if at == t.head {
		return t.first + uint64(len(t.chunks)), t.format, at.File != "" && (t.format != nil || at.Offset == binlog.FirstOffset)
	}
	if precedes(at, t.floor) || precedes(t.head, at) {
		return 0, nil, false
	}
	for i, c := range slices.Backward(t.chunks) {
		if at == c.end() {
			return t.first + uint64(i) + 1, c.format, true
		}
		if at.File == c.start.File && c.start.Offset <= at.Offset {
			return t.first + uint64(i), c.format, at.Offset < c.end().Offset
		}
	}
	return t.first, nil, at == t.floor
}
