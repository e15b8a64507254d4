package scan

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream"
	"binlogmend/internal/stream/logfile"
	"binlogmend/rewrite"
)

// kind is a kind of damage.
type kind byte

const (
	loneZero kind = iota
	largeID
	collision
	merged
	twins
	noMap
	kinds
)

const skipped = rewrite.ByWitness + 1 // counts beside the bases

// tally sums up findings and batches. A batch's findings come before it.
type tally struct {
	report  Report
	batches uint64

	tables    map[rewrite.Table]*Table
	unblamed  []rewrite.Table // new tables, until the batch shows which statements came before
	causes    causes
	damage    [kinds]Count
	repairs   [skipped + 1]Count
	stops     map[string]*Stop
	relayLogs map[string]bool // by path

	from, until uint32
	end         binlog.Position // of what has been read

	// Most statements have the same maps as the one before.
	lastBad    []rewrite.BadID
	lastTables []*Table
}

func newTally() *tally {
	return &tally{tables: map[rewrite.Table]*Table{}, stops: map[string]*Stop{}, relayLogs: map[string]bool{}}
}

// sighting is a Spot that costs nothing to make.
type sighting struct {
	at        binlog.Position
	place     logfile.Place
	batch     uint64
	timestamp uint32
}

// before orders sightings, since those of a skipped transaction come late.
func (s *sighting) before(other *sighting) bool {
	return s.batch == other.batch && s.at.Offset < other.at.Offset
}

func (c *Count) add(s *sighting) {
	c.Count++
	if c.Count == 1 || s.before(&c.first) {
		c.first = *s
	}
}

func (t *tally) finding(f *rewrite.Finding, place logfile.Place) {
	s := sighting{f.At, place, t.batches, f.Timestamp}
	t.countDamage(f, &s)
	switch {
	case f.Refusal != nil:
		t.countStop(f.Refusal, s)
	case len(f.Bad) > 0:
		t.repairs[f.Basis].add(&s)
		t.report.Decisions.Add(f.Decision)
	}
}

func (t *tally) countDamage(f *rewrite.Finding, s *sighting) {
	var has [kinds]bool
	// A collision misleads a replica only if a row was logged under the shared id.
	rowsInDoubt := f.Basis != rewrite.ByID || f.Refusal != nil
	for i, table := range t.tablesOf(f.Bad) {
		bad := &f.Bad[i]
		large := bad.ID >= math.MaxUint32
		has[loneZero] = has[loneZero] || bad.ID == 0 && !bad.Shared
		has[largeID] = has[largeID] || large
		has[collision] = has[collision] || bad.Shared
		table.add(s)
		if !s.before(&table.last) {
			table.last = *s
		}
		if bad.Shared {
			table.Collisions++
		}
		table.flushable = table.flushable || !large
		table.suspect = table.suspect || large || bad.Shared && rowsInDoubt
	}
	has[merged], has[twins] = f.Split, f.Open != nil || f.Decision != nil || f.Basis == rewrite.BySchema
	if f.Refusal != nil {
		has[merged] = false // its split followed no certain reading
		has[twins] = has[twins] || f.Refusal.Reason == rewrite.Twins
		has[noMap] = f.Refusal.Reason == rewrite.NoMap
	}
	for k, found := range has {
		if found {
			t.damage[k].add(s)
		}
	}
}

func (t *tally) tablesOf(bad []rewrite.BadID) []*Table {
	if len(bad) == len(t.lastBad) && (len(bad) == 0 || &bad[0] == &t.lastBad[0]) {
		return t.lastTables
	}
	t.lastBad, t.lastTables = bad, t.lastTables[:0]
	for _, b := range bad {
		table := t.tables[b.Table]
		if table == nil {
			table = &Table{Table: b.Table.String(), ID: b.ID}
			t.tables[b.Table] = table
			t.unblamed = append(t.unblamed, b.Table)
		}
		t.lastTables = append(t.lastTables, table)
	}
	return t.lastTables
}

func (t *tally) countStop(r *rewrite.Refusal, s sighting) {
	if r.Reason == rewrite.Corrupt {
		return // its batch ends in an error
	}
	key := r.Reason.String()
	for _, table := range r.Tables {
		key += table.Quoted()
	}
	stop := t.stops[key]
	if stop == nil {
		stop = &Stop{Reason: r.Reason.String(), Tables: names(r.Tables), Message: r.Error()}
		t.stops[key], t.report.Stops = stop, append(t.report.Stops, stop)
	}
	// The event in doubt, not its statement, is what explain and a rule need.
	s.place.Offset += r.At.Offset - s.at.Offset
	s.at = r.At
	stop.add(&s)
}

func (t *tally) batch(ctx context.Context, b *logfile.Batch) error {
	defer func() { t.batches++ }()
	t.end = b.Next
	if b.Relay && len(b.Units) > 0 {
		t.relayLogs[b.Locate(b.Units[0].Start).Path] = true
		t.relayLogs[b.Locate(b.Next.Offset).Path] = true
	}
	for i := range b.Units {
		u := &b.Units[i]
		t.report.Bytes += u.End - u.Start
		if u.Kind == stream.FileStart && b.Format.AfterStart() {
			t.causes = causes{}
		}
		if u.Kind != stream.Transaction {
			continue
		}
		t.report.Transactions++
		if t.from == 0 || u.Timestamp != 0 && u.Timestamp < t.from {
			t.from = u.Timestamp
		}
		t.until = max(t.until, u.Timestamp)
		if v := u.Verdict(); v.Settled || v.Skip || len(v.Stray) > 0 {
			if err := t.review(ctx, b, u); err != nil {
				return err
			}
		}
		if err := t.followCauses(b, u); err != nil {
			return err
		}
	}
	return nil
}

// review looks at a transaction that needed more than its bytes.
func (t *tally) review(ctx context.Context, b *logfile.Batch, u *stream.Unit) error {
	v := u.Verdict()
	for _, rule := range v.Stray {
		text := fmt.Sprintf("the rule on line %d points at no event that it could apply to", rule.Line)
		t.report.Notes = append(t.report.Notes, logfile.Note{Kind: "stray_rule", Place: b.Locate(rule.At.Offset), Text: text})
	}
	for _, refusal := range v.Refusals {
		if refusal.Reason == rewrite.Corrupt {
			return b.Corrupt(refusal)
		}
	}
	if !v.Skip {
		return nil
	}
	// A replica with no proxy gets a skipped transaction, so its damage counts.
	start, events := binlog.Position{File: b.File, Offset: u.Start}, b.Original(u)
	t.repairs[skipped].add(&sighting{start, b.Locate(u.Start), t.batches, u.Timestamp})
	rewriter := rewrite.Rewriter{Observe: func(f *rewrite.Finding) {
		t.countDamage(f, &sighting{f.At, b.Locate(f.At.Offset), t.batches, f.Timestamp})
	}}
	tx := rewrite.Transaction{Start: start, Events: events.Bytes, Spilled: events.Spilled, Checksum: b.Format.Checksum, Unfinished: u.Unfinished}
	_, err := rewriter.Repair(ctx, &tx, io.Discard)
	return err
}

// followCauses blames the new tables of a unit on what came before it, and then takes note of the unit itself.
func (t *tally) followCauses(b *logfile.Batch, u *stream.Unit) error {
	checksum := b.Format.Checksum
	offset, opening := b.Opening(u)
	alone := opening != nil && opening.Type() == binlog.QueryEvent && opening.Role(checksum) == binlog.RoleQuery
	if alone {
		q, _ := binlog.ParseQuery(opening, checksum) // a malformed one has no text
		t.causes.statement(q, sighting{binlog.Position{File: b.File, Offset: offset}, b.Locate(offset), t.batches, opening.Timestamp()})
		return nil
	}
	if !t.causes.pending() {
		t.blame(u.End, 0)
		return nil
	}
	var thread uint32
	look := func(e binlog.Event) {
		if e.Type() == binlog.TableMapEvent {
			t.causes.mapped(e, checksum, thread)
		} else if e.Type() == binlog.QueryEvent && thread == 0 {
			q, _ := binlog.ParseQuery(e, checksum)
			thread = q.Thread
			t.blame(u.End, thread)
		}
	}
	defer func() { t.blame(u.End, thread) }() // if no BEGIN has named the session
	events := b.Original(u)
	for _, e := range binlog.Events(events.Bytes) {
		look(e)
	}
	if events.Spilled == nil {
		return nil
	}
	spilled := binlog.NewScanner(events.Reader())
	for _, e := range spilled.Heads() {
		look(e)
	}
	return spilled.Err()
}

// blame finds the cause of each new table that was first seen before an offset of the batch, in that session.
func (t *tally) blame(offset uint64, thread uint32) {
	t.unblamed = slices.DeleteFunc(t.unblamed, func(name rewrite.Table) bool {
		table := t.tables[name]
		if table.first.at.Offset >= offset {
			return false
		}
		if s := t.causes.of(name, thread); s != nil && table.ID == 0 {
			table.Cause = &Cause{t.spot(&s.sighting), s.statement, s.kind}
		}
		return true
	})
}

func (t *tally) spot(s *sighting) Spot {
	spot := Spot{Position: s.at.String(), Time: utc(s.timestamp)}
	if place := s.place; t.relayLogs[place.Path] {
		spot.RelayLog = &place
	}
	return spot
}

func utc(timestamp uint32) time.Time {
	if timestamp == 0 {
		return time.Time{}
	}
	return time.Unix(int64(timestamp), 0).UTC()
}
