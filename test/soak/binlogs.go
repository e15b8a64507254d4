package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// logged is an event in a file.
type logged struct {
	binlog.Event
	offset uint64
	table  string // of a Rows event
}

// logFile is one of the primary's binlogs, as it is on disk.
type logFile struct {
	path   string
	events []logged
	whole  uint64 // the end of the last whole transaction
	size   uint64
	torn   bool // it ends inside an event
}

func binlogPaths(primary *testbed.Server) []string {
	paths, _ := filepath.Glob(filepath.Join(primary.DataDir, "mysql-bin.[0-9]*")) // the pattern is well formed
	return paths
}

func readLogFile(path string) (*logFile, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	f := &logFile{path: path, size: uint64(len(data))}
	names, open := map[uint64]string{}, false
	for offset := uint64(binlog.FirstOffset); offset < f.size; {
		e := binlog.Event(data[offset:])
		f.torn = len(e) < binlog.HeaderSize || len(e) < e.Size()
		if f.torn {
			break
		}
		event := logged{Event: e[:e.Size()], offset: offset}
		switch role := event.Role(false); {
		case role == binlog.RoleTableMap:
			m, err := binlog.ParseTableMap(event.Event, false)
			if err != nil {
				return nil, fmt.Errorf("%s:%d: %w", path, offset, err)
			}
			names[m.ID], open = m.Table.Name, true
		case role == binlog.RoleRows:
			event.table = names[e.TableID()]
		case role == binlog.RoleBegin, e.Type() == binlog.MariaDBGTIDEvent:
			open = true
		case role == binlog.RoleEnd, role == binlog.RoleQuery:
			open = false
		}
		f.events = append(f.events, event)
		offset += uint64(e.Size())
		if !open {
			f.whole = offset
		}
	}
	return f, nil
}

func (f *logFile) position(offset uint64) binlog.Position {
	return binlog.Position{File: filepath.Base(f.path), Offset: offset}
}

func (f *logFile) writeAt(data []byte, offset uint64) error {
	file, err := os.OpenFile(f.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if _, err := file.WriteAt(data, int64(offset)); err != nil {
		_ = file.Close()
		return err
	}
	return file.Close()
}

// unfinished is what a crash leaves of a transaction that was being logged at
// an offset: a merged statement, and no commit. No replica may keep its rows.
func unfinished(serverID uint32, offset uint64) []byte {
	const key = 1 << 30 // beyond those of the load
	notes, sums := forge.NewTable(0, "notes", forge.Key, forge.Varchar), forge.NewTable(0, "sums", forge.Key, forge.BigInt)
	l := forge.NewLog(false)
	l.ServerID, l.Timestamp = serverID, uint32(time.Now().Unix())
	l.Take()
	l.Begin()
	l.Statement([]*forge.Table{notes, sums},
		notes.Insert(forge.Int32(key), forge.Text("never committed")), sums.Insert(forge.Int32(key), forge.Int64(200)))
	events := l.Take()
	for rest := binlog.Event(events); len(rest) > 0; rest = rest[rest.Size():] {
		offset += uint64(rest.Size())
		rest.SetLogPos(uint32(offset))
	}
	return events
}

const backupPrefix = "backup-"

func backupOf(path string) string {
	return filepath.Join(filepath.Dir(path), backupPrefix+filepath.Base(path))
}
