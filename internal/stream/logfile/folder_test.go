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
	"binlogmend/test/forge"
)

func named(suffix string, data []byte) corpus.File {
	return corpus.File{Name: "mysql-bin." + suffix, Data: data}
}

func TestASeriesSpansFolders(t *testing.T) {
	file := mixed(false)
	live, old := corpus.Folder(t, named("000003", file), named("000006", file)), corpus.Folder(t, named("000001", file), named("000002", file))
	o := readPaths(t, logfile.Options{}, live, old)
	o.mustBe(t, o.transactions, logfile.Gap)
	if !strings.Contains(o.Notes[0].Text, "mysql-bin.000004 to mysql-bin.000005 are missing") {
		t.Error(o.Notes[0])
	}
	if !slices.IsSortedFunc(o.transactions, func(a, b transaction) int { return a.at.Compare(b.at) }) {
		t.Errorf("read %v", o.Files)
	}
}

func TestTwoServersFoldersStayApart(t *testing.T) {
	a, b := mixed(false), mixed(true)
	files, err := logfile.Expand(corpus.Folder(t, named("000002", a), named("000003", a)), corpus.Folder(t, named("000001", b), named("000002", b)))
	if got := strings.Join(fileNames(files), " "); err != nil || got != "000002 000003 000001 000002" {
		t.Fatalf("%s, %v", got, err)
	}
	if _, err := logfile.Between(files, in(1, 0), binlog.Position{}); err == nil {
		t.Error("a range was chosen among files with no order")
	}
}

func TestACopyIsReadOnce(t *testing.T) {
	file := forge.File(false, "mysql-bin.000002", slices.Repeat([]forge.Workload{forge.Split}, 900)...)
	all, early := readBinlogs(t, file).transactions, inUse(file[:len(file)-500])
	whole := corpus.Folder(t, named("000001", file))
	for name, paths := range map[string][]string{
		"gzipped":      {corpus.Folder(t, named("000001", file), named("000001.gz", gzipped(file)))},
		"stray":        {corpus.Folder(t, named("000001", file), named("000001.bak", file))},
		"stray, first": {corpus.Folder(t, named("000001~", file)), whole},
		"early":        {whole, corpus.Folder(t, named("000001", early))},
		"early, first": {corpus.Folder(t, named("000001.gz", gzipped(early))), whole},
	} {
		t.Run(name, func(t *testing.T) { readPaths(t, logfile.Options{}, paths...).mustBe(t, all, logfile.Copy) })
	}
	changed := slices.Clone(file)
	changed[len(file)-100]++
	if files, err := logfile.Expand(whole, corpus.Folder(t, named("000001", changed))); err != nil || len(files) != 2 {
		t.Errorf("a file that differs near its end passed for a copy: %v, %v", files, err)
	}
}

func TestAFolderHidesNoBinlog(t *testing.T) {
	plain, xz := named("000002", mixed(false)), []byte("\xfd7zXZ\x00")
	for cause, f := range map[string]corpus.File{
		"packed with xz":     named("000001.xz", xz),
		"packed with zstd":   named("000003.zst", []byte("\x28\xb5\x2f\xfd")),
		"packed with bzip2":  {Name: "relay-bin.000001.bz2", Data: []byte("BZh1")},
		"it is no binlog":    named("000003.gz.gpg", []byte("ciphertext")),
		"cannot be unpacked": {Name: "relay-bin.000001.gz", Data: []byte("\x1f\x8b and no more of gzip")},
	} {
		_ = readPaths(t, logfile.Options{}, corpus.Folder(t, plain, f)).mustFail(t, f.Name, 0, cause)
	}
	_ = readPaths(t, logfile.Options{}, corpus.Folder(t, named("000001.xz", xz))).mustFail(t, "mysql-bin.000001.xz", 0, "packed with xz")

	dir := corpus.Folder(t, plain, named("000002.xz", xz), named("000001.sha256", []byte("0f")), corpus.File{Name: "dump.20240101.xz", Data: xz})
	readPaths(t, logfile.Options{}, dir).mustBe(t, readFiles(t, logfile.Options{}, plain).transactions)
	if err := os.Symlink("nowhere", filepath.Join(dir, "mysql-bin.000003")); err != nil {
		t.Fatal(err)
	}
	if _, err := logfile.Expand(dir); err == nil || !strings.Contains(err.Error(), "mysql-bin.000003: no such file") {
		t.Errorf("a dangling link gave %v", err)
	}
}
