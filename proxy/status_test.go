package proxy_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"binlogmend/internal/monitor"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// awaitReplica waits until the status lists one replica, and as wanted.
func (p *running) awaitReplica(t *testing.T, what string, wanted func(monitor.Replica) bool) {
	t.Helper()
	testbed.Eventually(t, what, func() bool {
		replicas := p.Status().Replicas
		return len(replicas) == 1 && wanted(replicas[0])
	})
}

func TestAReplicaThatLeavesIsGoneUntilItComesBack(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	source.sound(1)
	p := startProxy(t, source.address, "")
	d := attach(t, source, p, 1)[0]
	end := source.End().String()
	d.close()
	p.awaitReplica(t, "it to be gone", func(r monitor.Replica) bool {
		return r.State == monitor.Gone && r.ServerID == d.serverID && r.Position == end
	})
	d.follow(t, p.address)
	p.awaitReplica(t, "it to be live", func(r monitor.Replica) bool { return r.State == monitor.Live })
}

func TestAStopOutlivesItsReplicaAndAnyNumberOfProbes(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	source.twins()
	p := startProxy(t, source.address, "")
	stopped := newReplica()
	for range 2 {
		mustContain(t, stopped.run(p.address, never), 1236, "[BM01] binlogmend: stop at")
	}
	for n := range 20 {
		probe := newReplica()
		probe.serverID, probe.client = 0, n%2 == 0
		mustContain(t, probe.run(p.address, never), 1236, "[BM01]")
	}
	p.awaitReplica(t, "the probes to leave", func(r monitor.Replica) bool {
		return r.State == monitor.Stopped && r.ServerID == stopped.serverID && r.StopCode == "BM01" && strings.Contains(r.Next, "settle")
	})
	if logged, counted := strings.Count(p.log.String(), "stopped a replica"), p.Status().Totals.Stops["twins"]; logged != 2 || counted != 2 {
		t.Errorf("%d stops are logged and %d counted, want 2", logged, counted)
	}

	stopped.user = "picky"
	testbed.Must(t, stopped.run(p.address, never))
	if stops := p.Status().Stops; len(stops) != 1 || stops[0].Count != 2 || fmt.Sprint(stops[0].Tables) != "[shop.audit shop.outbox]" {
		t.Errorf("after it has come back, the stops are %+v", stops)
	}
}

func TestStatusDropsATableThatHasARealIDAgain(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	source.colliding()
	p := startProxy(t, source.address, "")
	d := attach(t, source, p, 1)[0]
	want := func(names ...string) {
		t.Helper()
		d.reach(t, source)
		testbed.Must(t, newReplica().run(p.address, never)) // who reads it all again changes nothing
		listed := p.Status().BadTables
		for _, name := range names {
			if !strings.Contains(fmt.Sprint(listed), name) {
				t.Errorf("%v lacks %s", listed, name)
			}
		}
		if len(listed) != len(names) {
			t.Errorf("got %v, want %v", listed, names)
		}
	}
	want("shop.audit", "shop.queue")
	flushed := forge.NewTable(77, "queue", forge.Key)
	source.commit([]*forge.Table{flushed}, flushed.Insert(source.nextKey()))
	want("shop.audit")
	source.colliding()
	want("shop.audit", "shop.queue")
}

func TestAMissingSpillDirShowsAndThenStops(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	source.sound(1)
	folder := filepath.Join(t.TempDir(), "absent")
	p := startProxy(t, source.address, fmt.Sprintf("limits: {memory: 1MiB}\nspill_dir: %q\n", folder))
	d := attach(t, source, p, 1)[0]
	source.sound(9 << 20)
	p.awaitReplica(t, "lag and cause", func(r monitor.Replica) bool {
		return r.Waiting == "disk" && strings.Contains(r.Cause, "set spill_dir") && r.LagSeconds > 0
	})
	testbed.Eventually(t, "the log to say so", func() bool { return strings.Contains(p.log.String(), "a replica is sent nothing (disk)") })
	testbed.Must(t, os.Mkdir(folder, 0o700))
	d.reach(t, source)
	p.awaitReplica(t, "the wait to end", func(r monitor.Replica) bool { return r.Waiting == "" && r.LagSeconds == 0 })
	if testing.Short() {
		return
	}

	testbed.Must(t, os.Remove(folder))
	source.sound(9 << 20)
	mustContain(t, d.until(never), 1236, "[BM16]", "set spill_dir")
}

func TestAConnectionForQueriesIsNoReplica(t *testing.T) {
	t.Parallel()
	p := startProxy(t, startPrimary(t, false).address, "")
	session, err := testbed.Dial(p.address, "repl", "secret")
	testbed.Must(t, err)
	defer session.Close()
	testbed.Must(t, session.Exec("SELECT 1"))
	testbed.Eventually(t, "the primary to answer", func() bool { return p.Status().Primary.Reachable })
	if s := p.Status(); len(s.Replicas) != 1 || !s.Replicas[0].Client || s.Verdict().Sentence != "No replica reads from this proxy." {
		t.Errorf("%s %+v", s.Verdict().Sentence, s.Replicas)
	}
}

func TestAServerThatAsksByGTIDIsAStoppedReplica(t *testing.T) {
	t.Parallel()
	p, r := startProxy(t, startPrimary(t, false).address, ""), newReplica()
	r.setup = []string{"SET @slave_connect_state='0-1-5'"}
	mustContain(t, r.run(p.address, never), 1236, "use file and position")
	p.awaitReplica(t, "a stopped replica", func(r monitor.Replica) bool { return r.State == monitor.Stopped })
	if listed := p.Status().Replicas[0]; listed.Client {
		t.Errorf("it is listed as a client: %+v", listed)
	}
}
