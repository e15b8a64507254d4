package trial

import (
	"cmp"
	"slices"
	"strings"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/evidence/witness/stored"
	"binlogmend/internal/mysql/binlog"
)

// Twin is a table that has a row in doubt, or shares rows with one through a MERGE table.
type Twin struct {
	Life   *history.Life
	Name   binlog.TableName // as it was logged at its first doubt
	Before *stored.Table    // on the replica; nil if the stretch makes it
	After  *stored.Table    // on the primary; nil if the stretch drops it

	// There are three grades of trouble, each with the effects of those below it.
	Blocked   *history.Obstacle // no row that may be its own is settled
	NoWitness *history.Obstacle // what it holds proves nothing
	Pinned    *history.Obstacle // readings that differ in it are not equivalent

	isChild, isParent bool   // of a foreign key
	bounds            string // what may leave it no room for a row

	confusable      []confusable
	distinct        probe                              // the other columns; nil if a replica goes by a unique key
	lookalikes      map[stored.Fingerprint]*lookalikes // by their values in those
	removesUnsurely bool                               // for its engine or index, or since a row would lose what the replica alone has

	number  uint16
	columns []column // those that it had all along, and that can be compared
	probes  []probe  // the whole row, then each unique key

	parts      []*Twin // of a MERGE table that is followed
	insertPart *Twin   // among them, or nil
	isPart     bool    // of such a table

	checked   *reading.Table // the last map that was compared with the definition
	epoch     int            // and how many ALTERs had added columns by then
	positions []int          // of the columns in that map
}

// column is a column with its places on both servers.
type column struct {
	*stored.Column
	before, after int
}

// probe is some of a twin's columns. Each value that the stretch has in them gets a Count.
type probe []int

const maxKeys = 64 // as on a server

// Testifies reports whether the servers are to be asked about the twin.
func (t *Twin) Testifies() bool { return t.Blocked == nil && t.NoWitness == nil }

// Definition is the primary's if it still has the table, and else the replica's or nil.
func (t *Twin) Definition() *stored.Table { return cmp.Or(t.After, t.Before) }

// definitions are those of the servers that have the table.
func (t *Twin) definitions() []*stored.Table {
	return slices.DeleteFunc([]*stored.Table{t.Before, t.After}, func(table *stored.Table) bool { return table == nil })
}

// MayBePart reports whether a MERGE table could hold the twin's rows.
func (t *Twin) MayBePart() bool {
	return t.Definition() == nil || slices.ContainsFunc(t.definitions(), func(table *stored.Table) bool { return table.Engine == "myisam" })
}

// trouble is the worst that the twin has, or nil.
func (t *Twin) trouble() *history.Obstacle { return cmp.Or(t.Blocked, t.NoWitness, t.Pinned) }

func (t *Twin) block(cause history.Cause, format string, args ...any) {
	t.Blocked = cmp.Or(t.Blocked, history.Because(cause, "%s: "+format, append([]any{t.Name}, args...)...))
}

func (t *Twin) pin(cause history.Cause, what string) {
	t.Pinned = cmp.Or(t.Pinned, history.Because(cause, "%s %s, so readings that differ in it on the way are not equivalent", t.Name, what))
}

// prepare works out what can be compared.
func (t *Twin) prepare() {
	if o := t.Life.Obstacle; o != nil {
		t.block(o.Cause, "%s", o.Text)
	}
	if t.Definition() == nil {
		t.NoWitness = history.Because(history.DDL, "%s was created and dropped since the replica's position, so no server has it", t.Name)
		return
	}
	for _, table := range t.definitions() {
		t.judgeTable(table)
	}
	if t.Life.Parent {
		t.pin(history.ForeignKey, "is the parent of a foreign key")
	}
	if t.Testifies() {
		t.matchColumns()
	}
	if t.Testifies() {
		t.matchKeys()
		t.findConfusable()
	}
}

func (t *Twin) judgeTable(table *stored.Table) {
	t.bounds = cmp.Or(t.bounds, table.Bounds)
	t.removesUnsurely = t.removesUnsurely || !table.RemovesRowsSurely()
	switch {
	case table.Cascades:
		t.NoWitness = history.Because(history.ForeignKey, "%s has a cascading foreign key, which changes its rows with no event", t.Name)
	case table.Engine == "blackhole" && table == t.Before:
		t.block(history.Filter, "the replica has it as a BLACKHOLE table, which keeps no rows")
	case !table.KeepsItsRows() && t.parts == nil:
		t.NoWitness = history.Because(history.Table, "%s has the engine %s, whose rows are not just those logged for it", t.Name, table.Engine)
	case len(table.ForeignKeys) > 0:
		t.isChild = true
	}
}

// addedFrom reports whether the nth ALTER that added columns, or a later one, added this one.
func (t *Twin) addedFrom(n int, name string) bool {
	return slices.ContainsFunc(t.Life.Added[n:], func(added history.AddedColumns) bool {
		return slices.ContainsFunc(added.Names, func(other string) bool { return strings.EqualFold(name, other) })
	})
}

func (t *Twin) matchColumns() {
	life, definition := t.Life, t.Definition()
	bothKnown := t.Before != nil && t.After != nil
	if len(life.Added) > 0 && t.After == nil {
		t.block(history.DDL, "an ALTER TABLE at %s added columns, and the table has been dropped since", life.Added[0].At)
	}
	if len(life.Redefined) > 1 || len(life.Redefined) == 1 && (!bothKnown || len(life.Added) > 0) {
		t.block(history.DDL, "an ALTER TABLE at %s redefines columns, and may have changed values with no event", life.Redefined[0])
	}
	before := -1
	for after := range definition.Columns {
		c := &definition.Columns[after]
		if t.addedFrom(0, c.Name) {
			continue
		}
		before++
		switch {
		case bothKnown && before < len(t.Before.Columns) && len(life.Redefined) > 0 && !c.Holds(&t.Before.Columns[before]):
			t.block(history.DDL, "an ALTER TABLE at %s redefines column %s, and may have changed values with no event", life.Redefined[0], c.Name)
		case bothKnown && (before >= len(t.Before.Columns) || !c.Like(&t.Before.Columns[before])):
			t.block(history.Drift, "the replica's definition differs from the primary's in column %s", c.Name)
		case c.Comparable():
			t.columns = append(t.columns, column{c, before, after})
		default:
			t.pin(history.Table, "has a column that cannot be compared, "+c.Name)
		}
	}
	if bothKnown && len(t.Before.Columns) > before+1 {
		t.removesUnsurely = true
	}
	if len(t.columns) == 0 {
		t.block(history.Table, "none of its columns can be compared")
	}
}

// matchKeys makes a probe of each unique key that surely held throughout.
func (t *Twin) matchKeys() {
	all := make([]int, len(t.columns))
	for i := range all {
		all[i] = i
	}
	t.probes = []probe{all}
	gained, lost := t.Life.KeyAdded.File != "", t.Life.LostIndex
	if gained && lost || (gained || lost) && (t.Before == nil || t.After == nil) {
		t.pin(history.DDL, "had an index dropped or a unique key added")
		return
	}
	indexes, place := t.Definition().Indexes, func(c column) int { return c.after }
	if gained {
		indexes, place = t.Before.Indexes, func(c column) int { return c.before }
	}
	for _, index := range indexes {
		key, whole := t.keyOf(index, place)
		if index.Unique && whole && len(t.probes) <= maxKeys {
			t.probes = append(t.probes, key)
		} else if index.Unique {
			t.pin(history.Table, "has a unique key whose values cannot be compared")
		}
	}
	if t.Before == nil {
		return
	}
	for _, index := range t.Before.Indexes {
		key, whole := t.keyOf(index, func(c column) int { return c.before })
		if index.Unique && (!whole || !slices.ContainsFunc(t.probes[1:], func(p probe) bool { return slices.Equal(p, key) })) {
			t.pin(history.Table, "has a unique key on the replica alone")
		}
	}
}

// hasNewKey reports whether the twin may have a unique key at a position that is none of its probes.
func (t *Twin) hasNewKey(at binlog.Position) bool {
	return t.Life.KeyAdded.File != "" && t.Life.KeyAdded.Compare(at) < 0
}

func (t *Twin) keyOf(index stored.Index, place func(column) int) (key probe, whole bool) {
	for _, wanted := range index.Columns {
		key = append(key, slices.IndexFunc(t.columns, func(c column) bool { return place(c) == wanted }))
	}
	return key, !index.Partial && !slices.Contains(key, -1)
}

// locate finds the twin's columns in a map at some position, and reports whether that map agrees with the definition.
func (t *Twin) locate(logged *reading.Table, at binlog.Position) bool {
	epoch := 0
	for epoch < len(t.Life.Added) && t.Life.Added[epoch].At.Compare(at) < 0 {
		epoch++
	}
	if t.checked == logged && t.epoch == epoch {
		return true
	}
	t.checked, t.epoch, t.positions = nil, epoch, t.positions[:0]
	width := 0
	for after, c := range t.Definition().Columns {
		if t.addedFrom(epoch, c.Name) {
			continue
		}
		if width >= len(logged.Columns) || !c.Reads(&logged.Columns[width]) {
			return false
		}
		if next := len(t.positions); next < len(t.columns) && t.columns[next].after == after {
			t.positions = append(t.positions, width)
		}
		width++
	}
	if width != len(logged.Columns) {
		return false
	}
	t.checked = logged
	return true
}
