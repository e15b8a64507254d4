package schema

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/evidence/proof"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/internal/primary/grants"
)

// fetched is what one connection to the primary has brought.
type fetched struct {
	from, to binlog.Position // the end of the binlog, before and after
	clock    clock
	taken    map[subject]*snapshot
	refused  map[subject]error
}

// serverWide is what holds for all tables.
type serverWide struct {
	routines     *proof.Routines
	lostRoutines bool // one has been dropped since the statement, so they stand for any
	foldCase     bool
	filtered     bool // the binlog leaves out some database that may have triggers
}

// fetchSnapshots takes snapshots. A connection keeps the global privileges with which it logged in, so it makes a new one.
func fetchSnapshots(ctx context.Context, server *primary.Server, subjects []subject) (*fetched, error) {
	connection, err := server.Session(ctx)
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	c, v := session{connection}, &fetched{taken: map[subject]*snapshot{}, refused: map[subject]error{}}
	v.from, err = c.begin(ctx)
	if err != nil {
		return nil, err
	}
	foldCase, err := c.foldsCase(ctx)
	if err != nil {
		return nil, err
	}
	for _, of := range subjects {
		s, err := c.snapshot(ctx, of, foldCase)
		switch {
		case isUnavailable(err):
			v.refused[of] = err
		case err != nil:
			return nil, err
		default:
			v.taken[of] = s
		}
	}
	v.clock, err = c.clock(ctx)
	if err != nil {
		return nil, err
	}
	v.to, err = c.End(ctx)
	for _, s := range v.taken {
		s.from, s.to, s.taken = v.from, v.to, time.Now()
	}
	return v, err
}

// begin makes sure that the account sees everything, since it would be shown
// no trigger and no function where it may see none. It gives the end of the binlog.
func (c session) begin(ctx context.Context) (binlog.Position, error) {
	shown, err := c.query(ctx, "SHOW GRANTS")
	if err != nil {
		return binlog.Position{}, err
	}
	missing := grants.Missing(shown.Rows, "SELECT", "TRIGGER")
	end, err := c.End(ctx)
	if wire.Code(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR {
		missing = append(missing, "REPLICATION CLIENT")
	} else if err == nil && end.File == "" {
		err = unavailable("the primary has no binlog")
	}
	if len(missing) == 0 {
		return end, err
	}
	account, err := c.query(ctx, "SELECT CURRENT_USER() AS account")
	if err != nil {
		return binlog.Position{}, err
	}
	return binlog.Position{}, unavailable("it needs " + grants.Statement(account.Value(0, "account"), missing...))
}

func (c session) snapshot(ctx context.Context, of subject, foldCase bool) (s *snapshot, err error) {
	s = &snapshot{server: serverWide{foldCase: foldCase}}
	if of != programs {
		s.table, err = c.table(ctx, binlog.TableName(of), foldCase)
		return s, err
	}
	s.server.routines, err = c.routines(ctx)
	if err != nil {
		return nil, err
	}
	s.server.filtered, err = c.filtered(ctx)
	return s, err
}

// routines reads the stored programs, all of which are rows of one table.
func (c session) routines(ctx context.Context) (*proof.Routines, error) {
	rows, err := c.list(ctx, "SELECT ROUTINE_TYPE, ROUTINE_NAME, ROUTINE_DEFINITION FROM information_schema.ROUTINES "+
		"WHERE NOT (ROUTINE_SCHEMA = 'sys' AND DEFINER LIKE '%.sys@localhost')")
	routines := &proof.Routines{}
	for _, row := range rows {
		if row[0] == "PROCEDURE" {
			routines.AddProcedure(row[2])
		} else {
			routines.AddFunction(row[1], row[2])
		}
	}
	return routines, err
}

// filtered does not look for the triggers of the databases that are left out: that would open each of their tables.
func (c session) filtered(ctx context.Context) (bool, error) {
	status, err := c.query(ctx, "SHOW MASTER STATUS")
	for database := range strings.SplitSeq(status.Value(0, "Binlog_Ignore_DB"), ",") {
		if database != "" && database != "mysql" && database != "information_schema" { // no trigger can be made there
			return true, nil
		}
	}
	return status.Value(0, "Binlog_Do_DB") != "", err
}

func (c session) clock(ctx context.Context) (clock, error) {
	asked := time.Now()
	shown, err := c.query(ctx, "SELECT UNIX_TIMESTAMP() AS now")
	if err != nil {
		return clock{}, err
	}
	seconds, err := strconv.ParseInt(shown.Value(0, "now"), 10, 64)
	return clock{asked: asked, shown: time.Unix(seconds, 0)}, err
}
