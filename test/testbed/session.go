package testbed

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
)

// Session is one connection, for one goroutine at a time. It uses none of the
// product's protocol code, so that a fault there cannot hide itself.
type Session struct{ conn *client.Conn }

// Dial logs in to a server or a proxy, at host:port or the path of a socket.
func Dial(address, user, password string) (*Session, error) {
	conn, err := client.ConnectWithTimeout(address, user, password, "", 10*time.Second, func(conn *client.Conn) error {
		conn.ReadTimeout = 5 * Patience
		return conn.SetCollation("utf8_general_ci") // the default is unknown to 5.1
	})
	if err != nil {
		return nil, err
	}
	return &Session{conn}, nil
}

// Result is what a query gave, as text. NULL is "NULL", as the mysql client prints it.
type Result struct {
	Columns []string
	Rows    [][]string
}

// Get is a row's value in the named column, or "" if there is no such row or column.
func (r Result) Get(row int, column string) string {
	i := slices.IndexFunc(r.Columns, func(name string) bool { return strings.EqualFold(name, column) })
	if i < 0 || row >= len(r.Rows) {
		return ""
	}
	return r.Rows[row][i]
}

// Query runs one statement.
func (s *Session) Query(sql string) (Result, error) {
	answer, err := s.conn.Execute(sql)
	if err != nil {
		return Result{}, fmt.Errorf("%.200s: %w", sql, err)
	}
	defer answer.Close()
	var result Result
	if !answer.HasResultset() {
		return result, nil
	}
	for _, field := range answer.Fields {
		result.Columns = append(result.Columns, string(field.Name))
	}
	for _, data := range answer.RowDatas {
		row := make([]string, len(answer.Fields))
		for i := range row {
			value, null, size, err := mysql.LengthEncodedString(data)
			if err != nil {
				return Result{}, err
			}
			row[i], data = string(value), data[size:]
			if null {
				row[i] = "NULL"
			}
		}
		result.Rows = append(result.Rows, row)
	}
	return result, nil
}

// Exec runs statements up to the first error.
func (s *Session) Exec(statements ...string) error {
	for _, sql := range statements {
		if _, err := s.Query(sql); err != nil {
			return err
		}
	}
	return nil
}

// Close ends the session.
func (s *Session) Close() {
	if s.conn.Quit() != nil {
		_ = s.conn.Close()
	}
}

// ErrorCode is the number of the error with which a server answered, or 0 for any other error.
func ErrorCode(err error) int {
	if refusal, ok := errors.AsType[*mysql.MyError](err); ok {
		return int(refusal.Code)
	}
	return 0
}

// Statements cuts a script for the mysql client into statements. It knows DELIMITER and
// whole-line comments. A statement must end where a line ends.
func Statements(script string) []string {
	var statements []string
	var pending strings.Builder
	delimiter := ";"
	for line := range strings.Lines(script) {
		trimmed := strings.TrimSpace(line)
		if next, ok := strings.CutPrefix(trimmed, "DELIMITER "); ok {
			delimiter = strings.TrimSpace(next)
			continue
		}
		if trimmed == "" || strings.HasPrefix(trimmed, "--") {
			continue
		}
		pending.WriteString(line)
		if strings.HasSuffix(trimmed, delimiter) {
			statements = append(statements, strings.TrimSuffix(strings.TrimSpace(pending.String()), delimiter))
			pending.Reset()
		}
	}
	if pending.Len() > 0 {
		statements = append(statements, strings.TrimSpace(pending.String()))
	}
	return statements
}
