// Package schema finds the keys, triggers and stored programs that were in
// force when a statement ran, and has package proof judge the statement by them.
//
// It asks the primary nothing until a statement is open. Then it takes a snapshot of
// that statement's tables, which holds for as far, either way, as the binlog has no DDL on them:
//
//	DDL   statement   statement   snapshot   statement   DDL   statement   snapshot
//	    |------------ the first snapshot holds ---------|   |--- the second ---
//
// So it must know the DDL between a statement and a snapshot, and the DDL that may have
// overtaken the statement. It learns that from the readers of the binlog, or by a search.
package schema

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
)

// Catalog keeps snapshots and DDL for all readers of one primary. It is safe for concurrent use.
type Catalog struct {
	primary *primary.Server
	log     primary.Log

	off          atomic.Bool
	trustReaders atomic.Bool
	asking       turn

	mu      sync.Mutex
	history *history
}

// New makes no connection yet, and keeps none between uses.
func New(server *primary.Server, log primary.Log) *Catalog {
	return &Catalog{primary: server, log: log, asking: newTurn(), history: newHistory()}
}

// SetOff makes all readers give no evidence, or give it again.
func (c *Catalog) SetOff(off bool) { c.off.Store(off) }

// TrustReaders says that every reader reads the catalog's own log, with no gap. Their files
// are then not compared with the primary's, and what they have read is not searched again.
func (c *Catalog) TrustReaders() { c.trustReaders.Store(true) }

// Evidence gives the evidence for one reader of the binlog. It starts where its first Format_description says.
func (c *Catalog) Evidence(binlog.Position) *Evidence {
	return &Evidence{catalog: c, recalled: map[subject]recalled{}, refused: map[subject]refusal{}, gone: map[string]error{}}
}

// Close frees what the catalog remembers.
func (c *Catalog) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.history = newHistory()
}

// historyWith gives the history that a file belongs to. That is a new one if the
// last had another file of the name, as after RESET MASTER, or has grown too large.
func (c *Catalog) historyWith(file identity) *history {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.history.full() || !c.history.admit(file) {
		c.history = newHistory()
		c.history.admit(file)
	}
	return c.history
}

// unavailable is why there is no evidence. Any other error is a passing failure.
type unavailable string

func (u unavailable) Error() string { return string(u) }

func unavailablef(format string, args ...any) error { return unavailable(fmt.Sprintf(format, args...)) }

func isUnavailable(err error) bool {
	_, is := errors.AsType[unavailable](err)
	return is
}
