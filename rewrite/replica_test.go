package rewrite_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/rewrite"
	"binlogmend/test/forge"
)

// run is neighbouring rows that one table gets, with one kind of change.
type run struct {
	table  rewrite.Table
	change binlog.Change
	rows   string
}

func (r run) String() string { return fmt.Sprintf("%s %s %.24x;", r.change, r.table, r.rows) }

// history is what a server's tables went through, however it was cut into events.
type history []run

func (h history) with(next run) history {
	if last := len(h) - 1; last >= 0 && h[last].table == next.table && h[last].change == next.change {
		h[last].rows += next.rows
		return h
	}
	return append(h, next)
}

func historyOf(rows []forge.Row) (h history) {
	for _, row := range rows {
		h = h.with(run{row.Table.Name, row.Change, string(row.Bytes)})
	}
	return h
}

// ignoring is h on a replica that filters out the tables of the refusals.
func (h history) ignoring(refusals []*rewrite.Refusal) (rest history) {
	for _, r := range h {
		if !slices.ContainsFunc(refusals, func(refusal *rewrite.Refusal) bool { return slices.Contains(refusal.Tables, r.table) }) {
			rest = rest.with(r)
		}
	}
	return rest
}

// apply plays events as a replica does, and fails wherever one could go wrong.
func apply(t testing.TB, events []byte, checksum bool) (h history) {
	t.Helper()
	maps := map[uint64]rewrite.Table{}
	for _, e := range eventsOf(events) {
		switch e.Role(checksum) {
		case binlog.RoleTableMap:
			m, err := binlog.ParseTableMap(e, checksum)
			if other, used := maps[m.ID]; err != nil || m.ID == 0 || m.ID >= 1<<32 || used && other != m.Table {
				t.Fatalf("%s is mapped under the bad id %d (%v)", m.Table, m.ID, err)
			}
			maps[m.ID] = m.Table
		case binlog.RoleRows:
			table, mapped := maps[e.TableID()]
			if !mapped && !e.IsDummy(checksum) {
				t.Fatalf("a replica would drop the rows with id %d", e.TableID())
			}
			var rows binlog.Rows
			if rows.Parse(e, checksum) == nil && len(rows.Data) > 0 {
				h = h.with(run{table, rows.Change, string(rows.Data)})
			}
			if e.EndsStatement() {
				clear(maps)
			}
		case binlog.RoleQuery, binlog.RoleBegin, binlog.RoleEnd:
			clear(maps)
		}
	}
	return h
}

// mended is an event of the primary, and what it became.
type mended struct {
	offset   uint64
	original binlog.Event
	pieces   []binlog.Event
}

// align pairs the events of tx with those of its repair. It fails unless each
// has only been given another id, or been split as the design says.
func align(t testing.TB, tx *rewrite.Transaction, out []byte) (all []mended) {
	t.Helper()
	repaired, offset, size := eventsOf(out), tx.Start.Offset, 0
	for _, e := range eventsOf(tx.Events) {
		m := mended{offset: offset, original: e}
		role := e.Role(tx.Checksum)
		for last := false; !last; repaired = repaired[1:] {
			if len(repaired) == 0 {
				t.Fatalf("the repair ends before the event at %d does", offset)
			}
			m.pieces, size = append(m.pieces, repaired[0]), size+len(repaired[0])
			last = role != binlog.RoleRows || repaired[0].LogPos() == e.LogPos()
		}
		if role == binlog.RoleRows || role == binlog.RoleTableMap {
			m.checkPieces(t, tx.Checksum)
		} else if !bytes.Equal(e, m.pieces[0]) {
			t.Fatalf("the event at %d has no table id, but was changed", offset)
		}
		all, offset = append(all, m), offset+uint64(len(e))
	}
	if size != len(out) {
		t.Fatalf("the repair ends with %d bytes that come from no event", len(out)-size)
	}
	return all
}

func (m mended) checkPieces(t testing.TB, checksum bool) {
	t.Helper()
	headSize := binlog.TableHeadSize
	if len(m.pieces) > 1 {
		var rows binlog.Rows
		if err := rows.Parse(m.original, checksum); err != nil {
			t.Fatal(err)
		}
		headSize = rows.DataOffset
	}
	rest := func(e binlog.Event) []byte { return e.Body(checksum)[headSize-binlog.HeaderSize:] }
	var joined []byte
	for i, piece := range m.pieces {
		want := binlog.Event(bytes.Clone(m.original[:headSize]))
		want.SetTableID(piece.TableID())
		want.SetSize(len(piece))
		if i < len(m.pieces)-1 {
			want.ClearEndOfStatement()
			want.SetLogPos(m.original.LogPos() - uint32(len(m.original)))
		}
		switch {
		case !bytes.HasPrefix(piece, want):
			t.Fatalf("piece %d of the event at %d is %x, which does not start with %x", i, m.offset, piece, want)
		case checksum && !piece.ChecksumOK():
			t.Fatalf("piece %d of the event at %d fails its checksum", i, m.offset)
		case i > 0 && piece.TableID() == m.pieces[i-1].TableID():
			t.Fatalf("the event at %d is split within a run of one table", m.offset)
		}
		joined = append(joined, rest(piece)...)
	}
	if !bytes.Equal(joined, rest(m.original)) {
		t.Fatalf("the pieces of the event at %d do not add up to it", m.offset)
	}
}

// checkIDs fails unless the events with a sound id are untouched, and the others
// have ids that any replica can hold. It reports whether any id was bad.
func checkIDs(t testing.TB, all []mended, checksum bool) (damaged bool) {
	t.Helper()
	owners := map[uint64]map[rewrite.Table]bool{}
	var statement []mended
	end := func() {
		for _, m := range statement {
			id := m.original.TableID()
			bad := id == 0 || id >= 1<<32 || len(owners[id]) > 1
			for _, piece := range m.pieces {
				if newID := piece.TableID(); bad && (newID >= 1<<31 || newID == 0x00ffffff) {
					t.Fatalf("the event at %d got the id %d", m.offset, newID)
				} else if !bad && !bytes.Equal(piece, m.original) {
					t.Fatalf("the sound event at %d was changed", m.offset)
				}
			}
			damaged = damaged || bad
		}
		owners, statement = map[uint64]map[rewrite.Table]bool{}, nil
	}
	for _, m := range all {
		switch m.original.Role(checksum) {
		case binlog.RoleTableMap:
			parsed, _ := binlog.ParseTableMap(m.original, checksum)
			if owners[parsed.ID] == nil {
				owners[parsed.ID] = map[rewrite.Table]bool{}
			}
			owners[parsed.ID][parsed.Table], statement = true, append(statement, m)
		case binlog.RoleRows:
			statement = append(statement, m)
			if m.original.EndsStatement() {
				end()
			}
		case binlog.RoleQuery, binlog.RoleEnd:
			end()
		}
	}
	end()
	return damaged
}

// mustRepair fails unless r repairs tx so that a replica gets exactly these rows.
func mustRepair(t testing.TB, r *rewrite.Rewriter, tx *rewrite.Transaction, rows ...forge.Row) rewrite.Verdict {
	t.Helper()
	verdict, out := repair(t, r, tx)
	if len(verdict.Refusals) > 0 || verdict.Skip {
		t.Fatalf("not repaired: skip %t, refusals %v", verdict.Skip, verdict.Refusals)
	}
	align(t, tx, out)
	if got, want := apply(t, out, tx.Checksum), historyOf(rows); !slices.Equal(got, want) {
		t.Fatalf("a replica gets\n%v\nbut the primary wrote\n%v", got, want)
	}
	return verdict
}

// mustRefuse fails unless r refuses tx once, for that reason and over those tables.
func mustRefuse(t testing.TB, r *rewrite.Rewriter, tx *rewrite.Transaction, reason rewrite.Reason, tables ...string) rewrite.Refusal {
	t.Helper()
	verdict, _ := repair(t, r, tx)
	if len(verdict.Refusals) != 1 || verdict.Refusals[0].Reason != reason || !slices.Equal(verdict.Refusals[0].Tables, shop(tables...)) {
		t.Fatalf("refusals are %v, want one for %s over %v", verdict.Refusals, reason, tables)
	}
	if got := verdict.Refusals[0].Transaction; got != tx.Start {
		t.Fatalf("the refusal puts the transaction at %s, not %s", got, tx.Start)
	}
	return *verdict.Refusals[0]
}
