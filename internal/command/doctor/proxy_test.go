package doctor

import (
	"bytes"
	"errors"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

func oneTransaction(workload forge.Workload, later uint32) (log *forge.Log, start uint64) {
	log = forge.NewLog(false)
	log.Timestamp += later
	start = log.Offset()
	workload(log, 1)
	return log, start
}

// dumpOf frames a file's events as packets, and ends with EOF.
func dumpOf(log *forge.Log) *wire.EventReader {
	var packets []byte
	sequence := byte(1)
	for rest := log.Bytes[len(binlog.Magic):]; len(rest) > 0; sequence++ {
		size := binlog.Event(rest).Size()
		packets = append(append(packets, byte(size+1), byte((size+1)>>8), 0, sequence, 0), rest[:size]...)
		rest = rest[size:]
	}
	return wire.NewEventReader(bytes.NewReader(append(packets, 5, 0, 0, sequence, 0xfe, 0, 0, 0, 0)), 1<<20)
}

func TestOnlyTheSameTransactionMendedPassesTheProbe(t *testing.T) {
	damaged, start := oneTransaction(forge.Colliding, 0)
	tx := &transaction{start: binlog.Position{File: "mysql-bin.000001", Offset: start}, end: damaged.Offset(), writes: map[write]uint64{}}
	testbed.Must(t, tx.read(bytes.NewReader(damaged.Bytes[start:]), false))
	mended, _ := oneTransaction(forge.Sound, 0)
	lookalike, _ := oneTransaction(forge.Sound, 1)
	longer, _ := oneTransaction(forge.LargeRows(1000), 0)
	for name, c := range map[string]struct {
		sent *forge.Log
		want error
	}{
		"mended": {mended, nil}, "as it was": {damaged, errNotMended},
		"from another time": {lookalike, errOtherLog}, "another": {longer, errOtherLog}, "none": {forge.NewLog(false), errLeftOut},
	} {
		if err := compareDump(dumpOf(c.sent), tx.start.File, tx); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
