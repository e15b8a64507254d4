package schema

import (
	"context"
	"slices"
	"strings"

	"binlogmend/internal/evidence/proof"
	"binlogmend/internal/mysql/binlog"
)

// turnBack makes a snapshot from after a statement show what was in force at it. Only triggers can be
// brought back. A dropped index or a new routine needs nothing: the snapshot proves less, but nothing false.
type turnBack struct {
	*inquiry
	foldCase bool
	to       binlog.Position // where the snapshot ends
	until    binlog.Position // the first DDL past which the outcome may be another
}

// maxFilesBack bounds the search for what came before a statement.
const maxFilesBack = 64

// next gives the first DDL on some topics between the statement and the snapshot, on which the outcome rests.
func (t *turnBack) next(topics ...topic) *ddl {
	d := t.history.first(t.at, t.to, topics...)
	if d != nil {
		t.restOn(d)
	}
	return d
}

func (t *turnBack) restOn(d *ddl) {
	if d.at.Compare(t.until) < 0 {
		t.until = d.at
	}
}

func (t *turnBack) programs(later *snapshot) *snapshot {
	if t.next(topic{kind: routineLost}) == nil {
		return later
	}
	earlier := *later
	earlier.server.routines, earlier.server.lostRoutines = proof.UnknownRoutines(), true
	return &earlier
}

func (t *turnBack) table(ctx context.Context, name binlog.TableName, later *snapshot) (*snapshot, error) {
	if d := t.next(changing(name)...); d != nil {
		return nil, unavailablef("DDL at %s may have changed %s since", d.at, name)
	}
	t.next(about(triggerPutOn, name))
	table := *later.table
	table.Triggers = slices.Clone(table.Triggers)
	var lost []*ddl
	for _, trigger := range t.history.triggersIn(name.Database) {
		d := t.history.first(t.at, t.to, topic{kind: triggerNamed, name: trigger})
		if d == nil {
			continue
		}
		if !t.remove(&table, name, d) {
			return nil, t.unknown(d)
		}
		if d.effect != createsTrigger {
			lost = append(lost, d)
		}
	}
	for _, d := range lost {
		if err := t.restore(ctx, &table, name, d); err != nil {
			return nil, err
		}
	}
	return &snapshot{table: &table}, nil
}

func (t *turnBack) unknown(d *ddl) error {
	t.restOn(d)
	return unavailablef("DDL at %s has changed the trigger %s since, and the binlog does not show what it was", d.at, d.names[0])
}

// remove takes from a table the trigger that d names. It fails if one may be that trigger, spelled in another way.
func (t *turnBack) remove(table *proof.Table, name binlog.TableName, d *ddl) bool {
	for i, trigger := range slices.Backward(table.Triggers) {
		own := binlog.TableName{Database: name.Database, Name: trigger.Name}
		if foldName(own) != foldName(d.names[0]) {
			continue
		}
		if own != d.names[0] {
			return false
		}
		table.Triggers = slices.Delete(table.Triggers, i, i+1)
		t.restOn(d)
	}
	return true
}

// restore gives a table back the trigger that d dropped or replaced, if that was on it.
func (t *turnBack) restore(ctx context.Context, table *proof.Table, name binlog.TableName, d *ddl) error {
	old, known, err := t.lastDefinition(ctx, d.names[0])
	if err != nil && !isUnavailable(err) {
		return err
	}
	if !known {
		return t.unknown(d)
	}
	if old == nil || foldName(old.Table) != foldName(name) {
		return nil
	}
	sameTable := old.Table == name || t.foldCase && strings.EqualFold(old.Table.Quoted(), name.Quoted())
	// The order of several triggers for one event is not in their text.
	rival := func(other *proof.Trigger) bool { return other.Before == old.Before && other.Change == old.Change }
	if !sameTable || slices.ContainsFunc(table.Triggers, rival) {
		return t.unknown(d)
	}
	table.Triggers = append(table.Triggers, old)
	t.restOn(d)
	return nil
}

// lastDefinition finds what the binlog last made of a trigger before the statement: nil if it dropped it.
func (t *turnBack) lastDefinition(ctx context.Context, name binlog.TableName) (trigger *proof.Trigger, known bool, err error) {
	d, err := t.lastBefore(ctx, about(triggerLike, name), topic{kind: unclearDDL})
	switch {
	case d == nil || d.effect == unclear || d.names[0] != name:
		return nil, false, err
	case d.effect == dropsTrigger:
		return nil, true, nil
	case d.trigger == nil:
		return nil, false, nil
	}
	return d.trigger, t.history.first(d.at, t.at, moving(d.table)...) == nil, nil
}

// lastBefore searches back from the statement for DDL on some topics.
func (t *turnBack) lastBefore(ctx context.Context, topics ...topic) (*ddl, error) {
	from, to := binlog.Position{File: t.at.File, Offset: binlog.FirstOffset}, t.at
	for range maxFilesBack + 1 {
		if err := t.learn(ctx, from, to); err != nil {
			return nil, err
		}
		if d := t.history.last(from, to, topics...); d != nil {
			return d, nil
		}
		earlier, exists := binlog.StepFile(from.File, -1)
		if !exists {
			break
		}
		from, to = binlog.Position{File: earlier, Offset: binlog.FirstOffset}, from
	}
	return nil, nil
}
