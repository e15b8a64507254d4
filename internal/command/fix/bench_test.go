//go:build unix

package fix_test

import (
	"maps"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"binlogmend/internal/command/fix"
	"binlogmend/internal/command/scan"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/setup"
	"binlogmend/internal/stream/logfile"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
)

func workloadFile(checksum bool, workload forge.Workload) []byte {
	l := forge.NewLog(checksum)
	for n := 1; l.Offset() < 32<<20; n++ {
		workload(l, n)
	}
	return l.Bytes
}

var inputs = map[string]func() []byte{
	"sound":          func() []byte { return workloadFile(false, forge.Sound) },
	"colliding":      func() []byte { return workloadFile(false, forge.Colliding) },
	"split":          func() []byte { return workloadFile(false, forge.Split) },
	"split-checksum": func() []byte { return workloadFile(true, forge.Split) },
	"large-rows":     func() []byte { return workloadFile(false, forge.LargeRows(1<<20)) },
	"sound-relay": func() []byte {
		file := workloadFile(false, forge.Sound)
		return forge.NewRelay().Connect(binlog.Position{File: "mysql-bin.000001", Offset: 4}, file).Add(forge.Events(file)[1:]...).Bytes
	},
}

// eachInput also reports speed by CPU time, the kernel's included, which neither the disk nor other processes sway.
func eachInput(b *testing.B, work func([]logfile.File, logfile.Options) error) {
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		b.Run(name, func(b *testing.B) {
			files, err := logfile.Expand(corpus.Folder(b, corpus.Series("log", inputs[name]())...))
			if err != nil {
				b.Fatal(err)
			}
			b.SetBytes(files[0].Size)
			b.ReportAllocs()
			start := cpuTime(b)
			for b.Loop() {
				if err := work(files, logfile.Options{Judge: setup.Offline()}); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.N)*float64(files[0].Size)/1e6/(cpuTime(b)-start).Seconds(), "MB/CPU-s")
		})
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func BenchmarkScan(b *testing.B) {
	eachInput(b, func(files []logfile.File, options logfile.Options) error {
		_, err := scan.Files(b.Context(), files, options)
		return err
	})
}

func BenchmarkFix(b *testing.B) {
	out := b.TempDir() + "/fixed"
	eachInput(b, func(files []logfile.File, options logfile.Options) error {
		if _, err := fix.Run(b.Context(), files, out, options); err != nil {
			return err
		}
		return os.RemoveAll(out)
	})
}
