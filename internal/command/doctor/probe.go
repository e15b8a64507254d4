package doctor

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/stop"
	"binlogmend/internal/stream/detour"
)

const (
	probeTime     = 5 * time.Minute // the proxy may have to read a whole file to find the transaction's start
	maxProbeEvent = 1 << 31
)

var (
	errNotMended = errors.New("it sends the transaction with its bad ids, so it is no binlogmend proxy")
	errOtherLog  = errors.New("it sends other events there than the replica got")
	errLeftOut   = errors.New("it does not send the transaction that the replica got there")
)

// dump asks for the binlog under server id 0, which disturbs no other dump.
// The proxy refuses a server some positions that it serves to other clients.
func dump(ctx context.Context, proxy wire.Target, from binlog.Position, asServer bool, read func(*wire.EventReader) error) error {
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	c, err := wire.Dial(ctx, proxy)
	if err != nil {
		return err
	}
	defer c.Close()
	defer context.AfterFunc(ctx, c.Close)()
	handshake := []string{"SET @master_binlog_checksum = 'NONE'"}
	if asServer {
		handshake = append(handshake, "SELECT UNIX_TIMESTAMP()", "SELECT @@GLOBAL.SERVER_ID") // by which the proxy knows one
	}
	for _, sql := range handshake {
		if _, err := c.Query(ctx, sql); err != nil {
			return err
		}
	}
	stream, err := c.Dump(wire.DumpRequest{From: from})
	if err != nil {
		return err
	}
	return read(wire.NewEventReader(stream, maxProbeEvent))
}

// probe fetches a transaction as the replica would.
func probe(ctx context.Context, proxy wire.Target, from binlog.Position, tx *transaction) error {
	return dump(ctx, proxy, from, true, func(events *wire.EventReader) error { return compareDump(events, from.File, tx) })
}

// probePosition gives nil if the primary's binlog reaches a position, whatever the proxy makes of the events there.
func probePosition(ctx context.Context, proxy wire.Target, at binlog.Position) error {
	err := dump(ctx, proxy, at, false, readOpening)
	if stopsAtEvents(err) && at.Offset < 1<<32 {
		return nil
	}
	return err
}

// probeTail gives nil if the primary's binlog has a transaction, even one that the proxy stops at or skips.
func probeTail(ctx context.Context, proxy wire.Target, tx *transaction) error {
	err := probe(ctx, proxy, tx.start, tx)
	if errors.Is(err, errLeftOut) || stopsAtEvents(err) {
		return probePosition(ctx, proxy, binlog.Position{File: tx.start.File, Offset: tx.end})
	}
	return err
}

// stopsAtEvents reports whether a probe's error shows that the primary has events there, which the proxy will not send.
func stopsAtEvents(err error) bool { return wire.Code(err) == errnoStop && !lacksEvents(err) }

// lacksEvents reports whether a probe's error shows that the primary's binlog is not what the replica got.
func lacksEvents(err error) bool {
	m, stopped := stopIn(err)
	if !stopped {
		return errors.Is(err, errOtherLog)
	}
	return slices.Contains([]stop.Reason{stop.Primary, stop.OtherHistory, stop.CorruptLog, stop.LostPosition}, m.reason)
}

// compareDump reads up to the transaction's last event, which no repair changes but in length.
func compareDump(events *wire.EventReader, file string, tx *transaction) error {
	got, maps := &transaction{misled: tx.end, writes: map[write]uint64{}}, map[uint64][]binlog.TableName{}
	checksum, missing := false, errLeftOut
	for {
		e, err := events.Next()
		if errors.Is(err, io.EOF) {
			return missing
		} else if err != nil {
			return err
		}
		switch at := (binlog.Position{File: file, Offset: uint64(e.LogPos())}); {
		case e.Type() == binlog.FormatEvent:
			var format *binlog.Format
			format, err = binlog.ParseFormat(e)
			if err == nil {
				checksum = format.Checksum
			}
		case e.Type() == binlog.RotateEvent:
			at, err = binlog.ParseRotate(e, e.ChecksumOK())
			if name, inDetour := detour.Parse(at.File); inDetour {
				at = name.Start
			}
			file = at.File
		case file == tx.start.File && e.LogPos() == tx.last.LogPos():
			err = got.note(e, 1, maps, checksum)
			if got.misled < tx.end {
				return errNotMended
			}
			if !bytes.Equal(e[:9], tx.last[:9]) { // timestamp, type and server id
				return errOtherLog
			}
			return err
		case at.Compare(binlog.Position{File: tx.start.File, Offset: tx.end}) > 0:
			return missing
		default:
			if at.Compare(tx.start) > 0 {
				missing = errOtherLog
			}
			err = got.note(e, 1, maps, checksum)
		}
		if err != nil {
			return err
		}
	}
}
