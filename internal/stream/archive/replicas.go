package archive

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
)

// maxReplicas bounds the record, which clients that take a new server id each time would otherwise grow.
const maxReplicas = 1000

// Replica is a reader that asks to be served.
type Replica struct {
	ServerID uint32
	User     string
	Address  string
	Waits    bool                   // it means to keep up, and so is remembered
	From     binlog.Position        // in the primary's binlog
	InDetour bool                   // which starts at From, so that it may have read more
	Position func() binlog.Position // how far it has been sent; called from any goroutine
}

// replicas knows who has read this history, and which histories were set aside.
type replicas struct {
	changed chan struct{} // nudged when the record should be saved soon

	mu        sync.Mutex
	connected map[*Replica]struct{}
	seen      map[uint32]*place
	unsaved   bool
	asides    []*aside // oldest first
}

type replicasRecord struct {
	Version  int               `json:"version"`
	Replicas map[uint32]*place `json:"replicas"`
}

func newReplicas() *replicas {
	return &replicas{changed: make(chan struct{}, 1), connected: map[*Replica]struct{}{}, seen: map[uint32]*place{}}
}

// Admit is called before a replica is served. It gives a stop if the replica stands in another history
// than the primary's. Otherwise the replica may read under the context given, which ends if the
// history does. It keeps the files that it has yet to read from ageing out, until leave is called.
func (a *Archive) Admit(ctx context.Context, replica Replica) (admitted context.Context, leave func(), err error) {
	for {
		end, err := a.settleHistory(ctx)
		if err != nil {
			return nil, nil, err
		}
		h := a.history.Load()
		if old := a.replicas.historyOf(a.folder, &replica, end); old != nil {
			return nil, nil, stop.At(replica.From, stop.OtherHistory, "the primary's binlog is another history than the one this replica has read: "+
				"it was reset or restored, has lost its tail, or is another server's; the old files are in "+old.folder+
				"; if this position is meant in the new binlog, move that folder elsewhere")
		}
		if a.replicas.enter(&replica, h) {
			admitted, release := h.bind(ctx)
			return admitted, func() { release(); a.replicas.leave(&replica) }, nil
		}
		select {
		case <-h.next:
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
}

// Sighting is where and when a replica last moved.
type Sighting struct {
	ServerID      uint32
	User, Address string
	At            binlog.Position
	When          time.Time
}

// Sightings lists the replicas that have read this history, also from an earlier process. The latest comes last.
func (a *Archive) Sightings() (all []Sighting) {
	a.replicas.mu.Lock()
	defer a.replicas.mu.Unlock()
	for id, seen := range a.replicas.seen {
		all = append(all, Sighting{id, seen.User, seen.Address, seen.position(), seen.Seen})
	}
	slices.SortFunc(all, func(x, y Sighting) int { return x.When.Compare(y.When) })
	return all
}

// settleHistory returns once the archive's history is known to be the primary's, or the primary is away. It gives the primary's end.
func (a *Archive) settleHistory(ctx context.Context) (binlog.Position, error) {
	facts, err := a.askBriefly(ctx)
	if err != nil {
		if a.primaryMoved() {
			return binlog.Position{}, away(err) // the replica may have been pointed at the new primary's binlog
		}
		return binlog.Position{}, ctx.Err()
	}
	if a.link.hasCompared(facts) && (!facts.Started.IsZero() || a.link.isCurrent()) {
		return facts.Position, nil
	}
	facts, err = a.confirm(ctx)
	if err != nil {
		return binlog.Position{}, err
	}
	return facts.Position, nil
}

// primaryMoved reports whether the archive was last filled from another address.
func (a *Archive) primaryMoved() bool {
	stored := a.folder.storedFacts()
	return stored != nil && stored.Address != a.options.Address
}

// historyOf gives the history that was set aside in which a replica stands, if any.
func (r *replicas) historyOf(d *folder, replica *Replica, primarysEnd binlog.Position) *aside {
	r.mu.Lock()
	known := r.seen[replica.ServerID] != nil
	r.mu.Unlock()
	if known || replica.ServerID == 0 || !isFileName(replica.From.File) {
		return nil
	}
	for _, old := range slices.Backward(r.forgetRemovedAsides()) {
		if !old.Unlisted && old.holds(d, replica, primarysEnd) {
			return old
		}
		if old.Replicas[replica.ServerID] != nil { // it was let into that one, so it has left the earlier ones
			break
		}
	}
	return nil
}

// enter reports whether the history is still the archive's.
func (r *replicas) enter(replica *Replica, h *history) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if h.ended() {
		return false
	}
	r.connected[replica] = struct{}{}
	r.note(replica, replica.From)
	nudge(r.changed)
	return true
}

func (r *replicas) leave(replica *Replica) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, connected := r.connected[replica]; connected {
		delete(r.connected, replica)
		r.note(replica, replica.Position())
		nudge(r.changed)
	}
}

// note is called with mu held.
func (r *replicas) note(replica *Replica, at binlog.Position) {
	if before := r.seen[replica.ServerID]; !replica.Waits || before != nil && before.position() == at {
		return
	}
	r.seen[replica.ServerID], r.unsaved = &place{File: at.File, Offset: at.Offset, Seen: time.Now(), User: replica.User, Address: replica.Address}, true
	if len(r.seen) > maxReplicas {
		ids := slices.Collect(maps.Keys(r.seen))
		delete(r.seen, slices.MinFunc(ids, func(a, b uint32) int { return r.seen[a].Seen.Compare(r.seen[b].Seen) }))
	}
}

func (r *replicas) noteConnected() {
	for replica := range r.connected {
		r.note(replica, replica.Position())
	}
}

// need reports whether a connected replica has yet to read a file.
func (r *replicas) need(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for replica := range r.connected {
		if at := replica.Position(); at.File == name || older(at.File, name) {
			return true
		}
	}
	return false
}

// forgetAll gives the record of a history that has ended.
func (r *replicas) forgetAll() map[uint32]*place {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.noteConnected()
	seen := r.seen
	clear(r.connected)
	r.seen, r.unsaved = map[uint32]*place{}, true
	return seen
}

func (r *replicas) addAside(old *aside) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.asides = append(slices.Clip(r.asides), old)
}

// forgetRemovedAsides gives those that are left. Moving a folder away is how an operator says that no replica stands in it.
func (r *replicas) forgetRemovedAsides() []*aside {
	r.mu.Lock()
	asides := r.asides
	r.mu.Unlock()
	removed := slices.DeleteFunc(slices.Clone(asides), func(old *aside) bool {
		if old.pending.Load() {
			return true
		}
		_, err := os.Stat(old.folder)
		return !errors.Is(err, fs.ErrNotExist)
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.asides = slices.DeleteFunc(slices.Clone(r.asides), func(old *aside) bool { return slices.Contains(removed, old) })
	return r.asides
}

func (r *replicas) asideFolders() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	folders := []string{}
	for _, old := range r.asides {
		folders = append(folders, old.folder)
	}
	return folders
}

// load takes no record that is older than the last change of history: a crash may have come between the two.
func (r *replicas) load(d *folder) {
	r.asides = d.loadAsides()
	var record replicasRecord
	text, _ := os.ReadFile(d.metaPath(replicasName)) // without it, replicas count as strangers
	if json.Unmarshal(text, &record) != nil || record.Version != formatVersion {
		return
	}
	for id, seen := range record.Replicas {
		if seen != nil && !slices.ContainsFunc(r.asides, func(old *aside) bool { return old.saw(id, seen) }) {
			r.seen[id] = seen
		}
	}
}

// saw reports whether a sighting of a replica belongs to this history.
func (old *aside) saw(serverID uint32, seen *place) bool {
	last := old.Replicas[serverID]
	return last != nil && !seen.Seen.After(last.Seen)
}

func (r *replicas) save(d *folder) {
	d.changing.Lock()
	defer d.changing.Unlock()
	r.mu.Lock()
	r.noteConnected()
	record, due := replicasRecord{formatVersion, maps.Clone(r.seen)}, r.unsaved && d.prepared
	r.unsaved = r.unsaved && !due
	r.mu.Unlock()
	if due && writeJSON(d.metaPath(replicasName), record) != nil { // the writer reports a failing disk
		r.mu.Lock()
		r.unsaved = true
		r.mu.Unlock()
	}
}
