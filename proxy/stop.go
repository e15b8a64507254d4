package proxy

import (
	"slices"

	"binlogmend/internal/stop"
	"binlogmend/rewrite"
)

var errGTID = &stop.Error{Reason: stop.GTID,
	Detail: "no GTID dumps: use file and position, with MASTER_AUTO_POSITION=0 (MySQL) or MASTER_USE_GTID=no (MariaDB)"}

// review gives the refusal, if any, that a verdict means for this replica.
func (s *session) review(v *rewrite.Verdict) error {
	for _, rule := range v.Stray {
		s.log.Warn("a rule points at no event that it could apply to", "line", rule.Line, "at", rule.At.String())
	}
	applies := func(t rewrite.Table) bool { return !s.account.Ignores(t.Database, t.Name) }
	for _, refusal := range v.Refusals {
		anyTable := len(refusal.Tables) == 0 || refusal.Reason == stop.NoReading // rows that fit no map may be any table's
		if anyTable || slices.ContainsFunc(refusal.Tables, applies) {
			return refusal
		}
	}
	if len(v.Refusals) > 0 {
		s.log.Info("passed rows in doubt among tables that the account ignores", "at", v.Refusals[0].At.String())
	}
	return nil
}

// stopped logs and counts a stop, and gives the message for the reader.
func (s *session) stopped(cause *stop.Error) string {
	if cause.Reason == stop.GTID { // it comes before the request that would have told who asks
		s.proxy.roster.identify(s.entry, 0, s.asked.clock, true)
	}
	log := s.log.With("reason", cause.Reason.String(), "code", cause.Reason.Code(), "error", cause.Message(), "next", cause.Next())
	if s.entry.progress().isReplica {
		log.Error("stopped a replica")
		s.proxy.roster.stop(s.entry, cause)
	} else {
		log.Info("a client that is no replica has met a stop")
	}
	return cause.Message()
}
