package scan

import (
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/forge"
)

var alterations = map[string]string{
	"ALTER TABLE audit ADD INDEX (total)":                       "shop.audit",
	"alter online ignore table`a``b` . `c.d`comment 'x'":        "a`b.c.d",
	"/* ALTER TABLE x */ -- y\n# z\n ALTER\tTABLE\no.t$1 FORCE": "o.t$1",
	"/*!40000 ALTER TABLE `t` DISABLE KEYS */":                  "shop.t",
	"ALTER /*!50100 IGNORE */ TABLE \"t\" COMMENT 'x'":          "shop.t",
	"ALTER TABLE bücher COMMENT 'x'":                            "shop.bücher",
	"ALTER TABLE b\xfccher COMMENT 'x'":                         "shop.bücher",
	"CREATE UNIQUE INDEX `on` USING BTREE ON o.t(a)":            "o.t",
	"DROP INDEX i ON t":                                         "shop.t",
	"CREATE TABLE t (a INT, INDEX (a))":                         "",
	"ALTER DATABASE shop CHARSET utf8":                          "",
	"INSERT INTO t VALUES ('ALTER TABLE t')":                    "",
	"DROP INDEX i":                                              "",
	"ALTER TABLE /*":                                            "",
}

func TestAlteredTable(t *testing.T) {
	for text, want := range alterations {
		if table, ok := alteredTable([]byte(text), "shop"); ok != (want != "") || ok && table.String() != want {
			t.Errorf("%q gives %s, %t; want %q", text, table, ok, want)
		}
	}
}

func TestDisplay(t *testing.T) {
	for text, want := range map[string]string{
		"ALTER TABLE t\n\tCOMMENT 'x'":                        "ALTER TABLE t COMMENT 'x'",
		"ALTER TABLE t connection = 'mysql://u:secret@h/d/t'": "ALTER TABLE t connection ...",
		strings.Repeat("ü", 301):                              strings.Repeat("ü", 300) + " ...",
	} {
		if got := display([]byte(text)); got != want {
			t.Errorf("%q, want %q", got, want)
		}
	}
}

func TestOldAltersAreForgotten(t *testing.T) {
	var a alters
	l := forge.NewLog(false)
	for n := range 2*maxAlters + 1 {
		l.Take()
		l.Query("shop", "ALTER TABLE t"+strconv.Itoa(n))
		a.note(l.Bytes, false, sighting{})
	}
	for n, want := range map[int]bool{maxAlters - 1: false, maxAlters: true, 2 * maxAlters: true} {
		if _, found := a.last(binlog.TableName{Database: "shop", Name: "t" + strconv.Itoa(n)}); found != want {
			t.Errorf("table %d: found is %t", n, found)
		}
	}
}

func FuzzAlteredTable(f *testing.F) {
	for text := range alterations {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		table, ok := alteredTable(text, "shop")
		if !ok {
			return
		}
		if again, _ := alteredTable([]byte("ALTER TABLE "+table.Quoted()), ""); again != table || !utf8.ValidString(display(text)) {
			t.Errorf("%q reads back as %q", table, again)
		}
	})
}
