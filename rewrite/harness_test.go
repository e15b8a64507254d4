package rewrite_test

import (
	"bytes"
	"io"
	"reflect"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/rewrite"
	"binlogmend/test/forge"
)

const file = "mysql-bin.000001"

func at(offset uint64) rewrite.Position { return rewrite.Position{File: file, Offset: offset} }

// shop names tables of the database that the forge uses.
func shop(names ...string) []rewrite.Table {
	var tables []rewrite.Table
	for _, name := range names {
		tables = append(tables, rewrite.Table{Database: "shop", Name: name})
	}
	return tables
}

// eventsOf cuts bytes into events, as far as they are whole.
func eventsOf(data []byte) (events []binlog.Event) {
	for len(data) >= binlog.HeaderSize {
		size := binlog.Event(data).Size()
		if size < binlog.HeaderSize || size > len(data) {
			break
		}
		events, data = append(events, data[:size]), data[size:]
	}
	return events
}

// forged is the transaction that write logs at the start of a file.
func forged(checksum bool, write func(*forge.Log)) *rewrite.Transaction {
	log := forge.NewLog(checksum)
	log.Take()
	start := at(log.Offset())
	write(log)
	return &rewrite.Transaction{Start: start, Events: log.Bytes, Checksum: checksum}
}

// oneStatement is a transaction of one statement, logged as a server would.
func oneStatement(mapped []*forge.Table, rows ...forge.Row) *rewrite.Transaction {
	return forged(false, func(l *forge.Log) { l.Transaction(mapped, rows...) })
}

// rowsOffsets lists where each Rows event of tx starts.
func rowsOffsets(tx *rewrite.Transaction) (offsets []uint64) {
	offset := tx.Start.Offset
	for _, e := range eventsOf(tx.Events) {
		if e.Role(tx.Checksum) == binlog.RoleRows {
			offsets = append(offsets, offset)
		}
		offset += uint64(len(e))
	}
	return offsets
}

func spilled(tx *rewrite.Transaction) *rewrite.Transaction {
	moved := *tx
	moved.Events, moved.Spilled = nil, io.NewSectionReader(bytes.NewReader(tx.Events), 0, int64(len(tx.Events)))
	return &moved
}

// repair runs r on tx twice, in memory and spilled, which must make no difference.
// Observe hears only of the first.
func repair(t testing.TB, r *rewrite.Rewriter, tx *rewrite.Transaction) (rewrite.Verdict, []byte) {
	t.Helper()
	run := func(tx *rewrite.Transaction) (rewrite.Verdict, []byte) {
		t.Helper()
		var out bytes.Buffer
		verdict, err := r.Repair(t.Context(), tx, &out)
		if err != nil {
			t.Fatal(err)
		}
		return verdict, out.Bytes()
	}
	original, observe := bytes.Clone(tx.Events), r.Observe
	verdict, out := run(tx)
	r.Observe = nil
	spilledVerdict, spilledOut := run(spilled(tx))
	r.Observe = observe

	if !bytes.Equal(tx.Events, original) {
		t.Fatal("the repair changed its input")
	}
	if !reflect.DeepEqual(verdict, spilledVerdict) {
		t.Fatalf("the verdict is %+v in memory, but %+v when spilled", verdict, spilledVerdict)
	}
	if !verdict.Changed {
		return verdict, original
	}
	if !cutShort(verdict) && !bytes.Equal(out, spilledOut) {
		t.Fatal("the repair differs when the transaction is spilled")
	}
	return verdict, out
}

// cutShort reports whether no replica may get the transaction, whatever it ignores.
func cutShort(v rewrite.Verdict) bool {
	for _, refusal := range v.Refusals {
		if len(refusal.Tables) == 0 {
			return true
		}
	}
	return v.Skip
}

// screened reports whether Screen finds all of tx sound.
func screened(tx *rewrite.Transaction) bool {
	var screen rewrite.Screen
	for _, e := range eventsOf(tx.Events) {
		if !screen.Pass(e, e.Role(tx.Checksum)) {
			return false
		}
	}
	return true
}
