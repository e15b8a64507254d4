package decisions

import (
	"runtime"
	"testing"
	"time"

	"binlogmend/internal/stop"
)

func TestAReaderReadsAheadNoFurtherThanItGets(t *testing.T) {
	const statements = 1500
	for name, c := range map[string]struct {
		outdate   func(*reader)
		every     int // statements
		mostRead  int
		mostPages int
	}{
		"undisturbed":         {func(*reader) {}, 1, statements + 10, 10},
		"pages that age":      {func(r *reader) { r.read = time.Time{} }, 40, 4 * statements, statements / 10},
		"writes all the time": {func(r *reader) { r.store.writes.Add(1) }, 3, 6 * statements, statements / 2},
	} {
		t.Run(name, func(t *testing.T) {
			s, all := open(t, t.TempDir()), backlog(0, statements)
			record(t, s, all...)
			r, read, pages := &reader{store: s}, 0, 0
			for i, want := range all {
				r.read = time.Now().Add(time.Hour) // so that the machine's speed plays no part
				if i%c.every == 0 {
					c.outdate(r)
				}
				before := r.page.span
				if got, err := r.Find(t.Context(), want.Key); got == nil || err != nil {
					t.Fatalf("at %s: %v, %v", want.At, got, err)
				}
				if r.page.span != before {
					read, pages = read+len(r.page.decisions), pages+1
				}
			}
			if read > c.mostRead || pages > c.mostPages {
				t.Errorf("it read %d decisions in %d pages, want at most %d in %d", read, pages, c.mostRead, c.mostPages)
			}
		})
	}
}

func TestASlowPageIsAWaitForTheDiskAndAgesFromItsArrival(t *testing.T) {
	s, all := open(t, t.TempDir()), backlog(0, 2)
	record(t, s, all...)
	r, found := &reader{store: s}, make(chan error)
	var waits stop.Waits
	s.file.mu.Lock()
	go func() {
		_, err := r.Find(waits.Watch(t.Context()), all[0].Key)
		found <- err
	}()
	wait, waiting := waits.Current()
	for deadline := time.Now().Add(time.Minute); !waiting && time.Now().Before(deadline); runtime.Gosched() {
		wait, waiting = waits.Current()
	}
	released := time.Now()
	s.file.mu.Unlock()
	if err := <-found; err != nil {
		t.Fatal(err)
	}
	if wait.Cause != stop.ForDisk {
		t.Errorf("it waited for %+v", wait)
	}
	if r.read.Before(released) {
		t.Errorf("the page was %s old when it came", released.Sub(r.read))
	}
}
