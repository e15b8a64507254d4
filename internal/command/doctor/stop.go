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
func (v *visit) proxyStop(ctx context.Context, m message) (Outcome, error) {
	v.say("Cause: the proxy stopped this replica: %s", m.text)
	if m.cut {
		v.say("The replica cut that message short. The proxy's log has all of it.")
	}
	switch {
	case m.reason == stop.Twins && m.at.File != "" && v.maySettle():
		return v.cureTwins(ctx, m)
	case m.reason.Judged():
		v.adviseOnDoubt(m, "run START SLAVE")
	case m.reason == stop.LostPosition && m.at == v.status.executed:
		v.say("That is its executed position already, so CHANGE MASTER to it would not help: it lies inside a transaction or an event. " +
			"Find the start of the first transaction that the replica has not applied, and go on from there.")
	case m.reason == stop.LostPosition, m.reason == stop.GTID:
		v.adviseExecutedPosition()
	default:
		v.say("Cure: %s", cmp.Or(cures[m.reason], "do what the message says, and run START SLAVE. The proxy's log gives the next step too."))
	}
	return v.notRepaired(), nil
}

// adviseOnDoubt is for a transaction that the proxy cannot mend with certainty.
func (v *visit) adviseOnDoubt(m message, then string) {
	const unsent = "Cure: the proxy cannot mend that statement with certainty, and has sent none of its transaction. "
	if m.reason == stop.Twins && !v.settled {
		v.say(unsent+"This replica's tables and the primary's can settle it, if the proxy's config has a data_dir. "+
			"Run doctor again with --repair and --config, on the proxy's machine. Or run this there, and then %s:", then)
		v.commands(v.ownCommand("settle") + " --replica " + terminal.ShellWord(v.Replica.User+"@"+v.Replica.Address))
		v.say("If that leaves it open, see its rows, and the rules that would settle it:")
	} else {
		v.say(unsent + "See its rows, and the rules that would settle it:")
	}
	v.commands(v.explain(m.at))
	v.say("Add the right rule to the proxy's config, send the proxy SIGHUP, and %s.", then)
}

// explain is the command that shows a statement, and the rule that would settle it.
func (v *visit) explain(at binlog.Position) string {
	if at.File == "" {
		return v.ownCommand("explain") + " POSITION"
	}
	return v.ownCommand("explain") + " " + terminal.ShellWord(at.String())
}

func (v *visit) ownCommand(name string) string {
	return "binlogmend " + name + " --config " + terminal.ShellWord(cmp.Or(v.ConfigPath, "FILE"))
}

func (v *visit) adviseExecutedPosition() {
	at := v.status.executed
	if _, inDetour := detour.Parse(at.File); inDetour || at.File == "" {
		v.say("The replica's executed position is none of the primary's. Find the true one, and CHANGE MASTER TO its file and offset.")
		return
	}
	if !v.status.sql.running && v.status.read != at {
		v.say("Cure: first let the replica apply its relay logs. CHANGE MASTER deletes them, and the primary may no longer have their events. " +
			"Run this, and doctor again when the executed position has come to rest:")
		v.statements(v.startSQLThread())
		return
	}
	v.say("Cure: go on from the executed position, once that has come to rest: CHANGE MASTER deletes the relay logs that are not yet applied.")
	v.commands("STOP SLAVE;")
	if v.status.sql.running {
		v.commands("SHOW SLAVE STATUS\\G  -- if Relay_Master_Log_File or Exec_Master_Log_Pos has moved on, use the new values below")
	}
	v.statements("CHANGE MASTER TO "+v.coordinates(at), v.startSlave())
}
