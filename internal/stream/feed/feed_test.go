package feed_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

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
	source, primary := sourceOf(t, log.Take())
	judge := stream.Judge{Storage: &stream.Storage{MemoryLimit: 1 << 20}, Observe: func(*rewrite.Finding) { panic("a fault") }}
	var logged strings.Builder
	f := feed.New(source, judge, 9001, 1<<20, slog.New(slog.NewTextHandler(&logged, nil)))
	member := f.Join(testbed.Origin)
	var err error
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
