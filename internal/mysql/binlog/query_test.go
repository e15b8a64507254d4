package binlog_test

import (
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
)

func queryBody(status, text string) string {
	return "\x07\x00\x00\x00" + "\x02\x00\x00\x00" + "\x04" + "\x26\x04" + string([]byte{byte(len(status)), byte(len(status) >> 8)}) + status + "shop\x00" + text
}

func TestParseQuery(t *testing.T) {
	body := queryBody("status", "DROP TABLE t")
	q, err := binlog.ParseQuery(event(binlog.QueryEvent, body+"CRC!"), true)
	if err != nil || q.Thread != 7 || q.Seconds != 2 || q.ErrorCode != 1062 ||
		string(q.Status) != "status" || string(q.Database) != "shop" || string(q.Text) != "DROP TABLE t" {
		t.Errorf("%+v, %v", q, err)
	}
	for size := range strings.Index(body, "DROP") {
		_, err := binlog.ParseQuery(event(binlog.QueryEvent, body[:size]), false)
		wantMalformed(t, "a part of a Query", err)
	}
}

func TestRoleOfAQuery(t *testing.T) {
	for text, want := range map[string]binlog.Role{
		"BEGIN": binlog.RoleBegin, "XA START X'61',X'',1": binlog.RoleBegin,
		"COMMIT": binlog.RoleEnd, "ROLLBACK": binlog.RoleEnd, "XA COMMIT X'61',X'',1": binlog.RoleEnd, "XA ROLLBACK X'61',X'',1": binlog.RoleEnd,
		"ROLLBACK TO `s`": binlog.RoleQuery, "SAVEPOINT `COMMIT`": binlog.RoleQuery, "XA END X'61',X'',1": binlog.RoleQuery,
		"BEGIN NOT ATOMIC END": binlog.RoleQuery, "DO 1 -- COMMIT": binlog.RoleQuery, "": binlog.RoleQuery,
	} {
		for _, status := range []string{"", strings.Repeat("s", 300)} {
			body := queryBody(status, text)
			if plain, summed := event(binlog.QueryEvent, body).Role(false), event(binlog.QueryEvent, body+"CRC!").Role(true); plain != want || summed != want {
				t.Errorf("%q: role %d, or %d with a checksum; want %d", text, plain, summed, want)
			}
		}
	}
}

func TestRoleOfOtherEvents(t *testing.T) {
	for want, kinds := range map[binlog.Role][]binlog.Type{
		binlog.RoleEnd:      {16, 38},
		binlog.RolePrefix:   {5, 9, 13, 14, 17, 29, 33, 34, 42, 160},
		binlog.RoleTableMap: {19},
		binlog.RoleRows:     {20, 21, 22, 23, 24, 25, 30, 31, 32, 39, 166, 167, 168, 169, 170, 171},
		binlog.RoleFile:     {3, 4, 15},
		binlog.RoleQuery:    {165},
		binlog.RoleOther:    {0, 11, 18, 26, 27, 35, 40, 161, 163, 255},
	} {
		for _, kind := range kinds {
			if got := event(kind, "").Role(false); got != want {
				t.Errorf("type %d has role %d, want %d", kind, got, want)
			}
		}
	}
	for flags, want := range map[string]binlog.Role{"\x0c": binlog.RoleBegin, "\x29": binlog.RolePrefix, "": binlog.RolePrefix} {
		if got := event(binlog.MariaDBGTIDEvent, "sequence"+"dom."+flags).Role(false); got != want {
			t.Errorf("MariaDB's GTID with flags %x has role %d, want %d", flags, got, want)
		}
	}
}

// FuzzQuery also holds Role, which finds a Query's text by itself, to ParseQuery.
func FuzzQuery(f *testing.F) {
	fuzzBodies(f, func(t *testing.T, e binlog.Event, checksum bool) {
		role := e.Role(checksum)
		q, _ := binlog.ParseQuery(e, checksum)
		if want := event(binlog.QueryEvent, queryBody("", string(q.Text))).Role(false); e.Type() == binlog.QueryEvent && role != want {
			t.Errorf("%q has role %d, want %d", q.Text, role, want)
		}
	}, binlog.QueryEvent)
}

func TestAStandInMayBeCutShort(t *testing.T) {
	for text, want := range map[string]bool{"# Dummy event replacing event type 160": true, "# Dum": true, "#": true, "": false, "# Do\nDROP TABLE t": false} {
		if got := (binlog.Query{Text: []byte(text)}).IsStandIn(); got != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
}
