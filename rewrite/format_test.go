package rewrite_test

import (
	"encoding/hex"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/rewrite"
	"binlogmend/test/forge"
)

// A replica may get half of a transaction from one version of the proxy, and
// the rest from the next. So no value in this file may ever change.

func TestStoredNewIDs(t *testing.T) {
	// 2^30 plus the low 30 bits of FNV-1a over "shop\x00audit" and "shop\x00outbox".
	const auditID, outboxID = 1360526034, 1178563546
	for name, c := range map[string]struct {
		mapped []*forge.Table
		want   []uint64
	}{
		"alone":                     {tables(audit), []uint64{auditID}},
		"past 32 bits":              {tables(withID(1<<32+5, audit)), []uint64{auditID}},
		"in a collision":            {tables(outbox, orders, audit), []uint64{outboxID, 20, auditID}},
		"in one on a plain id":      {tables(withID(7, audit), withID(7, outbox)), []uint64{auditID, outboxID}},
		"when sound tables hold it": {tables(audit, withID(auditID, orders), withID(auditID+1, sums)), []uint64{auditID + 2, auditID, auditID + 1}},
		"when two names hash alike": {tables(forge.NewTable(0, "t75799", forge.Key), forge.NewTable(0, "t414864", forge.Key)), []uint64{1474604680, 1474604680 + 1}},
	} {
		if got := sentIDs(t, c.mapped...); !slices.Equal(got, c.want) {
			t.Errorf("%s: ids are %d, want %d", name, got, c.want)
		}
	}
}

func TestStoredWayOfSplitting(t *testing.T) {
	rows := []forge.Row{
		notes.Insert(forge.Int32(1), forge.Text("a")), notes.Insert(forge.Int32(2), forge.Text("b")),
		sums.Insert(forge.Int32(3), forge.Int64(1000)),
	}
	_, out := repair(t, new(rewrite.Rewriter), forged(true, func(l *forge.Log) { l.Statement(tables(notes, sums), rows...) }))
	want := []string{
		// timestamp, type, server id, size, log_pos, flags, table id, its flags, columns, rows, CRC32
		"408b974c 17 01000000 2f000000 d2000000 0000 a8d155750000 0000 02ff fc010000000161fc020000000162 be45058b",
		"408b974c 17 01000000 2e000000 0e010000 0000 775de4580000 0100 02ff fc03000000e803000000000000 c5510eed",
	}
	pieces := eventsOf(out)[2:]
	if !slices.EqualFunc(pieces, want, func(e binlog.Event, w string) bool { return hex.EncodeToString(e) == strings.ReplaceAll(w, " ", "") }) {
		t.Errorf("the pieces are %x", pieces)
	}
}

func TestStoredDigests(t *testing.T) {
	twins := oneStatement(tables(audit, outbox), rowsOf(audit, outbox)...)
	two := forged(false, func(l *forge.Log) {
		l.Statement(tables(audit, outbox), rowsOf(audit, outbox)...)
		l.Statement(tables(audit, mirror), rowsOf(audit)...)
	})
	besideSchema := ruled(auditThenOutbox)
	besideSchema.Evidence = never(mirror)
	const order = "between [shop.audit, shop.outbox] rows [shop.audit, shop.outbox]"
	for _, c := range []struct {
		r    *rewrite.Rewriter
		tx   *rewrite.Transaction
		text string // of which the digest is the CRC32
	}{
		{ruled(auditThenOutbox), twins, order},
		{ruled(rewrite.Rule{At: at(235), Rows: shop("outbox", "audit")}), twins, "at mysql-bin.000001:235 rows [shop.outbox, shop.audit]"},
		{ruled(), twins, "doubt shop.audit, shop.outbox"},
		{ruled(auditThenOutbox), two, order + "\ndoubt shop.audit, shop.mirror"},
		{besideSchema, two, "\x02\x00\x00\x00" + "\x00\x00\x00\x00" + order}, // of the second event the schema left a row of table 0
	} {
		if verdict, _ := repair(t, c.r, c.tx); verdict.Digest != crc32.ChecksumIEEE([]byte(c.text)) {
			t.Errorf("the digest %08x is not that of %q; Rows events are at %d", verdict.Digest, c.text, rowsOffsets(c.tx))
		}
	}
}
