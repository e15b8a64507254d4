package proxy_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/testbed"
)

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
		a.restart()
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
	a.mustServeAllWithoutThePrimary()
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
