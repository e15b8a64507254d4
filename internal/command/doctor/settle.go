package doctor

import (
	"context"
	"fmt"
	"time"

	"binlogmend/internal/command/settle"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/terminal/progress"
)

// maySettle reports whether the operator has asked for a repair, and there is a place for its decisions.
func (v *visit) maySettle() bool {
	return v.Repair && v.Config != nil && v.Config.DataDir != "" && !v.settled
}

// settle does what the command of that name does, and reports whether the statement at a position is decided.
func (v *visit) settle(ctx context.Context, at binlog.Position) (decided bool, err error) {
	v.settled = true
	v.say("Settling the twins by this replica's tables and the primary's:")
	bar := progress.New(v.out)
	found, err := settle.Run(ctx, settle.Options{Config: v.Config, Replica: v.Replica, Progress: bar.Show})
	bar.Clear()
	if err != nil {
		return false, fmt.Errorf("settle: %w", err)
	}
	fmt.Fprintln(v.out)
	found.WriteFindings(v.out)
	return found.Passes(at), nil
}

// cureTwins is for a replica that the proxy has stopped at twins.
func (v *visit) cureTwins(ctx context.Context, m message) (Outcome, error) {
	if o := v.checkStart(); o != nil {
		v.item("NO", "%s", o.text)
		return v.notRepaired(), nil
	}
	if err := v.awaitRest(ctx); err != nil {
		return Failed, err
	}
	decided, err := v.settle(ctx, m.at)
	if err != nil {
		return Refused, err
	}
	if !decided {
		v.adviseOnDoubt(m, "run START SLAVE")
		v.say("The replica was not changed.")
		return Refused, nil
	}
	v.say("Repairing:")
	if err := v.run(ctx, v.startSlave()); err != nil {
		return NotCured, err
	}
	now, err := v.await(ctx, m.at)
	if err == nil {
		v.say("While the primary logs these tables under id 0, new twins stop the replica again. " +
			"End that with the FLUSH lines that 'binlogmend status' prints, or name a witness in the config.")
		return v.cured(now, "The replica has passed the twins."), nil
	}
	v.say("Not cured: %v.", err)
	if again, stopped := now.io.stopped(); stopped && again.at == m.at {
		v.say("The decisions are in %s, and the proxy at %s seems to have another data_dir. Copy them there with 'binlogmend decisions', and run START SLAVE.",
			v.Config.DataDir, v.status.master())
	}
	return NotCured, nil
}

// awaitRest gives the SQL thread time to apply what it has got, so that its tables hold still.
func (v *visit) awaitRest(ctx context.Context) (err error) {
	now, deadline := v.status, time.Now().Add(v.Wait)
	for err == nil && now.sql.running && !now.idle() && time.Now().Before(deadline) {
		time.Sleep(pause)
		now, err = v.replica.status(ctx)
	}
	return err
}
