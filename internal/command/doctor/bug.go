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
func (v *visit) bug(ctx context.Context, tx *transaction) (Outcome, error) {
	// After error 1610, opening a table can crash the server.
	var partial []partialTable
	if !v.sawCorruptEvent() {
		var err error
		partial, err = v.partialTables(ctx, tx)
		if err != nil {
			return Failed, fmt.Errorf("look up the engines of the transaction's tables: %w", err)
		}
	}
	if why := v.otherCause(tx, partial); why != "" {
		v.unrelated("The statement at %s is damaged by that bug, but %s.", tx.damage.at, why)
		v.adviseOnDrift(ctx, tx)
		return Unrelated, nil
	}
	if d := tx.damage; d.tables == nil {
		v.say("Cause: bug #56226. The rows at %s have no Table_map (read from %s).", d.at, tx.source)
	} else {
		v.say("Cause: bug #56226. The statement at %s logs %s under one table id, %d (read from %s).", d.at, list(d.tables), d.id, tx.source)
	}
	outcome, err := v.cureBug(ctx, tx, partial)
	if tables := tx.damage.tables; tables != nil && err == nil {
		v.say("Earlier statements on these tables may have been applied wrongly, with no error. Once the replica has caught up, compare them:")
		v.printToolkit(tables)
	}
	return outcome, err
}

func (v *visit) cureBug(ctx context.Context, tx *transaction, partial []partialTable) (Outcome, error) {
	obstacles, err := v.checkRepair(ctx, tx, partial)
	if err != nil {
		return Failed, err
	}
	if len(obstacles) == 1 && obstacles[0].twins && v.maySettle() {
		decided, err := v.settle(ctx, tx.damage.at)
		if err != nil {
			return Refused, err
		}
		if decided {
			return v.cureBug(ctx, tx, partial)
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
		return v.notRepaired(), nil
	case v.Proxy == "":
		v.say("Cure: start 'binlogmend serve' for this primary, and run doctor again with --repair --proxy HOST:PORT.")
		return v.notRepaired(), nil
	case !v.Repair:
		v.say("Cure: run doctor again with --repair. It will run:")
		v.printRepair(ctx, v.status.executed, "")
		return v.notRepaired(), nil
	}
	return v.repoint(ctx, tx)
}

// otherCause says why the error is not the damage's doing, or gives "".
func (v *visit) otherCause(tx *transaction, partial []partialTable) string {
	t := v.status.sql
	if !t.failed() || v.sawCorruptEvent() {
		return ""
	}
	end32, located := t.failedEvent()
	end := tx.start.Offset + uint64(end32-uint32(tx.start.Offset))
	switch {
	case !t.mayBeTheBug(), t.errno == mysql.ER_SLAVE_FATAL_ERROR && tx.damage.tables == nil: // which is for maps that clash
		return "the damage does not give this error"
	case tx.fromPrimary && (v.status.master() == v.Proxy || located && end > tx.damage.at.Offset && v.stopsAtMaps(tx)):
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
func (v *visit) stopsAtMaps(tx *transaction) bool {
	return !v.replica.hasBug() && !v.status.filters() && tx.damage.tables != nil
}

// checkRepair prints each condition of a repair, and gives those that do not hold.
func (v *visit) checkRepair(ctx context.Context, tx *transaction, partial []partialTable) ([]*obstacle, error) {
	var obstacles []*obstacle
	tick := func(o *obstacle, good string) {
		if o != nil {
			obstacles = append(obstacles, o)
			v.item("NO", "%s", o.text)
		} else if good != "" {
			v.item("ok", "%s", good)
		}
	}
	if v.Proxy == "" {
		v.item("?", "No --proxy was given, so none was asked for %s.", v.status.executed)
	} else {
		v.checkProxy(ctx, tx, tick)
	}
	tick(v.checkRefusal(), "")
	restart, err := v.checkRestart(ctx, tx, len(partial) > 0)
	if err != nil {
		return nil, err
	}
	tick(restart, "The replica needs no restart.")
	if v.sawCorruptEvent() {
		v.item("?", "The tables' engines are looked up after the restart.")
	} else {
		tick(v.checkPartial(tx, partial))
	}
	tick(v.checkStart(), "")
	return obstacles, nil
}

func (v *visit) sawCorruptEvent() bool {
	t := v.status.sql
	return (v.replica.version() < 50500 || v.replica.hasBug()) && (t.errno == mysql.ER_SLAVE_CORRUPT_EVENT || strings.Contains(t.message, "Error_code: 1610;"))
}

// checkRestart looks for any sign that an old server has overrun a buffer on the
// damaged rows. It keeps only its last error, and no record of a crash.
func (v *visit) checkRestart(ctx context.Context, tx *transaction, keepsRows bool) (*obstacle, error) {
	why := "The replica saw error 1610"
	if !v.sawCorruptEvent() {
		if !v.replica.hasBug() {
			return nil, nil
		}
		counts, err := v.replica.pairs(ctx, "SHOW GLOBAL STATUS")
		if err != nil {
			return nil, err
		}
		now, err := v.replica.value(ctx, "SELECT UNIX_TIMESTAMP()")
		if err != nil {
			return nil, err
		}
		restarted := number(now)-number(counts["uptime"]) >= uint64(tx.last.Timestamp())
		switch failed, starts := v.status.sql.failed(), number(counts["com_slave_start"]); {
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
		v.say("Restart mysqld with --skip-slave-start, and run doctor again. A plain restart would replay the damaged statement.")
	}}, nil
}
