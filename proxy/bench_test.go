package proxy_test

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"binlogmend/internal/command/demo/fileprimary"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// BenchmarkCatchUp is the whole event path over sockets, for profiling. Its primary and its client run in this process too.
func BenchmarkCatchUp(b *testing.B) {
	for name, write := range map[string]forge.Workload{
		"sound": forge.Sound, "colliding": forge.Colliding, "split": forge.Split, "large": forge.LargeRows(1 << 20),
	} {
		b.Run(name+"/primary", func(b *testing.B) { benchmarkCatchUp(b, write, false) })
		b.Run(name+"/archive", func(b *testing.B) { benchmarkCatchUp(b, write, true) })
	}
}

func benchmarkCatchUp(b *testing.B, write forge.Workload, archive bool) {
	log := forge.NewLog(false)
	for n := 0; len(log.Bytes) < 32<<20; n++ {
		write(log, n)
	}
	source, err := fileprimary.New(testbed.Origin.File, log.Bytes)
	testbed.Must(b, err)
	address, extra := testbed.FreeAddress(), ""
	background(b, address, source.Serve)
	if archive {
		extra = fmt.Sprintf("data_dir: %q", b.TempDir())
	}
	p := startProxy(b, address, extra)
	testbed.Eventually(b, "the archive to fill", func() bool { return !archive || p.Status().Archive.To == source.End().String() })
	b.SetBytes(int64(len(log.Bytes)))
	b.ReportAllocs()
	for b.Loop() {
		d, err := newReplica().connect(p.address)
		testbed.Must(b, err)
		for err == nil {
			_, err = d.events.Next()
		}
		d.close()
		if !errors.Is(err, io.EOF) {
			b.Fatal(err)
		}
	}
}
