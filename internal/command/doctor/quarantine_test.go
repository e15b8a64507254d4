package doctor

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"binlogmend/test/testbed"
)

var longAgo = time.Unix(1285000000, 0)

func makeFile(t *testing.T, path, content string) string {
	t.Helper()
	testbed.Must(t, os.WriteFile(path, []byte(content), 0o600))
	testbed.Must(t, os.Chmod(path, 0o640))
	testbed.Must(t, os.Chtimes(path, longAgo, longAgo))
	return path
}

func mustBeFile(t *testing.T, path, content string) {
	t.Helper()
	data, err := os.ReadFile(path)
	testbed.Must(t, err)
	info, err := os.Stat(path)
	testbed.Must(t, err)
	if string(data) != content || info.Mode() != 0o640 || !info.ModTime().Equal(longAgo) {
		t.Fatalf("%s holds %q, mode %s, time %s; want %q as it was made", path, data, info.Mode(), info.ModTime(), content)
	}
}

func putAside(t *testing.T, dir, path string) quarantine {
	t.Helper()
	q, err := openQuarantine(dir, filepath.Dir(path), []string{path})
	testbed.Must(t, err)
	testbed.Must(t, q.record("shop.t\nexit 1", []string{path}))
	testbed.Must(t, q.take(path))
	if _, err := os.Lstat(path); err == nil {
		t.Fatalf("%s is still there", path)
	}
	return q
}

func TestQuarantineAndBack(t *testing.T) {
	for name, root := range map[string]string{"one file system": t.TempDir(), "two": "/dev/shm"} {
		t.Run(name, func(t *testing.T) {
			dir, err := os.MkdirTemp(root, "it's aside ")
			if err != nil {
				t.Skip(err)
			}
			t.Cleanup(func() { _ = os.RemoveAll(dir) })
			path := filepath.Join(t.TempDir(), "t#P#p0.ibd")
			first := putAside(t, dir, makeFile(t, path, "first"))
			second := putAside(t, dir, makeFile(t, path, "second"))
			mustBeFile(t, filepath.Join(dir, "t#P#p0.ibd"), "first")
			mustBeFile(t, filepath.Join(dir, "2", "t#P#p0.ibd"), "second")

			testbed.Must(t, exec.Command("sh", second.recordPath()).Run())
			mustBeFile(t, path, "second")
			if exec.Command("sh", first.recordPath()).Run() == nil {
				t.Error("a file was put back over another")
			}
			mustBeFile(t, path, "second")
			mustBeFile(t, first.place(path), "first")
		})
	}
}

func TestQuarantineOverwritesNothing(t *testing.T) {
	q, path := quarantine{t.TempDir()}, makeFile(t, filepath.Join(t.TempDir(), "t.ibd"), "orphan")
	makeFile(t, q.place(path), "earlier")
	if q.take(path) == nil {
		t.Error("no error")
	}
	mustBeFile(t, path, "orphan")
	mustBeFile(t, q.place(path), "earlier")
}

func TestQuarantineLiesOutsideTheDataDirectory(t *testing.T) {
	data, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	testbed.Must(t, os.Mkdir(filepath.Join(data, "shop"), 0o700))
	testbed.Must(t, os.Symlink(filepath.Join(data, "shop"), link))
	for _, dir := range []string{data, filepath.Join(data, "a", "b"), link, filepath.Join(link, "new")} {
		if _, err := openQuarantine(dir, data, nil); err == nil {
			t.Errorf("%s was accepted", dir)
		}
	}
}

func FuzzHoldsRows(f *testing.F) {
	f.Add([]byte{}, byte(0), byte(0))
	f.Add([]byte("cut short"), byte(4), byte(1))
	f.Add([]byte{1}, byte(0), byte(200))
	f.Fuzz(func(t *testing.T, torn []byte, shift, records byte) {
		if filled, err := holdsRows(bytes.NewReader(torn)); err != nil || filled && len(torn) < 3<<10 {
			t.Errorf("%d bytes: %t, %v", len(torn), filled, err)
		}
		shift %= 5
		size := []int{16 << 10, 1 << 10, 2 << 10, 4 << 10, 8 << 10}[shift]
		ibd := make([]byte, 4*size)
		ibd[57], ibd[3*size+24], ibd[3*size+25], ibd[3*size+55] = shift<<1|1, 0x45, 0xbf, records
		if filled, err := holdsRows(bytes.NewReader(ibd)); err != nil || filled != (records > 0) {
			t.Errorf("%d records in pages of %d: %t, %v", records, size, filled, err)
		}
	})
}
