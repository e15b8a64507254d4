package main

import (
	"bufio"
	"encoding/binary"
	"io"
	"slices"

	"binlogmend/internal/mysql/binlog"
)

// packet is a frame (3 bytes of length, 1 of sequence) and its payload. In a dump, that is a 0 and an event.
type packet []byte

const eventOffset = 5

func readPacket(in *bufio.Reader) (packet, error) {
	frame, err := in.Peek(4)
	if err != nil {
		return nil, err
	}
	p := make(packet, 4+binary.LittleEndian.Uint32(frame)&(1<<24-1))
	_, err = io.ReadFull(in, p)
	return p, err
}

// tableEvent is the Table_map or Rows event in p, or nil.
func (p packet) tableEvent() binlog.Event {
	if len(p) < eventOffset+binlog.TableHeadSize || p[eventOffset-1] != 0 {
		return nil
	}
	e := binlog.Event(p[eventOffset:])
	if e.Check() != nil || e.Role(false) != binlog.RoleTableMap && e.Role(false) != binlog.RoleRows {
		return nil
	}
	return e
}

// resized states the packet's present length in its frame and its event.
func (p packet) resized() packet {
	binary.LittleEndian.PutUint32(p, uint32(p[3])<<24|uint32(len(p)-4))
	binlog.Event(p[eventOffset:]).SetSize(len(p) - eventOffset)
	return p
}

// carryWithBug gives a sound primary the bug. It logs the altered tables under
// id 0, and where an event of notes is followed by one of sums, it moves a row:
//
//	[note] [sum sum]  becomes  [note sum] [sum]
//
// So one event holds rows of two tables, and every other position stays true.
func carryWithBug(client io.Writer, server io.Reader) (int64, error) {
	in, out := bufio.NewReaderSize(server, 64<<10), bufio.NewWriterSize(client, 64<<10)
	names := map[uint64]string{}
	var notes packet // held until the next is known
	for {
		p, err := readPacket(in)
		if err != nil {
			return 0, out.Flush()
		}
		table := zeroID(p.tableEvent(), names)
		if notes != nil && table == "sums" {
			notes, p = moveRow(notes, p)
		}
		_, _ = out.Write(notes) // Flush repeats the error
		notes = nil
		if table == "notes" && !p.tableEvent().EndsStatement() {
			notes, p = p, nil
		}
		if _, err = out.Write(p); err == nil && in.Buffered() == 0 {
			err = out.Flush()
		}
		if err != nil {
			return 0, err
		}
	}
}

// zeroID damages an event of an altered table. It gives the table of a Rows event.
func zeroID(e binlog.Event, names map[uint64]string) (table string) {
	if e == nil {
		return ""
	}
	id := e.TableID()
	if e.Type() != binlog.TableMapEvent {
		table = names[id]
	} else if m, err := binlog.ParseTableMap(e, false); err == nil {
		names[id] = m.Table.Name
	}
	if slices.Contains(alteredTables, names[id]) {
		e.SetTableID(0)
	}
	return table
}

func moveRow(notes, sums packet) (packet, packet) {
	const sumImage = 1 + 4 + 8 // null bitmap, INT, BIGINT
	first, second := notes.tableEvent(), sums.tableEvent()
	var rows binlog.Rows
	if first.Type() != second.Type() || rows.Parse(second, false) != nil {
		return notes, sums
	}
	size := sumImage
	if rows.Change == binlog.Update {
		size *= 2
	}
	if len(rows.Data) <= size {
		return notes, sums
	}
	first.SetLogPos(first.LogPos() + uint32(size))
	notes = append(notes, rows.Data[:size]...)
	start := eventOffset + rows.DataOffset
	return notes.resized(), slices.Delete(sums, start, start+size).resized()
}
