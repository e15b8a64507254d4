package scan

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"binlogmend/internal/mysql/binlog"
)

var reopenings = map[string]string{
	"ALTER TABLE audit ADD INDEX (total)":                                             "alter [shop.audit]",
	"alter online ignore table`a``b` . `c.d`comment 'x'":                              "alter [a`b.c.d]",
	"/* ALTER TABLE x */ -- y\n# z\n ALTER\tTABLE\no.t$1 FORCE":                       "alter [o.t$1]",
	"/*!40000 ALTER TABLE `t` DISABLE KEYS */":                                        "alter [shop.t]",
	"ALTER /*!50100 IGNORE */ TABLE \"t\" COMMENT 'x'":                                "alter [shop.t]",
	"ALTER TABLE bücher COMMENT 'x'":                                                  "alter [shop.bücher]",
	"ALTER TABLE b\xfccher COMMENT 'x'":                                               "alter [shop.bücher]",
	"ALTER TABLE t COMMENT 'cut, add sho":                                             "alter [shop.t]",
	"CREATE UNIQUE INDEX `on` USING BTREE ON o.t(a)":                                  "alter [o.t]",
	"DROP INDEX i ON t":                                                               "alter [shop.t]",
	"ALTER TABLE t ADD KEY (a, b), ADD c INT":                                         "locked_ddl [shop.t]",
	"ALTER TABLE t DROP `index`":                                                      "locked_ddl [shop.t]",
	"optimize table a, o.b":                                                           "locked_ddl [shop.a o.b]",
	"CREATE DEFINER=`root`@`localhost` TRIGGER g AFTER INSERT ON t FOR EACH ROW DO 1": "locked_ddl [shop.t]",
	"FLUSH TABLES /*!32323 `shop`.`a`, `o`.`b` */":                                    "flush [shop.a o.b]",
	"flush tables":                           "flush [] all",
	"DROP TABLE IF EXISTS a, b":              " [shop.a shop.b]",
	"RENAME TABLE a TO b, c TO a":            " [shop.a shop.c]",
	"FLUSH PRIVILEGES":                       "",
	"CREATE TABLE t (a INT, INDEX (a))":      "",
	"ALTER DATABASE shop CHARSET utf8":       "",
	"INSERT INTO t VALUES ('ALTER TABLE t')": "",
	"DROP INDEX i":                           "",
	"ALTER TABLE /*":                         "",
}

func TestParseReopening(t *testing.T) {
	for text, want := range reopenings {
		r, got := parseReopening(text, "shop"), ""
		if r.all {
			got = fmt.Sprint(r.kind, " ", r.tables, " all")
		} else if len(r.tables) > 0 {
			got = fmt.Sprint(r.kind, " ", r.tables)
		}
		if got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestDisplay(t *testing.T) {
	for text, want := range map[string]string{
		"ALTER TABLE t\n\tCOMMENT 'x'":                               "ALTER TABLE t COMMENT 'x'",
		"ALTER TABLE t connection = 'mysql://u:secret@h/d/t'":        "ALTER TABLE t connection ...",
		"CREATE TRIGGER g AFTER INSERT ON t FOR EACH ROW SET @a = 1": "CREATE TRIGGER g AFTER INSERT ON t FOR EACH ROW ...",
		strings.Repeat("ü", 301):                                     strings.Repeat("ü", 300) + " ...",
	} {
		if got := display(text); got != want {
			t.Errorf("%q, want %q", got, want)
		}
	}
}

func TestOldAltersAreForgotten(t *testing.T) {
	var c causes
	for n := range 2*maxCandidates + 1 {
		c.statement(binlog.Query{Database: []byte("shop"), Text: []byte("ALTER TABLE t" + strconv.Itoa(n))}, sighting{})
	}
	for n, want := range map[int]bool{maxCandidates - 1: false, maxCandidates: true, 2 * maxCandidates: true} {
		if found := c.last(binlog.TableName{Database: "shop", Name: "t" + strconv.Itoa(n)}) != nil; found != want {
			t.Errorf("table %d: found is %t", n, found)
		}
	}
}

func FuzzParseReopening(f *testing.F) {
	for text := range reopenings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, table := range parseReopening(text, "shop").tables {
			if again := parseReopening("ALTER TABLE "+table.Quoted(), "").tables; len(again) != 1 || again[0] != table || !utf8.ValidString(display(text)) {
				t.Errorf("%q reads back as %q", table, again)
			}
		}
	})
}
