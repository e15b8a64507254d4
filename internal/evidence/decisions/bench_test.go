package decisions

import (
	"fmt"
	"os"
	"runtime"
	"testing"

	"binlogmend/internal/evidence/reading"
)

func backlog(first, n int) (all []reading.Decision) {
	for i := range n {
		all = append(all, decision("mysql-bin.000001", uint64(first+i)*300, reading.ByWitness, 1))
	}
	return all
}

func BenchmarkRecord(b *testing.B) {
	for _, n := range []int{1, 10_000, 100_000} {
		b.Run(fmt.Sprint("decisions=", n), func(b *testing.B) {
			s := open(b, b.TempDir())
			for first := 0; b.Loop(); first += n {
				record(b, s, backlog(first, n)...)
			}
		})
	}
}

// BenchmarkFind reads as a replica does that is catching up, and as one at the end of the log.
func BenchmarkFind(b *testing.B) {
	const stored = 1_000_000
	s := open(b, b.TempDir())
	for first := 0; first < stored; first += 100_000 {
		record(b, s, backlog(first, 100_000)...)
	}
	b.Logf("%d bytes on disk for each decision", fileSize(b, s)/stored)
	for name, first := range map[string]int{"stored": 0, "live": stored} {
		b.Run(name, func(b *testing.B) {
			r, key := s.Reader(), decision("mysql-bin.000001", 0, reading.ByWitness, 1).Key
			for i := 0; b.Loop(); i++ {
				key.At.Offset = uint64(first+i%stored) * 300
				key.Hash[1] = byte(key.At.Offset)
				if d, err := r.Find(b.Context(), key); err != nil || (d != nil) != (first == 0) {
					b.Fatal(d, err)
				}
			}
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.HeapAlloc)/1e6, "heap-MB")
		})
	}
}

func fileSize(b *testing.B, s *Store) int64 {
	s.Close()
	info, err := os.Stat(s.Path())
	if err != nil {
		b.Fatal(err)
	}
	return info.Size()
}
