package main

import (
	"fmt"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// huge runs once each: a long file, a resume late in it, and one transaction as large.
func huge(o options) error {
	table("Large files and transactions", "Case", "Time", "Peak memory")
	size := fmt.Sprintf("%d MiB", o.huge>>20)
	long := generate(forge.Colliding, o.huge)
	if err := timed("A file of "+size+", every statement colliding", long, readAll); err != nil {
		return err
	}
	if err := timed("A resume inside its last transaction, on a new proxy", long, resumeLate); err != nil {
		return err
	}
	return timed("One transaction of "+size+", every statement split", generate(oneTransaction(o.huge), 1<<10), readAll)
}

func timed(name string, h history, work func(address string, h history) error) error {
	return h.behindProxy(func(p path) error {
		began := time.Now()
		if err := work(p.address, h); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		took := time.Since(began)
		memory, err := peakMemory(p.pid)
		row(name, fmt.Sprintf("%.1f s", took.Seconds()), memory)
		return err
	})
}

func readAll(address string, h history) error {
	_, err := catchUp(address, h, time.Hour)
	return err
}

// resumeLate asks for what follows the first Table_map of the last transaction.
func resumeLate(address string, h history) error {
	at := h.last
	for range 2 {
		at += uint64(binlog.Event(h.data[at:]).Size())
	}
	c, err := connect(address, binlog.Position{File: testbed.Origin.File, Offset: at}, false)
	if err != nil {
		return err
	}
	defer c.close()
	_, err = c.arrivals(1)
	return err
}

func oneTransaction(size int) forge.Workload {
	return func(l *forge.Log, _ int) {
		l.Begin()
		for n := 0; len(l.Bytes) < size; n++ {
			l.Statement(forge.SplitTables(), forge.SplitRows(n)...)
		}
		l.Commit()
	}
}
