package monitor

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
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
			// It gives up long before the idlers' own time runs out.
			if err := Healthy(t.Context(), address); err != nil {
				t.Fatal(err)
			}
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

func TestBusyConnectionsAreNotCutForNewOnes(t *testing.T) {
	address := serve(t, slowToAnswer{})
	var requests errgroup.Group
	for range maxConnections + 50 {
		requests.Go(func() error { return Ready(t.Context(), address) })
	}
	if err := requests.Wait(); err != nil {
		t.Error(err)
	}
}

type slowToAnswer struct{ fixed }

func (slowToAnswer) Ready(context.Context) error {
	time.Sleep(3 * idleGrace)
	return nil
}
