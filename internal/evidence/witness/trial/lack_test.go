package trial

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/evidence/witness/stored"
	"binlogmend/internal/mysql/binlog"
)

// rows is what the twins hold, sorted, such as ["a1" "a1" "b2"].
type rows []string

func (r rows) holds() holds { return holds(strings.Join(r, " ")) }

// change is one statement with one row. A value of 0 is no image.
type change struct{ from, to byte }

// apply reports whether the table has the row to be changed.
func (r rows) apply(table string, c change) (rows, bool) {
	r = slices.Clone(r)
	if c.from != 0 {
		found := slices.Index(r, fmt.Sprint(table, c.from))
		if found < 0 {
			return nil, false
		}
		r = slices.Delete(r, found, found+1)
	}
	if c.to != 0 {
		r = append(r, fmt.Sprint(table, c.to))
	}
	slices.Sort(r)
	return r, true
}

// randomPrimary keeps its state before each statement, and after the last.
type randomPrimary struct {
	*script
	dice    *rand.Rand
	states  []rows
	changes []change
}

func (p *randomPrimary) now() rows { return p.states[len(p.states)-1] }

func (p *randomPrimary) write(statements int) {
	for goal := len(p.changes) + statements; len(p.changes) < goal; {
		c := change{byte(p.dice.IntN(4)), byte(p.dice.IntN(4))}
		next, possible := p.now().apply([]string{"a", "b"}[p.dice.IntN(2)], c)
		switch {
		case !possible || c.from == c.to:
			continue
		case c.from == 0:
			p.log(binlog.Insert, c.to)
		case c.to == 0:
			p.log(binlog.Delete, c.from)
		default:
			p.log(binlog.Update, c.from, c.to)
		}
		p.states, p.changes = append(p.states, next), append(p.changes, c)
	}
}

// The first view lacks some of the last statements, or has more. A second, if there is one, is true.
func TestAViewThatMayLackTransactionsNeverSettlesWrongly(t *testing.T) {
	const seeds = 5000
	settled := 0
	for seed := range uint64(seeds) {
		dice := rand.New(rand.NewPCG(seed, 0))
		p := &randomPrimary{script: newScript(), dice: dice, states: []rows{{"a1", "a2", "b3"}}}
		p.write(1 + dice.IntN(2))
		visible := len(p.changes)
		p.write(dice.IntN(4))
		trial := p.unanswered()
		p.write(dice.IntN(2)) // while the rows are read
		view := p.states[visible+dice.IntN(len(p.changes)-visible+1)]
		view.holds().answer(trial.After())
		trial.Extend()
		trial.MayLack(at(visible))
		if dice.IntN(2) == 0 {
			p.write(dice.IntN(2))
			trial.Extend()
			p.now().holds().answer(trial.After())
		}
		p.states[0].holds().answer(trial.Before())

		if replica, whole := p.replay(t, trial); whole {
			settled++
			if !slices.Equal(replica, p.now()) {
				t.Fatalf("seed %d: the replica has %v, want %v, after %v", seed, replica, p.now(), p.changes)
			}
		}
	}
	if settled < seeds/4 {
		t.Errorf("only %d of %d histories were settled", settled, seeds)
	}
}

// replay gives a replica's rows, if all statements are settled.
func (p *randomPrimary) replay(t *testing.T, trial *Trial) (replica rows, whole bool) {
	result, err := trial.Decide(t.Context(), func() ([]stored.Parent, error) { return nil, nil })
	if err != nil {
		t.Fatal(err)
	}
	replica = p.states[0]
	for i, v := range result.Verdicts {
		if v.Obstacle != nil {
			return nil, false
		}
		replica, _ = replica.apply(v.Tables[result.reading(v.Open[0])[0].Table].Name, p.changes[i])
	}
	return replica, true
}
