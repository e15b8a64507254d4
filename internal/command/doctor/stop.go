package doctor

import (
	"regexp"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream/detour"
)

// proxyMessage is a message of the proxy, of which a replica may show only the start.
type proxyMessage struct {
	kind stopKind
	at   binlog.Position // zero if that was cut off
	text string
}

type stopKind int

const (
	otherStop stopKind = iota // the text names its own cure
	refusal                   // a rule or evidence must settle a statement
	lost                      // the read position is of no use
	limit                     // one that the proxy reads only as it starts
	gtid                      // the replica asked by GTID
)

const stopMark = "binlogmend: "

var (
	stopPosition = regexp.MustCompile(`^stop at (.+?:\d+)(?: \(|: )`)
	limitText    = regexp.MustCompile(`^(?:an event of \d|the transaction is larger)|limits\.(?:event|spill)`)
	refusalText  = regexp.MustCompile(`^(?:the rows |rows with no |a rule does not|a corrupt event)`)
)

func parseStop(io thread) (proxyMessage, bool) {
	if !io.failed() || io.errno != mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return proxyMessage{}, false
	}
	return parseStopText(io.message)
}

func parseStopText(message string) (proxyMessage, bool) {
	before, text, found := strings.Cut(message, stopMark)
	if !found {
		return proxyMessage{}, false
	}
	if strings.HasSuffix(before, "'") {
		text = strings.TrimSuffix(text, "'")
	}
	s := proxyMessage{text: text}
	if strings.HasPrefix(text, "no GTID") {
		s.kind = gtid
	} else if m := stopPosition.FindStringSubmatch(text); m != nil {
		s.at, _ = binlog.ParsePosition(m[1]) // zero if it is none
		_, inDetour := detour.Parse(s.at.File)
		switch rest := text[len(m[0]):]; {
		case limitText.MatchString(rest):
			s.kind = limit
		case inDetour, strings.HasPrefix(rest, "restart from"):
			s.kind = lost
		case s.at.File != "" && (strings.HasSuffix(m[0], "(") || refusalText.MatchString(rest)):
			s.kind = refusal
		}
	}
	return s, true
}

// proxyStop changes nothing, even under Repair: each cure is the operator's decision.
func (v *visit) proxyStop(s proxyMessage) Outcome {
	const shownBy51 = 128
	v.say("Cause: the proxy stopped this replica: %s", s.text)
	if len(stopMark+s.text) == shownBy51 {
		v.say("The replica cut that message short. The proxy's log has all of it.")
	}
	switch {
	case s.kind == refusal:
		v.adviseExplain(s.at, "run START SLAVE")
	case s.kind == lost && s.at == v.status.executed:
		v.say("That is its executed position already, so CHANGE MASTER to it would not help: it lies inside a transaction or an event. " +
			"Find the start of the first transaction that the replica has not applied, and go on from there.")
	case s.kind == lost, s.kind == gtid:
		v.adviseExecutedPosition()
	case s.kind == limit:
		v.say("Cure: raise that limit in the proxy's config, restart the proxy (SIGHUP does not change it), and run START SLAVE.")
	default:
		v.say("Cure: do what the message says, and run START SLAVE. The proxy's log gives the next step too.")
	}
	return v.notRepaired()
}

func (v *visit) adviseExplain(at binlog.Position, then string) {
	v.say("Cure: the proxy cannot mend that statement with certainty, and has sent none of its transaction. See its rows, and the rules that would settle it:")
	v.commands(v.explain(at))
	v.say("Add the right rule to the proxy's config, send the proxy SIGHUP, and %s.", then)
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
		v.commands(strings.Replace(v.startSlave(), "SLAVE", "SLAVE SQL_THREAD", 1) + ";")
		return
	}
	v.say("Cure: go on from the executed position, once that has come to rest: CHANGE MASTER deletes the relay logs that are not yet applied.")
	v.commands("STOP SLAVE;")
	if v.status.sql.running {
		v.commands("SHOW SLAVE STATUS\\G  -- if Relay_Master_Log_File or Exec_Master_Log_Pos has moved on, use the new values below")
	}
	v.commands("CHANGE MASTER TO "+v.coordinates(at)+";", v.startSlave()+";")
}
