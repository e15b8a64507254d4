package heal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
)

// Statement reopens a table, which gives it a real id. LOCAL keeps it out of the binlog.
func Statement(table binlog.TableName) string { return "FLUSH LOCAL TABLES " + table.Quoted() }

const idleTries = 20

// These failures are about one table.
var (
	errInUse  = errors.New("the table is in constant use, and a flush could block its writers")
	errUnseen = errors.New("the primary's account cannot see whether the table is in use: GRANT SELECT on it, unless it has been dropped")
)

func (h *Healer) heal(ctx context.Context, table binlog.TableName) error {
	c, err := h.connect(ctx)
	if err != nil {
		return err
	}
	defer c.Quit()
	if err := h.awaitIdle(ctx, c, table); err != nil {
		return err
	}
	return h.flush(ctx, c, table)
}

func (h *Healer) flush(ctx context.Context, c *wire.Client, table binlog.TableName) error {
	_, err := h.query(ctx, c, Statement(table))
	switch {
	case wire.Code(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR:
		return fmt.Errorf("%w: GRANT RELOAD ON *.* to the primary's account, or set heal: false", err)
	case !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled):
		return err
	}
	// Closing its connection does not end a flush that waits.
	if err := h.kill(context.WithoutCancel(ctx), c.ID()); err != nil {
		return fmt.Errorf("the flush waited for %s, and may still: run KILL %d on the primary, since that failed here: %w", h.deadline, c.ID(), err)
	}
	return fmt.Errorf("the flush waited behind another statement for %s, and was ended", h.deadline)
}

func (h *Healer) query(ctx context.Context, c *wire.Client, sql string) (wire.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, h.deadline)
	defer cancel()
	return c.Query(ctx, sql)
}

// awaitIdle looks for a moment at which no statement uses the table. A flush
// behind a long one blocks all who come later, even after the flush is killed.
func (h *Healer) awaitIdle(ctx context.Context, c *wire.Client, table binlog.TableName) error {
	// SHOW OPEN TABLES silently leaves out what the account may not read.
	if _, err := h.query(ctx, c, "SHOW COLUMNS FROM "+table.Quoted()); wire.Code(err) != 0 {
		return fmt.Errorf("%w (%w)", errUnseen, err)
	} else if err != nil {
		return err
	}
	for range idleTries {
		open, err := h.query(ctx, c, "SHOW OPEN TABLES FROM "+binlog.QuoteName(table.Database)+" WHERE In_use > 0")
		if err != nil {
			return err
		}
		busy := false
		for i := range open.Rows {
			busy = busy || open.Value(i, "Table") == table.Name
		}
		if !busy {
			return nil
		}
		select {
		case <-time.After(h.idleWait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return errInUse
}

func (h *Healer) kill(ctx context.Context, id uint32) error {
	ctx, cancel := context.WithTimeout(ctx, usualTiming.deadline)
	defer cancel()
	c, err := h.connect(ctx)
	if err != nil {
		return err
	}
	defer c.Quit()
	if _, err = c.Query(ctx, fmt.Sprintf("KILL %d", id)); wire.Code(err) == mysql.ER_NO_SUCH_THREAD {
		return nil
	}
	return err
}
