package trial

import (
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/evidence/witness/fit"
	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/evidence/witness/stored"
)

// A foreign key that does not cascade changes no row, but a replica rejects a reading that breaks it.
// Between a twin with such keys and twins with none, the reading is taken that keeps a row in a parent
// for as long as any does, and out of a mere child. Between two twins with such keys, none is safer.

// pinChildren pins the twins that have a foreign key, and share a statement with another that has one.
func (t *Trial) pinChildren() {
	var children []*Twin
	for _, doubt := range t.stretch.Doubts {
		children = children[:0]
		for _, name := range doubt.Tables {
			if twin := t.twinAt(name, doubt.At); twin != nil && twin.isChild {
				children = append(children, twin)
			}
		}
		for n := 0; n < len(children) && len(children) > 1; n++ {
			if children[n].Pinned == nil {
				children[n].pin(history.ForeignKey, "has a foreign key")
			}
		}
	}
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
	var related []*Twin
	for _, row := range piece {
		twin := t.twinOf(e, row)
		if twin != nil && twin.Life.Parent {
			return twin.trouble()
		}
		if twin != nil && (twin.isParent || twin.isChild) && !slices.Contains(related, twin) {
			related = append(related, twin)
		}
	}
	if len(related) < 2 {
		return nil
	}
	return history.Because(history.ForeignKey, "%s and %s are both in a foreign key, so readings that differ in them on the way are not equivalent",
		related[0].Name, related[1].Name)
}
