package schema

import (
	"bytes"
	"context"
	"errors"
	"io"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
	"binlogmend/internal/stop"
)

// primaryFile gives the primary's file that holds a statement. Of each file that
// is not trusted, the first open statement is compared with what the primary has there.
func (w *Evidence) primaryFile(ctx context.Context, s *reading.Statement) (identity, error) {
	if w.trusted {
		return w.file, nil
	}
	if w.compared != s.Transaction.File {
		own, err := w.compare(ctx, s)
		if err != nil && !isUnavailable(err) {
			return identity{}, err
		}
		w.compared, w.own, w.mismatch = s.Transaction.File, own, err
	}
	return w.own, w.mismatch
}

func (w *Evidence) compare(ctx context.Context, s *reading.Statement) (identity, error) {
	name := s.Transaction.File
	defer stop.Waiting(ctx, stop.ForSchema, "comparing "+name+" with the primary's")()
	dump, err := openDump(ctx, w.catalog.log, s.Transaction)
	if err != nil {
		return identity{}, err
	}
	defer dump.Close()
	own := identityOf(name, dump.Format())
	// A Format_description that a proxy repeats has no timestamp.
	if own.serverID != w.file.serverID || own.timestamp != w.file.timestamp && w.file.timestamp != 0 {
		return identity{}, anotherFile(name)
	}
	same, err := holds(dump, s)
	if err != nil && !errors.Is(err, io.EOF) {
		return identity{}, dumpError(name, err)
	}
	if !same {
		return identity{}, anotherFile(name)
	}
	return own, nil
}

// holds reports whether a dump has a statement's maps in their place, and then its first rows.
func holds(dump primary.Dump, s *reading.Statement) (bool, error) {
	e, err := dump.Next()
	for err == nil && dump.At().File == s.Transaction.File && dump.At().Offset < s.Start {
		e, err = dump.Next()
	}
	if err != nil || dump.At() != (binlog.Position{File: s.Transaction.File, Offset: s.Start}) {
		return false, err
	}
	if e.Type() != binlog.TableMapEvent || e.Timestamp() != s.Timestamp {
		return false, nil
	}
	for want := s.Events[0].Rows.Data; len(want) > 0; {
		e, err := dump.Next()
		if err != nil {
			return false, err
		}
		if e.Type() == binlog.TableMapEvent {
			continue
		}
		var rows binlog.Rows
		if rows.Parse(e, dump.Format().Checksum) != nil || !bytes.HasPrefix(want, rows.Data) {
			return false, nil
		}
		want = want[len(rows.Data):]
	}
	return true, nil
}
