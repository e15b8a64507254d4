package schema

import (
	"context"
	"fmt"
	"time"

	"binlogmend/internal/evidence/proof"
	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
)

// Evidence serves one reader. Unless the catalog trusts it, that may be reading files which the primary never had.
type Evidence struct {
	catalog *Catalog

	file      identity // being read
	format    *binlog.Format
	version   binlog.Version
	trusted   bool // it is the primary's
	quiet     span // of it, since the last DDL
	lastQuery binlog.Position

	compared string   // the file that has been compared with the primary's
	own      identity // what the primary has under that name
	mismatch error    // and how it differs

	recalled map[subject]recalled
	refused  map[subject]refusal
	gone     map[string]error // why a file cannot be searched
}

// Saw is told of each Format_description, and of each Query but those that end transactions or, after the first, begin them.
func (w *Evidence) Saw(at binlog.Position, e binlog.Event, f *binlog.Format) {
	if e.Type() == binlog.FormatEvent {
		w.beginFile(at, f)
		return
	}
	role := e.Role(f.Checksum)
	if role == binlog.RoleBegin && e.Type() == binlog.QueryEvent {
		w.quiet.noteQuery(e, f.Checksum)
	}
	if role != binlog.RoleQuery {
		return
	}
	if q, err := binlog.ParseQuery(e, f.Checksum); err == nil && q.IsStandIn() {
		return
	}
	w.lastQuery = at
	if !w.trusted {
		return
	}
	w.quiet.noteQuery(e, f.Checksum)
	if d := parseDDL(at, e, f.Checksum); d != nil {
		h := w.catalog.historyWith(w.file)
		w.quiet.to = at.Offset + uint64(len(e))
		h.noteDDL(d)
		h.noteRead(at.File, w.quiet)
		w.quiet = span{from: w.quiet.to}
	}
}

func (w *Evidence) beginFile(at binlog.Position, f *binlog.Format) {
	left, last, wasTrusted := w.file, w.quiet, w.trusted
	w.file, w.format, w.version = identityOf(at.File, f), f, binlog.ParseVersion(f.Version)
	w.quiet = span{from: at.Offset, seenBy: time.Now()}
	// A Format_description that a proxy repeats has no timestamp, and so says too little of its file.
	w.trusted = w.catalog.trustReaders.Load() && w.file.timestamp != 0
	clear(w.gone)
	if !w.trusted {
		return
	}
	h := w.catalog.historyWith(w.file)
	h.noteStart(at.File, f)
	next, _ := binlog.StepFile(left.name, 1)
	if wasTrusted && at.File == next && at.Offset == binlog.FirstOffset && h.admit(left) {
		h.noteEnd(left.name, last, at.File)
	}
}

// Narrow removes the readings that the schema rules out. An error is a *stop.Transient.
func (w *Evidence) Narrow(ctx context.Context, s *reading.Statement) error {
	if w.catalog.off.Load() {
		proof.Lacking(s, "schema_evidence is off")
		return nil
	}
	at := binlog.Position{File: s.Transaction.File, Offset: s.Start}
	schema, err := w.inForce(ctx, s, at)
	if isUnavailable(err) {
		proof.Lacking(s, err.Error())
		return nil
	}
	if err == nil {
		done := stop.Waiting(ctx, stop.ForSchema, "following the readings of a statement through its keys and triggers")
		err = proof.Narrow(ctx, s, schema)
		done()
	}
	if err != nil {
		return &stop.Transient{Cause: stop.ForSchema, Err: fmt.Errorf("read the schema for the statement at %s: %w", at, err)}
	}
	return nil
}

// inquiry is the search for the schema of one statement.
type inquiry struct {
	catalog   *Catalog
	reader    *Evidence
	history   *history
	statement *reading.Statement
	at        binlog.Position // of the statement
}

// withMetadataLocks is the version from which DDL waits for the transactions that
// have used its table, and each kind of engine has a binlog cache of its own.
const withMetadataLocks binlog.Version = 50500

// inForce gives the schema under which a statement ran.
func (w *Evidence) inForce(ctx context.Context, s *reading.Statement, at binlog.Position) (*proof.Schema, error) {
	file, err := w.primaryFile(ctx, s)
	if err != nil {
		return nil, err
	}
	q := &inquiry{catalog: w.catalog, reader: w, history: w.catalog.historyWith(file), statement: s, at: at}
	if w.trusted && w.quiet.from <= at.Offset {
		w.quiet.to = at.Offset
		q.history.noteRead(at.File, w.quiet)
	}
	schema, err := q.schema(ctx)
	if err != nil {
		return nil, err
	}
	schema.OneCache = w.version < withMetadataLocks
	schema.Unmapped = schema.Unmapped || !schema.OneCache
	schema.Replicated = s.ServerID != file.serverID
	schema.Interrupted = w.lastQuery.File == at.File && w.lastQuery.Offset >= s.Transaction.Offset
	if w.version < withMetadataLocks {
		err = q.allowForOvertaking(ctx, schema)
	}
	return schema, err
}
