package schema

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"binlogmend/internal/evidence/proof"
	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// Evidence serves one reader, which may be reading files that the primary never had.
type Evidence struct {
	catalog *Catalog

	format    *binlog.Format  // of the file being read
	quietFrom binlog.Position // the reader has met no DDL since
	lastQuery binlog.Position
	checked   string // the file that has been compared with the primary's
	mismatch  error  // and how it differs

	files    map[string]heldFile
	tables   map[string]*snapshot[tableSet] // by the names in a statement's maps
	routines *snapshot[*proof.Routines]
}

// heldFile is a file of the primary, or the lack of it.
type heldFile struct {
	*logFile
	lack error
}

func (w *Evidence) Saw(at binlog.Position, e binlog.Event, f *binlog.Format) {
	if e.Type() == binlog.FormatEvent {
		if at.File != w.quietFrom.File {
			maps.DeleteFunc(w.files, func(name string, _ heldFile) bool {
				return binlog.Position{File: name}.Compare(binlog.Position{File: at.File}) < 0
			})
		}
		w.format, w.quietFrom = f, at
		return
	}
	q, err := binlog.ParseQuery(e, f.Checksum)
	if err == nil && q.IsStandIn() {
		return
	}
	w.lastQuery = at
	if err != nil || e.Type() != binlog.QueryEvent || mayBeDDL(q.Text) {
		w.quietFrom.Offset = at.Offset + uint64(len(e))
	}
}

func (w *Evidence) Narrow(ctx context.Context, s *reading.Statement) error {
	if w.catalog.off.Load() {
		proof.Lacking(s, "schema_evidence is off")
		return nil
	}
	schema, err := w.inForce(ctx, s)
	if IsUnavailable(err) {
		proof.Lacking(s, err.Error())
		return nil
	} else if err != nil {
		return fmt.Errorf("read the schema for the statement at %s: %w", start(s), err)
	}
	return proof.Narrow(ctx, s, schema)
}

func start(s *reading.Statement) binlog.Position {
	return binlog.Position{File: s.Transaction.File, Offset: s.Start}
}

// inForce gives the schema under which a statement ran.
func (w *Evidence) inForce(ctx context.Context, s *reading.Statement) (*proof.Schema, error) {
	if w.checked != s.Transaction.File {
		err := w.compare(ctx, s)
		if err != nil && !IsUnavailable(err) {
			return nil, err
		}
		w.checked, w.mismatch = s.Transaction.File, err
	}
	if w.mismatch != nil {
		return nil, w.mismatch
	}
	schema := &proof.Schema{
		OneCache:    before55(w.format.Version),
		Replicated:  s.ServerID != w.files[w.checked].serverID,
		Interrupted: w.lastQuery.File == s.Transaction.File && w.lastQuery.Offset >= s.Transaction.Offset,
	}
	tables, routines, err := w.snapshots(ctx, s, schema.OneCache)
	if err != nil {
		return nil, err
	}
	if !tables.to.SameSeries(start(s)) || !routines.to.SameSeries(start(s)) {
		return nil, unavailablef("the primary's binlog has another name now, %s", tables.to.File)
	}
	h := &history{evidence: w, statement: s}
	if err := h.load(ctx, slices.MaxFunc([]binlog.Position{start(s), tables.to, routines.to}, binlog.Position.Compare), schema.OneCache); err != nil {
		return nil, err
	}
	schema.FoldCase, schema.Routines = tables.value.foldCase, routines.value
	if h.lostRoutines() {
		schema.Routines = proof.UnknownRoutines()
	}
	schema.Tables, err = h.turnBack(ctx, tables.value)
	return schema, err
}

// before55 reports whether a server has no metadata locks, and one binlog cache for all engines.
func before55(version string) bool {
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // what is not read stays 0
	return major*100+minor < 505
}

// file finds one of the primary's files as it is now.
func (w *Evidence) file(ctx context.Context, name string) (*logFile, error) {
	held, known := w.files[name]
	if !known {
		dump, err := openDump(ctx, w.catalog.log, binlog.Position{File: name, Offset: binlog.FirstOffset})
		switch {
		case IsUnavailable(err):
			held.lack = err
		case err != nil:
			return nil, err
		default:
			held.logFile = w.catalog.file(identityOf(name, dump.Format()))
			dump.Close()
		}
		w.files[name] = held
	}
	return held.logFile, held.lack
}

// contents gives what a file holds, at least as far as an offset.
func (w *Evidence) contents(ctx context.Context, to binlog.Position, s *reading.Statement) (contents, error) {
	f, err := w.file(ctx, to.File)
	if err != nil {
		return contents{}, err
	}
	quietFrom := uint64(wholeFile)
	if to == start(s) && w.quietFrom.File == to.File {
		quietFrom = w.quietFrom.Offset
	}
	return f.upTo(ctx, w.catalog.log, quietFrom, to.Offset)
}

// compare makes sure that the primary's binlog has this statement in this place.
func (w *Evidence) compare(ctx context.Context, s *reading.Statement) error {
	f, err := w.file(ctx, s.Transaction.File)
	if err != nil {
		return err
	}
	another := unavailablef("the primary's %s is another file of that name", f.name)
	// A Format_description that a proxy repeats has no timestamp.
	if own := identityOf(f.name, w.format); own.serverID != f.serverID || own.timestamp != f.timestamp && own.timestamp != 0 {
		return another
	}
	dump, err := openDump(ctx, w.catalog.log, s.Transaction)
	if err != nil {
		return err
	}
	defer dump.Close()
	want, mapped := s.Events[0].Rows.Data, false
	for len(want) > 0 {
		e, err := dump.Next()
		var rows binlog.Rows
		switch {
		case errors.Is(err, io.EOF), err == nil && dump.At().File != f.name:
			return another
		case err != nil:
			return dumpError(f.name, err)
		case dump.At().Offset < s.Start:
		case !mapped:
			mapped = dump.At().Offset == s.Start && e.Type() == binlog.TableMapEvent && e.Timestamp() == s.Timestamp
			if !mapped {
				return another
			}
		case e.Type() == binlog.TableMapEvent:
		case rows.Parse(e, dump.Format().Checksum) != nil || !bytes.HasPrefix(want, rows.Data):
			return another
		default:
			want = want[len(rows.Data):]
		}
	}
	return nil
}
