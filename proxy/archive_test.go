package proxy_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"binlogmend/internal/command/demo/fileprimary"
	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/proxy"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// archived is a proxy with an archive, and its primary.
type archived struct {
	*running
	t       *testing.T
	source  *primary
	dataDir string
	extra   string
}

// startArchived gives a proxy whose archive holds three files, the last with more than one block.
func startArchived(t *testing.T, checksum bool) *archived {
	t.Helper()
	a := &archived{t: t, source: startPrimary(t, checksum), dataDir: filepath.Join(t.TempDir(), "data")}
	a.source.writeFiles()
	a.start()
	a.awaitFiles(3)
	return a
}

func (p *primary) writeFiles() {
	for i := range 3 {
		if i > 0 {
			p.rotate()
		}
		for range 3 {
			p.split(2)
			p.sound(100 << 10)
			p.colliding()
		}
	}
}

func (a *archived) start() {
	a.running = startProxy(a.t, a.source.address, fmt.Sprintf("data_dir: %q\n%s", a.dataDir, a.extra))
}

func (a *archived) path(name string) string  { return filepath.Join(a.dataDir, "archive", name) }
func (a *archived) status() *monitor.Archive { return a.Status().Archive }

func (a *archived) awaitFiles(n int) {
	a.t.Helper()
	testbed.Eventually(a.t, fmt.Sprint("the archive to hold ", n, " sound files"), func() bool {
		s := a.status()
		return s.Files == n && s.To == a.source.End().String() && s.Error == ""
	})
}

// mustServeAll reads everything with a new replica.
func (a *archived) mustServeAll() {
	a.t.Helper()
	r := newReplica()
	testbed.Must(a.t, r.run(a.address, never))
	r.applied.mustEqual(a.t, a.source.truth)
}

func (a *archived) change(name string, edit func([]byte) []byte) {
	a.t.Helper()
	data, err := os.ReadFile(a.path(name))
	testbed.Must(a.t, err)
	testbed.Must(a.t, os.WriteFile(a.path(name), edit(data), 0o600))
}

// replace puts another primary at the same address, whose binlog is what write makes of an empty one.
func (a *archived) replace(write func(*primary)) {
	a.source.stop()
	p := &primary{t: a.t, address: a.source.address, log: forge.NewLog(false), series: "mysql-bin", number: 1}
	var err error
	p.Primary, err = fileprimary.New(p.file(), p.log.Take())
	testbed.Must(a.t, err)
	write(p)
	p.start()
	a.source = p
}

func TestCatchingUpFromTheArchiveCostsThePrimaryNothing(t *testing.T) {
	t.Parallel()
	a := startArchived(t, true)
	read := a.BytesIn()
	var readers sync.WaitGroup
	replicas := make([]*replica, 50)
	for i := range replicas {
		replicas[i] = newReplica()
		readers.Go(func() {
			if err := replicas[i].run(a.address, never); err != nil {
				t.Error(err)
			}
		})
	}
	readers.Wait()
	for _, r := range replicas {
		r.applied.mustEqual(t, a.source.truth)
	}
	dumps := attach(t, a.source, a.running, 3)
	if more := a.BytesIn() - read; more != 0 {
		t.Errorf("the primary sent %d bytes", more)
	}
	for _, write := range []func(){func() { a.source.split(2) }, a.source.rotate, func() { a.source.sound(20 << 20) }, a.source.restart, func() { a.source.colliding() }} {
		write()
		for _, d := range dumps {
			d.reach(t, a.source)
		}
	}
	a.awaitFiles(5)
	a.source.stop()
	a.mustServeAll()
}

func TestOnlyTheOwnerReadsTheArchiveAndOnlyOneProxyWritesIt(t *testing.T) {
	t.Parallel()
	a := startArchived(t, false)
	testbed.Must(t, filepath.Walk(a.dataDir, func(path string, info os.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %s", path, info.Mode())
		}
		return nil // a draft may have been renamed meanwhile
	}))
	_, err := proxy.New(parseConfig(t, a.source.address, fmt.Sprintf("data_dir: %q\narchive: false", a.dataDir)), slog.New(slog.DiscardHandler))
	if err == nil || !strings.Contains(err.Error(), "a data_dir of its own") {
		t.Errorf("a second proxy got %v", err)
	}
}

func TestTheArchiveServesWithoutThePrimaryAlsoAfterARestart(t *testing.T) {
	t.Parallel()
	a := startArchived(t, false)
	inDetour := newReplica()
	testbed.Must(t, inDetour.run(a.address, func() bool { return inDetour.inDetour() && inDetour.open }))
	a.source.stop()
	a.stop()
	a.start()
	testbed.Must(t, a.Ready(t.Context()))
	d := inDetour.follow(t, a.address)
	d.reach(t, a.source)
	a.mustServeAll()
	testbed.Eventually(t, "the status to show the primary away", func() bool { return a.Status().Primary.Error != "" })

	a.source.restart()
	a.source.split(1)
	a.source.start()
	d.reach(t, a.source)
	a.awaitFiles(4)
}

func TestAReplicaThatHasMoreThanTheArchiveWaitsForThePrimary(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		last func(*primary) binlog.Position
		lost int // bytes of the archive
		held int // events of the last transaction that the replica has
	}{
		"in a detour":                   {func(p *primary) binlog.Position { return p.split(1) }, 5, 6},
		"past its end":                  {func(p *primary) binlog.Position { p.rotate(); return p.colliding() }, 5, 6},
		"in its unfinished transaction": {func(p *primary) binlog.Position { p.rotate(); return p.colliding() }, 5, 2},
		"at its very end":               {func(p *primary) binlog.Position { p.rotate(); return p.colliding() }, 5, 5},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := startArchived(t, false)
			r, lines, events := newReplica(), len(a.source.truth), 0
			test.last(a.source)
			testbed.Must(t, r.run(a.address, func() bool {
				if r.open && len(r.applied) >= lines || events > 0 {
					events++
				}
				return events >= test.held
			}))
			a.awaitFiles(a.source.number)
			a.stop()
			a.source.stop()
			a.change(a.source.file(), func(data []byte) []byte { return data[:len(data)-test.lost] })
			a.start()
			d := r.follow(t, a.address)
			testbed.Eventually(t, "the replica to wait", func() bool {
				replicas := a.Status().Replicas
				return len(replicas) == 1 && replicas[0].Waiting == "primary"
			})
			a.source.start()
			d.reach(t, a.source)
		})
	}
}

func TestReplicasThatCatchUpTogetherEachGetEverything(t *testing.T) {
	t.Parallel()
	const statements, readers = 20_000, 8
	a := &archived{t: t, source: startPrimary(t, false), dataDir: t.TempDir()}
	for range statements { // 5 MB
		a.source.split(1)
	}
	a.start()
	a.awaitFiles(1)
	var dumps []*dump
	for range readers {
		dumps = append(dumps, newReplica().follow(t, a.address))
	}
	var reading sync.WaitGroup
	for _, d := range dumps {
		reading.Go(func() {
			if err := d.until(func() bool { return len(d.applied) == len(a.source.truth) }); err != nil {
				t.Error(err)
			}
		})
	}
	reading.Wait()
	for _, d := range dumps {
		d.applied.mustEqual(t, a.source.truth)
	}
}

func TestTheArchiveGoesOnFromItsLastWholeEvent(t *testing.T) {
	t.Parallel()
	const last, lines = "mysql-bin.000003", 3 // that the last transaction applies
	for name, fault := range map[string]struct {
		edit func([]byte) []byte
		lost int
	}{
		"cut in an event":    {func(data []byte) []byte { return data[:len(data)-5] }, lines},
		"zeros in its tail":  {func(data []byte) []byte { clear(data[len(data)-60:]); return data }, lines},
		"half an event more": {func(data []byte) []byte { return append(data, data[len(data)-27:len(data)-5]...) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := startArchived(t, false)
			a.stop()
			a.source.stop()
			whole, err := os.ReadFile(a.path(last))
			testbed.Must(t, err)
			a.change(last, fault.edit)
			a.start()
			r := newReplica()
			testbed.Must(t, r.run(a.address, never))
			r.applied.mustEqual(t, a.source.truth[:len(a.source.truth)-fault.lost])

			a.source.start()
			a.awaitFiles(3)
			a.mustServeAll()
			testbed.Eventually(t, "the file to be as it was", func() bool { // the writer cuts it when it goes on
				again, err := os.ReadFile(a.path(last))
				return err == nil && bytes.Equal(again, whole)
			})
			if status := a.status(); len(status.SetAside) > 0 {
				t.Errorf("the file was set aside: %+v", status)
			}
		})
	}
}

func TestWhatIsDamagedByHandIsServedFromThePrimaryAndFetchedAgain(t *testing.T) {
	t.Parallel()
	flip := func(data []byte) []byte { data[len(data)/2] ^= 1; return data } // in a row's value
	for name, fault := range map[string]func(*archived) error{
		"a bit of an old file":   func(a *archived) error { a.change("mysql-bin.000001", flip); return nil },
		"a bit of the last file": func(a *archived) error { a.change("mysql-bin.000003", flip); return nil },
		"a file cut":             func(a *archived) error { return os.Truncate(a.path("mysql-bin.000002"), 1000) },
		"a file removed":         func(a *archived) error { return os.Remove(a.path("mysql-bin.000002")) },
		"the last file removed":  func(a *archived) error { return os.Remove(a.path("mysql-bin.000003")) },
		"data_dir removed":       func(a *archived) error { return os.Rename(a.dataDir, a.dataDir+".gone") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := startArchived(t, false)
			a.stop()
			a.start() // so that nothing is in memory
			testbed.Must(t, fault(a))
			a.mustServeAll()
			if log := a.log.String(); !strings.Contains(log, "level=ERROR") || !strings.Contains(log, "damaged or missing") {
				t.Errorf("the log is quiet:\n%s", log)
			}
			a.source.split(1)
			a.awaitFiles(3)
			a.source.stop()
			a.mustServeAll()
		})
	}
}

func TestACutInTheGrowingFileIsNotFilledWithZeros(t *testing.T) {
	t.Parallel()
	a := startArchived(t, false)
	testbed.Must(t, os.Truncate(a.path("mysql-bin.000003"), 300))
	a.source.split(1)
	a.source.rotate()
	testbed.Eventually(t, "the log to tell", func() bool { return strings.Contains(a.log.String(), "damaged or missing") })
	a.awaitFiles(4)
	a.stop()
	a.source.stop()
	a.start()
	a.mustServeAll()
}

func TestDamageOutlastsARestartButNotAGoodCopy(t *testing.T) {
	t.Parallel()
	a := startArchived(t, false)
	a.stop()
	a.source.stop()
	flip := func(data []byte) []byte { data[len(data)/2] ^= 1; return data }
	a.change("mysql-bin.000001", flip)
	a.start()
	if err := newReplica().run(a.address, never); err == nil {
		t.Fatal("the damage was served")
	}
	a.stop()
	a.start()
	if got := a.status().Error; !strings.Contains(got, "mysql-bin.000001 is damaged") {
		t.Errorf("after a restart the fault is %q", got)
	}
	a.change("mysql-bin.000001", flip)
	a.awaitFiles(3)
	a.mustServeAll()
}

func TestAReplicaThatStaysAwayIsStillGoneAfterARestart(t *testing.T) {
	t.Parallel()
	a := startArchived(t, false)
	for _, d := range attach(t, a.source, a.running, 2) {
		d.close()
	}
	a.stop()
	a.start()
	listed := a.Status().Replicas
	if len(listed) != 2 || listed[0].State != monitor.Gone || listed[0].Position != a.source.End().String() || listed[0].User == "" || listed[0].Address == "" {
		t.Errorf("the replicas are %+v", listed)
	}
}

func TestALostTailIsFoundPastAnEventThatCanNoLongerBeRead(t *testing.T) {
	t.Parallel()
	a := &archived{t: t, source: startPrimary(t, false), dataDir: t.TempDir()}
	write := func(p *primary) { p.sound(2 << 20); p.colliding() }
	write(a.source)
	kept := a.source.End()
	a.source.colliding()
	a.start()
	a.awaitFiles(1)
	a.stop()
	a.replace(func(p *primary) { write(p); p.restart() })
	a.extra = "limits: {event: 1MiB}"
	a.start()
	testbed.Eventually(t, "the fork to be found", func() bool { return strings.Contains(a.log.String(), "same_up_to="+kept.String()) })
}

func TestAFolderThatCannotBeWrittenCostsOnlyTheArchive(t *testing.T) {
	t.Parallel()
	blocker := filepath.Join(t.TempDir(), "no folder")
	testbed.Must(t, os.WriteFile(blocker, nil, 0o600))
	a := &archived{t: t, source: startPrimary(t, false), dataDir: filepath.Join(blocker, "data")}
	a.source.writeFiles()
	a.start()
	d := attach(t, a.source, a.running, 1)[0]
	for range 20 { // more than memory keeps for the disk
		a.source.sound(1 << 20)
		d.reach(t, a.source)
	}
	a.mustServeAll()
	if s := a.status(); !strings.Contains(s.Error, "not a directory") || s.Files != 0 || !strings.Contains(a.log.String(), "cannot write the archive") {
		t.Errorf("the status is %+v", s)
	}
	testbed.Must(t, os.Remove(blocker))
	a.awaitFiles(3)
	a.source.stop()
	a.mustServeAll()
}

func TestAnArchiveOfALaterFormatIsLeftAlone(t *testing.T) {
	t.Parallel()
	a := startArchived(t, false)
	a.stop()
	later := []byte(`{"version": 2, "files": {}}`)
	a.change(".meta/archive.json", func([]byte) []byte { return later })
	a.start()
	a.mustServeAll()
	testbed.Eventually(t, "the status to say so", func() bool { return strings.Contains(a.status().Error, "format 2") })
	a.stop()
	if now, err := os.ReadFile(a.path(".meta/archive.json")); err != nil || !bytes.Equal(now, later) {
		t.Errorf("the manifest is now %s: %v", now, err)
	}
}

func TestFilesThatNoManifestKnowsAreSetAside(t *testing.T) {
	t.Parallel()
	a := startArchived(t, false)
	behind := newReplica()
	testbed.Must(t, behind.run(a.address, never))
	a.stop()
	testbed.Must(t, os.RemoveAll(a.path(".meta")))
	a.start()
	a.awaitFiles(3)
	if kept, err := filepath.Glob(filepath.Join(a.dataDir, "set-aside/*/mysql-bin.0*")); len(kept) != 3 {
		t.Errorf("set aside were %v: %v", kept, err)
	}
	a.stop()
	a.start()
	a.source.colliding()
	behind.follow(t, a.address).reach(t, a.source) // they are no other history
}

func TestMaxSizeBoundsTheArchiveAndWhatItDropsStaysDropped(t *testing.T) {
	t.Parallel()
	a := &archived{t: t, source: startPrimary(t, false), dataDir: t.TempDir(), extra: "archive: {max_size: 1MiB}"}
	a.source.writeFiles() // of 300 KiB each
	a.source.rotate()
	a.source.writeFiles()
	a.start()
	a.awaitFiles(3)
	a.source.rotate()
	a.source.sound(400 << 10)
	testbed.Eventually(t, "the oldest to go", func() bool { return a.status().From == "mysql-bin.000005:4" })
	a.stop()
	a.start()
	a.mustServeAll()
	a.awaitFiles(3)
	index, err := os.ReadFile(a.path("mysql-bin.index"))
	files, _ := filepath.Glob(a.path("*.0*"))
	if want := "./mysql-bin.000005\n./mysql-bin.000006\n./mysql-bin.000007\n"; string(index) != want || len(files) != 3 {
		t.Errorf("the index is %q (%v), and the files are %v", index, err, files)
	}
}

func TestKeepSparesTheFilesThatAReplicaHasYetToRead(t *testing.T) {
	t.Parallel()
	a := &archived{t: t, source: startPrimary(t, false), dataDir: t.TempDir(), extra: "archive: {keep: 1s}"}
	a.source.split(1)
	a.start()
	slow := attach(t, a.source, a.running, 1)[0]
	a.source.rotate()
	for range 30 { // more than the sockets hold
		a.source.sound(1 << 20)
	}
	a.source.rotate()
	a.source.rotate()
	testbed.Eventually(t, "the first file to age out", func() bool { return a.status().From == "mysql-bin.000002:4" })
	a.awaitFiles(3)
	a.source.stop()
	slow.reach(t, a.source)
	a.awaitFiles(1)
}

func TestNewFilesOfTheSameNamesAndSizesAreAnotherHistory(t *testing.T) {
	t.Parallel()
	a := startArchived(t, false)
	live, paused := attach(t, a.source, a.running, 1)[0], newReplica()
	paused.waits = true
	testbed.Must(t, paused.run(a.address, func() bool { return len(paused.applied) > 40 && !paused.open }))
	end := a.source.End()
	a.replace(func(p *primary) { p.log.Thread++; p.writeFiles() }) // only the first file differs
	if a.source.End() != end {
		t.Fatalf("the new binlog ends at %s, the old at %s", a.source.End(), end)
	}
	if err := live.until(never); testbed.ErrorCode(err) != 0 {
		t.Fatal(err)
	}
	for range 2 {
		mustContain(t, live.run(a.address, never), 1236, "BM17", "another history", "set-aside")
		mustContain(t, paused.run(a.address, never), 1236, "BM17")
		a.mustServeAll()
		a.awaitFiles(3)
		a.stop()
		a.start()
	}
	testbed.Must(t, newProbe(a.source).run(a.address, never)) // a stranger that was given the primary's end
	if kept, _ := filepath.Glob(filepath.Join(a.status().SetAside[0], "mysql-bin.*")); len(kept) != 4 {
		t.Errorf("set aside were %v", kept)
	}

	// Pointed at the start of the new history, it is served, also where it stood in the old one.
	live.read, live.applied = testbed.Origin, nil
	live.follow(t, a.address).reach(t, a.source)
	a.source.sound(1)
	live.read = end
	live.follow(t, a.address).reach(t, a.source)
}

func TestALostTailStopsOnlyTheReplicasThatHadIt(t *testing.T) {
	t.Parallel()
	a := startArchived(t, false)
	before, kept := attach(t, a.source, a.running, 1)[0], slices.Clone(a.source.truth)
	before.close()
	testbed.Eventually(t, "the proxy to see it leave, or it would be sent the tail", func() bool { return a.Live() == 0 })
	a.source.colliding()
	after := attach(t, a.source, a.running, 1)[0]
	a.awaitFiles(3)
	a.stop()
	a.replace(func(p *primary) { p.writeFiles(); p.restart(); p.split(1) })
	a.source.truth[:len(kept)].mustEqual(t, kept)
	a.start()

	mustContain(t, after.run(a.address, never), 1236, "BM17")
	before.follow(t, a.address).reach(t, a.source)
	a.awaitFiles(4)
	if moved, _ := filepath.Glob(filepath.Join(a.dataDir, "set-aside/*/mysql-bin.0*")); len(moved) != 1 || filepath.Base(moved[0]) != "mysql-bin.000003" {
		t.Errorf("set aside were %v", moved)
	}
	a.source.stop()
	a.mustServeAll()
}

func TestTheArchiveNeverStandsInForAPrimaryAtAnotherAddress(t *testing.T) {
	t.Parallel()
	a := startArchived(t, false)
	a.stop()
	a.source = &primary{address: testbed.FreeAddress()}
	a.start()
	if err := newReplica().run(a.address, never); err == nil || a.Ready(t.Context()) == nil {
		t.Errorf("a replica got %v", err)
	}
}

func TestTheArchiveGoesRoundAnEventThatItCannotRead(t *testing.T) {
	t.Parallel()
	a := &archived{t: t, source: startPrimary(t, false), dataDir: t.TempDir(), extra: "limits: {event: 1MiB}"}
	a.source.colliding()
	a.start()
	stopped := attach(t, a.source, a.running, 1)[0]
	a.source.sound(2 << 20)
	mustContain(t, stopped.until(never), 1236, "limits.event")
	testbed.Eventually(t, "the status to say so", func() bool { return strings.Contains(a.status().Error, "limits.event") })

	skipped := newProbe(a.source)
	skipped.applied = slices.Clone(a.source.truth)
	d := skipped.follow(t, a.address)
	for _, write := range []func(){func() { a.source.split(1) }, a.source.rotate, func() { a.source.colliding() }} {
		write()
		d.reach(t, a.source)
	}
	a.awaitFiles(2)
	mustContain(t, newReplica().run(a.address, never), 1236, "limits.event")
	testbed.Eventually(t, "the index to start after the gap", func() bool {
		index, _ := os.ReadFile(a.path("mysql-bin.index"))
		return string(index) == "./mysql-bin.000002\n"
	})
}

func TestAPositionInsideAnEventIsAStopAndNoDamage(t *testing.T) {
	t.Parallel()
	a := startArchived(t, false)
	for _, file := range []string{"mysql-bin.000001", "mysql-bin.000003"} {
		r := newReplica()
		r.read = binlog.Position{File: file, Offset: 111}
		mustContain(t, r.run(a.address, never), 1236, "no event starts")
	}
	a.awaitFiles(3)
}

func TestTheArchiveFollowsFilesThatDoNotSortInTheirOrder(t *testing.T) {
	t.Parallel()
	a := startArchived(t, false)
	live := attach(t, a.source, a.running, 1)[0]
	source := a.source
	source.series, source.number, source.log = "binlog", 1, forge.NewLog(false)
	source.flush()
	source.split(1)
	source.rotate()
	source.colliding()
	live.reach(t, source)
	a.awaitFiles(5)
	a.stop()
	source.stop()
	a.start()
	a.mustServeAll()
}

func TestAReplicaIsStoppedAlsoInAFileThatTheArchiveNoLongerHad(t *testing.T) {
	t.Parallel()
	a := &archived{t: t, source: startPrimary(t, false), dataDir: t.TempDir(), extra: "archive: {keep: 1s}"}
	a.source.colliding()
	executed := a.source.colliding()
	a.start()
	replicas := attach(t, a.source, a.running, 2)
	replicas[0].close()
	a.source.rotate()
	a.source.colliding()
	replicas[1].reach(t, a.source)
	replicas[1].close()
	testbed.Eventually(t, "the first file to age out", func() bool { return a.status().From == "mysql-bin.000002:4" })

	a.replace(func(p *primary) { p.log.Thread++; p.colliding(); p.colliding() })
	testbed.Eventually(t, "the files to be set aside", func() bool { return len(a.status().SetAside) > 0 })
	for _, r := range replicas {
		r.read, r.waits = executed, false // it has dropped its relay log
		mustContain(t, r.run(a.address, never), 1236, "BM17")
		r.read, r.applied = testbed.Origin, nil
		r.follow(t, a.address).reach(t, a.source)
	}
}

func TestAPromotedPrimaryMayBeginWithTheFileThatTheOldOneHadJustOpened(t *testing.T) {
	t.Parallel()
	a := &archived{t: t, source: startPrimary(t, false), dataDir: t.TempDir()}
	a.source.colliding()
	a.start()
	replicas := attach(t, a.source, a.running, 2)
	a.source.rotate()
	for _, r := range replicas {
		testbed.Must(t, r.until(func() bool { return r.read == a.source.End() }))
	}
	a.awaitFiles(2)
	drained := a.source.End().String()
	testbed.Eventually(t, "the replicas to be drained", func() bool {
		return !slices.ContainsFunc(a.Status().Replicas, func(r monitor.Replica) bool { return r.Position != drained })
	})
	a.stop()

	a.source = startPrimary(t, false)
	a.source.split(1)
	a.source.rotate()
	a.source.truth = nil
	a.source.colliding()
	a.start()
	forgotten, pointed := replicas[0], replicas[1]
	forgotten.waits = false
	mustContain(t, forgotten.run(a.address, never), 1236, "BM17")
	pointed.read, pointed.applied = binlog.Position{File: a.source.file(), Offset: binlog.FirstOffset}, nil
	pointed.follow(t, a.address).reach(t, a.source)
}
