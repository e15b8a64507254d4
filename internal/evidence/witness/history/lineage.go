package history

import (
	"cmp"
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// Life is one table through a stretch, whatever it is called.
type Life struct {
	Start    binlog.TableName   // its name before the stretch; zero if it is surely made later
	MayBeNew bool               // a CREATE TABLE names it
	End      binlog.TableName   // its name after the stretch; zero if it was dropped
	Names    []binlog.TableName // all that it had, in order

	Added     []AddedColumns
	Redefined []binlog.Position // the ALTERs that gave columns a new name or definition
	KeyAdded  binlog.Position   // the first ALTER that added a unique key, or zero
	LostIndex bool              // which may have been a unique key
	Parent    bool              // a new foreign key points at it
	Obstacle  *Obstacle         // the first thing that happened to it and is not followed

	// Reused is set if it was dropped, and a later table has its name.
	Reused bool

	emptyAt binlog.Position // how far it is known to have had no rows since it was made, or zero
}

// WasCalled reports whether the table has had a name, in any letter case.
func (l *Life) WasCalled(name binlog.TableName) bool {
	return slices.ContainsFunc(l.Names, func(own binlog.TableName) bool { return Fold(own) == Fold(name) })
}

// AddedColumns is what one ALTER added.
type AddedColumns struct {
	At    binlog.Position
	Names []string
}

// Lineage says which table had which name when.
type Lineage struct {
	stretch  *Stretch
	foldCase bool
	holders  map[binlog.TableName][]holder // in order
	lives    []*Life
}

// holder is the table that has had a name since some position, or nil.
type holder struct {
	since binlog.Position
	life  *Life
}

// Lineage follows the stretch's statements, on a server whose table names may ignore letter case.
func (s *Stretch) Lineage(foldCase bool) *Lineage {
	l := &Lineage{stretch: s, foldCase: foldCase, holders: map[binlog.TableName][]holder{}}
	for _, name := range s.Tracked() {
		l.current(name)
	}
	var general, unspelled *Obstacle
	var referenced []binlog.TableName
	for _, a := range s.alterations {
		l.follow(&a)
		if a.verb == obstructsAll {
			general = cmp.Or(general, a.obstacle)
		}
		if a.verb == obstructsNonASCII {
			unspelled = cmp.Or(unspelled, a.obstacle)
		}
		if a.verb == references {
			referenced = append(referenced, a.names...)
		}
	}
	parents := l.Bound(referenced)
	for _, life := range l.lives {
		life.Obstacle, life.Parent = cmp.Or(life.Obstacle, general), parents[life]
		if slices.ContainsFunc(life.Names, mayBeUnspelled) {
			life.Obstacle = cmp.Or(life.Obstacle, unspelled)
		}
	}
	return l
}

// Bound gives the tables that foreign keys to some names may point at. Such a key follows
// its parent through a RENAME, and passes to the next table of that name after a DROP.
func (l *Lineage) Bound(parents []binlog.TableName) map[*Life]bool {
	bearers := map[binlog.TableName][]*Life{}
	for _, life := range l.lives {
		for _, name := range life.Names {
			bearers[Fold(name)] = append(bearers[Fold(name)], life)
		}
	}
	bound, pending := map[*Life]bool{}, slices.Clone(parents)
	for n := 0; n < len(pending); n++ {
		for _, life := range bearers[Fold(pending[n])] {
			bound[life], pending = true, append(pending, life.Names...)
		}
		delete(bearers, Fold(pending[n]))
	}
	return bound
}

// Key is the spelling under which the server knows a name.
func (l *Lineage) Key(name binlog.TableName) binlog.TableName {
	if l.foldCase {
		return Fold(name)
	}
	return name
}

// At gives the table that had a tracked name at a position, or nil if the log says that there was none.
func (l *Lineage) At(name binlog.TableName, at binlog.Position) *Life {
	for _, h := range slices.Backward(l.holders[l.Key(name)]) {
		if h.since.Compare(at) <= 0 {
			return h.life
		}
	}
	return nil
}

// current takes a name that is met for the first time for that of a table from before the stretch.
func (l *Lineage) current(name binlog.TableName) *Life {
	holders := l.holders[l.Key(name)]
	if len(holders) > 0 {
		return holders[len(holders)-1].life
	}
	life := l.begin(name, binlog.Position{})
	life.Start = name
	return life
}

func (l *Lineage) begin(name binlog.TableName, at binlog.Position) *Life {
	life := &Life{}
	l.lives = append(l.lives, life)
	l.give(name, life, at)
	return life
}

// give passes a name on to a table, or with nil to none.
func (l *Lineage) give(name binlog.TableName, life *Life, at binlog.Position) {
	key := l.Key(name)
	for _, earlier := range slices.Backward(l.holders[key]) {
		if earlier.life != nil {
			earlier.life.Reused = earlier.life.Reused || life != nil && earlier.life.End == binlog.TableName{}
			break
		}
	}
	l.holders[key] = append(l.holders[key], holder{at, life})
	if life != nil {
		life.End, life.Names = name, append(life.Names, name)
	}
}

func (l *Lineage) drop(life *Life, at binlog.Position) {
	l.give(life.End, nil, at)
	life.End = binlog.TableName{}
}

func (l *Lineage) follow(a *alteration) {
	switch a.verb {
	case dropsDatabase:
		for _, life := range l.lives {
			if life.End.Name != "" && l.Key(life.End).Database == l.Key(a.names[0]).Database {
				l.drop(life, a.at)
			}
		}
	case renames:
		if life := l.current(a.names[0]); life != nil {
			l.drop(life, a.at)
			l.give(a.names[1], life, a.at)
		}
	default:
		for _, name := range a.names {
			l.change(name, a)
		}
	}
}

func (l *Lineage) change(name binlog.TableName, a *alteration) {
	life := l.current(name)
	if life == nil {
		if a.verb == creates {
			l.begin(name, a.at)
		}
		return
	}
	// An online schema change alters its new table before it fills it.
	if slices.Contains([]verb{reshapes, addsColumns, redefinesColumns, addsUniqueKey, dropsIndex}, a.verb) && l.isEmpty(life, a.at) {
		return
	}
	switch a.verb {
	case creates:
		life.MayBeNew = true
	case createsAnew:
		life.emptyAt = a.at
	case drops:
		l.drop(life, a.at)
	case addsColumns:
		life.Added = append(life.Added, AddedColumns{a.at, a.columns})
	case redefinesColumns:
		life.Redefined = append(life.Redefined, a.at)
	case addsUniqueKey:
		life.KeyAdded = cmp.Or(life.KeyAdded, a.at)
	case dropsIndex:
		life.LostIndex = true
	case obstructs, reshapes:
		life.Obstacle = cmp.Or(life.Obstacle, a.obstacle)
	}
}

// isEmpty reports whether the stretch has made a table, and has logged no row that may be its own up to a position.
func (l *Lineage) isEmpty(life *Life, at binlog.Position) bool {
	from := life.emptyAt
	life.emptyAt = binlog.Position{}
	if from.File == "" || len(life.Names) > 1 || !l.stretch.Tracks(life.End) {
		return false
	}
	events := l.stretch.Events
	first, _ := slices.BinarySearchFunc(events, from, func(e *Event, p binlog.Position) int { return e.At.Compare(p) })
	for _, e := range events[first:] {
		if e.At.Compare(at) > 0 {
			break
		}
		if slices.ContainsFunc(e.Tables, func(table reading.Table) bool { return Fold(table.Name) == Fold(life.End) }) {
			return false
		}
	}
	life.emptyAt = at
	return true
}
