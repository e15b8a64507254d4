// Package forge makes binlogs in the format of MySQL 5.1, sound or damaged, for tests and benchmarks.
package forge

import (
	"encoding/binary"

	"binlogmend/internal/mysql/binlog"
)

// Log is a binlog file being written.
type Log struct {
	Bytes     []byte // since the last Take
	ServerID  uint32
	Timestamp uint32
	Thread    uint32

	checksum bool
	taken    uint64
	xid      uint64
}

// postHeaderSizes are those of MySQL 5.1.
var postHeaderSizes = []byte{56, 13, 0, 8, 0, 18, 0, 4, 4, 4, 4, 18, 0, 0, 83, 0, 4, 26, 8, 0, 0, 0, 8, 8, 8, 2}

// NewLog starts a file. With checksums it poses as one of MySQL 5.6.
func NewLog(checksum bool) *Log {
	l := &Log{Bytes: []byte(binlog.Magic), ServerID: 1, Timestamp: 1285000000, Thread: 7, checksum: checksum}
	body := make([]byte, 2+50+4)
	body[0] = 4
	copy(body[2:], "5.1.45-log")
	body = append(append(body, binlog.HeaderSize), postHeaderSizes...)
	if checksum {
		copy(body[2:], "5.6.10-log")
		body = append(body, 1)
	}
	l.Event(binlog.FormatEvent, body)
	return l
}

// Offset is where the next event will start.
func (l *Log) Offset() uint64 { return l.taken + uint64(len(l.Bytes)) }

// Take gives the bytes since the last Take, so that a long file need not fit in memory.
func (l *Log) Take() []byte {
	taken := l.Bytes
	l.taken, l.Bytes = l.Offset(), nil
	return taken
}

// Event appends any event.
func (l *Log) Event(t binlog.Type, body []byte) {
	end := l.Offset() + binlog.HeaderSize + uint64(len(body))
	if l.checksum {
		end += binlog.ChecksumSize
	}
	header := binlog.Header{Timestamp: l.Timestamp, Type: t, ServerID: l.ServerID, LogPos: uint32(end)}
	l.Bytes = append(l.Bytes, binlog.NewEvent(header, body, l.checksum)...)
}

// Query appends a statement logged as text.
func (l *Log) Query(database, text string) {
	body := binary.LittleEndian.AppendUint32(nil, l.Thread)
	body = append(body, 0, 0, 0, 0, byte(len(database)), 0, 0, 0, 0)
	l.Event(binlog.QueryEvent, append(body, database+"\x00"+text...))
}

// Begin opens a transaction.
func (l *Log) Begin() { l.Query("", "BEGIN") }

// Commit ends one.
func (l *Log) Commit() {
	l.xid++
	l.Event(binlog.XidEvent, binary.LittleEndian.AppendUint64(nil, l.xid))
}

// Rotate ends the file.
func (l *Log) Rotate(next string) {
	l.Event(binlog.RotateEvent, append(binary.LittleEndian.AppendUint64(nil, binlog.FirstOffset), next...))
}

// Map appends a Table_map.
func (l *Log) Map(t *Table) {
	body := tableHead(t.ID, false)
	for _, name := range []string{t.Name.Database, t.Name.Name} {
		body = append(append(body, byte(len(name))), name+"\x00"...)
	}
	body = appendCount(body, len(t.Columns))
	var metadata []byte
	nullable := make([]byte, (len(t.Columns)+7)/8)
	for i, c := range t.Columns {
		body, metadata = append(body, byte(c.Type)), append(metadata, c.Meta...)
		if c.Nullable {
			nullable[i/8] |= 1 << (i % 8)
		}
	}
	body = append(appendCount(body, len(metadata)), metadata...)
	l.Event(binlog.TableMapEvent, append(body, nullable...))
}

// Rows appends a Rows event.
func (l *Log) Rows(id uint64, change binlog.Change, width int, rows []byte, endsStatement bool) {
	body := appendCount(tableHead(id, endsStatement), width)
	for range (width + 7) / 8 {
		body = append(body, 0xff)
		if change == binlog.Update {
			body = append(body, 0xff)
		}
	}
	l.Event(binlog.WriteRowsEvent+binlog.Type(change-binlog.Insert), append(body, rows...))
}

// Row is one row as it is logged: one image, or two for an update.
type Row struct {
	Table  *Table
	Change binlog.Change
	Bytes  []byte
}

// Statement appends maps and rows as the server does: a row joins the pending
// event if id, width and change agree and the event stays within 1 KB. So
// tables that share an id are damaged just as the bug damages them.
func (l *Log) Statement(mapped []*Table, rows ...Row) {
	for _, t := range mapped {
		l.Map(t)
	}
	var pending []byte
	for i, row := range rows {
		pending = append(pending, row.Bytes...)
		last := i == len(rows)-1
		if last || !row.joins(rows[i+1]) || len(pending)+len(rows[i+1].Bytes) > 1024 {
			l.Rows(row.Table.ID, row.Change, len(row.Table.Columns), pending, last)
			pending = pending[:0]
		}
	}
}

// Transaction appends one Statement between BEGIN and its commit.
func (l *Log) Transaction(mapped []*Table, rows ...Row) {
	l.Begin()
	l.Statement(mapped, rows...)
	l.Commit()
}

func (r Row) joins(next Row) bool {
	return r.Table.ID == next.Table.ID && r.Change == next.Change && len(r.Table.Columns) == len(next.Table.Columns)
}

func tableHead(id uint64, endsStatement bool) []byte {
	if endsStatement {
		id |= 1 << 48
	}
	return binary.LittleEndian.AppendUint64(nil, id)
}

func appendCount(to []byte, n int) []byte {
	if n < 251 {
		return append(to, byte(n))
	}
	return append(to, 0xfc, byte(n), byte(n>>8))
}
