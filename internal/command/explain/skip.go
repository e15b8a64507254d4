package explain

import (
	"maps"
	"slices"
	"strings"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

func (r *report) writeSkip() {
	if refusal := r.finding.Refusal; refusal == nil {
		r.heading("LEFT OUT")
		r.text("Replicas lack all of this, until you copy it from the primary:")
		r.writeLosses()
	} else {
		r.heading("SKIPPING")
		r.text("As a last resort, this rule leaves out the whole transaction, for every replica. %s", resume)
		r.line("")
		r.lines(skipRule(refusal.At))
		r.line("")
		r.text("Replicas then differ from the primary, and can fail on later changes, until you copy this over:")
		r.writeLosses()
	}
	if r.options.All {
		r.writeOtherRows()
	}
}

// writeLosses sums up what the transaction changes.
func (r *report) writeLosses() {
	var reader reading.Reader
	rows, unplaced := map[binlog.TableName]*[binlog.Delete + 1]int{}, map[string]int{}
	for raw := range r.tx.rowsEvents() {
		e := read(&reader, raw)
		if len(e.left) == 0 || e.left.Open() {
			unplaced[e.whose()]++
			continue
		}
		for _, name := range e.namesOf(e.left) {
			if rows[name] == nil {
				rows[name] = new([binlog.Delete + 1]int)
			}
			rows[name][e.rows.Change]++
		}
	}
	var losses []string
	for name, changes := range rows {
		var counts []string
		for change, n := range changes {
			if n > 0 {
				counts = append(counts, count(n, binlog.Change(change).String()))
			}
		}
		losses = append(losses, nameOf(name)+": "+strings.Join(counts, ", "))
	}
	slices.Sort(losses)
	for _, whose := range slices.Sorted(maps.Keys(unplaced)) {
		losses = append(losses, whose+": the rows of "+count(unplaced[whose], "event"))
	}
	for _, loss := range losses {
		r.item("%s", loss)
	}
	r.writeQueries()
}

// whose names the tables that an event's rows may belong to.
func (e *readEvent) whose() string {
	var names []string
	for _, name := range e.names(e.under[e.id]) {
		if len(e.left) == 0 || slices.ContainsFunc(e.left, func(row reading.Row) bool { return e.tables[row.Table].Name == name }) {
			names = append(names, nameOf(name))
		}
	}
	slices.Sort(names)
	if len(names) == 0 {
		return "an unknown table"
	}
	return strings.Join(names, " or ")
}

func (r *report) writeQueries() {
	shown, hidden := 0, 0
	for offset, e := range r.tx.each() {
		query, err := binlog.ParseQuery(e, r.tx.checksum)
		switch {
		case e.Role(r.tx.checksum) != binlog.RoleQuery || err != nil:
		case shown < maxListed || r.options.All:
			shown++
			r.line("  * the statement at %d: %s", offset, (&column{charset: "utf8"}).showString(query.Text, r.options.All))
		default:
			hidden++
		}
	}
	if hidden > 0 {
		r.item("%s logged as text", count(hidden, "more statement"))
	}
}

// writeOtherRows shows what a skip leaves out and the report has not shown, for an operator who applies it by hand.
func (r *report) writeOtherRows() {
	var reader reading.Reader
	l, first := r.newListing(), true
	for e := range r.tx.rowsEvents() {
		if r.showsStatement() && e.start == r.statement.start {
			continue
		}
		if first {
			r.heading("OTHER ROWS OF THE TRANSACTION, BY THEIR BYTES ALONE")
			first = false
		}
		l.event(read(&reader, e))
		l.queries, l.rules = nil, nil
	}
}
