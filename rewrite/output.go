package rewrite

import (
	"encoding/binary"
	"hash/crc32"
	"io"

	"binlogmend/internal/mysql/binlog"
)

// output makes the repaired events, and writes them in chunks.
type output struct {
	w        io.Writer
	buf      []byte
	checksum bool
}

func (o *output) reset(w io.Writer, checksum bool) { o.w, o.buf, o.checksum = w, o.buf[:0], checksum }

func (o *output) flush() error {
	_, err := o.w.Write(o.buf)
	o.buf = o.buf[:0]
	return err
}

// copy writes bytes as they are.
func (o *output) copy(p []byte) error {
	if len(o.buf)+len(p) > chunkSize {
		return o.copyLarge(p)
	}
	o.buf = append(o.buf, p...)
	return nil
}

func (o *output) copyLarge(p []byte) error {
	if err := o.flush(); err != nil {
		return err
	}
	_, err := o.w.Write(p)
	return err
}

// maps writes a run of Table_maps under their ids, and reports whether any has changed.
func (o *output) maps(run []byte, ids []uint64) (changed bool, err error) {
	if len(o.buf) >= chunkSize {
		err = o.flush()
	}
	rest := o.add(run)
	for _, id := range ids {
		e := rest[:rest.Size()]
		rest = rest[len(e):]
		if e.TableID() != id {
			o.setID(e, id)
			changed = true
		}
	}
	return changed, err
}

// renumbered writes a Rows event under another id.
func (o *output) renumbered(e binlog.Event, id uint64) error {
	if len(o.buf)+len(e) > chunkSize {
		return o.piece(e[:binlog.TableHeadSize], id, e.Body(o.checksum)[binlog.TableHeadSize-binlog.HeaderSize:], true)
	}
	o.setID(o.add(e), id)
	return nil
}

// add gives the copy that it has made, which may be changed until the next write.
func (o *output) add(p []byte) binlog.Event {
	start := len(o.buf)
	o.buf = append(o.buf, p...)
	return o.buf[start:]
}

func (o *output) setID(e binlog.Event, id uint64) {
	e.SetTableID(id)
	if o.checksum {
		e.Seal()
	}
}

// piece writes an event made of another's head and some of its rows. The last
// piece keeps the original's flags and log_pos. The others do not end the
// statement, and carry the original's start, so that no position lies ahead of
// what a replica has applied. This is part of the detour's stored format.
func (o *output) piece(head binlog.Event, id uint64, rows []byte, last bool) error {
	e := o.add(head)
	e.SetTableID(id)
	if !last {
		e.ClearEndOfStatement()
		e.SetLogPos(head.LogPos() - uint32(head.Size()))
	}
	if !o.checksum {
		e.SetSize(len(head) + len(rows))
		return o.copy(rows)
	}
	e.SetSize(len(head) + len(rows) + binlog.ChecksumSize)
	sum := crc32.Update(crc32.ChecksumIEEE(e), crc32.IEEETable, rows)
	err := o.copy(rows)
	o.buf = binary.LittleEndian.AppendUint32(o.buf, sum)
	return err
}
