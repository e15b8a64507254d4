package explain

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"binlogmend/config"
	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/setup"
	"binlogmend/internal/terminal"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// sample is a type, and pairs of an SQL value and how it is shown. A lone value is shown as it is written, without quotes.
type sample struct {
	declared string
	values   []string
}

var samples = []sample{
	{"TINYINT", []string{"-128", "127", "NULL"}},
	{"TINYINT UNSIGNED", []string{"255"}},
	{"SMALLINT", []string{"-32768"}},
	{"MEDIUMINT", []string{"-8388608", "8388607"}},
	{"MEDIUMINT UNSIGNED ZEROFILL", []string{"16777215"}},
	{"INT", []string{"-1"}},
	{"INT UNSIGNED", []string{"4294967295"}},
	{"BIGINT", []string{"-9223372036854775808"}},
	{"BIGINT UNSIGNED", []string{"18446744073709551615"}},
	{"FLOAT", []string{"0.1", "0", "-3.4e+38"}},
	{"FLOAT(7,2)", []string{"12345.67"}},
	{"DOUBLE", []string{"0.1", "-1.0000000000000002", "1.7e+308"}},
	{"DECIMAL(20,6)", []string{"12345.678901", "-0.000001", "0.000000"}},
	{"DECIMAL(9,0)", []string{"-999999999", "0"}},
	{"DECIMAL(9,9)", []string{"0.000000012"}},
	{"DECIMAL(65,30)", []string{"-12345678901234567890000000001234567.000000000123456789012345678901"}},
	{"BIT(1)", []string{"b'1'→b'1'"}},
	{"BIT(11)", []string{"1029→b'10000000101'"}},
	{"BIT(64)", []string{"9223372036854775809→b'1" + strings.Repeat("0", 62) + "1'"}},
	{"YEAR", []string{"2155", "1901", "0"}},
	{"DATE", []string{"'9999-12-31'", "'0000-00-00'", "'2010-00-00'"}},
	{"TIME", []string{"'-838:59:59'", "'00:00:00'", "'12:34:56'"}},
	{"DATETIME", []string{"'2010-09-20 12:34:56'", "'0000-00-00 00:00:00'"}},
	{"TIMESTAMP NULL", []string{"'2038-01-19 03:14:07'→2038-01-19 03:14:07 UTC", "'0000-00-00 00:00:00'"}},
	{"CHAR(10)", []string{`'it''s'→"it's"`, `''→""`, `'a\\b'→"a\\b"`}},
	{"CHAR(120) CHARSET utf8", []string{`'订单'→"订单"`}},
	{"VARCHAR(40) CHARSET latin1", []string{`'größe €'→"größe €"`, `CHAR(27, 91, 50, 74, 10, 0)→"\x1b[2J\n\x00"`}},
	{"VARCHAR(300) CHARSET utf8", []string{`_utf8 X'E280AE41'→"\u202eA"`, `REPEAT('订', 100)→"` + strings.Repeat("订", 21) + `"... (300 bytes)`}},
	{"VARCHAR(10) CHARSET ucs2", []string{`'aб'→"aб"`, `_ucs2 X'4142'→"䅂"`}},
	{"VARCHAR(10) CHARSET cp1251", []string{`'да'→"да"`}},
	{"VARCHAR(10) CHARSET gbk", []string{`'订单'→"订单"`}},
	{"BINARY(4)", []string{"X'FF01'→0xFF010000", `'wxyz'→"wxyz"`, "'a '→0x61200000"}},
	{"VARBINARY(4)", []string{"X'0027'→0x0027"}},
	{"TINYBLOB", []string{`'t'→"t"`}},
	{"MEDIUMTEXT", []string{`'text'→"text"`}},
	{"LONGBLOB", []string{"REPEAT(X'FE', 999)→0x" + strings.Repeat("FE", 64) + "... (999 bytes)"}},
	{`ENUM('a', 'it''s, (so)', 'b\\c', ' unsigned', 'é') CHARSET utf8`, []string{`2→"it's, (so)"`, `3→"b\\c"`, `5→"é"`, "'none'→0"}},
	{"SET('x', 'y', 'z')", []string{`'x,z'→"x,z"`, `''→""`}},
	{"POINT", []string{"GeomFromText('POINT(1 2)')→0x000000000101000000000000000000F03F0000000000000040"}},
}

var fractions = []sample{
	{"TIME(1)", []string{"'-00:00:00.1'", "'12:34:56.7'"}},
	{"TIME(4)", []string{"'-838:59:58.0001'"}},
	{"TIME(6)", []string{"'-01:02:03.000004'", "'838:59:58.999999'"}},
	{"DATETIME(3)", []string{"'2010-12-31 23:59:59.012'"}},
	{"DATETIME(6)", []string{"'9999-01-01 00:00:00.000001'"}},
	{"TIMESTAMP(5) NULL", []string{"'2010-09-20 12:34:56.00120'→2010-09-20 12:34:56.00120 UTC"}},
}

// A real server logs each value, names its column, and runs the condition that is printed for it.
func TestValuesOfARealServer(t *testing.T) {
	t.Parallel()
	for _, flavor := range []testbed.Flavor{testbed.MariaDB, testbed.MySQL57, testbed.Legacy} {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			server := testbed.Start(t, flavor, testbed.Options{Binlog: true})
			server.MustExec(t, "SET NAMES utf8", "SET sql_mode = '', time_zone = '+00:00'", "CREATE DATABASE shop")
			if flavor == testbed.MariaDB {
				server.MustExec(t, "SET GLOBAL mysql56_temporal_format = 0")
				checkValues(t, server, "old", samples)
				server.MustExec(t, "SET GLOBAL mysql56_temporal_format = 1")
			}
			if flavor == testbed.Legacy {
				checkValues(t, server, "kinds", samples)
			} else {
				checkValues(t, server, "kinds", slices.Concat(samples, fractions))
			}
			checkHostileNames(t, server)
			checkBadPositions(t, server)
		})
	}
}

func configFor(t *testing.T, server *testbed.Server) *config.Config {
	t.Helper()
	cfg, err := config.Parse("test.yaml", []byte(testbed.Config(server.Addr)))
	testbed.Must(t, err)
	return cfg
}

func checkValues(t *testing.T, server *testbed.Server, table string, samples []sample) {
	const rows = 4
	var definitions, tuples []string
	for i, s := range samples {
		definitions = append(definitions, fmt.Sprintf("c%d %s", i, s.declared))
	}
	value := func(s sample, row int) (sql, shown string) {
		sql, shown, paired := strings.Cut(s.values[row%len(s.values)], "→")
		if !paired {
			shown = strings.Trim(sql, "'")
		}
		return sql, shown
	}
	for row := range rows {
		values := make([]string, len(samples))
		for i, s := range samples {
			values[i], _ = value(s, row)
		}
		tuples = append(tuples, "("+strings.Join(values, ", ")+")")
	}
	server.MustExec(t, "CREATE TABLE shop."+table+" ("+strings.Join(definitions, ", ")+") ENGINE=MyISAM")
	at := server.MustPosition(t)
	server.MustExec(t, "INSERT INTO shop."+table+" VALUES "+strings.Join(tuples, ", "))

	opened := setup.Open(configFor(t, server))
	defer opened.Close()
	tx, err := fetch(t.Context(), opened.Primary, opened.Judge, at)
	testbed.Must(t, err)
	defer tx.close()
	// The conditions may lean on none of this.
	session, err := server.Session()
	testbed.Must(t, err)
	defer session.Close()
	testbed.Must(t, session.Exec("SET NAMES latin1", "SET sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES', time_zone = '+05:30'"))

	row, dice := 0, rand.New(rand.NewPCG(1, 0))
	for raw := range tx.rowsEvents() {
		e := read(new(reading.Reader), raw)
		d := describe(t.Context(), columnsOf(server), e.tables[0])
		if d.whyUnnamed != "" {
			t.Fatal(d.whyUnnamed)
		}
		for _, logged := range e.left {
			_, image := e.images(logged)
			var tests, garbled []string
			for i, v := range image {
				c := &d.columns[i]
				if _, want := value(samples[i], row); c.show(v, false) != want {
					t.Errorf("%s: got %s, want %s", samples[i].declared, c.show(v, false), want)
				}
				tests = append(tests, "SUM("+c.test(v)+")")
				// A wrong reading gives any bytes, and must not make the statement fail.
				v.Bytes = bytes.Clone(v.Bytes)
				for j := range v.Bytes {
					v.Bytes[j] = byte(dice.Uint32())
				}
				garbled = append(garbled, c.test(v))
			}
			found, err := session.Query("SELECT " + strings.Join(tests, ", ") + " FROM shop." + table)
			testbed.Must(t, err)
			for i, s := range samples {
				want := (rows - row%len(s.values) + len(s.values) - 1) / len(s.values)
				if found.Rows[0][i] != strconv.Itoa(want) {
					t.Errorf("%s: %s gives %s, want %d", s.declared, tests[i], found.Rows[0][i], want)
				}
			}
			if err := session.Exec("SELECT COUNT(*) FROM shop." + table + " WHERE " + strings.Join(garbled, " OR ")); err != nil {
				t.Errorf("%v in: %s", err, garbled)
			}
			row++
		}
	}
	if row != rows {
		t.Errorf("read %d rows, want %d", row, rows)
	}
}

var printedSQL = regexp.MustCompile(`(?ms)^  (?:SELECT|SET @q|PREPARE|EXECUTE|FLUSH) .*?;$`)

// checkHostileNames pastes what is printed into a real server and into the config.
func checkHostileNames(t *testing.T, server *testbed.Server) {
	for _, name := range []string{"a`b'c\"d\\e, [f]: #g", "up\x1b[2J\n\u202e!", "*", "123"} {
		odd := forge.NewTable(0, name, forge.Key, forge.Int)
		server.MustExec(t, "CREATE TABLE IF NOT EXISTS shop.audit (id INT, total INT) ENGINE=MyISAM",
			"CREATE TABLE "+odd.Name.Quoted()+" ("+binlog.QuoteName(name)+" INT, total INT) ENGINE=MyISAM",
			"INSERT INTO "+odd.Name.Quoted()+" VALUES (1, 10)")
		s := statementOf([]*forge.Table{audit, odd}, pair(odd, 1))
		s.ask = columnsOf(server)
		report := s.explain(t, start)
		var found [][]string
		for _, sql := range printedSQL.FindAllString(report, -1) {
			for step := range strings.SplitSeq(strings.ReplaceAll(sql, "; PREPARE q FROM @q; ", "\x00PREPARE q FROM @q\x00"), "\x00") {
				found = append(found, server.MustQuery(t, step).Rows...)
			}
		}
		if got := fmt.Sprint(found); got != "[[1a 0] [1b 1]]" {
			t.Errorf("the SQL gives %s in:\n%s", got, report)
		}
		mustHave(t, s.with(rulesIn(report, "rows:")[1]).explain(t, start), "Replicas do not stop")
	}
}

func checkBadPositions(t *testing.T, server *testbed.Server) {
	run := func(file string, offset uint64) (string, error) {
		var out strings.Builder
		err := Run(t.Context(), &out, configFor(t, server), binlog.Position{File: file, Offset: offset}, Options{})
		return out.String(), err
	}
	mustFail := func(file string, offset uint64, want string) {
		if out, err := run(file, offset); err == nil || !strings.Contains(err.Error(), want) || out != "" {
			t.Errorf("%s:%d gives %q and %v, want %q", file, offset, out, err, want)
		}
	}
	end := server.MustPosition(t)
	report, err := run("/var/lib/mysql/"+end.File, end.Offset-1)
	testbed.Must(t, err)
	mustHave(t, report, "Replicas do not stop", "123=1, total=10")
	mustFail(end.File, end.Offset, fmt.Sprint("the binlog ends at offset ", end.Offset))
	server.MustExec(t, "FLUSH LOGS")
	mustFail(end.File, 1<<33, "past the end of that file")
	mustFail("mysql-bin.000099", 4, "SHOW BINARY LOGS")
	mustFail("mysql-bin.0-detour-000001-500", 600, "starts at mysql-bin.000001:500")
}

func FuzzNameInRule(f *testing.F) {
	for _, name := range []string{"true", "a.b", "`", "\u0085\u2028\ufeff\x7f", " ", "%", "null", "1e3", "é订", "\U000e0001", "a:1"} {
		f.Add(name, name)
	}
	f.Fuzz(func(t *testing.T, database, name string) {
		if database == "" || name == "" || strings.ToValidUTF8(database+"."+name, "") != database+"."+name {
			t.Skip("no server has such a name")
		}
		table := binlog.TableName{Database: database, Name: name}
		rule := strings.Join(rowsRule(binlog.Position{File: "my host: #bin.000001", Offset: 4}, scalars([]binlog.TableName{table, table})), "\n")
		got := scene{rules: rule}.config(t).Rules[0]
		if !terminal.Printable(strings.ReplaceAll(rule, "\n", "")) || got.File != "my host: #bin.000001" || len(got.Rows) != 2 || got.Rows[1] != config.Table(table) {
			t.Errorf("%q is read as %+v", rule, got)
		}
	})
}

func FuzzLabels(f *testing.F) {
	f.Add("it's", `a\b,`)
	f.Add("", "''\n")
	f.Fuzz(func(t *testing.T, one, other string) {
		parseType(one)
		quote := strings.NewReplacer("'", "''", `\`, `\\`, "\n", `\n`, "\r", `\r`, "\x00", `\0`).Replace
		if got := parseType("enum('" + quote(one) + "','" + quote(other) + "')").labels; !slices.Equal(got, []string{one, other}) {
			t.Errorf("got %q", got)
		}
	})
}

// Any map and any bytes that it accepts can be shown and looked up.
func FuzzValue(f *testing.F) {
	for logged := range loggedAs {
		f.Add(byte(logged), []byte{4, 2}, bytes.Repeat([]byte{0x03}, 12), "binary")
		f.Add(byte(logged), []byte{6}, bytes.Repeat([]byte{0xff}, 12), "enum('a')")
		f.Add(byte(logged), []byte{}, make([]byte, 12), "int unsigned")
	}
	f.Add(byte(binlog.TypeTime2), []byte{200}, make([]byte, 120), "")
	f.Fuzz(func(t *testing.T, logged byte, meta, data []byte, declared string) {
		l := forge.NewLog(false)
		l.Take()
		l.Map(forge.NewTable(1, "t", forge.Column{Type: binlog.ColumnType(logged), Meta: meta}))
		m, err := binlog.ParseTableMap(l.Bytes, false)
		testbed.Must(t, err)
		d := describe(t.Context(), everyTableHas("c", declared), reading.Table{Columns: m.Columns})
		c := d.columns[0]
		if c.Unknown || c.Prefix == 0 && len(data) < int(c.Size) {
			return
		}
		v := reading.Value{Bytes: data[:min(len(data), int(c.Size))]}
		if shown, test := c.show(v, false), c.test(v); shown == "" || !terminal.Printable(shown+test) {
			t.Errorf("got %q and %q", shown, test)
		}
	})
}
