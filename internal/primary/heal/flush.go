package heal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
)

// Statement reopens a table, which gives it a real id. LOCAL keeps it out of the binlog.
func Statement(table binlog.TableName) string { return "FLUSH LOCAL TABLES " + table.Quoted() }

const (
	idleTime = 500 * time.Millisecond // to look for a moment at which a table is not in use
	lockTime = 500 * time.Millisecond // for which a lock may hold up others
)

// These are about one table.
var (
	errInUse  = errors.New("the table is in constant use, and a flush could block its writers")
	errUnseen = errors.New("the primary's account cannot see whether the table is in use: GRANT SELECT on it")
	errGone   = errors.New("the table has been dropped or renamed")
)

// heal flushes a table while no statement uses it. On MySQL 5.1, a flush
// behind a long statement blocks all who come later, even after the flush is killed.
func (h *Healer) heal(ctx context.Context, table binlog.TableName) (done cure, err error) {
	c, err := h.server.Session(ctx)
	if err != nil {
		return done, err
	}
	defer c.Close()
	done.before, _ = h.server.End(ctx)
	err = h.awaitIdle(ctx, c, table)
	if errors.Is(err, errInUse) && h.agenda.isDamaged(table) {
		err = lock(ctx, c, table)
	}
	if err == nil {
		err = h.flush(ctx, c, table)
	}
	c.Close() // which unlocks
	done.after, _ = h.server.End(ctx)
	done.time = time.Now()
	return done, err
}

func (h *Healer) query(ctx context.Context, c *primary.Session, sql string) (wire.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, h.deadline)
	defer cancel()
	return c.Query(ctx, sql)
}

func (h *Healer) flush(ctx context.Context, c *primary.Session, table binlog.TableName) error {
	_, err := h.query(ctx, c, Statement(table))
	switch {
	case wire.Code(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR:
		return fmt.Errorf("%w: GRANT RELOAD ON *.* to the primary's account, or set heal: false", err)
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return fmt.Errorf("the flush waited behind another statement for %s, and was ended", h.deadline)
	}
	return err
}

// lock makes an idle moment. Unlike a flush, a lock that is given up leaves nobody waiting.
func lock(ctx context.Context, c *primary.Session, table binlog.TableName) error {
	ctx, cancel := context.WithTimeout(ctx, lockTime)
	defer cancel()
	_, err := c.Query(ctx, "LOCK TABLES "+table.Quoted()+" WRITE")
	switch code := wire.Code(err); {
	case code == mysql.ER_DBACCESS_DENIED_ERROR, code == mysql.ER_TABLEACCESS_DENIED_ERROR:
		return fmt.Errorf("%w: GRANT LOCK TABLES to the primary's account, so that heal can pause them for a moment", errInUse)
	case code != 0, errors.Is(err, context.DeadlineExceeded):
		return errInUse
	}
	return err
}

func (h *Healer) awaitIdle(ctx context.Context, c *primary.Session, table binlog.TableName) error {
	// SHOW OPEN TABLES silently leaves out what the account may not read.
	_, err := h.query(ctx, c, "SHOW COLUMNS FROM "+table.Quoted())
	switch code := wire.Code(err); {
	case code == mysql.ER_NO_SUCH_TABLE, code == mysql.ER_BAD_DB_ERROR:
		return errGone
	case code != 0:
		return fmt.Errorf("%w (%w)", errUnseen, err)
	case err != nil:
		return err
	}
	// With WHERE, MySQL 5.1 compares all open tables with each other, while no other query can open one.
	show := "SHOW OPEN TABLES FROM " + binlog.QuoteName(table.Database) + " LIKE " + sqltext.Literal(sqltext.EscapeLike(table.Name))
	for began := time.Now(); time.Since(began) < idleTime; {
		asked := time.Now()
		open, err := h.query(ctx, c, show)
		if err != nil || !inUse(open) {
			return err
		}
		select {
		case <-time.After(max(time.Millisecond, 2*time.Since(asked))):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return errInUse
}

func inUse(open wire.Result) bool {
	for i := range open.Rows {
		if open.Value(i, "In_use") != "0" {
			return true
		}
	}
	return false
}
