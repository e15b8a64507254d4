// Package decisions keeps how twins were settled, in an SQLite file under data_dir.
//
// A witness can be asked only once, so Record returns when its decisions are on
// the disk. What the schema proves is remembered at once and written a little
// later, so that no replica waits for it. Any number of processes may share the
// file, and only a write creates it.
package decisions

import (
	"context"
	"path/filepath"
	"sync"
	"sync/atomic"

	"binlogmend/internal/stop"
)

// Store is one process's way to the decisions. It is safe for concurrent use.
type Store struct {
	file      database
	schemaOff atomic.Bool
	writes    atomic.Uint64 // by this process, of what its readers could not find otherwise
	turn      chan struct{}
	proofs    proofs

	recording sync.Mutex
	series    series
}

// Open touches no file until one is needed. With no folder, it only remembers the schema's latest proofs.
func Open(dir string) *Store {
	s := &Store{turn: make(chan struct{}, 1)}
	if dir != "" {
		s.file.path = filepath.Join(dir, fileName)
	}
	return s
}

// Path is the store's file, or empty if it has no folder.
func (s *Store) Path() string { return s.file.path }

// SetSchemaOff makes readers ignore what the schema proved, or use it again.
func (s *Store) SetSchemaOff(off bool) { s.schemaOff.Store(off) }

// Close writes the proofs that are still waiting, and closes the file.
func (s *Store) Close() {
	s.proofs.stopWriting()
	s.file.close()
}

func (s *Store) takeTurn(ctx context.Context) (end func(), err error) {
	defer stop.Waiting(ctx, stop.ForSchema, "a large statement is being judged for another replica")()
	select {
	case s.turn <- struct{}{}:
		return func() { <-s.turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
