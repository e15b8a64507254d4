//go:build unix

package primary_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/stop"
	"binlogmend/test/testbed"
)

func counter(t *testing.T, server *testbed.Server, name string) int {
	t.Helper()
	n, err := strconv.Atoi(server.MustQuery(t, "SHOW GLOBAL STATUS LIKE '"+name+"'").Get(0, "Value"))
	testbed.Must(t, err)
	return n
}

func TestAFrozenServerFindsOneLoginWaiting(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, testbed.MariaDB, testbed.Options{Binlog: true, NoInnoDB: true})
	p := open(t, targetOf(server))
	_, err := p.Facts(t.Context())
	testbed.Must(t, err)
	stuck := session(t, p)
	server.MustExec(t, "CREATE DATABASE d", "CREATE TABLE d.t (n INT)", "LOCK TABLES d.t WRITE")
	connections, aborted := counter(t, server, "Connections"), counter(t, server, "Aborted_connects")

	testbed.Must(t, syscall.Kill(server.PID(), syscall.SIGSTOP))
	briefly := func(call func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		return call(ctx)
	}
	testbed.Eventually(t, "the freeze", func() bool {
		return briefly(func(ctx context.Context) error { _, err := p.End(ctx); return err }) != nil
	})
	for range 20 {
		for _, err := range []error{
			briefly(func(ctx context.Context) error { _, err := p.Session(ctx); return err }),
			briefly(func(ctx context.Context) error { _, err := p.Dump(ctx, testbed.Origin, 0); return err }),
			briefly(func(ctx context.Context) error { _, err := p.FreshFacts(ctx); return err }),
		} {
			if passing, ok := errors.AsType[*stop.Transient](err); !ok || passing.Cause != stop.ForPrimary {
				t.Errorf("while it is frozen: %v", err)
			}
		}
	}
	if err := briefly(func(ctx context.Context) error { _, err := stuck.Query(ctx, "SELECT n FROM d.t"); return err }); err == nil {
		t.Error("a frozen server has answered")
	}
	testbed.Must(t, syscall.Kill(server.PID(), syscall.SIGCONT))

	testbed.Eventually(t, "the control connection alone", func() bool {
		return counter(t, server, "Connections") > connections && threads(t, server, "1") == "1"
	})
	if logins, broken := counter(t, server, "Connections")-connections, counter(t, server, "Aborted_connects")-aborted; logins != 1 || broken != 0 {
		t.Errorf("%d logins, of which %d broke off", logins, broken)
	}
}

// MariaDB counts a refusal as Access_denied_errors, and a hang-up against the host.
func TestALoginToAServerWithoutTLSIsWithdrawn(t *testing.T) {
	t.Parallel()
	server := testbed.Borrow(t, testbed.MariaDB)
	target, denied := targetOf(server), counter(t, server, "Access_denied_errors")
	target.TLS = &tls.Config{ServerName: "db"}
	if _, err := open(t, target).Session(t.Context()); err == nil || !strings.Contains(err.Error(), "does not support TLS") {
		t.Errorf("got %v", err)
	}
	testbed.Eventually(t, "a refusal", func() bool { return counter(t, server, "Access_denied_errors") > denied })
}

// serveLogins counts the connections that it gives to a function.
func serveLogins(t *testing.T, serve func(net.Conn)) (address string, count *atomic.Int64) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	count = new(atomic.Int64)
	var serving sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); serving.Wait() })
	serving.Go(func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			count.Add(1)
			serve(socket)
			_ = socket.Close()
		}
	})
	return listener.Addr().String(), count
}

func TestAFailedTLSHandshakeIsNotRepeatedAtOnce(t *testing.T) {
	login := wire.Login{Version: "5.1.45", Time: testbed.Patience, MaxBytes: 1 << 16, TLS: &tls.Config{}} // with no certificate
	address, count := serveLogins(t, func(socket net.Conn) { _, _ = login.Accept(socket) })
	target := wire.Target{Address: address, User: "repl", TLS: &tls.Config{ServerName: "db"}}
	p := open(t, target)
	for range 50 {
		if _, err := p.Session(t.Context()); !errors.Is(err, wire.ErrTLSHandshake) {
			t.Fatalf("got %v", err)
		}
	}
	before := count.Load()
	p.SetTarget(target)
	if _, err := p.Session(t.Context()); err == nil || before > 3 || count.Load() != before+1 {
		t.Errorf("%d handshakes, and %d after a reload: %v", before, count.Load(), err)
	}
}

func TestABlockedHostIsToldOfFlushHosts(t *testing.T) {
	address, _ := serveLogins(t, func(socket net.Conn) { wire.Refuse(socket, mysql.ER_HOST_IS_BLOCKED, "Host 'proxy' is blocked") })
	if _, err := open(t, wire.Target{Address: address}).Facts(t.Context()); err == nil || !strings.Contains(err.Error(), "FLUSH HOSTS") {
		t.Errorf("got %v", err)
	}
}
