package proxy

import (
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary/heal"
	"binlogmend/internal/terminal"
	"binlogmend/rewrite"
)

// maxBadTables bounds the list, which a primary that makes tables without end would otherwise grow.
const maxBadTables = 10_000

// badTables follows the tables that were seen with a bad id. Readers pass them in any
// order, so the latest position decides whether a table still has one.
type badTables struct {
	log *slog.Logger

	count  atomic.Int32 // of tables, so that a sound primary's maps take no lock
	mu     sync.Mutex
	tables map[string]*badTable // by their names as a Table_map has them
}

type badTable struct {
	name      rewrite.Table
	id        uint64
	lastBad   rewrite.Position // the statement
	lastMap   rewrite.Position // under that id
	lastSound rewrite.Position
}

func (t *badTable) cured() bool {
	return t.lastSound.Compare(t.lastBad) > 0 && t.lastSound.Compare(t.lastMap) > 0
}

// mappedName is how a Table_map spells a table: size (1) database 0  size (1) table
func mappedName(t rewrite.Table) string {
	return string([]byte{byte(len(t.Database))}) + t.Database + string([]byte{0, byte(len(t.Name))}) + t.Name
}

// note is told of a statement that maps a table under a bad id.
func (b *badTables) note(bad rewrite.BadID, at rewrite.Position) {
	b.mu.Lock()
	defer b.mu.Unlock()
	key := mappedName(bad.Table)
	t, known := b.tables[key]
	if !known && len(b.tables) >= maxBadTables {
		return
	}
	if !known {
		t = &badTable{name: bad.Table}
		b.tables[key] = t
		b.count.Add(1)
	}
	if at.Compare(t.lastBad) <= 0 {
		return
	}
	if !known || t.lastSound.Compare(t.lastBad) > 0 && at.Compare(t.lastSound) > 0 {
		// The name is in the message, so that the log does not take another table's line for a repeat.
		b.log.Warn("the primary logs "+bad.Table.String()+" under a bad id", "id", bad.ID, "at", at.String(), "cure", cure(bad.Table, bad.ID))
	}
	t.id, t.lastBad = bad.ID, at
}

// mapped is told of every Table_map.
func (b *badTables) mapped(at binlog.Position, tableMap binlog.Event) {
	if b.count.Load() == 0 || len(tableMap) < binlog.TableHeadSize {
		return
	}
	names := tableMap[binlog.TableHeadSize:]
	c := binlog.NewCursor(names)
	c.Bytes(int(c.Byte()) + 1)
	c.Bytes(int(c.Byte()))
	if c.Short() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.tables[string(names[:c.Offset()])]
	if t == nil {
		return
	}
	last := &t.lastSound
	if id := tableMap.TableID(); id == t.id || id == 0 || id >= firstWideID {
		last = &t.lastMap
	}
	if at.Compare(*last) > 0 {
		*last = at
	}
}

// firstWideID and those above are more than a replica can hold.
const firstWideID = 1<<32 - 1

// cure is the statement that gives a table a sound id. Only a restart brings ids back into 32 bits.
func cure(table rewrite.Table, id uint64) string {
	if id >= firstWideID {
		return ""
	}
	return strings.TrimSuffix(terminal.Statement(heal.Statement(table)), ";")
}

func (b *badTables) list() (tables []monitor.BadTable) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, t := range b.tables {
		if !t.cured() {
			tables = append(tables, monitor.BadTable{Table: t.name.String(), ID: t.id, Position: t.lastBad.String(), Cure: cure(t.name, t.id)})
		}
	}
	return tables
}
