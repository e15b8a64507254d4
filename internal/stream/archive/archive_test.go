package archive

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// The archive as a whole is tested through sockets in package proxy, and on real servers in test/e2e.

func TestTheTapWaitsForAHungDiskOnlyWhileNoReaderWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const chunks = 2 * tailMost / chunkSize
		memory, data := newTail(testbed.Origin, nil), make([]byte, chunkSize)
		memory.setWritten(0, true)
		go func() {
			for range chunks {
				memory.add(chunk{start: memory.view().head, data: data})
				memory.awaitRoom(t.Context())
			}
		}()
		synctest.Wait()
		if read := memory.view().head.Offset; read > tailPatient+2*chunkSize {
			t.Errorf("with no reader, the tap read %d bytes", read)
		}
		memory.starve(1)
		synctest.Wait()
		if read := memory.view().head.Offset; read != binlog.FirstOffset+chunks*chunkSize || memory.size > tailMost {
			t.Errorf("with a reader, the tap read %d bytes and holds %d", read, memory.size)
		}
	})
}

// written is a file of a few transactions as an appender leaves it, and where its events end.
func written(t testing.TB) (f file, data []byte, ends []uint64) {
	log := forge.NewLog(false)
	for n := range 4 {
		forge.Split(log, n)
	}
	for _, e := range forge.Events(log.Bytes) {
		f.blocks.extend(e)
		ends = append(ends, f.size())
	}
	return f, log.Bytes, ends
}

func recovered(t testing.TB, f file, data []byte) file {
	path := filepath.Join(t.TempDir(), "file")
	testbed.Must(t, os.WriteFile(path, data, 0o600))
	testbed.Must(t, f.recover(path))
	return f
}

func TestAFileThatWasCutAnywhereKeepsItsWholeEvents(t *testing.T) {
	f, data, ends := written(t)
	for size := 0; size <= len(data); size += 7 {
		want := uint64(binlog.FirstOffset)
		if i, _ := slices.BinarySearch(ends, uint64(size)+1); i > 0 {
			want = ends[i-1]
		}
		if got := recovered(t, f, data[:size]); got.size() != want {
			t.Fatalf("of %d bytes it kept %d, want %d", size, got.size(), want)
		}
	}
}

func TestRecoveryVouchesForNoBytesThatASumContradicts(t *testing.T) {
	f, data, _ := written(t)
	data[len(data)/2] ^= 1
	if got := recovered(t, f, data); !got.empty() {
		t.Errorf("it kept %d bytes", got.size())
	}
}

func TestCheckPassesAFolderThatCanBeMadeAndLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	free, used, err := Check(filepath.Join(dir, "a", "b"))
	if entries, _ := os.ReadDir(dir); err != nil || free <= 0 || used != 0 || len(entries) > 0 {
		t.Errorf("got %d, %d, %v, and left %v", free, used, err, entries)
	}
	testbed.Must(t, os.WriteFile(filepath.Join(dir, "file"), nil, 0o600))
	if _, _, err := Check(filepath.Join(dir, "file", "b")); err == nil {
		t.Error("a folder under a file passed")
	}
}

func FuzzRecover(f *testing.F) {
	whole, data, _ := written(f)
	f.Add(data, whole.blocks.encode(0))
	f.Add(data[:200], []byte{})
	f.Fuzz(func(t *testing.T, data, records []byte) {
		stored := file{blocks: decodeBlocks(records)}
		if stored.size() > 1<<20 {
			t.Skip("so large a block is slow to allocate")
		}
		if got := recovered(t, stored, data); got.size() > uint64(max(len(data), binlog.FirstOffset)) {
			t.Errorf("of %d bytes it kept %d", len(data), got.size())
		}
	})
}

func FuzzManifest(f *testing.F) {
	for _, name := range []string{"mysql-bin.000001", "../mysql-bin.000001", "a/b.1"} {
		f.Add([]byte(`{"version": 1, "files": [{"name": "` + name + `", "format": "AAAAAA8AAAAAEwAAAAAAAAAAAA=="}]}`))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		m, err := parseManifest(text)
		if err == nil && slices.ContainsFunc(m.Files, func(f listedFile) bool { return strings.Contains(f.Name, "/") || f.Next == f.Name }) {
			t.Errorf("it accepted %+v", m.Files)
		}
	})
}

func FuzzStandIn(f *testing.F) {
	for _, size := range []int{0, 6, 14, 19, 21, 80} {
		f.Add(make([]byte, size), byte(size), size%2 == 0)
	}
	f.Fuzz(func(t *testing.T, body []byte, kind byte, checksum bool) {
		e := binlog.NewEvent(binlog.Header{Type: binlog.AnnotateRowsEvent + binlog.Type(kind%4), LogPos: 99}, body, checksum)
		before, begins := bytes.Clone(e), e.Role(checksum) == binlog.RoleBegin
		if !makeStandIn(e, checksum) {
			return
		}
		if !bytes.Equal(e[5:17], before[5:17]) || needsStandIn(e.Type()) || checksum && !e.ChecksumOK() || begins != (e.Role(checksum) == binlog.RoleBegin) {
			t.Errorf("%x became %x", before, []byte(e))
		}
	})
}

func TestAFileThatTheDiskRefusedIsNotDumpedAgainAndAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const free = 1 << 30
		for cause, want := range map[error]int{errDiskShort: 1, os.ErrPermission: 12} {
			var refused setback
			tries := 0
			for end := time.Now().Add(time.Hour); time.Now().Before(end); time.Sleep(time.Second) {
				if refused.allowsTry(free) {
					tries++
					refused.note("mysql-bin.000001", cause, free)
				}
			}
			time.Sleep(time.Hour)
			if again := refused.allowsTry(2 * free); tries != want || !again {
				t.Errorf("%v: %d tries in an hour, want %d; another once there is room: %t", cause, tries, want, again)
			}
		}
	})
}
