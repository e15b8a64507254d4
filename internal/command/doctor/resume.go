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
func (v *visit) changeMaster(ctx context.Context, address string, from binlog.Position) []string {
	host, port, _ := net.SplitHostPort(address) // the caller has checked it
	sql := fmt.Sprintf("CHANGE MASTER TO MASTER_HOST=%s, MASTER_PORT=%s, %s", sqltext.Literal(host), port, v.coordinates(from))
	if seconds, err := strconv.ParseFloat(v.heartbeatPeriod(ctx), 64); err == nil {
		sql += ", MASTER_HEARTBEAT_PERIOD=" + strconv.FormatFloat(seconds, 'f', -1, 64)
	}
	if v.replica.variables["relay_log_purge"] == "OFF" {
		return []string{sql, "SET GLOBAL relay_log_purge = 0"}
	}
	return []string{sql}
}

// printRepair shows the statements that point the replica at the proxy, with more options for CHANGE MASTER.
func (v *visit) printRepair(ctx context.Context, from binlog.Position, options string) {
	change := v.changeMaster(ctx, v.Proxy, from)
	change[0] += options
	v.statements(append(append([]string{"STOP SLAVE"}, change...), v.startSlave())...)
}

// heartbeatPeriod asks wherever some version shows it. MySQL 5.1 has none.
func (v *visit) heartbeatPeriod(ctx context.Context) string {
	period, _ := v.replica.value(ctx, "SELECT HEARTBEAT_INTERVAL FROM performance_schema.replication_connection_configuration")
	counts, _ := v.replica.pairs(ctx, "SHOW GLOBAL STATUS LIKE 'Slave_heartbeat_period'")
	stored, _ := v.masterInfo(ctx)
	return cmp.Or(period, counts["slave_heartbeat_period"], stored.heartbeat)
}

// coordinates are the options of CHANGE MASTER that name a position, for the proxy serves no GTIDs.
func (v *visit) coordinates(at binlog.Position) string {
	options := fmt.Sprintf("MASTER_LOG_FILE=%s, MASTER_LOG_POS=%d", sqltext.Literal(at.File), at.Offset)
	if gtid := v.status.get("Using_Gtid"); gtid != "" && gtid != "No" {
		options += ", MASTER_USE_GTID=no"
	} else if v.status.get("Auto_Position") == "1" {
		options += ", MASTER_AUTO_POSITION=0"
	}
	return options
}

// startSlave keeps an UNTIL, which a plain START SLAVE would drop.
func (v *visit) startSlave() string {
	if s := v.status; s.get("Until_Condition") == "Master" {
		return fmt.Sprintf("START SLAVE UNTIL MASTER_LOG_FILE=%s, MASTER_LOG_POS=%d", sqltext.Literal(s.get("Until_Log_File")), number(s.get("Until_Log_Pos")))
	}
	return "START SLAVE"
}

func (v *visit) startSQLThread() string {
	return strings.Replace(v.startSlave(), "SLAVE", "SLAVE SQL_THREAD", 1)
}

// checkStart looks for what would make starting the replica do more, or less, than it should.
func (v *visit) checkStart() *obstacle {
	if n := v.status.skips; n > 0 {
		return &obstacle{text: fmt.Sprintf("sql_slave_skip_counter is %d, so START SLAVE would skip events. Run SET GLOBAL sql_slave_skip_counter = 0.", n)}
	}
	if until := v.status.get("Until_Condition"); until != "None" && until != "Master" {
		return &obstacle{text: fmt.Sprintf("The replica was started with an UNTIL (%s) that cannot be kept. Start it with UNTIL MASTER_LOG_FILE, or with none.", until)}
	}
	return nil
}

// run shows each statement, and runs it.
func (v *visit) run(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		v.statements(sql)
		if _, err := v.replica.Query(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

// hold stops the replica, and makes sure that it stands where it was examined.
func (v *visit) hold(ctx context.Context) error {
	if err := v.run(ctx, "STOP SLAVE"); err != nil {
		return err
	}
	now, err := v.replica.status(ctx)
	if err == nil && (now.executed != v.status.executed || now.sql != v.status.sql || now.master() != v.status.master() || now.skips > 0) {
		return errors.New("someone else has started or changed the replica meanwhile; it is stopped now, so run doctor again")
	}
	return err
}

// repoint is the cure for the bug.
func (v *visit) repoint(ctx context.Context, tx *transaction) (Outcome, error) {
	back := v.changeMaster(ctx, v.status.master(), v.status.executed)
	v.say("Repairing:")
	if err := v.hold(ctx); err != nil {
		return Refused, err
	}
	if err := v.recheckBacklog(ctx); err != nil {
		return Refused, err
	}
	if err := v.run(ctx, append(v.changeMaster(ctx, v.Proxy, v.status.executed), v.startSlave())...); err != nil {
		return NotCured, err
	}
	now, err := v.await(ctx, binlog.Position{File: tx.start.File, Offset: tx.end})
	if err == nil {
		return v.cured(now, "The replica has passed the damaged statement, and follows the proxy."), nil
	}
	v.say("Not cured: %v.", err)
	if now.executed == v.status.executed && !now.io.running {
		v.say("The replica must reach the proxy as %s, and log in there. Nothing is lost, for the primary has the events. To point it back:", v.Proxy)
		v.statements(append([]string{"STOP SLAVE"}, back...)...)
	}
	return NotCured, nil
}

const pause = 20 * time.Millisecond // between two looks at the replica

// await waits until the replica has executed up to a position.
func (v *visit) await(ctx context.Context, goal binlog.Position) (status, error) {
	deadline := time.Now().Add(v.Wait)
	for ; ; time.Sleep(pause) {
		now, err := v.replica.status(ctx)
		if err != nil {
			return now, err
		}
		if now.executed.Compare(goal) >= 0 {
			return v.watch(ctx, now)
		}
		late := time.Now().After(deadline)
		gaveUp := now.idle() && !now.io.connecting // one that is connecting tries again
		switch {
		case !now.sql.running:
			return now, fmt.Errorf("the SQL thread has %s", now.sql)
		case now.io.failed() && (late || gaveUp):
			return now, fmt.Errorf("the IO thread is %s", now.io)
		case late:
			return now, fmt.Errorf("after %s the replica is still at %s, and still trying; watch SHOW SLAVE STATUS", v.Wait, now.executed)
		}
	}
}

// watch waits a little longer, so as not to call a replica cured that fails on its next event.
func (v *visit) watch(ctx context.Context, now status) (_ status, err error) {
	deadline := time.Now().Add(time.Second)
	for err == nil && now.sql.running && (!now.idle() || !now.io.running) && time.Now().Before(deadline) {
		time.Sleep(pause)
		now, err = v.replica.status(ctx)
	}
	return now, err
}

func (v *visit) cured(now status, what string) Outcome {
	v.say("Cured. %s It has executed up to %s.", what, now.executed)
	for _, t := range []thread{now.sql, now.io} {
		if t.failed() && !t.connecting {
			v.say("But a thread is now %s", t)
			v.say("Run doctor again for that.")
			return Unrelated
		}
	}
	return Running
}
