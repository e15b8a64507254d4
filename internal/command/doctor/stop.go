package doctor

import (
	"cmp"
	"context"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
	"binlogmend/internal/stream/detour"
	"binlogmend/internal/terminal"
)

const afterLimit = "raise that limit in the proxy's config, restart the proxy (SIGHUP does not change it), and run START SLAVE."

// cures are for the stops that take no command with this replica's values.
var cures = map[stop.Reason]string{
	stop.EventLimit: afterLimit,
	stop.SpillLimit: afterLimit,
	stop.PacketLimit: "on the primary, raise max_allowed_packet with SET GLOBAL, and in my.cnf; an UPDATE logs its row twice. " +
		"Give this replica as much, and run START SLAVE. Nothing needs a restart.",
	stop.NoSpillDir: "make the proxy's spill_dir a folder that it can write, and run START SLAVE.",
	stop.OtherHistory: "do NOT run CHANGE MASTER or RESET SLAVE yet, for both delete the relay logs. The primary's binlog was reset, restored or cut, " +
		"so this replica may hold transactions that the primary lacks. The proxy has set its copy aside under data_dir. " +
		"Compare the tables; if they are equal, CHANGE MASTER TO a position of the new binlog, and otherwise clone the replica anew.",
	stop.CorruptLog: "see with SHOW BINLOG EVENTS on the primary whether an event starts at that position. If none does, CHANGE MASTER TO the right one. " +
		"If the file is damaged, 'binlogmend scan' says where; put a sound copy in its place, or clone the replica anew.",
	stop.Past4GiB: "no server can resume there. Let the replica apply its relay logs, apply the rest of that file with 'binlogmend fix' and mysqlbinlog, " +
		"and CHANGE MASTER TO the start of the next file.",
	stop.Checksum: "this replica cannot read event checksums. Upgrade it, or turn off binlog_checksum on the primary and clone the replica anew.",
}

// proxyStop cures only twins. Every other cure is the operator's decision.
func (ex *examination) proxyStop(ctx context.Context, m message) (Outcome, error) {
	ex.say("Cause: the proxy stopped this replica: %s", m.text)
	if m.cut {
		ex.say("The replica cut that message short. The proxy's log has all of it.")
	}
	switch {
	case ex.maySettleAt(m):
		return ex.cureTwins(ctx, m)
	case m.reason.Judged():
		ex.adviseOnDoubt(m, "run START SLAVE")
	case m.reason == stop.LostPosition && m.at == ex.status.executed:
		ex.say("That is its executed position already, so CHANGE MASTER to it would not help: it lies inside a transaction or an event. " +
			"Find the start of the first transaction that the replica has not applied, and go on from there.")
	case m.reason == stop.LostPosition, m.reason == stop.GTID:
		ex.adviseExecutedPosition()
	default:
		ex.say("Cure: %s", cmp.Or(cures[m.reason], "do what the message says, and run START SLAVE. The proxy's log gives the next step too."))
	}
	return ex.notRepaired(), nil
}

// adviseOnDoubt is for a transaction that the proxy cannot mend with certainty.
func (ex *examination) adviseOnDoubt(m message, then string) {
	const unsent = "Cure: the proxy cannot mend that statement with certainty, and has sent none of its transaction. "
	if m.reason == stop.Twins && !ex.settled {
		ex.say(unsent+"This replica's tables and the primary's can settle it, if the proxy's config has a data_dir. "+
			"Run doctor again with --repair and --config, on the proxy's machine. Or run this there, and then %s:", then)
		ex.commands(ex.ownCommand("settle") + " --replica " + terminal.ShellWord(ex.Replica.User+"@"+ex.Replica.Address))
		ex.say("If that leaves it open, see its rows, and the rules that would settle it:")
	} else {
		ex.say(unsent + "See its rows, and the rules that would settle it:")
	}
	ex.commands(ex.explain(m.at))
	ex.say("Add the right rule to the proxy's config, send the proxy SIGHUP, and %s.", then)
}

// explain is the command that shows a statement, and the rule that would settle it.
func (ex *examination) explain(at binlog.Position) string {
	if at.File == "" {
		return ex.ownCommand("explain") + " POSITION"
	}
	return ex.ownCommand("explain") + " " + terminal.ShellWord(at.String())
}

func (ex *examination) ownCommand(name string) string {
	return "binlogmend " + name + " --config " + terminal.ShellWord(cmp.Or(ex.ConfigPath, "FILE"))
}

func (ex *examination) adviseExecutedPosition() {
	at := ex.status.executed
	if _, inDetour := detour.Parse(at.File); inDetour || at.File == "" {
		ex.say("The replica's executed position is none of the primary's. Find the true one, and CHANGE MASTER TO its file and offset.")
		return
	}
	if !ex.status.sql.running && ex.status.read != at {
		ex.say("Cure: first let the replica apply its relay logs. CHANGE MASTER deletes them, and the primary may no longer have their events. " +
			"Run this, and doctor again when the executed position has come to rest:")
		ex.statements(ex.startSQLThread())
		return
	}
	ex.say("Cure: go on from the executed position, once that has come to rest: CHANGE MASTER deletes the relay logs that are not yet applied.")
	ex.commands("STOP SLAVE;")
	if ex.status.sql.running {
		ex.commands("SHOW SLAVE STATUS\\G  -- if Relay_Master_Log_File or Exec_Master_Log_Pos has moved on, use the new values below")
	}
	ex.statements("CHANGE MASTER TO "+ex.coordinates(at), ex.startSlave())
}
