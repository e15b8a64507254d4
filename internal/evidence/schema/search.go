package schema

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/internal/stop"
)

const errTooMuchDDL = unavailable("the binlog holds too much DDL to follow")

// learn searches what is not known yet of the binlog between two positions.
func (q *inquiry) learn(ctx context.Context, from, to binlog.Position) error {
	for {
		start, end, found := q.history.unread(from, to)
		if !found {
			return nil
		}
		if err := q.searchInTurn(ctx, start, end); err != nil {
			return err
		}
		from = start
	}
}

// searchInTurn leaves a span to the caller's next look if another reader has searched a part of it meanwhile.
func (q *inquiry) searchInTurn(ctx context.Context, start binlog.Position, end uint64) error {
	if err := q.reader.gone[start.File]; err != nil {
		return err
	}
	defer stop.Waiting(ctx, stop.ForSchema, "searching "+start.File+" for DDL")()
	if searching := q.history.file(start.File).searching; searching != nil {
		if err := searching.take(ctx); err != nil {
			return err
		}
		defer searching.release()
	}
	if known, _ := q.history.around(start); known.to > start.Offset {
		return nil
	}
	if start.Offset > math.MaxUint32 { // no dump starts there
		start.Offset = binlog.FirstOffset
	}
	err := q.search(ctx, start, end)
	if isUnavailable(err) {
		q.reader.gone[start.File] = err
	}
	return err
}

// search reads a file from a position to an offset, or to its end. What it has read counts even if it fails.
func (q *inquiry) search(ctx context.Context, start binlog.Position, end uint64) error {
	dump, err := q.openFile(ctx, start)
	if err != nil {
		return err
	}
	defer dump.Close()
	h, read := q.history, span{from: start.Offset, to: start.Offset}
	defer func() { h.noteRead(start.File, read) }()
	if start.Offset == binlog.FirstOffset {
		read.to += uint64(len(dump.Format().Event))
	}
	for read.to < end {
		e, err := dump.Next()
		switch {
		case errors.Is(err, io.EOF):
			return q.endsEarly(binlog.Position{File: start.File, Offset: read.to})
		case err != nil:
			return dumpError(start.File, err)
		case dump.At().File != start.File:
			return q.crossInto(dump, start.File, read)
		case e.Type() == binlog.QueryEvent, e.Type() == binlog.CompressedQueryEvent:
			read.noteQuery(e, dump.Format().Checksum)
			if d := parseDDL(dump.At(), e, dump.Format().Checksum); d != nil {
				if h.full() {
					return errTooMuchDDL
				}
				h.noteDDL(d)
			}
		}
		read.to = dump.At().Offset + uint64(len(e))
	}
	return nil
}

// noteQuery takes the time from a span's first Query.
func (s *span) noteQuery(e binlog.Event, checksum bool) {
	if s.loggedBy != 0 {
		return
	}
	if q, err := binlog.ParseQuery(e, checksum); err == nil {
		s.loggedBy = loggedAt(e, q)
	}
}

// crossInto links a file that a dump has read to its end with the one that the dump has come to.
func (q *inquiry) crossInto(dump primary.Dump, left string, read span) error {
	if err := q.admit(dump); err != nil {
		return err
	}
	q.history.noteEnd(left, read, dump.At().File)
	return nil
}

// endsEarly deals with a snapshot past the binlog's end. Either the log is a copy that lags, or the binlog has been reset.
func (q *inquiry) endsEarly(end binlog.Position) error {
	q.history.dropSnapshotsPast(end)
	return fmt.Errorf("the binlog ends early, at %s", end)
}

// openFile opens a dump of a file that is a part of the statement's history.
func (q *inquiry) openFile(ctx context.Context, from binlog.Position) (primary.Dump, error) {
	dump, err := openDump(ctx, q.catalog.log, from)
	if err != nil {
		return nil, err
	}
	if err := q.admit(dump); err != nil {
		dump.Close()
		return nil, err
	}
	return dump, nil
}

// admit takes in the file whose Format_description a dump has just read.
func (q *inquiry) admit(dump primary.Dump) error {
	id := identityOf(dump.At().File, dump.Format())
	if q.history.admit(id) {
		q.history.noteStart(id.name, dump.Format())
		return nil
	}
	q.catalog.historyWith(id)
	if !q.at.SameSeries(dump.At()) {
		return unavailablef("the primary's binlog has another name now, %s", id.name)
	}
	return anotherFile(id.name)
}

func anotherFile(name string) error {
	return unavailablef("the primary's %s is another file of that name", name)
}

// openDump starts a dump that ends with the binlog, and reads its Format_description.
func openDump(ctx context.Context, log primary.Log, from binlog.Position) (primary.Dump, error) {
	dump, err := log.Dump(ctx, from, 0)
	if stop.Is(err) {
		return nil, dumpError(from.File, err)
	} else if err != nil {
		return nil, err
	}
	_, err = dump.Next()
	if err == nil && dump.Format() == nil {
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
	code := wire.Code(err)
	if code == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR || code == mysql.ER_ACCESS_DENIED_ERROR {
		return unavailable("the account cannot search the binlog for DDL: GRANT REPLICATION SLAVE ON *.* to it")
	}
	if stop.Is(err) {
		return unavailablef("the primary cannot show its %s, to be searched for DDL (%v)", file, err)
	}
	return err
}
