package proxy_test

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// attach gives dumps that have all caught up, and share the feed.
func attach(t *testing.T, source *primary, p *running, n int) (dumps []*dump) {
	t.Helper()
	for range n {
		d := newReplica().follow(t, p.address)
		d.reach(t, source)
		dumps = append(dumps, d)
	}
	testbed.Eventually(t, "all to share one dump", func() bool { return p.Live() == n && source.Dumps() == 1 })
	return dumps
}

func TestReplicasThatAreCaughtUpShareOneDumpThread(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	source.split(1)
	p := startProxy(t, source.address, "limits: {feed: 1MiB}")
	if n := source.Dumps(); n != 0 {
		t.Fatalf("%d dump threads with no replica", n)
	}
	dumps := attach(t, source, p, 16)
	read := p.BytesIn()
	// The last is larger than the window, and goes through it by reference.
	for _, write := range []func(){func() { source.split(2) }, source.rotate, func() { source.colliding() }, func() { source.sound(2 << 20) }} {
		write()
		for _, d := range dumps {
			d.reach(t, source)
		}
	}
	read = p.BytesIn() - read
	if source.Dumps() != 1 || read > 3<<20 {
		t.Errorf("%d dump threads read %d bytes", source.Dumps(), read)
	}

	// A dump that does not wait gets all that the primary has, and then its EOF.
	source.sound(1)
	r := newReplica()
	testbed.Must(t, r.run(p.address, never))
	r.applied.mustEqual(t, source.truth)

	for _, d := range dumps {
		d.close()
	}
	testbed.Eventually(t, "the dump thread to end with the last replica", func() bool { return source.Dumps() == 0 })
}

func TestAFrozenReplicaDelaysNoOtherAndLosesNothing(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	source.sound(1)
	p := startProxy(t, source.address, "limits: {feed: 1MiB}")
	dumps := attach(t, source, p, 2)
	frozen, other := dumps[0], dumps[1]
	for range 160 { // more than the sockets and the window hold
		source.split(1)
		source.sound(100 << 10)
		other.reach(t, source)
		if size := p.FeedBytes(); size > 1<<20 {
			t.Fatalf("the window has grown to %d bytes", size)
		}
	}
	read := p.BytesIn()
	frozen.reach(t, source)
	if p.BytesIn() == read {
		t.Error("the frozen replica never fell out of the window")
	}
	testbed.Eventually(t, "it to join again", func() bool { return p.Live() == 2 && source.Dumps() == 1 })
}

func TestReplicasJoinAndLeaveAtRandomDuringSplitsAndRotations(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	source.sound(1)
	proxies := []*running{startProxy(t, source.address, "limits: {feed: 1MiB}"), startProxy(t, source.address, "")}
	anchor := attach(t, source, proxies[0], 1)[0]

	var total atomic.Int64 // of the lines to apply, once it is known
	var following sync.WaitGroup
	replicas := make([]*replica, 6)
	for i := range replicas {
		r, random := newReplica(), rand.New(rand.NewPCG(1, uint64(i)))
		r.waits, r.setup, replicas[i] = true, []string{"SET @master_heartbeat_period = 20000000"}, r
		done := func() bool { return int64(len(r.applied)) == total.Load() && len(r.applied) > 0 }
		following.Go(func() {
			for !done() && !t.Failed() {
				events := random.IntN(1 << random.IntN(9))
				if err := r.run(proxies[random.IntN(2)].address, func() bool { events--; return events < -2 || done() }); err != nil {
					t.Errorf("replica %d at %s: %v", i, r.read, err)
				}
			}
		})
	}
	defer following.Wait()
	for random := rand.New(rand.NewPCG(2, 0)); len(source.truth) < 1500; anchor.reach(t, source) {
		switch n := random.IntN(20); {
		case n == 0:
			source.rotate()
		case n == 1:
			source.sound(random.IntN(400 << 10))
		case n < 8:
			source.colliding()
		default:
			source.split(1 + random.IntN(3))
		}
		if random.IntN(4) == 0 { // so that the others are often caught up
			testbed.Must(t, newProbe(source).run(proxies[0].address, never))
		}
	}
	total.Store(int64(len(source.truth)))
	following.Wait()
	for _, r := range replicas {
		r.applied.mustEqual(t, source.truth)
	}
}

// newProbe is a replica that stands at the end of the binlog.
func newProbe(source *primary) *replica {
	r := newReplica()
	r.read = source.End()
	return r
}

func TestHeartbeatsCarryTheReadPositionAndAQuietDetourEnds(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, true)
	source.split(1)
	r := newReplica()
	r.setup = []string{"SET @master_heartbeat_period = 50000000"}
	d := r.follow(t, startProxy(t, source.address, "").address)
	d.reach(t, source)
	testbed.Must(t, d.until(func() bool { return !r.inDetour() }))
	if r.heartbeats == 0 || r.read != source.End() {
		t.Errorf("it is back at %s after %d heartbeats", r.read, r.heartbeats)
	}
	r.heartbeats = 0
	testbed.Must(t, d.until(func() bool { return r.heartbeats > 1 }))
}

func TestALiveStopIsJudgedAnewAfterAReload(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	source.sound(1)
	p := startProxy(t, source.address, "")
	stopped, ignoring := attach(t, source, p, 1)[0], newReplica()
	ignoring.user = "picky"
	ignoring.follow(t, p.address).reach(t, source) // it keeps the feed, and the old verdict, alive
	source.twins()
	source.sound(1)
	mustContain(t, stopped.until(never), 1236, "shop.audit, shop.outbox")

	testbed.Must(t, p.Reload(parseConfig(t, source.address, "rules: [{between: [shop.audit, shop.outbox], rows: [shop.audit, shop.outbox]}]")))
	again := stopped.follow(t, p.address)
	source.twins()
	again.reach(t, source)
}

func TestTheEndOfTheProxyLeavesAReplicaAtATruePosition(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	source.split(1)
	p := startProxy(t, source.address, "")
	d := attach(t, source, p, 1)[0]
	p.stop()
	if err := d.until(never); testbed.ErrorCode(err) != 0 || d.read != source.End() {
		t.Errorf("it stands at %s after %v", d.read, err)
	}
	testbed.Eventually(t, "the dump thread to end", func() bool { return source.Dumps() == 0 })
}

func TestAnAbsentPrimaryIsNoStop(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	source.split(1)
	p := startProxy(t, source.address, "")
	d := attach(t, source, p, 1)[0]
	source.stop()
	if err := d.until(never); testbed.ErrorCode(err) != 0 {
		t.Fatalf("the replica would give up after %v", err)
	}
	d.waits = false
	if err := d.run(p.address, never); err == nil || testbed.ErrorCode(err) == 1236 {
		t.Fatalf("with no primary: %v", err)
	}
	source.restart()
	source.split(1)
	source.start()
	testbed.Eventually(t, "the replica to get in again", func() bool { return d.run(p.address, never) == nil })
	d.applied.mustEqual(t, source.truth)
}

func TestFilesThatDoNotSortInTheirOrder(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	source.split(1)
	p := startProxy(t, source.address, "")
	live := attach(t, source, p, 2)
	for _, series := range []string{"binlog", "a-longer-name", "mysql-bin"} {
		source.flush()
		source.series, source.number, source.log = series, source.number+1, forge.NewLog(false)
		source.flush()
		source.split(1)
		source.rotate()
		source.colliding()
		for _, d := range live {
			d.reach(t, source)
		}
	}
	late := newReplica()
	testbed.Must(t, late.run(p.address, never))
	late.applied.mustEqual(t, source.truth)
}

func TestTheStatusNeverShowsThePrimaryBehindALiveReplica(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	source.sound(1)
	p := startProxy(t, source.address, "")
	d := attach(t, source, p, 1)[0]
	source.sound(1)
	d.reach(t, source)
	testbed.Eventually(t, "the new position", func() bool { return p.PrimaryPosition() == source.End().String() })
}
