package logfile_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/setup"
	"binlogmend/internal/stream/logfile"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
)

func TestAnIndexAsPeopleHaveIt(t *testing.T) {
	const windows = ".\\mysql-bin.000001\r\nC:\\Program Files\\MySQL\\data\\mysql-bin.000002\r\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	if err != nil {
		t.Fatal(err)
	}
	for _, index := range []string{windows, "\ufeff" + windows, wide, "./mysql-bin.000001 \r\\\\nas\\logs\\mysql-bin.000002"} {
		dir := corpus.Folder(t, append(corpus.Series("mysql-bin", mixed(false), mixed(false)), corpus.File{Name: "MYSQL-BIN.INDEX", Data: []byte(index)})...)
		files, err := logfile.Expand(filepath.Join(dir, "MYSQL-BIN.INDEX"))
		if got := strings.Join(fileNames(files), " "); err != nil || got != "000001 000002" {
			t.Errorf("%q gives %q: %v", index, got, err)
		}
	}
}

func TestAnOldFormatIsNotCalledCorrupt(t *testing.T) {
	writtenBy := func(version string, change func(file []byte)) []byte {
		file := mixed(false)
		copy(file[binlog.FirstOffset+binlog.HeaderSize+2:], version+"\x00")
		change(file)
		return file
	}
	rows := forge.Events(mixed(false))[3]
	relativeLogPos := func(file []byte) { binlog.Event(file[forge.Start(rows):]).SetLogPos(uint32(len(rows))) }
	shortIDs := func(file []byte) { file[binlog.FirstOffset+binlog.HeaderSize+57+int(binlog.TableMapEvent)-1] = 6 }
	opening := func(t binlog.Type, body string) []byte {
		return append([]byte(binlog.Magic), binlog.NewEvent(binlog.Header{Type: t, LogPos: 4}, append([]byte(body), make([]byte, 56-len(body))...), false)...)
	}
	for _, c := range []struct {
		version string
		data    []byte
	}{
		{"4.1.24-log", opening(binlog.StartEvent, "\x03\x004.1.24-log")},
		{"4.0 or 4.1", opening(binlog.QueryEvent, "")},
		{"5.1.17-beta", writtenBy("5.1.17-beta", relativeLogPos)},
		{"5.1.15-ndb-6.1.24", writtenBy("5.1.15-ndb-6.1.24", relativeLogPos)},
		{"5.2.2-a_drop6p13", writtenBy("5.2.2-a_drop6p13", shortIDs)},
	} {
		if err := readBinlogs(t, c.data).err; err == nil || !strings.Contains(err.Error(), "unsupported: MySQL "+c.version) || strings.Contains(err.Error(), "corrupt") {
			t.Errorf("%s: %v", c.version, err)
		}
	}
	_ = readBinlogs(t, writtenBy("5.1.30", relativeLogPos)).mustFail(t, "mysql-bin.000001", forge.Start(rows), "it is corrupt")
}

func TestAGzipFileCannotStateAHugeEvent(t *testing.T) {
	l := forge.NewLog(false)
	start := l.Offset()
	l.Event(binlog.QueryEvent, make([]byte, 1<<20))
	e := binlog.Event(l.Bytes[start:])
	e.SetSize(1 << 30)
	e.SetLogPos(uint32(start) + 1<<30)
	_ = readBinlogs(t, gzipped(l.Bytes)).mustFail(t, "mysql-bin.000001", start, "states 1.0 GiB, and the limit in a gzip file is 256 MiB")
	readBinlogs(t, l.Bytes).mustBe(t, nil, logfile.CutShort)

	large := forge.File(false, "next", forge.LargeRows(9<<20))
	readBinlogs(t, gzipped(large)).mustBe(t, readBinlogs(t, large).transactions)
}

func TestARawCopyKeepsThePrimarysPositions(t *testing.T) {
	for _, checksum := range []bool{false, true} {
		file := forge.File(checksum, "next", forge.Split, forge.Sound, forge.Split, forge.Colliding)
		all, events := readBinlogs(t, file).transactions, forge.Events(file)
		format, err := binlog.ParseFormat(events[0])
		if err != nil {
			t.Fatal(err)
		}
		dumped := func(opening binlog.Event, sent ...transaction) []byte {
			data := append([]byte(binlog.Magic), opening...)
			for _, tx := range sent {
				data = append(data, tx.repaired...)
			}
			return append(data, events[len(events)-1]...)
		}
		readBinlogs(t, dumped(events[0], all...)).mustBe(t, all, logfile.RawCopy)
		readBinlogs(t, dumped(format.Repeat(1), all[3:]...)).mustBe(t, all[3:], logfile.RawCopy)
		skipping := slices.Delete(slices.Clone(all), 1, 2)
		readBinlogs(t, dumped(events[0], skipping...)).mustBe(t, skipping, logfile.RawCopy, logfile.Gap)
	}
}

func TestThePrimarysPositionsInRelayLogs(t *testing.T) {
	p := newRelayed(t, false)
	all, events := readBinlogs(t, p.file, p.file).transactions, forge.Events(p.file)
	second := forge.NewRelay().Connect(in(2, 4), p.file).Add(p.events[:p.index(1)+1]...).Close("next")
	third := forge.NewRelay().Describe(p.file).Add(p.events[p.index(1)+1:]...).Close("next")
	named := [][]byte{p.opened().Add(events[1:]...).Close("next"), second, third}
	unnamed := [][]byte{forge.NewRelay().Describe(p.file).Add(events[1:]...).Close("next"), second, third}
	read := func(logs [][]byte, from, until binlog.Position) outcome {
		files, err := logfile.Expand(corpus.Folder(t, corpus.Series("relay-bin", logs...)...))
		options := logfile.Options{Judge: setup.Offline()}
		if err == nil {
			files, err = logfile.Narrow(t.Context(), files, from, until, &options)
		}
		if err != nil {
			return outcome{err: err}
		}
		var paths []string
		for _, f := range files {
			paths = append(paths, f.Path)
		}
		return readPaths(t, options, paths...)
	}
	for _, logs := range [][][]byte{named, unnamed} {
		for from := range all {
			read(logs, all[from].at, binlog.Position{}).mustHave(t, all[from:])
			for until := from + 1; until < len(all); until++ {
				read(logs, all[from].at, all[until].at).mustHave(t, all[from:until])
			}
		}
	}
	read(named, in(1, 0), in(1, 0)).mustHave(t, all[:3])
	read(named, in(2, 0), in(2, 0)).mustHave(t, all[3:])
	for want, o := range map[string]outcome{
		"no event starts at":               read(named, in(1, all[1].at.Offset+1), binlog.Position{}),
		"the middle of a transaction":      read(named, in(1, forge.Start(p.events[1])), binlog.Position{}),
		"from mysql-bin.000001:4 to mysql": read(named, in(3, 4), binlog.Position{}),
		"Add --primary-file":               read([][]byte{third}, all[5].at, binlog.Position{}),
	} {
		if o.err == nil || !strings.Contains(o.err.Error(), want) {
			t.Errorf("%v; want %q", o.err, want)
		}
	}
}
