package binlog_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
)

func mapBody(types, metadata string) string {
	return tableHead + "\x04shop\x00\x01t\x00" + string([]byte{byte(len(types))}) + types + string([]byte{byte(len(metadata))}) + metadata + "\x02"
}

// shapes gives for each column "N" for a fixed size, "P+N" for a length of P bytes that may state N, or "?".
func shapes(t *testing.T, e binlog.Event) string {
	t.Helper()
	m, err := binlog.ParseTableMap(e, false)
	if err != nil {
		t.Fatal(err)
	}
	var all []string
	for _, c := range m.Columns {
		switch {
		case c.Unknown:
			all = append(all, "?")
		case c.Prefix == 0:
			all = append(all, fmt.Sprint(c.Size))
		case c.Size == 1<<32-1:
			all = append(all, fmt.Sprintf("%d+any", c.Prefix))
		default:
			all = append(all, fmt.Sprintf("%d+%d", c.Prefix, c.Size))
		}
	}
	return strings.Join(all, " ")
}

func TestColumnsOfARealMap(t *testing.T) {
	events := captured(t, "all-column-types")
	e := events[slices.IndexFunc(events, func(e binlog.Event) bool {
		return e.Type() == binlog.TableMapEvent && strings.Contains(string(e), "kinds")
	})]
	want := "4 1 2 4 8 4 8" + // INT TINYINT SMALLINT INT BIGINT FLOAT DOUBLE
		" 10 2 1 3 3 8 4" + // DECIMAL(20,6) BIT(11) YEAR DATE TIME DATETIME TIMESTAMP
		" 1+10 2+360 1+40 2+900 1+4" + // CHAR(10), CHAR(120) in utf8, VARCHAR(40), VARCHAR(300) in utf8, BINARY(4)
		" 1+any 2+any 3+any 4+any 1 1" // TINYBLOB BLOB MEDIUMTEXT LONGBLOB ENUM SET
	if got := shapes(t, e); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	m, _ := binlog.ParseTableMap(e, false)
	if m.ID != 0 || m.Table.String() != "shop.kinds" || m.Columns[0].Nullable || !m.Columns[24].Nullable ||
		m.Columns[15].Type != binlog.TypeChar || m.Columns[23].Type != binlog.TypeEnum || m.Columns[24].Type != binlog.TypeSet {
		t.Errorf("the map reads as %+v", m)
	}
}

func TestColumnSizes(t *testing.T) {
	for _, c := range []struct{ name, types, metadata, want string }{
		{"MEDIUMINT, NEWDATE and NULL", "\x09\x0e\x06", "", "3 3 0"},
		{"VARCHAR where its length widens", "\x0f\x0f\x0f", "\xff\x00\x00\x01\xff\xff", "1+255 2+256 2+65535"},
		{"CHAR with each of its high bits", "\xfe\xfe\xfe\xfe", "\xfe\xff\xee\x00\xde\xfd\xce\xfc", "1+255 2+256 2+765 2+1020"},
		{"VARCHAR from before 5.0.3", "\xfd", "\xfe\x14", "1+20"},
		{"a large ENUM and SET", "\xfe\xfe", "\xf7\x02\xf8\x08", "2 8"},
		{"BIT(1), BIT(8), BIT(9), BIT(64)", "\x10\x10\x10\x10", "\x01\x00\x00\x01\x01\x01\x00\x08", "1 1 2 8"},
		{"DECIMAL(1,0), (9,9), (18,9), (10,2), (65,30)", "\xf6\xf6\xf6\xf6\xf6", "\x01\x00\x09\x09\x12\x09\x0a\x02\x41\x1e", "1 4 8 5 30"},
		{"GEOMETRY and JSON", "\xff\xf5", "\x04\x04", "4+any 4+any"},
		{"TIMESTAMP(0), DATETIME(3), TIME(6) of 5.6", "\x11\x12\x13", "\x00\x03\x06", "4 7 6"},
		{"DECIMAL from before 5.0.3", "\x00\x0f", "\x28\x00", "? 1+40"},
		{"an unknown type, which hides the metadata after it", "\x0f\x8c\x03\x0f", "\x28\x00\x02\x28\x00", "1+40 ? 4 ?"},
		{"too much metadata", "\x0f\x03", "\x28\x00\x00", "? 4"},
		{"too little metadata", "\x04\x03\x0f", "\x04\x28", "? 4 ?"},
		{"metadata that makes no sense", "\xfc\xfc\xf6\xfe", "\x00\x05\x02\x03\xf1\x01", "? ? ? ?"},
	} {
		if got := shapes(t, event(binlog.TableMapEvent, mapBody(c.types, c.metadata))); got != c.want {
			t.Errorf("%s: %s, want %s", c.name, got, c.want)
		}
	}
}

func TestTableMapMayHaveMoreButNotLess(t *testing.T) {
	body := mapBody("\x03\x0f", "\x28\x00")
	if got := shapes(t, event(binlog.TableMapEvent, body+"\x01\x01\x00")); got != "4 1+40" {
		t.Errorf("with the optional metadata of 8.0: %s", got)
	}
	for size := range len(body) {
		_, err := binlog.ParseTableMap(event(binlog.TableMapEvent, body[:size]+"CRC!"), true)
		wantMalformed(t, "a part of a map", err)
	}
}

func TestQuotedNamesStayNames(t *testing.T) {
	if got := (binlog.TableName{Database: "a.b", Name: "c`; d"}).Quoted(); got != "`a.b`.`c``; d`" {
		t.Error(got)
	}
}

func FuzzTableMap(f *testing.F) {
	fuzzBodies(f, func(t *testing.T, e binlog.Event, checksum bool) {
		m, err := binlog.ParseTableMap(e, checksum)
		if err != nil {
			return
		}
		if m.ID != e.TableID() || len(m.Columns) > len(e) {
			t.Errorf("%x reads as %+v", e, m)
		}
		for _, c := range m.Columns {
			if !c.Unknown && (c.Prefix > 4 || c.Prefix == 0 && c.Size > 256) {
				t.Errorf("%x has the column %+v", e, c)
			}
		}
	}, binlog.TableMapEvent)
}
