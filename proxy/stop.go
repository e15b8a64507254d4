package proxy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/stream"
	"binlogmend/internal/stream/detour"
	"binlogmend/rewrite"
)

var errGTID = errors.New("no GTID dumps: use file and position, with MASTER_AUTO_POSITION=0 (MySQL) or MASTER_USE_GTID=no (MariaDB)")

// stopReasons are counted from the start, so that Prometheus sees the first of each.
var stopReasons = []string{
	"twins", "no_reading", "unreadable", "no_map", "rule_misfit", "corrupt", "position", "limit", "checksum", "gtid", "primary",
}

// isStop reports whether an error would meet the replica again if it reconnected.
func isStop(err error) bool {
	_, refused := errors.AsType[*rewrite.Refusal](err)
	_, lost := errors.AsType[*detour.Lost](err)
	return refused || lost || stream.Lasting(err)
}

// review gives the refusal, if any, that a verdict means for this replica.
func (s *session) review(v *rewrite.Verdict) error {
	for _, rule := range v.Stray {
		s.log.Warn("a rule points at no event that it could apply to", "line", rule.Line, "at", rule.At.String())
	}
	applies := func(t rewrite.Table) bool { return !s.account.Ignores(t.Database, t.Name) }
	for _, refusal := range v.Refusals {
		if len(refusal.Tables) == 0 || slices.ContainsFunc(refusal.Tables, applies) {
			return refusal
		}
	}
	if len(v.Refusals) > 0 {
		s.log.Info("passed rows in doubt among tables that the account ignores", "at", v.Refusals[0].At.String())
	}
	return nil
}

// stopped logs and counts a stop, and gives the message for the replica.
func (s *session) stopped(err error) string {
	reason, message, next := "gtid", "binlogmend: "+err.Error(), "point the replica at a file and a position"
	if refusal, ok := errors.AsType[*rewrite.Refusal](err); ok {
		reason = refusal.Reason.String()
		next = fmt.Sprintf("run 'binlogmend explain --config FILE %s', add the rule that it prints, send SIGHUP, and START SLAVE", refusal.At)
	} else if _, ok := errors.AsType[*detour.Lost](err); ok {
		reason, next = "position", "STOP SLAVE, CHANGE MASTER TO the replica's executed position, and START SLAVE"
	} else if stop, ok := errors.AsType[*stream.Stop](err); ok {
		reason, next = stop.Label, "mend the cause, and START SLAVE"
	} else if own, ok := errors.AsType[*mysql.MyError](err); ok {
		reason, message, next = "primary", own.Message, "the error is the primary's own: compare the replica's position with SHOW BINARY LOGS"
	}
	s.log.Error("stopped a replica", "reason", reason, "error", message, "next", next)
	s.proxy.roster.stop(s.entry, reason, message)
	return message
}
