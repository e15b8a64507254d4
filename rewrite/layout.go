package rewrite

import (
	"fmt"
	"hash/fnv"
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// layout is what a statement's maps say: its tables, who shares an id, and the new ids.
type layout struct {
	tables []reading.Table
	newIDs []uint64 // of each table; 0 while it needs none
	mapIDs []uint64 // to send for each map of the latest run
	fresh  []int32  // the tables that only the latest run maps, or maps under another id
	groups []*group
	bad    []BadID

	key     []byte // of its only run of maps, while it is in the cache
	byID    map[uint64]*group
	byName  map[Table]int32
	members map[member]int // where in bad, or -1
	taken   map[uint64]bool
}

// group is the tables that were logged under one id.
type group struct {
	id       uint64
	renumber bool
	tables   []int32
	widths   []int     // ascending
	ofWidth  [][]int32 // the tables with each of those column counts, ascending
}

type member struct {
	id    uint64
	table int32
}

func newLayout() *layout {
	return &layout{byID: map[uint64]*group{}, byName: map[Table]int32{}, members: map[member]int{}, taken: map[uint64]bool{}}
}

// group finds the group of a logged id, or nil.
func (l *layout) group(id uint64) *group {
	if l == nil {
		return nil
	}
	if len(l.groups) > 8 {
		return l.byID[id]
	}
	for _, g := range l.groups {
		if g.id == id {
			return g
		}
	}
	return nil
}

func (g *group) shared() bool { return len(g.tables) > 1 }

// candidates are the group's tables with so many columns.
func (g *group) candidates(width int) []int32 {
	if i, found := slices.BinarySearch(g.widths, width); found {
		return g.ofWidth[i]
	}
	return nil
}

func (l *layout) names(tables []int32) []Table {
	names := make([]Table, len(tables))
	for i, t := range tables {
		names[i] = l.tables[t].Name
	}
	return names
}

// add takes in a run of maps. Ids that an earlier run was sent under stay as they are.
func (l *layout) add(maps []binlog.TableMap) error {
	run := make([]member, len(maps))
	l.fresh = nil
	for i, m := range maps {
		table, err := l.addTable(m)
		if err != nil {
			return err
		}
		run[i] = member{m.ID, table}
		l.join(run[i])
	}
	for _, m := range run {
		if !l.byID[m.id].renumber {
			l.taken[m.id] = true
		}
	}
	l.mapIDs = make([]uint64, len(run))
	for i, m := range run {
		l.mapIDs[i] = m.id
		if g := l.byID[m.id]; g.renumber {
			l.mapIDs[i] = l.renumber(m.table)
			l.noteBad(m, g)
			l.noteBad(member{m.id, g.tables[0]}, g) // it may have had the id to itself until this run
		}
	}
	return nil
}

func (l *layout) addTable(m binlog.TableMap) (int32, error) {
	index, known := l.byName[m.Table]
	if !known {
		index = int32(len(l.tables))
		l.byName[m.Table] = index
		l.tables, l.newIDs = append(l.tables, reading.NewTable(m.Table, m.Columns)), append(l.newIDs, 0)
		return index, nil
	}
	// An outer join's second map of a table allows NULL in every column.
	columns := l.tables[index].Columns
	for i := range min(len(columns), len(m.Columns)) {
		columns[i].Nullable = columns[i].Nullable || m.Columns[i].Nullable
		m.Columns[i].Nullable = columns[i].Nullable
	}
	if !slices.Equal(columns, m.Columns) {
		return 0, fmt.Errorf("%s is mapped twice with different columns", m.Table)
	}
	l.tables[index] = reading.NewTable(m.Table, columns)
	return index, nil
}

func (l *layout) join(m member) {
	if _, known := l.members[m]; known {
		return
	}
	l.members[m], l.fresh = -1, append(l.fresh, m.table)
	g := l.byID[m.id]
	if g == nil {
		g = &group{id: m.id, renumber: outOfRange(m.id) || l.taken[m.id]}
		l.byID[m.id], l.groups = g, append(l.groups, g)
	} else if first := g.tables[0]; !g.renumber && l.taken[m.id] && l.newIDs[first] == 0 {
		l.newIDs[first] = m.id // its map has been sent under this id
	}
	g.tables = append(g.tables, m.table)
	g.renumber = g.renumber || g.shared()

	width := len(l.tables[m.table].Columns)
	i, found := slices.BinarySearch(g.widths, width)
	if !found {
		g.widths, g.ofWidth = slices.Insert(g.widths, i, width), slices.Insert(g.ofWidth, i, nil)
	}
	at, _ := slices.BinarySearch(g.ofWidth[i], m.table)
	g.ofWidth[i] = slices.Insert(g.ofWidth[i], at, m.table)
}

func (l *layout) noteBad(m member, g *group) {
	if l.members[m] < 0 {
		l.members[m] = len(l.bad)
		l.bad = append(l.bad, BadID{Table: l.tables[m.table].Name, ID: m.id})
	}
	l.bad[l.members[m]].Shared = g.shared()
}

// renumber gives a table its new id: a hash of its name, so that it is the same
// in every statement and on every proxy. The range, 2^30 to 2^31-1, fits any
// replica and lies above the dummy's 0x00FFFFFF. A replica may get a map from
// one proxy and the rows from another, so this must never change.
func (l *layout) renumber(table int32) uint64 {
	const low = 1 << 30
	if l.newIDs[table] == 0 {
		name, hash := l.tables[table].Name, fnv.New32a()
		hash.Write([]byte(name.Database + "\x00" + name.Name))
		n := uint64(hash.Sum32())
		for l.taken[low+n%low] {
			n++
		}
		l.newIDs[table], l.taken[low+n%low] = low+n%low, true
	}
	return l.newIDs[table]
}
