package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"binlogmend/config"
	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream"
	"binlogmend/internal/terminal"
	"binlogmend/rewrite"
)

var causes = map[rewrite.Reason]string{
	rewrite.Twins:      "The rows fit more than one table, and nothing proves which",
	rewrite.NoReading:  "The rows fit none of the tables that have their id",
	rewrite.Unreadable: "The rows cannot be measured, so they cannot be told apart",
	rewrite.NoMap:      "A replica would drop these rows silently, since they lack a Table_map",
	rewrite.RuleMisfit: "A rule does not fit, and is never forced",
	rewrite.Corrupt:    "The event is corrupt, so nothing in it can be trusted",
}

func causeOf(refusal *rewrite.Refusal) string {
	cause := causes[refusal.Reason]
	if refusal.Detail != "" && refusal.Reason != rewrite.Twins { // whose detail is the evidence
		cause += ": " + refusal.Detail
	}
	if refusal.Reason == rewrite.NoMap || refusal.Reason == rewrite.NoReading {
		cause += ". No rule can place them"
	}
	return cause + "."
}

func (r *report) writeVerdict() {
	t, verdict := r.tx, r.tx.unit.Verdict()
	if refusal := r.finding.Refusal; refusal != nil {
		r.line("Replicas stop at %s (%s).", refusal.At, refusal.Reason)
		r.text("%s", causeOf(refusal))
	} else {
		r.line("Replicas do not stop at %s.", t.at)
		r.text("%s", r.outcome())
	}
	r.line("")
	r.line("  Transaction  %s to %d", t.position(t.unit.Start), t.unit.End)
	if s := r.statement; s != nil && !verdict.Skip {
		r.line("  Statement    %s, run at %s UTC", t.position(s.start), time.Unix(int64(s.timestamp), 0).UTC().Format(time.DateTime))
	}
	if remarks := r.remarks(); len(remarks) > 0 {
		r.line("")
		for _, remark := range remarks {
			r.item("%s", remark)
		}
	}
}

// outcome says what becomes of a statement that is not refused.
func (r *report) outcome() string {
	f, t := r.finding, r.tx
	switch {
	case t.unit.Verdict().Skip:
		skip := t.here
		if skip == nil {
			skip = t.next
		}
		return fmt.Sprintf("The rule on line %d leaves this transaction out.", skip.Rules[0].Line)
	case t.unit.Kind != stream.Transaction:
		return "This event opens or ends a file, and passes unchanged."
	case r.statement == nil:
		return "There are no rows here, so it passes unchanged."
	case len(f.Bad) == 0:
		return "The statement is sound, and passes unchanged."
	}
	text := "The statement is repaired: " + [...]string{
		rewrite.ByID:      "no rows have a shared id, so its tables only get new ids",
		rewrite.ByBytes:   "its bytes allow one reading",
		rewrite.BySchema:  "the schema allows one reading",
		rewrite.ByRule:    "a rule names its reading",
		rewrite.ByWitness: "a recorded decision names its reading",
	}[f.Basis]
	if f.Split {
		text += ", and events with rows of several tables are split"
	}
	return text + ". If a replica still shows a stop here, send the proxy SIGHUP so that it has this config, and START SLAVE."
}

// remarks are what else bears on the stop.
func (r *report) remarks() (remarks []string) {
	t, verdict, refusal := r.tx, r.tx.unit.Verdict(), r.finding.Refusal
	for _, rule := range verdict.Stray {
		remarks = append(remarks, fmt.Sprintf("The rule on line %d does nothing: no event that it could apply to starts at %s.", rule.Line, rule.At))
	}
	if t.unit.Unfinished {
		remarks = append(remarks, "A crash cut the transaction short. Only its rows in non-transactional tables were kept, and no standing rule applies to it.")
	}
	if refusal == nil {
		return remarks
	}
	for _, other := range verdict.Refusals {
		if other.Reason != refusal.Reason {
			remarks = append(remarks, fmt.Sprintf("Also, at %s (%s): %s", other.At, other.Reason, causeOf(other)))
		}
	}
	if t.refused > 1 {
		var others []string
		for _, offset := range t.refusedAt {
			if offset != refusal.At.Offset && len(others) < maxListed {
				others = append(others, t.position(offset).String())
			}
		}
		if t.refused-1 > len(others) {
			others = append(others, "...")
		}
		remarks = append(remarks, fmt.Sprintf("The transaction has %s to settle before it can pass: %s",
			count(t.refused-1, "more statement"), strings.Join(others, ", ")))
	}
	for _, account := range r.config.Accounts {
		if ignoresAll(account, verdict.Refusals) {
			remarks = append(remarks, fmt.Sprintf("Replicas that log in as %s do not stop: that account ignores these tables.", account.User))
		}
	}
	return remarks
}

func ignoresAll(account config.Account, refusals []*rewrite.Refusal) bool {
	applies := func(t rewrite.Table) bool { return !account.Ignores(t.Database, t.Name) }
	return !slices.ContainsFunc(refusals, func(refusal *rewrite.Refusal) bool {
		return len(refusal.Tables) == 0 || refusal.Reason == rewrite.NoReading || slices.ContainsFunc(refusal.Tables, applies)
	})
}

func (r *report) writeTables() {
	s := r.statement
	if len(s.tables) == 0 {
		return
	}
	ids, widest := make([]string, len(s.tables)), 0
	for _, id := range slices.Sorted(maps.Keys(s.under)) {
		for _, table := range s.under[id] {
			ids[table] += fmt.Sprintf("id %d, ", id)
			if len(s.under[id]) > 1 {
				ids[table] += "shared, "
			}
		}
	}
	for i, table := range s.tables {
		ids[i] += count(len(table.Columns), "column")
		widest = max(widest, len(ids[i]))
	}
	r.heading("TABLES")
	for i, table := range s.tables {
		r.line("  %-*s  %-*s  %s", s.nameWidth(), terminal.Escape(nameOf(table.Name)), widest, ids[i], standings[r.survey.tables[i]])
	}
}

func (r *report) writeEvidence() {
	f, v := r.finding, r.survey
	if !v.shared && len(f.Rules) == 0 {
		return
	}
	r.heading("EVIDENCE")
	if v.uncounted {
		r.item("The bytes of some rows give no reading; see below.")
	} else {
		r.item("The bytes allow %s.", readingsText(v.byBytes))
	}
	for _, note := range r.notes() {
		first, size := utf8.DecodeRuneInString(note)
		r.item("%c%s.", unicode.ToUpper(first), strings.TrimSuffix(note[size:], "."))
	}
	for _, rule := range f.Rules[:min(len(f.Rules), maxListed)] {
		if len(rule.Between) > 0 {
			r.item("The standing rule on line %d fits.", rule.Line)
		} else {
			r.item("The rule on line %d fits event %d.", rule.Line, rule.At.Offset)
		}
	}
	if len(f.Rules) > maxListed {
		r.item("So do %s.", count(len(f.Rules)-maxListed, "more rule"))
	}
	if v.left != v.byBytes {
		r.item("That leaves %s.", readingsText(v.left))
	}
}

// notes say what the schema proved, or why it proved nothing.
func (r *report) notes() (notes []string) {
	switch f := r.finding; {
	case r.survey.byBytes == 1:
	case f.Decision != nil:
		return decisionNotes(f.Decision)
	case r.log == nil:
		return []string{"no evidence from the schema: no primary could be asked"}
	case !r.config.SchemaEvidence:
		return []string{"no evidence from the schema: schema_evidence is false"}
	case f.Open != nil:
		for _, note := range f.Open.Notes {
			if !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	case f.Refusal != nil && f.Refusal.Reason == rewrite.Twins && f.Refusal.Detail != "":
		return []string{f.Refusal.Detail}
	}
	return notes
}

func decisionNotes(d *reading.Decision) []string {
	notes := []string{fmt.Sprintf("a decision of kind %s was recorded at %s UTC: %s", d.Kind, d.Recorded.UTC().Format(time.DateTime), d.Proof)}
	if d.Kind == reading.Equivalent {
		notes = append(notes, fmt.Sprintf("it is one of several readings that end in the same tables, which are certain from %s", d.CertainFrom))
	}
	return notes
}

func (r *report) writeRows() *listing {
	r.heading("ROWS")
	l := r.newListing()
	var earlier *statement
	for e := range r.events {
		if len(e.under[e.id]) > 0 {
			l.event(e)
			continue
		}
		if earlier == nil {
			earlier = r.tx.mappedBefore(e.offset)
		}
		r.guess(l, e, earlier)
	}
	l.end()
	if len(l.unnamed) > 0 {
		r.line("")
	}
	for _, table := range l.unnamed {
		r.item("The columns of %s are numbered, because %s.", nameOf(table.Name), r.describe(table).whyUnnamed)
	}
	return l
}

// guess shows rows that have no map as those of each of the tables that might be meant.
func (r *report) guess(l *listing, e *readEvent, earlier *statement) {
	shown := l.budget.undecoded > 0
	l.event(e)
	guessed := *e.event
	guessed.statement, guessed.id = earlier, 0
	if e := read(new(reading.Reader), &guessed); shown && len(e.left) > 0 {
		r.text("As a hint, here it is read as the tables that the transaction mapped earlier. It may belong to another.")
		l.guessing = true
		l.decoded(e)
		l.guessing = false
	}
}

// mappedBefore gives every table that was mapped before an offset, all under id 0.
func (t *transaction) mappedBefore(end uint64) *statement {
	s := &statement{under: map[uint64][]int32{}}
	for offset, e := range t.each() {
		if offset >= end {
			break
		} else if e.Type() != binlog.TableMapEvent {
			continue
		}
		if m, err := binlog.ParseTableMap(e, t.checksum); err == nil {
			m.ID = 0
			s.add(m)
		}
	}
	return s
}
