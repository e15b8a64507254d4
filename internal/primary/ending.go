package primary

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/stop"
)

// How a dump or a file ends is not taken on trust. In a file that is still being written, or was at
// a crash, MySQL 5.1 takes any event that it cannot send for the end: a corrupt one, and one larger
// than its max_allowed_packet. It then goes on with the next file or, if there is none, with the
// bytes after that event's header, which gives any error or a packet of nonsense.

// overcome deals with what broke off a link. It gives nil if the dump goes on over a new one.
func (d *serverDump) overcome(err error) error {
	switch {
	case d.ctx.Err() != nil:
		return d.ctx.Err()
	case errors.Is(err, io.EOF):
		return d.checkEnd()
	case d.link.lostSlot():
		return d.reconnect()
	}
	d.link.ended = wire.Code(err) != 0
	return d.diagnose(d.classify(err))
}

func (d *serverDump) classify(err error) error {
	if tooLarge, ok := errors.AsType[*wire.TooLargeError](err); ok {
		return stop.At(d.position(), stop.EventLimit, tooLarge.Error()+": raise limits.event, and restart the proxy")
	}
	if errors.Is(err, binlog.ErrMalformed) {
		return stop.At(d.position(), stop.CorruptLog, "the binlog is corrupt: "+err.Error())
	}
	own, ok := errors.AsType[*mysql.MyError](err)
	if !ok || own.Code != mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return away(err)
	}
	refusal := stop.At(d.position(), stop.Primary, own.Message)
	if d.position() == d.from {
		return refusal
	}
	return AtEvent(refusal)
}

// AtEvent refines the error of a dump at a position where an event is known to start. Only there do the
// primary's words about max_allowed_packet mean that: a start at which there is no event gives the same.
func AtEvent(err error) error {
	cause, stopped := stop.As(err)
	if stopped && cause.Reason == stop.Primary && strings.Contains(cause.Detail, "max_allowed_packet") {
		return stop.At(cause.At, stop.PacketLimit, cause.Detail)
	}
	return err
}

// checkEnd gives io.EOF only at the end of the binlog. A dump also ends so when it is
// killed, and just short of an event that a newer primary has logged but not yet synced.
func (d *serverDump) checkEnd() error {
	const tries, firstPause = 8, 5 * time.Millisecond
	end := d.link.end
	if d.waits() {
		return away(errors.New("the primary ended the dump: it is shutting down, or another reader has the same server_id"))
	}
	if end.File == "" || d.position().Compare(end) >= 0 {
		return io.EOF
	}
	if d.position() != d.link.from {
		d.earlyEnds = 0
	}
	d.earlyEnds++
	if d.earlyEnds > tries || !d.link.resumable() || !sleep(d.ctx, firstPause<<d.earlyEnds) {
		return away(fmt.Errorf("the primary ends each dump at %s, but its binlog goes on to %s", d.position(), end))
	}
	return d.reconnect()
}

// diagnose finds out whether a stop on an old primary has its cause in max_allowed_packet.
func (d *serverDump) diagnose(err error) error {
	if !stop.Is(err) || !d.link.old || d.probing || d.format == nil {
		return err
	}
	d.link.close()
	at := d.position()
	if sends, failure := d.sendsEventAt(at); sends || failure != nil {
		return err
	}
	if cause := d.checkPacketLimit(at); stop.Is(cause) {
		return cause
	}
	return err
}

// checkEnding is called when the next file opens after one that ended with no Rotate or Stop.
// That is right after a crash. If there was none, a new dump finds the file closed, and tells the truth.
func (d *serverDump) checkEnding(end binlog.Position) error {
	if d.probing {
		return nil
	}
	if d.format.AfterStart() {
		return d.checkPacketLimit(end)
	}
	switch sends, err := d.sendsEventAt(end); {
	case err != nil:
		return fmt.Errorf("the primary went on from %s to the next file; asked again: %w", end, err)
	case sends:
		return away(fmt.Errorf("the primary left out the events after %s", end))
	}
	return nil
}

// checkPacketLimit is for a position at which the primary says that a file ends. A
// dump can start anywhere up to a file's real end, which shows how much was held back.
func (d *serverDump) checkPacketLimit(end binlog.Position) error {
	if !d.link.old {
		return nil
	}
	facts, err := d.server.factsSince(d.ctx, time.Now(), &d.server.control.facts, readFacts)
	if err != nil {
		return err
	}
	limit, _ := strconv.ParseUint(facts.Variables["max_allowed_packet"], 10, 64) // 0 if there is none
	if limit == 0 || end.Offset+limit > math.MaxUint32 {
		return nil
	}
	probe, err := d.probe(binlog.Position{File: end.File, Offset: end.Offset + limit})
	if err != nil {
		return err
	}
	defer probe.Close()
	if _, err := probe.Next(); stop.Is(err) {
		return nil
	} else if err != nil {
		return err
	}
	return stop.At(end, stop.PacketLimit, fmt.Sprintf(
		"raise max_allowed_packet on the primary: the event here is larger than its %d bytes, or else corrupt", limit))
}

// sendsEventAt asks the primary again, in a way that it answers with an event, an error or the end of the file.
func (d *serverDump) sendsEventAt(at binlog.Position) (bool, error) {
	probe, err := d.probe(at)
	if err != nil {
		return false, err
	}
	defer probe.Close()
	for {
		e, err := probe.Next()
		switch {
		case errors.Is(err, io.EOF), err == nil && probe.at.File != at.File:
			return false, nil
		case err != nil:
			return false, err
		case e.Type() != binlog.FormatEvent:
			return true, nil
		}
	}
}

func (d *serverDump) probe(from binlog.Position) (*serverDump, error) {
	probe := &serverDump{ctx: d.ctx, server: d.server, probing: true}
	return probe, probe.start(from)
}
