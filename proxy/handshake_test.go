package proxy

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
)

func oldPrimary() handshake {
	return handshake{
		login: clientLogin{id: 1<<31 - 1, likeAServer: true},
		facts: &primary.Facts{Variables: map[string]string{
			"server_id": "7", "version": "5.1.45-log", "time_zone": "SYSTEM", "log_bin": "ON", "wait_timeout": "600", "interactive_timeout": "900",
		}},
	}
}

// worded gives the number of a refusal, or the rows.
func (r reply) worded() string {
	if r.refusal != nil {
		return fmt.Sprint(r.refusal.Code)
	}
	return fmt.Sprint(r.table.Rows)
}

func TestHandshakeAnswers(t *testing.T) {
	h := oldPrimary()
	for _, c := range []struct {
		statement, want string
		standing
	}{
		{"SELECT @master_binlog_checksum", "1105", final},
		{"SHOW VARIABLES LIKE 'SERVER_ID'", "[[server_id 7]]", fresh},
		{"select  @@GLOBAL.SERVER_ID ;", "[[7]]", fresh},
		{"SELECT @@GLOBAL.TIME_ZONE", "[[SYSTEM]]", fresh},
		{"SELECT VERSION()", "[[5.1.45-log]]", fresh},
		{"SET @master_binlog_checksum= @@global.binlog_checksum", "[]", final},
		{"SELECT @master_binlog_checksum", "[[NONE]]", final},
		{"SELECT @@GLOBAL.SERVER_UUID", "1193", fresh},
		{"SELECT @@GLOBAL.GTID_MODE", "1193", fresh},
		{"SELECT @@innodb_file_per_table", "1193", unsure},
		{"SELECT @@global.rpl_semi_sync_master_enabled", "1193", final},
		{"select @@GLOBAL.binlog_checksum as checksum", "1193", fresh},
		{"SELECT binlog_gtid_pos('log.000001',4)", "1235", unsure},
		{"SELECT UNIX_TIMESTAMP() LIMIT 0", "[]", fresh},
		{"SELECT binlog_gtid_pos('log.000001',4)", "1235", final},
		{"SHOW VARIABLES LIKE 'rpl_semi_sync_master_enabled'", "[]", final},
		{"SHOW VARIABLES WHERE Variable_name IN ('rpl_semi_sync_master_enabled', 'rpl_semi_sync_source_enabled')", "[]", final},
		{"SHOW VARIABLES WHERE Variable_name = 'log_bin' OR Variable_name LIKE 'wait\\_timeout'", "[[log_bin ON] [wait_timeout 600]]", fresh},
		{"SHOW GLOBAL VARIABLES LIKE '%t_meout'", "[[interactive_timeout 900] [wait_timeout 600]]", unsure},
		{"SHOW VARIABLES WHERE Variable_name = 'log%'", "[]", unsure},
		{"SHOW VARIABLES WHERE Variable_name NOT IN ('log_bin')", "1235", unsure},
		{"SHOW VARIABLES WHERE Value = 'ON'", "1235", unsure},
		{"SHOW TABLES", "1235", unsure},
		{"SET @master_heartbeat_period = 500000000, @source_heartbeat_period = 500000000", "[]", final},
		{"SELECT @master_heartbeat_period, CONNECTION_ID()", "[[500000000 2147483647]]", final},
		{"SELECT CONNECTION_ID(), @@wait_timeout", "[[2147483647 600]]", fresh},
		{"SELECT @@binlogmend_primary", "[[up]]", final},
		{"SET @master_heartbeat_period = 1, @other = 2", "1235", unsure},
		{"SET @master_heartbeat_period = 99999999999999999999", "1235", unsure},
		{"SET @master_heartbeat_period = -1", "1235", unsure},
		{"SET @slave_uuid = sleep(1)", "1235", unsure},
		{"SET NAMES koi8r", "[]", setting},
		{"SET NAMES 'utf8' COLLATE 'utf8_bin';", "[]", setting},
		{"SET NAMES utf8; DROP TABLE t", "1235", unsure},
		{"SET AUTOCOMMIT = 0", "[]", setting},
		{"SET @@SQL_QUOTE_SHOW_CREATE = 1/*!40101, @@SQL_MODE='NO_AUTO_VALUE_ON_ZERO,ANSI_QUOTES'*/", "[]", setting},
		{`SELECT "a name now"`, "1235", unsure},
		{"SET SESSION wait_timeout=10000", "[]", setting},
		{"SET wait_timeout='long'", "1235", unsure},
		{"SELECT @@wait_timeout, @@global.wait_timeout, @@autocommit", "[[10000 600 0]]", fresh},
		{"SET GLOBAL autocommit = 0", "1235", unsure},
		{"SET skip_replication=1", "1193", final},
		{"SELECT 1 /*!50038 , 2*/", "[[1 2]]", fresh},
		{"SELECT 1 /*!50500 , 2*/", "1235", unsure},
		{"SELECT 1 /*M! , 2*/", "1235", unsure},
		{"SELECT 1; SELECT 2", "1235", unsure},
		{"SELECT 1 FROM t", "1235", unsure},
		{"SELECT 1 FROM DUAL WHERE 0", "1235", unsure},
		{"SELECT 1 INTO OUTFILE 'f'", "1235", unsure},
		{"SELECT @slave_uuid := 1", "1235", unsure},
		{"SELECT *", "1235", unsure},
		{"SELECT 9223372036854775807 + 1", "1235", unsure},
		{"SELECT " + strings.Repeat("9", 100), "1235", unsure},
		{"", "1235", unsure},
	} {
		if got := h.answer(c.statement); got.worded() != c.want || got.standing != c.standing {
			t.Errorf("%q: got %s of standing %d, want %s of %d", c.statement, got.worded(), got.standing, c.want, c.standing)
		}
	}
	if h.heartbeat != time.Second/2 {
		t.Errorf("the handshake ends as %+v", h)
	}
}

func TestColumnsAreNamedAsAServerNamesThem(t *testing.T) {
	for statement, want := range map[string]string{
		"SELECT VERSION() -- probe":    "VERSION()",
		"SELECT 1 # probe":             "1",
		"SELECT 1 /* probe */;":        "1",
		"SELECT /* a */ 1 + /* b */ 2": "1 + /* b */ 2",
		"SELECT 1 /*!50038 , 2*/":      "1|2",
		"SELECT null, '# text'":        "NULL|# text",
	} {
		h := oldPrimary()
		var names []string
		for _, column := range h.answer(statement).table.Columns {
			names = append(names, column.Name)
		}
		if got := strings.Join(names, "|"); got != want {
			t.Errorf("%q: got %q, want %q", statement, got, want)
		}
	}
}

func TestWhoIsTakenForAServer(t *testing.T) {
	const clock, id = "SELECT UNIX_TIMESTAMP()|", "SHOW VARIABLES LIKE 'SERVER_ID'|"
	for _, c := range []struct {
		name, asks                 string
		library, waits             bool // it is MySQL's own; its dump waits
		wantServer, wantBinlogTool bool
	}{
		{"5.1", clock + id, true, true, true, false},
		{"5.7", clock + "SELECT @@GLOBAL.SERVER_ID", true, true, true, false},
		{"doctor's probe", clock + id, false, false, true, false},
		{"that of the first release", clock, false, false, true, false},
		{"a server that was cut after its first question", id, true, true, true, false},
		{"a server that was cut after its last", "", true, true, true, false},
		{"a client that asks the time", clock, false, true, false, false},
		{"one that does so through MySQL's library, among other things", clock + "SELECT 1", true, true, false, false},
		{"one that asks both at once", "SELECT UNIX_TIMESTAMP(), @@server_id", true, true, false, false},
		{"one that asks for the id", id, false, true, false, false},
		{"one that opens with SELECT 1", "SELECT 1", true, true, false, false},
		{"one that looks at the checksum", "SHOW GLOBAL VARIABLES LIKE 'BINLOG_CHECKSUM'", true, true, false, false},
		{"mysqlbinlog --stop-never", "SELECT VERSION()", true, true, false, true},
		{"another library that asks for the version", "SELECT VERSION()", false, true, false, false},
	} {
		h := oldPrimary()
		h.login.likeAServer = c.library
		for statement := range strings.SplitSeq(c.asks, "|") {
			h.answer(statement)
		}
		request := wire.DumpRequest{}
		if c.waits {
			request.ServerID = 9
		}
		h.conclude(request)
		if h.server != c.wantServer || h.isMysqlbinlog() != c.wantBinlogTool {
			t.Errorf("%s: a server: %t; mysqlbinlog: %t", c.name, h.server, h.isMysqlbinlog())
		}
	}
}

func TestAnIdleConnectionStaysAsLongAsOnThePrimary(t *testing.T) {
	h := oldPrimary()
	batch := h.idleTime()
	h.login.interactive = true
	interactive := h.idleTime()
	clear(h.facts.Variables)
	if batch != 10*time.Minute || interactive != 15*time.Minute || h.idleTime() != 8*time.Hour {
		t.Errorf("a program gets %s, a person %s, and with no facts %s", batch, interactive, h.idleTime())
	}
}

func FuzzHandshake(f *testing.F) {
	f.Add("SET @master_heartbeat_period=5,@slave_uuid='x'")
	f.Add("SHOW VARIABLES LIKE 'server\\_id'")
	f.Add("SHOW VARIABLES WHERE (Variable_name IN ('a\\\\', 'é') OR Variable_name LIKE '%[')")
	f.Add("SELECT -1.5 a, (2*3), 'b', NULL, @c, @@log_bin /*!50038 , DATABASE()*/ LIMIT 1")
	f.Add("KILL QUERY 5;")
	f.Fuzz(func(t *testing.T, statement string) {
		parseKill(phrase(statement))
		h, before := oldPrimary(), oldPrimary()
		r := h.answer(statement)
		if r.refusal != nil && !reflect.DeepEqual(h, before) || h.heartbeat < 0 {
			t.Errorf("%q left the handshake as %+v", statement, h)
		}
		for _, row := range r.table.Rows {
			if len(row) != len(r.table.Columns) {
				t.Errorf("%q gives %+v", statement, r.table)
			}
		}
	})
}
