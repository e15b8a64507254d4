package ask

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/evidence/witness/stored"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
)

// holdTime is the longest that a writer on the primary waits for us, with room to spare in a second.
const holdTime = 700 * time.Millisecond

// End is where the primary will log its next event.
func (s *Server) End(ctx context.Context) (binlog.Position, error) {
	end, err := s.session.End(ctx)
	switch {
	case isDenied(err):
		return end, s.denied("SHOW MASTER STATUS")
	case err == nil && end.File == "":
		err = errors.New("it writes no binlog")
	}
	return end, s.failed(err)
}

func (s *Server) denied(what string) error {
	privilege := "REPLICATION CLIENT"
	if what == slaveStatus && binlog.IsMariaDB(s.session.Version()) && binlog.ParseVersion(s.session.Version()) >= 100509 {
		privilege = "SLAVE MONITOR"
	}
	return history.Because(history.Grant, "%s is denied on the %s; run there: %s", what, s.role, s.Lacks(privilege))
}

// Snapshot is a view of all InnoDB tables that takes no lock.
type Snapshot struct {
	At    binlog.Position // it has no transaction that was logged later
	Exact bool            // and all that were logged earlier
}

// PlacesSnapshots reports whether the server tells the exact position of a snapshot.
func (s *Server) PlacesSnapshots() bool { return binlog.IsMariaDB(s.session.Version()) }

// Snapshot begins one, which lasts until Release. It gives nil if the primary logs too fast to tell its position.
func (s *Server) Snapshot(ctx context.Context) (*Snapshot, error) {
	const begin, tries = "START TRANSACTION WITH CONSISTENT SNAPSHOT", 100
	if s.PlacesSnapshots() {
		if err := s.run(ctx, begin); err != nil {
			return nil, err
		}
		status, err := s.query(ctx, "SHOW SESSION STATUS LIKE 'Binlog_snapshot_%'")
		if err != nil {
			return nil, err
		}
		at, err := binlog.ParsePosition(status.Value(0, "Value") + ":" + status.Value(1, "Value"))
		return &Snapshot{At: at, Exact: true}, s.failed(err)
	}
	last, err := s.End(ctx)
	for try := range tries {
		if try < tries/5 { // a moment with no news makes it likely that the last transaction can be seen
			Pause(ctx, time.Millisecond)
		}
		if err == nil {
			err = s.run(ctx, begin)
		}
		if err != nil {
			return nil, err
		}
		before := last
		last, err = s.End(ctx)
		if err == nil && last == before {
			return &Snapshot{At: last}, nil
		}
	}
	return nil, errors.Join(err, s.Release(ctx))
}

// Release ends a snapshot.
func (s *Server) Release(ctx context.Context) error { return s.run(ctx, "COMMIT") }

// ErrBusy is a lock that was not had, or not used, in the time for which writers may be held.
var ErrBusy = errors.New("the tables could not be read in time")

// CanHold reports whether the account has LOCK TABLES.
func (s *Server) CanHold() bool { return s.Lacks("LOCK TABLES") == "" }

// Hold keeps the writers of some tables waiting while read runs, and tells it the position. Its context ends in time.
//
// For InnoDB that is no promise: transactions may commit meanwhile, and its tables are seen as at their first read.
func (s *Server) Hold(ctx context.Context, tables []*stored.Table, read func(context.Context, binlog.Position) error) error {
	if _, err := s.server.End(ctx); err != nil { // so that a KILL will need no login
		return s.failed(err)
	}
	anchor, err := s.findAnchor(ctx, tables)
	if err != nil {
		return err
	}
	locks := make([]string, len(tables))
	for i, table := range tables {
		locks[i] = table.Name.Quoted() + " READ"
	}
	held, cancel := context.WithTimeout(ctx, holdTime)
	defer cancel()
	settings := "SET autocommit = 0"
	if slices.ContainsFunc(tables, (*stored.Table).Transactional) {
		settings += ", innodb_table_locks = 0" // on 5.1 no KILL ends a wait for such a lock, and writers queue behind it
	}
	err = s.run(held, settings, "LOCK TABLES "+strings.Join(locks, ", "))
	var at binlog.Position
	if err == nil {
		at, err = s.End(held)
	}
	if err == nil {
		s.holding, s.anchor = true, anchor
		err = read(held, at)
		s.holding, s.anchor = false, nil
	}
	if err == nil && s.run(held, "UNLOCK TABLES", "SET autocommit = 1") == nil {
		return nil
	}
	late := held.Err() != nil || wire.Code(err) == mysql.ER_LOCK_DEADLOCK || wire.Code(err) == mysql.ER_LOCK_WAIT_TIMEOUT
	s.Close()
	if late && err != nil {
		err = errors.Join(ErrBusy, err)
	}
	if reopened := s.Open(ctx); reopened != nil {
		return reopened
	}
	return err
}

func firstRow(table *stored.Table) string {
	return "SELECT SQL_NO_CACHE 1 FROM " + table.Name.Quoted() + " LIMIT 1"
}

// findAnchor gives an InnoDB table whose first row comes quickly, or nil. It is tried before the lock, because
// millions of uncommitted or deleted rows may lie ahead of that row, and on 5.1 no KILL ends the way over them.
func (s *Server) findAnchor(ctx context.Context, tables []*stored.Table) (*stored.Table, error) {
	for _, table := range tables {
		if !table.Transactional() {
			continue
		}
		began := time.Now()
		if err := s.run(ctx, firstRow(table)); err != nil {
			return nil, err
		}
		if time.Since(began) < s.anchorTime {
			return table, nil
		}
	}
	return nil, nil
}

// FixView is for within a hold. It makes the first read of InnoDB, if that can be done
// quickly. All reads of InnoDB then lack what is logged from the position that it gives.
func (s *Server) FixView(ctx context.Context) (unseen binlog.Position, fixed bool, err error) {
	if s.anchor == nil {
		return unseen, false, nil
	}
	if err := s.run(ctx, firstRow(s.anchor)); err != nil {
		return unseen, false, err
	}
	unseen, err = s.End(ctx)
	return unseen, err == nil, err
}

// Pause reports whether it has waited so long, and ctx has not ended.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
