package binlog_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"slices"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/corpus"
)

func event(kind binlog.Type, body string) binlog.Event {
	return binlog.NewEvent(binlog.Header{Type: kind}, []byte(body), false)
}

// captured gives the events of a corpus case's first file.
func captured(t testing.TB, name string) (events []binlog.Event) {
	for rest := binlog.Event(corpus.Get(t, name).Files(t)[0].Data[binlog.FirstOffset:]); len(rest) > 0; rest = rest[rest.Size():] {
		events = append(events, rest[:rest.Size()])
	}
	return events
}

func wantMalformed(t *testing.T, what string, err error) {
	t.Helper()
	if !errors.Is(err, binlog.ErrMalformed) {
		t.Errorf("%s: the error is %v, want a malformed event", what, err)
	}
}

// fuzzBodies hands check events of any type and body, starting from real ones of these types.
func fuzzBodies(f *testing.F, check func(t *testing.T, e binlog.Event, checksum bool), kinds ...binlog.Type) {
	for _, name := range []string{"all-column-types", "across-files"} {
		for _, e := range captured(f, name) {
			if slices.Contains(kinds, e.Type()) {
				f.Add(byte(e.Type()), e.Body(false), false)
			}
		}
	}
	f.Add(byte(kinds[0]), []byte{1}, true)
	f.Fuzz(func(t *testing.T, kind byte, body []byte, checksum bool) {
		check(t, event(binlog.Type(kind), string(body)), checksum)
	})
}

func TestEventLayout(t *testing.T) {
	header := binlog.Header{Timestamp: 0x04030201, Type: binlog.XidEvent, ServerID: 0x08070605, LogPos: 0x0c0b0a09, Flags: 0x0e0d}
	e := binlog.NewEvent(header, []byte("body"), true)
	if want := "01020304" + "10" + "05060708" + "1b000000" + "090a0b0c" + "0d0e" + "626f6479" + "5b1eb5b3"; hex.EncodeToString(e) != want {
		t.Errorf("the event is %x, want %s", e, want)
	}
	if got := (binlog.Header{Timestamp: e.Timestamp(), Type: e.Type(), ServerID: e.ServerID(), LogPos: e.LogPos(), Flags: e.Flags()}); got != header {
		t.Errorf("the header reads as %+v", got)
	}
	if string(e.Body(true)) != "body" || len(e.Body(false)) != 8 || len(event(binlog.StopEvent, "ab").Body(true)) != 0 {
		t.Errorf("the body is %q, or %q without checksums", e.Body(true), e.Body(false))
	}
}

func TestCheckWantsTheStatedSize(t *testing.T) {
	e := event(binlog.XidEvent, "12345678")
	if err := e.Check(); err != nil {
		t.Error(err)
	}
	for size := range len(e) {
		wantMalformed(t, "a part of an event", e[:size].Check())
	}
	wantMalformed(t, "a byte too many", append(e, 0).Check())
}

func TestChecksumCoversEveryBitButAFileInUse(t *testing.T) {
	const inUseBit = 17 * 8
	for _, kind := range []binlog.Type{binlog.QueryEvent, binlog.FormatEvent} {
		e := binlog.NewEvent(binlog.Header{Type: kind}, []byte("body"), true)
		for bit := range 8 * len(e) {
			e[bit/8] ^= 1 << (bit % 8)
			if want := kind == binlog.FormatEvent && bit == inUseBit; e.ChecksumOK() != want {
				t.Errorf("type %d with bit %d turned: the checksum holds: %t", kind, bit, !want)
			}
			e[bit/8] ^= 1 << (bit % 8)
		}
	}
	if event(binlog.StopEvent, "").ChecksumOK() {
		t.Error("an event with no room for a checksum has one")
	}
}

func TestRotateAndHeartbeat(t *testing.T) {
	to := binlog.Position{File: "mysql-bin.000042", Offset: 1<<32 + 7}
	for _, checksum := range []bool{false, true} {
		e := binlog.NewRotate(to, 9, binlog.FlagArtificial, checksum)
		if got, err := binlog.ParseRotate(e, checksum); got != to || err != nil || e.ChecksumOK() != checksum ||
			e.Timestamp() != 0 || e.LogPos() != 0 || e.ServerID() != 9 || e.Flags() != binlog.FlagArtificial {
			t.Errorf("the Rotate %x leads to %s (%v)", e, got, err)
		}
		e = binlog.NewHeartbeat(to, 9, checksum)
		if e.Type() != binlog.HeartbeatEvent || e.LogPos() != 7 || string(e.Body(checksum)) != to.File || e.ChecksumOK() != checksum {
			t.Errorf("the heartbeat is %x", e)
		}
	}
	events := captured(t, "across-files")
	if got, err := binlog.ParseRotate(events[len(events)-1], false); got.String() != "mysql-bin.000002:4" || err != nil {
		t.Errorf("a real Rotate leads to %s (%v)", got, err)
	}
	for _, body := range []string{"", "1234567", "12345678"} {
		_, err := binlog.ParseRotate(event(binlog.RotateEvent, body), false)
		wantMalformed(t, "a Rotate with no name", err)
	}
}

func FuzzRotate(f *testing.F) {
	fuzzBodies(f, func(t *testing.T, e binlog.Event, checksum bool) {
		if to, err := binlog.ParseRotate(e, checksum); err == nil && !bytes.Equal(binlog.NewRotate(to, 0, 0, false).Body(false), e.Body(checksum)) {
			t.Errorf("%x reads as %s", e, to)
		}
	}, binlog.RotateEvent)
}
