package trial

import (
	"cmp"
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/evidence/witness/fit"
	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/evidence/witness/stored"
	"binlogmend/internal/mysql/binlog"
)

// A foreign key that does not cascade changes no row, but a replica rejects a reading that breaks it.
// Between a twin with such keys and twins with none, the reading is taken that keeps a row in a parent
// for as long as any does, and out of a mere child. Between two twins with such keys, none is safer,
// unless the keys are the same, as in two link tables: then a replica accepts every reading.

// pinChildren pins the twins that have a foreign key, and share a statement with one that has another.
func (t *Trial) pinChildren() {
	var children []*Twin
	for _, doubt := range t.stretch.Doubts {
		children = children[:0]
		for _, name := range doubt.Tables {
			if twin := t.twinAt(name, doubt.At); twin != nil && twin.isChild {
				children = append(children, twin)
			}
		}
		if len(children) < 2 || !slices.ContainsFunc(children[1:], children[0].differsInKeys) {
			continue
		}
		for _, child := range children {
			if child.Pinned == nil {
				child.pin(history.ForeignKey, "has a foreign key")
			}
		}
	}
}

// differsInKeys reports whether foreign keys could make a replica take a row for one twin, and reject it for the other.
func (t *Twin) differsInKeys(other *Twin) bool {
	if t.isParent || other.isParent || t.references(other) || other.references(t) {
		return true
	}
	all := append(t.definitions(), other.definitions()...)
	return slices.ContainsFunc(all, func(table *stored.Table) bool { return !table.BindsLike(all[0]) })
}

// references reports whether the twin may have a foreign key to another.
func (t *Twin) references(other *Twin) bool {
	for _, table := range t.definitions() {
		for _, key := range table.ForeignKeys {
			if slices.ContainsFunc(other.Life.Names, func(name binlog.TableName) bool { return history.Fold(name) == history.Fold(key.Parent) }) {
				return true
			}
		}
	}
	return false
}

// noteParents reports whether the foreign keys have a say in which reading is taken.
func (t *Trial) noteParents(parents []stored.Parent) bool {
	t.problem.Leanings = map[uint16]fit.Leaning{}
	for _, twin := range t.Twins {
		if twin.isChild {
			t.problem.Leanings[twin.number] = fit.KeepOut
		}
		for _, parent := range parents {
			if history.Fold(parent.Name) != history.Fold(twin.Life.Start) {
				continue
			}
			twin.isParent, t.problem.Leanings[twin.number] = true, fit.KeepIn
			if parent.Cascades {
				twin.Life.Parent = true
				twin.pin(history.ForeignKey, "is the parent of a cascading foreign key")
			}
		}
	}
	return len(t.problem.Leanings) > 0
}

// foreignKeyObstacle says why foreign keys keep the readings of a piece from being equivalent, or gives nil.
func (t *Trial) foreignKeyObstacle(e *history.Event, piece reading.Graph) *history.Obstacle {
	var first *Twin // in a foreign key
	for _, row := range piece {
		twin := t.twinOf(e, row)
		if twin != nil && twin.Life.Parent {
			return twin.trouble()
		}
		if twin == nil || !twin.isParent && !twin.isChild {
			continue
		}
		first = cmp.Or(first, twin)
		if twin != first && first.differsInKeys(twin) {
			return history.Because(history.ForeignKey, "%s and %s are both in a foreign key, so readings that differ in them on the way are not equivalent",
				first.Name, twin.Name)
		}
	}
	return nil
}
