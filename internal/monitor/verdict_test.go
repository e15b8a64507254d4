package monitor

import (
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
)

func twoLiveReplicas() Status {
	return Status{
		Config:  "/etc/my proxy.yaml",
		Primary: Primary{Address: "db1:3306", Reachable: true},
		Replicas: []Replica{
			{ServerID: 2, Address: "10.0.0.2:4001", State: Live},
			{ServerID: 3, Address: "[::1]:4002", State: Live},
		},
	}
}

// stopReplica stops one as the proxy does, at the event mysql-bin.000042:1183.
func stopReplica(s *Status, index int, reason stop.Reason) {
	cause := &stop.Error{
		Reason: reason, At: binlog.Position{File: "mysql-bin.000042", Offset: 1183}, Transaction: binlog.Position{File: "mysql-bin.000042", Offset: 1086},
		Tables: []binlog.TableName{{Database: "shop", Name: "audit"}, {Database: "shop", Name: "outbox"}},
	}
	r := &s.Replicas[index]
	r.State, r.Position, r.LastError, r.StopCode, r.Next = Stopped, cause.Transaction.String(), cause.Signed(), reason.Code(), cause.Next()
	s.Stops = append(s.Stops, Stop{
		Time: r.Since, Count: 1, ServerID: r.ServerID, Code: r.StopCode, Reason: reason.String(), Position: cause.At.String(),
		Tables: []string{"shop.audit", "shop.outbox"}, Message: cause.Message(),
	})
}

func TestVerdicts(t *testing.T) {
	const (
		config = " --config '/etc/my proxy.yaml'"
		check  = "binlogmend check" + config
		doctor = "binlogmend doctor --replica root@10.0.0.2:3306"
		twins  = " at mysql-bin.000042:1183, where rows fit more than one of shop.audit, shop.outbox."
	)
	for _, c := range []struct {
		change            func(*Status)
		level             Level
		sentence, command string
	}{
		{func(*Status) {}, Well, "All is well: the primary answers, and 2 replicas are being served.", ""},
		{func(s *Status) { s.Replicas[0].Client, s.Replicas[0].LagSeconds = true, 900 }, Well, "and 1 replica is being served.", ""},
		{func(s *Status) { s.Replicas = []Replica{{Client: true, State: Live}} }, Well, "and 1 client is being served.", ""},
		{func(s *Status) { s.Replicas = []Replica{{Client: true, State: Live}, {Client: true, State: Connected}} }, Well, "and 1 client is being served.", ""},
		{func(s *Status) { s.Replicas = []Replica{{Client: true, State: Connected}} }, Warning, "No replica reads from this proxy.", check},
		{func(s *Status) { s.Replicas, s.Config = nil, "" }, Warning, "No replica reads from this proxy.", "binlogmend check --config FILE"},
		{func(s *Status) { s.Primary.Reachable = false }, Warning, "The primary db1:3306 has not answered yet.", check},
		{func(s *Status) { s.Primary.Reachable, s.Primary.Error = false, "refused" }, Failure, "db1:3306 does not answer, so replicas get nothing new.", check},
		{func(s *Status) { s.Primary, s.Archive = Primary{Error: "refused"}, &Archive{To: "f.1:9"} }, Failure, "only what the archive has, up to f.1:9.", check},
		{func(s *Status) { stopReplica(s, 0, stop.Twins) }, Failure, "Replica 2 on 10.0.0.2 is stopped" + twins, "binlogmend explain" + config + " mysql-bin.000042:1183"},
		{func(s *Status) {
			s.Decisions, s.Replicas[1].LagSeconds = map[string]uint64{}, 5
			stopReplica(s, 0, stop.Twins)
			stopReplica(s, 1, stop.Twins)
		}, Failure, "2 replicas are stopped, the first" + twins, "binlogmend settle" + config + " --replica 'root@[::1]:3306'"},
		{func(s *Status) { stopReplica(s, 0, stop.Twins); s.Stops[0].Tables = make([]string, 60) }, Failure, "more than one of 60 tables.", "binlogmend explain" + config + " mysql-bin.000042:1183"},
		{func(s *Status) { stopReplica(s, 0, stop.NoMap) }, Failure, "is stopped at mysql-bin.000042:1183.", "binlogmend explain" + config + " mysql-bin.000042:1183"},
		{func(s *Status) { stopReplica(s, 0, stop.LostPosition) }, Failure, "is stopped at mysql-bin.000042:1183.", doctor},
		{func(s *Status) { s.Replicas[0].Waiting = "schema" }, Warning, "Replica 2 on 10.0.0.2 is waiting for evidence from the primary's schema.", check},
		{func(s *Status) { s.Replicas[0].Waiting = "replica" }, Warning, "is taking no data.", doctor},
		{func(s *Status) { s.Replicas[0].Waiting = "other" }, Warning, "is being sent nothing.", check},
		{func(s *Status) { s.Replicas[0].Waiting = "dumps" }, Warning, "limits.dumps.", ""},
		{func(s *Status) { s.Archive = &Archive{Error: "no space"} }, Warning, "The archive has a fault.", check},
		{func(s *Status) { s.Witness = &Witness{Address: "db2:3306", LastError: "denied"} }, Warning, "The witness db2:3306 could not settle the last twins.", check},
		{func(s *Status) { s.Witness = &Witness{Address: "db2:3306", Paused: true} }, Warning, "The SQL thread of the witness db2:3306 is stopped.", ""},
		{func(s *Status) { s.Replicas[0].State, s.Replicas[0].LagSeconds = Gone, 900 }, Warning, "Replica 2 on 10.0.0.2 is gone from this proxy.", doctor},
		{func(s *Status) { s.Replicas[0].LagSeconds = 60 }, Warning, "is more than a minute behind.", ""},
	} {
		s := twoLiveReplicas()
		c.change(&s)
		if got := s.Verdict(); got.Level != c.level || !strings.HasSuffix(got.Sentence, c.sentence) || got.Command != c.command || len(s.Findings()) != 1 {
			t.Errorf("got  %+v\nwant only %s: %s %s", s.Findings(), c.level, c.sentence, c.command)
		}
	}
}

func TestSettleIsNotAdvisedWhereTheWitnessHasFailed(t *testing.T) {
	s := twoLiveReplicas()
	s.Decisions, s.Witness = map[string]uint64{}, &Witness{Address: "db2:3306", LastError: "a cascading foreign key"}
	stopReplica(&s, 0, stop.Twins)
	if got := s.Verdict(); !strings.HasPrefix(got.Command, "binlogmend explain ") || !strings.Contains(got.Advice, "The witness has tried") {
		t.Errorf("got %+v", got)
	}
}

func TestAnAbsentPrimaryComesFirstAndIsSaidOnce(t *testing.T) {
	s := twoLiveReplicas()
	s.Primary, s.Replicas[1].Waiting = Primary{Address: "db1:3306", Error: "refused"}, string(stop.ForPrimary)
	stopReplica(&s, 0, stop.NoReading)
	if got := s.Findings(); len(got) != 2 || got[0].Detail != "refused" || !strings.Contains(got[1].Sentence, "is stopped") {
		t.Errorf("got %+v", got)
	}
}
