package binlog_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
)

const tableHead = "\x01\x02\x03\x04\x05\x06" + "\x03\x00"

func TestTableIDAndEndFlag(t *testing.T) {
	e := event(binlog.WriteRowsEvent, tableHead)
	if e.TableID() != 0x060504030201 || !e.EndsStatement() {
		t.Errorf("id %#x, ends %t", e.TableID(), e.EndsStatement())
	}
	e.SetTableID(0x0a0b)
	e.ClearEndOfStatement()
	if got := string(e.Body(false)); got != "\x0b\x0a\x00\x00\x00\x00"+"\x02\x00" || e.EndsStatement() {
		t.Errorf("the head became %x: other flags must stay", got)
	}
}

func TestParseRows(t *testing.T) {
	wide := strings.Repeat("\xff", 38)
	var rows binlog.Rows // reused, as on the event path
	for _, c := range []struct {
		kind       binlog.Type
		head, want string
	}{
		{binlog.UpdateRowsEvent, "\x09\xff\x01\x03\x00", "update of 9 columns, ff01 then 0300"},
		{binlog.WriteRowsEvent, "\x02\xff", "insert of 2 columns, ff then "},
		{binlog.DeleteRowsEvent, "\xfc\x2c\x01" + wide, fmt.Sprintf("delete of 300 columns, %x then ", wide)},
		{binlog.WriteRowsV2Event, "\x02\x00" + "\x08\x0f", "insert of 8 columns, 0f then "},
		{binlog.UpdateRowsV2Event, "\x05\x00abc" + "\x01\x01\x01", "update of 1 columns, 01 then 01"},
		{binlog.DeleteRowsV2Event, "\x02\x00" + "\x01\x01", "delete of 1 columns, 01 then "},
	} {
		e := event(c.kind, tableHead+c.head+"rows"+"CRC!")
		err := rows.Parse(e, true)
		got := fmt.Sprintf("%s of %d columns, %x then %x", rows.Change, rows.Width, rows.Present, rows.PresentAfter)
		if err != nil || got != c.want || string(rows.Data) != "rows" || string(e[rows.DataOffset:]) != "rowsCRC!" {
			t.Errorf("type %d: %s, rows %q at %d (%v); want %s", c.kind, got, rows.Data, rows.DataOffset, err, c.want)
		}
		for size := range len(tableHead + c.head) {
			wantMalformed(t, "a part of the head", rows.Parse(event(c.kind, (tableHead + c.head)[:size]), false))
		}
	}
	wantMalformed(t, "an extra size below its own", rows.Parse(event(binlog.WriteRowsV2Event, tableHead+"\x01\x00\x01\x01rows"), false))
	for _, kind := range []binlog.Type{binlog.TableMapEvent, 20, 22, 26, 39, 166, 171} {
		wantMalformed(t, "another layout", rows.Parse(event(kind, tableHead+"\x01\x01\x01rows"), false))
	}
}

func TestIsDummy(t *testing.T) {
	for id, reserved := range map[uint64]bool{1<<24 - 1: true, 1<<32 - 1: true, 1<<48 - 1: true, 0: false, 20: false} {
		for body, empty := range map[string]bool{"\x00": true, "\x01\x01": true, "\x01\x01\xff": false, "": false} {
			e := event(binlog.WriteRowsEvent, tableHead+body)
			e.SetTableID(id)
			if e.IsDummy(false) != (reserved && empty) {
				t.Errorf("id %#x with %x: dummy %t", id, body, e.IsDummy(false))
			}
		}
	}
}

func FuzzRows(f *testing.F) {
	f.Add(byte(binlog.UpdateRowsV2Event), []byte(tableHead+"\x03\x00a\x01\x01\x01rows"), true)
	fuzzBodies(f, func(t *testing.T, e binlog.Event, checksum bool) {
		var rows binlog.Rows
		err := rows.Parse(e, checksum)
		if e.IsDummy(checksum) && (err != nil || len(rows.Data) > 0) {
			t.Errorf("%x is taken for a dummy", e)
		}
		if err == nil && (len(rows.Present) != (rows.Width+7)/8 || !bytes.Equal(e.Body(checksum)[rows.DataOffset-binlog.HeaderSize:], rows.Data)) {
			t.Errorf("%x reads as %+v", e, rows)
		}
	}, binlog.WriteRowsEvent, binlog.UpdateRowsEvent, binlog.DeleteRowsEvent)
}
