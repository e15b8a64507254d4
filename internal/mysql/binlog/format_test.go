package binlog_test

import (
	"bytes"
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
)

// description is a Format_description of a file that is in use. A server that
// knows of checksums ends it with the algorithm and a CRC32.
func description(version string, algorithm ...byte) binlog.Event {
	body := "\x04\x00" + version + strings.Repeat("\x00", 50-len(version)) + "time" + "\x13" + strings.Repeat("\x08", 26)
	header := binlog.Header{Timestamp: 99, Type: binlog.FormatEvent, LogPos: 120, Flags: binlog.FlagInUse}
	return binlog.NewEvent(header, append([]byte(body), algorithm...), len(algorithm) > 0)
}

func TestFormatTellsOfChecksums(t *testing.T) {
	for _, c := range []struct {
		version   string
		algorithm []byte
		want      bool
	}{
		{"5.1.45-log", nil, false}, {"5.5.62-38.14-log", nil, false}, {"5.6.0", nil, false}, {"5.2.14-MariaDB", nil, false},
		{"5.6.1", []byte{1}, true}, {"5.7.20-log", []byte{0}, false}, {"8.4.0", []byte{1}, true}, {"5.7.20", []byte{255}, false},
		{"5.3.12-MariaDB", []byte{1}, true}, {"5.5.5-maria-log", []byte{1}, true}, {"10.11.6-MariaDB-0+deb12u1-log", []byte{1}, true},
	} {
		f, err := binlog.ParseFormat(description(c.version, c.algorithm...))
		if err != nil || f.Version != c.version || f.Checksum != c.want {
			t.Errorf("%s: %+v, %v", c.version, f, err)
		}
	}
}

func TestFormatOfARealServerIsCopied(t *testing.T) {
	e := captured(t, "healthy")[0]
	f, err := binlog.ParseFormat(e)
	if err != nil || !strings.HasPrefix(f.Version, "5.1.45") || f.Checksum || !bytes.Equal(f.Event, e) || &f.Event[0] == &e[0] {
		t.Errorf("%+v, %v", f, err)
	}
}

func TestFormatsThatCannotBeRead(t *testing.T) {
	with := func(e binlog.Event, offset int, b byte) binlog.Event { e[offset] = b; return e }
	const headerSize = binlog.HeaderSize + 56
	for name, e := range map[string]binlog.Event{
		"another event":        with(description("5.1.45"), 4, byte(binlog.QueryEvent)),
		"binlog version 3":     with(description("5.1.45"), binlog.HeaderSize, 3),
		"a longer header":      with(description("5.1.45"), headerSize, 23),
		"ids of four bytes":    with(description("5.1.3"), headerSize+int(binlog.TableMapEvent), 6),
		"an unknown algorithm": description("5.7.20", 2),
		"a wrong checksum":     with(description("5.7.20", 1), 0, 0),
		"no algorithm":         description("5.7.20")[:headerSize+1],
		"cut short":            description("5.1.45")[:headerSize],
	} {
		_, err := binlog.ParseFormat(e)
		wantMalformed(t, name, err)
	}
}

func TestRepeatIsNotCountedAndDropsNoTemporaryTable(t *testing.T) {
	for _, original := range []binlog.Event{description("5.1.45"), description("5.7.20", 1)} {
		f, err := binlog.ParseFormat(original)
		if err != nil {
			t.Fatal(err)
		}
		body := bytes.Replace(original.Body(f.Checksum), []byte("time"), make([]byte, 4), 1)
		if got, want := f.Repeat(7), binlog.NewEvent(binlog.Header{Timestamp: 7, Type: binlog.FormatEvent}, body, f.Checksum); !bytes.Equal(got, want) {
			t.Errorf("got  %x\nwant %x", got, want)
		}
		if !bytes.Equal(f.Event, original) {
			t.Error("Repeat changed the original")
		}
	}
}

func FuzzFormat(f *testing.F) {
	f.Add(byte(binlog.FormatEvent), description("10.11.6-MariaDB", 1).Body(false), true)
	fuzzBodies(f, func(t *testing.T, e binlog.Event, seal bool) {
		if seal {
			e = binlog.NewEvent(binlog.Header{Type: e.Type()}, e.Body(true), true)
		}
		if format, err := binlog.ParseFormat(e); err == nil {
			if again, err := binlog.ParseFormat(format.Repeat(0)); err != nil || again.Checksum != format.Checksum || again.Version != format.Version {
				t.Errorf("%+v is repeated as %+v (%v)", format, again, err)
			}
		}
	}, binlog.FormatEvent)
}
