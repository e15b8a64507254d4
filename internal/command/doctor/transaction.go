package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/setup"
	"binlogmend/internal/stream"
	"binlogmend/internal/stream/logfile"
	"binlogmend/rewrite"
)

// transaction is what matters of the one at the executed position.
type transaction struct {
	start       binlog.Position
	end         uint64
	last        binlog.Event // the header of its last event
	source      string       // where it was read
	fromPrimary bool

	// A CREATE TABLE ... SELECT commits at its CREATE, so a replica can stand inside
	// the transaction. The fields after this offset are about the part that is still to do.
	todo uint64

	damage  *damage
	misled  uint64           // where the first Rows event starts whose id is shared or has no map; else end
	writes  map[write]uint64 // where each first occurs
	queries []query
}

// damage is the first statement whose rows a replica cannot tell apart.
type damage struct {
	at     binlog.Position
	id     uint64
	tables []binlog.TableName // none if the rows have no map
}

// write is a kind of change that a replica may make to a table.
type write struct {
	table  binlog.TableName
	change binlog.Change
	shared bool // under an id that another table has too
}

// query is a statement that is logged as text.
type query struct {
	offset uint64
	text   string
}

var (
	errNoTransaction = errors.New("no whole transaction follows the executed position")
	errFound         = errors.New("found")
)

// stoppedTransaction prefers the relay log, which holds what the replica really got.
func (ex *examination) stoppedTransaction(ctx context.Context) (*transaction, error) {
	tx, inRelayLog := ex.fromRelayLog(ctx)
	if inRelayLog == nil {
		return tx, nil
	}
	if ex.Config == nil {
		return nil, fmt.Errorf("cannot read the events from the relay log (%w); "+
			"run doctor on the replica's machine, or give --datadir DIR, or --config FILE to read them from the primary", inRelayLog)
	}
	tx, err := ex.fromPrimary(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot read the events from the relay log (%w) or from the primary (%w); "+
			"run doctor on the replica's machine, or give --datadir DIR", inRelayLog, err)
	}
	return tx, nil
}

func (ex *examination) fromRelayLog(ctx context.Context) (*transaction, error) {
	files, err := ex.relayLogs()
	if err != nil {
		return nil, err
	}
	tx, err := ex.searchRelayLogs(ctx, files, number(ex.status.get("Relay_Log_Pos")))
	if _, misplaced := errors.AsType[*logfile.Error](err); misplaced {
		if around, _ := ex.searchRelayLogs(ctx, files, 0); around != nil && around.todo > around.start.Offset {
			return around, nil
		}
	}
	return tx, err
}

func (ex *examination) searchRelayLogs(ctx context.Context, files []logfile.File, from uint64) (*transaction, error) {
	f := finder{executed: ex.status.executed}
	options := logfile.Options{Judge: f.judge(), From: from, PrimaryFile: ex.status.executed.File}
	options.Batch = func(b *logfile.Batch) error {
		err := f.search(b.Batch)
		if f.found != nil {
			f.found.source = filepath.Base(b.Locate(f.found.start.Offset).Path)
		}
		return err
	}
	_, err := logfile.Read(ctx, files, options)
	return f.result(err)
}

func (ex *examination) fromPrimary(ctx context.Context) (*transaction, error) {
	s := setup.Open(ex.Config)
	defer s.Close()
	facts, err := s.Primary.Facts(ctx)
	if err != nil {
		return nil, err
	}
	if id := number(ex.status.get("Master_Server_Id")); id != 0 && id != uint64(facts.ServerID) {
		return nil, fmt.Errorf("it has server id %d, and the replica follows %d", facts.ServerID, id)
	}
	f := finder{executed: ex.status.executed}
	return f.searchPrimary(ctx, s)
}

func (f *finder) searchPrimary(ctx context.Context, s *setup.Setup) (*transaction, error) {
	reader, err := s.Source.CatchUp(ctx, f.executed, f.judge())
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	for err == nil {
		var batch *stream.Batch
		batch, err = reader.Next(ctx)
		if err == nil {
			err = f.search(batch)
		}
	}
	if f.found != nil {
		f.found.source, f.found.fromPrimary = "the primary", true
	}
	return f.result(err)
}

// finder looks for the first transaction of a stream that has not been executed in full.
type finder struct {
	executed binlog.Position
	whole    bool    // also note what the transaction has before that position
	damage   *damage // the stream's first, which may lie in a later transaction
	found    *transaction
}

func (f *finder) judge() stream.Judge {
	judge := setup.Offline()
	judge.Observe = func(finding *rewrite.Finding) {
		if f.damage == nil && finding.At.Compare(f.executed) >= 0 {
			f.damage = damageOf(finding)
		}
	}
	return judge
}

// damageOf gives nil for a bad id that a table has to itself, which stalls no replica.
func damageOf(finding *rewrite.Finding) *damage {
	d := &damage{at: finding.At}
	for _, bad := range finding.Bad {
		if bad.Shared && (d.tables == nil || bad.ID == d.id) {
			d.id, d.tables = bad.ID, append(d.tables, bad.Table)
		}
	}
	if d.tables == nil && (finding.Refusal == nil || finding.Refusal.Reason != rewrite.NoMap) {
		return nil
	}
	return d
}

// search gives errFound at the first unit that holds a statement.
func (f *finder) search(b *stream.Batch) error {
	for i := range b.Units {
		u := &b.Units[i]
		if (binlog.Position{File: b.File, Offset: u.End}).Compare(f.executed) <= 0 {
			continue
		}
		tx := &transaction{start: binlog.Position{File: b.File, Offset: u.Start}, end: u.End, misled: u.End, writes: map[write]uint64{}}
		if b.File == f.executed.File && !f.whole {
			tx.todo = f.executed.Offset
		}
		if err := tx.read(b.Original(u).Reader(), b.Format.Checksum); err != nil {
			return err
		}
		if d := f.damage; d != nil && d.at.File == b.File && d.at.Offset < u.End {
			tx.damage = d
		}
		if tx.damage != nil || len(tx.writes) > 0 || len(tx.queries) > 0 {
			f.found = tx
			return errFound
		}
	}
	return nil
}

func (f *finder) result(err error) (*transaction, error) {
	switch {
	case f.found != nil:
		return f.found, nil
	case err == nil, errors.Is(err, io.EOF):
		return nil, errNoTransaction
	}
	return nil, err
}

// read notes what a unit's events write.
func (tx *transaction) read(events io.Reader, checksum bool) error {
	in, maps := binlog.NewScanner(events), map[uint64][]binlog.TableName{}
	for offset, e := range in.Events() {
		offset += tx.start.Offset
		if err := tx.note(e, offset, maps, checksum); err != nil {
			return fmt.Errorf("the event at %s:%d: %w", tx.start.File, offset, err)
		}
		tx.last = append(tx.last[:0], e[:binlog.HeaderSize]...)
	}
	return in.Err()
}

// tables are those that it writes, or may write under a shared id, in order.
func (tx *transaction) tables() (tables []binlog.TableName) {
	for w := range tx.writes {
		tables = append(tables, w.table)
	}
	slices.SortFunc(tables, func(a, b binlog.TableName) int { return strings.Compare(a.Quoted(), b.Quoted()) })
	return slices.Compact(tables)
}

func (tx *transaction) note(e binlog.Event, offset uint64, maps map[uint64][]binlog.TableName, checksum bool) error {
	if offset < tx.todo {
		return nil
	}
	switch role := e.Role(checksum); {
	case e.Type() == binlog.QueryEvent && role == binlog.RoleQuery:
		clear(maps)
		q, err := binlog.ParseQuery(e, checksum)
		tx.queries = append(tx.queries, query{offset, string(q.Text)})
		return err
	case role == binlog.RoleTableMap:
		m, err := binlog.ParseTableMap(e, checksum)
		if !slices.Contains(maps[m.ID], m.Table) {
			maps[m.ID] = append(maps[m.ID], m.Table)
		}
		return err
	case role == binlog.RoleRows:
		var rows binlog.Rows
		if err := rows.Parse(e, checksum); err != nil {
			return err
		}
		tables := maps[e.TableID()]
		if len(tables) != 1 && !e.IsDummy(checksum) {
			tx.misled = min(tx.misled, offset)
		}
		for _, table := range tables {
			if w := (write{table, rows.Change, len(tables) > 1}); tx.writes[w] == 0 {
				tx.writes[w] = offset
			}
		}
		if e.EndsStatement() {
			clear(maps)
		}
	}
	return nil
}
