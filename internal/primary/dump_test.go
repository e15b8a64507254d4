package primary_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
	"binlogmend/internal/stop"
	"binlogmend/test/testbed"
)

// trace reads up to n events, and describes each.
func trace(dump primary.Dump, n int) (lines []string, err error) {
	for range n {
		e, err := dump.Next()
		if err != nil {
			return lines, err
		}
		lines = append(lines, fmt.Sprint(dump.At(), e.Type(), crc32.ChecksumIEEE(e)))
	}
	return lines, nil
}

const toTheEnd = 1 << 30

func pausedReadersGiveWay(t *testing.T, server *testbed.Server) {
	const readers, limit = 7, 2
	server.MustExec(t, "CREATE TABLE d.bulk (b BLOB) ENGINE=MyISAM")
	from := server.MustPosition(t)
	for range 3 {
		for range 200 {
			server.MustExec(t, "INSERT INTO d.bulk VALUES (REPEAT('x', 4000))")
		}
		server.MustExec(t, "FLUSH LOGS")
	}
	p := open(t, targetOf(server))
	p.SetDumpLimit(limit)
	read := func(ctx context.Context, first int, meanwhile func()) []string {
		dump, err := p.Dump(ctx, from, 0)
		if err != nil {
			t.Error(err)
			return nil
		}
		defer dump.Close()
		head, _ := trace(dump, first)
		meanwhile()
		tail, err := trace(dump, toTheEnd)
		if !errors.Is(err, io.EOF) {
			t.Errorf("after a pause at event %d: %v", first, err)
		}
		return append(head, tail...)
	}
	var want []string
	testbed.Eventually(t, "the binlog to rest", func() bool { // MariaDB adds a checkpoint by itself
		before := want
		want = read(t.Context(), 0, func() {})
		return slices.Equal(before, want)
	})

	var paused, all sync.WaitGroup
	var waits stop.Waits
	paused.Add(readers)
	for i := range readers {
		all.Go(func() {
			got := read(waits.Watch(t.Context()), i*len(want)/readers, func() {
				if dumps, _ := p.Usage(); dumps > limit {
					t.Errorf("%d dumps are open", dumps)
				}
				paused.Done()
				paused.Wait() // so each must have had a turn while the others were paused
			})
			if len(got) < len(want) || !slices.Equal(got[:len(want)], want) {
				t.Errorf("reader %d got other events: %d for %d", i, len(got), len(want))
			}
		})
	}
	defer all.Wait()
	testbed.Eventually(t, "a reader to say that it queues", func() bool {
		wait, _ := waits.Current()
		return wait.Cause == stop.ForDump
	})
}

func endOfDump(t *testing.T, p *primary.Server, from binlog.Position, serverID uint32) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	dump, err := p.Dump(ctx, from, serverID)
	testbed.Must(t, err)
	defer dump.Close()
	return readToEnd(dump)
}

// The bytes after the event's header decide what MySQL 5.1 makes of it, so the rows differ.
func TestAnEventPastMaxAllowedPacketIsAStop(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.Legacy, testbed.Options{Binlog: true, NoInnoDB: true, Args: []string{"--max-allowed-packet=1M"}})
	p := open(t, targetOf(server))
	server.MustExec(t, "CREATE DATABASE d", "CREATE TABLE d.wide (n INT, b LONGBLOB)", "CREATE TABLE d.narrow (b LONGBLOB)",
		"CREATE TABLE d.many (a TINYINT, c TINYINT, d TINYINT, e TINYINT, f TINYINT, g TINYINT, h TINYINT, i TINYINT, b LONGBLOB)")
	var from binlog.Position
	mustStop := func(when string) {
		t.Helper()
		for _, serverID := range []uint32{0, 77} {
			err := endOfDump(t, p, from, serverID)
			if cause, _ := stop.As(err); cause == nil || cause.Reason != stop.PacketLimit || !strings.Contains(err.Error(), "max_allowed_packet") {
				t.Errorf("%s, as server %d: %v", when, serverID, err)
			}
		}
	}
	update := func(table string) {
		server.MustExec(t, "INSERT INTO "+table+" (b) VALUES (REPEAT('x', 600000))")
		from = server.MustPosition(t)
		server.MustExec(t, "UPDATE "+table+" SET b = REPEAT(CHAR(RAND() * 50), 600001)")
	}
	for _, table := range []string{"d.wide", "d.narrow", "d.many"} {
		update(table)
		mustStop("in the open file, for " + table)
	}
	server.MustExec(t, "FLUSH LOGS")
	mustStop("in a closed file")
	update("d.wide")
	server.Kill()
	testbed.Must(t, server.Start())
	mustStop("in the file of a crash")
	server.MustExec(t, "SET GLOBAL max_allowed_packet = 4 << 20")
	if err := endOfDump(t, p, from, 0); !errors.Is(err, io.EOF) {
		t.Errorf("with a higher limit: %v", err)
	}
}
