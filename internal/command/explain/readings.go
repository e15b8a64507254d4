package explain

import (
	"fmt"
	"iter"
	"slices"

	"github.com/dustin/go-humanize"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/rewrite"
)

// readEvent is an event with its readings. It is valid until the next is read.
type readEvent struct {
	*event
	byBytes, left reading.Graph // before and after the schema and the rules
	outcome       reading.Outcome
	ruled         bool // a rule of its own fits it
}

func read(reader *reading.Reader, e *event) *readEvent {
	r := &readEvent{event: e}
	if e.unreadable == nil {
		r.byBytes, r.outcome = reader.Read(&e.rows, e.tables, e.candidates())
	}
	r.left = r.byBytes
	return r
}

// unmeasured reports whether the event needs a rule because its rows cannot even be counted.
func (e *readEvent) unmeasured() bool {
	return e.outcome == reading.UnknownType && !e.ruled && len(e.candidates()) > 1
}

// statementEvents gives the events of one statement, with the readings that the
// repair's finding leaves them. Nothing is gathered, so its size does not matter.
func (t *transaction) statementEvents(s *statement, finding *rewrite.Finding) iter.Seq[*readEvent] {
	own, chosen := map[uint64]*rewrite.Rule{}, map[uint64]reading.Choice{}
	if d := finding.Decision; d != nil {
		for distance, choice := range d.Choices.Events() {
			chosen[d.At.Offset+distance] = choice
		}
	}
	var standing *rewrite.Rule
	for _, rule := range finding.Rules {
		own[rule.At.Offset] = rule
		if len(rule.Between) > 0 {
			standing = rule
		}
	}
	return func(yield func(*readEvent) bool) {
		var reader reading.Reader
		order := s.patternOf(standing)
		for raw := range t.rowsEvents() {
			if raw.start < s.start {
				continue
			} else if raw.start > s.start {
				return
			}
			e := read(&reader, raw)
			e.applyEvidence(finding.Open, chosen[e.offset])
			e.ruled = own[e.offset] != nil
			e.narrow(s.patternOf(own[e.offset]))
			if e.shared() {
				e.narrow(order)
			}
			if !yield(e) {
				return
			}
		}
	}
}

// applyEvidence leaves what the schema left of the event, or what a recorded decision chose.
func (e *readEvent) applyEvidence(open *reading.Statement, choice reading.Choice) {
	if path, fits := choice.Follow(nil, e.byBytes); fits {
		e.left = path
	} else if open != nil && open.At(e.offset) != nil {
		e.left = open.At(e.offset).Readings
	}
}

func (e *readEvent) narrow(p *pattern) {
	if p != nil {
		if path, fits := p.follow(e.left, nil); fits {
			e.left = path
		}
	}
}

// parts cuts readings at each offset at which all of them have a row's end. A
// part is one certain row, or a doubt that is independent of all others.
func parts(g reading.Graph) iter.Seq[reading.Graph] {
	return func(yield func(reading.Graph) bool) {
		first, reach := 0, uint32(0)
		for i, row := range g {
			reach = max(reach, row.End)
			if i+1 == len(g) || g[i+1].Start == reach {
				if !yield(g[first : i+1]) {
					return
				}
				first = i + 1
			}
		}
	}
}

// paths lists the ways through an event or a part of one, or gives nil if there are more than limit.
func paths(g reading.Graph, limit int) (all []reading.Graph) {
	for forks := []reading.Graph{nil}; len(forks) > 0; {
		path, at := forks[len(forks)-1], g[0].Start
		forks = forks[:len(forks)-1]
		if len(path) > 0 {
			at = path[len(path)-1].End
		}
		for rows := g.From(at); len(rows) > 0; rows = g.From(rows[0].End) {
			for _, other := range slices.Backward(rows[1:]) {
				forks = append(forks, append(slices.Clip(path), other))
			}
			if len(all)+len(forks) >= limit {
				return nil
			}
			path = append(path, rows[0])
		}
		all = append(all, path)
	}
	return all
}

// countless stands for any number of readings that is too large to matter.
const countless = 1_000_001

func readingsText(n int64) string {
	if n >= countless {
		return "over a million readings"
	}
	return count(n, "reading")
}

func count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%s %s", humanize.Comma(int64(n)), noun)
}

// tableStatus is how far a table stays in question. A later one overrides an earlier.
type tableStatus byte

const (
	noRows tableStatus = iota
	outByWidth
	outByBytes
	outByEvidence
	hasRows
	inDoubt
)

var standings = [...]string{
	noRows:        "has no rows here",
	outByWidth:    "ruled out by its number of columns",
	outByBytes:    "ruled out by the bytes",
	outByEvidence: "fits the bytes, but is ruled out by the evidence below",
	hasRows:       "has rows",
	inDoubt:       "in doubt",
}

// survey sums up the readings of a statement.
type survey struct {
	byBytes, left int64 // readings, up to countless
	uncounted     bool  // some event has none, or none that can be found
	shared        bool  // some event has a shared id
	open          int   // events that need a rule
	tables        []tableStatus
}

func surveyOf(s *statement, events iter.Seq[*readEvent]) *survey {
	v := &survey{byBytes: 1, left: 1, tables: make([]tableStatus, len(s.tables))}
	for e := range events {
		v.placeTables(e)
		if e.left.Open() || e.unmeasured() {
			v.open++
		}
		if e.shared() {
			v.shared, v.uncounted = true, v.uncounted || len(e.byBytes) == 0
			v.byBytes, v.left = times(v.byBytes, e.byBytes), times(v.left, e.left)
		}
	}
	return v
}

func times(n int64, g reading.Graph) int64 {
	if n >= countless || !g.Open() {
		return n
	}
	return min(n*int64(g.Count(countless)), countless)
}

func (v *survey) placeTables(e *readEvent) {
	raise := func(table int32, to tableStatus) { v.tables[table] = max(v.tables[table], to) }
	candidates := e.candidates()
	for _, table := range e.under[e.id] {
		switch {
		case !e.shared():
			raise(table, hasRows)
		case e.unreadable != nil:
			raise(table, inDoubt)
		case !slices.Contains(candidates, table):
			raise(table, outByWidth)
		case e.outcome == reading.Complete:
			raise(table, outByBytes)
		case len(candidates) == 1, e.ruled:
			raise(table, hasRows)
		default:
			raise(table, inDoubt)
		}
	}
	for _, row := range e.byBytes {
		raise(row.Table, outByEvidence)
	}
	for _, row := range e.left {
		raise(row.Table, hasRows)
	}
	e.left.InDoubt(func(row reading.Row) { raise(row.Table, inDoubt) })
}

func (v *survey) inDoubt() (tables []int32) {
	for table, status := range v.tables {
		if status == inDoubt {
			tables = append(tables, int32(table))
		}
	}
	return tables
}

func (s *statement) namesOf(path reading.Graph) []binlog.TableName {
	names := make([]binlog.TableName, len(path))
	for i, row := range path {
		names[i] = s.tables[row.Table].Name
	}
	return names
}
