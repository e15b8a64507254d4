package feed_test

import (
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"

	"binlogmend/internal/command/demo/fileprimary"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/internal/stream"
	"binlogmend/internal/stream/feed"
	"binlogmend/rewrite"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// The feed's other promises are tested through sockets, in package proxy.
func TestAPanicWhileJudgingEndsOnlyTheSharedDump(t *testing.T) {
	log := forge.NewLog(false)
	forge.Colliding(log, 1)
	served, err := fileprimary.New(testbed.Origin.File, log.Take())
	testbed.Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	var serving sync.WaitGroup
	serving.Go(func() { served.Serve(t.Context(), listener) })
	t.Cleanup(serving.Wait)

	primary := primary.New(wire.Target{Address: listener.Addr().String(), User: fileprimary.User}, 1<<20)
	defer primary.Close()
	judge := stream.Judge{Storage: &stream.Storage{MemoryLimit: 1 << 20}, Observe: func(*rewrite.Finding) { panic("a fault") }}
	var logged strings.Builder
	f := feed.New(stream.NewSource(primary), judge, 9001, 1<<20, slog.New(slog.NewTextHandler(&logged, nil)))
	member := f.Join(testbed.Origin)
	for err == nil {
		var more <-chan struct{}
		_, more, err = member.Next()
		if more != nil {
			<-more
		}
	}
	member.Leave()
	f.Wait()
	if dumps, _ := primary.Usage(); !errors.Is(err, feed.ErrLeftBehind) || dumps != 0 || !strings.Contains(logged.String(), "a fault") {
		t.Errorf("the member got %v, %d dumps are open, and the log has %q", err, dumps, logged.String())
	}
}
