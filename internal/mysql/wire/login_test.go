package wire_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
)

func newLogin() *wire.Login {
	hashes := map[string][]byte{"repl": mysql.NativePasswordHash([]byte("secret")), "guest": nil}
	return &wire.Login{Version: "5.1.45-log", Time: time.Minute, MaxBytes: 4096, Hash: func(user string) ([]byte, bool) {
		hash, ok := hashes[user]
		return hash, ok
	}}
}

// listen serves each connection to the socket whose path it gives, until the test ends.
func listen(t testing.TB, serve func(net.Conn)) string {
	dir, err := os.MkdirTemp("", "wire") // a socket's path must be short
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("unix", filepath.Join(dir, "s"))
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); serving.Wait(); _ = os.RemoveAll(dir) })
	serving.Go(func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			serving.Go(func() { serve(socket); _ = socket.Close() })
		}
	})
	return listener.Addr().String()
}

// host lets clients in, and hands them to serve.
func host(t *testing.T, login *wire.Login, serve func(*wire.Peer)) string {
	return listen(t, func(socket net.Conn) {
		if peer, err := login.Accept(socket); err == nil {
			serve(peer)
		}
	})
}

func connect(t *testing.T, address string) *wire.Client {
	t.Helper()
	c, err := wire.Dial(t.Context(), wire.Target{Address: address, User: "repl", Password: "secret"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

// scripted is a client that says its lines whatever it hears, and hangs up.
type scripted struct {
	net.Conn
	says   *bytes.Reader
	closed bool
}

func (s *scripted) Read(p []byte) (int, error) { return s.says.Read(p) }
func (s *scripted) Close() error               { s.closed = true; return nil }
func (*scripted) Write(p []byte) (int, error)  { return len(p), nil }
func (*scripted) SetDeadline(time.Time) error  { return nil }
func (*scripted) RemoteAddr() net.Addr         { return &net.UnixAddr{Name: "test"} }

// loginPayload is what a 5.1 client answers to the greeting.
func loginPayload(user, answer string) string {
	return "\x05\xa2\x00\x00" + "\x00\x00\x00\x01" + "\x21" + strings.Repeat("\x00", 23) + user + "\x00" + string([]byte{byte(len(answer))}) + answer
}

// accept fails the test if a refused client is left connected.
func accept(t *testing.T, login *wire.Login, says []byte) (*wire.Peer, error) {
	t.Helper()
	client := &scripted{says: bytes.NewReader(says)}
	peer, err := login.Accept(client)
	if (err != nil) != client.closed {
		t.Fatalf("the error is %v; closed: %t", err, client.closed)
	}
	return peer, err
}

func TestWhoGetsIn(t *testing.T) {
	address := host(t, newLogin(), func(*wire.Peer) {})
	for who, in := range map[[2]string]bool{
		{"repl", "secret"}: true, {"guest", ""}: true,
		{"repl", "Secret"}: false, {"repl", ""}: false, {"REPL", "secret"}: false, {"guest", "secret"}: false,
		{"nobody", ""}: false, {"", ""}: false, {"nobody", "checked by Authenticate"}: false, {"repl", "checked by Authenticate"}: false,
	} {
		c, err := wire.Dial(t.Context(), wire.Target{Address: address, User: who[0], Password: who[1]})
		if err == nil {
			c.Quit()
		}
		if in != (err == nil) || !in && wire.Code(err) != mysql.ER_ACCESS_DENIED_ERROR {
			t.Errorf("%q: %v", who, err)
		}
	}
}

func TestALoginMayLeaveOutWhatItsFlagsAnnounce(t *testing.T) {
	const withDatabasePluginAndAttributes = "\x0d\xa2\x18\x00"
	for _, rest := range []string{"", "\x00", "\x00\x00", "\x00mysql_native_password", "\x00mysql_native_password\x00"} {
		if _, err := accept(t, newLogin(), packets(1, withDatabasePluginAndAttributes+loginPayload("guest", "")[4:]+rest)); err != nil {
			t.Errorf("a login that ends with %q: %v", rest, err)
		}
	}
}

func TestAClientThatBeginsWithAnotherPluginIsAskedAgain(t *testing.T) {
	socket, err := net.Dial("unix", host(t, newLogin(), func(*wire.Peer) {}))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = socket.Close() }()
	skipPacket(socket)
	_, _ = socket.Write(packets(1, "\x05\xa2\x08\x00"+loginPayload("repl", strings.Repeat("x", 32))[4:]+"caching_sha2_password\x00"))
	request := make([]byte, 4+len("\xfemysql_native_password\x00")+21)
	_, _ = io.ReadFull(socket, request)
	salt := request[len(request)-21 : len(request)-1]
	_, _ = socket.Write(packets(3, string(mysql.CalcNativePassword(salt, []byte("secret")))))
	if answer, _ := io.ReadAll(socket); !bytes.HasPrefix(answer, []byte{7, 0, 0, 4, mysql.OK_HEADER}) {
		t.Errorf("after %q it says %q", request, answer)
	}
}

func TestAWrongPasswordAndAnUnknownUserLookAlike(t *testing.T) {
	address := host(t, newLogin(), func(*wire.Peer) {})
	for _, password := range []string{"wrong", ""} {
		refusal := func(user string) string {
			_, err := wire.Dial(t.Context(), wire.Target{Address: address, User: user, Password: password})
			return strings.ReplaceAll(fmt.Sprint(err), user, "USER")
		}
		if known, unknown := refusal("repl"), refusal("nobody"); known != unknown || !strings.Contains(known, "Access denied") || strings.Contains(known, "wrong") {
			t.Errorf("a known user hears %q, and an unknown one %q", known, unknown)
		}
	}
}

func TestTLSThatIsRequiredIsNeverDropped(t *testing.T) {
	login := newLogin()
	login.RequireTLS = true
	_, err := wire.Dial(t.Context(), wire.Target{Address: host(t, login, func(*wire.Peer) {}), User: "repl", Password: "secret"})
	if !strings.Contains(fmt.Sprint(err), "MASTER_SSL=1") {
		t.Errorf("a plain client of a server that requires TLS: %v", err)
	}
	plain := host(t, newLogin(), func(*wire.Peer) { t.Error("the client logged in without TLS") })
	if _, err := wire.Dial(t.Context(), wire.Target{Address: plain, User: "repl", Password: "secret", TLS: &tls.Config{ServerName: "db"}}); err == nil {
		t.Error("a client that requires TLS accepts a plain server")
	}
}

func TestLimitsOnALogin(t *testing.T) {
	guest := packets(1, loginPayload("guest", ""))
	login := newLogin()
	login.MaxBytes = int64(len(guest))
	if _, err := accept(t, login, guest); err != nil {
		t.Errorf("a login just within the limit: %v", err)
	}
	login.MaxBytes--
	if _, err := accept(t, login, guest); !strings.Contains(fmt.Sprint(err), "bytes before login") {
		t.Errorf("a login a byte past the limit: %v", err)
	}

	login.Time = time.Millisecond
	server, client := net.Pipe()
	go func() { _, _ = io.Copy(io.Discard, client) }()
	if _, err := login.Accept(server); !wire.Silent(err) {
		t.Errorf("a client that never speaks: %v", err)
	}
}

func TestMalformedLoginsAreRefused(t *testing.T) {
	whole := loginPayload("repl", strings.Repeat("x", 20))
	for size := range len(whole) + 1 {
		if _, err := accept(t, newLogin(), packets(1, whole[:size])); err == nil || wire.Silent(err) {
			t.Errorf("%d bytes of a login with a wrong password: %v", size, err)
		}
	}
	for _, size := range []int{1, 8, 19, 21, 255} {
		if _, err := accept(t, newLogin(), packets(1, loginPayload("repl", strings.Repeat("\x00", size)))); err == nil {
			t.Errorf("%d zeros pass for a password", size)
		}
	}
}

func FuzzLogin(f *testing.F) {
	f.Add(loginPayload("guest", ""), "")
	f.Add(loginPayload("repl", strings.Repeat("x", 20)), "")
	f.Add("\x0d\xa2\x38\x00"+loginPayload("repl", "")[4:]+"shop\x00caching_sha2_password\x00\x04\x01k\x01v", strings.Repeat("x", 20))
	f.Fuzz(func(t *testing.T, first, afterSwitch string) {
		peer, err := accept(t, newLogin(), append(packets(1, first), packets(3, afterSwitch)...))
		if err == nil && peer.User() != "guest" {
			t.Errorf("%q got in without the password", peer.User())
		}
	})
}

func TestQueriesAndTheirAnswers(t *testing.T) {
	table := wire.Result{Columns: []string{"Variable_name", "Value"}, Rows: [][]string{{"empty", ""}, {"long", strings.Repeat("v", 70_000)}}}
	heard := make(chan string, 10)
	c := connect(t, host(t, newLogin(), func(p *wire.Peer) {
		for code, sql, err := p.Command(); err == nil; code, sql, err = p.Command() {
			heard <- fmt.Sprintf("%s %d %s", p.User(), code, sql)
			switch string(sql) {
			case "SHOW":
				_ = p.Send(table)
			case "NONE":
				_ = p.Send(wire.Result{Columns: table.Columns})
			case "SET":
				_ = p.Send(wire.Result{})
			default:
				_ = p.Fail(1193, "Unknown system variable")
			}
		}
	}))
	if _, err := c.Query(t.Context(), "BAD"); wire.Code(err) != 1193 || !strings.Contains(err.Error(), "Unknown system variable") || <-heard != "repl 3 BAD" {
		t.Errorf("an error comes as %v", err)
	}
	for sql, want := range map[string]wire.Result{"SHOW": table, "NONE": {Columns: table.Columns}, "SET": {}} {
		if got, err := c.Query(t.Context(), sql); err != nil || !reflect.DeepEqual(got, want) || <-heard != "repl 3 "+sql {
			t.Errorf("%s gives %.20q (%v)", sql, got, err)
		}
	}
	c.Quit()
	if <-heard != "repl 1 " || c.Version() != "5.1.45-log" {
		t.Errorf("no goodbye to the server %s", c.Version())
	}
	if table.Value(0, "VARIABLE_NAME") != "empty" || table.Value(2, "Value") != "" || table.Value(1, "Other") != "" {
		t.Error("Value does not find a column in any letter case, or finds what is not there")
	}
}

func TestACommandOfNoOrTooManyBytesIsRefused(t *testing.T) {
	failed := make(chan error, 1)
	address := host(t, newLogin(), func(p *wire.Peer) { _, _, err := p.Command(); failed <- err })
	for _, frame := range []string{"\x00\x00\x00\x00", "\x01\x00\x01\x00", "\xff\xff\xff\x00"} {
		socket, err := net.Dial("unix", address)
		if err != nil {
			t.Fatal(err)
		}
		skipPacket(socket)
		_, _ = socket.Write(packets(1, loginPayload("guest", "")))
		skipPacket(socket)
		_, _ = socket.Write([]byte(frame))
		if _, told := wire.NewEventReader(socket, noLimit).Next(); wire.Code(told) != mysql.ER_NET_PACKET_TOO_LARGE || <-failed == nil {
			t.Errorf("the frame %x is answered with %v", frame, told)
		}
		_ = socket.Close()
	}
}

func skipPacket(from io.Reader) {
	var frame [4]byte
	_, _ = io.ReadFull(from, frame[:])
	_, _ = io.CopyN(io.Discard, from, int64(frame[0])|int64(frame[1])<<8|int64(frame[2])<<16)
}

func TestADumpFromEndToEnd(t *testing.T) {
	asked := make(chan wire.DumpRequest, 1)
	address := host(t, newLogin(), func(p *wire.Peer) {
		code, payload, _ := p.Command()
		request, err := wire.ParseDumpRequest(payload)
		asked <- request
		if code != mysql.COM_BINLOG_DUMP || err != nil {
			t.Errorf("command %d (%v)", code, err)
		}
		w := wire.NewEventWriter(p)
		w.Events(eventOf(30))
		w.EOF()
		_ = w.Flush()
	})
	from := binlog.Position{File: "mysql-bin.000042", Offset: 1<<32 - 1}
	for sent, flags := range map[wire.DumpRequest]uint16{{From: from, ServerID: 9}: 0, {From: from}: 1} {
		stream, err := connect(t, address).Dump(sent)
		sent.Flags = flags
		if err != nil || <-asked != sent {
			t.Fatalf("the server was not asked for %+v (%v)", sent, err)
		}
		r := wire.NewEventReader(stream, noLimit)
		e, _ := r.Next()
		if whole := bytes.Equal(e, eventOf(30)); !whole {
			t.Errorf("the event came as %x", e)
		}
		if _, err := r.Next(); !errors.Is(err, io.EOF) {
			t.Errorf("the dump ends with %v", err)
		}
	}
}

func TestALoginPacketIsRefusedByItsStatedSize(t *testing.T) {
	otherPlugin := packets(1, "\x05\xa2\x08\x00"+loginPayload("repl", "")[4:]+"caching_sha2_password\x00")
	for name, says := range map[string][]byte{"first": []byte("\xfe\xff\xff\x01"), "second": append(otherPlugin, "\xfe\xff\xff\x03"...)} {
		if _, err := accept(t, newLogin(), says); !strings.Contains(fmt.Sprint(err), "bytes before login") {
			t.Errorf("the %s packet: %.80v", name, err)
		}
	}
}
