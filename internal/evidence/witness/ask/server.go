// Package ask puts the witnesses' questions to a server: how a table is defined,
// which rows it holds, and as of which position. It changes nothing there.
package ask

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/evidence/witness/stored"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/internal/primary/grants"
)

// Server is the primary or a replica, for one goroutine at a time. It keeps its connection between uses.
type Server struct {
	role    string
	server  *primary.Server
	session *primary.Session
	lookout *primary.Session // for writers that wait while session reads
	spare   bool             // its writers must not be held up
	holding bool             // but are, for a moment

	anchor     *stored.Table // the held table in which FixView reads
	anchorTime time.Duration // the longest that this read may have taken before the lock

	ID       string // its server_id
	FoldCase bool   // its table names ignore letter case
	account  string
	grants   [][]string

	parents      []stored.Parent
	parentsAsked string // the server's counts of DDL at that time
}

// Primary makes no connection yet.
func Primary(server *primary.Server) *Server {
	return &Server{role: "primary", server: server, spare: true, anchorTime: 100 * time.Millisecond}
}

// Replica makes no connection yet.
func Replica(server *primary.Server) *Server { return &Server{role: "replica", server: server} }

// Open connects, unless the kept connection still works. Call it before the other methods, and again after an error.
func (s *Server) Open(ctx context.Context) error {
	if s.session != nil && !s.session.Closed() && s.run(ctx, "DO 0") == nil {
		return nil
	}
	s.Close()
	session, err := s.server.Session(ctx)
	if err != nil {
		return s.failed(err)
	}
	s.session, s.parentsAsked = session, ""
	// Values come as they are stored, and dates that are none can still be looked for.
	err = s.run(ctx, "SET character_set_results = NULL, time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES', sql_quote_show_create = 1",
		"SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
	if err == nil {
		err = s.readFacts(ctx)
	}
	if err != nil {
		s.Close()
	}
	return err
}

func (s *Server) readFacts(ctx context.Context) error {
	facts, err := s.query(ctx, "SELECT @@server_id AS id, @@lower_case_table_names AS folds, CURRENT_USER() AS account")
	if err != nil {
		return err
	}
	s.ID, s.FoldCase, s.account = facts.Value(0, "id"), facts.Value(0, "folds") != "0", facts.Value(0, "account")
	shown, err := s.query(ctx, "SHOW GRANTS")
	s.grants = shown.Rows
	return err
}

// Close ends the connection. The next one sees new grants.
func (s *Server) Close() {
	for _, session := range []*primary.Session{s.session, s.lookout} {
		if session != nil {
			session.Close()
		}
	}
	s.session, s.lookout = nil, nil
}

// Before55 reports whether the server is known to be older than MySQL 5.5.
func (s *Server) Before55() bool {
	version := binlog.ParseVersion(s.session.Version())
	return 0 < version && version < 50500
}

// Lacks gives the GRANT of those privileges that the account does not have on all tables, or "".
func (s *Server) Lacks(privileges ...string) string {
	missing := grants.Missing(s.grants, privileges...)
	if len(missing) == 0 {
		return ""
	}
	return grants.Statement(s.account, missing...)
}

func (s *Server) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the %s: %w", s.role, err)
}

func (s *Server) query(ctx context.Context, sql string) (wire.Result, error) {
	result, err := s.session.Query(ctx, sql)
	return result, s.failed(err)
}

func (s *Server) run(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if _, err := s.query(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

func isMissing(err error) bool {
	return slices.Contains([]uint16{mysql.ER_NO_SUCH_TABLE, mysql.ER_BAD_DB_ERROR, mysql.ER_WRONG_DB_NAME}, wire.Code(err))
}

func isDenied(err error) bool {
	return slices.Contains([]uint16{mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_COLUMNACCESS_DENIED_ERROR,
		mysql.ER_DBACCESS_DENIED_ERROR, mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR}, wire.Code(err))
}

// Describe gives nil if there is no such table, and a *history.Obstacle if the account may not read it.
func (s *Server) Describe(ctx context.Context, name binlog.TableName) (*stored.Table, error) {
	table, err := s.describe(ctx, name)
	switch {
	case isMissing(err), wire.Code(err) == mysql.ER_VIEW_INVALID:
		return nil, nil
	case wire.Code(err) == mysql.ER_WRONG_MRG_TABLE:
		return nil, history.Because(history.Table, "the MERGE table %s cannot be opened on the %s", name, s.role)
	case isDenied(err):
		return nil, history.Because(history.Grant, "%s may not be read on the %s; run there: %s", name, s.role, grants.Statement(s.account, "SELECT"))
	}
	return table, err
}

func (s *Server) describe(ctx context.Context, name binlog.TableName) (*stored.Table, error) {
	if err := s.run(ctx, "SELECT * FROM "+name.Quoted()+" LIMIT 0"); err != nil { // SHOW would leave out the columns that may not be read
		return nil, err
	}
	columns, err := s.query(ctx, "SHOW FULL COLUMNS FROM "+name.Quoted())
	if err != nil {
		return nil, err
	}
	table := &stored.Table{Name: name}
	for i := range columns.Rows {
		field := func(name string) string { return columns.Value(i, name) }
		column := stored.NewColumn(field("Field"), field("Type"), field("Collation"), field("Null"), field("Extra"))
		column.Default = field("Default")
		table.Columns = append(table.Columns, column)
	}
	create, err := s.query(ctx, "SHOW CREATE TABLE "+name.Quoted())
	if err != nil {
		return nil, err
	}
	if err := table.Define(create.Value(0, "Create Table")); err != nil {
		return nil, history.Because(history.Table, "the definition of %s on the %s cannot be read: %v", name, s.role, err)
	}
	return table, nil
}

// Parents lists the tables at which some foreign key points. That opens every table, so it is for a replica, and is repeated only after DDL.
func (s *Server) Parents(ctx context.Context) ([]stored.Parent, error) {
	counts, err := s.query(ctx, "SHOW GLOBAL STATUS WHERE Variable_name IN ('Com_create_table', 'Com_alter_table', 'Com_rename_table', 'Com_drop_table')")
	if err != nil || fmt.Sprint(counts.Rows) == s.parentsAsked {
		return s.parents, err
	}
	found, err := s.query(ctx, "SELECT DISTINCT REFERENCED_TABLE_SCHEMA, REFERENCED_TABLE_NAME, TABLE_SCHEMA, TABLE_NAME FROM information_schema.KEY_COLUMN_USAGE"+
		" WHERE REFERENCED_TABLE_NAME IS NOT NULL AND TABLE_SCHEMA NOT IN ('mysql', 'information_schema', 'performance_schema', 'sys')")
	if err != nil {
		return nil, err
	}
	var parents []stored.Parent
	for _, row := range found.Rows {
		child, err := s.Describe(ctx, binlog.TableName{Database: row[2], Name: row[3]})
		if _, hidden := errors.AsType[*history.Obstacle](err); err != nil && !hidden {
			return nil, err
		}
		parents = append(parents, stored.Parent{Name: binlog.TableName{Database: row[0], Name: row[1]}, Cascades: child == nil || child.Cascades})
	}
	s.parents, s.parentsAsked = parents, fmt.Sprint(counts.Rows)
	return s.parents, nil
}
