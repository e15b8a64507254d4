package proxy

import (
	"fmt"
	"testing"
	"time"

	"binlogmend/internal/primary"
)

func oldPrimary() handshake {
	return handshake{facts: &primary.Facts{Variables: map[string]string{"server_id": "7", "version": "5.1.45-log", "time_zone": "SYSTEM"}}}
}

func TestHandshakeAnswers(t *testing.T) {
	h := oldPrimary()
	for _, c := range []struct{ statement, want string }{
		{"SHOW VARIABLES LIKE 'SERVER_ID'", "[[server_id 7]]"},
		{"select  @@GLOBAL.SERVER_ID ;", "[[7]]"},
		{"SELECT @@GLOBAL.TIME_ZONE", "[[SYSTEM]]"},
		{"SELECT VERSION()", "[[5.1.45-log]]"},
		{"SELECT @master_binlog_checksum", "1105"},
		{"SET @master_binlog_checksum= @@global.binlog_checksum", "[]"},
		{"SELECT @master_binlog_checksum", "[[NONE]]"},
		{"SELECT @@GLOBAL.SERVER_UUID", "1193"},
		{"SELECT @@GLOBAL.GTID_MODE", "1193"},
		{"SHOW VARIABLES LIKE 'rpl_semi_sync_master_enabled'", "[]"},
		{"SET @master_heartbeat_period = 500000000, @source_heartbeat_period = 500000000", "[]"},
		{"SET @master_heartbeat_period = 1, @other = 2", "1235"},
		{"SET @master_heartbeat_period = 99999999999999999999", "1235"},
		{"SET @slave_uuid = sleep(1)", "1235"},
		{"KILL 5", "1235"},
		{"", "1235"},
	} {
		result, refusal := h.answer(c.statement)
		got := fmt.Sprint(result.Rows)
		if refusal != nil {
			got = fmt.Sprint(refusal.Code)
		}
		if got != c.want {
			t.Errorf("%q: got %s, want %s", c.statement, got, c.want)
		}
	}
	if h.heartbeat != time.Second/2 || h.server {
		t.Errorf("the handshake ends as %+v", h)
	}
	if _, refusal := h.answer("SELECT UNIX_TIMESTAMP()"); refusal != nil || !h.server {
		t.Errorf("a server was not known by its question: %v", refusal)
	}
}

func FuzzHandshake(f *testing.F) {
	f.Add("SET @master_heartbeat_period=5,@slave_uuid='x'")
	f.Add("SHOW VARIABLES LIKE 'server\\_id'")
	f.Fuzz(func(t *testing.T, statement string) {
		h := oldPrimary()
		before := h
		if _, refusal := h.answer(statement); refusal != nil && h != before || h.heartbeat < 0 {
			t.Errorf("%q left the handshake as %+v", statement, h)
		}
	})
}
