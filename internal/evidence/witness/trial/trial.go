// Package trial is the reasoning of the witnesses: a stretch of the binlog and the
// rows before and after it go in, and for each statement in doubt a reading comes
// out, or the reason why there is none. It does no I/O: it puts questions, which
// its user takes to the servers.
package trial

import (
	"cmp"
	"hash/maphash"
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/evidence/witness/fit"
	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/evidence/witness/stored"
	"binlogmend/internal/mysql/binlog"
)

// Trial weighs one stretch. Describe its Twins, call Begin, answer the questions
// for After and then those for Before, and take the Verdicts.
type Trial struct {
	Twins []*Twin
	// OldServers says that both are older than 5.5, and so drop no rows beside a MERGE table.
	OldServers bool

	stretch  *history.Stretch
	lineage  *history.Lineage
	revision int
	byLife   map[*history.Life]*Twin
	hasMerge bool // among the twins

	problem    fit.Problem
	sources    []source // for each Count
	index      index
	eventSteps []int32 // the first step of each event that has been taken in
	doubts     int     // how many have been taken in
	keptTails  [][]int // the steps of each tail whose answers MayLack has let stand

	record stored.Record
	form   []byte
	claims []fit.Claim
	uses   []fit.CountID
}

// source is an image from which a Count's values can be read again.
type source struct {
	event, row int32
	probe      uint8
	after      bool
}

// New finds the twins of a stretch, and has it track them under all their names.
// Kin are the MERGE tables and parts that share rows with them, as far as that is known.
func New(stretch *history.Stretch, foldCase bool, kin ...binlog.TableName) *Trial {
	for _, name := range kin {
		stretch.Track(name)
	}
	t := &Trial{stretch: stretch, lineage: stretch.Lineage(foldCase), byLife: map[*history.Life]*Twin{}}
	for _, doubt := range stretch.Doubts {
		for _, name := range doubt.Tables {
			t.addTwin(name, doubt.At)
		}
	}
	for _, name := range kin {
		t.addTwin(name, stretch.From)
	}
	// A statement may spell a name in another case than the maps do.
	for written := range stretch.Untracked {
		if slices.ContainsFunc(stretch.Tracked(), func(name binlog.TableName) bool { return t.lineage.Key(name) == t.lineage.Key(written) }) {
			stretch.Track(written)
		}
	}
	t.revision, t.doubts = stretch.Revision, len(stretch.Doubts)
	return t
}

func (t *Trial) addTwin(name binlog.TableName, at binlog.Position) {
	life := t.lineage.At(name, at)
	if life == nil || t.byLife[life] != nil {
		return
	}
	t.byLife[life] = &Twin{Life: life, Name: name, number: uint16(len(t.Twins))}
	t.Twins = append(t.Twins, t.byLife[life])
	for _, other := range life.Names {
		t.stretch.Track(other)
	}
}

// Begin takes in the stretch, once the twins have been described.
func (t *Trial) Begin() {
	for _, twin := range t.Twins {
		twin.prepare()
	}
	t.pinChildren()
	t.inspect()
	t.shareTrouble()
	t.hasMerge = slices.ContainsFunc(t.Twins, (*Twin).merges)
	claims := 0
	for _, e := range t.stretch.Events {
		claims += len(e.Readings)
	}
	const countsPerClaim = 2 // an update's images, or an image and a key
	t.problem.Grow(claims, countsPerClaim*claims)
	t.sources, t.index.keys = slices.Grow(t.sources, countsPerClaim*claims), slices.Grow(t.index.keys, countsPerClaim*claims)
	t.addEvents()
}

// Extend takes in what the stretch has gained. If that changes what is known of
// the twins, it reports false, and a new Trial is needed.
func (t *Trial) Extend() bool {
	if t.stretch.Revision != t.revision || !t.stretch.Whole() || t.inspect() {
		return false
	}
	for _, doubt := range t.stretch.Doubts[t.doubts:] {
		if slices.ContainsFunc(doubt.Tables, func(name binlog.TableName) bool { return t.twinAt(name, doubt.At) == nil }) {
			return false
		}
	}
	t.doubts = len(t.stretch.Doubts)
	t.addEvents()
	t.forgetPartialTails()
	return true
}

func (t *Trial) firstStep(e *history.Event) int32 { return t.eventSteps[e.Number] }

func (t *Trial) twinAt(name binlog.TableName, at binlog.Position) *Twin {
	return t.byLife[t.lineage.At(name, at)]
}

func (t *Trial) twinOf(e *history.Event, row reading.Row) *Twin {
	return t.twinAt(e.Tables[row.Table].Name, e.At)
}

// twinsOf gives those that a piece's rows may belong to.
func (t *Trial) twinsOf(e *history.Event, piece reading.Graph) (twins []*Twin) {
	for _, row := range piece {
		if twin := t.twinOf(e, row); twin != nil && !slices.Contains(twins, twin) {
			twins = append(twins, twin)
		}
	}
	return twins
}

const maxRollbacks = 16 // one inside the other

// inspect looks for trouble in the events that have not been taken in, and reports whether a twin has more than before.
func (t *Trial) inspect() (worse bool) {
	for _, e := range t.stretch.Events[len(t.eventSteps):] {
		for i, row := range e.Readings {
			if i > 0 && row.Table == e.Readings[i-1].Table {
				continue
			}
			switch twin := t.twinOf(e, row); {
			case twin == nil || !twin.Testifies():
			case !twin.locate(&e.Tables[row.Table], e.At) || !twin.locateParts(&e.Tables[row.Table], e.At):
				twin.block(history.DDL, "its columns in the binlog at %s are not those that the servers have", e.At)
				worse = true
			case e.Rollback != nil && (e.Rollback.Depth() > maxRollbacks || cmp.Or(twin.Before, twin.After).Transactional() != twin.Definition().Transactional()):
				twin.NoWitness = history.Because(history.Gap, "%s has rows at %s whose rollback cannot be followed", twin.Name, e.At)
				worse = true
			}
		}
	}
	return worse
}

func (t *Trial) addEvents() {
	for index := len(t.eventSteps); index < len(t.stretch.Events); index++ {
		e, row := t.stretch.Events[index], 0
		t.eventSteps = append(t.eventSteps, int32(t.problem.Steps()))
		for piece := range e.Pieces {
			t.claims, t.uses = t.claims[:0], t.uses[:0]
			for range piece {
				t.addClaims(source{event: int32(index), row: int32(row)}, t.problem.Steps()-int(t.eventSteps[index]))
				row++
			}
			t.problem.AddStep(t.claims)
		}
	}
}

// addClaims adds a claim for one row of a reading, with a variant for each further table that may hold it.
func (t *Trial) addClaims(from source, piece int) {
	e := t.stretch.Events[from.event]
	row := e.Readings[from.row]
	claim := fit.Claim{From: row.Start, To: row.End, Pinned: true, Habit: habit(e, row, piece)}
	twin, logged := t.twinOf(e, row), &e.Tables[row.Table]
	if twin == nil || !twin.Testifies() {
		t.claims = append(t.claims, claim)
		return
	}
	twin.locate(logged, e.At)
	before, after := e.Images(row)
	claim.Risky = twin.picksPart(e.Change) || t.mayBeDropped(e, row) || twin.mayMisapply(logged, before, after) || after != nil && t.mayLackRoom(twin, e)
	for n := range twin.holders(e.Change) {
		holder := twin.holder(e.Change, n)
		holder.locate(logged, e.At)
		from.after = false
		claim.Removes = t.countsOf(holder, logged, before, after, from)
		from.after = true
		claim.Adds = t.countsOf(holder, logged, after, before, from)
		claim.Pinned = twin.Pinned != nil || holder.Pinned != nil || twin.hasNewKey(e.At) || holder.hasNewKey(e.At) || twin.epoch > 0 // added columns are not compared
		claim.Variant = n > 0
		t.claims = append(t.claims, claim)
	}
}

var habitSeed = maphash.MakeSeed()

func habit(e *history.Event, row reading.Row, piece int) uint32 {
	const period = 12 // a trigger's rows repeat, and most patterns divide this
	type place struct {
		first, table   binlog.TableName
		change         binlog.Change
		ordinal, piece uint8
	}
	return uint32(maphash.Comparable(habitSeed, place{e.Tables[0].Name, e.Tables[row.Table].Name, e.Change, e.Ordinal, uint8(piece % period)}))
}

// countsOf gives the Counts in which an image takes part, but for the keys that it shares with an update's other image. Their After is no longer known.
func (t *Trial) countsOf(twin *Twin, logged *reading.Table, image, other []reading.Value, from source) []fit.CountID {
	first := len(t.uses)
	for n := 0; image != nil && n < len(twin.probes); n++ {
		isKey := n > 0
		differs := func(column int) bool { return !image[twin.positions[column]].Equal(other[twin.positions[column]]) }
		if isKey && other != nil && !slices.ContainsFunc(twin.probes[n], differs) {
			continue
		}
		record := t.read(twin, logged, image, twin.probes[n], isKey)
		if isKey && record.HasNull() {
			continue
		}
		values := record.Fingerprint()
		id, isNew := t.index.id(twin.number, n, values)
		if isNew {
			t.problem.AddCount(fit.Count{Table: twin.number, Unique: isKey, After: fit.Irrelevant})
			from.probe = uint8(n)
			t.sources = append(t.sources, from)
		}
		if rollback := t.stretch.Events[from.event].Rollback; rollback != nil && twin.Definition().Transactional() {
			id = t.overlay(id, rollback)
		} else if !isKey && twin.After != nil {
			t.problem.Counts[id].After = fit.Unknown
		}
		t.uses = append(t.uses, id)
	}
	return t.uses[first:]
}

// overlay gives the Count that takes the changes to another which a rollback undoes.
func (t *Trial) overlay(base fit.CountID, rollback *history.Rollback) fit.CountID {
	if rollback.Outer != nil {
		base = t.overlay(base, rollback.Outer)
	}
	const scatter = 0x85ebca6b
	id, isNew := t.index.id(0, 0, stored.Fingerprint{uint32(int(base)+rollback.Number) * scatter, uint32(base), uint32(rollback.Number)})
	if isNew {
		t.problem.AddOverlay(base)
		t.sources = append(t.sources, source{})
	}
	return id
}

// image reads one again, or gives nil if the row has none such. It has the twin locate the map.
func (t *Trial) image(twin *Twin, from source) (*reading.Table, []reading.Value) {
	e := t.stretch.Events[from.event]
	row := e.Readings[from.row]
	twin.locate(&e.Tables[row.Table], e.At)
	before, after := e.Images(row)
	if from.after {
		return &e.Tables[row.Table], after
	}
	return &e.Tables[row.Table], before
}

// read gives the forms of an image's values in some columns. The twin has located the map.
func (t *Trial) read(twin *Twin, logged *reading.Table, image []reading.Value, columns probe, asKey bool) *stored.Record {
	t.record.Reset()
	for _, n := range columns {
		at := twin.positions[n]
		if image[at].Null {
			t.record.AddNull()
			continue
		}
		t.form = twin.columns[n].AppendLogged(t.form[:0], &logged.Columns[at], image[at].Bytes)
		if asKey {
			t.form = twin.columns[n].AsKey(t.form)
		}
		t.record.Add(t.form)
	}
	return &t.record
}
