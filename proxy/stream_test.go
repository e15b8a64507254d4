package proxy_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/command/demo/fileprimary"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

func eventsFrom(t *testing.T, r *replica, address string) (events []binlog.Event) {
	t.Helper()
	d, err := r.connect(address)
	testbed.Must(t, err)
	defer d.close()
	for {
		e, err := d.events.Next()
		if errors.Is(err, io.EOF) {
			return events
		}
		testbed.Must(t, err)
		events = append(events, bytes.Clone(e))
	}
}

func TestHealthyPassesByteForByteFromEveryEvent(t *testing.T) {
	t.Parallel()
	capture := corpus.Get(t, "healthy").Files(t)
	source, err := fileprimary.New(capture[0].Name, capture[0].Data)
	testbed.Must(t, err)
	for _, file := range capture[1:] {
		source.Append(file.Name, file.Data)
	}
	address := testbed.FreeAddress()
	background(t, address, source.Serve)
	p := startProxy(t, address, "")
	for _, file := range capture {
		for at := binlog.FirstOffset; at < len(file.Data); at += binlog.Event(file.Data[at:]).Size() {
			direct, proxied := newReplica(), newReplica()
			direct.password, direct.read = "", binlog.Position{File: file.Name, Offset: uint64(at)}
			proxied.read = direct.read
			got, want := eventsFrom(t, proxied, p.address), eventsFrom(t, direct, address)
			if len(want) < 3 || !slices.EqualFunc(got, want, func(a, b binlog.Event) bool { return bytes.Equal(a, b) }) {
				t.Fatalf("from %s the proxy sent %d events and the primary %d, and they differ", direct.read, len(got), len(want))
			}
		}
	}
}

func mixedHistory(t *testing.T, checksum bool) *primary {
	source := startPrimary(t, checksum)
	source.sound(10)
	source.colliding()
	source.split(3)
	source.sound(10)
	source.split(1)
	source.rotate()
	source.split(2)
	source.colliding()
	return source
}

func TestCutAfterEveryEventAndResumedOnAnotherProxy(t *testing.T) {
	t.Parallel()
	for _, checksum := range []bool{false, true} {
		source := mixedHistory(t, checksum)
		proxies := []*running{startProxy(t, source.address, ""), startProxy(t, source.address, "")}

		// One replica for each cut...
		for cut, taken := 1, 1<<30; cut < taken; cut++ {
			r, n := newReplica(), 0
			testbed.Must(t, r.run(proxies[0].address, func() bool { n++; return n > cut }))
			if n <= cut {
				taken = n
			}
			testbed.Must(t, r.run(proxies[1].address, never))
			r.applied.mustEqual(t, source.truth)
			if r.read != source.End() || r.detours == 0 {
				t.Fatalf("cut after %d events, it ends at %s after %d detours", cut, r.read, r.detours)
			}
		}

		// ...and one that suffers them all.
		r := newReplica()
		for turn := 0; r.read != source.End(); turn++ {
			from := r.read
			testbed.Must(t, r.run(proxies[turn%2].address, func() bool { return r.read != from }))
		}
		r.applied.mustEqual(t, source.truth)
	}
}

func TestAClientGetsNoDetourAndResumesAtAnyTruePosition(t *testing.T) {
	t.Parallel()
	source := mixedHistory(t, false)
	p := startProxy(t, source.address, "")
	r := newReplica()
	r.client, r.waits = true, true
	for r.read != source.End() {
		from := r.read
		testbed.Must(t, r.run(p.address, func() bool { return r.read != from }))
	}
	r.applied.mustEqual(t, source.truth)
}

func TestAServerMayNotStartInsideASplitTransaction(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	source.split(1)
	r := newReplica()
	r.password = ""
	testbed.Must(t, r.run(source.address, func() bool { return len(r.tables) > 0 }))
	r.password = "secret"
	mustContain(t, r.run(startProxy(t, source.address, "").address, never), 1236, "restart from the executed position")
}

func TestAServerMayStartAfterTheCreateOfACreateSelect(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	source.log.Begin()
	source.write(forge.SplitTables(), forge.SplitRows(1)...)
	source.log.Query("shop", "CREATE TABLE `copy` (`k` int)")
	r := newReplica()
	r.read.Offset, source.truth = source.log.Offset(), nil
	source.write(forge.SplitTables(), forge.SplitRows(2)...)
	source.log.Commit()
	source.flush()
	source.truth.commit(source.End())
	p := startProxy(t, source.address, "")
	for r.read != source.End() {
		from := r.read
		testbed.Must(t, r.run(p.address, func() bool { return r.read != from }))
	}
	r.applied.mustEqual(t, source.truth)
}

func TestPositionsThatNoReplicaCanHoldAreRefused(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	sound, split := source.sound(1), source.split(2)
	p := startProxy(t, source.address, "")
	detour := func(start binlog.Position, digest string) string {
		return fmt.Sprintf("mysql-bin.0-detour-000001-%d%s", start.Offset, digest)
	}
	for _, from := range []binlog.Position{
		{File: "mysql-bin.000009", Offset: 4},
		{File: "x'; DROP TABLE t; --\n", Offset: 4},
		{File: sound.File, Offset: 1},
		{File: sound.File, Offset: sound.Offset + 1},
		{File: sound.File, Offset: 1 << 20},
		{File: detour(split, ""), Offset: split.Offset + 1},
		{File: detour(split, ""), Offset: split.Offset - 1},
		{File: detour(split, ""), Offset: 1 << 20},
		{File: detour(split, "-0badcafe"), Offset: split.Offset + 38},
		{File: detour(sound, ""), Offset: split.Offset},
		{File: detour(split, "-v2"), Offset: split.Offset},
	} {
		r := newReplica()
		r.read = from
		if err := r.run(p.address, never); testbed.ErrorCode(err) != 1236 || len(r.applied) > 0 {
			t.Errorf("from %s: %v, and %d lines applied", from, err, len(r.applied))
		}
	}
}

func TestAStopLandsBeforeItsTransactionAndSparesOtherReplicas(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	source.log.ServerID = 2 // the primary logs what it has replicated from there
	source.split(1)
	before := slices.Clone(source.truth)
	stop := source.twins()
	after, skipped := source.sound(1), len(source.truth)-2
	p := startProxy(t, source.address, "")

	r := newReplica()
	mustContain(t, r.run(p.address, never), 1236, "(shop.audit, shop.outbox)", "its transaction starts at "+stop.String())
	r.applied.mustEqual(t, before)
	if r.read != stop || r.open {
		t.Errorf("it stands at %s, want %s", r.read, stop)
	}
	if !strings.Contains(p.log.String(), "binlogmend explain --config FILE mysql-bin.000001:") {
		t.Error("the log does not say what to do next")
	}

	later, ignoring, author := newReplica(), newReplica(), newReplica()
	later.read, ignoring.user, author.serverID = after, "picky", source.log.ServerID
	for _, other := range []*replica{later, ignoring, author} {
		testbed.Must(t, other.run(p.address, never))
		other.applied[len(other.applied)-2:].mustEqual(t, source.truth[skipped:])
	}
	if author.detours > 0 {
		t.Error("a replica was led into a detour for its own events")
	}
}

func TestAServerWithThePrimarysOwnIDGetsRepairs(t *testing.T) {
	t.Parallel()
	source := mixedHistory(t, false)
	r := newReplica()
	r.serverID = source.log.ServerID
	testbed.Must(t, r.run(startProxy(t, source.address, "").address, never))
	r.applied.mustEqual(t, source.truth)
}

func TestATransactionThatACrashCutShortIsNotJoinedToTheNext(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	source.log.Begin()
	source.write(forge.SplitTables(), forge.SplitRows(1)...)
	source.restart()
	source.colliding()
	r := newReplica()
	testbed.Must(t, r.run(startProxy(t, source.address, "").address, never))
	r.applied.mustEqual(t, source.truth)
}

func TestEventsThatSpanPackets(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	const exact = 1<<24 - 1 - 1 - (binlog.TableHeadSize + 2 + 9) // with its marker, the event fills one packet
	source.sound(exact)
	big := forge.NewTable(0, "big", forge.Key, forge.LongBlob)
	source.commit([]*forge.Table{big, queue}, big.Insert(source.nextKey(), forge.Blob(make([]byte, exact+1))), queue.Insert(source.nextKey()))
	r := newReplica()
	testbed.Must(t, r.run(startProxy(t, source.address, "").address, never))
	r.applied.mustEqual(t, source.truth)
}

func TestATransactionLargerThanMemorySpillsAndResumes(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, true)
	source.split(12_000) // 1.3 MB
	source.sound(1)
	folder := t.TempDir()
	p := startProxy(t, source.address, fmt.Sprintf("limits: {memory: 1MiB}\nspill_dir: %q\n", folder))
	r := newReplica()
	testbed.Must(t, r.run(p.address, func() bool { return len(r.applied) > 20_000 }))
	testbed.Must(t, r.run(p.address, never))
	r.applied.mustEqual(t, source.truth)

	// With nowhere to spill, the replica is dropped, and so retries.
	testbed.Must(t, os.Remove(folder))
	r = newReplica()
	if err := r.run(p.address, never); err == nil || testbed.ErrorCode(err) != 0 || len(r.applied) > 0 {
		t.Errorf("got %v, and %d lines applied", err, len(r.applied))
	}
	testbed.Eventually(t, "the log to name spill_dir", func() bool { return strings.Contains(p.log.String(), "set spill_dir") })
}

func TestSizesPastTheLimitsStopWithTheKey(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	start := source.sound(3 << 20)
	for limits, key := range map[string]string{"{event: 2MiB}": "limits.event", "{memory: 1MiB, spill: 2MiB}": "limits.spill"} {
		r := newReplica()
		mustContain(t, r.run(startProxy(t, source.address, "limits: "+limits).address, never), 1236, key)
		if r.read != start {
			t.Errorf("%s: it stands at %s, want %s", key, r.read, start)
		}
	}
}
