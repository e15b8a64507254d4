package scan

import (
	"slices"
	"strings"

	"binlogmend/internal/mysql/binlog"
)

const (
	maxCandidates = 10_000 // in each of two generations
	maxInFlight   = 1_000  // sessions that are remembered for one candidate
)

// causes remembers the last statement that may have left each table with id 0, until a real id shows that it has not.
type causes struct {
	recent, older map[binlog.TableName]*candidate // nil for a table that is known to have a real id
	everyTable    *candidate                      // a FLUSH TABLES, for the tables that are in neither

	settled map[uint64]bool // ids whose Table_maps have nothing more to tell
}

// candidate is such a statement.
type candidate struct {
	sighting
	kind      CauseKind
	statement string
	thread    uint32
	ended     uint32 // when, by the primary's clock

	// inFlight are the sessions that have since logged the table under a real id, in a transaction that may have begun before.
	inFlight []uint32
}

// statement is told of each Query that stands alone.
func (c *causes) statement(q binlog.Query, s sighting) {
	const longest = 1 << 20
	if len(q.Text) > longest {
		return
	}
	text := string(q.Text)
	r := parseReopening(text, string(q.Database))
	if len(r.tables) == 0 && !r.all {
		return
	}
	var found *candidate
	if r.kind != noCause {
		found = &candidate{sighting: s, kind: r.kind, statement: display(text), thread: q.Thread, ended: s.timestamp + q.Seconds}
	}
	c.settled = nil
	if r.all {
		*c = causes{everyTable: found}
	}
	for _, table := range r.tables {
		c.set(table, found)
	}
}

func (c *causes) set(table binlog.TableName, s *candidate) {
	if c.recent == nil || len(c.recent) >= maxCandidates {
		if c.older != nil {
			c.everyTable = nil // what spoke against it is forgotten
		}
		c.recent, c.older = map[binlog.TableName]*candidate{}, c.recent
	}
	c.recent[folded(table)] = s
}

func (c *causes) pending() bool { return c.recent != nil || c.everyTable != nil }

// mapped is told of each Table_map, and of the session that logged it.
func (c *causes) mapped(e binlog.Event, checksum bool, thread uint32) {
	if len(e) < binlog.TableHeadSize || e.TableID() == 0 || c.settled[e.TableID()] {
		return
	}
	m, err := binlog.ParseTableMap(e, checksum)
	if err != nil {
		return
	}
	s := c.last(m.Table)
	if s != nil && !s.precedes(e.Timestamp(), thread) {
		own := *s // other tables may share it
		own.inFlight = append(slices.Clip(s.inFlight[max(len(s.inFlight)-maxInFlight, 0):]), thread)
		c.set(m.Table, &own)
		return
	}
	if s != nil {
		c.set(m.Table, nil)
	}
	if c.settled == nil || len(c.settled) >= maxCandidates {
		c.settled = map[uint64]bool{}
	}
	c.settled[m.ID] = true
}

// precedes reports whether a session's statement is sure to have begun after the candidate. MySQL 5.1 lets an ALTER
// pass open transactions, which are then logged after it with the id that the table had before.
func (s *candidate) precedes(began, thread uint32) bool {
	return began > s.ended || thread == s.thread || slices.Contains(s.inFlight, thread)
}

func (c *causes) last(table binlog.TableName) *candidate {
	for _, generation := range []map[binlog.TableName]*candidate{c.recent, c.older} {
		if s, known := generation[folded(table)]; known {
			return s
		}
	}
	return c.everyTable
}

// of gives the cause of the id 0 under which a session has logged a table, or nil.
func (c *causes) of(table binlog.TableName, thread uint32) *candidate {
	s := c.last(table)
	if s != nil && s.kind == DDLUnderLock && s.thread != thread {
		return nil
	}
	return s
}

// folded ignores letter case, as a server with lower_case_table_names does.
func folded(t binlog.TableName) binlog.TableName {
	return binlog.TableName{Database: strings.ToLower(t.Database), Name: strings.ToLower(t.Name)}
}
