package monitor

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

func TestIdleConnectionsDoNotHoldHealth(t *testing.T) {
	const idlers = 400
	for name, sent := range map[string]string{
		"silent": "", "half a request": "GET /healthz HTTP/1.1\r\n", "kept alive": "GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			address := serve(t, fixed{})
			var conns []net.Conn
			for range idlers {
				conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
				if err != nil {
					t.Fatal(err)
				}
				defer func() { _ = conn.Close() }()
				_, _ = io.WriteString(conn, sent)
				conns = append(conns, conn)
			}
			// It gives up before the idlers' own time runs out.
			client := http.Client{Timeout: requestTime - time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
			response, err := client.Get("http://" + address + "/healthz")
			if err != nil || response.StatusCode != http.StatusOK {
				t.Fatalf("got %v, %v", response, err)
			}
			_ = response.Body.Close()
			if open := stillOpen(conns); open > maxConnections {
				t.Errorf("%d connections are open, want at most %d", open, maxConnections)
			}
		})
	}
}

func stillOpen(conns []net.Conn) (open int) {
	results := make(chan error)
	for _, conn := range conns {
		go func() {
			_ = conn.SetReadDeadline(time.Now().Add(300 * time.Millisecond))
			_, err := io.Copy(io.Discard, conn)
			results <- err
		}()
	}
	for range conns {
		if errors.Is(<-results, os.ErrDeadlineExceeded) {
			open++
		}
	}
	return open
}

// closable is a connection that only notes being closed.
type closable struct {
	net.Conn
	closed bool
}

func (c *closable) Close() error {
	c.closed = true
	return nil
}

func TestANewConnectionWaitsForABusyOneButNotForAnIdleOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all, conns := connections{open: map[net.Conn]time.Time{}}, make([]closable, maxConnections+1)
		for i := range maxConnections {
			all.track(&conns[i], http.StateNew)
			all.track(&conns[i], http.StateActive)
		}
		time.AfterFunc(readyTime, func() { all.track(&conns[7], http.StateIdle) })
		start := time.Now()
		all.track(&conns[maxConnections], http.StateNew)
		if waited := time.Since(start); waited < readyTime+idleGrace || waited > readyTime+2*idleGrace {
			t.Errorf("it got its place after %s", waited)
		}
		for i, conn := range conns {
			if conn.closed != (i == 7) {
				t.Errorf("connection %d: closed is %v", i, conn.closed)
			}
		}
	})
}
