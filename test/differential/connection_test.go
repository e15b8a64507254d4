package differential

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/test/testbed"
)

// connection runs a world's statements, and keeps them for the report of a failure.
type connection struct {
	t       *testing.T
	world   *world
	primary *testbed.Server
	session *testbed.Session
	script  []string
}

func connect(t *testing.T, w *world, primary *testbed.Server) *connection {
	session, err := primary.Session()
	testbed.Must(t, err)
	return &connection{t: t, world: w, primary: primary, session: session}
}

func (c *connection) close() {
	c.session.Close()
	if c.t.Failed() {
		c.t.Log(strings.Join(c.script, "\n"))
	}
}

func (c *connection) run(sql string) error {
	var err error
	if strings.HasPrefix(sql, elsewhere) {
		err = c.primary.Exec("USE "+database, sql)
	} else {
		err = c.session.Exec(sql)
	}
	end, _ := c.primary.Position() // if the server is gone, err says so
	c.script = append(c.script, fmt.Sprintf("%s; -- error %d, logged up to %d", sql, testbed.ErrorCode(err), end.Offset))
	return err
}

func (c *connection) mustRun(statements ...string) {
	for _, sql := range statements {
		testbed.Must(c.t, c.run(sql))
	}
}

// mistakes are the errors that show a fault of the generator. Random statements may meet any other.
var mistakes = []int{0, mysql.ER_PARSE_ERROR, mysql.ER_BAD_FIELD_ERROR, mysql.ER_WRONG_VALUE_COUNT_ON_ROW}

// try runs statements that may fail.
func (c *connection) try(statements []string) {
	if c.primary.Flavor != testbed.Legacy { // DDL would wait for the transaction
		isElsewhere := func(sql string) bool { return strings.HasPrefix(sql, elsewhere) }
		others := slices.DeleteFunc(slices.Clone(statements), func(sql string) bool { return !isElsewhere(sql) })
		statements = append(slices.DeleteFunc(statements, isElsewhere), others...)
	}
	for i := 0; i < len(statements); i++ {
		err := c.run(statements[i])
		if code := testbed.ErrorCode(err); err != nil && slices.Contains(mistakes, code) && (code == 0 || !c.world.has(laterDDL)) {
			c.t.Fatal(err)
		}
		if err != nil && statements[0] == autocommitOff && c.logsUndoneRows() {
			i = max(i, slices.Index(statements, "COMMIT")-1)
		}
	}
}

// logsUndoneRows reports whether going on after an error under LOCK TABLES would break the
// manual's assumption that the binlog of InnoDB tables holds no rows that were rolled back.
func (c *connection) logsUndoneRows() bool {
	return c.primary.Flavor == testbed.Legacy &&
		(c.world.has(laterDDL) || !slices.ContainsFunc(c.world.tables, func(t *table) bool { return t.engine != "InnoDB" }))
}
