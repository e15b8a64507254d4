package proof

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"runtime"
	"runtime/metrics"
	"strings"
	"sync"
	"testing"
	"time"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
	"binlogmend/rewrite"
	"binlogmend/test/forge"
)

type fixedSchema struct{ *Schema }

func (f fixedSchema) Narrow(ctx context.Context, s *reading.Statement) error {
	return Narrow(ctx, s, f.Schema)
}

// large is one transaction and its schema. Each table has a primary key.
type large struct {
	tx     rewrite.Transaction
	schema *Schema
}

// newLarge has a trigger on the first table that copies each row into all the others.
func newLarge(t testing.TB, tables []*forge.Table, rows int) *large {
	l := &large{schema: &Schema{Routines: &Routines{}, OneCache: true}}
	var body strings.Builder
	for i, table := range tables {
		described := &Table{Engine: "InnoDB", Keys: [][]int{{0}}}
		for _, name := range []string{"id", "v", "w"}[:len(table.Columns)] {
			described.Columns = append(described.Columns, Column{Name: name, Type: "int(11)"})
		}
		l.schema.Tables = append(l.schema.Tables, described)
		if i > 0 {
			fmt.Fprintf(&body, "INSERT %s VALUES (NEW.id, NEW.v); ", table.Name.Name)
		}
	}
	trigger, err := ParseTrigger("shop", "CREATE TRIGGER x AFTER INSERT ON "+tables[0].Name.Name+" FOR EACH ROW BEGIN "+body.String()+"END", sqltext.Mode{})
	if err != nil {
		t.Fatal(err)
	}
	l.schema.Tables[0].Triggers = []*Trigger{trigger}

	written := make([]forge.Row, rows)
	for i := range written {
		table := tables[i%len(tables)]
		written[i] = table.Insert([][]byte{forge.Int32(i / len(tables)), forge.Int32(7), nil}[:len(table.Columns)]...)
	}
	log := forge.NewLog(false)
	log.Take()
	l.tx.Start = binlog.Position{File: "f.1", Offset: log.Offset()}
	log.Transaction(tables, written...)
	l.tx.Events = log.Take()
	return l
}

func twinTables(n int) (tables []*forge.Table) {
	for i := range n {
		tables = append(tables, forge.NewTable(0, fmt.Sprint("t", i), forge.Key, forge.Int))
	}
	return tables
}

// shadowCopy has half its rows in a table and half in its copy.
func shadowCopy(t testing.TB, rows int) *large { return newLarge(t, twinTables(2), rows) }

// fanOut has a table that fills so many twins.
func fanOut(t testing.TB, twins, rows int) *large {
	tables := append([]*forge.Table{forge.NewTable(9, "s", forge.Key, forge.Int, forge.Int)}, twinTables(twins)...)
	return newLarge(t, tables, rows-rows%len(tables))
}

func (l *large) repair(t testing.TB, out io.Writer) {
	rewriter := rewrite.Rewriter{Evidence: fixedSchema{l.schema}}
	verdict, err := rewriter.Repair(t.Context(), &l.tx, out)
	if err != nil || !verdict.Settled || len(verdict.Refusals) > 0 {
		t.Fatal(verdict, err)
	}
}

func TestLargeStatementsAreSettled(t *testing.T) {
	for want, l := range map[int]*large{100_000: shadowCopy(t, 100_000), 6100: fanOut(t, 60, 6100)} {
		var out bytes.Buffer
		l.repair(t, &out)
		var ids []uint64
		n := 0
		for _, e := range binlog.Events(out.Bytes()) {
			switch e.Role(false) {
			case binlog.RoleTableMap:
				ids = append(ids, e.TableID())
			case binlog.RoleRows:
				if e.TableID() != ids[n%len(ids)] || !bytes.HasSuffix(e, append(forge.Int32(n/len(ids)), forge.Int32(7)...)) {
					t.Fatalf("row %d is %x", n, e)
				}
				n++
			}
		}
		if n != want {
			t.Errorf("got %d rows, want %d", n, want)
		}
	}
}

// The time for each row must not grow with the statement. The largest has 64 MiB.
func BenchmarkShadowCopy(b *testing.B) {
	for _, rows := range []int{50_000, 500_000, 7_000_000} {
		b.Run(fmt.Sprint(rows, " rows"), func(b *testing.B) { measure(b, shadowCopy(b, rows), rows) })
	}
}

func BenchmarkManyTwins(b *testing.B) {
	const rows = 100_000
	for _, twins := range []int{6, 60} {
		b.Run(fmt.Sprint(twins, " twins"), func(b *testing.B) { measure(b, fanOut(b, twins, rows), rows) })
	}
}

// measure reports the largest heap during a repair, with the transaction and with garbage.
func measure(b *testing.B, l *large, rows int) {
	runtime.GC()
	var peak uint64
	var watcher sync.WaitGroup
	ctx, cancel := context.WithCancel(b.Context())
	watcher.Go(func() {
		heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			metrics.Read(heap)
			peak = max(peak, heap[0].Value.Uint64())
		}
	})
	for b.Loop() {
		l.repair(b, io.Discard)
	}
	cancel()
	watcher.Wait()
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows), "ns/row")
	b.ReportMetric(float64(peak)/1e6, "MB-peak")
}
