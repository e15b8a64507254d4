package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/test/testbed"
)

// A replica's client library reconnects by itself when it finds its connection closed between two
// commands, and sends only the rest of the handshake. That session is still a server's, and needs its detours.
func TestCutAfterEachAnswerOfTheHandshake(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		past := newLedger(false).splits(2)
		end := past.ends[len(past.ends)-1]
		proxy := bytesOnlyProxy(t, past.serve(t, historyHost(f)).Addr)
		held, _ := holdAfter(t, proxy.Addr, end.Offset)
		for answers, cut := 1, true; cut; answers++ {
			t.Run(fmt.Sprint(answers), func(t *testing.T) {
				relay := newHandshakeCutter(t, held, answers)
				replica := testbed.Borrow(t, f)
				testbed.Must(t, replica.Follow(relay.addr, testbed.Origin))
				status := awaitStatus(t, replica, "the splits", func(s testbed.Status) bool { return s.Executed == end || s.Failed() })
				cut = relay.cut.Load()
				if status.Executed != end || !inDetour(status) && status.Read != end {
					t.Errorf("want it at %s, and in a detour: %s", end, status)
				}
			})
		}
	})
}

// handshakeCutter closes its first connection together with the answer to one command, unless the dump comes first.
type handshakeCutter struct {
	addr string
	cut  atomic.Bool
}

func newHandshakeCutter(t *testing.T, target string, answers int) *handshakeCutter {
	t.Helper()
	c := &handshakeCutter{addr: testbed.FreeAddress()}
	listener, err := net.Listen("tcp", c.addr)
	testbed.Must(t, err)
	var running sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); running.Wait() })
	running.Go(func() {
		for cutAt := answers; ; cutAt = -1 {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			// STOP SLAVE cannot interrupt a connection that the library has made by itself.
			context.AfterFunc(t.Context(), func() { _ = client.Close() })
			running.Go(func() { c.relay(client, target, cutAt) })
		}
	})
	return c
}

func (c *handshakeCutter) relay(client net.Conn, target string, cutAt int) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	var last atomic.Bool
	var answering sync.WaitGroup
	defer answering.Wait()
	defer func() { _ = server.Close() }()
	answering.Go(func() {
		defer func() { _ = client.Close() }()
		for buffer := make([]byte, 4096); ; {
			n, err := server.Read(buffer)
			if err != nil {
				return
			}
			if last.Load() {
				_ = server.SetReadDeadline(time.Now().Add(20 * time.Millisecond))
				rest, _ := io.ReadAll(server)
				c.cut.Store(true)
				_, _ = client.Write(append(buffer[:n], rest...))
				return
			}
			_, _ = client.Write(buffer[:n]) // a failure ends the other direction too
		}
	})
	for buffer, commands := make([]byte, 4096), 0; ; {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		if n > 4 && buffer[3] == 0 && buffer[4] != mysql.COM_BINLOG_DUMP {
			commands++
			if commands == cutAt {
				last.Store(true)
			}
		}
		_, _ = server.Write(buffer[:n])
	}
}
