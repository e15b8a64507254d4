package reading_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/testbed"
)

// oddColumns are types at the edges of their layouts, each with its longest value.
var oddColumns = [][2]string{
	{"MEDIUMINT", "-1"}, {"FLOAT(30)", "1"}, {"YEAR", "2155"}, {"TIME", "'-838:59:59'"}, {"DATETIME", "20100920123456"}, {"TIMESTAMP", "0"},
	{"DECIMAL(1,0)", "9"}, {"DECIMAL(9,9)", "0.1"}, {"DECIMAL(65,30)", "-1.5"}, {"DECIMAL(17,8) ZEROFILL", "1"},
	{"BIT(1)", "1"}, {"BIT(8)", "255"}, {"BIT(9)", "511"}, {"BIT(64)", "1"},
	{"CHAR(0)", "''"}, {"CHAR(255) CHARSET latin1", "REPEAT('a',255)"}, {"CHAR(85) CHARSET utf8", "REPEAT(_utf8 X'E282AC',85)"},
	{"CHAR(86) CHARSET utf8", "REPEAT(_utf8 X'E282AC',86)"}, {"CHAR(255) CHARSET utf8", "REPEAT(_utf8 X'E282AC',255)"},
	{"CHAR(128) CHARSET ucs2", "'a'"}, {"BINARY(255)", "'a'"},
	{"VARCHAR(0)", "''"}, {"VARBINARY(255)", "REPEAT('a',255)"}, {"VARBINARY(256)", "REPEAT('a',256)"},
	{"VARCHAR(85) CHARSET utf8", "REPEAT(_utf8 X'E282AC',85)"},
	{"TINYBLOB", "REPEAT('a',255)"}, {"TEXT", "REPEAT('a',300)"}, {"MEDIUMBLOB", "REPEAT('a',70000)"}, {"LONGTEXT", "''"},
	{"GEOMETRY", "GeomFromText('POINT(1 2)')"},
	{"ENUM(" + members(255) + ")", "255"}, {"ENUM(" + members(256) + ")", "256"},
	{"SET(" + members(9) + ")", "511"}, {"SET(" + members(24) + ")", "1"}, {"SET(" + members(33) + ")", "1"}, {"SET(" + members(64) + ")", "1"},
}

func members(n int) string {
	all := make([]string, n)
	for i := range all {
		all[i] = fmt.Sprintf("'m%d'", i)
	}
	return strings.Join(all, ",")
}

// writeOddRows changes rows of each odd column, also from both sides of an outer join, and gives their number.
func writeOddRows(t *testing.T, s *testbed.Server) (rows int) {
	s.MustExec(t, "CREATE DATABASE odd", "USE odd", "SET sql_mode = ''")
	for _, engine := range []string{"MyISAM", "InnoDB"} {
		for _, c := range oddColumns {
			s.MustExec(t,
				fmt.Sprintf("CREATE TABLE t (id INT PRIMARY KEY, a %s NULL, b %[1]s NOT NULL, n INT NOT NULL) ENGINE=%s", c[0], engine),
				fmt.Sprintf("INSERT INTO t VALUES (1, %s, %[1]s, 0), (2, NULL, %[1]s, 0), (3, NULL, %[1]s, 0)", c[1]),
				"UPDATE t x LEFT JOIN t y ON y.id = x.id + 2 SET x.a = NULL, y.n = 6",
				"UPDATE t SET id = id + 10, n = NULL",
				"DELETE FROM t", "DROP TABLE t")
			rows += 3 + 2 + 3 + 3
		}
	}
	return rows
}

// The repair is sound only if a true row is never ruled out.
func TestEveryRowOfARealServerIsAReadingOfItsTable(t *testing.T) {
	for _, flavor := range []testbed.Flavor{testbed.Legacy, testbed.MySQL57} {
		t.Run(string(flavor), func(t *testing.T) {
			testbed.Need(t, flavor)
			s := testbed.Start(t, flavor, testbed.Options{Binlog: true})
			want := writeOddRows(t, s)
			data, err := os.ReadFile(filepath.Join(s.DataDir, s.MustPosition(t).File))
			testbed.Must(t, err)

			var table reading.Table // each statement maps one
			var got int
			for rest := binlog.Event(data[binlog.FirstOffset:]); len(rest) > 0; rest = rest[rest.Size():] {
				var rows binlog.Rows
				if e := rest[:rest.Size()]; e.Type() == binlog.TableMapEvent {
					m, err := binlog.ParseTableMap(e, false)
					testbed.Must(t, err)
					table = reading.NewTable(m.Table, m.Columns)
				} else if rows.Parse(e, false) == nil {
					g, _ := new(reading.Reader).Read(&rows, []reading.Table{table}, []int32{0})
					got += len(g)
				}
			}
			if got != want {
				t.Errorf("%d of %d rows can be read", got, want)
			}
		})
	}
}
