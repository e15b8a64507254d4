package demo

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"binlogmend/internal/command/demo/fileprimary"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
)

const (
	beat         = 250 * time.Millisecond
	maxLiveBytes = 64 << 20 // some hours' worth; the primary holds its binlog in memory
)

// standIns are the server ids under which the demo reads as replicas would.
var standIns = []uint32{101, 102, 103}

// keepWriting logs the capture's damaged transactions again and again, at a pace that swells and ebbs.
func keepWriting(ctx context.Context, primary *fileprimary.Primary) {
	round, ticker := liveRound(), time.NewTicker(beat)
	defer ticker.Stop()
	for n, due := 0.0, 0.0; primary.End().Offset < maxLiveBytes; n++ {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		due += 0.8 + 0.4*math.Sin(n/30) + 0.25*math.Sin(n/7)
		for ; due >= 1; due-- {
			end := primary.End()
			primary.Append(end.File, loggedAt(end.Offset, round))
		}
	}
}

// liveRound empties the tables and then writes them as the capture does, so that a real replica can apply it any number of times.
func liveRound() []binlog.Event {
	var events, damaged, deletes []binlog.Event
	for _, e := range binlog.Events(capture[binlog.FirstOffset:]) {
		events = append(events, e)
	}
	hasBadID := func(e binlog.Event) bool { return e.Type() == binlog.TableMapEvent && e.TableID() == 0 }
	for _, unit := range units(events) {
		if slices.ContainsFunc(unit, hasBadID) {
			damaged = append(damaged, unit...)
		}
	}
	upToText := bytes.TrimSuffix(damaged[0], []byte("BEGIN"))
	for _, table := range []string{"orders", "notes", "sums"} {
		e := binlog.Event(slices.Concat(upToText, []byte("DELETE FROM shop."+table)))
		e.SetSize(len(e))
		deletes = append(deletes, e)
	}
	return append(deletes, damaged...)
}

// loggedAt gives events as if they were being logged now, at an offset.
func loggedAt(offset uint64, events []binlog.Event) (data []byte) {
	for _, e := range events {
		data = append(data, e...)
		logged := binlog.Event(data[len(data)-len(e):])
		logged.SetTimestamp(uint32(time.Now().Unix()))
		logged.SetLogPos(uint32(offset) + uint32(len(data)))
	}
	return data
}

// standIn reads from the proxy as a replica's IO thread does, until ctx ends, and applies nothing.
func standIn(ctx context.Context, proxy wire.Target, serverID uint32) error {
	err := follow(ctx, proxy, serverID)
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("the demo's replica %d: %w", serverID, err)
}

func follow(ctx context.Context, proxy wire.Target, serverID uint32) error {
	client, err := wire.Dial(ctx, proxy)
	if err != nil {
		return err
	}
	defer client.Close()
	defer context.AfterFunc(ctx, client.Close)()
	for _, question := range []string{"SELECT UNIX_TIMESTAMP()", "SHOW VARIABLES LIKE 'SERVER_ID'"} {
		if _, err := client.Query(ctx, question); err != nil {
			return err
		}
	}
	stream, err := client.Dump(wire.DumpRequest{From: origin, ServerID: serverID})
	if err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, stream); err != nil {
		return err
	}
	return io.ErrUnexpectedEOF
}
