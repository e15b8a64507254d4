package monitor

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"binlogmend/internal/stop"
	"binlogmend/internal/terminal"
)

// farBehind is the lag from which a replica that is being served is worth a word.
const farBehind = time.Minute

// Level is how much a Finding matters.
type Level string

// The levels.
const (
	Well    Level = "well"
	Warning Level = "warning"
	Failure Level = "failure"
)

// Finding is a thing that is wrong, or that nothing is. Its texts may hold any name from a server or a client.
type Finding struct {
	Level    Level
	Sentence string
	Detail   string // the cause in full, if there is more to say
	Command  string // the next one, for a shell; empty if there is none
	Advice   string // what goes with the command, or stands in its place
}

// Verdict says in one sentence that all is well, or what is most wrong.
func (s Status) Verdict() Finding { return s.Findings()[0] }

// Findings lists what is wrong, the worst first, or else gives the one finding that all is well.
func (s Status) Findings() []Finding {
	found := slices.Concat(s.primaryAway(), s.stoppedReplicas(), s.waitingReplicas(), s.archiveTrouble(),
		s.witnessTrouble(), s.goneReplicas(), s.laggingReplicas(), s.noReplicas())
	if len(found) == 0 {
		return []Finding{s.allWell()}
	}
	return found
}

func (s Status) primaryAway() []Finding {
	if s.Primary.Reachable {
		return nil
	}
	if s.Primary.Error == "" {
		return []Finding{{Level: Warning, Sentence: "The primary " + s.Primary.Address + " has not answered yet.", Command: s.command("check")}}
	}
	outcome := "so replicas get nothing new"
	if s.Archive != nil && s.Archive.To != "" {
		outcome = "so replicas get only what the archive has, up to " + s.Archive.To
	}
	return []Finding{{
		Level: Failure, Sentence: "The primary " + s.Primary.Address + " does not answer, " + outcome + ".", Detail: s.Primary.Error,
		Command: s.command("check"), Advice: "That names the fix, if the primary needs one. Replicas go on by themselves when it is back.",
	}}
}

func (s Status) stoppedReplicas() []Finding {
	stopped := s.replicasThat(func(r Replica) bool { return r.State == Stopped })
	if len(stopped) == 0 {
		return nil
	}
	// A settling starts at a replica's position, so the one that is furthest behind covers the others.
	first, cause := stopped[0], s.stopOf(stopped[0])
	reason := stop.ByCode(first.StopCode)
	f := Finding{Level: Failure, Sentence: subject(stopped) + " stopped", Detail: cmp.Or(cause.Message, first.LastError)}
	if len(stopped) > 1 {
		f.Sentence += ", the first"
	}
	if cause.Position != "" {
		f.Sentence += " at " + cause.Position
	}
	if reason == stop.Twins && len(cause.Tables) > 0 {
		f.Sentence += ", where rows fit more than one of " + someTables(cause.Tables)
	}
	f.Sentence += "."

	explain := s.command("explain") + " " + terminal.ShellWord(cause.Position)
	switch {
	case reason == stop.Twins && s.Witness != nil && s.Witness.LastError != "":
		f.Command = explain
		f.Advice = "The witness has tried. Remove what kept it from settling, or add one of the rules that this offers. Then run START SLAVE on each stopped replica."
	case reason == stop.Twins && s.Decisions != nil:
		f.Command = s.command("settle") + " --replica " + likelyLogin(first)
		f.Advice = "Then run START SLAVE on each stopped replica. " + loginAdvice
	case reason.Judged():
		f.Command = explain
		f.Advice = "Do what it says, then run START SLAVE on each stopped replica."
		if reason == stop.Twins {
			f.Advice += " With data_dir in the config, binlogmend settle can decide this with no rule."
		}
	default:
		f.Command, f.Advice = doctorCommand(first), loginAdvice
		if first.Next != "" {
			f.Advice = "To go on: " + first.Next + ". " + loginAdvice
		}
	}
	return []Finding{f}
}

// stopOf gives a stopped replica's latest stop, whose position is the event's, where the replica's is before the transaction.
func (s Status) stopOf(r Replica) Stop {
	for _, past := range slices.Backward(s.Stops) {
		if past.ServerID == r.ServerID && past.Code == r.StopCode {
			return past
		}
	}
	return Stop{Position: r.Position}
}

var waitsFor = map[stop.Cause]string{
	stop.ForPrimary: "waiting for the primary",
	stop.ForDump:    "waiting for a turn among limits.dumps",
	stop.ForSchema:  "waiting for evidence from the primary's schema",
	stop.ForWitness: "waiting for the witness to settle twins",
	stop.ForDisk:    "waiting for the proxy's disk",
	stop.ForReplica: "taking no data",
}

func (s Status) waitingReplicas() (found []Finding) {
	for _, cause := range stop.Causes {
		waiting := s.replicasThat(func(r Replica) bool { return r.Waiting == string(cause) })
		if len(waiting) == 0 || cause == stop.ForPrimary && !s.Primary.Reachable {
			continue
		}
		f := Finding{
			Level: Warning, Sentence: subject(waiting) + " " + cmp.Or(waitsFor[cause], "being sent nothing") + ".",
			Detail: waiting[0].Cause, Command: s.command("check"),
		}
		switch cause {
		case stop.ForReplica:
			f.Command, f.Advice = doctorCommand(waiting[0]), loginAdvice
		case stop.ForDump:
			f.Command, f.Advice = "", "Wait, or raise limits.dumps if the primary can bear more readers."
		}
		found = append(found, f)
	}
	return found
}

func (s Status) archiveTrouble() []Finding {
	if s.Archive == nil || s.Archive.Error == "" || !s.Primary.Reachable {
		return nil
	}
	return []Finding{{Level: Warning, Sentence: "The archive has a fault.", Detail: s.Archive.Error, Command: s.command("check")}}
}

func (s Status) witnessTrouble() []Finding {
	switch w := s.Witness; {
	case w != nil && w.LastError != "":
		return []Finding{{
			Level: Warning, Sentence: "The witness " + w.Address + " could not settle the last twins.",
			Detail: w.LastError, Command: s.command("check"),
		}}
	case w != nil && w.Paused:
		return []Finding{{
			Level: Warning, Sentence: "The SQL thread of the witness " + w.Address + " is stopped.",
			Advice: "Cure any error in its SHOW SLAVE STATUS, and run START SLAVE. The further behind it stands, the likelier twins are to stop the replicas.",
		}}
	}
	return nil
}

func (s Status) goneReplicas() []Finding {
	gone := s.replicasThat(func(r Replica) bool { return r.State == Gone })
	if len(gone) == 0 {
		return nil
	}
	return []Finding{{
		Level: Warning, Sentence: subject(gone) + " gone from this proxy.", Detail: gone[0].LastError,
		Command: doctorCommand(gone[0]), Advice: "A replica that now reads from another proxy needs nothing. " + loginAdvice,
	}}
}

func (s Status) laggingReplicas() []Finding {
	lagging := s.replicasThat(func(r Replica) bool { return r.present() && r.Waiting == "" && r.LagSeconds >= farBehind.Seconds() })
	if len(lagging) == 0 {
		return nil
	}
	return []Finding{{
		Level: Warning, Sentence: subject(lagging) + " more than a minute behind.",
		Advice: "Events are being sent. If the lag does not fall, look at the network and the replica's disk.",
	}}
}

func (s Status) noReplicas() []Finding {
	if s.readers() > 0 {
		return nil
	}
	return []Finding{{
		Level: Warning, Sentence: "No replica reads from this proxy.", Command: s.command("check"),
		Advice: "To move a replica here: STOP SLAVE, CHANGE MASTER TO this proxy and its executed position, and START SLAVE.",
	}}
}

func (s Status) allWell() Finding {
	replicas := len(s.replicasThat(Replica.present))
	readers := count(replicas, "replica is", "replicas are")
	if replicas == 0 {
		readers = count(s.readers(), "client is", "clients are")
	}
	f := Finding{Level: Well, Sentence: "All is well: the primary answers, and " + readers + " being served."}
	if len(s.BadTables) > 0 {
		f.Advice = count(len(s.BadTables), "table has", "tables have") + " a bad id on the primary, which the proxy mends."
	}
	return f
}

// readers counts those that have asked for the binlog. A tool's connection for queries never does.
func (s Status) readers() (n int) {
	for _, r := range s.Replicas {
		if !r.Client || r.State != Connected || r.Position != "" {
			n++
		}
	}
	return n
}

// replicasThat leaves out clients that are not stopped or waiting, and puts the furthest behind first.
func (s Status) replicasThat(match func(Replica) bool) (found []Replica) {
	for _, r := range s.Replicas {
		if match(r) && (!r.Client || r.State == Stopped || r.Waiting != "") {
			found = append(found, r)
		}
	}
	slices.SortFunc(found, func(a, b Replica) int {
		return cmp.Or(cmp.Compare(b.LagSeconds, a.LagSeconds), cmp.Compare(a.ServerID, b.ServerID))
	})
	return found
}

func (r Replica) present() bool { return r.State != Stopped && r.State != Gone }

// name is such as "Replica 102". One that has not asked for the binlog has no id yet.
func (r Replica) name() string {
	kind := "Replica"
	if r.Client {
		kind = "Client"
	}
	if r.ServerID == 0 {
		return kind
	}
	return fmt.Sprint(kind, " ", r.ServerID)
}

func (r Replica) host() string {
	host, _, err := net.SplitHostPort(r.Address)
	if err != nil {
		return r.Address
	}
	return host
}

// subject starts a sentence about one replica or several.
func subject(replicas []Replica) string {
	if len(replicas) > 1 {
		return fmt.Sprint(len(replicas), " replicas are")
	}
	return replicas[0].name() + " on " + replicas[0].host() + " is"
}

// someTables keeps a sentence short.
func someTables(names []string) string {
	const mostNamed = 3
	if len(names) > mostNamed {
		return fmt.Sprint(len(names), " tables")
	}
	return strings.Join(names, ", ")
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}

func (s Status) command(name string) string {
	return "binlogmend " + name + " --config " + terminal.ShellWord(cmp.Or(s.Config, "FILE"))
}

// The proxy sees only where a replica connects from.
const loginAdvice = "Change --replica if that is not the replica's account, host and port."

func likelyLogin(r Replica) string {
	return terminal.ShellWord("root@" + net.JoinHostPort(r.host(), "3306"))
}

func doctorCommand(r Replica) string { return "binlogmend doctor --replica " + likelyLogin(r) }
