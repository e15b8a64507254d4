package rewrite_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/rewrite"
	"binlogmend/test/forge"
)

// Tables under id 0. Only audit, outbox and mirror are twins.
var (
	audit  = forge.NewTable(0, "audit", forge.Key, forge.Int)
	outbox = forge.NewTable(0, "outbox", forge.Key, forge.Int)
	mirror = forge.NewTable(0, "mirror", forge.Key, forge.Int)
	notes  = forge.NewTable(0, "notes", forge.Key, forge.Varchar)
	sums   = forge.NewTable(0, "sums", forge.Key, forge.BigInt)
	queue  = forge.NewTable(0, "queue", forge.Key)
	prices = forge.NewTable(0, "prices", forge.Key, forge.OldDecimal)

	orders = forge.NewTable(20, "orders", forge.Key, forge.Int)
)

func tables(list ...*forge.Table) []*forge.Table { return list }

func withID(id uint64, table *forge.Table) *forge.Table {
	return forge.NewTable(id, table.Name.Name, table.Columns...)
}

// row is an insert with key n, and a value that suits each other column.
func row(table *forge.Table, n int) forge.Row {
	values := [][]byte{forge.Int32(n)}
	for _, c := range table.Columns[1:] {
		values = append(values, map[binlog.ColumnType][]byte{
			binlog.TypeLong: forge.Int32(1000), binlog.TypeLongLong: forge.Int64(1000),
			binlog.TypeVarchar: forge.Text("a longer note"), binlog.TypeOldDecimal: []byte(" 12.50"),
		}[c.Type])
	}
	return table.Insert(values...)
}

// rowsOf is one row for each table named.
func rowsOf(list ...*forge.Table) (rows []forge.Row) {
	for i, table := range list {
		rows = append(rows, row(table, i+1))
	}
	return rows
}

// logRow logs a row in an event of its own.
func logRow(l *forge.Log, r forge.Row, endsStatement bool) {
	l.Rows(r.Table.ID, r.Change, len(r.Table.Columns), r.Bytes, endsStatement)
}

// sentIDs gives the id that each table is mapped under.
func sentIDs(t *testing.T, mapped ...*forge.Table) (ids []uint64) {
	t.Helper()
	_, out := repair(t, new(rewrite.Rewriter), oneStatement(mapped))
	for _, e := range eventsOf(out) {
		if e.Type() == binlog.TableMapEvent {
			ids = append(ids, e.TableID())
		}
	}
	return ids
}

func TestWhichIDsAreBad(t *testing.T) {
	for id, bad := range map[uint64]bool{
		0: true, 1: false, 1<<24 - 1: false, 1 << 31: false, 1<<32 - 2: false, 1 << 32: true, 1<<32 + 20: true, 1<<48 - 1: true,
		1<<32 - 1: true, // MariaDB takes it for the dummy's, and drops the rows
	} {
		table := withID(id, audit)
		tx := oneStatement(tables(orders, table), rowsOf(table, orders)...)
		verdict := mustRepair(t, new(rewrite.Rewriter), tx, rowsOf(table, orders)...)
		if verdict.Changed != bad || screened(tx) == bad {
			t.Errorf("id %d: changed %t, screened %t", id, verdict.Changed, screened(tx))
		}
	}
}

func TestEachKindOfEvidenceInTheBytes(t *testing.T) {
	short := forge.Column{Type: binlog.TypeVarchar, Meta: []byte{2, 0}, Nullable: true}
	tiny := forge.Column{Type: binlog.TypeTiny, Nullable: true}
	update := func(before, after forge.Row) forge.Row {
		return forge.Row{Table: before.Table, Change: binlog.Update, Bytes: slices.Concat(before.Bytes, after.Bytes)}
	}
	for name, c := range map[string]struct {
		other *forge.Table
		row   forge.Row
	}{
		"column count":    {queue, row(audit, 1)},
		"the event's end": {sums, row(audit, 1)},
		"NOT NULL":        {forge.NewTable(0, "other", forge.Key, forge.Key), audit.Insert(forge.Int32(1), nil)},
		"VARCHAR limit":   {forge.NewTable(0, "other", forge.Key, short), notes.Insert(forge.Int32(1), forge.Text("abc"))},
		// With ones as padding, 0x02 could open a second row of other, whose second column is NULL.
		"padding bits": {forge.NewTable(0, "other", tiny, tiny), sums.Insert([]byte{1, 1, 2, 1}, []byte{2, 1, 2, 1, 2, 1, 2, 1})},
		// The first image alone would fit audit too.
		"both images of an update": {audit, update(notes.Insert(forge.Int32(1), forge.Text("abc")), row(notes, 1))},
	} {
		t.Run(name, func(t *testing.T) {
			mustRepair(t, new(rewrite.Rewriter), oneStatement(tables(c.other, c.row.Table), c.row), c.row)
			mustRepair(t, new(rewrite.Rewriter), oneStatement(tables(c.row.Table, c.other), c.row), c.row)
		})
	}
}

func TestATableMappedTwiceAllowsNullWhereEitherMapDoes(t *testing.T) {
	strict := forge.NewTable(0, "audit", forge.Key, forge.Key)
	withNull := audit.Insert(forge.Int32(1), nil)
	for _, mapped := range [][]*forge.Table{{strict, audit, outbox}, {audit, strict, outbox}} {
		mustRefuse(t, new(rewrite.Rewriter), oneStatement(mapped, withNull, withNull, withNull), rewrite.Twins, "audit", "outbox")
	}
	if ids := sentIDs(t, strict, queue, audit); ids[0] != ids[2] {
		t.Errorf("the two maps of one table got the ids %d and %d", ids[0], ids[2])
	}
}

func TestTablesOfOneNameInTwoDatabasesAreTwo(t *testing.T) {
	other := withID(0, audit)
	other.Name.Database = "archive"
	verdict, _ := repair(t, new(rewrite.Rewriter), oneStatement(tables(audit, other), row(audit, 1)))
	if len(verdict.Refusals) != 1 || !slices.Equal(verdict.Refusals[0].Tables, []rewrite.Table{other.Name, audit.Name}) {
		t.Errorf("refusals are %v", verdict.Refusals)
	}
}

func TestMapsExpire(t *testing.T) {
	for name, between := range map[string]func(*forge.Log){
		"at the end flag": func(l *forge.Log) { logRow(l, row(audit, 1), true) },
		"at a Query":      func(l *forge.Log) { logRow(l, row(audit, 1), false); l.Query("shop", "SAVEPOINT s") },
		"at a dummy":      func(l *forge.Log) { logRow(l, row(audit, 1), false); l.Rows(1<<24-1, binlog.Insert, 0, nil, true) },
	} {
		t.Run(name, func(t *testing.T) {
			then := func(next func(*forge.Log)) *rewrite.Transaction {
				return forged(false, func(l *forge.Log) {
					l.Begin()
					l.Map(orders)
					l.Map(audit)
					between(l)
					next(l)
					l.Commit()
				})
			}
			mustRepair(t, new(rewrite.Rewriter), then(func(l *forge.Log) { l.Statement(tables(outbox), row(outbox, 2)) }), rowsOf(audit, outbox)...)
			for _, table := range tables(audit, orders) {
				tx := then(func(l *forge.Log) { logRow(l, row(table, 2), true) })
				refusal, offsets := mustRefuse(t, new(rewrite.Rewriter), tx, rewrite.NoMap), rowsOffsets(tx)
				if refusal.At != at(offsets[len(offsets)-1]) {
					t.Errorf("the refusal is at %s, not at the last Rows event", refusal.At)
				}
			}
		})
	}
}

func TestDummiesPassUnchanged(t *testing.T) {
	for _, id := range []uint64{1<<24 - 1, 1<<32 - 1, 1<<48 - 1} {
		dummy := func(rows []byte) *rewrite.Transaction {
			return forged(true, func(l *forge.Log) { l.Begin(); l.Rows(id, binlog.Insert, 1, rows, true); l.Commit() })
		}
		if verdict := mustRepair(t, new(rewrite.Rewriter), dummy(nil)); verdict.Changed {
			t.Errorf("the dummy with id %#x was changed", id)
		}
		mustRefuse(t, new(rewrite.Rewriter), dummy(row(queue, 1).Bytes), rewrite.NoMap)
	}
}

// mapsBetweenRows logs a second statement after one that lacks its end flag.
func mapsBetweenRows(first, second []*forge.Table, rows []forge.Row) *rewrite.Transaction {
	return forged(false, func(l *forge.Log) {
		l.Begin()
		for _, table := range first {
			l.Map(table)
		}
		logRow(l, rows[0], false)
		l.Statement(second, rows[1:]...)
		l.Commit()
	})
}

func TestMapsMayBeRepeatedBetweenRows(t *testing.T) {
	mapped, rows := tables(orders, notes, sums), rowsOf(notes, sums, notes, orders)
	mustRepair(t, new(rewrite.Rewriter), mapsBetweenRows(mapped, mapped, rows), rows...)
}

// A replica opens its tables at a statement's first rows. MySQL silently drops the rows of a table that is mapped later.
func TestATableFirstMappedAfterRowsIsRefused(t *testing.T) {
	for _, pair := range [][]*forge.Table{{notes, sums}, {orders, sums}, {orders, withID(21, sums)}, {orders, withID(20, sums)}} {
		tx := mapsBetweenRows(pair[:1], pair[1:], rowsOf(pair...))
		mustRefuse(t, new(rewrite.Rewriter), tx, rewrite.NoMap, "sums")
		if screened(tx) {
			t.Errorf("Screen passes ids %d and %d", pair[0].ID, pair[1].ID)
		}
	}
}

func TestRowsThatFitNoTable(t *testing.T) {
	for name, stranger := range map[string]*forge.Table{"by width": queue, "by size": sums} {
		t.Run(name, func(t *testing.T) {
			mustRefuse(t, new(rewrite.Rewriter), oneStatement(tables(audit, notes), row(stranger, 1)), rewrite.NoReading, "audit", "notes")
		})
	}
}

func TestAColumnOfUnknownSizeRulesNothingOut(t *testing.T) {
	var r rewrite.Rewriter
	mustRefuse(t, &r, oneStatement(tables(prices, sums), row(sums, 1)), rewrite.Unreadable, "prices", "sums")
	mustRepair(t, &r, oneStatement(tables(prices, queue), rowsOf(prices, prices, queue)...), rowsOf(prices, prices, queue)...)
	mustRepair(t, &r, oneStatement(tables(prices), row(prices, 1)), row(prices, 1))
}

func TestUnreadableRowsStayAmongTheTablesOfTheirRefusal(t *testing.T) {
	rows := rowsOf(sums, queue)
	verdict, out := repair(t, new(rewrite.Rewriter), oneStatement(tables(queue, prices, sums), rows...))
	if got := apply(t, out, false).ignoring(verdict.Refusals); len(verdict.Refusals) != 1 || !slices.Equal(got, historyOf(rows[1:])) {
		t.Errorf("a replica that ignores the tables of %v gets %v", verdict.Refusals, got)
	}
}

func TestLaterRowLayouts(t *testing.T) {
	rows := rowsOf(notes, sums)
	logged := func(kind binlog.Type, mapped ...*forge.Table) *rewrite.Transaction {
		return forged(true, func(l *forge.Log) {
			for _, table := range mapped {
				l.Map(table)
			}
			head := "\x00\x00\x00\x00\x00\x00" + "\x01\x00" + "\x05\x00abc" + "\x02\xff" // id, flags, extra, columns
			l.Event(kind, slices.Concat([]byte(head), rows[0].Bytes, rows[1].Bytes))
		})
	}
	if verdict := mustRepair(t, new(rewrite.Rewriter), logged(binlog.WriteRowsV2Event, notes, sums), rows...); !verdict.Split {
		t.Error("a version 2 event was not split")
	}
	const partialUpdate, compressedWrite = 39, 166
	for _, kind := range []binlog.Type{partialUpdate, compressedWrite} {
		if verdict := mustRepair(t, new(rewrite.Rewriter), logged(kind, notes)); !verdict.Changed {
			t.Errorf("an event of type %d was not renumbered", kind)
		}
		mustRefuse(t, new(rewrite.Rewriter), logged(kind, notes, sums), rewrite.Unreadable, "notes", "sums")
	}
}

func TestCorruptEventsAreRefused(t *testing.T) {
	split := func(l *forge.Log) { forge.Split(l, 1) }
	for name, c := range map[string]struct {
		write func(*forge.Log)
		spoil func([]byte) []byte
	}{
		"a row that fails its checksum": {split, func(b []byte) []byte { b[len(b)-40]++; return b }},
		"a last event cut short":        {split, func(b []byte) []byte { return b[:len(b)-1] }},
		"half a header":                 {split, func(b []byte) []byte { return append(b, 1, 2, 3) }},
		"a size of 0":                   {split, func(b []byte) []byte { binlog.Event(b).SetSize(0); return b }},
		"a map with no id":              {func(l *forge.Log) { l.Event(binlog.TableMapEvent, []byte{0}) }, bytes.Clone},
		"a map with no columns":         {func(l *forge.Log) { l.Event(binlog.TableMapEvent, make([]byte, 9)) }, bytes.Clone},
		"one table in two shapes":       {func(l *forge.Log) { l.Map(audit); l.Map(forge.NewTable(0, "audit", forge.Key)) }, bytes.Clone},
	} {
		t.Run(name, func(t *testing.T) {
			tx := forged(true, c.write)
			tx.Events = c.spoil(tx.Events)
			mustRefuse(t, new(rewrite.Rewriter), tx, rewrite.Corrupt)
		})
	}
}

type broken struct{ error }

func (b broken) Write([]byte) (int, error)         { return 0, b.error }
func (b broken) ReadAt([]byte, int64) (int, error) { return 0, b.error }

func TestAFailedReadOrWriteIsAnErrorAndNoRefusal(t *testing.T) {
	disk := broken{errors.New("the disk is gone")}
	tx := forged(false, func(l *forge.Log) { forge.Split(l, 1) })
	unreadable := &rewrite.Transaction{Start: tx.Start, Spilled: io.NewSectionReader(disk, 0, 100)}
	var r rewrite.Rewriter
	for from, to := range map[*rewrite.Transaction]io.Writer{tx: disk, unreadable: io.Discard} {
		if verdict, err := r.Repair(t.Context(), from, to); !errors.Is(err, disk.error) || len(verdict.Refusals) > 0 {
			t.Errorf("error %v, refusals %v", err, verdict.Refusals)
		}
		mustRepair(t, &r, tx, forge.SplitRows(1)...)
	}
}

func TestRefusalsAreListedOnceAndReadWell(t *testing.T) {
	tx := forged(false, func(l *forge.Log) {
		l.Begin()
		for _, twin := range tables(outbox, outbox, mirror) {
			l.Statement(tables(twin, audit, queue), rowsOf(queue, audit)...)
		}
		l.Commit()
	})
	verdict, _ := repair(t, new(rewrite.Rewriter), tx)
	offsets, want := rowsOffsets(tx), "stop at mysql-bin.000001:%d (shop.audit, shop.%s): the rows fit more than one of these tables; its transaction starts at %s"
	if len(verdict.Refusals) != 2 ||
		verdict.Refusals[0].Error() != fmt.Sprintf(want, offsets[1], "outbox", tx.Start) ||
		verdict.Refusals[1].Error() != fmt.Sprintf(want, offsets[5], "mirror", tx.Start) {
		t.Errorf("refusals are %q", verdict.Refusals)
	}
}

func TestObserveHearsOfEachDamagedStatement(t *testing.T) {
	var heard []string
	r := rewrite.Rewriter{Observe: func(f *rewrite.Finding) {
		heard = append(heard, fmt.Sprintf("%v by %s, split %t, refused %t", f.Bad, f.Basis, f.Split, f.Refusal != nil))
	}}
	repair(t, &r, forged(false, func(l *forge.Log) {
		l.Begin()
		l.Statement(tables(orders), row(orders, 1))
		l.Statement(tables(orders, withID(1<<32, audit)), row(orders, 2))
		l.Statement(tables(audit, queue), rowsOf(audit, queue)...)
		l.Statement(tables(notes, sums), rowsOf(notes, sums)...)
		l.Statement(tables(audit, outbox), row(audit, 1))
		l.Commit()
	}))
	want := []string{
		"[{shop.audit 4294967296 false}] by id, split false, refused false",
		"[{shop.audit 0 true} {shop.queue 0 true}] by bytes, split false, refused false",
		"[{shop.notes 0 true} {shop.sums 0 true}] by bytes, split true, refused false",
		"[{shop.audit 0 true} {shop.outbox 0 true}] by bytes, split false, refused true",
	}
	if !slices.Equal(heard, want) {
		t.Errorf("heard:\n%s", strings.Join(heard, "\n"))
	}
}

func TestScreenFindsDamageAmongManyTables(t *testing.T) {
	for count := 1; count < 80; count++ {
		var mapped []*forge.Table
		for i := range count {
			mapped = append(mapped, forge.NewTable(uint64(100+i), fmt.Sprint("t", i), forge.Key))
		}
		if count <= 16 && !screened(oneStatement(mapped, rowsOf(mapped...)...)) {
			t.Errorf("%d sound tables are suspected", count)
		}
		for _, id := range []uint64{0, 1 << 32, 100, uint64(99 + count)} {
			if screened(oneStatement(append(mapped, withID(id, audit)), row(mapped[0], 1))) {
				t.Errorf("id %d passes after %d sound tables", id, count)
			}
		}
		if screened(oneStatement(mapped, row(orders, 1))) {
			t.Errorf("rows with no map pass after %d sound tables", count)
		}
	}
}

func TestScreenForgetsMapsAtReset(t *testing.T) {
	events := eventsOf(oneStatement(tables(orders), row(orders, 1)).Events)
	var screen rewrite.Screen
	screen.Pass(events[1], binlog.RoleTableMap)
	screen.Reset()
	if screen.Pass(events[2], binlog.RoleRows) {
		t.Error("rows pass on a map of the transaction before")
	}
}
