package feed_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"binlogmend/internal/command/demo/fileprimary"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/internal/stream"
	"binlogmend/internal/stream/feed"
	"binlogmend/rewrite"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// sourceOf serves one file until the test ends.
func sourceOf(t *testing.T, file []byte) (*stream.Source, *primary.Server) {
	t.Helper()
	served, err := fileprimary.New(testbed.Origin.File, file)
	testbed.Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	var serving sync.WaitGroup
	serving.Go(func() { served.Serve(t.Context(), listener) })
	t.Cleanup(serving.Wait)
	server := primary.New(wire.Target{Address: listener.Addr().String(), User: fileprimary.User}, 1<<20)
	t.Cleanup(server.Close)
	return stream.NewSource(server), server
}

// traveller collects what a Rider gives.
type traveller struct {
	*feed.Rider
	original []byte
	done     bool
}

func (r *traveller) step(t *testing.T) {
	t.Helper()
	batch, err := r.Next(t.Context())
	r.done = errors.Is(err, io.EOF)
	if r.done {
		return
	}
	testbed.Must(t, err)
	for i := range batch.Units {
		r.original = append(r.original, batch.Original(&batch.Units[i]).Bytes...)
	}
}

func TestRidersInStepShareOneRepairAndOneThatPausesLosesNothing(t *testing.T) {
	const statements, together = 30_000, 6
	log := forge.NewLog(false)
	for n := range statements {
		forge.Split(log, n)
	}
	source, _ := sourceOf(t, log.Bytes)
	var mended atomic.Int64
	judge := stream.Judge{Storage: &stream.Storage{MemoryLimit: 1 << 20}, Observe: func(*rewrite.Finding) { mended.Add(1) }}
	convoys := feed.NewConvoys(source, judge, 1<<20)
	defer convoys.Wait()
	riders := make([]*traveller, together+1)
	for i := range riders {
		own, err := source.CatchUp(t.Context(), testbed.Origin, judge)
		testbed.Must(t, err)
		riders[i] = &traveller{Rider: convoys.Ride(own)}
		defer riders[i].Close()
	}
	paused := riders[together]
	for range 10 {
		paused.step(t)
	}
	for running := true; running; {
		running = false
		for _, r := range riders[:together] {
			if !r.done {
				r.step(t)
				running = true
			}
		}
	}
	if n := mended.Load(); n > 2*statements {
		t.Errorf("%d riders had %d statements mended %d times", together, statements, n)
	}
	for !paused.done {
		paused.step(t)
	}
	for i, r := range riders {
		if !bytes.Equal(r.original, log.Bytes[binlog.FirstOffset:]) {
			t.Errorf("rider %d got %d bytes of %d, or others", i, len(r.original), len(log.Bytes))
		}
	}
}
