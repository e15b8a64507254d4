package wire

import (
	"context"
	"errors"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
)

// Result is what a query gave, as text. NULL is the empty string.
type Result struct {
	Columns []string
	Rows    [][]string
}

// Value is a row's value in the column with that name, in any letter case, or "" if there is none.
func (r Result) Value(row int, column string) string {
	for i, name := range r.Columns {
		if strings.EqualFold(name, column) && row < len(r.Rows) {
			return r.Rows[row][i]
		}
	}
	return ""
}

// Query runs one statement. If ctx ends first, the connection is closed.
func (c *Client) Query(ctx context.Context, sql string) (result Result, err error) {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, queryTime)
		defer cancel()
	}
	result.Columns, err = c.Each(ctx, sql, func(values [][]byte) error {
		row := make([]string, len(values))
		for i, value := range values {
			row[i] = string(value)
		}
		result.Rows = append(result.Rows, row)
		return nil
	})
	if err != nil {
		return Result{}, err
	}
	return result, nil
}

// Each runs one statement, and gives its rows as they come. A value is nil only if it is NULL, and
// is valid during that call. After any error but the server's own, the connection can only be closed.
func (c *Client) Each(ctx context.Context, sql string, take func(row [][]byte) error) (columns []string, err error) {
	err = c.guard(ctx, func() (err error) {
		c.conn.ResetSequence()
		if err = c.conn.WritePacket(append([]byte{0, 0, 0, 0, mysql.COM_QUERY}, sql...)); err == nil {
			columns, err = c.readResult(take)
		}
		return err
	})
	return columns, err
}

var errResult = errors.New("malformed result from the server")

// readResult stands in for go-mysql's, which makes room for as many columns as
// the first packet states, and so can end the process.
//
//	OK, or:  column count  a packet for each column  EOF  a packet for each row  EOF
func (c *Client) readResult(take func(row [][]byte) error) (columns []string, err error) {
	first, err := c.packet()
	if err != nil || first[0] == mysql.OK_HEADER {
		return nil, err
	}
	const nameField = 4 // after the catalog, the database and two names of the table
	count := binlog.NewCursor(first)
	width := count.Count()
	if count.Short() {
		return nil, errResult
	}
	err = c.eachRecord(nameField+1, func(fields [][]byte) error {
		columns = append(columns, string(fields[nameField]))
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(columns) != width {
		return nil, errResult
	}
	return columns, c.eachRecord(width, take)
}

// eachRecord reads packets up to an EOF, and gives the first n values of each.
func (c *Client) eachRecord(n int, take func([][]byte) error) error {
	const null, longestEOF = 0xfb, 8
	record := make([][]byte, n)
	for {
		payload, err := c.packet()
		if err != nil || payload[0] == mysql.EOF_HEADER && len(payload) <= longestEOF {
			return err
		}
		in := binlog.NewCursor(payload)
		for i := range record {
			if at := in.Offset(); at < len(payload) && payload[at] == null {
				in.Byte()
				record[i] = nil
			} else {
				record[i] = in.Bytes(in.Count())
			}
		}
		if in.Short() {
			return errResult
		}
		if err := take(record); err != nil {
			return err
		}
	}
}

// packet reads a payload that is neither empty nor the server's error.
func (c *Client) packet() ([]byte, error) {
	payload, err := c.conn.ReadPacket()
	switch {
	case err != nil:
		return nil, err
	case len(payload) == 0:
		return nil, errResult
	case payload[0] == mysql.ERR_HEADER:
		return nil, c.conn.HandleErrorPacket(payload)
	}
	return payload, nil
}
