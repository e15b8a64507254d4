// Package schema finds the keys, triggers and stored programs that were in
// force when a statement ran, and has package proof judge the statement by them.
//
// It asks the primary nothing until a statement is open. Then it reads today's
// schema, and searches the binlog for DDL that makes that differ from the statement's.
package schema

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
)

// Catalog remembers the DDL in a primary's binlog files, so that each is
// searched once for all readers. It is safe for concurrent use.
type Catalog struct {
	primary *primary.Server
	log     primary.Log
	off     atomic.Bool

	mu    sync.Mutex
	files map[identity]*logFile
}

// New makes no connection yet.
func New(server *primary.Server, log primary.Log) *Catalog {
	return &Catalog{primary: server, log: log, files: map[identity]*logFile{}}
}

// SetOff makes all readers give no evidence, or give it again.
func (c *Catalog) SetOff(off bool) { c.off.Store(off) }

// Evidence gives the evidence for one reader of the binlog, which starts at from.
func (c *Catalog) Evidence(from binlog.Position) *Evidence {
	return &Evidence{catalog: c, quietFrom: from, files: map[string]heldFile{}, tables: map[string]*snapshot[tableSet]{}}
}

// Close frees what the catalog remembers. It keeps no connection between uses.
func (c *Catalog) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.files)
}

// Bounds on what is remembered. Past them, files are searched again.
const (
	maxFiles     = 4096
	maxTotalSize = 32 << 20
)

func (c *Catalog) file(id identity) *logFile {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.files[id]
	if f == nil {
		var size int64
		for _, known := range c.files {
			size += known.size.Load()
		}
		if len(c.files) >= maxFiles || size > maxTotalSize {
			clear(c.files)
		}
		f = newLogFile(id)
		c.files[id] = f
	}
	return f
}

// unavailable is why there is no evidence. Any other error is a passing failure.
type unavailable string

func (u unavailable) Error() string { return string(u) }

func unavailablef(format string, args ...any) error { return unavailable(fmt.Sprintf(format, args...)) }

// IsUnavailable reports whether asking again would not help: a table or a grant is missing.
func IsUnavailable(err error) bool {
	_, is := errors.AsType[unavailable](err)
	return is
}
