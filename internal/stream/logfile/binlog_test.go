package logfile_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/setup"
	"binlogmend/internal/stream"
	"binlogmend/internal/stream/logfile"
	"binlogmend/rewrite"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
)

func TestTransactionsOfABinlog(t *testing.T) {
	for _, checksum := range []bool{false, true} {
		file := mixed(checksum)
		events, o := forge.Events(file), readBinlogs(t, file)
		o.mustBe(t, o.transactions)
		if len(o.transactions) != 3 || o.Next != in(2, 4) || o.Files[0].End != uint64(len(file)) || o.Files[0].Relay {
			t.Fatalf("%d transactions, and %+v", len(o.transactions), o.Summary)
		}
		if first := o.transactions[0]; first.at != in(1, forge.Start(events[1])) || first.repaired != string(file[first.at.Offset:o.transactions[1].at.Offset]) {
			t.Errorf("the sound transaction has changed")
		}
		readFiles(t, logfile.Options{}, corpus.File{Name: "mysql-bin.000001.gz", Data: gzipped(file)}).mustBe(t, o.transactions)
	}
}

// wholeBefore gives those of a file's transactions that end at or before an offset, and the end of the last.
func wholeBefore(file []byte, all []transaction, offset int) (whole []transaction, end uint64) {
	events := forge.Events(file)
	end = uint64(events[0].LogPos())
	for _, e := range events {
		if e.Type() == binlog.XidEvent && int(e.LogPos()) <= offset {
			whole, end = all[:len(whole)+1], uint64(e.LogPos())
		}
	}
	return whole, end
}

func TestAFileCutAtEveryByte(t *testing.T) {
	file := mixed(true)
	all, path := readBinlogs(t, file).transactions, t.TempDir()+"/mysql-bin.000001"
	for kind, data := range map[logfile.NoteKind][]byte{logfile.CutShort: file, logfile.StillOpen: inUse(file)} {
		for size := int(all[0].at.Offset); size < len(data); size++ {
			if err := os.WriteFile(path, data[:size], 0o600); err != nil {
				t.Fatal(err)
			}
			o := readPaths(t, logfile.Options{}, path)
			want, end := wholeBefore(file, all, size)
			o.mustBe(t, want, kind)
			if o.Notes[0].Offset != end || o.Files[0].End != end || o.Next != in(1, end) {
				t.Fatalf("cut at %d: %+v; want the end %d", size, o.Summary, end)
			}
		}
	}
	readBinlogs(t, file[:50]).mustBe(t, nil, logfile.CutShort)
}

func TestAGzipStreamThatIsDamaged(t *testing.T) {
	file := forge.File(false, "mysql-bin.000002", slices.Repeat([]forge.Workload{forge.Split}, 500)...)
	all, packed := readBinlogs(t, file).transactions, gzipped(file)

	o := readFiles(t, logfile.Options{}, corpus.File{Name: "mysql-bin.000001.gz", Data: packed[:len(packed)/2]})
	o.mustBe(t, all[:len(o.transactions)], logfile.CutShort)
	if len(o.transactions) < 100 {
		t.Errorf("half of the file gave %d transactions", len(o.transactions))
	}

	packed[len(packed)-5] ^= 1
	o = readFiles(t, logfile.Options{}, corpus.File{Name: "mysql-bin.000001.gz", Data: packed})
	if o.mustFail(t, "mysql-bin.000001.gz", uint64(len(file)), "invalid checksum").SoundBefore() {
		t.Error("a failed gzip checksum says nothing of where the damage is")
	}
}

func TestEveryChangedByteOfAFileWithChecksumsIsFound(t *testing.T) {
	file := mixed(true)
	all, path := readBinlogs(t, file).transactions, t.TempDir()+"/mysql-bin.000001"
	for _, e := range forge.Events(file)[1:] {
		for i := forge.Start(e); i < uint64(e.LogPos()); i++ {
			changed := bytes.Clone(file)
			changed[i] ^= 0x41
			if err := os.WriteFile(path, changed, 0o600); err != nil {
				t.Fatal(err)
			}
			o := readPaths(t, logfile.Options{}, path)
			want, _ := wholeBefore(file, all, int(i))
			o.mustHave(t, want)
			if !o.mustFail(t, "mysql-bin.000001", forge.Start(e), "it is corrupt").SoundBefore() {
				t.Fatal("the events before it are sound")
			}
		}
	}
}

func TestFilesThatCannotBeRead(t *testing.T) {
	file := mixed(false)
	second := forge.Start(forge.Events(file)[1])
	with := func(offset uint64, b ...byte) []byte {
		changed := bytes.Clone(file)
		copy(changed[offset:], b)
		return changed
	}
	for _, c := range []struct {
		data   []byte
		offset uint64
		cause  string
	}{
		{nil, 0, "it has only 0 bytes"},
		{[]byte("-- MySQL dump 10.13\n"), 0, "it is no binlog"},
		{gzipped([]byte("-- MySQL dump 10.13\n")), 0, "it is no binlog"},
		{[]byte("\x1f\x8b and no more of gzip"), 0, "it cannot be unpacked"},
		{[]byte("\xfd7zXZ\x00"), 0, "it is packed with xz"},
		{with(0, 0xfd), 0, "it is encrypted"},
		{with(4+4, byte(binlog.QueryEvent)), 4, "no Format_description"},
		{with(second+4, 164), second, "it is encrypted"},
		{with(second+4, 99), second, "no server logs events of type 99"},
		{with(second+9, 3, 0, 0, 0), second, "an event cannot be 3 bytes long"},
		{with(second+9, 0, 0, 0, 1), second, "says that it ends at"},
		{append(file[:second:second], make([]byte, 4096)...), second, "an event cannot be 0 bytes long"},
	} {
		t.Run(c.cause, func(t *testing.T) { _ = readBinlogs(t, c.data).mustFail(t, "mysql-bin.000001", c.offset, c.cause) })
	}
}

func TestASeriesWithAFileThatLacksItsEnd(t *testing.T) {
	file := mixed(false)
	events := forge.Events(file)
	cut := file[:forge.Start(events[len(events)-2])+5] // in the last Xid
	restarted := bytes.Clone(file)
	restarted[binlog.FirstOffset+binlog.HeaderSize+52] = 1 // created
	all := readBinlogs(t, file, file).transactions

	t.Run("a copy was cut", func(t *testing.T) {
		readBinlogs(t, inUse(cut), file).mustBe(t, slices.Delete(slices.Clone(all), 2, 3), logfile.CutShort)
	})
	t.Run("the primary crashed", func(t *testing.T) {
		want := slices.Clone(all)
		want[2].unfinished, want[2].repaired = true, want[2].repaired[:len(want[2].repaired)-len(events[len(events)-2])]
		readBinlogs(t, inUse(cut), restarted).mustBe(t, want, logfile.Crash)
	})
	t.Run("a file is missing", func(t *testing.T) {
		o := readFiles(t, logfile.Options{}, corpus.File{Name: "mysql-bin.000001", Data: file}, corpus.File{Name: "mysql-bin.000003", Data: file})
		o.mustBe(t, o.transactions, logfile.Gap)
		if len(o.transactions) != 6 {
			t.Errorf("%d transactions", len(o.transactions))
		}
	})
}

func TestFromAndUntil(t *testing.T) {
	file := mixed(true)
	all := readBinlogs(t, file, file).transactions
	second, third := all[1].at.Offset, all[2].at.Offset
	afterBegin := second + uint64(binlog.Event(file[second:]).Size())
	read := func(from, until uint64) outcome {
		return readFiles(t, logfile.Options{From: from, Until: until}, corpus.Series("mysql-bin", file, file)...)
	}
	read(second, third).mustBe(t, all[1:5])
	read(uint64(len(file)), 4).mustBe(t, nil)
	read(0, afterBegin+3).mustBe(t, all[:4], logfile.CutShort)
	read(0, uint64(len(file))).mustBe(t, all)
	_ = read(0, 1<<40).mustFail(t, "mysql-bin.000002", 1<<40, "past the file's end")
	relayed := forge.NewRelay().Describe(file).Close("next")
	_ = readRelayLogs(t, logfile.Options{Until: 9999}, relayed).mustFail(t, "relay-bin.000001", 9999, "past the file's end")
	readFiles(t, logfile.Options{Until: 9999}, corpus.Series("mysql-bin", inUse(file[:third]))...).mustBe(t, all[:2], logfile.StillOpen, logfile.CutShort)
	_ = readFiles(t, logfile.Options{From: second}, corpus.Series("mysql-bin", file[:4])...).mustFail(t, "mysql-bin.000001", second, "no event starts here")
	_ = read(second+1, 0).mustFail(t, "mysql-bin.000001", second+1, "no event starts here")
	_ = read(afterBegin, 0).mustFail(t, "mysql-bin.000001", afterBegin, "the middle of a transaction")
	_ = read(1<<20, 0).mustFail(t, "mysql-bin.000001", 1<<20, "the last one ends at")
}

func TestAFileThatGrowsIsReadAsItWasListed(t *testing.T) {
	file := inUse(mixed(false))
	all := readBinlogs(t, file).transactions
	dir := corpus.Folder(t, corpus.Series("mysql-bin", file[:all[2].at.Offset])...)
	grow := func(int64) {
		if err := os.WriteFile(dir+"/mysql-bin.000001", file, 0o600); err != nil {
			t.Error(err)
		}
	}
	readPaths(t, logfile.Options{Progress: grow}, dir).mustBe(t, all[:2], logfile.StillOpen)
}

func TestProgressAndCancellingInsideOneTransaction(t *testing.T) {
	l := forge.NewLog(false)
	l.Begin()
	for n := range 5000 {
		l.Statement(forge.SplitTables(), forge.SplitRows(n)...)
	}
	l.Commit()
	files, err := logfile.Expand(corpus.Folder(t, corpus.Series("mysql-bin", l.Bytes, l.Bytes)...))
	if err != nil {
		t.Fatal(err)
	}
	var steps []int64
	options := logfile.Options{Judge: setup.Offline(), Progress: func(n int64) { steps = append(steps, n) }}
	if _, err = logfile.Read(t.Context(), files, options); err != nil || len(steps) < 8 || !slices.IsSorted(steps) || steps[len(steps)-1] != logfile.TotalSize(files) {
		t.Errorf("steps %v to %d, and error %v", steps, logfile.TotalSize(files), err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var read int64
	options.Progress = func(n int64) { read = n; cancel() }
	if _, err = logfile.Read(ctx, files, options); !errors.Is(err, context.Canceled) || read > files[0].Size/2 {
		t.Errorf("read %d bytes, with the error %v", read, err)
	}
}

type awayEvidence struct{ asked *int }

func (awayEvidence) Saw(binlog.Position, binlog.Event, *binlog.Format) {}

func (w awayEvidence) Narrow(context.Context, *reading.Statement) error {
	*w.asked++
	return errors.New("connection refused")
}

func TestRulesCountWhileThePrimaryIsAway(t *testing.T) {
	file := forge.File(false, "mysql-bin.000002", forge.Twins, forge.Twins)
	events, asked := forge.Events(file), 0
	judge := setup.Offline()
	judge.Evidence = func(binlog.Position) stream.Evidence { return awayEvidence{&asked} }
	rules := rewrite.NewRules(rewrite.Rule{
		At:   in(1, forge.Start(events[len(events)-3])),
		Rows: []rewrite.Table{{Database: "shop", Name: "audit"}, {Database: "shop", Name: "outbox"}},
	})
	judge.Rules = func() *rewrite.Rules { return rules }
	o := readFiles(t, logfile.Options{Judge: judge}, corpus.Series("mysql-bin", file)...)
	o.mustBe(t, o.transactions, logfile.NoSchema)
	if !o.transactions[0].refused || o.transactions[1].refused || asked != 1 || !strings.Contains(o.Notes[0].Text, "connection refused") {
		t.Errorf("refused: %t and %t; asked %d times; %s", o.transactions[0].refused, o.transactions[1].refused, asked, o.Notes[0])
	}
}
