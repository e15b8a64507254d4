package feed_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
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

// busyPrimary is evidence that cannot be had until it is told so.
type busyPrimary struct{ free atomic.Bool }

func (*busyPrimary) Saw(binlog.Position, binlog.Event, *binlog.Format) {}

func (b *busyPrimary) Narrow(context.Context, *rewrite.Statement) error {
	if b.free.Load() {
		return nil
	}
	return errors.New("too many connections")
}

func TestMembersKeepTheirFeedWhileEvidenceFails(t *testing.T) {
	log := forge.NewLog(false)
	forge.Sound(log, 1)
	beforeTwins := log.Offset()
	forge.Twins(log, 2)
	source, primary := sourceOf(t, log.Bytes)
	evidence := new(busyPrimary)
	judge := stream.Judge{Storage: &stream.Storage{MemoryLimit: 1 << 20}, Evidence: func(binlog.Position) stream.Evidence { return evidence }}
	f := feed.New(source, judge, 9001, 1<<20, slog.New(slog.DiscardHandler))
	defer f.Wait()
	member := f.Join(testbed.Origin)
	defer member.Leave()
	reach := func(offset uint64) {
		testbed.Eventually(t, "the next batch", func() bool {
			batch, _, err := member.Next()
			testbed.Must(t, err)
			return batch != nil && batch.Next.Offset == offset
		})
	}
	reach(beforeTwins)
	testbed.Eventually(t, "the feed to say why it waits", func() bool {
		wait, _ := f.Waiting()
		return wait.Cause == stop.ForSchema && strings.Contains(wait.Detail, "too many connections")
	})
	evidence.free.Store(true)
	reach(log.Offset())
	if dumps, read := primary.Usage(); dumps != 1 || read > int64(2*len(log.Bytes)) {
		t.Errorf("%d dumps have read %d bytes", dumps, read)
	}
}
