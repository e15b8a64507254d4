package schema

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/internal/stop"
)

// session reads the schema over one connection.
type session struct{ *primary.Session }

// passingCodes are the errors of a server that is busy or going down.
var passingCodes = []uint16{
	mysql.ER_OUTOFMEMORY, mysql.ER_OUT_OF_RESOURCES, mysql.ER_SERVER_SHUTDOWN, mysql.ER_NET_READ_INTERRUPTED,
	mysql.ER_NET_WRITE_INTERRUPTED, mysql.ER_LOCK_WAIT_TIMEOUT, mysql.ER_LOCK_DEADLOCK, mysql.ER_USER_LIMIT_REACHED,
	mysql.ER_QUERY_INTERRUPTED, 1927 /* MariaDB: connection killed */, 1969, 3024, /* statement timed out */
}

// queryTime bounds a query. One that opens a table waits behind any FLUSH, and that behind any long query.
const queryTime = 20 * time.Second

func (c session) query(ctx context.Context, sql string) (wire.Result, error) {
	defer stop.Waiting(ctx, stop.ForSchema, "no answer yet to "+sql)()
	ctx, cancel := context.WithTimeout(ctx, queryTime)
	defer cancel()
	result, err := c.Query(ctx, sql)
	if err == nil {
		return result, nil
	}
	if code := wire.Code(err); code != 0 && !slices.Contains(passingCodes, code) {
		return result, unavailablef("the primary does not show it (%v)", err)
	}
	return result, fmt.Errorf("%s: %w", sql, err)
}

// list queries information_schema, which leaves out with a warning what it fails to read.
func (c session) list(ctx context.Context, sql string) ([][]string, error) {
	result, err := c.query(ctx, sql)
	if err != nil {
		return nil, err
	}
	warnings, err := c.query(ctx, "SHOW WARNINGS")
	for i := range warnings.Rows {
		const noDefiner, noCreationContext = "1454", "1603" // a trigger from 5.0 is listed all the same
		if code := warnings.Value(i, "Code"); code != noDefiner && code != noCreationContext {
			return nil, unavailablef("the primary shows only a part of it (%s)", warnings.Value(i, "Message"))
		}
	}
	return result.Rows, err
}

func (c session) foldsCase(ctx context.Context) (bool, error) {
	variable, err := c.query(ctx, "SELECT @@lower_case_table_names AS fold")
	return variable.Value(0, "fold") != "0", err
}
