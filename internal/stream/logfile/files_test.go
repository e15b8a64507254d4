package logfile_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream/logfile"
	"binlogmend/test/corpus"
)

func dataDirectory(t *testing.T) string {
	file := mixed(false)
	return corpus.Folder(t,
		corpus.File{Name: "mysql-bin.1000000", Data: file},
		corpus.File{Name: "mysql-bin.999998.gz", Data: gzipped(file)},
		corpus.File{Name: "mysql-bin.999999", Data: []byte("overwritten")},
		corpus.File{Name: "mysql-bin.index", Data: []byte("/var/lib/mysql/mysql-bin.999998\r\n\n./mysql-bin.1000000\n")},
		corpus.File{Name: "stale.index", Data: []byte("./mysql-bin.1000000\n./mysql-bin.000007\n")},
		corpus.File{Name: "empty.index"},
		corpus.File{Name: "aria_log.00000001", Data: []byte("numbered, but no binlog")},
		corpus.File{Name: "ibdata1", Data: make([]byte, 100)},
	)
}

func fileNames(files []logfile.File) (names []string) {
	for _, f := range files {
		names = append(names, strings.TrimPrefix(f.Name, "mysql-bin."))
	}
	return names
}

func TestExpand(t *testing.T) {
	t.Chdir(dataDirectory(t))
	if err := os.Symlink("mysql-bin.1000000", "latest"); err != nil {
		t.Fatal(err)
	}
	for paths, want := range map[string]string{
		"mysql-bin.index": "999998 1000000",
		"mysql-bin.1000000 mysql-bin.999998.gz ./mysql-bin.1000000 latest": "999998 1000000",
		"mysql-bin.1000000 .": "999998 999999 1000000",
		"ibdata1":             "ibdata1",
	} {
		files, err := logfile.Expand(strings.Fields(paths)...)
		if got := strings.Join(fileNames(files), " "); err != nil || got != want {
			t.Errorf("%s: %q and %v; want %q", paths, got, err, want)
		}
	}
	for path, want := range map[string]string{
		"absent":      "cannot read absent: no such file",
		"stale.index": `stale.index, line 2: cannot find "./mysql-bin.000007"`,
		"empty.index": "lists no file",
		t.TempDir():   "holds no binlog",
		os.DevNull:    "not a regular file",
	} {
		if _, err := logfile.Expand(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v; want %q", path, err, want)
		}
	}
}

func TestBetween(t *testing.T) {
	files, err := logfile.Expand(dataDirectory(t))
	if err != nil {
		t.Fatal(err)
	}
	at := func(name string, offset uint64) binlog.Position { return binlog.Position{File: name, Offset: offset} }
	for _, c := range []struct {
		files       []logfile.File
		from, until binlog.Position
		want        string
	}{
		{files, at("", 0), at("", 0), "999998 999999 1000000"},
		{files, at("./mysql-bin.999999", 200), at("", 0), "999999 1000000"},
		{files, at("", 0), at(filepath.Join("a", "mysql-bin.999998.gz"), 4), "999998"},
		{files, at("mysql-bin.999999", 200), at("mysql-bin.999999", 0), "999999"},
		{files, at("mysql-bin.999999", 200), at("mysql-bin.999999", 100), "lies before the start"},
		{files, at("mysql-bin.999999", 0), at("mysql-bin.999998", 0), "lies before the start"},
		{files, at("mysql-bin.000001", 0), at("", 0), "is not among the files"},
		{slices.Concat(files, files), at("mysql-bin.999999", 0), at("", 0), "several of the files"},
	} {
		chosen, err := logfile.Between(c.files, c.from, c.until)
		if got := strings.Join(fileNames(chosen), " "); got != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("from %s until %s: %q and %v; want %q", c.from, c.until, got, err, c.want)
		}
	}
}
