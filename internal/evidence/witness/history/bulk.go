package history

import (
	"maps"
	"slices"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
)

// TRUNCATE of a MERGE table empties its parts, and a change of its engine copies them.
// Neither names a part, and the MERGE table may be gone by the time the servers are asked.

// bulkChanges are those statements, whatever their table, and what the stretch says of how tables came to be.
type bulkChanges struct {
	tables  map[binlog.TableName]binlog.Position    // with the first such statement
	origins map[binlog.TableName][]binlog.TableName // a table's earlier names, and those that it was made LIKE
	unions  map[binlog.TableName][]binlog.TableName
}

func newBulkChanges() bulkChanges {
	return bulkChanges{map[binlog.TableName]binlog.Position{}, map[binlog.TableName][]binlog.TableName{}, map[binlog.TableName][]binlog.TableName{}}
}

func (s statement) changesInBulk(table binlog.TableName) {
	if _, known := s.bulk.tables[table]; !known {
		s.bulk.tables[table] = s.at
		s.size += nameSize
	}
}

func (s statement) stemsFrom(table, origin binlog.TableName) {
	s.bulk.origins[Fold(table)] = append(s.bulk.origins[Fold(table)], origin)
	s.size += nameSize
}

// noteDefinition is given what follows CREATE TABLE or ALTER TABLE.
func (s statement) noteDefinition(t sqltext.Tokens) {
	table := s.table(t, 0)[0]
	_, _, next := t.Qualified(0, "")
	if like := t.Skip(next, "("); t.Is(like, "LIKE") {
		s.stemsFrom(table, s.table(t, like+1)[0])
	}
	if at := t.Index("UNION"); at >= 0 { // a bare name is in the session's database or the table's, by version
		parts := append(Names(t[at+1:], s.database), Names(t[at+1:], table.Database)...)
		s.bulk.unions[Fold(table)] = append(s.bulk.unions[Fold(table)], parts...)
		s.size += nameSize * int64(len(parts))
	}
}

// BulkChange is a table that may have been emptied or copied whole, under this name or a later one.
type BulkChange struct {
	At    binlog.Position
	Table binlog.TableName
	Parts []binlog.TableName // that the stretch may have given it; a server knows the others
}

// BulkChanges lists them, each name once.
func (s *Stretch) BulkChanges() (changes []BulkChange) {
	seen := map[binlog.TableName]bool{}
	add := func(at binlog.Position, table binlog.TableName) {
		if !seen[table] {
			seen[table] = true
			changes = append(changes, BulkChange{at, table, listedFor(s.bulk.unions, table)})
		}
	}
	for _, table := range slices.SortedFunc(maps.Keys(s.bulk.tables), CompareNames) {
		add(s.bulk.tables[table], table)
	}
	for n := 0; n < len(changes); n++ {
		for _, origin := range listedFor(s.bulk.origins, changes[n].Table) {
			add(changes[n].At, origin)
		}
	}
	return changes
}

// listedFor joins the lists of all spellings of a table's name.
func listedFor(lists map[binlog.TableName][]binlog.TableName, table binlog.TableName) (names []binlog.TableName) {
	for _, key := range keysFor(lists, table) {
		names = append(names, lists[key]...)
	}
	return names
}
