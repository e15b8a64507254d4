package proof

import (
	"bytes"
	"context"
	"fmt"
	"testing"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/rewrite"
	"binlogmend/test/forge"
)

type fixedSchema struct{ *Schema }

func (f fixedSchema) Narrow(ctx context.Context, s *reading.Statement) error {
	return Narrow(ctx, s, f.Schema)
}

// shadowCopy is one statement of so many rows, half in a table and half in its copy, and a function that repairs it.
func shadowCopy(t testing.TB, rows int) (repair func() []byte) {
	a, b := forge.NewTable(0, "a", forge.Key, forge.Int), forge.NewTable(0, "b", forge.Key, forge.Int)
	a.Name.Database, b.Name.Database = "d", "d"
	var written []forge.Row
	for i := range rows / 2 {
		written = append(written, a.Insert(forge.Int32(i), forge.Int32(7)), b.Insert(forge.Int32(i), forge.Int32(7)))
	}
	log := forge.NewLog(false)
	log.Take()
	tx := &rewrite.Transaction{Start: binlog.Position{File: "f.1", Offset: log.Offset()}}
	log.Transaction([]*forge.Table{a, b}, written...)
	tx.Events = log.Take()

	schema := newSchema()
	schema.Tables = schema.Tables[:2]
	addTrigger(t, schema, copiesToB)
	rewriter := rewrite.Rewriter{Evidence: fixedSchema{schema}}
	var out bytes.Buffer
	return func() []byte {
		out.Reset()
		verdict, err := rewriter.Repair(t.Context(), tx, &out)
		if err != nil || !verdict.Settled || len(verdict.Refusals) > 0 {
			t.Fatal(verdict, err)
		}
		return out.Bytes()
	}
}

func TestALargeStatementIsSettled(t *testing.T) {
	const rows = 100_000
	var ids []uint64
	n := 0
	for _, e := range forge.Events(append(make([]byte, binlog.FirstOffset), shadowCopy(t, rows)()...)) {
		switch e.Role(false) {
		case binlog.RoleTableMap:
			ids = append(ids, e.TableID())
		case binlog.RoleRows:
			if e.TableID() != ids[n%2] || !bytes.HasSuffix(e, imageOf(fmt.Sprint(n/2, ",7"))) {
				t.Fatalf("row %d is %x", n, e)
			}
			n++
		}
	}
	if n != rows {
		t.Errorf("got %d rows", n)
	}
}

// The time for each row must not grow with the statement.
func BenchmarkShadowCopy(b *testing.B) {
	for _, rows := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(rows, " rows"), func(b *testing.B) {
			repair := shadowCopy(b, rows)
			b.ReportAllocs()
			for b.Loop() {
				repair()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows), "ns/row")
		})
	}
}
