package trial

import (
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

// mayHaveConstraints allows for any InnoDB table being a parent, since finding out is costly.
func (t *Twin) mayHaveConstraints() bool {
	return t.isChild || slices.ContainsFunc(t.definitions(), (*stored.Table).Transactional)
}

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
			if other.Life.WasCalled(key.Parent) {
				return true
			}
		}
	}
	return false
}

// noteLeanings reports whether foreign keys have a say in which reading is taken.
func (t *Trial) noteLeanings(parents []stored.Parent) bool {
	var all, cascading []binlog.TableName
	for _, parent := range parents {
		all = append(all, parent.Name)
		if parent.Cascades {
			cascading = append(cascading, parent.Name)
		}
	}
	isParent, cascades := t.lineage.Bound(all), t.lineage.Bound(cascading)
	t.problem.Leanings = map[uint16]fit.Leaning{}
	for _, twin := range t.Twins {
		if twin.isChild {
			t.problem.Leanings[twin.number] = fit.KeepOut
		}
		if isParent[twin.Life] {
			twin.isParent, t.problem.Leanings[twin.number] = true, fit.KeepIn
		}
		if cascades[twin.Life] {
			twin.Life.Parent = true
			twin.pin(history.ForeignKey, "is the parent of a cascading foreign key")
		}
	}
	return len(t.problem.Leanings) > 0
}

// constraintObstacle says why foreign keys, partitions or character sets keep the readings of a piece from being equivalent, or gives nil.
func (t *Trial) constraintObstacle(e *history.Event, piece reading.Graph) *history.Obstacle {
	twins := t.twinsOf(e, piece)
	for _, twin := range twins {
		if twin.Life.Parent {
			return twin.trouble()
		}
		for _, other := range twins {
			if obstacle := t.clash(twin, other); obstacle != nil {
				return obstacle
			}
		}
	}
	return nil
}

// clash says why a row may not pass through one twin in place of another, or gives nil.
func (t *Trial) clash(twin, other *Twin) *history.Obstacle {
	const unequal = ", so readings that differ in them on the way are not equivalent"
	switch {
	case twin == other:
		return nil
	case twin.bounds != "" && other.bounds != "" && twin.bounds != other.bounds:
		return history.Because(history.Table, "%s and %s have different partitions"+unequal, twin.Name, other.Name)
	case twin.Definition() != nil && other.Definition() != nil && twin.Definition().MayMisread(other.Definition()):
		return history.Because(history.Table, "%s and %s have different character sets"+unequal, twin.Name, other.Name)
	case !twin.inForeignKey() || !twin.differsInKeys(other):
		return nil
	case other.inForeignKey():
		return history.Because(history.ForeignKey, "%s and %s are both in a foreign key"+unequal, twin.Name, other.Name)
	case t.stretch.Writes.Names != nil:
		// Under IGNORE or a handler, a foreign key changes what such a write does, with no error.
		return history.Because(history.Statement, "a write was logged as a statement at %s, and may depend on a foreign key that %s is in and %s is not"+unequal,
			t.stretch.Writes.First, twin.Name, other.Name)
	}
	return nil
}

func (t *Twin) inForeignKey() bool { return t.isParent || t.isChild }
