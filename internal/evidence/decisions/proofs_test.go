package decisions

import (
	"log/slog"
	"testing"

	"binlogmend/internal/evidence/reading"
)

func TestProofsAreSharedAtOnceAndWrittenByClose(t *testing.T) {
	dir, d := t.TempDir(), decision("b.000001", 100, reading.BySchema, 1)
	scan := open(t, dir)
	scan.Reader().Proved(&d)
	if find(t, scan, d.Key) == nil {
		t.Error("another reader must prove it again")
	}
	scan.Close()
	wantCounts(t, scan, 0, 0, 0)

	serve := open(t, dir)
	serve.KeepProofs(slog.New(slog.DiscardHandler))
	serve.Reader().Proved(&d)
	serve.Close()
	wantCounts(t, scan, 1, 0, 0)

	witnessed := decision("b.000001", 200, reading.ByWitness, 1)
	record(t, scan, witnessed)
	scan.SetSchemaOff(true)
	if find(t, scan, d.Key) != nil || find(t, scan, witnessed.Key) == nil {
		t.Error("with the schema off, just its own decisions must be ignored")
	}
	if _, err := scan.Drop(t.Context(), Filter{Kind: reading.BySchema}); err != nil {
		t.Fatal(err)
	}
	if find(t, serve, d.Key) != nil {
		t.Error("a dropped proof lives on in memory")
	}
}

func TestProofsTakeBoundedMemory(t *testing.T) {
	s := open(t, "")
	s.proofs.wake = make(chan struct{}, 1) // as with a disk that takes nothing
	const n = 100_000
	for offset := range uint64(n) {
		d := decision("b.000001", offset, reading.BySchema, 1)
		s.Reader().Proved(&d)
	}
	if p := &s.proofs; len(p.newer)+len(p.older) > n/2 || p.lost == 0 || p.lost+len(p.unwritten) != n {
		t.Errorf("%d are remembered, %d wait and %d are counted as lost", len(p.newer)+len(p.older), len(p.unwritten), p.lost)
	}
}

func TestAReaderDoesNotWaitForAWriter(t *testing.T) {
	s := mixed(t)
	d := decision("b.999999", 100, reading.BySchema, 0)
	_, err := s.add(t.Context(), func(w *writer) error {
		for offset := range uint64(30_000) { // more than its cache holds
			other := decision("b.000001", offset, reading.BySchema, 0)
			if err := w.add(t.Context(), &other); err != nil {
				return err
			}
		}
		if find(t, s, d.Key) == nil {
			t.Error("it is not found")
		}
		wantCounts(t, s, 1, 2, 1)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
