package proof

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// Handing edges on as early as can be gives what one pass over all of them does.
func TestTheWindowChangesNothing(t *testing.T) {
	triggers := []string{
		fillsBoth, copiesToB, copiesBefore, "AFTER INSERT ON a: REPLACE b VALUES (NEW.id, NEW.v)",
		"AFTER INSERT ON s: BEGIN INSERT a VALUES (NEW.id, 1); UPDATE b SET v = 1; END", "AFTER DELETE ON a: DELETE FROM b",
	}
	steps := []string{"a+%d,1 b+%[1]d,1", "a+%d,1 b+%[1]d,1", "s+%d,1,1 a+%[1]d,1 b+1%[1]d,2", "s+%d,1,1 a+%[1]d,1 b=1,%[1]d>1,0", "a-%d,1 b-%[1]d,1", "b+%d,3"}
	defer func(window int) { minWindow = window }(minWindow)
	settled := 0
	for seed := range uint64(600) {
		dice := rand.New(rand.NewPCG(seed, 0))
		trigger, usual, onMyISAM := triggers[dice.IntN(len(triggers))], steps[dice.IntN(len(steps))], dice.IntN(4) == 0
		var rows []string
		for id := range 2 + dice.IntN(20) {
			step := usual
			if dice.IntN(25) == 0 {
				step = steps[dice.IntN(len(steps))]
			}
			rows = append(rows, fmt.Sprintf(step, id+1))
		}
		narrow := func(window int) (string, bool) {
			minWindow = window
			s, schema := twins(t, strings.Join(rows, " "))
			addTrigger(t, schema, trigger)
			if onMyISAM {
				myISAM(s, schema)
			}
			if err := Narrow(t.Context(), s, schema); err != nil {
				t.Fatal(err)
			}
			return fmt.Sprint(left(s), s.Notes), !s.Open()
		}
		want, isSettled := narrow(1 << 20)
		if got, _ := narrow(1); got != want {
			t.Fatalf("%s with %s\ngot  %s\nwant %s", trigger, rows, got, want)
		}
		if isSettled {
			settled++
		}
	}
	if settled < 100 {
		t.Errorf("only %d statements were settled", settled)
	}
}
