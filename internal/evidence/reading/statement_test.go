package reading_test

import (
	"slices"
	"testing"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/forge"
)

func TestImages(t *testing.T) {
	s := reading.Statement{Tables: []reading.Table{tableOf(t, forge.NewTable(0, "t", forge.Key, forge.Varchar, forge.LongBlob))}}
	key, null, absent := reading.Value{Bytes: forge.Int32(7)}, reading.Value{Null: true}, reading.Value{Absent: true}
	whole, values := forge.Image(forge.Int32(7), nil, forge.Blob([]byte("blob"))), []reading.Value{key, null, {Bytes: []byte("blob")}}
	for _, c := range []struct {
		rows          binlog.Rows
		before, after []reading.Value
	}{
		{binlog.Rows{Change: binlog.Insert, Present: []byte{0xff}, Data: whole}, nil, values},
		{binlog.Rows{Change: binlog.Delete, Present: []byte{0x07}, Data: whole}, values, nil},
		{
			binlog.Rows{Change: binlog.Update, Present: []byte{1}, PresentAfter: []byte{6}, Data: append(forge.Image(key.Bytes), forge.Image(forge.Text(""), nil)...)},
			[]reading.Value{key, absent, absent}, []reading.Value{absent, {}, null},
		},
	} {
		c.rows.Width, c.rows.Data = 3, slices.Repeat(c.rows.Data, 2)
		g, _ := new(reading.Reader).Read(&c.rows, s.Tables, []int32{0})
		if len(g) != 2 {
			t.Fatalf("%s: the rows are %v", c.rows.Change, g)
		}
		before, after := s.Images(&reading.Event{Rows: c.rows}, g[1])
		if !slices.EqualFunc(before, c.before, reading.Value.Equal) || !slices.EqualFunc(after, c.after, reading.Value.Equal) {
			t.Errorf("%s: %v became %v", c.rows.Change, before, after)
		}
	}
}

func TestValuesAreEqualOnlyIfLoggedAlike(t *testing.T) {
	values := []reading.Value{{Absent: true}, {Null: true}, {}, {Bytes: []byte("a")}, {Bytes: []byte("A")}}
	for i, v := range values {
		for j, w := range values {
			if v.Equal(w) != (i == j) {
				t.Errorf("%v and %v: equal %t", v, w, i != j)
			}
		}
	}
}

func TestAStatementIsOpenIfAnyEventIs(t *testing.T) {
	s := reading.Statement{Events: []reading.Event{{Readings: reading.Graph{{End: 1}, {Start: 1, End: 2, Table: 1}}}}}
	if s.Open() {
		t.Error("one reading is open")
	}
	s.Events = append(s.Events, reading.Event{Readings: reading.Graph{{End: 1}, {End: 1, Table: 1}}})
	if !s.Open() {
		t.Error("two readings are not open")
	}
}
