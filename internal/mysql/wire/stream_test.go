package wire_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/test/forge"
)

const (
	maxPayload = 0xffffff
	noLimit    = 1 << 30
	eofPayload = "\xfe\x00\x00\x02\x00"
)

// pattern repeats every 251 bytes, which divides no buffer or packet.
var pattern = func() []byte {
	p := make([]byte, 251)
	for i := range p {
		p[i] = byte(i)
	}
	return p
}()

func eventOf(size int) binlog.Event {
	e := binlog.Event(bytes.Repeat(pattern, size/len(pattern)+1)[:size])
	e.SetSize(size)
	return e
}

// packets frames payloads in the plainest way, numbering from first.
func packets(first byte, payloads ...string) (stream []byte) {
	for _, payload := range payloads {
		for n := maxPayload; n == maxPayload; first++ {
			n = min(len(payload), maxPayload)
			stream = append(append(stream, byte(n), byte(n>>8), byte(n>>16), first), payload[:n]...)
			payload = payload[n:]
		}
	}
	return stream
}

// dumpOf is a whole dump of these events.
func dumpOf(events ...binlog.Event) []byte {
	var payloads []string
	for _, e := range events {
		payloads = append(payloads, "\x00"+string(e))
	}
	return packets(1, append(payloads, eofPayload)...)
}

// checkFraming sends events in both ways that a writer has, and reads them back.
func checkFraming(t *testing.T, arriving func(io.Reader) io.Reader, events ...binlog.Event) {
	t.Helper()
	want, joined := dumpOf(events...), slices.Concat(events...)
	out := bytes.NewBuffer(make([]byte, 0, len(want)))
	for name, send := range map[string]func(*wire.EventWriter){
		"Events": func(w *wire.EventWriter) { w.Events(joined) },
		"Copy":   func(w *wire.EventWriter) { w.Copy(arriving(bytes.NewReader(joined))) },
	} {
		out.Reset()
		w := wire.NewEventWriter(out)
		send(w)
		w.EOF()
		if err := w.Flush(); err != nil || !bytes.Equal(out.Bytes(), want) {
			t.Fatalf("%s sent %d bytes (%v), which are not the %d expected", name, out.Len(), err, len(want))
		}
	}
	r := wire.NewEventReader(arriving(bytes.NewReader(want)), noLimit)
	for i, e := range events {
		if got, err := r.Next(); err != nil || !bytes.Equal(got, e) {
			t.Fatalf("event %d of %d bytes came back as %d (%v)", i, len(e), len(got), err)
		}
	}
	if _, err := r.Next(); !errors.Is(err, io.EOF) {
		t.Fatalf("the dump ends with %v", err)
	}
}

func atOnce(r io.Reader) io.Reader { return r }

func TestFramingAroundFullPackets(t *testing.T) {
	for _, payload := range []int{maxPayload - 1, maxPayload, maxPayload + 1, 2 * maxPayload, 2*maxPayload + 1} {
		t.Run(fmt.Sprint(payload), func(t *testing.T) { checkFraming(t, atOnce, eventOf(30), eventOf(payload-1), eventOf(19)) })
	}
}

func TestFramingAroundBufferSizes(t *testing.T) {
	for _, edge := range []int{64 << 10, 128 << 10, 256 << 10, 640 << 10} {
		for size := edge - 6; size <= edge+1; size++ {
			checkFraming(t, atOnce, eventOf(size), eventOf(19), eventOf(size-24))
		}
	}
}

func TestFramingOfManyEventsHoweverTheyArrive(t *testing.T) {
	dice, events := forge.NewDice(1), make([]binlog.Event, 1200) // sequence numbers wrap at 256
	for i := range events {
		events[i] = eventOf(binlog.HeaderSize + dice.IntN(1<<dice.IntN(13)))
	}
	for _, arriving := range []func(io.Reader) io.Reader{atOnce, iotest.HalfReader, iotest.DataErrReader} {
		checkFraming(t, arriving, events...)
	}
	checkFraming(t, iotest.OneByteReader, events[:30]...)
}

func TestBufferedNeverWaits(t *testing.T) {
	stream := dumpOf(eventOf(30), eventOf(40), eventOf(50))
	in := io.MultiReader(bytes.NewReader(stream[:100]), bytes.NewReader(stream[100:]))
	r := wire.NewEventReader(in, noLimit)
	next := func() binlog.Event { e, _ := r.Next(); return e }
	var sizes []int
	for _, read := range []func() binlog.Event{r.Buffered, next, r.Buffered, r.Buffered, next, r.Buffered} {
		sizes = append(sizes, len(read()))
	}
	if want := []int{0, 30, 40, 0, 50, 0}; !slices.Equal(sizes, want) {
		t.Errorf("got events of %v bytes, want %v", sizes, want)
	}
}

// lastError reads a dump to its end.
func lastError(stream []byte, limit int64) (events int, err error) {
	for r := wire.NewEventReader(bytes.NewReader(stream), limit); ; events++ {
		if _, err := r.Next(); err != nil {
			return events, err
		}
	}
}

func TestTheLimitOnAnEvent(t *testing.T) {
	for _, limit := range []int{100, 300 << 10} {
		events, err := lastError(dumpOf(eventOf(limit), eventOf(limit+1)), int64(limit))
		if large, ok := errors.AsType[*wire.TooLargeError](err); events != 1 || !ok || large.Size != int64(limit+1) || large.Limit != int64(limit) {
			t.Errorf("limit %d: %d events, then %v", limit, events, err)
		}
	}
	huge := eventOf(binlog.HeaderSize)
	huge.SetSize(1<<32 - 1)
	if _, err := lastError(append([]byte("\xff\xff\xff\x01\x00"), huge...), noLimit); !strings.Contains(fmt.Sprint(err), "past the limit") {
		t.Errorf("a header alone should be enough to refuse, but: %v", err)
	}
}

func TestACutDumpNeverLooksEnded(t *testing.T) {
	small, large := dumpOf(eventOf(30), eventOf(40)), dumpOf(eventOf(300<<10))
	cuts := [][]byte{large[:10], large[:200<<10], large[:len(large)-len(eofPayload)-4]}
	for size := range len(small) {
		cuts = append(cuts, small[:size])
	}
	for _, cut := range cuts {
		if _, err := lastError(cut, noLimit); errors.Is(err, io.EOF) || !strings.Contains(err.Error(), "closed") {
			t.Errorf("a cut after %d bytes gives %v", len(cut), err)
		}
	}
}

func TestMalformedDumps(t *testing.T) {
	stating := func(stated, size int) []byte {
		e := eventOf(size)
		e.SetSize(stated)
		return dumpOf(e)
	}
	for name, stream := range map[string][]byte{
		"a lost packet":              packets(2, "\x00"+string(eventOf(30))),
		"an empty packet":            packets(1, ""),
		"an unknown kind":            packets(1, "\x01"+string(eventOf(30))),
		"half a header":              packets(1, "\x00short"),
		"a small event, too long":    stating(29, 30),
		"a small event, too short":   stating(31, 30),
		"a large event, too long":    stating(200<<10, 300<<10),
		"a large event, too short":   stating(400<<10, 300<<10),
		"a large event of size zero": stating(0, 300<<10),
	} {
		if events, err := lastError(stream, noLimit); events != 0 || errors.Is(err, io.EOF) || strings.Contains(err.Error(), "closed") {
			t.Errorf("%s: %d events, then %v", name, events, err)
		}
	}
}

// After a crash, MySQL 5.1 sends the header of a torn event in one packet with the Rotate to the next file.
func TestATornHeaderIsDroppedOnlyBeforeARotateThatIsInNoFile(t *testing.T) {
	rotate := binlog.NewRotate(binlog.Position{File: "mysql-bin.000002", Offset: 4}, 1, 0, false)
	torn := slices.Concat(eventOf(500)[:binlog.HeaderSize], rotate)
	if e, err := wire.NewEventReader(bytes.NewReader(dumpOf(torn)), noLimit).Next(); err != nil || !bytes.Equal(e, rotate) {
		t.Errorf("got %x (%v)", e, err)
	}
	torn[binlog.HeaderSize:].SetLogPos(900)
	if _, err := lastError(dumpOf(torn), noLimit); !errors.Is(err, binlog.ErrMalformed) {
		t.Errorf("before a logged Rotate: %v", err)
	}
}

func TestErrorsCrossTheWire(t *testing.T) {
	sent := func(message string) []byte {
		var out bytes.Buffer
		w := wire.NewEventWriter(&out)
		w.Error(1236, message)
		_ = w.Flush()
		return out.Bytes()
	}
	long := strings.Repeat("x", 600)
	for _, c := range []struct {
		stream []byte
		want   string
	}{{sent("stop here"), "stop here"}, {sent(long), long[:511]}, {packets(1, "\xff\xd4\x04no state"), "no state"}} {
		_, err := lastError(c.stream, noLimit)
		if own, ok := errors.AsType[*mysql.MyError](err); !ok || wire.Code(err) != 1236 || own.Message != c.want {
			t.Errorf("got %v, want 1236 and %q", err, c.want)
		}
	}
}

type failingWriter struct{ writes int }

func (f *failingWriter) Write([]byte) (int, error) { f.writes++; return 0, io.ErrClosedPipe }

func TestAWriterStopsAtItsFirstError(t *testing.T) {
	var to failingWriter
	w := wire.NewEventWriter(&to)
	w.Events(slices.Repeat(eventOf(300<<10), 3))
	w.Copy(bytes.NewReader(eventOf(30)))
	w.EOF()
	if err := w.Flush(); !errors.Is(err, io.ErrClosedPipe) || !errors.Is(w.Err(), io.ErrClosedPipe) || to.writes != 1 {
		t.Errorf("%d writes, and the error %v", to.writes, err)
	}
}

func TestCopyReportsAFileThatEndsInsideAnEvent(t *testing.T) {
	for _, size := range []int{1, binlog.HeaderSize, 99} {
		w := wire.NewEventWriter(io.Discard)
		w.Copy(bytes.NewReader(eventOf(100)[:size]))
		if w.Flush() == nil {
			t.Errorf("no error after %d bytes of 100", size)
		}
	}
}

func TestCopyMakesNoGarbageForEachEvent(t *testing.T) {
	for _, size := range []int{40, 70 << 10} {
		events, w := slices.Repeat(eventOf(size), 100), wire.NewEventWriter(io.Discard)
		if n := testing.AllocsPerRun(3, func() { w.Copy(bytes.NewReader(events)) }); n > 10 {
			t.Errorf("%v allocations for 100 events of %d bytes", n, size)
		}
	}
}

func TestParseDumpRequest(t *testing.T) {
	const head = "\x3e\x04\x00\x00" + "\x01\x00" + "\x29\x23\x00\x00"
	want := wire.DumpRequest{From: binlog.Position{File: "mysql-bin.000042", Offset: 1086}, Flags: 1, ServerID: 9001}
	if got, err := wire.ParseDumpRequest([]byte(head + want.From.File)); got != want || err != nil {
		t.Errorf("%+v, %v", got, err)
	}
	for _, payload := range []string{"", head[:9], head + strings.Repeat("x", 513)} {
		if _, err := wire.ParseDumpRequest([]byte(payload)); err == nil {
			t.Errorf("%d bytes are accepted", len(payload))
		}
	}
	for request, waits := range map[wire.DumpRequest]bool{{ServerID: 2}: true, {ServerID: 2, Flags: 2}: true, {ServerID: 2, Flags: 1}: false, {}: false} {
		if request.Waits() != waits {
			t.Errorf("%+v waits: %t", request, !waits)
		}
	}
}

func FuzzDumpRequest(f *testing.F) {
	f.Add([]byte("\x04\x00\x00\x00\x00\x00\x02\x00\x00\x00mysql-bin.000001"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		if r, err := wire.ParseDumpRequest(payload); err == nil && r.From.File != string(payload[10:]) {
			t.Errorf("%x reads as %+v", payload, r)
		}
	})
}

// FuzzEventReader wants the events that it reads to be just those in the stream,
// up to a Rotate, which may have lost a torn header.
func FuzzEventReader(f *testing.F) {
	f.Add(dumpOf(eventOf(19), eventOf(60)))
	f.Add(packets(1, "\x00"+string(eventOf(30)), "\xff\xd4\x04#HY000purged"))
	f.Add(append([]byte("\xff\xff\xff\x01\x00"), eventOf(30)...))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var again bytes.Buffer
		r, w := wire.NewEventReader(iotest.HalfReader(bytes.NewReader(stream)), 1<<20), wire.NewEventWriter(&again)
		for e, err := r.Next(); err == nil && e.Type() != binlog.RotateEvent; e, err = r.Next() {
			w.Events(e)
		}
		if err := w.Flush(); err != nil || !bytes.HasPrefix(stream, again.Bytes()) {
			t.Errorf("the events are sent again as %x (%v)", again.Bytes(), err)
		}
	})
}
