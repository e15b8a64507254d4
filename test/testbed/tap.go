package testbed

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
)

// Valve is asked before each event of a dump, which n counts from 0. It may block,
// until the test's context ends at the latest. False cuts the connection.
type Valve func(n int, event binlog.Event) bool

// Tap listens on the address that it returns, and relays each connection to the next of
// the targets in turn. It cannot look into TLS, or into events of more than one packet.
func Tap(t testing.TB, valve Valve, targets ...string) string {
	t.Helper()
	listener, err := net.Listen("tcp", FreeAddress())
	Must(t, err)
	var running sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for turn := 0; ; turn++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { tapConnection(t.Context(), client, targets[turn%len(targets)], valve) })
		}
	})
	return listener.Addr().String()
}

func tapConnection(ctx context.Context, client net.Conn, target string, valve Valve) {
	server, err := net.Dial("tcp", target)
	if err != nil {
		_ = client.Close()
		return
	}
	cut := func() { _, _ = client.Close(), server.Close() }
	defer context.AfterFunc(ctx, cut)()
	var dumping atomic.Bool
	var commands sync.WaitGroup
	defer commands.Wait()
	defer cut()
	commands.Go(func() {
		defer cut()
		copyPackets(server, client, func(sequence byte, payload []byte) bool {
			if sequence == 0 && len(payload) > 0 && payload[0] == mysql.COM_BINLOG_DUMP {
				dumping.Store(true)
			}
			return true
		})
	})
	events := 0
	copyPackets(client, server, func(_ byte, payload []byte) bool {
		if !dumping.Load() || len(payload) <= binlog.HeaderSize || payload[0] != mysql.OK_HEADER {
			return true
		}
		events++
		return valve(events-1, payload[1:])
	})
}

// copyPackets copies until either side fails, or a packet does not pass.
func copyPackets(to io.Writer, from io.Reader, pass func(sequence byte, payload []byte) bool) {
	for {
		packet := make([]byte, 4)
		if _, err := io.ReadFull(from, packet); err != nil {
			return
		}
		packet = append(packet, make([]byte, mysql.FixedLengthInt(packet[:3]))...)
		if _, err := io.ReadFull(from, packet[4:]); err != nil || !pass(packet[3], packet[4:]) {
			return
		}
		if _, err := to.Write(packet); err != nil {
			return
		}
	}
}
