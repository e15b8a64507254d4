package rewrite_test

import (
	"fmt"
	"io"
	"slices"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/rewrite"
	"binlogmend/test/forge"
)

var workloads = []struct {
	name  string
	write forge.Workload
}{{"sound", forge.Sound}, {"colliding", forge.Colliding}, {"split", forge.Split}, {"lone", lone}}

// lone has ten rows of a table that has id 0 to itself, which are read only to see that they fit.
func lone(l *forge.Log, n int) {
	l.Transaction(tables(notes), slices.Repeat([]forge.Row{row(notes, n)}, 10)...)
}

func measure(b *testing.B, r *rewrite.Rewriter, tx *rewrite.Transaction) {
	b.ReportAllocs()
	b.SetBytes(int64(len(tx.Events)))
	for ctx := b.Context(); b.Loop(); {
		if verdict, err := r.Repair(ctx, tx, io.Discard); err != nil || len(verdict.Refusals) > 0 {
			b.Fatal(err, verdict.Refusals)
		}
	}
}

func BenchmarkRepair(b *testing.B) {
	for _, w := range workloads {
		for _, checksum := range []bool{false, true} {
			b.Run(fmt.Sprintf("%s/checksum=%t", w.name, checksum), func(b *testing.B) {
				measure(b, new(rewrite.Rewriter), forged(checksum, func(l *forge.Log) { w.write(l, 1) }))
			})
		}
	}
}

func BenchmarkScreen(b *testing.B) {
	tx := forged(false, func(l *forge.Log) { forge.Sound(l, 1) })
	events := eventsOf(tx.Events)
	b.ReportAllocs()
	b.SetBytes(int64(len(tx.Events)))
	var screen rewrite.Screen
	for b.Loop() {
		for _, e := range events {
			if !screen.Pass(e, e.Role(false)) {
				b.Fatal("a sound event is suspected")
			}
		}
	}
}

// BenchmarkGrowth shows linear growth as an even MB/s at ten times the size.
func BenchmarkGrowth(b *testing.B) {
	repeated := func(a, c *forge.Table, n int) []forge.Row { return slices.Repeat(rowsOf(a, c), n/2) }
	oneEvent := func(a, c *forge.Table, n int) *rewrite.Transaction {
		return forged(false, func(l *forge.Log) {
			l.Map(a)
			l.Map(c)
			l.Rows(0, binlog.Insert, 2, slices.Repeat(slices.Concat(row(a, 1).Bytes, row(c, 2).Bytes), n/2), true)
		})
	}
	for _, c := range []struct {
		name  string
		size  int
		build func(n int) *rewrite.Transaction
	}{
		{"rows in a statement", 10_000, func(n int) *rewrite.Transaction {
			return oneStatement(tables(notes, sums), repeated(notes, sums, n)...)
		}},
		{"twin rows in a statement", 10_000, func(n int) *rewrite.Transaction {
			return oneStatement(tables(audit, outbox), repeated(audit, outbox, n)...)
		}},
		{"rows in an event", 10_000, func(n int) *rewrite.Transaction { return oneEvent(notes, sums, n) }},
		{"twin rows in an event", 10_000, func(n int) *rewrite.Transaction { return oneEvent(audit, outbox, n) }},
		{"bytes in a row", 1 << 20, func(n int) *rewrite.Transaction {
			files := forge.NewTable(0, "files", forge.Key, forge.LongBlob)
			return oneStatement(tables(files, sums), files.Insert(forge.Int32(1), forge.Blob(make([]byte, n))))
		}},
		{"tables in a collision", 100, func(n int) *rewrite.Transaction {
			mapped := tables(notes, sums)
			for i := range n - 2 {
				mapped = append(mapped, forge.NewTable(0, fmt.Sprint("t", i), forge.Key, forge.Key))
			}
			// Each row is tried against each table, so the rows stay the same.
			return oneStatement(mapped, repeated(notes, sums, 20)...)
		}},
	} {
		for _, n := range []int{c.size, 10 * c.size} {
			b.Run(fmt.Sprintf("%s=%d", c.name, n), func(b *testing.B) { measure(b, ruled(auditThenOutbox), c.build(n)) })
		}
	}
}

func TestFamiliarStatementsAllocateNothing(t *testing.T) {
	for _, w := range workloads {
		var r rewrite.Rewriter
		tx, ctx := forged(false, func(l *forge.Log) { w.write(l, 1) }), t.Context()
		if n := testing.AllocsPerRun(20, func() { _, _ = r.Repair(ctx, tx, io.Discard) }); n > 0 {
			t.Errorf("%s: %v allocations for each transaction", w.name, n)
		}
	}
}
