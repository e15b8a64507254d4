package doctor

import (
	"context"
	"fmt"
	"time"

	"binlogmend/internal/command/settle"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
	"binlogmend/internal/terminal/progress"
)

// maySettle reports whether the operator has asked for a repair, and there is a place for its decisions.
func (ex *examination) maySettle() bool {
	return ex.Repair && ex.Config != nil && ex.Config.DataDir != "" && !ex.settled
}

func (ex *examination) maySettleAt(m message) bool {
	return m.reason == stop.Twins && m.at.File != "" && ex.maySettle()
}

// settle does what the command of that name does, and reports whether the statement at a position is decided.
func (ex *examination) settle(ctx context.Context, at binlog.Position) (decided bool, err error) {
	ex.settled = true
	ex.say("Settling the twins by this replica's tables and the primary's:")
	bar := progress.New(ex.out)
	found, err := settle.Run(ctx, settle.Options{Config: ex.Config, Replica: ex.Replica, Progress: bar.Show})
	bar.Clear()
	if err != nil {
		return false, fmt.Errorf("settle: %w", err)
	}
	fmt.Fprintln(ex.out)
	found.WriteFindings(ex.out)
	return found.Passes(at), nil
}

// cureTwins is for a replica that the proxy has stopped at twins.
func (ex *examination) cureTwins(ctx context.Context, m message) (Outcome, error) {
	if o := ex.checkStart(); o != nil {
		ex.item("NO", "%s", o.text)
		return ex.notRepaired(), nil
	}
	if err := ex.awaitRest(ctx); err != nil {
		return Failed, err
	}
	decided, err := ex.settle(ctx, m.at)
	if err != nil {
		return Refused, err
	}
	if !decided {
		ex.adviseOnDoubt(m, "run START SLAVE")
		ex.say("The replica was not changed.")
		return Refused, nil
	}
	ex.say("Repairing:")
	if err := ex.run(ctx, ex.startSlave()); err != nil {
		return NotCured, err
	}
	now, err := ex.await(ctx, m.at)
	if err == nil {
		ex.say("While the primary logs these tables under id 0, new twins stop the replica again. " +
			"End that with the FLUSH lines that 'binlogmend status' prints, or name a witness in the config.")
		return ex.cured(now, "The replica has passed the twins."), nil
	}
	ex.say("Not cured: %v.", err)
	if again, stopped := now.io.stopped(); stopped && again.at == m.at {
		ex.say("The decisions are in %s, and the proxy at %s seems to have another data_dir. Copy them there with 'binlogmend decisions', and run START SLAVE.",
			ex.Config.DataDir, ex.status.master())
	}
	return NotCured, nil
}

// awaitRest gives the SQL thread time to apply what it has got, so that its tables hold still.
func (ex *examination) awaitRest(ctx context.Context) (err error) {
	now, deadline := ex.status, time.Now().Add(ex.Wait)
	for err == nil && now.sql.running && !now.idle() && time.Now().Before(deadline) {
		time.Sleep(pause)
		now, err = ex.replica.status(ctx)
	}
	return err
}
