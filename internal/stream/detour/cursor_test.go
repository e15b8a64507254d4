package detour_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream/detour"
)

func position(text string) binlog.Position {
	p, err := binlog.ParsePosition(text)
	if err != nil {
		panic(err)
	}
	return p
}

// transcript has a line for each event that is about files, and one for each transaction with its log_pos values.
type transcript struct{ strings.Builder }

func (tr *transcript) send(event []byte) {
	switch e := binlog.Event(event); e.Type() {
	case binlog.RotateEvent:
		to, _ := binlog.ParseRotate(e, false)
		fmt.Fprintf(tr, "\nRotate %s flags %#x", to, e.Flags())
	case binlog.FormatEvent:
		fmt.Fprintf(tr, "\nFormat log_pos %d, dated %t", e.LogPos(), e.Timestamp() != 0)
	case binlog.HeartbeatEvent:
		fmt.Fprintf(tr, "\nHeartbeat %s:%d", e.Body(false), e.LogPos())
	case binlog.QueryEvent:
		fmt.Fprintf(tr, "\nBEGIN %d", e.LogPos())
	default:
		fmt.Fprintf(tr, " > %d", e.LogPos())
	}
}

// Each transaction takes 72 bytes of the true file, and 96 if it is split. The first starts at 106.
var transcripts = []struct {
	name, letters, from string
	client              bool
	want                string
}{
	{"sound events need nothing", "..", "log.000001:4", false, `
Rotate log.000001:4 flags 0x20
Format log_pos 106, dated true
BEGIN 130 > 154 > 178
BEGIN 202 > 226 > 250`},

	{"a detour lasts while splits come, and ends before the file does", ".s.s|", "log.000001:178", false, `
Rotate log.000001:178 flags 0x20
Format log_pos 0, dated true
Rotate log.0-detour-000001-178:178 flags 0x60
Format log_pos 0, dated false
BEGIN 202 > 202 > 226 > 250
BEGIN 274 > 298 > 322
BEGIN 346 > 346 > 370 > 394
Rotate log.000001:394 flags 0x20
Format log_pos 0, dated false
Rotate log.000002:4 flags 0x0
Rotate log.000002:4 flags 0x20
Format log_pos 106, dated true`},

	{"a resume in the second transaction of a detour", ".ss", "log.0-detour-000001-178:322", false, `
Rotate log.0-detour-000001-178:322 flags 0x60
Format log_pos 0, dated false > 298 > 322
Rotate log.000001:322 flags 0x20
Format log_pos 0, dated false`},

	{"another rule starts another detour", "asb", "log.000001:106", false, `
Rotate log.000001:106 flags 0x20
Format log_pos 0, dated true
Rotate log.0-detour-000001-106-0000000a:106 flags 0x60
Format log_pos 0, dated false
BEGIN 130 > 130 > 154 > 178
BEGIN 202 > 202 > 226 > 250
Rotate log.0-detour-000001-250-0000000b:250 flags 0x60
Format log_pos 0, dated false
BEGIN 274 > 274 > 298 > 322
Rotate log.000001:322 flags 0x20
Format log_pos 0, dated false`},

	{"decisions take a detour over, and share it with the schema", "ecede", "log.000001:106", false, `
Rotate log.000001:106 flags 0x20
Format log_pos 0, dated true
Rotate log.0-detour-000001-106:106 flags 0x60
Format log_pos 0, dated false
BEGIN 130 > 130 > 154 > 178
Rotate log.0-detour-000001-178-0000000d:178 flags 0x60
Format log_pos 0, dated false
BEGIN 202 > 226 > 250
BEGIN 274 > 274 > 298 > 322
BEGIN 346 > 346 > 370 > 394
BEGIN 418 > 418 > 442 > 466
Rotate log.000001:466 flags 0x20
Format log_pos 0, dated false`},

	{"a skip is a Rotate past the transaction", "k.", "log.000001:106", false, `
Rotate log.000001:106 flags 0x20
Format log_pos 0, dated true
Rotate log.000001:178 flags 0x20
Format log_pos 0, dated false
BEGIN 202 > 226 > 250`},

	{"mysqlbinlog gets no detour, and may start inside a split transaction", "sks", "log.000001:130", true, `
Rotate log.000001:130 flags 0x20
Format log_pos 0, dated true > 130 > 154 > 178
BEGIN 274 > 274 > 298 > 322`},
}

func TestTranscripts(t *testing.T) {
	for _, c := range transcripts {
		var got transcript
		err := dump(history(t, c.letters, false), position(c.from), detour.Replica{Server: !c.client, Send: got.send}, nil)
		if err != nil || got.String() != c.want {
			t.Errorf("%s: error %v, after%s\n\nwant%s", c.name, err, &got, c.want)
		}
	}
}

// opened is the cursor of a server whose dump has opened at a position.
func opened(t *testing.T, from binlog.Position) *detour.Cursor {
	t.Helper()
	c, err := detour.New(from, detour.Replica{Server: true, Send: func([]byte) {}})
	if err != nil {
		t.Fatal(err)
	}
	c.Open(c.True().File, history(t, "", false)[0].format)
	return c
}

// pass lets a transaction of so many bytes by, which has grown by so many more.
func pass(c *detour.Cursor, size, growth uint64) {
	start := c.True().Offset
	c.Pass(&detour.Step{Start: start, End: start + size, Size: size + growth})
}

func inDetour(c *detour.Cursor) bool { return c.Read().File != c.True().File }

func TestADetourEndsFiveSecondsAfterItsLastSplit(t *testing.T) {
	c := opened(t, position("log.000001:106"))
	for second := range 10 {
		pass(c, 100, 0)
		if second == 0 || second == 3 {
			pass(c, 100, 29)
		}
		c.Tick(time.Unix(int64(second), 0))
		if inDetour(c) != (second < 8) {
			t.Errorf("at second %d the replica reads %s", second, c.Read())
		}
	}
}

func TestADetourEndsAfter64MB(t *testing.T) {
	for _, growth := range []uint64{0, 29} {
		c := opened(t, position("log.000001:106"))
		pass(c, 100, 29)
		first := c.Read().File
		for range 63 {
			pass(c, 1<<20, growth)
		}
		if c.Read().File != first {
			t.Errorf("after 63 MB the replica reads %s", c.Read())
		}
		pass(c, 1<<20, growth)
		pass(c, 100, growth)
		if c.Read().File == first || inDetour(c) != (growth > 0) {
			t.Errorf("after 64 MB the replica reads %s", c.Read())
		}
	}
}

// A replica asks for the low 32 bits of its offset, which could be the end of an event that it passed long ago.
func TestAnOffsetPast4GiBIsNeverTakenForAnEarlierOne(t *testing.T) {
	for _, growth := range []uint64{0, 29} {
		c := opened(t, position("log.000001:106"))
		pass(c, 100, 29)
		first := c.Read().File
		pass(c, 5<<30, growth)
		if c.Read().File == first {
			t.Errorf("5 GiB go into the detour of an earlier transaction: %s", c.Read())
		}
	}
	huge := detour.Step{Start: 106, End: 106 + 5<<30, Size: 5<<30 + 29}
	_, err := opened(t, position("log.0-detour-000001-106:130")).Resume(&huge, strings.NewReader(""), nil)
	wantLost(t, err, "4 GiB")
}
