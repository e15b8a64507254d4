package wire_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/mysql/wire"
)

// What a 5.1 server says.
var (
	greeting = "\x0a5.1.45-log\x00" + "\x2a\x00\x00\x00" + "saltsalt\x00" + "\xff\xf7\x08\x02\x00" + strings.Repeat("\x00", 13) + "saltsaltsalt\x00"
	okay     = "\x00\x00\x00\x02\x00\x00\x00"
	column   = "\x03def\x00\x00\x00\x01a\x00" + "\x0c\x21\x00\x00\x04\x00\x00\xfd\x00\x00\x00\x00\x00"
)

// stage is a server that plays one script for each connection: a line at once, and one after each packet that it hears.
type stage struct {
	address string
	scripts chan [][]byte
}

func newStage(t testing.TB) stage {
	s := stage{scripts: make(chan [][]byte, 1)}
	s.address = listen(t, func(socket net.Conn) {
		for i, line := range <-s.scripts {
			if i > 0 {
				skipPacket(socket)
			}
			_, _ = socket.Write(line)
		}
	})
	return s
}

// ask logs in and runs a query.
func (s stage) ask(ctx context.Context, script ...[]byte) (wire.Result, error) {
	s.scripts <- script
	c, err := wire.Dial(ctx, wire.Target{Address: s.address, User: "repl", Password: "secret"})
	if err != nil {
		return wire.Result{}, err
	}
	defer c.Close()
	return c.Query(ctx, "SELECT a")
}

func (s stage) answer(ctx context.Context, payloads ...string) (wire.Result, error) {
	return s.ask(ctx, packets(0, greeting), packets(2, okay), packets(1, payloads...))
}

func TestAResultOfAnOldServer(t *testing.T) {
	s := newStage(t)
	got, err := s.answer(t.Context(), "\x01", column, eofPayload, "\x03one", "\xfb", "\x00", eofPayload)
	if want := (wire.Result{Columns: []string{"a"}, Rows: [][]string{{"one"}, {""}, {""}}}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%q, %v", got, err)
	}
	if got, err := s.answer(t.Context(), "\x01", column, eofPayload, "\x03one", "\xff\x25\x05#70100interrupted"); wire.Code(err) != 1317 || len(got.Rows) > 0 {
		t.Errorf("a query that fails after a row gives %q, %v", got, err)
	}
}

func TestMalformedGreetingsAreErrors(t *testing.T) {
	s := newStage(t)
	for size := range len(greeting) {
		if _, err := s.ask(t.Context(), packets(0, greeting[:size])); !strings.Contains(fmt.Sprint(err), "log in to") {
			t.Errorf("%d bytes of a greeting: %v", size, err)
		}
	}
}

func TestMalformedAnswersAreErrors(t *testing.T) {
	s := newStage(t)
	for name, payloads := range map[string][]string{
		"nothing":                 {},
		"an empty packet":         {""},
		"a request for a file":    {"\xfbdata.txt"},
		"half a count":            {"\xfc\x01"},
		"half a column":           {"\x01", column[:6], eofPayload, eofPayload},
		"no end of the columns":   {"\x01", column, "\x03one", eofPayload},
		"no end of the rows":      {"\x01", column, eofPayload, "\x03one"},
		"a value past its packet": {"\x01", column, eofPayload, "\x09one", eofPayload},
		"a row with no values":    {"\x01", column, eofPayload, "", eofPayload},
		"2^40 columns":            {"\xfe\x00\x00\x00\x00\x00\x01\x00\x00"}, // making room for them would end the process
	} {
		if got, err := s.answer(t.Context(), payloads...); err == nil || strings.Contains(err.Error(), "log in to") {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}

func TestRefusalsAtLoginNameTheirCause(t *testing.T) {
	if _, err := newStage(t).ask(t.Context(), packets(0, greeting), packets(2, "\xfe")); !strings.Contains(fmt.Sprint(err), "old_passwords=0") {
		t.Errorf("a pre-4.1 password: %v", err)
	}
	full := listen(t, func(socket net.Conn) { wire.Refuse(socket, 1040, "Too many connections") })
	if _, err := wire.Dial(t.Context(), wire.Target{Address: full}); wire.Code(err) != 1040 || !strings.Contains(err.Error(), "Too many connections") {
		t.Errorf("an error in place of the greeting: %v", err)
	}
}

func TestASilentServerHoldsNoCallPastItsContext(t *testing.T) {
	script := [][]byte{packets(0, greeting), packets(2, okay)}
	for lines := range len(script) + 1 {
		ctx, cancel := context.WithCancel(t.Context())
		address := listen(t, func(socket net.Conn) {
			for _, line := range script[:lines] {
				_, _ = socket.Write(line)
				skipPacket(socket)
			}
			cancel()
			_, _ = io.Copy(io.Discard, socket)
		})
		c, err := wire.Dial(ctx, wire.Target{Address: address})
		if err == nil {
			_, err = c.Query(ctx, "SELECT a")
		}
		if !errors.Is(err, context.Canceled) {
			t.Errorf("silence after %d packets: %v", lines, err)
		}
	}
}

func FuzzClient(f *testing.F) {
	s := newStage(f)
	f.Add(greeting, okay, "\x01", column, "\x03one")
	f.Add(greeting, "\xfemysql_native_password\x00saltsaltsaltsaltsalt\x00", okay, "", "")
	f.Fuzz(func(t *testing.T, hello, verdict, count, column, row string) {
		// After a malformed greeting the client may hang up or wait, so the server says no more.
		_, _ = s.ask(t.Context(), packets(0, hello), packets(2, verdict))
		got, err := s.answer(t.Context(), count, column, eofPayload, row, eofPayload)
		if err == nil && slices.ContainsFunc(got.Rows, func(r []string) bool { return len(r) != len(got.Columns) }) {
			t.Errorf("the result is ragged: %q", got)
		}
	})
}
