// Package archive keeps the primary's binlog on disk, unmended, and stands in for the primary as its Log.
//
//	primary --> tap --> tail (memory) --> writer --> folder <-- backfill <-- primary
//	                      |                            |
//	                      `---------> cursor <---------'
//
// The tap holds the one waiting dump. Every reader, the writer too, is a cursor: it
// takes each chunk from the tail, else from the folder, else from the primary. So
// nobody waits for the disk, and a disk that fails costs only speed.
//
// All of it belongs to one history. The primary is not read unless it has been
// compared with the archive since it last started or reset its binlog.
package archive

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/internal/stop"
)

// Primary is what the archive needs of a *primary.Server.
type Primary interface {
	primary.Log
	DumpVerbatim(ctx context.Context, from binlog.Position, serverID uint32) (primary.Dump, error)
	End(context.Context) (binlog.Position, error)
	FreshFacts(context.Context) (*primary.Facts, error)
}

// Bounds limit what is kept. The file that is being written stays in any case.
type Bounds struct {
	Keep    time.Duration `json:"keep"` // from when the archive finished a file
	MaxSize int64         `json:"max_size"`
}

// Options say where an archive lies and whose it is.
type Options struct {
	DataDir  string
	Address  string // of the primary
	ServerID uint32 // under which the tap waits
	Bounds   Bounds
}

// Archive is safe for concurrent use. Until it is claimed it only reads the
// folder, as it is at the first Dump, so commands can use it beside a running proxy.
type Archive struct {
	options  Options
	primary  Primary
	log      *slog.Logger
	folder   *folder
	replicas *replicas
	link     link
	history  atomic.Pointer[history]

	claimed  bool
	readOnly readOnlyUse
}

// New touches neither the disk nor the primary.
func New(options Options, server Primary) *Archive {
	log := slog.New(slog.DiscardHandler)
	a := &Archive{options: options, primary: server, log: log, folder: newFolder(options, log), replicas: newReplicas()}
	a.link.recheck = make(chan struct{}, 1)
	return a
}

// Claim makes this process the archive's writer, and takes up what an earlier one left. Call it before all else, and then Run.
func (a *Archive) Claim(lock *Lock, log *slog.Logger) {
	a.claimed, a.log, a.folder.log, a.folder.lock = true, log, log, lock
	a.folder.load()
	a.replicas.load(a.folder)
	a.beginHistory()
}

// Run follows the primary and looks after the folder until ctx ends.
func (a *Archive) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { a.keepHouse(ctx) })
	for ctx.Err() == nil {
		if other := a.runHistory(ctx); other {
			a.changeHistory(ctx)
		}
	}
	running.Wait()
	a.folder.sync()
	a.replicas.save(a.folder)
}

// runHistory reports whether it ended because the primary has another.
func (a *Archive) runHistory(ctx context.Context) (other bool) {
	h := a.history.Load()
	workCtx, cancel := context.WithCancel(context.WithoutCancel(ctx)) // so that the writer ends after the tap
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancel()
	workers.Go(func() { (&writer{archive: a, history: h}).run(workCtx) })
	workers.Go(func() { a.fillBehind(workCtx) })
	other = (&tap{archive: a, history: h}).run(ctx)
	if other {
		h.end()
	}
	return other
}

// SetBounds takes effect within a second.
func (a *Archive) SetBounds(bounds Bounds) { a.folder.setBounds(bounds) }

// Files lists what the archive holds, oldest first. The last may end in memory.
func (a *Archive) Files() []primary.File {
	var listed []primary.File
	for _, f := range a.folder.snapshot() {
		listed = append(listed, primary.File{Name: f.name, Size: f.size()})
	}
	h := a.history.Load()
	if h == nil {
		return listed
	}
	head := h.tail.view().head
	switch last := len(listed) - 1; {
	case head.Offset <= binlog.FirstOffset:
	case last >= 0 && listed[last].Name == head.File:
		listed[last].Size = head.Offset
	default:
		listed = append(listed, primary.File{Name: head.File, Size: head.Offset})
	}
	return listed
}

// LastFacts is what the primary last said of itself, with the archive's end as its
// position. It is nil if the archive cannot stand in for the primary.
func (a *Archive) LastFacts() *primary.Facts {
	stored, files := a.folder.storedFacts(), a.Files()
	if stored == nil || stored.Address != a.options.Address || len(files) == 0 {
		return nil
	}
	last := files[len(files)-1]
	return &primary.Facts{
		Greeting: stored.Greeting, Variables: stored.Variables, ServerID: stored.ServerID, Skew: stored.Skew,
		Position: binlog.Position{File: last.Name, Offset: last.Size}, Asked: time.Now(),
	}
}

// Status is the archive at one moment.
type Status struct {
	From, To binlog.Position // on disk; zero while there is nothing
	Oldest   time.Time       // when the primary began the first file
	Files    int
	Bytes    int64
	MaxBytes int64
	Behind   int64    // the primary's end, at least
	Err      error    // what is wrong, other than that the primary is away
	SetAside []string // folders
	Gap      string   // the newest file that the one before it does not lead to, if any
}

// Status waits for neither the disk nor the primary.
func (a *Archive) Status() Status {
	files := a.folder.snapshot()
	s := Status{Files: len(files), MaxBytes: a.folder.currentBounds().MaxSize, Err: a.folder.trouble(), SetAside: a.replicas.asideFolders()}
	for _, f := range files {
		s.Bytes += int64(f.size())
	}
	if len(files) > 0 {
		first, last := files[0], files[len(files)-1]
		s.From, s.To = binlog.Position{File: first.name, Offset: binlog.FirstOffset}, binlog.Position{File: last.name, Offset: last.size()}
		if run := unbrokenRun(files); len(run) < len(files) {
			s.Gap = run[0].name
		}
		s.Oldest = time.Unix(int64(first.format.Event.Timestamp()), 0)
	}
	s.Behind = distance(s.To, a.link.lastEnd())
	if h := a.history.Load(); h != nil {
		if down := h.tail.view().down; stop.Is(down) || wire.Code(down) != 0 { // the primary is there, and says no
			s.Err = errors.Join(s.Err, down)
		}
	}
	return s
}

// distance leaves out the files in between, whose sizes an old primary tells only to SUPER.
func distance(from, to binlog.Position) int64 {
	switch {
	case from.SameSeries(to) && from.Compare(to) >= 0:
		return 0
	case from.File == to.File:
		return int64(to.Offset - from.Offset)
	}
	return int64(to.Offset)
}

func startOf(file string) binlog.Position {
	return binlog.Position{File: file, Offset: binlog.FirstOffset}
}

// precedes reports whether p is known to lie before q.
func precedes(p, q binlog.Position) bool { return p.SameSeries(q) && p.Compare(q) < 0 }

func older(file, than string) bool { return precedes(startOf(file), startOf(than)) }

// pause reports whether ctx has outlasted it.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// nudge wakes whoever listens on a channel with room for one.
func nudge(listener chan struct{}) {
	select {
	case listener <- struct{}{}:
	default:
	}
}
