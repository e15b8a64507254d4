package proxy_test

import (
	"errors"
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
		b.Run(name, func(b *testing.B) {
			log := forge.NewLog(false)
			for n := 0; len(log.Bytes) < 32<<20; n++ {
				write(log, n)
			}
			source, err := fileprimary.New(testbed.Origin.File, log.Bytes)
			testbed.Must(b, err)
			address := testbed.FreeAddress()
			background(b, address, source.Serve)
			p := startProxy(b, address, "")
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
		})
	}
}
