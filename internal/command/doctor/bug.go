package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// obstacle is a reason not to repair yet.
type obstacle struct {
	text   string
	advise func() // prints how to remove it; may be nil
	byHand func() // prints the repair that doctor cannot make itself; may be nil
	twins  bool   // settling may remove it
}

// bug deals with a replica that stands before a damaged transaction.
func (ex *examination) bug(ctx context.Context, tx *transaction) (Outcome, error) {
	// After error 1610, opening a table can crash the server.
	var partial []partialTable
	if !ex.sawCorruptEvent() {
		var err error
		partial, err = ex.partialTables(ctx, tx)
		if err != nil {
			return Failed, fmt.Errorf("look up the engines of the transaction's tables: %w", err)
		}
	}
	if why := ex.otherCause(tx, partial); why != "" {
		ex.unrelated("The statement at %s is damaged by that bug, but %s.", tx.damage.at, why)
		ex.adviseOnDrift(ctx, tx)
		return Unrelated, nil
	}
	if d := tx.damage; d.tables == nil {
		ex.say("Cause: bug #56226. The rows at %s have no Table_map (read from %s).", d.at, tx.source)
	} else {
		ex.say("Cause: bug #56226. The statement at %s logs %s under one table id, %d (read from %s).", d.at, list(d.tables), d.id, tx.source)
	}
	outcome, err := ex.cureBug(ctx, tx, partial)
	if tables := tx.damage.tables; tables != nil && err == nil {
		ex.say("Earlier statements on these tables may have been applied wrongly, with no error. Once the replica has caught up, compare them:")
		ex.printToolkit(tables)
	}
	return outcome, err
}

func (ex *examination) cureBug(ctx context.Context, tx *transaction, partial []partialTable) (Outcome, error) {
	obstacles, err := ex.checkRepair(ctx, tx, partial)
	if err != nil {
		return Failed, err
	}
	if len(obstacles) == 1 && obstacles[0].twins && ex.maySettle() {
		decided, err := ex.settle(ctx, tx.damage.at)
		if err != nil {
			return Refused, err
		}
		if decided {
			return ex.cureBug(ctx, tx, partial)
		}
	}
	for _, o := range obstacles {
		if o.advise != nil {
			o.advise()
		}
	}
	// Nothing else may stand in the way of a CHANGE MASTER that is printed. Of several, the last knows most.
	if n := len(obstacles); n > 0 && !slices.ContainsFunc(obstacles, func(o *obstacle) bool { return o.byHand == nil }) {
		obstacles[n-1].byHand()
	}
	switch {
	case len(obstacles) > 0:
		return ex.notRepaired(), nil
	case ex.Proxy == "":
		ex.say("Cure: start 'binlogmend serve' for this primary, and run doctor again with --repair --proxy HOST:PORT.")
		return ex.notRepaired(), nil
	case !ex.Repair:
		ex.say("Cure: run doctor again with --repair. It will run:")
		ex.printRepair(ctx, ex.status.executed, "")
		return ex.notRepaired(), nil
	}
	return ex.repoint(ctx, tx)
}

// otherCause says why the error is not the damage's doing, or gives "".
func (ex *examination) otherCause(tx *transaction, partial []partialTable) string {
	t := ex.status.sql
	if !t.failed() || ex.sawCorruptEvent() {
		return ""
	}
	end32, located := t.failedEvent()
	end := tx.start.Offset + uint64(end32-uint32(tx.start.Offset))
	switch {
	case !t.mayBeTheBug(), t.errno == mysql.ER_SLAVE_FATAL_ERROR && tx.damage.tables == nil: // which is for maps that clash
		return "the damage does not give this error"
	case tx.fromPrimary && (ex.status.master() == ex.Proxy || located && end > tx.damage.at.Offset && ex.stopsAtMaps(tx)):
		return "the replica got it mended, through a proxy"
	case !located, end > tx.misled:
		return ""
	}
	for _, p := range partial {
		if p.first < end { // a second attempt trips over the rows that the first one left
			return ""
		}
	}
	return "the event that failed is sound and comes before any damaged rows. Mend that first; doctor can then help with the rest"
}

// stopsAtMaps reports whether the replica is sure to apply no row of the damaged statement.
func (ex *examination) stopsAtMaps(tx *transaction) bool {
	return !ex.replica.hasBug() && !ex.status.filters() && tx.damage.tables != nil
}

// checkRepair prints each condition of a repair, and gives those that do not hold.
func (ex *examination) checkRepair(ctx context.Context, tx *transaction, partial []partialTable) ([]*obstacle, error) {
	var obstacles []*obstacle
	tick := func(o *obstacle, good string) {
		if o != nil {
			obstacles = append(obstacles, o)
			ex.item("NO", "%s", o.text)
		} else if good != "" {
			ex.item("ok", "%s", good)
		}
	}
	if ex.Proxy == "" {
		ex.item("?", "No --proxy was given, so none was asked for %s.", ex.status.executed)
	} else {
		ex.checkProxy(ctx, tx, tick)
	}
	tick(ex.checkRefusal(), "")
	restart, err := ex.checkRestart(ctx, tx, len(partial) > 0)
	if err != nil {
		return nil, err
	}
	tick(restart, "The replica needs no restart.")
	if ex.sawCorruptEvent() {
		ex.item("?", "The tables' engines are looked up after the restart.")
	} else {
		tick(ex.checkPartial(tx, partial))
	}
	tick(ex.checkStart(), "")
	return obstacles, nil
}

func (ex *examination) sawCorruptEvent() bool {
	t := ex.status.sql
	return (ex.replica.version() < 50500 || ex.replica.hasBug()) && (t.errno == mysql.ER_SLAVE_CORRUPT_EVENT || strings.Contains(t.message, "Error_code: 1610;"))
}

// checkRestart looks for any sign that an old server has overrun a buffer on the
// damaged rows. It keeps only its last error, and no record of a crash.
func (ex *examination) checkRestart(ctx context.Context, tx *transaction, keepsRows bool) (*obstacle, error) {
	why := "The replica saw error 1610"
	if !ex.sawCorruptEvent() {
		if !ex.replica.hasBug() {
			return nil, nil
		}
		counts, err := ex.replica.pairs(ctx, "SHOW GLOBAL STATUS")
		if err != nil {
			return nil, err
		}
		now, err := ex.replica.value(ctx, "SELECT UNIX_TIMESTAMP()")
		if err != nil {
			return nil, err
		}
		restarted := number(now)-number(counts["uptime"]) >= uint64(tx.last.Timestamp())
		switch failed, starts := ex.status.sql.failed(), number(counts["com_slave_start"]); {
		case failed && restarted && starts == 0:
			why = "The replica has been restarted, perhaps after a crash, and ran the damaged statement as it came up"
		case failed && keepsRows:
			why = "The replica ran the damaged statement, and this error may hide an earlier 1610"
		case !failed && starts > 0 && number(counts["com_change_master"]) > 0:
			why = "The replica has run since it started, and CHANGE MASTER has cleared any error 1610"
		default:
			return nil, nil
		}
	}
	return &obstacle{text: why + ", so its memory may be corrupt.", advise: func() {
		ex.say("Restart mysqld with --skip-slave-start, and run doctor again. A plain restart would replay the damaged statement.")
	}}, nil
}
