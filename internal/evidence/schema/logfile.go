package schema

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/internal/stop"
)

// identity tells a file from one of the same name on another server, or from before a RESET MASTER.
type identity struct {
	name                string
	serverID, timestamp uint32
}

func identityOf(name string, f *binlog.Format) identity {
	return identity{name, f.Event.ServerID(), f.Event.Timestamp()}
}

// logFile is one of the primary's binlog files.
type logFile struct {
	identity
	size atomic.Int64  // of its DDL
	turn chan contents // holds what is known, unless someone is adding to it
}

// contents is what a file holds before an offset.
type contents struct {
	name        string
	end         uint64
	next        string // the file after it; set once it has been read to its end
	restart     bool   // its server had just started, so no transaction began before it
	firstLogged uint32 // when its first Query was logged, so that all in the files before had been; 0 if it has none
	ddl         []*ddl
}

// wholeFile is an offset beyond any.
const wholeFile = 1<<64 - 1

const maxFileSize = 16 << 20 // of one file's DDL

func newLogFile(id identity) *logFile {
	f := &logFile{identity: id, turn: make(chan contents, 1)}
	f.turn <- contents{name: id.name, end: binlog.FirstOffset}
	return f
}

// upTo gives the file's contents at least as far as an offset. The caller has seen no DDL from quietFrom to there.
func (f *logFile) upTo(ctx context.Context, log primary.Log, quietFrom, offset uint64) (c contents, err error) {
	select {
	case c = <-f.turn:
		defer func() { f.turn <- c }()
	case <-ctx.Done():
		return contents{}, ctx.Err()
	}
	switch {
	case c.next != "" || c.end >= offset:
	case c.end >= quietFrom && c.firstLogged != 0:
		c.end = offset
	default:
		if err = f.search(ctx, log, &c); err == nil && c.next == "" && c.end < offset {
			err = fmt.Errorf("the primary's binlog ends early, at %s:%d", f.name, c.end)
		}
	}
	return c, err
}

// search reads on to the end of the file, or of the binlog. What it has read counts even if it fails.
func (f *logFile) search(ctx context.Context, log primary.Log, c *contents) error {
	dump, err := openDump(ctx, log, binlog.Position{File: f.name, Offset: c.end})
	if err != nil {
		return err
	}
	defer dump.Close()
	if identityOf(f.name, dump.Format()) != f.identity {
		return fmt.Errorf("the primary's %s has been replaced", f.name)
	}
	if c.end == binlog.FirstOffset {
		const created = binlog.HeaderSize + 2 + 50
		field := binlog.NewCursor(dump.Format().Event[created:])
		c.restart, c.end = field.Uint(4) != 0, c.end+uint64(len(dump.Format().Event))
	}
	for f.size.Load() <= maxFileSize {
		e, err := dump.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return dumpError(f.name, err)
		case dump.At().File != f.name:
			c.next = dump.At().File
			return nil
		case e.Type() == binlog.QueryEvent, e.Type() == binlog.CompressedQueryEvent:
			f.noteQuery(c, dump, e)
		}
		c.end = dump.At().Offset + uint64(len(e))
	}
	return unavailablef("%s holds too much DDL to follow", f.name)
}

func (f *logFile) noteQuery(c *contents, dump primary.Dump, e binlog.Event) {
	if c.firstLogged == 0 {
		q, _ := binlog.ParseQuery(e, dump.Format().Checksum) // parseDDL deals with one that is malformed
		c.firstLogged = e.Timestamp() + q.Seconds
	}
	if d := parseDDL(dump.At(), e, dump.Format().Checksum); d != nil {
		c.ddl = append(c.ddl, d)
		f.size.Add(int64(d.size))
	}
}

// openDump starts a dump that ends with the binlog, and reads its Format_description.
func openDump(ctx context.Context, log primary.Log, from binlog.Position) (primary.Dump, error) {
	dump, err := log.Dump(ctx, from, 0)
	if stop.Is(err) {
		return nil, dumpError(from.File, err)
	} else if err != nil {
		return nil, err
	}
	if _, err = dump.Next(); err == nil && dump.Format() == nil {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		dump.Close()
		return nil, dumpError(from.File, err)
	}
	return dump, nil
}

// dumpError tells a dump that cannot succeed from one that was cut.
func dumpError(file string, err error) error {
	switch code := wire.Code(err); {
	case code == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR, code == mysql.ER_ACCESS_DENIED_ERROR:
		return unavailable("the account cannot search the binlog for DDL: GRANT REPLICATION SLAVE ON *.* to it")
	case stop.Is(err):
		return unavailablef("the primary cannot show its %s, to be searched for DDL (%v)", file, err)
	}
	return err
}

// fileBefore names the file before one, unless that is the first.
func fileBefore(name string) (string, bool) {
	digits := name[strings.LastIndexByte(name, '.')+1:]
	number, err := strconv.ParseUint(digits, 10, 63)
	if err != nil || number <= 1 {
		return "", false
	}
	return fmt.Sprintf("%s%06d", strings.TrimSuffix(name, digits), number-1), true
}
