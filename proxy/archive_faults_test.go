package proxy_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/testbed"
)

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

// flipABit damages a row's value. A second call undoes it.
func flipABit(data []byte) []byte {
	data[len(data)/2] ^= 1
	return data
}

func TestWhatIsDamagedByHandIsServedFromThePrimaryAndFetchedAgain(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*archived) error{
		"a bit of an old file":   func(a *archived) error { a.change("mysql-bin.000001", flipABit); return nil },
		"a bit of the last file": func(a *archived) error { a.change("mysql-bin.000003", flipABit); return nil },
		"a file cut":             func(a *archived) error { return os.Truncate(a.path("mysql-bin.000002"), 1000) },
		"a file removed":         func(a *archived) error { return os.Remove(a.path("mysql-bin.000002")) },
		"the last file removed":  func(a *archived) error { return os.Remove(a.path("mysql-bin.000003")) },
		"data_dir removed":       func(a *archived) error { return os.Rename(a.dataDir, a.dataDir+".gone") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := startArchived(t, false)
			a.restart() // so that nothing is in memory
			testbed.Must(t, fault(a))
			a.mustServeAll()
			if log := a.log.String(); !strings.Contains(log, "level=ERROR") || !strings.Contains(log, "damaged or missing") {
				t.Errorf("the log is quiet:\n%s", log)
			}
			a.source.split(1)
			a.awaitFiles(3)
			a.mustServeAllWithoutThePrimary()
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
	a.change("mysql-bin.000001", flipABit)
	a.start()
	if err := newReplica().run(a.address, never); err == nil {
		t.Fatal("the damage was served")
	}
	a.restart()
	if got := a.status().Error; !strings.Contains(got, "mysql-bin.000001 is damaged") {
		t.Errorf("after a restart the fault is %q", got)
	}
	a.change("mysql-bin.000001", flipABit)
	a.awaitFiles(3)
	a.mustServeAll()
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
	a.mustServeAllWithoutThePrimary()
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
	a.restart()
	a.source.colliding()
	behind.follow(t, a.address).reach(t, a.source) // they are no other history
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
