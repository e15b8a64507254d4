package doctor

import (
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
	"binlogmend/internal/stream/detour"
	"binlogmend/rewrite"
)

var creates = map[string]string{
	"CREATE TABLE t (id INT)":                                 "shop.t",
	"create table`gift-cards`(id INT)":                        "shop.gift-cards",
	"CREATE TABLE IF NOT EXISTS `a``b` . \"c.d\" LIKE x":      "a`b.c.d",
	"/* app */ CREATE TABLE /*!32312 IF NOT EXISTS*/ t (id)":  "shop.t",
	"-- note\n# more\nCREATE OR REPLACE TABLE db.1t SELECT 1": "db.1t",
	"CREATE TABLE tablet ENGINE=HEAP SELECT 1":                "shop.tablet",
	"CREATE TABLE café (id INT)":                              "shop.café",
	"CREATE TABLE caf\xe9 (id INT)":                           "shop.café",
	"CREATE TEMPORARY TABLE t (id INT)":                       "",
	"CREATE TABLESPACE t ADD DATAFILE 't.ibd'":                "",
	"/* CREATE TABLE a (i INT) */ DROP TABLE t":               "",
	"/* a */ INSERT INTO x /* b */ CREATE TABLE t (i INT)":    "",
	"ALTER TABLE t ADD c INT":                                 "",
	"CREATE TABLE orde":                                       "",
	"CREATE TABLE orde'":                                      "",
	"CREATE TABLE `orde":                                      "",
	"CREATE TABLE db.":                                        "",
	"CREATE TABLE IF NOT EXISTS orde":                         "",
}

func TestCreatedTable(t *testing.T) {
	for sql, want := range creates {
		if table, ok := createdTable("shop", sql); ok != (want != "") || ok && table.String() != want {
			t.Errorf("%q: got %q, %t; want %q", sql, table, ok, want)
		}
	}
	if table, ok := createdTable("", "CREATE TABLE t (id INT)"); ok {
		t.Errorf("got %q with no database", table)
	}
}

// Whatever name is found survives quoting, and cannot lead out of its folder.
func FuzzCreatedTable(f *testing.F) {
	for sql := range creates {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		table, ok := createdTable("shop", sql)
		if !ok {
			return
		}
		if again, _ := createdTable("", "CREATE TABLE "+table.Quoted()+" (id INT)"); again != table {
			t.Errorf("%q became %q", table, again)
		}
		if name := fileName(table.Name); name == "" || strings.ContainsAny(name, "./\\#' *\x00") {
			t.Errorf("%q is filed as %q", table.Name, name)
		}
	})
}

func TestParseStop(t *testing.T) {
	at := binlog.Position{File: "a-rather-long-host-name-bin.000042", Offset: 1086}
	inDetour := binlog.Position{File: detour.Name{Start: at, Digest: 0x9f3a61c0}.String(), Offset: 4000000000}
	tables := []rewrite.Table{{Database: "shop", Name: strings.Repeat("a", 64)}, {Database: "shop", Name: strings.Repeat("b", 64)}}
	wants := map[error]proxyMessage{
		stop.At(at, stop.LostPosition, "no event starts there"):                                                           {kind: lost, at: at},
		stop.At(inDetour, stop.LostPosition, (&rewrite.Refusal{Reason: rewrite.Twins, At: at}).Error()):                   {kind: lost, at: inDetour},
		stop.At(at, stop.EventLimit, "an event is too large (2 GiB): raise limits.event"):                                 {kind: limit, at: at},
		stop.At(at, stop.SpillLimit, "the transaction is larger than limits.spill allows: raise it"):                      {kind: limit, at: at},
		stop.At(at, stop.Past4GiB, "no dump can start past 4 GiB: start from the next file"):                              {kind: otherStop, at: at},
		&rewrite.Refusal{Reason: rewrite.Twins, At: binlog.Position{File: strings.Repeat("x", 108) + ".1", Offset: 1086}}: {},
	}
	for reason := rewrite.Twins; reason <= rewrite.Corrupt; reason++ {
		wants[&rewrite.Refusal{Reason: reason, At: at, Tables: tables}] = proxyMessage{kind: refusal, at: at}
		wants[&rewrite.Refusal{Reason: reason, At: at}] = proxyMessage{kind: refusal, at: at}
	}
	for sent, want := range wants {
		shown := []rune(stopMark + sent.Error())
		message := "Got fatal error 1236 from master when reading data from binary log: '" + string(shown[:min(len(shown), 128)]) + "'"
		if got, ok := parseStop(thread{errno: 1236, message: message}); !ok || got.kind != want.kind || got.at != want.at {
			t.Errorf("%s: got %+v, want %+v", message, got, want)
		}
	}
	if got, ok := parseStop(thread{errno: 1236, message: "Could not find first log file name in binary log index file"}); ok {
		t.Errorf("the primary's own error was read as %+v", got)
	}
}

func FuzzParseStop(f *testing.F) {
	f.Add("log: 'binlogmend: stop at mysql-bin.000001:1734 (shop.audit, shop.outbox): the rows fit'")
	f.Add("binlogmend: no GTID dumps")
	f.Fuzz(func(t *testing.T, message string) {
		if s, _ := parseStopText(message); s.kind == refusal && (s.at.File == "" || !strings.Contains(message, s.at.File)) {
			t.Errorf("%q: explain would be sent to %q", message, s.at)
		}
	})
}
