package stretch

import (
	"slices"
	"strings"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
	"binlogmend/internal/stop"
	"binlogmend/internal/stream"
)

// walker puts judged transactions into a stretch. It takes their events as a replica
// would get them, and those of a refused statement as the primary logged them.
type walker struct {
	stretch *history.Stretch
	skims   bool // it leaves out the rows
	layouts *layouts
	refused map[binlog.Position]*refusal // by their first events

	batch       *stream.Batch
	transaction history.Transaction
	shared      *history.Transaction // a copy, once an event has been kept
	firstEvent  int                  // of the transaction, in the stretch
	savepoints  map[string]int       // the same for each of these

	layout     *layout // nil between statements
	ordinal    uint8
	replaced   bool // the statement has been taken from the original
	rows       binlog.Rows
	rowsEnd    binlog.Position // of the event in rows
	keptEnd    binlog.Position // of the last event that the stretch kept
	reader     reading.Reader
	candidates []int32
}

func (w *walker) position(offset uint64) binlog.Position {
	return binlog.Position{File: w.batch.File, Offset: offset}
}

// startOf gives the true position of an event of the transaction. For a piece of a split, it is only near.
func (w *walker) startOf(e binlog.Event) binlog.Position {
	distance := int32(e.LogPos() - uint32(len(e)) - uint32(w.transaction.Start))
	return w.position(w.transaction.Start + uint64(max(distance, 0)))
}

func (w *walker) unit(b *stream.Batch, u *stream.Unit) error {
	if u.Kind != stream.Transaction {
		return nil
	}
	w.batch, w.transaction, w.shared = b, history.Transaction{Start: u.Start, End: u.End}, nil
	w.firstEvent, w.savepoints, w.layout, w.replaced = len(w.stretch.Events), nil, nil, false
	verdict, events := u.Verdict(), b.Repaired(u)
	switch {
	case w.skims:
		events = b.Original(u)
	case verdict.Skip:
		return w.gap(b.Original(u), "a rule skips the transaction")
	}
	for _, r := range verdict.Refusals {
		if r.Reason != stop.Twins && !w.skims {
			w.stretch.AddStop(r)
		}
	}
	err := each(events, func(_ uint64, e binlog.Event) (bool, error) { return true, w.event(u, e) })
	if u.Unfinished {
		w.stretch.RollBack(w.firstEvent)
	}
	return err
}

// each visits events until visit gives false or an error.
func each(events stream.Events, visit func(offset uint64, e binlog.Event) (bool, error)) error {
	if events.Spilled == nil {
		for offset, e := range binlog.Events(events.Bytes) {
			if more, err := visit(uint64(offset), e); !more || err != nil {
				return err
			}
		}
		return nil
	}
	scanner := binlog.NewScanner(events.Reader())
	for offset, e := range scanner.Events() {
		if more, err := visit(offset, e); !more || err != nil {
			return err
		}
	}
	return scanner.Err()
}

// gap notes that what some events do to their tables is not what a replica does.
func (w *walker) gap(events stream.Events, what string) error {
	checksum := w.batch.Format.Checksum
	return each(events, func(_ uint64, e binlog.Event) (bool, error) {
		switch e.Role(checksum) {
		case binlog.RoleTableMap:
			if m, err := binlog.ParseTableMap(e, checksum); err == nil {
				w.stretch.AddGap(w.position(w.transaction.Start), what, m.Table)
			}
		case binlog.RoleQuery:
			w.stretch.AddGap(w.position(w.transaction.Start), what)
		}
		return true, nil
	})
}

func (w *walker) event(u *stream.Unit, e binlog.Event) error {
	const executeLoadQuery, incident = 18, 26
	switch role := e.Role(w.batch.Format.Checksum); {
	case role == binlog.RoleQuery, role == binlog.RoleEnd, e.Type() == executeLoadQuery:
		w.layout, w.replaced = nil, false
		w.query(e)
	case e.Type() == incident:
		w.stretch.AddGap(w.startOf(e), "the primary has lost some changes, says an Incident event")
	case w.skims:
	case role == binlog.RoleTableMap:
		return w.tableMap(u, e)
	case role == binlog.RoleRows && len(e) >= binlog.TableHeadSize:
		if !w.replaced {
			w.certainRows(e)
		}
		if e.EndsStatement() {
			w.layout, w.replaced = nil, false
		}
	}
	return nil
}

func (w *walker) query(e binlog.Event) {
	const loadFields = 13 // between a Query's fixed fields and its status
	at, checksum := w.startOf(e), w.batch.Format.Checksum
	switch body := e.Body(checksum); {
	case e.Type() == binlog.XidEvent:
		return
	case e.Type() == binlog.CompressedQueryEvent, e.Type() == binlog.XAPrepareEvent:
		w.stretch.AddGap(at, "there is a compressed statement or an XA transaction")
		return
	case e.Type() != binlog.QueryEvent && len(body) >= 2*loadFields:
		e, checksum = binlog.NewEvent(binlog.Header{}, slices.Concat(body[:loadFields], body[2*loadFields:]), false), false
	}
	q, err := binlog.ParseQuery(e, checksum)
	if err != nil {
		w.stretch.AddGap(at, "a statement cannot be read")
		return
	}
	if string(q.Text) != "COMMIT" && !w.savepoint(q) {
		w.stretch.AddQuery(at, q)
	}
}

// savepoint follows SAVEPOINT and ROLLBACK, which are logged if a non-transactional table was written.
func (w *walker) savepoint(q binlog.Query) bool {
	t := sqltext.Leading(string(q.Text), sqltext.ModeOf(q), 6)
	if !t.Is(0, "SAVEPOINT", "ROLLBACK") {
		return false
	}
	name := strings.ToLower(t[len(t)-1].Text)
	if t.Is(0, "ROLLBACK") {
		w.stretch.RollBack(max(w.savepoints[name], w.firstEvent)) // one that is not logged came before all rows
	}
	if w.savepoints == nil {
		w.savepoints = map[string]int{}
	}
	w.savepoints[name] = len(w.stretch.Events)
	return true
}

func (w *walker) tableMap(u *stream.Unit, e binlog.Event) (err error) {
	at := w.startOf(e)
	if w.layout == nil {
		w.layout, w.ordinal = w.layouts.empty(), 0
	}
	if r := w.refused[at]; r != nil {
		delete(w.refused, at)
		w.replaced = true
		if r.Reason == stop.Twins {
			return w.doubt(w.batch.Original(u).After(at.Offset-u.Start), r, len(w.layout.tables) > 0)
		}
	}
	if w.replaced {
		return nil
	}
	w.layout, err = w.layouts.with(w.layout, e, w.batch.Format.Checksum)
	if err != nil {
		w.stretch.AddGap(at, "a Table_map cannot be read")
	}
	return nil
}

func (w *walker) certainRows(e binlog.Event) {
	if w.layout == nil {
		return // it has no rows, or has been refused
	}
	tables := w.layout.byID[e.TableID()]
	if len(tables) == 0 {
		return
	}
	if table := &w.layout.tables[tables[0]]; !w.stretch.Tracks(table.Name) {
		w.stretch.Untracked[table.Name] = table.Columns
		w.ordinal = min(w.ordinal+1, maxOrdinal)
		return
	}
	at := w.startOf(e)
	w.keep(at, w.read(at, e, w.layout))
}

const maxOrdinal = 16

// read gives the readings that an event's bytes allow, and leaves it parsed in w.rows. If there are none, that is a gap.
func (w *walker) read(at binlog.Position, e binlog.Event, l *layout) (readings reading.Graph) {
	tables := l.byID[e.TableID()]
	w.rowsEnd = binlog.Position{File: at.File, Offset: at.Offset + uint64(len(e))}
	err := w.rows.Parse(e, w.batch.Format.Checksum)
	if len(tables) == 0 || err == nil && len(w.rows.Data) == 0 {
		return nil
	}
	what := "rows cannot be read"
	if err == nil {
		w.candidates = slices.DeleteFunc(append(w.candidates[:0], tables...), func(i int32) bool { return len(l.tables[i].Columns) != w.rows.Width })
		readings, _ = w.reader.Read(&w.rows, l.tables, w.candidates)
	}
	for i := 0; len(readings) > 0 && i < w.rows.Width; i++ {
		if !binlog.Bit(w.rows.Present, i) || w.rows.Change == binlog.Update && !binlog.Bit(w.rows.PresentAfter, i) {
			readings, what = nil, "rows are logged without some columns (binlog_row_image)"
		}
	}
	for _, i := range tables {
		if len(readings) == 0 {
			w.stretch.AddGap(at, what, l.names[i])
		}
	}
	return readings
}

func (w *walker) sharedTransaction() *history.Transaction {
	if w.shared == nil {
		w.shared = &history.Transaction{Start: w.transaction.Start, End: w.transaction.End}
	}
	return w.shared
}

// keep adds the event in w.rows.
func (w *walker) keep(at binlog.Position, readings reading.Graph) *history.Event {
	w.ordinal = min(w.ordinal+1, maxOrdinal)
	kept := w.stretch.Add(history.Event{
		At: at, Transaction: w.sharedTransaction(), Tables: w.layout.tables, Readings: readings, Data: w.rows.Data, Change: w.rows.Change, Ordinal: w.ordinal,
		Adjoins: at == w.keptEnd,
	})
	if kept != nil {
		w.keptEnd = w.rowsEnd
	}
	return kept
}
