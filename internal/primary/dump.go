package primary

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/stop"
)

// serverDump is a Dump over a connection to the primary.
type serverDump struct {
	at     binlog.Position
	format *binlog.Format

	ctx     context.Context
	server  *Server
	client  *wire.Client
	events  *wire.EventReader
	next    uint64 // the offset of the next event
	waits   bool
	opened  time.Time
	failed  bool
	unwatch func() bool

	last     binlog.Type     // of the last event of a file
	abrupt   binlog.Position // where the file before ended with no Rotate or Stop, until that is checked
	checking bool            // this dump is such a check
}

// Dump makes the Server a Log.
func (s *Server) Dump(ctx context.Context, from binlog.Position, serverID uint32) (Dump, error) {
	d, err := s.dump(ctx, from, serverID, false)
	if err != nil {
		return nil, err
	}
	return d, nil
}

// DumpVerbatim is Dump, but MariaDB sends its own kinds of events as they are in its files, and no stand-ins.
func (s *Server) DumpVerbatim(ctx context.Context, from binlog.Position, serverID uint32) (Dump, error) {
	d, err := s.dump(ctx, from, serverID, true)
	if err != nil {
		return nil, err
	}
	return d, nil
}

func (s *Server) dump(ctx context.Context, from binlog.Position, serverID uint32, verbatim bool) (*serverDump, error) {
	if from.Offset > math.MaxUint32 {
		return nil, stop.At(from, stop.Past4GiB, "no dump can start past 4 GiB: start from the next file")
	}
	client, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	// This tells a newer primary that checksums are understood. MariaDB's
	// @mariadb_slave_capability stays unset, or it would leave events out.
	settings, request := "SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE'", wire.DumpRequest{From: from, ServerID: serverID}
	if verbatim && strings.Contains(client.Version(), "MariaDB") {
		const sendAnnotateRows = 2
		settings, request.Flags = settings+", @mariadb_slave_capability = 4", sendAnnotateRows
	}
	_, err = client.Query(ctx, settings)
	var stream net.Conn
	if err == nil {
		stream, err = client.Dump(request)
	}
	if err != nil {
		client.Close()
		return nil, err
	}
	d := &serverDump{at: from, ctx: ctx, server: s, client: client, next: from.Offset, waits: serverID != 0, opened: time.Now()}
	d.events = wire.NewEventReader(&watchedStream{dump: d, stream: stream}, s.maxEvent)
	d.unwatch = context.AfterFunc(ctx, client.Close)
	s.dumps.Add(1)
	return d, nil
}

func (d *serverDump) At() binlog.Position            { return d.at }
func (d *serverDump) Format() *binlog.Format         { return d.format }
func (d *serverDump) Arrived() (binlog.Event, error) { return d.read(false) }
func (d *serverDump) Next() (binlog.Event, error)    { return d.read(true) }

// read gives nil if it may not wait and no event has arrived.
func (d *serverDump) read(wait bool) (binlog.Event, error) {
	for {
		e := d.events.Buffered()
		if e == nil {
			if !wait {
				return nil, nil
			}
			var err error
			e, err = d.events.Next()
			if err != nil {
				return nil, d.readError(err)
			}
		}
		end := d.next + uint64(len(e))
		if t := e.Type(); e.LogPos() == uint32(end) && t != binlog.FormatEvent && t != binlog.HeartbeatEvent && d.format != nil {
			d.at.Offset, d.next, d.last = d.next, end, t
			return e, nil
		}
		deliver, err := d.unusual(e)
		if end := d.abrupt; deliver && end.File != "" {
			d.abrupt, err = binlog.Position{}, d.checkEnding(end)
		}
		if deliver || err != nil {
			return e, err
		}
	}
}

// unusual deals with an event that does not simply follow the one before.
func (d *serverDump) unusual(e binlog.Event) (deliver bool, err error) {
	const startEncryption = 164 // MariaDB repeats it after the Format_description
	d.at.Offset = d.next
	switch t := e.Type(); {
	case t == binlog.HeartbeatEvent, t == binlog.HeartbeatV2Event:
		return false, nil
	case t == binlog.RotateEvent && e.LogPos() == 0 && e.Timestamp() == 0:
		if d.format != nil && d.last != binlog.RotateEvent && d.last != binlog.StopEvent {
			d.abrupt = d.position()
		}
		// Whether this one has a checksum varies with the server and the file before.
		d.at, err = binlog.ParseRotate(e, e.ChecksumOK())
		if err == nil {
			d.next, d.format, d.last = d.at.Offset, nil, 0
		}
	case t == binlog.FormatEvent && (e.LogPos() == 0 || e.LogPos() == uint32(d.next)+uint32(len(e))):
		d.format, err = binlog.ParseFormat(e)
		if e.LogPos() != 0 {
			d.next += uint64(len(e))
		}
		deliver = true
	case e.LogPos() == 0 && (e.Flags()&binlog.FlagArtificial != 0 || t == startEncryption):
	default:
		err = fmt.Errorf("the event here is %d bytes long but says that it ends at %d", len(e), e.LogPos())
	}
	if err != nil {
		return false, stop.At(d.at, stop.CorruptLog, fmt.Sprintf("no event starts here, or the binlog is corrupt: %v", err))
	}
	return deliver, nil
}

func (d *serverDump) readError(err error) error {
	if tooLarge, ok := errors.AsType[*wire.TooLargeError](err); ok {
		return stop.At(d.position(), stop.EventLimit, tooLarge.Error()+": raise limits.event, and restart the proxy")
	}
	if errors.Is(err, binlog.ErrMalformed) {
		return stop.At(d.position(), stop.CorruptLog, "the binlog is corrupt: "+err.Error())
	}
	d.failed = wire.Code(err) != 0
	if own, ok := errors.AsType[*mysql.MyError](err); ok && own.Code == mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return stop.At(d.position(), stop.Primary, own.Message)
	}
	return err
}

func (d *serverDump) position() binlog.Position {
	return binlog.Position{File: d.at.File, Offset: d.next}
}

// Close ends the dump, on the primary too: MySQL 5.1 would keep its thread until its next write.
func (d *serverDump) Close() {
	d.unwatch()
	d.client.Close()
	if d.waits && !d.failed {
		d.server.kill("KILL", d.client.ID(), d.opened)
	}
	d.server.dumps.Add(-1)
}

const (
	quietTime = 10 * time.Second
	stallTime = time.Minute // for a dump that has no reason to be quiet
)

// watchedStream notices a link that has stalled without breaking.
type watchedStream struct {
	dump   *serverDump
	stream net.Conn
}

func (w *watchedStream) Read(p []byte) (int, error) {
	overdue := false
	for quiet := quietTime; ; quiet += quietTime {
		_ = w.stream.SetReadDeadline(time.Now().Add(quietTime))
		n, err := w.stream.Read(p)
		w.dump.server.bytesRead.Add(int64(n))
		switch {
		case n > 0 || !errors.Is(err, os.ErrDeadlineExceeded):
			return n, err
		case overdue, !w.dump.waits && quiet >= stallTime:
			return 0, fmt.Errorf("the primary has more to send, but nothing came for %s", quiet)
		case w.dump.waits:
			facts, err := w.dump.server.Facts(w.dump.ctx)
			overdue = err == nil && facts.Position.Compare(w.dump.position()) > 0
		}
	}
}
