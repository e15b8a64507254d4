package primary

import (
	"context"
	"fmt"
	"math"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/stop"
)

// serverDump is a Dump from the primary itself.
type serverDump struct {
	ctx      context.Context
	server   *Server
	from     binlog.Position
	serverID uint32
	verbatim bool
	probing  bool // it only checks how another dump ended

	link      *link
	events    *wire.EventReader
	resuming  bool  // the opening of a later link is still to come; the reader has had one
	earlyEnds int   // in a row, at one position
	err       error // with which it has ended

	at     binlog.Position
	next   uint64 // the offset of the next event
	format *binlog.Format
	last   binlog.Type     // of the last event of a file
	abrupt binlog.Position // where the file before ended with no Rotate or Stop, until that is checked
}

// Dump makes the Server a Log. One with server id 0 queues for one of limits.dumps. When it has
// to give that up to others, it queues again and goes on where it was, unknown to its reader.
func (s *Server) Dump(ctx context.Context, from binlog.Position, serverID uint32) (Dump, error) {
	return started(&serverDump{ctx: ctx, server: s, serverID: serverID}, from)
}

// DumpVerbatim is Dump, but MariaDB sends its own kinds of events as they are in its files, and no stand-ins.
func (s *Server) DumpVerbatim(ctx context.Context, from binlog.Position, serverID uint32) (Dump, error) {
	return started(&serverDump{ctx: ctx, server: s, serverID: serverID, verbatim: true}, from)
}

func started(d *serverDump, from binlog.Position) (Dump, error) {
	if err := d.start(from); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *serverDump) start(from binlog.Position) error {
	if from.Offset > math.MaxUint32 {
		return stop.At(from, stop.Past4GiB, "no dump can start past 4 GiB: start from the next file")
	}
	d.from, d.at, d.next = from, from, from.Offset
	return d.reconnect()
}

func (d *serverDump) reconnect() error {
	if d.link != nil {
		d.link.close()
	}
	link, err := d.connect()
	if err != nil {
		return err
	}
	d.link, d.events, d.resuming = link, wire.NewEventReader(link, d.server.maxEvent), d.format != nil
	return nil
}

func (d *serverDump) At() binlog.Position            { return d.at }
func (d *serverDump) Format() *binlog.Format         { return d.format }
func (d *serverDump) Arrived() (binlog.Event, error) { return d.read(false) }
func (d *serverDump) Next() (binlog.Event, error)    { return d.read(true) }
func (d *serverDump) Close()                         { d.link.close() }

func (d *serverDump) waits() bool { return d.serverID != 0 }

// position is where the next event starts.
func (d *serverDump) position() binlog.Position {
	return binlog.Position{File: d.at.File, Offset: d.next}
}

// read gives nil if it may not wait and no event has arrived.
func (d *serverDump) read(wait bool) (binlog.Event, error) {
	for d.err == nil {
		e := d.events.Buffered()
		if e == nil && !wait {
			return nil, nil
		}
		if e == nil {
			e, d.err = d.await()
		}
		if e == nil {
			continue
		}
		if d.follows(e) {
			d.at.Offset, d.last = d.next, e.Type()
			d.next += uint64(len(e))
			return e, nil
		}
		var deliver bool
		deliver, d.err = d.unusual(e)
		if deliver && d.err == nil {
			return e, nil
		}
	}
	d.link.close() // others need not wait for its reader to do so
	return nil, d.err
}

// await gives no event and no error if the dump has moved to a new link.
func (d *serverDump) await() (binlog.Event, error) {
	if d.link.sliceIsOver() {
		return nil, d.reconnect()
	}
	e, err := d.events.Next()
	if err != nil {
		return nil, d.overcome(err)
	}
	return e, nil
}

// follows reports whether an event is simply the next in its file.
func (d *serverDump) follows(e binlog.Event) bool {
	t := e.Type()
	return e.LogPos() == uint32(d.next)+uint32(len(e)) && t != binlog.FormatEvent && t != binlog.HeartbeatEvent && d.format != nil
}

// unusual deals with any other event.
func (d *serverDump) unusual(e binlog.Event) (deliver bool, err error) {
	const startEncryption = 164 // MariaDB repeats it after the Format_description
	switch t := e.Type(); {
	case t == binlog.HeartbeatEvent, t == binlog.HeartbeatV2Event:
		return false, nil
	case t == binlog.RotateEvent && e.LogPos() == 0 && e.Timestamp() == 0:
		return false, d.openFile(e)
	case t == binlog.FormatEvent && d.resuming:
		d.resuming = false
		return false, d.checkSameFile(e)
	case t == binlog.FormatEvent && (e.LogPos() == 0 || e.LogPos() == uint32(d.next)+uint32(len(e))):
		return true, d.takeFormat(e)
	case e.LogPos() == 0 && (e.Flags()&binlog.FlagArtificial != 0 || t == startEncryption):
		return false, nil
	}
	return false, d.diagnose(d.corrupt(fmt.Errorf("the event here is %d bytes long but says that it ends at %d", len(e), e.LogPos())))
}

// openFile takes the artificial Rotate that names each file.
func (d *serverDump) openFile(rotate binlog.Event) error {
	if d.resuming {
		return nil
	}
	// Whether it has a checksum varies with the server and the file before.
	to, err := binlog.ParseRotate(rotate, rotate.ChecksumOK())
	if err != nil {
		return d.corrupt(err)
	}
	if d.format != nil && d.last != binlog.RotateEvent && d.last != binlog.StopEvent {
		d.abrupt = d.position()
	}
	d.at, d.next, d.format, d.last = to, to.Offset, nil, 0
	return nil
}

func (d *serverDump) takeFormat(e binlog.Event) error {
	format, err := binlog.ParseFormat(e)
	if err != nil {
		return d.corrupt(err)
	}
	d.at.Offset, d.format = d.next, format
	if e.LogPos() != 0 {
		d.next += uint64(len(e))
	}
	end := d.abrupt
	if end.File == "" {
		return nil
	}
	d.abrupt = binlog.Position{}
	return d.checkEnding(end)
}

// checkSameFile compares the Format_description of a later link with the one that the reader has had.
func (d *serverDump) checkSameFile(e binlog.Event) error {
	if known := d.format.Event; e.Timestamp() != known.Timestamp() || e.ServerID() != known.ServerID() {
		return stop.At(d.position(), stop.OtherHistory, "the primary's file of this name was replaced while it was being read")
	}
	return nil
}

func (d *serverDump) corrupt(err error) error {
	return stop.At(d.position(), stop.CorruptLog, fmt.Sprintf("no event starts here, or the binlog is corrupt: %v", err))
}
