package fix

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream"
	"binlogmend/internal/stream/logfile"
	"binlogmend/internal/terminal"
)

// output is the binlog being written. Each event gets the log_pos of its own end.
type output struct {
	buffered
	name   string
	label  string // the name, safe for a table of text
	offset uint64
	format *binlog.Format // nil until a Format_description has been written
	relay  bool           // its input is a relay log, whose own events are not copied
	closed uint64         // statements given an end flag, in all files
	window []byte         // on a spilled transaction
}

func (o *output) open(s *stage, input logfile.File) error {
	if err := o.create(s, input.Name); err != nil {
		return err
	}
	o.name, o.label = input.Name, terminal.Escape(input.Name)
	o.format, o.relay = nil, true
	o.buf, o.offset = append(o.buf, binlog.Magic...), binlog.FirstOffset
	return nil
}

// close ends a relay log's copy with a Stop, so that nobody takes it for one that was cut short.
func (o *output) close() error {
	if o.relay && o.format != nil {
		h := binlog.Header{Timestamp: o.format.Event.Timestamp(), Type: binlog.StopEvent, ServerID: o.format.Event.ServerID()}
		o.events(binlog.NewEvent(h, nil, o.format.Checksum), false)
	}
	return o.buffered.close()
}

// describe writes a Format_description that the input does not bring, unless the last one will do.
func (o *output) describe(format *binlog.Format) {
	last := o.format
	o.format = format
	if last != nil && last.Version == format.Version && last.Checksum == format.Checksum {
		return
	}
	e := format.Repeat(format.Event.Timestamp())
	e.SetFlags(e.Flags() &^ (binlog.FlagArtificial | binlog.FlagRelayLog))
	o.events(e, false)
}

// rollBack ends a transaction that a crash cut short, which the next BEGIN would
// otherwise commit. In a binlog, the next file's Format_description does that.
func (o *output) rollBack(u *stream.Unit) {
	const emptyQuery = 13 + 1 // no status, and no database
	body := append(make([]byte, emptyQuery), "ROLLBACK"...)
	h := binlog.Header{Timestamp: u.Timestamp, Type: binlog.QueryEvent, ServerID: u.ServerID}
	o.events(binlog.NewEvent(h, body, o.format.Checksum), false)
}

// copy writes the events of one unit.
func (o *output) copy(events stream.Events) error {
	if events.Spilled == nil {
		o.events(events.Bytes, false)
		return nil
	}
	if o.window == nil {
		o.window = make([]byte, bufferSize)
	}
	for at, size := int64(0), events.Spilled.Size(); at < size && o.err == nil; {
		window := o.window[:min(bufferSize, size-at)]
		_, err := io.ReadFull(io.NewSectionReader(events.Spilled, at, size-at), window)
		n := 0
		if err == nil {
			n = o.events(window, at+int64(len(window)) < size)
			if n == 0 {
				n, err = binlog.Event(window).Size(), o.largeEvent(window, io.NewSectionReader(events.Spilled, at, size-at))
			}
		}
		at += int64(n)
		if err != nil {
			return fmt.Errorf("read a spilled transaction: %w", err)
		}
	}
	return nil
}

// events writes events, and gives their size. If the unit has more, it stops
// before the first whose successor's header is not in data.
func (o *output) events(data []byte, more bool) int {
	o.room(len(data))
	start, n := len(o.buf), 0
	o.buf = append(o.buf, data...)
	for n < len(data) {
		e, next := binlog.Event(data[n:]), binlog.XidEvent
		size := e.Size()
		if size+binlog.HeaderSize <= len(e) {
			next = e[size:].Type()
		} else if more {
			break
		}
		o.offset += uint64(size)
		closes := endsStatement[next] && lacksEnd(e[:size])
		if closes || e.LogPos() != uint32(o.offset) {
			e = o.buf[start+n:][:size]
			o.mend(e, closes)
			if o.format.Checksum {
				e.Seal()
			}
		}
		n += size
	}
	o.buf = o.buf[:start+n]
	return n
}

// largeEvent writes the event at the start of from, of which window holds the first bytes.
func (o *output) largeEvent(window []byte, from *io.SectionReader) error {
	head := binlog.Event(window[:binlog.TableHeadSize])
	size, next := int64(head.Size()), binlog.XidEvent
	if size < from.Size() {
		var header [binlog.HeaderSize]byte
		if n, err := from.ReadAt(header[:], size); n < len(header) {
			return err
		}
		next = binlog.Event(header[:]).Type()
	}
	o.offset += uint64(size)
	o.mend(head, endsStatement[next] && lacksEnd(head))
	if o.format.Checksum {
		size -= binlog.ChecksumSize
	}
	sum := crc32.NewIEEE()
	to := io.MultiWriter(&o.buffered, sum)
	_, _ = to.Write(head) // o.err has the failure
	_, err := io.CopyBuffer(to, io.NewSectionReader(from, binlog.TableHeadSize, size-binlog.TableHeadSize), window)
	if o.format.Checksum {
		o.buf = binary.LittleEndian.AppendUint32(o.buf, sum.Sum32())
	}
	return err
}

// endsStatement holds the events that expire the maps, and those that come with one.
var endsStatement = [256]bool{
	binlog.QueryEvent: true, binlog.CompressedQueryEvent: true, binlog.XidEvent: true, binlog.XAPrepareEvent: true,
	binlog.IntvarEvent: true, binlog.RandEvent: true, binlog.UserVarEvent: true,
}

func lacksEnd(e binlog.Event) bool {
	return len(e) >= binlog.TableHeadSize && !e.EndsStatement() && e.Role(false) == binlog.RoleRows
}

// mend gives the head of the event that ends at o.offset its log_pos.
//
// It also supplies a missing end-of-statement flag. mysqlbinlog holds rows back
// until it sees one, so it would print them after a later SAVEPOINT, ROLLBACK TO
// or COMMIT, or never.
func (o *output) mend(e binlog.Event, closes bool) {
	const flags, endOfStatement = binlog.HeaderSize + 6, 1
	e.SetLogPos(uint32(o.offset))
	if closes {
		e[flags] |= endOfStatement
		o.closed++
	}
}
