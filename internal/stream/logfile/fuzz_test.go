package logfile_test

import (
	"errors"
	"os"
	"testing"

	"binlogmend/internal/stream/logfile"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
)

// Whatever two files hold, the reading ends in no error or in one with a place, and each transaction lies in a file.
func FuzzRead(f *testing.F) {
	p := newRelayed(f, false)
	f.Add(p.file, gzipped(mixed(true)), uint16(0))
	f.Add(inUse(p.file[:500]), p.file, uint16(p.all[1].at.Offset))
	f.Add(p.opened().Add(p.events[:10]...).Close("next"), forge.NewRelay().Describe(p.file).Add(p.events[10:]...).Bytes, uint16(0))
	f.Add(p.opened().Add(p.events[:10]...).Bytes, forge.NewRelay().Connect(p.all[1].at, p.file).Add(p.events[p.index(1):]...).Bytes, uint16(0))
	f.Add(p.opened().Bytes, p.file, uint16(0))
	f.Fuzz(func(t *testing.T, first, second []byte, from uint16) {
		o := readFiles(t, logfile.Options{From: uint64(from)}, corpus.Series("log", first, second)...)
		if _, placed := errors.AsType[*logfile.Error](o.err); o.err != nil && !placed {
			t.Fatalf("an error with no place: %v", o.err)
		}
		for _, place := range o.places {
			if _, err := os.Stat(place.Path); err != nil || place.Offset < 4 {
				t.Fatalf("a transaction at %s: %v", place, err)
			}
		}
	})
}

func FuzzIndex(f *testing.F) {
	f.Add([]byte("./mysql-bin.000001\n/var/lib/mysql/mysql-bin.000001\r\n"))
	f.Fuzz(func(t *testing.T, index []byte) {
		dir := corpus.Folder(t, corpus.File{Name: "mysql-bin.index", Data: index}, corpus.File{Name: "mysql-bin.000001"})
		if files, err := logfile.Expand(dir + "/mysql-bin.index"); (err == nil) == (len(files) == 0) {
			t.Fatalf("files %v with the error %v", files, err)
		}
	})
}
