package differential

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"binlogmend/config"
	"binlogmend/internal/evidence/schema"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/setup"
	"binlogmend/internal/stream"
	"binlogmend/rewrite"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// tally counts the statements in which tables share an id.
type tally struct{ bytes, schema, stopped int }

func (n tally) total() int { return n.bytes + n.schema + n.stopped }

func (n tally) plus(m tally) tally {
	return tally{n.bytes + m.bytes, n.schema + m.schema, n.stopped + m.stopped}
}

func (n tally) String() string {
	share := func(part int) float64 { return 100 * float64(part) / float64(max(1, n.total())) }
	return fmt.Sprintf("%5d statements: %4.1f%% by bytes, %4.1f%% by schema, %4.1f%% stopped", n.total(), share(n.bytes), share(n.schema), share(n.stopped))
}

// replay takes a world's binlog, damaged, through the product.
type replay struct {
	t      *testing.T
	world  *world
	setup  *setup.Setup
	driver *stream.Driver
	next   binlog.Position
	begun  bool

	unjudged []logged                   // the original of what is being repaired
	findings map[uint64]rewrite.Finding // by the statement's start
	tally    tally
}

func newReplay(t *testing.T, w *world, primary *testbed.Server) *replay {
	cfg, err := config.Parse("config.yaml", []byte(testbed.Config(primary.Addr)))
	testbed.Must(t, err)
	r := &replay{t: t, world: w, setup: setup.Open(cfg), next: testbed.Origin, findings: map[uint64]rewrite.Finding{}}
	judge := r.setup.Judge
	judge.Observe = func(f *rewrite.Finding) {
		if slices.ContainsFunc(f.Bad, func(bad rewrite.BadID) bool { return bad.Shared }) {
			r.findings[f.At.Offset] = *f
		}
	}
	catalog := schema.New(r.setup.Primary, r.setup.Log)
	if w.seed%2 == 1 { // as in serve; the others search for DDL, as scan and fix do
		catalog.TrustReaders()
	}
	judge.Evidence = func(from binlog.Position) stream.Evidence { return crossExamined{catalog.Evidence(from), r} }
	judge.Singly = true
	r.driver = stream.NewDriver(judge, r.next, r.checkBatch)
	return r
}

func (r *replay) close() {
	r.driver.Close()
	r.setup.Close()
}

// catchUp repairs and checks all that has been logged since the last call.
func (r *replay) catchUp() {
	start := r.next.Offset
	original := r.fetch()
	r.unjudged = statements(r.t, original, start)
	for _, e := range damage(r.t, original, func(name string) bool {
		return slices.ContainsFunc(r.world.tables, func(t *table) bool { return t.name == name && t.damaged })
	}) {
		testbed.Must(r.t, r.driver.Add(r.t.Context(), e))
	}
	if len(r.unjudged) > 0 {
		r.t.Fatalf("the statement at %d was never judged", r.unjudged[0].start)
	}
}

func (r *replay) fetch() (events []binlog.Event) {
	dump, err := r.setup.Primary.Dump(r.t.Context(), r.next, 0)
	testbed.Must(r.t, err)
	defer dump.Close()
	for {
		e, err := dump.Next()
		if errors.Is(err, io.EOF) {
			return events
		}
		testbed.Must(r.t, err)
		if !r.begun {
			testbed.Must(r.t, r.driver.Begin(r.t.Context(), dump.At(), dump.Format()))
			r.begun = true
		}
		if e.LogPos() != 0 {
			events, r.next.Offset = append(events, bytes.Clone(e)), uint64(e.LogPos())
		}
	}
}

func (r *replay) checkBatch(batch *stream.Batch) error {
	for i := range batch.Units {
		u := &batch.Units[i]
		n, _ := slices.BinarySearchFunc(r.unjudged, u.End, func(l logged, end uint64) int { return int(l.start) - int(end) })
		r.checkUnit(batch, u, r.unjudged[:n])
		r.unjudged = r.unjudged[n:]
	}
	return nil
}

func (r *replay) checkUnit(batch *stream.Batch, u *stream.Unit, truth []logged) {
	if len(truth) == 0 {
		return
	}
	for _, refusal := range u.Verdict().Refusals {
		switch {
		case refusal.Reason == rewrite.NoMap && r.world.has(savepoints): // the original lacks those maps too
			return
		case refusal.Reason != rewrite.Twins:
			r.t.Fatal(refusal)
		}
	}
	repaired := statements(r.t, forge.Events(slices.Concat(make([]byte, binlog.FirstOffset), batch.Repaired(u).Bytes)), 0)
	if len(repaired) != len(truth) {
		r.t.Fatalf("the transaction at %d has %d statements, and its repair %d", u.Start, len(truth), len(repaired))
	}
	for i, want := range truth {
		r.check(want, repaired[i])
	}
}

func (r *replay) check(want, got logged) {
	f, collides := r.findings[want.start]
	var notes string
	if f.Open != nil {
		notes = strings.Join(f.Open.Notes, "; ")
	}
	fail := func(what string) {
		r.t.Errorf("the statement at %d %s (%s)\noriginal: %v\nrepair:   %v", want.start, what, notes, want.runs, got.runs)
	}
	switch {
	case f.Refusal != nil && f.Open != nil && trueReading(f.Open, want) == nil:
		fail("has lost its true reading, so the right rule would be refused")
	case f.Refusal == nil && !r.sameEffect(want, got):
		fail("is repaired wrongly")
	}
	switch {
	case !collides:
	case f.Refusal != nil:
		r.tally.stopped++
	case f.Basis == rewrite.BySchema:
		r.tally.schema++
	default:
		r.tally.bytes++
	}
}

// sameEffect wants the same rows in each table, in order, and no row moved among the tables that foreign keys link.
func (r *replay) sameEffect(want, got logged) bool {
	groups := [][]string{nil, {"part"}}
	for _, t := range r.world.tables {
		// A RENAME may have given a linked table another name.
		groups = append(groups, []string{t.name})
		if t.linked && !r.world.has(laterDDL) {
			groups[0] = append(groups[0], t.name)
		}
	}
	if r.world.has(merge) && !r.world.has(laterDDL) { // these two write the same storage
		groups = append(groups, []string{"t1", r.world.tables[len(r.world.tables)-1].name})
	}
	return !slices.ContainsFunc(groups, func(tables []string) bool { return fmt.Sprint(want.only(tables...)) != fmt.Sprint(got.only(tables...)) })
}
