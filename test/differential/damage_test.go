package differential

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/testbed"
)

// run is some rows of one table that follow each other.
type run struct {
	table  string
	change binlog.Change
	data   []byte
}

func (r run) String() string { return fmt.Sprintf("%s %s %x", r.change, r.table, r.data) }

// logged is a statement of a binlog whose ids are sound.
type logged struct {
	start uint64 // of its first Table_map
	runs  []run  // one for each Rows event
}

// statements reads events as a replica would. The first is at offset.
func statements(t *testing.T, events []binlog.Event, offset uint64) (found []logged) {
	t.Helper()
	var names map[uint64]string
	mapping := false
	for _, e := range events {
		role := e.Role(false)
		switch role {
		case binlog.RoleTableMap:
			if !mapping {
				found, names = append(found, logged{start: offset}), map[uint64]string{}
			}
			m, err := binlog.ParseTableMap(e, false)
			testbed.Must(t, err)
			if known, taken := names[m.ID]; taken && known != m.Table.Name {
				t.Fatalf("%s and %s share the id %d at %d", known, m.Table.Name, m.ID, offset)
			}
			names[m.ID] = m.Table.Name
		case binlog.RoleRows:
			if rows := rowsOf(t, e); len(rows.Data) > 0 && names[e.TableID()] != "" {
				last := &found[len(found)-1]
				last.runs = append(last.runs, run{names[e.TableID()], rows.Change, rows.Data})
			}
			if e.EndsStatement() {
				names = nil
			}
		case binlog.RoleQuery, binlog.RoleBegin, binlog.RoleEnd:
			names = nil
		}
		mapping, offset = role == binlog.RoleTableMap, offset+uint64(len(e))
	}
	return found
}

func rowsOf(t *testing.T, e binlog.Event) (rows binlog.Rows) {
	t.Helper()
	testbed.Must(t, rows.Parse(e, false))
	return rows
}

// only gives the rows of some tables, however they were cut into events.
func (l logged) only(tables ...string) (runs []run) {
	for _, r := range l.runs {
		n := len(runs) - 1
		switch {
		case !slices.Contains(tables, r.table):
		case n >= 0 && runs[n].table == r.table && runs[n].change == r.change:
			runs[n].data = slices.Concat(runs[n].data, r.data)
		default:
			runs = append(runs, r)
		}
	}
	return runs
}

// damage gives the events that the server would have logged if some tables had id 0.
// An event of no meaning fills the room that merging saves, so that each statement
// stays where the product will find it in the server's own binlog.
func damage(t *testing.T, events []binlog.Event, hasIDZero func(table string) bool) (damaged []binlog.Event) {
	t.Helper()
	const maxEventSize, ignorable = 1024, 28
	zeroed := map[uint64]bool{}
	for i := 0; i < len(events); i++ {
		e := binlog.Event(bytes.Clone(events[i]))
		switch e.Role(false) {
		case binlog.RoleTableMap:
			m, err := binlog.ParseTableMap(e, false)
			testbed.Must(t, err)
			zeroed[m.ID] = hasIDZero(m.Table.Name)
			if zeroed[m.ID] {
				e.SetTableID(0)
			}
		case binlog.RoleRows:
			if !zeroed[e.TableID()] {
				break
			}
			first, saved := rowsOf(t, e), 0
			for ; !e.EndsStatement() && i+1 < len(events) && events[i+1].Type() == e.Type() && zeroed[events[i+1].TableID()]; i++ {
				next := rowsOf(t, events[i+1])
				if next.Width != first.Width || len(e)+len(next.Data) > maxEventSize {
					break
				}
				e = slices.Concat(events[i+1][:next.DataOffset], e[first.DataOffset:], next.Data)
				saved += next.DataOffset
			}
			e.SetTableID(0)
			e.SetSize(len(e))
			if saved > 0 {
				filler := binlog.Header{Type: ignorable, ServerID: e.ServerID(), Timestamp: e.Timestamp(), LogPos: e.LogPos() - uint32(len(e))}
				damaged = append(damaged, binlog.NewEvent(filler, make([]byte, saved-binlog.HeaderSize), false))
			}
		}
		damaged = append(damaged, e)
	}
	return damaged
}
