package differential

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"binlogmend/test/testbed"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first world; each next one takes the next")
	wanted    = flag.Int("statements", quickSet, "go on until so many statements with a collision have been checked")
	only      = flag.String("hazard", "", "leave out the worlds that lack this hazard")
)

const (
	quickSet = 2000
	rounds   = 25 // in each world
)

func onEachFlavor(t *testing.T, test func(t *testing.T, primary *testbed.Server)) {
	t.Parallel()
	for _, flavor := range []testbed.Flavor{testbed.MariaDB, testbed.Legacy} {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			test(t, testbed.Start(t, flavor, testbed.Options{Binlog: true}))
		})
	}
}

func TestRandomWorlds(t *testing.T) {
	if *only != "" && !slices.Contains(hazards, hazard(*only)) {
		t.Fatalf("-hazard is one of %q", hazards)
	}
	onEachFlavor(t, func(t *testing.T, primary *testbed.Server) {
		var all, plain tally
		byHazard := map[hazard]tally{}
		for seed := *firstSeed; all.total() < *wanted && !t.Failed(); seed++ {
			w := newWorld(seed)
			if *only != "" && !w.has(hazard(*only)) {
				continue
			}
			n := live(t, w, primary)
			all = all.plus(n)
			if len(w.hazards) == 0 {
				plain = plain.plus(n)
			}
			for _, h := range w.hazards {
				byHazard[h] = byHazard[h].plus(n)
			}
		}
		if t.Failed() {
			return
		}
		for _, h := range hazards {
			t.Logf("%s with %s", byHazard[h], h)
			if n := byHazard[h]; n.schema+n.stopped == 0 && *wanted >= quickSet && *only == "" {
				t.Errorf("the schema was asked about no statement with %s", h)
			}
		}
		t.Logf("%s with no hazard", plain)
		t.Logf("%s in all", all)
		if all.schema == 0 && *wanted > 1 {
			t.Error("the schema settled nothing")
		}
	})
}

// live runs one world from its creation to its end. The product now keeps up, and now lags behind DDL.
func live(t *testing.T, w *world, primary *testbed.Server) tally {
	c := connect(t, w, primary)
	defer c.close()
	c.script = []string{fmt.Sprintf("-- go test ./test/differential -run Random -seed %d -statements 1; its hazards are %q", w.seed, w.hazards)}
	c.mustRun("DROP DATABASE IF EXISTS "+database, "RESET MASTER")
	c.mustRun(w.create()...)
	r := newReplay(t, w, primary)
	defer r.close()
	for i := range rounds {
		c.mustRun("SET timestamp = " + w.timestamp(i))
		c.try(w.round())
		c.try(w.change())
		if w.chance(10) {
			r.catchUp()
		}
	}
	r.catchUp()
	return r.tally
}
