package scan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"binlogmend/internal/terminal/toolkit"
	"binlogmend/rewrite"
)

var damageNames = [kinds]struct{ kind, meaning string }{
	loneZero:  {"lone_zero", "id 0 that collides with nothing: harmless so far"},
	largeID:   {"large_id", "an id of 2^32-1 or more: a replica may drop the rows silently"},
	collision: {"collision", "tables share an id: a replica gives all their rows to one of them"},
	merged:    {"merged", "one event holds rows of several tables"},
	twins:     {"twins", "the bytes fit more than one table"},
	noMap:     {"no_map", "rows with no Table_map: a replica drops them silently"},
}

var repairNames = [skipped + 1]struct{ by, meaning string }{
	rewrite.ByID:      {rewrite.ByID.String(), "a new id is enough"},
	rewrite.ByBytes:   {rewrite.ByBytes.String(), "only one table fits each row"},
	rewrite.BySchema:  {rewrite.BySchema.String(), "keys and triggers decide"},
	rewrite.ByRule:    {rewrite.ByRule.String(), "a rule decides"},
	rewrite.ByWitness: {rewrite.ByWitness.String(), "the tables of a replica and of the primary have decided"},
	skipped:           {"skip", "a rule leaves the transaction out"},
}

// finish makes the report. Its lists are never nil, so that JSON has no null for them.
func (t *tally) finish() *Report {
	r := &t.report
	r.From, r.Until = utc(t.from), utc(t.until)
	r.Files, r.Stops, r.Notes, r.Errors = notNil(r.Files), notNil(r.Stops), notNil(r.Notes), notNil(r.Errors)
	r.Tables, r.Damage, r.Repairs = []*Table{}, []Damage{}, []Repair{}
	t.finishTables()
	r.Decisions.End(t.end)
	for k, c := range t.damage {
		c.First = t.spot(&c.first)
		if c.Count > 0 {
			r.Damage = append(r.Damage, Damage{damageNames[k].kind, damageNames[k].meaning, c})
		}
	}
	for basis, c := range t.repairs {
		c.First = t.spot(&c.first)
		if c.Count > 0 {
			r.Repairs = append(r.Repairs, Repair{repairNames[basis].by, repairNames[basis].meaning, c})
		}
	}
	for _, stop := range r.Stops {
		stop.First = t.spot(&stop.first)
	}
	r.SuspectsIncomplete, r.NeedsRestart = t.damage[noMap].Count > 0, t.damage[largeID].Count > 0
	switch {
	case len(r.Errors) > 0:
		r.Verdict = Unreadable
	case len(r.Suspects) > 0 || r.SuspectsIncomplete:
		r.Verdict = Damaged
	case len(r.Tables) > 0:
		r.Verdict = Harmless
	case r.Transactions == 0:
		r.Verdict = Empty
	default:
		r.Verdict = Sound
	}
	return r
}

func (t *tally) finishTables() {
	r := &t.report
	var suspects, flushable []rewrite.Table
	for _, name := range slices.SortedFunc(maps.Keys(t.tables), func(a, b rewrite.Table) int {
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Name, b.Name))
	}) {
		table := t.tables[name]
		table.First, table.Last = t.spot(&table.first), t.spot(&table.last)
		r.Tables = append(r.Tables, table)
		if table.suspect {
			suspects = append(suspects, name)
		}
		if table.flushable {
			flushable = append(flushable, name)
		}
	}
	r.suspects, r.Suspects = suspects, names(suspects)
	r.Checksum, r.Flush = statement("CHECKSUM TABLE", suspects), statement("FLUSH LOCAL TABLES", flushable)
	r.NamePrimary("")
}

// NamePrimary puts the primary's address into the commands of the report.
func (r *Report) NamePrimary(address string) {
	if len(r.suspects) > 0 {
		r.ChecksumCommand, r.SyncCommand = toolkit.Commands(toolkit.Server{Address: address}, toolkit.Server{}, r.suspects)
	}
}

// statement is SQL about tables, or "" if there are none.
func statement(verb string, tables []rewrite.Table) string {
	if len(tables) == 0 {
		return ""
	}
	quoted := make([]string, len(tables))
	for i, table := range tables {
		quoted[i] = table.Quoted()
	}
	return verb + " " + strings.Join(quoted, ", ")
}

func names(tables []rewrite.Table) []string {
	list := make([]string, len(tables))
	for i, table := range tables {
		list[i] = table.String()
	}
	return list
}

func notNil[T any](list []T) []T { return append([]T{}, list...) }
