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

// shownOn51 is how a MySQL 5.1 replica shows an error 1236.
func shownOn51(sent string) string {
	return "Got fatal error 1236 from master when reading data from binary log: '" + sent[:min(len(sent), shownBy51)] + "'"
}

var (
	stopAt     = binlog.Position{File: "a-rather-long-host-name-bin.000042", Offset: 1086}
	inDetour   = binlog.Position{File: detour.Name{Start: stopAt, Digest: 0x9f3a61c0}.String(), Offset: 4000000000}
	longTables = []rewrite.Table{{Database: "shop", Name: strings.Repeat("a", 64)}, {Database: "shop", Name: strings.Repeat("b", 64)}}
)

func TestEveryStopIsKnownByItsCodeAndHasACure(t *testing.T) {
	for _, reason := range stop.Reasons() {
		sent := &stop.Error{Reason: reason, At: stopAt, Tables: longTables, Detail: "no GTID, limits.event: words that must not count"}
		wantAt := stopAt
		if reason == stop.Primary || reason == stop.GTID {
			wantAt = binlog.Position{}
		}
		m := parseMessage(shownOn51(sent.Message()))
		if m.reason != reason || m.at != wantAt || m.cut != (len(sent.Message()) >= shownBy51) {
			t.Errorf("%s: got %+v", sent.Message(), m)
		}
		hasCommands := reason.Judged() || reason == stop.LostPosition || reason == stop.GTID
		if cures[reason] == "" && !hasCommands && reason != stop.Primary {
			t.Errorf("%s has no cure", reason.Code())
		}
	}
}

func TestStopsOfTheFirstRelease(t *testing.T) {
	const judged = stop.Unreadable
	wants := map[error]message{
		stop.At(stopAt, stop.LostPosition, "no event starts there"):                                                       {reason: stop.LostPosition, at: stopAt},
		stop.At(inDetour, stop.LostPosition, (&rewrite.Refusal{Reason: rewrite.Twins, At: stopAt}).Error()):               {reason: stop.LostPosition, at: inDetour},
		stop.At(stopAt, stop.EventLimit, "an event is too large (2 GiB): raise limits.event"):                             {reason: stop.EventLimit, at: stopAt},
		stop.At(stopAt, stop.SpillLimit, "the transaction is larger than limits.spill allows: raise it"):                  {reason: stop.SpillLimit, at: stopAt},
		stop.At(stopAt, stop.CorruptLog, "no event starts here, or the binlog is corrupt"):                                {reason: stop.CorruptLog, at: stopAt},
		stop.At(stopAt, stop.GTID, "no GTID dumps"):                                                                       {reason: stop.GTID},
		stop.At(stopAt, stop.Past4GiB, "no dump can start past 4 GiB: start from the next file"):                          {at: stopAt},
		&rewrite.Refusal{Reason: rewrite.Twins, At: binlog.Position{File: strings.Repeat("x", 108) + ".1", Offset: 1086}}: {},
	}
	for reason := rewrite.Twins; reason <= rewrite.Corrupt; reason++ {
		wants[&rewrite.Refusal{Reason: reason, At: stopAt, Tables: longTables}] = message{reason: judged, at: stopAt}
		wants[&rewrite.Refusal{Reason: reason, At: stopAt}] = message{reason: judged, at: stopAt}
	}
	for sent, want := range wants {
		shown := shownOn51(signature + sent.Error())
		if got := parseMessage(shown); got.reason != want.reason || got.at != want.at {
			t.Errorf("%s: got %+v, want %+v", shown, got, want)
		}
	}
	if got := parseMessage(shownOn51("Could not find first log file name in binary log index file")); got.reason != stop.Primary {
		t.Errorf("the primary's own error was read as %+v", got)
	}
}

func FuzzParseMessage(f *testing.F) {
	f.Add("log: '[BM01] binlogmend: stop at mysql-bin.000001:1734 (shop.audit, shop.outbox): the rows fit'")
	f.Add("binlogmend: no GTID dumps")
	f.Fuzz(func(t *testing.T, shown string) {
		if m := parseMessage(shown); !strings.Contains(shown, m.at.File) || !strings.Contains(shown, m.text) {
			t.Errorf("%q was read as %+v", shown, m)
		}
	})
}

func TestEngineErrnoInAnyLanguage(t *testing.T) {
	const query = "' on query. Default database: 'shop'. Query: 'CREATE TABLE t (a DECIMAL(10, 2))'"
	for text, want := range map[string]string{
		"Can't create table 'shop.t' (errno: -1)":                                  "-1",
		"Kann Tabelle 'shop.t (a: 5)' nicht erzeugen (Fehler: 121)":                "121",
		"Can't create table `shop`.`t` (errno: 184 \"Tablespace already exists\")": "184",
		"Ne peut créer la table 'shop.t' (Errcode: 17)":                            "17",
		"Unknown error 1005": "",
	} {
		if got := (thread{message: "Error '" + text + query}).engineErrno(); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestTheUndoneFlagKeepsANameWhole(t *testing.T) {
	partial := []partialTable{{table: binlog.TableName{Database: "a,b", Name: "c"}}, {table: binlog.TableName{Database: "d", Name: "e"}}}
	if got, want := undone(partial), `--undone '"a,b.c",d.e'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
