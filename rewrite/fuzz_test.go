package rewrite_test

import (
	"slices"
	"testing"

	"binlogmend/rewrite"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
)

// relogged logs the events of data again, so that their sizes, positions and
// checksums hold, and mutation reaches what lies behind those checks.
func relogged(data []byte, checksum bool) *rewrite.Transaction {
	return forged(checksum, func(l *forge.Log) {
		for _, e := range eventsOf(data) {
			l.Event(e.Type(), e.Body(false))
		}
	})
}

// FuzzRepair takes any bytes for a transaction. What is not refused must be fit for a replica.
func FuzzRepair(f *testing.F) {
	for _, c := range corpus.All(f) {
		if c.Name == "large-row" {
			continue
		}
		for _, tx := range readCapture(f, c).transactions {
			if len(tx.Events) < 1000 {
				f.Add(tx.Events, len(tx.Events)%2 == 0, uint8(len(tx.Events)))
			}
		}
	}
	f.Add(mapsBetweenRows(tables(notes, sums), tables(sums), rowsOf(notes, sums)).Events, false, uint8(0))
	f.Add(oneStatement(tables(prices, sums, queue), rowsOf(prices, queue)...).Events, true, uint8(1))
	f.Fuzz(func(t *testing.T, data []byte, checksum bool, choice uint8) {
		repair(t, new(rewrite.Rewriter), &rewrite.Transaction{Start: at(4), Events: data, Checksum: checksum})

		tx, rules := relogged(data, checksum), []rewrite.Rule{auditThenOutbox}
		if offsets := rowsOffsets(tx); len(offsets) > 0 && choice%2 == 1 {
			names := shop("audit", "outbox", "sums", "prices")[choice/2%4:]
			rules = append(rules, rewrite.Rule{At: at(offsets[int(choice/8)%len(offsets)]), Rows: names[:min(len(names), 1+int(choice/128))]})
		}
		verdict, out := repair(t, ruled(rules...), tx)
		if screened(tx) && (verdict.Changed || slices.ContainsFunc(verdict.Refusals, func(r *rewrite.Refusal) bool { return r.Reason == rewrite.NoMap })) {
			t.Fatalf("Screen passes a transaction with the verdict %+v", verdict)
		}
		if cutShort(verdict) {
			return
		}
		align(t, tx, out)
		apply(t, out, checksum)
		if len(verdict.Refusals) > 0 {
			return
		}
		if again, _ := repair(t, new(rewrite.Rewriter), &rewrite.Transaction{Start: tx.Start, Events: out, Checksum: checksum}); again.Changed {
			t.Fatal("a second proxy would change the repair")
		}
	})
}

// FuzzRandomDamage is the property test with seeds of the fuzzer's choosing.
func FuzzRandomDamage(f *testing.F) {
	f.Add(uint64(1) << 40)
	f.Fuzz(func(t *testing.T, seed uint64) { newTrial(seed).check(t, new(rewrite.Rewriter)) })
}
