package proxy_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/client"

	"binlogmend/test/testbed"
)

func TestOnlyListedAccountsLogInAndRefusalsLookAlike(t *testing.T) {
	t.Parallel()
	p := startProxy(t, startPrimary(t, false).address, "")
	_, wrong := testbed.Dial(p.address, "repl", "guess")
	_, unknown := testbed.Dial(p.address, "lper", "secret")
	if testbed.ErrorCode(wrong) != 1045 || testbed.ErrorCode(unknown) != 1045 {
		t.Errorf("a wrong password: %v; an unknown user: %v", wrong, unknown)
	}
	testbed.Eventually(t, "the log to tell them apart", func() bool {
		log := p.log.String()
		return strings.Contains(log, `user=repl cause="wrong password"`) && strings.Contains(log, `user=lper cause="no such user`)
	})
}

func TestNoStatementOfAReplicaReachesThePrimary(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	source.sound(1)
	p := startProxy(t, source.address, "")
	d := attach(t, source, p, 1)[0]
	session, err := testbed.Dial(p.address, "repl", "secret")
	testbed.Must(t, err)
	defer session.Close()
	testbed.Must(t, session.Exec("SET @slave_uuid = 'marker'", "SHOW VARIABLES LIKE 'marker'"))
	for _, statement := range []string{"DROP DATABASE marker", "KILL 10001", "SELECT @@marker", "SET @slave_uuid = (SELECT marker())", "SELECT VERSION(); DO marker()"} {
		if _, err := session.Query(statement); testbed.ErrorCode(err) == 0 {
			t.Errorf("%s: %v", statement, err)
		}
	}
	if heard := strings.Join(source.Heard(), "\n"); strings.Contains(heard, "marker") {
		t.Errorf("the primary heard:\n%s", heard)
	}
	source.sound(1)
	d.reach(t, source)
}

func TestAGTIDDumpIsRefusedWithTheFix(t *testing.T) {
	t.Parallel()
	r := newReplica()
	r.setup = []string{"SET @slave_connect_state='0-1-5'"}
	mustContain(t, r.run(startProxy(t, startPrimary(t, false).address, "").address, never), 1236, "use file and position")
}

func dial(t *testing.T, address string) net.Conn {
	t.Helper()
	socket, err := net.Dial("tcp", address)
	testbed.Must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	_ = socket.SetDeadline(time.Now().Add(testbed.Patience))
	return socket
}

func TestConnectionsPastTheLimitAreRefusedAtOnce(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	source.sound(1)
	p := startProxy(t, source.address, "limits: {connections: 2}")
	dumps := attach(t, source, p, 2)
	if said, _ := io.ReadAll(dial(t, p.address)); !strings.Contains(string(said), "limits.connections is 2") {
		t.Errorf("it said %q", said)
	}
	dumps[0].close()
	testbed.Eventually(t, "a place to be free", func() bool { return newReplica().run(p.address, never) == nil })
}

func TestASilentClientIsDroppedAfterTheLoginTime(t *testing.T) {
	t.Parallel()
	p := startProxy(t, startPrimary(t, false).address, "limits: {login_time: 1s}")
	if greeting, err := io.ReadAll(dial(t, p.address)); err != nil || !strings.Contains(string(greeting), "5.1.45-log") {
		t.Errorf("got %q, then %v", greeting, err)
	}
}

func TestMalformedPacketsEndOnlyTheirOwnConnection(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	source.split(1)
	p := startProxy(t, source.address, "")
	d := attach(t, source, p, 1)[0]
	random := rand.New(rand.NewPCG(3, 0))
	for i := range 200 {
		packet := make([]byte, 4+random.IntN(48))
		for j := range packet {
			packet[j] = byte(random.IntN(1 << random.IntN(9)))
		}
		copy(packet, []byte{byte(len(packet) - 4), 0, 0, 1})
		socket := dial(t, p.address)
		if i%2 == 0 { // after the login
			conn, err := client.Connect(p.address, "repl", "secret", "")
			testbed.Must(t, err)
			_ = socket.Close()
			socket, packet[3] = conn.Conn.Conn, 0
			_ = socket.SetDeadline(time.Now().Add(testbed.Patience))
		}
		_, _ = socket.Write(packet)            // it may have been dropped already
		_ = socket.(*net.TCPConn).CloseWrite() // some commands have no answer
		_, _ = socket.Read(make([]byte, 512))
		_ = socket.Close()
	}
	source.split(1)
	d.reach(t, source)
}

func TestAReloadedLoginThatThePrimaryRefusesMakesTheProxyUnready(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	p := startProxy(t, source.address, "")
	testbed.Must(t, p.Ready(t.Context()))
	wrong := parseConfig(t, source.address, "")
	wrong.Primary.Password = "wrong"
	testbed.Must(t, p.Reload(wrong))
	testbed.Eventually(t, "the refusal", func() bool { return strings.Contains(fmt.Sprint(p.Ready(t.Context())), "1045") })
	testbed.Must(t, p.Reload(parseConfig(t, source.address, "")))
	testbed.Eventually(t, "it to be ready again", func() bool { return p.Ready(t.Context()) == nil })
}
