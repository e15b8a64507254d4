package stream_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
	"binlogmend/internal/stream"
	"binlogmend/rewrite"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// outcome is what a Driver has delivered.
type outcome struct {
	units              []string
	original, repaired []byte
	spilled            int64 // the most bytes in spill files
}

func describe(u *stream.Unit) string {
	switch verdict := u.Verdict(); {
	case u.Kind != stream.Transaction:
		return "file"
	case len(verdict.Refusals) > 0:
		return "refused"
	case u.Unfinished:
		return "unfinished"
	case u.Split:
		return "split"
	case u.Renumbered:
		return "renumbered"
	}
	return "sound"
}

func (o *outcome) drive(ctx context.Context, judge stream.Judge, from uint64, file []byte) error {
	if judge.Storage == nil {
		judge.Storage = &stream.Storage{MemoryLimit: 1 << 20}
	}
	driver := stream.NewDriver(judge, binlog.Position{File: testbed.Origin.File, Offset: from}, func(b *stream.Batch) error {
		b = b.Clone()
		defer b.Release()
		o.spilled = max(o.spilled, judge.Storage.Spilled())
		for i := range b.Units {
			original, err := io.ReadAll(b.Original(&b.Units[i]).Reader())
			repaired, failure := io.ReadAll(b.Repaired(&b.Units[i]).Reader())
			if err != nil || failure != nil {
				return errors.Join(err, failure)
			}
			o.units, o.original, o.repaired = append(o.units, describe(&b.Units[i])), append(o.original, original...), append(o.repaired, repaired...)
		}
		return nil
	})
	defer driver.Close()
	events := forge.Events(file)
	format, err := binlog.ParseFormat(events[0])
	if err == nil {
		err = driver.Begin(ctx, testbed.Origin, format)
	}
	for ; err == nil && len(events) > 0; events = events[1:] {
		err = driver.Add(ctx, events[0])
	}
	if err != nil {
		return err
	}
	return driver.EndFile(ctx)
}

func (o *outcome) mustBe(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(o.units, want) {
		t.Fatalf("got the units %v, want %v", o.units, want)
	}
}

func logOf(workloads ...forge.Workload) []byte {
	log := forge.NewLog(false)
	for i, workload := range workloads {
		workload(log, i+1)
	}
	return log.Take()
}

func TestEachUnitIsJudgedByItself(t *testing.T) {
	crashed := func(l *forge.Log, n int) { l.Begin(); l.Statement(forge.SplitTables(), forge.SplitRows(n)[0]) }
	myISAM := func(l *forge.Log, n int) { l.Statement(forge.SplitTables(), forge.SplitRows(n)...) }
	prefixed := func(l *forge.Log, _ int) { l.Event(binlog.IntvarEvent, make([]byte, 9)); l.Query("shop", "INSERT ...") }
	rotate := func(l *forge.Log, _ int) { l.Rotate("mysql-bin.000002") }
	file := logOf(forge.Sound, forge.Colliding, forge.Split, forge.Twins, crashed, forge.Sound, myISAM, prefixed, crashed, rotate)
	var got outcome
	testbed.Must(t, got.drive(t.Context(), stream.Judge{}, binlog.FirstOffset, file))
	got.mustBe(t, "file", "sound", "renumbered", "split", "refused", "unfinished", "sound", "split", "sound", "unfinished", "file")
	if !bytes.Equal(got.original, file[binlog.FirstOffset:]) {
		t.Error("the units do not add up to the file")
	}
}

func TestUnitsBeforeTheStartAreNotJudged(t *testing.T) {
	var got outcome
	findings := 0
	inside := uint64(len(logOf(forge.Twins))) + 1
	judge := stream.Judge{Observe: func(*rewrite.Finding) { findings++ }}
	testbed.Must(t, got.drive(t.Context(), judge, inside, logOf(forge.Twins, forge.Split)))
	got.mustBe(t, "split")
	if findings != 1 {
		t.Errorf("%d findings", findings)
	}
}

func largeSplit(l *forge.Log, _ int) {
	var rows []forge.Row
	for n := range 30_000 { // 2.7 MB, and 3.6 MB when repaired
		rows = append(rows, forge.SplitRows(n)...)
	}
	l.Transaction(forge.SplitTables(), rows...)
}

func TestATransactionSpillsOnlyPastTheMemoryLimit(t *testing.T) {
	file := logOf(forge.Sound, largeSplit, forge.Colliding)
	var want outcome
	testbed.Must(t, want.drive(t.Context(), stream.Judge{Storage: &stream.Storage{MemoryLimit: 64 << 20}}, binlog.FirstOffset, file))
	for memory, spills := range map[int64]bool{0: true, 1 << 20: true, 4 << 20: true, 8 << 20: false} {
		var got outcome
		storage := &stream.Storage{Dir: t.TempDir(), MemoryLimit: memory, SpillLimit: 1 << 30}
		testbed.Must(t, got.drive(t.Context(), stream.Judge{Storage: storage, MaxHeld: 1 << 20}, binlog.FirstOffset, file))
		got.mustBe(t, "file", "sound", "split", "renumbered")
		if !bytes.Equal(got.original, want.original) || !bytes.Equal(got.repaired, want.repaired) {
			t.Errorf("with %d bytes of memory, the events differ", memory)
		}
		if got.spilled > 0 != spills || storage.Spilled() != 0 {
			t.Errorf("with %d bytes of memory, %d were spilled and %d are left", memory, got.spilled, storage.Spilled())
		}
	}
}

func TestMapsMayLieAcrossThePagesOfASpill(t *testing.T) {
	file := logOf(func(l *forge.Log, _ int) {
		l.Begin()
		for n := range 10_000 {
			l.Statement(forge.SplitTables(), forge.SplitRows(n)...)
		}
		l.Commit()
	})
	var want, got outcome
	testbed.Must(t, want.drive(t.Context(), stream.Judge{Storage: &stream.Storage{MemoryLimit: 64 << 20}}, binlog.FirstOffset, file))
	testbed.Must(t, got.drive(t.Context(), stream.Judge{Storage: &stream.Storage{Dir: t.TempDir(), SpillLimit: 1 << 30}}, binlog.FirstOffset, file))
	got.mustBe(t, "file", "split")
	if want.spilled > 0 || got.spilled == 0 || !bytes.Equal(got.repaired, want.repaired) {
		t.Errorf("with %d bytes spilled, the events are not those with %d", got.spilled, want.spilled)
	}
}

func TestTheJudgeIsToldOfEachTablesLatestMap(t *testing.T) {
	file := logOf(slices.Concat(slices.Repeat([]forge.Workload{forge.Colliding}, 100), slices.Repeat([]forge.Workload{forge.Sound}, 100))...)
	want, got, calls := map[string]uint64{}, map[string]uint64{}, 0
	for _, e := range forge.Events(file) {
		if e.Type() == binlog.TableMapEvent {
			want[string(e.Body(false))] = uint64(e.LogPos()) - uint64(len(e))
		}
	}
	mapped := func(at binlog.Position, e binlog.Event) {
		got[string(e.Body(false))] = at.Offset
		calls++
	}
	testbed.Must(t, new(outcome).drive(t.Context(), stream.Judge{Mapped: mapped}, binlog.FirstOffset, file))
	if !maps.Equal(got, want) || calls > 50 {
		t.Errorf("after %d calls, the latest maps are %#v, not %#v", calls, got, want)
	}
}

func TestWhatWaitingCannotCureEndsEvenAPatientStream(t *testing.T) {
	file := logOf(forge.Sound, largeSplit)
	var got outcome
	storage := &stream.Storage{Dir: filepath.Join(t.TempDir(), "missing"), SpillLimit: 1 << 30}
	err := got.drive(t.Context(), stream.Judge{Storage: storage, Patient: true}, binlog.FirstOffset, file)
	got.mustBe(t, "file", "sound")
	passing, _ := errors.AsType[*stop.Transient](err)
	if passing == nil || passing.Cause != stop.ForDisk || !errors.Is(err, fs.ErrNotExist) || !stream.NoSpillDir(err) {
		t.Errorf("with no folder: %v", err)
	}
	storage = &stream.Storage{Dir: t.TempDir(), SpillLimit: 1 << 20}
	err = got.drive(t.Context(), stream.Judge{Storage: storage, Patient: true}, binlog.FirstOffset, file)
	if cause, _ := stop.As(err); cause == nil || cause.Reason != stop.SpillLimit || cause.At.Offset != uint64(len(logOf(forge.Sound))) {
		t.Errorf("past the limit: %v", err)
	}
}

// evidenceFunc is evidence that watches nothing.
type evidenceFunc func() error

func (evidenceFunc) Saw(binlog.Position, binlog.Event, *binlog.Format)  {}
func (f evidenceFunc) Narrow(context.Context, *rewrite.Statement) error { return f() }
func (f evidenceFunc) from(binlog.Position) stream.Evidence             { return f }

func TestAPatientJudgeDeliversWhatIsWholeAndWaitsForEvidence(t *testing.T) {
	splitThenTwins := func(l *forge.Log, n int) {
		audit, outbox := forge.NewTable(0, "audit", forge.Key), forge.NewTable(0, "outbox", forge.Key)
		l.Begin()
		l.Statement(forge.SplitTables(), forge.SplitRows(n)...)
		l.Statement([]*forge.Table{audit, outbox}, audit.Insert(forge.Int32(n)))
		l.Commit()
	}
	synctest.Test(t, func(t *testing.T) {
		var got outcome
		var waits stop.Waits
		var seen []string
		findings := 0
		evidence := evidenceFunc(func() error {
			wait, _ := waits.Current()
			seen = append(seen, fmt.Sprint(len(got.units), " ", wait.Cause, " ", wait.Detail))
			if len(seen) < 3 {
				return errors.New("too many connections")
			}
			return nil
		})
		judge := stream.Judge{Evidence: evidence.from, Patient: true, Observe: func(*rewrite.Finding) { findings++ }}
		testbed.Must(t, got.drive(waits.Watch(t.Context()), judge, binlog.FirstOffset, logOf(forge.Sound, splitThenTwins, forge.Sound)))
		got.mustBe(t, "file", "sound", "refused", "sound")
		want := []string{"2  ", "2 schema too many connections", "2 schema too many connections"}
		if _, waiting := waits.Current(); !slices.Equal(seen, want) || findings != 2 || waiting {
			t.Errorf("the evidence saw %q; %d findings; still waiting: %v", seen, findings, waiting)
		}
	})
}

func TestAPatientJudgeKeepsItsTransactionWhileOthersFillTheDisk(t *testing.T) {
	file := logOf(forge.LargeRows(600<<10), forge.Sound)
	synctest.Test(t, func(t *testing.T) {
		storage := &stream.Storage{Dir: t.TempDir(), SpillLimit: 1 << 20}
		other := stream.NewDriver(stream.Judge{Storage: storage}, testbed.Origin, nil)
		for _, e := range forge.Events(file)[1:4] { // all of the large one but its commit
			testbed.Must(t, other.Add(t.Context(), e))
		}
		var got outcome
		var waits stop.Waits
		done := make(chan error)
		go func() {
			done <- got.drive(waits.Watch(t.Context()), stream.Judge{Storage: storage, Patient: true}, binlog.FirstOffset, file)
		}()
		time.Sleep(time.Minute)
		if wait, _ := waits.Current(); wait.Cause != stop.ForDisk {
			t.Errorf("it waits for %+v", wait)
		}
		other.Close()
		testbed.Must(t, <-done)
		if !bytes.Equal(got.repaired, file[binlog.FirstOffset:]) {
			t.Error("the events differ")
		}
	})
}
