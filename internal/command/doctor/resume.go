package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
)

// changeMaster gives the statements that point the replica elsewhere. They
// repeat the settings that a server would otherwise reset along the way.
func (ex *examination) changeMaster(ctx context.Context, address string, from binlog.Position) []string {
	host, port, _ := net.SplitHostPort(address) // the caller has checked it
	sql := fmt.Sprintf("CHANGE MASTER TO MASTER_HOST=%s, MASTER_PORT=%s, %s", sqltext.Literal(host), port, ex.coordinates(from))
	if seconds, err := strconv.ParseFloat(ex.heartbeatPeriod(ctx), 64); err == nil {
		sql += ", MASTER_HEARTBEAT_PERIOD=" + strconv.FormatFloat(seconds, 'f', -1, 64)
	}
	if ex.replica.variables["relay_log_purge"] == "OFF" {
		return []string{sql, "SET GLOBAL relay_log_purge = 0"}
	}
	return []string{sql}
}

// printRepair shows the statements that point the replica at the proxy, with more options for CHANGE MASTER.
func (ex *examination) printRepair(ctx context.Context, from binlog.Position, options string) {
	change := ex.changeMaster(ctx, ex.Proxy, from)
	change[0] += options
	ex.statements(append(append([]string{"STOP SLAVE"}, change...), ex.startSlave())...)
}

// heartbeatPeriod asks wherever some version shows it. MySQL 5.1 has none.
func (ex *examination) heartbeatPeriod(ctx context.Context) string {
	period, _ := ex.replica.value(ctx, "SELECT HEARTBEAT_INTERVAL FROM performance_schema.replication_connection_configuration")
	counts, _ := ex.replica.pairs(ctx, "SHOW GLOBAL STATUS LIKE 'Slave_heartbeat_period'")
	stored, _ := ex.masterInfo(ctx)
	return cmp.Or(period, counts["slave_heartbeat_period"], stored.heartbeat)
}

// coordinates are the options of CHANGE MASTER that name a position, for the proxy serves no GTIDs.
func (ex *examination) coordinates(at binlog.Position) string {
	options := fmt.Sprintf("MASTER_LOG_FILE=%s, MASTER_LOG_POS=%d", sqltext.Literal(at.File), at.Offset)
	if gtid := ex.status.get("Using_Gtid"); gtid != "" && gtid != "No" {
		options += ", MASTER_USE_GTID=no"
	} else if ex.status.get("Auto_Position") == "1" {
		options += ", MASTER_AUTO_POSITION=0"
	}
	return options
}

// startSlave keeps an UNTIL, which a plain START SLAVE would drop.
func (ex *examination) startSlave() string {
	if s := ex.status; s.get("Until_Condition") == "Master" {
		return fmt.Sprintf("START SLAVE UNTIL MASTER_LOG_FILE=%s, MASTER_LOG_POS=%d", sqltext.Literal(s.get("Until_Log_File")), number(s.get("Until_Log_Pos")))
	}
	return "START SLAVE"
}

func (ex *examination) startSQLThread() string {
	return strings.Replace(ex.startSlave(), "SLAVE", "SLAVE SQL_THREAD", 1)
}

// checkStart looks for what would make starting the replica do more, or less, than it should.
func (ex *examination) checkStart() *obstacle {
	if n := ex.status.skips; n > 0 {
		return &obstacle{text: fmt.Sprintf("sql_slave_skip_counter is %d, so START SLAVE would skip events. Run SET GLOBAL sql_slave_skip_counter = 0.", n)}
	}
	if until := ex.status.get("Until_Condition"); until != "None" && until != "Master" {
		return &obstacle{text: fmt.Sprintf("The replica was started with an UNTIL (%s) that cannot be kept. Start it with UNTIL MASTER_LOG_FILE, or with none.", until)}
	}
	return nil
}

// run shows each statement, and runs it.
func (ex *examination) run(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		ex.statements(sql)
		if _, err := ex.replica.Query(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

// hold stops the replica, and makes sure that it stands where it was examined.
func (ex *examination) hold(ctx context.Context) error {
	if err := ex.run(ctx, "STOP SLAVE"); err != nil {
		return err
	}
	now, err := ex.replica.status(ctx)
	if err == nil && (now.executed != ex.status.executed || now.sql != ex.status.sql || now.master() != ex.status.master() || now.skips > 0) {
		return errors.New("someone else has started or changed the replica meanwhile; it is stopped now, so run doctor again")
	}
	return err
}

// repoint is the cure for the bug.
func (ex *examination) repoint(ctx context.Context, tx *transaction) (Outcome, error) {
	back := ex.changeMaster(ctx, ex.status.master(), ex.status.executed)
	ex.say("Repairing:")
	if err := ex.hold(ctx); err != nil {
		return Refused, err
	}
	if err := ex.recheckBacklog(ctx); err != nil {
		return Refused, err
	}
	if err := ex.run(ctx, append(ex.changeMaster(ctx, ex.Proxy, ex.status.executed), ex.startSlave())...); err != nil {
		return NotCured, err
	}
	now, err := ex.await(ctx, binlog.Position{File: tx.start.File, Offset: tx.end})
	if m, stopped := now.io.stopped(); err == nil && stopped && ex.maySettleAt(m) {
		ex.say("The replica has passed the damaged statement. The proxy has stopped it at twins, at %s.", m.at)
		ex.status = now
		return ex.cureTwins(ctx, m)
	}
	if err == nil {
		return ex.cured(now, "The replica has passed the damaged statement, and follows the proxy."), nil
	}
	ex.say("Not cured: %v.", err)
	if now.executed == ex.status.executed && !now.io.running {
		ex.say("The replica must reach the proxy as %s, and log in there. Nothing is lost, for the primary has the events. To point it back:", ex.Proxy)
		ex.statements(append([]string{"STOP SLAVE"}, back...)...)
	}
	return NotCured, nil
}

const pause = 20 * time.Millisecond // between two looks at the replica

// await waits until the replica has executed up to a position.
func (ex *examination) await(ctx context.Context, goal binlog.Position) (status, error) {
	deadline := time.Now().Add(ex.Wait)
	for ; ; time.Sleep(pause) {
		now, err := ex.replica.status(ctx)
		if err != nil {
			return now, err
		}
		if now.executed.Compare(goal) >= 0 {
			return ex.watch(ctx, now)
		}
		late := time.Now().After(deadline)
		gaveUp := now.idle() && !now.io.connecting // one that is connecting tries again
		switch {
		case !now.sql.running:
			return now, fmt.Errorf("the SQL thread has %s", now.sql)
		case now.io.failed() && (late || gaveUp):
			return now, fmt.Errorf("the IO thread is %s", now.io)
		case late:
			return now, fmt.Errorf("after %s the replica is still at %s, and still trying; watch SHOW SLAVE STATUS", ex.Wait, now.executed)
		}
	}
}

// watch waits a little longer, so as not to call a replica cured that fails on its next event.
// Where it could settle twins, it also gives the proxy time to come to them.
func (ex *examination) watch(ctx context.Context, now status) (_ status, err error) {
	deadline := time.Now().Add(time.Second)
	for err == nil && now.sql.running && (!now.idle() || !now.io.running || ex.maySettle()) && time.Now().Before(deadline) {
		time.Sleep(pause)
		now, err = ex.replica.status(ctx)
	}
	return now, err
}

func (ex *examination) cured(now status, what string) Outcome {
	ex.say("Cured. %s It has executed up to %s.", what, now.executed)
	for _, t := range []thread{now.sql, now.io} {
		if t.failed() && !t.connecting {
			ex.say("But a thread is now %s", t)
			ex.say("Run doctor again for that.")
			return Unrelated
		}
	}
	return Running
}
