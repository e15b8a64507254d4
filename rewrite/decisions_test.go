package rewrite_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/rewrite"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
)

// memory is Decisions for one goroutine.
type memory struct {
	kept    map[reading.Key]*reading.Decision
	failure error
	turns   int
	held    bool
}

func newMemory() *memory { return &memory{kept: map[reading.Key]*reading.Decision{}} }

func (m *memory) Find(_ context.Context, key reading.Key) (*reading.Decision, error) {
	return m.kept[key], m.failure
}

func (m *memory) Proved(d *reading.Decision) { m.kept[d.Key] = d }

func (m *memory) Turn(context.Context) (func(), error) {
	m.turns++
	m.held = true
	return func() { m.held = false }, nil
}

// witness records the truth about a transaction of one statement, which need not be small enough to hold.
func (m *memory) witness(t testing.TB, series uint32, tx *rewrite.Transaction, mapped []*forge.Table, rows ...forge.Row) *reading.Decision {
	t.Helper()
	d := &reading.Decision{Kind: reading.ByWitness, Series: series}
	r := rewrite.Rewriter{Decisions: newMemory(), Observe: func(f *rewrite.Finding) { d.Key = f.Key }}
	if _, err := r.Repair(t.Context(), tx, io.Discard); err != nil {
		t.Fatal(err)
	}
	for offset, e := range binlog.Events(tx.Events) {
		var event binlog.Rows
		if e.Role(tx.Checksum) != binlog.RoleRows || event.Parse(e, tx.Checksum) != nil {
			continue
		}
		var path reading.Graph
		for size := 0; size < len(event.Data); rows = rows[1:] {
			size += len(rows[0].Bytes)
			path = append(path, reading.Row{Table: int32(slices.Index(mapped, rows[0].Table))})
		}
		d.Choices = d.Choices.Add(tx.Start.Offset+uint64(offset)-d.At.Offset, path)
	}
	m.kept[d.Key] = d
	return d
}

func TestAWitnessDecidesBeforeTheSchemaAndAStandingOrder(t *testing.T) {
	mapped, rows := tables(audit, outbox, sums), rowsOf(outbox, outbox, sums, audit)
	tx, m := oneStatement(mapped, rows...), newMemory()
	d := m.witness(t, 7, tx, mapped, rows...)
	r := ruled(auditThenOutbox)
	r.Decisions, r.Evidence = m, never(outbox)
	var finding rewrite.Finding
	r.Observe = func(f *rewrite.Finding) { finding = *f }
	verdict := mustRepair(t, r, tx, rows...)
	if !verdict.Settled || !verdict.Witnessed || verdict.Digest == 0 || finding.Basis != rewrite.ByWitness || finding.Decision != d {
		t.Errorf("the verdict is %+v, and the finding %+v", verdict, finding)
	}

	r = ruled(rewrite.Rule{At: firstRows(tx), Rows: shop("audit", "outbox", "sums", "audit")})
	r.Decisions = m
	if verdict, _ := repair(t, r, tx); len(verdict.Refusals) != 1 || !strings.Contains(verdict.Refusals[0].Error(), "ruled out by a witness's decision") {
		t.Errorf("a rule against the decision gives %v", verdict.Refusals)
	}
}

func TestADecisionIsForItsOwnBytesAndMustFitThem(t *testing.T) {
	mapped, rows := tables(audit, outbox), rowsOf(outbox, audit)
	m := newMemory()
	tx := oneStatement(mapped, rows...)
	d := m.witness(t, 7, tx, mapped, rows...)
	r := &rewrite.Rewriter{Decisions: m}
	mustRefuse(t, r, oneStatement(mapped, row(outbox, 98), row(audit, 99)), rewrite.Twins, "audit", "outbox")
	mustRefuse(t, r, oneStatement(tables(outbox, audit), rows...), rewrite.Twins, "audit", "outbox")

	distance := firstRows(tx).Offset - d.At.Offset
	r.Rules = rewrite.NewRules(auditThenOutbox)
	for _, path := range []reading.Graph{{{}}, {{}, {}, {}}, {{}, {Table: 2}}} {
		d.Choices = reading.Choices{}.Add(distance, path)
		if refusal := mustRefuse(t, r, tx, rewrite.Twins, "audit", "outbox"); !strings.Contains(refusal.Detail, "decisions drop") {
			t.Errorf("%v gives %v", path, &refusal)
		}
	}
	m.failure = errors.New("the disk is away")
	if _, err := r.Repair(t.Context(), tx, io.Discard); !errors.Is(err, m.failure) {
		t.Errorf("a store that fails gives %v", err)
	}
}

func TestDecisionsOfOneSeriesShareADigest(t *testing.T) {
	digest := func(series uint32, rows ...forge.Row) uint32 {
		mapped, m := tables(audit, outbox), newMemory()
		tx := oneStatement(mapped, rows...)
		m.witness(t, series, tx, mapped, rows...)
		return mustRepair(t, &rewrite.Rewriter{Decisions: m}, tx, rows...).Digest
	}
	one := digest(7, rowsOf(audit, outbox)...)
	if other := digest(7, rowsOf(outbox, outbox, audit)...); other != one {
		t.Errorf("another shape has the digest %08x, not %08x, and so would cost a relay log", other, one)
	}
	if digest(8, rowsOf(outbox, audit)...) == one {
		t.Error("a decision that was made anew goes unnoticed")
	}
	// Replicas store the digest, and stores the key.
	mapped, rows := tables(audit, outbox), rowsOf(audit, outbox)
	d := newMemory().witness(t, 7, oneStatement(mapped, rows...), mapped, rows...)
	if got, want := fmt.Sprintf("%08x %s %x %x", one, d.At, d.Hash, d.Choices), "bc93e7a5 mysql-bin.000001:144 97cc62a4e98cd027e1a98383f539873e 5b0100010100"; got != want {
		t.Errorf("the stored forms are %s, want %s", got, want)
	}
}

func TestWhatTheSchemaProvedOutlivesIt(t *testing.T) {
	rows := rowsOf(audit, sums, audit)
	tx := oneStatement(tables(audit, outbox, sums), rows...)
	for _, rules := range []*rewrite.Rules{nil, rewrite.NewRules(rewrite.Rule{At: firstRows(tx), Rows: shop("audit", "sums", "audit")})} {
		m := newMemory()
		want, wantEvents := repair(t, &rewrite.Rewriter{Evidence: never(outbox), Rules: rules}, tx)
		mustRepair(t, &rewrite.Rewriter{Evidence: never(outbox), Decisions: m}, tx, rows...)
		got, gotEvents := repair(t, &rewrite.Rewriter{Decisions: m, Rules: rules}, tx)
		if got.Digest != want.Digest || !got.Settled || got.Witnessed || len(got.Refusals) > 0 || !bytes.Equal(gotEvents, wantEvents) {
			t.Errorf("from the record the verdict is %+v, and from the schema %+v", got, want)
		}
	}
}

func TestWhatRestsOnARuleIsNotRecorded(t *testing.T) {
	rows := rowsOf(audit, outbox)
	tx, m := oneStatement(tables(audit, outbox), rows...), newMemory()
	r := ruled(rewrite.Rule{At: firstRows(tx), Rows: shop("audit", "outbox")})
	r.Decisions, r.Evidence = m, never(sums)
	mustRepair(t, r, tx, rows...)
	if len(m.kept) > 0 {
		t.Errorf("recorded %v", m.kept)
	}
}

func TestALargeStatementIsHeldInTurn(t *testing.T) {
	m := newMemory()
	failure := errors.New("the primary is away")
	r := &rewrite.Rewriter{Decisions: m, Evidence: evidenceFunc(func(s *reading.Statement) error {
		if large := len(s.Events) > 1; m.held != large {
			t.Errorf("with %d events, the turn is held: %t", len(s.Events), m.held)
		}
		return failure
	})}
	for _, rows := range []int{2, 20_000} {
		if _, err := r.Repair(t.Context(), oneStatement(tables(audit, outbox), slices.Repeat(rowsOf(audit), rows)...), io.Discard); !errors.Is(err, failure) {
			t.Errorf("got %v", err)
		}
	}
	if m.turns != 1 || m.held {
		t.Errorf("%d turns were taken, and the last is still held: %t", m.turns, m.held)
	}
}

func TestEvidenceReachesTo64MiBAndDecisionsBeyond(t *testing.T) {
	a, b := forge.NewTable(0, "a", forge.Key, forge.BigInt, forge.BigInt), forge.NewTable(0, "b", forge.Key, forge.BigInt, forge.BigInt)
	// The readings of these rows take more than the rows.
	tx := forged(false, func(l *forge.Log) {
		event := bytes.Repeat(a.Insert(forge.Int32(1), forge.Int64(2), forge.Int64(3)).Bytes, 48)
		l.Begin()
		l.Map(a)
		l.Map(b)
		for l.Offset() < 63<<20 {
			l.Rows(0, binlog.Insert, 3, event, false)
		}
		l.Rows(0, binlog.Insert, 3, event, true)
		l.Commit()
	})
	shown := errors.New("shown")
	r := &rewrite.Rewriter{Evidence: evidenceFunc(func(*reading.Statement) error { return shown })}
	if verdict, err := r.Repair(t.Context(), tx, io.Discard); !errors.Is(err, shown) {
		t.Errorf("63 MiB get no evidence: %v, %v", verdict.Refusals, err)
	}

	a, b = forge.NewTable(0, "a", forge.LongBlob), forge.NewTable(0, "b", forge.LongBlob)
	blob := forge.Blob(bytes.Repeat([]byte{0xfd}, 1<<20))
	rows := slices.Repeat([]forge.Row{b.Insert(blob), a.Insert(blob)}, 33)
	tx, m := oneStatement(tables(a, b), rows...), newMemory()
	m.witness(t, 7, tx, tables(a, b), rows...)
	mustRepair(t, &rewrite.Rewriter{Decisions: m}, tx, rows...)
}

func TestRowsMustFitALoneBadID(t *testing.T) {
	for _, id := range []uint64{0, 1 << 32} {
		lone := withID(id, audit)
		good := row(audit, 1).Bytes
		for name, write := range map[string]func(*forge.Log){
			"another width":           func(l *forge.Log) { l.Rows(id, binlog.Insert, 1, row(queue, 1).Bytes, true) },
			"after a row that fits":   func(l *forge.Log) { l.Rows(id, binlog.Insert, 2, slices.Concat(good, row(sums, 1).Bytes), true) },
			"an update's second half": func(l *forge.Log) { l.Rows(id, binlog.Update, 2, slices.Concat(good, row(sums, 1).Bytes), true) },
		} {
			verdict, _ := repair(t, new(rewrite.Rewriter), forged(false, func(l *forge.Log) {
				l.Begin()
				l.Map(lone)
				write(l)
				l.Commit()
			}))
			if len(verdict.Refusals) != 1 || verdict.Refusals[0].Reason != rewrite.NoReading {
				t.Errorf("id %d, %s: the refusals are %v", id, name, verdict.Refusals)
			}
		}
	}
}

func TestZeroWithoutMapIsRefused(t *testing.T) {
	var refusals []*rewrite.Refusal
	for _, tx := range readCapture(t, corpus.Get(t, "faults/zero-without-map")).transactions {
		verdict, _ := repair(t, new(rewrite.Rewriter), tx)
		refusals = append(refusals, verdict.Refusals...)
	}
	if len(refusals) != 1 || refusals[0].Reason != rewrite.NoReading || !slices.Equal(refusals[0].Tables, shop("audit")) {
		t.Errorf("the refusals are %v", refusals)
	}
}
