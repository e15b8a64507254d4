package binlog_test

import (
	"testing"

	"binlogmend/internal/mysql/binlog"
)

func TestCursorReadsInOrder(t *testing.T) {
	c := binlog.NewCursor([]byte("\x07\x01\x02\x03abrest"))
	if b, n, two, at := c.Byte(), c.Uint(3), c.Bytes(2), c.Offset(); b != 7 || n != 0x030201 || string(two) != "ab" || at != 6 {
		t.Errorf("read %d, %#x and %q, up to %d", b, n, two, at)
	}
	if rest := c.Rest(); string(rest) != "rest" || len(c.Rest()) != 0 || c.Short() {
		t.Errorf("the rest is %q; short: %t", rest, c.Short())
	}
}

func TestCursorStaysShortAfterAReadPastTheEnd(t *testing.T) {
	for name, read := range map[string]func(*binlog.Cursor) int{
		"too many bytes": func(c *binlog.Cursor) int { return len(c.Bytes(3)) },
		"fewer than 0":   func(c *binlog.Cursor) int { return len(c.Bytes(-1)) },
		"a number":       func(c *binlog.Cursor) int { return int(c.Uint(4)) },
		"a byte":         func(c *binlog.Cursor) int { c.Rest(); return int(c.Byte()) },
	} {
		c := binlog.NewCursor([]byte("abcd")[:2]) // what lies in its capacity is not its own
		if got := read(&c); got != 0 || len(c.Rest()) != 0 || !c.Short() {
			t.Errorf("%s: got %d; short: %t", name, got, c.Short())
		}
	}
}

func TestCursorCount(t *testing.T) {
	const short = -1
	for data, want := range map[string]int{
		"\x00": 0, "\xfa": 250, "\xfc\xfb\x00": 251, "\xfd\x01\x02\x03": 0x030201,
		"\xfe\xff\xff\xff\x7f\x00\x00\x00\x00": 1<<31 - 1,
		"\xfe\x00\x00\x00\x80\x00\x00\x00\x00": short,
		"\xfe\x01\x00\x00\x00\x00\x00\x00\x80": short,
		"":                                     short, "\xfb": short, "\xff": short, "\xfc\x01": short,
	} {
		c := binlog.NewCursor([]byte(data))
		if got := c.Count(); got != max(want, 0) || c.Short() != (want == short) || c.Offset() != len(data) {
			t.Errorf("%x: got %d; short: %t", data, got, c.Short())
		}
	}
}

func FuzzCursor(f *testing.F) {
	f.Add([]byte("\xfc\x02\x00abcdefgh"), []byte{0, 1, 2, 3, 250})
	f.Fuzz(func(t *testing.T, data, reads []byte) {
		c := binlog.NewCursor(data)
		for _, read := range reads {
			before, wasShort := c.Offset(), c.Short()
			switch read % 4 {
			case 0:
				c.Bytes(c.Count())
			case 1:
				c.Uint(int(read / 4 % 9))
			case 2:
				c.Bytes(int(int8(read)))
			default:
				c.Byte()
			}
			if c.Offset() < before || c.Offset() > len(data) || wasShort && !c.Short() {
				t.Fatalf("read %d went from %d to %d of %d; short: %t", read, before, c.Offset(), len(data), c.Short())
			}
		}
	})
}
