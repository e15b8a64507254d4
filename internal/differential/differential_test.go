package differential

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"binlogmend/internal/testbed"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first world; each next one takes the next")
	wanted    = flag.Int("statements", 1000, "go on until so many statements with a collision have been checked")
	only      = flag.String("hazard", "", "leave out the worlds that lack this hazard")
)

const rounds = 25 // in each world

func TestRepairEqualsOriginal(t *testing.T) {
	if *only != "" && !slices.Contains(hazards, hazard(*only)) {
		t.Fatalf("-hazard is one of %q", hazards)
	}
	for _, flavor := range []testbed.Flavor{testbed.MariaDB, testbed.Legacy} {
		t.Run(string(flavor), func(t *testing.T) {
			primary := testbed.Start(t, flavor, testbed.Options{Binlog: true})
			var all, plain tally
			byHazard := map[hazard]tally{}
			for seed := *firstSeed; all.total() < *wanted && !t.Failed(); seed++ {
				w := newWorld(seed)
				if *only != "" && !w.has(hazard(*only)) {
					continue
				}
				n := live(t, w, seed, primary)
				if all.add(n); len(w.hazards) == 0 {
					plain.add(n)
				}
				for _, h := range w.hazards {
					sum := byHazard[h]
					sum.add(n)
					byHazard[h] = sum
				}
			}
			for _, h := range hazards {
				t.Logf("%s with %s", byHazard[h], h)
				if n := byHazard[h]; n.schema+n.stopped == 0 && *wanted >= 1000 && *only == "" && !t.Failed() {
					t.Errorf("the schema was asked about no statement with %s", h)
				}
			}
			t.Logf("%s with no hazard", plain)
			t.Logf("%s in all", all)
			if all.schema == 0 {
				t.Error("the schema settled nothing")
			}
		})
	}
}

// live runs one world from its creation to its end. The product now keeps up, and now lags behind DDL.
func live(t *testing.T, w *world, seed uint64, primary *testbed.Server) tally {
	c := connect(t, w, primary)
	defer c.close(seed)
	c.mustRun("DROP DATABASE IF EXISTS "+database, "RESET MASTER")
	c.mustRun(w.create()...)
	r := newReplay(t, w, primary)
	defer r.close()
	for i := range rounds {
		c.mustRun(fmt.Sprint("SET timestamp = ", 1_300_000_000+i))
		c.try(w.round())
		c.try(w.change())
		if w.chance(10) {
			r.catchUp()
		}
	}
	r.catchUp()
	return r.tally
}
