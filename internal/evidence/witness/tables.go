package witness

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"binlogmend/internal/evidence/witness/ask"
	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/evidence/witness/stored"
	"binlogmend/internal/evidence/witness/trial"
	"binlogmend/internal/mysql/binlog"
)

// describe has both servers describe the twins, and begins the trial.
func (q *inquiry) describe(ctx context.Context) error {
	for _, twin := range q.trial.Twins {
		if err := errors.Join(q.describeBefore(ctx, twin), q.describeAfter(ctx, twin)); err != nil {
			return err
		}
	}
	q.writes, q.merges, q.hidden = 0, map[binlog.TableName][]binlog.TableName{}, map[binlog.TableName]*history.Obstacle{}
	for _, twin := range q.trial.Twins {
		if twin.Before != nil && !twin.Before.Merges() {
			q.merges[twin.Life.Start] = nil
		}
	}
	if _, err := q.findUnlogged(ctx); err != nil {
		return err
	}
	q.trial.OldServers = q.Primary.Before55() && q.Replica.Before55()
	q.trial.Begin()
	return nil
}

// definition gives nil if the server lacks the table, or will not show it.
func definition(ctx context.Context, server *ask.Server, twin *trial.Twin, name binlog.TableName) (*stored.Table, error) {
	table, err := server.Describe(ctx, name)
	if obstacle, ok := errors.AsType[*history.Obstacle](err); ok {
		twin.Blocked, err = cmp.Or(twin.Blocked, obstacle), nil
	}
	return table, err
}

func (q *inquiry) describeBefore(ctx context.Context, twin *trial.Twin) (err error) {
	life := twin.Life
	for _, name := range life.Names {
		if option := q.status.Filter(name); option != "" {
			twin.Blocked = history.Because(history.Filter, "the replica filters out %s, by %s: use one that holds all the twins", name, option)
			return nil
		}
	}
	if life.Start.Name == "" {
		return nil
	}
	twin.Before, err = definition(ctx, q.Replica, twin, life.Start)
	if twin.Before == nil && !life.MayBeNew {
		twin.Blocked = cmp.Or(twin.Blocked, history.Because(history.Filter, "the replica has no table %s: it may be filtered out there", life.Start))
	}
	return err
}

func (q *inquiry) describeAfter(ctx context.Context, twin *trial.Twin) error {
	life := twin.Life
	dropped, last := life.End.Name == "", life.Names[len(life.Names)-1]
	if dropped && life.Reused {
		return nil
	}
	table, err := definition(ctx, q.Primary, twin, last)
	switch {
	case dropped && table != nil:
		twin.Blocked = cmp.Or(twin.Blocked, history.Because(history.DDL, "the binlog drops %s, but the primary has it", last))
	case !dropped && table == nil:
		twin.Blocked = cmp.Or(twin.Blocked, history.Because(history.DDL, "the primary has no table %s, though the binlog does not drop it", last))
	default:
		twin.After = table
	}
	return err
}

// findUnlogged looks for ways in which a twin may have changed with no event of its own, and reports whether it found a new one.
func (q *inquiry) findUnlogged(ctx context.Context) (found bool, err error) {
	testifying := q.testifying()
	if err := errors.Join(q.followWrites(ctx), q.followBulkChanges(ctx), q.followMerges(ctx)); err != nil {
		return false, err
	}
	return len(q.testifying()) < len(testifying), nil
}

func (q *inquiry) testifying() []*trial.Twin {
	return slices.DeleteFunc(slices.Clone(q.trial.Twins), func(twin *trial.Twin) bool { return !twin.Testifies() })
}

func (q *inquiry) followWrites(ctx context.Context) error {
	writes := q.stretch.Writes
	if len(writes.Names)+len(writes.Removed) == q.writes && writes.Outlived.File == "" {
		return nil
	}
	q.writes = len(writes.Names) + len(writes.Removed)
	reach, err := q.Primary.Reach(ctx, writes)
	if err != nil {
		return err
	}
	const text = "a write that was logged as a statement at %s may have changed or copied %s"
	for _, twin := range q.trial.Twins {
		for _, name := range twin.Life.Names {
			if at, reached := reach.Tables[history.Fold(name)]; reached {
				twin.Blocked = cmp.Or(twin.Blocked, history.Because(history.Statement, text, at, name))
			}
		}
		if reach.Anything != "" {
			twin.Blocked = cmp.Or(twin.Blocked, history.Because(history.Statement, text+": %s", writes.First, twin.Name, reach.Anything))
		}
	}
	return nil
}

// followBulkChanges blocks the twins that were emptied or copied as the parts of a MERGE table.
func (q *inquiry) followBulkChanges(ctx context.Context) error {
	twins := slices.DeleteFunc(slices.Clone(q.trial.Twins), func(twin *trial.Twin) bool { return !twin.MayBePart() })
	if len(twins) == 0 {
		return nil
	}
	for _, change := range q.stretch.BulkChanges() {
		parts, err := q.partsOf(ctx, change.Table)
		if err != nil {
			return err
		}
		const text = "a TRUNCATE or ALTER TABLE at %s may have emptied or copied %s, as a part of the MERGE table %s"
		for _, twin := range twins {
			if slices.ContainsFunc(slices.Concat(parts, change.Parts), twin.Life.WasCalled) {
				twin.Blocked = cmp.Or(twin.Blocked, history.Because(history.DDL, text, change.At, twin.Name, change.Table))
			}
			if hidden := q.hidden[change.Table]; hidden != nil {
				twin.Blocked = cmp.Or(twin.Blocked, history.Because(hidden.Cause, text+", if that is one: %s", change.At, twin.Name, change.Table, hidden))
			}
		}
	}
	return nil
}

// followMerges finds the MERGE tables that a statement in doubt maps, or through which a twin was written.
// The inquiry starts again if it meets one, or a part, that is not yet in the trial.
func (q *inquiry) followMerges(ctx context.Context) error {
	known := len(q.kin)
	if err := errors.Join(q.followMappedMerges(ctx), q.followMergesOfTwins(ctx)); err != nil {
		return err
	}
	if len(q.kin) > known {
		return errNews
	}
	return nil
}

func (q *inquiry) followMappedMerges(ctx context.Context) error {
	seen := map[binlog.TableName]bool{}
	for _, doubt := range q.stretch.Doubts {
		for _, name := range doubt.Mapped {
			if seen[name] {
				continue
			}
			seen[name] = true
			parts, err := q.partsOf(ctx, name)
			if err != nil {
				return err
			}
			if len(parts) > 0 {
				q.followMerge(name, parts)
			}
		}
	}
	return nil
}

func (q *inquiry) followMergesOfTwins(ctx context.Context) error {
	for _, twin := range q.testifying() {
		table := twin.Definition()
		if table == nil || table.Engine != "myisam" {
			continue
		}
		for _, name := range slices.Concat(q.stretch.Tracked(), slices.Collect(maps.Keys(q.stretch.Untracked))) {
			if columns := q.stretch.Untracked[name]; columns != nil && len(columns) != len(table.Columns) {
				continue
			}
			parts, err := q.partsOf(ctx, name)
			if err != nil {
				return err
			}
			isPart := slices.ContainsFunc(parts, func(part binlog.TableName) bool { return slices.Contains(twin.Life.Names, part) })
			if isPart && !q.followMerge(name, parts) {
				twin.NoWitness = history.Because(history.Table, "%s is a part of the MERGE table %s, and they have been altered, or differ between the servers", twin.Name, name)
			}
		}
	}
	return nil
}

func (q *inquiry) followMerge(name binlog.TableName, parts []binlog.TableName) bool {
	for _, member := range append([]binlog.TableName{name}, parts...) {
		if !slices.Contains(q.kin, member) {
			q.kin = append(q.kin, member)
		}
	}
	return q.trial.FollowMerge(name)
}

// partsOf asks the replica, and the primary too unless the replica has an ordinary table of that name.
func (q *inquiry) partsOf(ctx context.Context, name binlog.TableName) ([]binlog.TableName, error) {
	if parts, known := q.merges[name]; known {
		return parts, nil
	}
	q.merges[name] = nil
	if name.Database == history.Unspelled || name.Name == history.Unspelled {
		q.hidden[name] = history.Because(history.Statement, "its name is not ASCII, and was not sent as UTF-8")
		return nil, nil
	}
	for _, server := range []*ask.Server{q.Replica, q.Primary} {
		table, err := server.Describe(ctx, name)
		if obstacle, hidden := errors.AsType[*history.Obstacle](err); hidden {
			q.hidden[name] = obstacle
		} else if err != nil {
			return nil, err
		}
		if table == nil {
			continue
		}
		if !table.Merges() {
			break
		}
		q.merges[name] = append(q.merges[name], table.Parts...)
	}
	return q.merges[name], nil
}
