package decisions

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"
	"unsafe"

	"binlogmend/internal/evidence/reading"
)

const (
	recentBytes    = 4 << 20  // of proofs in each of two generations
	unwrittenBytes = 16 << 20 // of proofs that wait for the disk
	writeEvery     = 200 * time.Millisecond
	retryEvery     = 5 * time.Second
)

// proofs is what the schema has proved lately. Streams share them, and they wait here to be written.
type proofs struct {
	mu           sync.Mutex
	newer, older map[reading.Key]*reading.Decision
	newerSize    int
	last         *reading.Decision
	drops        uint64 // the store's count of them, when last seen

	wake          chan struct{} // nil unless they are being written
	stop          func()
	unwritten     []*reading.Decision
	unwrittenSize int
	lost          int // for which there was no room in unwritten
}

func sizeOf(d *reading.Decision) int {
	return int(unsafe.Sizeof(*d)+2*unsafe.Sizeof(d.Key)) + cap(d.Choices)
}

func (p *proofs) find(key reading.Key) *reading.Decision {
	p.mu.Lock()
	defer p.mu.Unlock()
	if d := p.newer[key]; d != nil {
		return d
	}
	return p.older[key]
}

func (p *proofs) add(d *reading.Decision) {
	p.mu.Lock()
	defer p.mu.Unlock()
	size := sizeOf(d)
	if p.last != nil && p.last.Proof == d.Proof && slices.Equal(p.last.Tables, d.Tables) {
		d.Proof, d.Tables = p.last.Proof, p.last.Tables
	} else {
		size += len(d.Proof) + len(d.Tables)*int(unsafe.Sizeof(d.Tables[0]))
	}
	if p.newer == nil || p.newerSize >= recentBytes {
		p.older, p.newer, p.newerSize = p.newer, map[reading.Key]*reading.Decision{}, 0
	}
	p.newer[d.Key], p.last = d, d
	p.newerSize += size
	if p.wake == nil {
		return
	}
	if p.unwrittenSize >= unwrittenBytes {
		p.lost++
		return
	}
	p.unwritten = append(p.unwritten, d)
	p.unwrittenSize += size
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// forgetAfter keeps a proof that the operator has dropped from living on in memory.
func (p *proofs) forgetAfter(drops uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if drops != p.drops {
		p.newer, p.older, p.drops = nil, nil, drops
	}
}

// KeepProofs writes what the schema proves from now until Close, and warns while it cannot. Call it at most once.
func (s *Store) KeepProofs(log *slog.Logger) {
	if s.file.path == "" {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	var writer sync.WaitGroup
	wake := make(chan struct{}, 1)
	s.proofs.mu.Lock()
	defer s.proofs.mu.Unlock()
	s.proofs.wake, s.proofs.stop = wake, func() { cancel(); writer.Wait() }
	writer.Go(func() { s.keepWriting(ctx, wake, log) })
}

func (p *proofs) stopWriting() {
	p.mu.Lock()
	stop := p.stop
	p.mu.Unlock()
	if stop != nil {
		stop()
	}
}

func (s *Store) keepWriting(ctx context.Context, wake <-chan struct{}, log *slog.Logger) {
	for ctx.Err() == nil {
		pause, next := writeEvery, wake
		backlog, err := s.writeProofs(ctx, log)
		if err != nil {
			pause, next = retryEvery, nil
		} else if backlog {
			continue
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
		if next != nil {
			select {
			case <-next:
			case <-ctx.Done():
			}
		}
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), retryEvery)
	defer cancel()
	_, _ = s.writeProofs(last, log) // it has warned
}

// writeProofs reports whether so many more have come meanwhile that they should not wait.
func (s *Store) writeProofs(ctx context.Context, log *slog.Logger) (backlog bool, err error) {
	p := &s.proofs
	p.mu.Lock()
	batch, size := p.unwritten, p.unwrittenSize
	p.mu.Unlock()
	if len(batch) == 0 {
		return false, nil
	}
	now := time.Now()
	_, err = s.add(ctx, func(w *writer) error {
		for _, proof := range batch {
			d := *proof
			d.Recorded = now
			if err := w.add(ctx, &d); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		if !errors.Is(err, context.Canceled) {
			log.Warn("what the schema proves is not being recorded; replication goes on", "waiting", len(batch), "cause", err)
		}
		return false, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unwritten, p.unwrittenSize = slices.Clone(p.unwritten[len(batch):]), p.unwrittenSize-size
	if p.lost > 0 {
		log.Warn("some of what the schema proved was not recorded, because the disk did not keep up", "statements", p.lost)
		p.lost = 0
	}
	return p.unwrittenSize > unwrittenBytes/16, nil
}
