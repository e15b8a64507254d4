package check

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"binlogmend/internal/evidence/witness"
	"binlogmend/internal/evidence/witness/ask"
	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/setup"
)

// witness tests that the config's witness, and the primary, would answer what settling asks.
func (c checker) witness(ctx context.Context) {
	if c.config.Witness == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	s := setup.Open(c.config)
	defer s.Close()
	w, release := s.Witnesses(setup.WitnessTarget(c.config.Witness), nil)
	defer release()

	if err := w.Replica.Open(ctx); err != nil {
		c.say(Failed, "witness", err.Error(), "check witness.address, witness.user and witness.password")
		return
	}
	if grant := w.Replica.Lacks("SELECT"); grant != "" {
		c.say(Failed, "witness", "it lacks SELECT on *.*, to read the twins and to see every foreign key", "run on the witness: "+grant+";")
	}
	status := c.witnessStatus(ctx, w)
	if w.Primary.Open(ctx) != nil {
		return // the tests of the primary say why
	}
	if grant := w.Primary.Lacks("SELECT", "REPLICATION CLIENT"); grant != "" && !c.primaryShowsEnd(ctx, w) {
		c.say(Failed, "witness", "the primary's account cannot read the twins at a known position", "run on the primary: "+grant+";")
	}
	if grant := w.Primary.Lacks("LOCK TABLES"); grant != "" {
		c.say(Warning, "witness", "without LOCK TABLES on the primary, MyISAM twins are settled only in a pause of their writers", "run on the primary: "+grant+";")
	}
	if status != nil {
		c.witnessPlace(ctx, w, status)
	}
}

// primaryShowsEnd is for the servers that know REPLICATION CLIENT by another name.
func (c checker) primaryShowsEnd(ctx context.Context, w *witness.Witnesses) bool {
	_, err := w.Primary.End(ctx)
	return err == nil && w.Primary.Lacks("SELECT") == ""
}

func (c checker) witnessStatus(ctx context.Context, w *witness.Witnesses) *ask.Status {
	status, err := w.Replica.Status(ctx)
	obstacle, _ := errors.AsType[*history.Obstacle](err)
	switch {
	case obstacle != nil && obstacle.Cause == history.Stranger: // it may be about to be set up
		c.say(Warning, "witness", err.Error(), "make it a replica of this proxy")
	case err != nil:
		finding, fix, _ := strings.Cut(err.Error(), "; ")
		c.say(Failed, "witness", finding, fix)
	}
	return status
}

func (c checker) witnessPlace(ctx context.Context, w *witness.Witnesses, status *ask.Status) {
	end, err := w.Primary.End(ctx)
	if err != nil {
		return
	}
	if err := w.Kinship(status, end); err != nil {
		c.say(Failed, "witness", err.Error(), "name a replica of this proxy in witness.address")
		return
	}
	if filters := status.Filters(); len(filters) > 0 {
		c.say(Warning, "witness", "it has "+strings.Join(filters, ", ")+", and cannot settle twins that it leaves out", "use a replica with no filters")
	}
	if !status.Applying {
		c.say(Warning, "witness", "its SQL thread is stopped, and twins get harder to settle as it falls behind", "cure any error in its SHOW SLAVE STATUS, and run START SLAVE")
	}
	c.say(Passed, "witness", fmt.Sprintf("%s is a replica of this primary, at %s", w.Name, status.Executed), "")
}
