package reading_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"testing"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/forge"
)

// tableOf gives a table as its Table_map describes it.
func tableOf(t testing.TB, table *forge.Table) reading.Table {
	log := forge.NewLog(false)
	log.Take()
	log.Map(table)
	m, err := binlog.ParseTableMap(log.Bytes, false)
	if err != nil {
		t.Fatal(err)
	}
	return reading.NewTable(m.Table, m.Columns)
}

func all(tables []reading.Table) (candidates []int32) {
	for i := range tables {
		candidates = append(candidates, int32(i))
	}
	return candidates
}

// imageSize is the plainest way to measure an image of at most 8 columns. It is 0 for a misfit.
func imageSize(table reading.Table, present byte, data []byte) int {
	present &= 1<<len(table.Columns) - 1
	if present == 0 || len(data) == 0 {
		return 0
	}
	nulls, size := data[0], 1
	for i, c := range table.Columns {
		if present>>i&1 == 0 {
			continue
		}
		null := nulls&1 == 1
		nulls >>= 1
		if null && !c.Nullable || !null && size+int(c.Prefix) > len(data) {
			return 0
		} else if null {
			continue
		}
		length := int(c.Size)
		if c.Prefix > 0 {
			length = 0
			for j, b := range data[size : size+int(c.Prefix)] {
				length += int(b) << (8 * j)
			}
		}
		size += int(c.Prefix) + length
		if length > int(c.Size) || size > len(data) {
			return 0
		}
	}
	if bits.OnesCount8(nulls) != 8-bits.OnesCount8(present) {
		return 0
	}
	return size
}

// enumerate lists every reading that starts with path, by trying each table at each offset.
func enumerate(e *binlog.Rows, tables []reading.Table, path reading.Graph, at int) (readings []reading.Graph) {
	if at == len(e.Data) {
		return []reading.Graph{slices.Clone(path)}
	}
	for i, table := range tables {
		size := imageSize(table, e.Present[0], e.Data[at:])
		if size > 0 && e.Change == binlog.Update {
			after := imageSize(table, e.PresentAfter[0], e.Data[at+size:])
			size = (size + after) * min(after, 1)
		}
		if size > 0 {
			row := reading.Row{Start: uint32(at), End: uint32(at + size), Table: int32(i)}
			readings = append(readings, enumerate(e, tables, append(path, row), at+size)...)
		}
	}
	return readings
}

// rowsIn gives the rows that are in some of the readings, and those of them that are not in all.
func rowsIn(readings []reading.Graph) (some, notAll reading.Graph) {
	uses := map[reading.Row]int{}
	for _, row := range slices.Concat(readings...) {
		uses[row]++
	}
	some = slices.SortedFunc(maps.Keys(uses), func(a, b reading.Row) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.Table, b.Table))
	})
	return some, slices.DeleteFunc(slices.Clone(some), func(row reading.Row) bool { return uses[row] == len(readings) })
}

// checkGraph fails unless every answer of g is the one that the list of its readings gives.
func checkGraph(t *testing.T, g reading.Graph, readings []reading.Graph) {
	t.Helper()
	some, notAll := rowsIn(readings)
	if !slices.Equal(g, some) {
		t.Fatalf("the graph is %v, but the readings are %v", g, readings)
	}
	var doubted reading.Graph
	g.InDoubt(func(row reading.Row) { doubted = append(doubted, row) })
	if !slices.Equal(doubted, notAll) {
		t.Fatalf("in doubt are %v, want %v", doubted, notAll)
	}
	if n := len(readings); g.Open() != (n > 1) || g.Count(1<<30) != n || g.Count(2) != min(n, 2) {
		t.Fatalf("open %t with %d readings, want %d", g.Open(), g.Count(1<<30), n)
	}
	if len(readings) > 0 && !slices.Equal(g.First(nil), readings[0]) {
		t.Fatalf("the first reading is %v, want %v", g.First(nil), readings[0])
	}
	for _, row := range some {
		for _, at := range []uint32{row.Start, row.Start + 1, row.End} {
			if want := slices.DeleteFunc(slices.Clone(some), func(r reading.Row) bool { return r.Start != at }); !slices.Equal(g.From(at), want) {
				t.Fatalf("from %d start %v, want %v", at, g.From(at), want)
			}
		}
	}
}

// compare holds the Reader to brute force, and gives the number of readings.
func compare(t *testing.T, r *reading.Reader, e *binlog.Rows, tables []reading.Table) int {
	t.Helper()
	g, outcome := r.Read(e, tables, all(tables))
	if outcome != reading.Complete {
		t.Fatalf("the outcome is %d", outcome)
	}
	readings := enumerate(e, tables, nil, 0)
	checkGraph(t, g, readings)

	unwanted := func(row reading.Row) bool { return (row.Start+uint32(row.Table))%3 == 0 }
	kept := slices.DeleteFunc(slices.Clone(readings), func(path reading.Graph) bool { return slices.ContainsFunc(path, unwanted) })
	checkGraph(t, g.Keep(func(row reading.Row) bool { return !unwanted(row) }), kept)
	checkGraph(t, g, readings)
	return len(readings)
}

// randomEvent is a few rows of small random tables of one width.
func randomEvent(t testing.TB, dice forge.Dice) (*binlog.Rows, []reading.Table) {
	e := &binlog.Rows{Change: binlog.Insert + binlog.Change(dice.IntN(3)), Width: 1 + dice.IntN(1+dice.IntN(8)), Present: []byte{0xff}}
	if e.Change == binlog.Update {
		e.PresentAfter = []byte{0xff}
	}
	forged, tables := make([]*forge.Table, 1+dice.IntN(3)), []reading.Table(nil)
	for i := range forged {
		forged[i] = forge.NewTable(0, fmt.Sprint("t", i))
		for range e.Width {
			forged[i].Columns = append(forged[i].Columns, dice.Column())
		}
		tables = append(tables, tableOf(t, forged[i]))
	}
	for range 1 + dice.IntN(5) {
		e.Data = append(e.Data, dice.Row(forged[dice.IntN(len(forged))], e.Change).Bytes...)
	}
	return e, tables
}

func TestReaderAgreesWithBruteForce(t *testing.T) {
	var r reading.Reader
	var seen [3]int // events with no reading, one, and several
	for seed := range uint64(4000) {
		dice := forge.NewDice(seed)
		e, tables := randomEvent(t, dice)
		if compare(t, &r, e, tables) == 0 {
			t.Fatalf("seed %d: true rows have no reading", seed)
		}
		switch dice.IntN(4) {
		case 0:
			e.Data[dice.IntN(len(e.Data))] ^= 1 << dice.IntN(8)
		case 1:
			e.Data = e.Data[:1+dice.IntN(len(e.Data))]
		case 2:
			e.Present, e.PresentAfter = []byte{byte(dice.Uint32())}, []byte{byte(dice.Uint32())}
		}
		seen[min(compare(t, &r, e, tables), 2)]++
	}
	if slices.Min(seen[:]) < 100 {
		t.Errorf("events with no, one and several readings: %v; want some of each", seen)
	}
}

func FuzzReader(f *testing.F) {
	for seed := range uint64(8) {
		e, _ := randomEvent(f, forge.NewDice(seed))
		f.Add(seed, e.Data, byte(0xff), byte(0xff))
	}
	f.Fuzz(func(t *testing.T, seed uint64, data []byte, present, presentAfter byte) {
		e, tables := randomEvent(t, forge.NewDice(seed))
		e.Data, e.Present, e.PresentAfter = data, []byte{present}, []byte{presentAfter}
		var r reading.Reader
		g, _ := r.Read(e, tables, all(tables))
		s := reading.Statement{Tables: tables}
		for _, row := range g {
			s.Images(&reading.Event{Rows: *e}, row)
		}
		if len(data) > 0 && (len(data) <= 8 || len(g) > 0 && len(data) <= 40 && g.Count(100) < 100) {
			compare(t, &r, e, tables)
		}
	})
}

func twins(t testing.TB, rows int) (*binlog.Rows, []reading.Table) {
	table := tableOf(t, forge.NewTable(0, "t", forge.Int))
	data := slices.Repeat(forge.Image(nil), rows)
	return &binlog.Rows{Change: binlog.Insert, Width: 1, Present: []byte{1}, Data: data}, []reading.Table{table, table}
}

func TestReadingsAreCountedAndNeverListed(t *testing.T) {
	for _, rows := range []int{20, 63, 64, 65, 10_000} {
		e, tables := twins(t, rows)
		g, _ := new(reading.Reader).Read(e, tables, all(tables))
		if want := 1 << min(rows, 30); len(g) != 2*rows || g.Count(1<<30) != want {
			t.Errorf("%d twin rows give %d edges and %d readings, want %d", rows, len(g), g.Count(1<<30), want)
		}
	}
}

func TestAGraphIsBounded(t *testing.T) {
	e, tables := twins(t, 50_000)
	tables = slices.Repeat(tables, 50)
	if g, outcome := new(reading.Reader).Read(e, tables, all(tables)); len(g) > 0 || outcome != reading.TooMany {
		t.Errorf("%d edges, with the outcome %d", len(g), outcome)
	}
}

func TestOnlyCandidatesAreTried(t *testing.T) {
	e, tables := twins(t, 1)
	if g, _ := new(reading.Reader).Read(e, tables, []int32{1}); !slices.Equal(g, reading.Graph{{Start: 0, End: 1, Table: 1}}) {
		t.Error(g)
	}
}

func TestAColumnOfUnknownSize(t *testing.T) {
	tables := []reading.Table{
		tableOf(t, forge.NewTable(0, "old", forge.OldDecimal, forge.Key)), tableOf(t, forge.NewTable(0, "new", forge.Int, forge.Int)),
	}
	for name, c := range map[string]struct {
		data     []byte
		outcome  reading.Outcome
		readings int
	}{
		"hides where a row ends":         {forge.Image(forge.Int32(1), forge.Int32(2)), reading.UnknownType, 0},
		"does so in a later row too":     {append(forge.Image(nil, nil), forge.Image(forge.Int32(1), forge.Int32(2))...), reading.UnknownType, 0},
		"hides nothing when it is NULL":  {forge.Image(nil, forge.Int32(2)), reading.Complete, 2},
		"does not hide a forbidden NULL": {forge.Image(forge.Int32(1), nil), reading.Complete, 1},
	} {
		e := &binlog.Rows{Change: binlog.Insert, Width: 2, Present: []byte{0xff}, Data: c.data}
		if g, outcome := new(reading.Reader).Read(e, tables, all(tables)); outcome != c.outcome || g.Count(9) != c.readings {
			t.Errorf("%s: %v, with the outcome %d", name, g, outcome)
		}
	}
}
