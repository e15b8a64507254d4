package differential

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
	"binlogmend/test/testbed"
)

var witnessed = flag.Int("witnessed", 100, "with a witness, go on until so many statements with a collision have been sent")

func TestMain(m *testing.M) {
	defer testbed.Cleanup()
	m.Run()
}

// The real binary serves a replica, which is its witness, while a world is being written. After a stop the
// statement is given its true ids, as a right rule would. In the end the replica must hold the primary's tables.
func TestRandomWorldsWithAWitness(t *testing.T) {
	onEachFlavor(t, func(t *testing.T, primary *testbed.Server) {
		score := &witnessScore{seed: *firstSeed, stops: map[string]int{}}
		var lanes sync.WaitGroup
		for lane := range min(1+*witnessed/statementsPerLane, maxLanes) {
			lanes.Go(func() {
				t.Run(fmt.Sprint("lane", lane), func(laneT *testing.T) {
					own := primary
					if lane > 0 {
						own = testbed.Start(laneT, primary.Flavor, testbed.Options{Binlog: true})
					}
					r := newWitnessRun(laneT, own, score)
					for w := score.nextWorld(); w != nil && !t.Failed() && !timeIsShort(t); w = score.nextWorld() {
						r.live(w)
					}
				})
			})
		}
		lanes.Wait()
		score.judge(t)
	})
}

const (
	// A world spends most of its time waiting for the witness's next round, so a long run has several, each on servers of its own.
	statementsPerLane, maxLanes = 200, 8
	// Stops come in bunches, from a few worlds. In a smaller run one of those could decide the share.
	enoughForAShare = 5000
)

// timeIsShort lets a run that -timeout would end report how far it has come.
func timeIsShort(t *testing.T) bool {
	deadline, has := t.Deadline()
	return has && time.Until(deadline) < 90*time.Second
}

// witnessScore deals out the worlds, and sums up what became of them.
type witnessScore struct {
	mu                          sync.Mutex
	seed                        uint64
	worlds, collisions, unsound int
	stops                       map[string]int // by reason
}

// nextWorld gives nil when there have been enough.
func (s *witnessScore) nextWorld() *world {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.collisions < *witnessed {
		w := newWorld(s.seed)
		s.seed++
		if *only == "" || w.has(hazard(*only)) {
			return w
		}
	}
	return nil
}

func (s *witnessScore) add(collisions int, stops map[binlog.Position]string) (soFar int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.worlds++
	s.collisions += collisions
	for _, reason := range stops {
		s.stops[reason]++
	}
	return s.collisions
}

func (s *witnessScore) leaveOut() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsound++
}

func (s *witnessScore) judge(t *testing.T) {
	stopped := 0
	for _, reason := range slices.Sorted(maps.Keys(s.stops)) {
		t.Logf("%5d %s", s.stops[reason], reason)
		stopped += s.stops[reason]
	}
	share, limit := 100*float64(stopped)/float64(s.collisions), 50.0
	t.Logf("%d statements with a collision in %d worlds, %d stopped (%.1f%%); %d more worlds were left out, whose sound binlog does not give their tables",
		s.collisions, s.worlds, stopped, share, s.unsound)
	if s.collisions < *witnessed {
		t.Errorf("the run ended short of %d statements", *witnessed)
	}
	if s.collisions >= enoughForAShare && *only == "" {
		limit = 5
	}
	if share >= limit {
		t.Errorf("the witness settles too little: under %.0f%% may stop", limit)
	}
}

// liveBug gives a world's damaged tables id 0 on their way to the proxy.
type liveBug struct {
	mu      sync.Mutex
	damaged map[string]bool
	zeroed  map[uint64]bool
	spared  map[uint32]bool // events, by where they end
}

func (b *liveBug) begin(w *world) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.damaged, b.zeroed, b.spared = map[string]bool{}, map[uint64]bool{}, map[uint32]bool{}
	for _, t := range w.tables {
		b.damaged[t.name] = t.damaged
	}
}

func (b *liveBug) damage(_ int, e binlog.Event) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	role := e.Role(false)
	if m, err := binlog.ParseTableMap(e, false); role == binlog.RoleTableMap && err == nil && b.zeroed != nil {
		b.zeroed[m.ID] = b.damaged[m.Table.Name]
	}
	if (role == binlog.RoleTableMap || role == binlog.RoleRows) && b.zeroed[e.TableID()] && !b.spared[e.LogPos()] {
		e.SetTableID(0)
	}
	return true
}

type witnessRun struct {
	t                *testing.T
	primary, replica *testbed.Server
	control          *testbed.Server // a replica with no bug and no proxy, once one has been needed
	proxy            *testbed.Proxy
	page             string // its HTTP address
	bug              liveBug
	score            *witnessScore

	stops map[binlog.Position]string // of the present world: the reason for each statement
}

func newWitnessRun(t *testing.T, primary *testbed.Server, score *witnessScore) *witnessRun {
	r := &witnessRun{t: t, primary: primary, replica: testbed.Start(t, primary.Flavor, testbed.Options{}), page: testbed.FreeAddress(), score: score}
	r.proxy = testbed.StartProxy(t, testbed.ProxyOptions{Primary: testbed.Tap(t, r.bug.damage, primary.Addr), Extra: fmt.Sprintf(
		"data_dir: %s\narchive: false\nwitness: {address: '%s', user: root, password: '', wait: 30s}\nhttp: {listen: '%s'}\n", t.TempDir(), r.replica.Addr, r.page)})
	return r
}

// relayLogFailure is MariaDB's error for a statement with no end flag, which a SAVEPOINT in a trigger makes.
const relayLogFailure = 1595

func (r *witnessRun) live(w *world) {
	t := r.t
	c := connect(t, w, r.primary)
	defer c.close()
	c.script = []string{fmt.Sprintf("-- go test ./test/differential -run Witness -seed %d -witnessed 1; its hazards are %q", w.seed, w.hazards)}
	testbed.Must(t, r.replica.Reset())
	c.mustRun("DROP DATABASE IF EXISTS "+database, "FLUSH LOGS")
	start := r.primary.MustPosition(t)
	create := w.create()
	r.bug.begin(w)
	c.mustRun(create...)
	r.replica.MustExec(t, "SET GLOBAL log_bin_trust_function_creators = 1")
	testbed.Must(t, r.replica.Follow(r.proxy.Addr, start))
	r.stops = map[binlog.Position]string{}
	for i := range rounds {
		c.mustRun("SET timestamp = " + w.timestamp(i))
		c.try(w.round())
		c.try(w.change())
		time.Sleep(15 * time.Millisecond) // so that the witness is asked in the midst of the writes
		r.overcomeStop()
	}
	end := r.primary.MustPosition(t)
	isSound := sync.OnceValue(func() bool { return r.replicatesWithNoBug(start, end) })
	// The proxy takes its time over each drift, and a world that is not sound can have dozens.
	status := r.awaitEnd(end, func() bool { return r.sawDrift() && !isSound() })
	if got, want := tablesOf(r.replica), tablesOf(r.primary); got != want || status.Failed() || status.Executed.Compare(end) < 0 {
		if isSound() {
			t.Log(testbed.Run(t, "decisions", "list", "--config", r.proxy.ConfigPath, "--from", start.String()))
			t.Fatalf("%s\nthe replica holds:\n%s\nand the primary:\n%s", status, got, want)
		}
		t.Logf("world %d is left out: %s", w.seed, r.control.MustStatus(t))
		r.score.leaveOut()
		return
	}
	collisions := 0
	for _, s := range r.statementsIn(start.File) {
		if s.damaged > 1 {
			collisions++
		}
	}
	soFar := r.score.add(collisions, r.stops)
	if len(r.stops) > 0 {
		first := slices.MinFunc(slices.Collect(maps.Keys(r.stops)), binlog.Position.Compare)
		t.Logf("at %d: world %d with %q has %d stops, the first %s", soFar, w.seed, w.hazards, len(r.stops), r.stops[first])
	}
}

func (r *witnessRun) sawDrift() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.stops)), func(reason string) bool { return strings.Contains(reason, "has drifted") })
}

// awaitEnd returns when the replica has applied everything, or has failed. It waits for as long as that gets on.
func (r *witnessRun) awaitEnd(end binlog.Position, giveUp func() bool) testbed.Status {
	isOver := func(s testbed.Status) bool {
		lacksAMap := strings.Contains(s.IOError, stop.NoMap.Code()) // as the server logged it, so sparing it is no way on
		return s.Executed.Compare(end) >= 0 || s.SQLErrno != 0 || s.IOErrno == relayLogFailure || lacksAMap
	}
	status := r.replica.MustStatus(r.t)
	for !isOver(status) && !giveUp() {
		executed, stops := status.Executed, len(r.stops)
		var err error
		status, err = r.replica.WaitUntil("the next step towards "+end.String(), func(s testbed.Status) bool {
			r.overcomeStop()
			return isOver(s) || s.Executed.Compare(executed) > 0 || len(r.stops) > stops
		})
		testbed.Must(r.t, err)
	}
	return status
}

// tablesOf equals no other server's if a table cannot be read, as a MERGE table after an ALTER of its part.
func tablesOf(server *testbed.Server) string {
	tables, err := server.Tables()
	if err != nil {
		return fmt.Sprint(server.Addr, ": ", err)
	}
	return tables
}

func (r *witnessRun) replicatesWithNoBug(start, end binlog.Position) bool {
	if r.control == nil {
		r.control = testbed.Start(r.t, r.primary.Flavor, testbed.Options{})
		r.control.MustExec(r.t, "SET GLOBAL log_bin_trust_function_creators = 1")
	}
	testbed.Must(r.t, r.control.Reset())
	testbed.Must(r.t, r.control.Follow(r.primary.Addr, start))
	defer r.control.MustExec(r.t, "STOP SLAVE")
	return r.control.WaitFor(end) == nil && tablesOf(r.control) == tablesOf(r.primary)
}

var particulars = regexp.MustCompile(`mysql-bin\S+\d|d\.\w+( or d\.\w+)*|\d+ rows?`)

// overcomeStop notes the reason and starts the replica again, if it has been stopped.
func (r *witnessRun) overcomeStop() {
	status := r.replica.MustStatus(r.t)
	if status.IOErrno != 1236 || status.IORunning {
		return
	}
	last := r.lastStop()
	if last.Code == stop.NoMap.Code() {
		return
	}
	at, err := binlog.ParsePosition(last.Position)
	testbed.Must(r.t, err)
	for _, s := range r.statementsIn(at.File) {
		if s.start <= at.Offset && at.Offset < uint64(s.ends[len(s.ends)-1]) {
			r.bug.mu.Lock()
			for _, end := range s.ends {
				r.bug.spared[end] = true
			}
			r.bug.mu.Unlock()
		}
	}
	r.replica.MustExec(r.t, "START SLAVE IO_THREAD")
	_, reason, _ := strings.Cut(last.Message, "; the witness ")
	r.stops[at] = last.Code + " " + particulars.ReplaceAllString(reason, "_")
}

// lastStop asks the proxy, since a replica shows only the start of the message.
func (r *witnessRun) lastStop() monitor.Stop {
	status, err := monitor.Fetch(r.t.Context(), r.page)
	testbed.Must(r.t, err)
	return status.Stops[len(status.Stops)-1]
}

// mappedStatement is a run of maps and its Rows events.
type mappedStatement struct {
	start   uint64
	ends    []uint32
	damaged int // tables
}

func (r *witnessRun) statementsIn(file string) (found []*mappedStatement) {
	data, err := os.ReadFile(filepath.Join(r.primary.DataDir, file))
	testbed.Must(r.t, err)
	var names map[string]bool // nil unless maps are being read
	for offset, e := range binlog.Events(data[binlog.FirstOffset:]) {
		role := e.Role(false)
		if role == binlog.RoleTableMap && names == nil {
			found, names = append(found, &mappedStatement{start: uint64(offset + binlog.FirstOffset)}), map[string]bool{}
		}
		if role != binlog.RoleTableMap {
			names = nil
		}
		if role != binlog.RoleTableMap && role != binlog.RoleRows {
			continue
		}
		s := found[len(found)-1]
		s.ends = append(s.ends, e.LogPos())
		if m, err := binlog.ParseTableMap(e, false); names != nil && err == nil && r.bug.damaged[m.Table.Name] {
			names[m.Table.Name] = true
			s.damaged = len(names)
		}
	}
	return found
}
