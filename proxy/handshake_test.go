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
		validity
	}{
		{"SELECT @master_binlog_checksum", "1105", always},
		{"SHOW VARIABLES LIKE 'SERVER_ID'", "[[server_id 7]]", untilSession},
		{"select  @@GLOBAL.SERVER_ID ;", "[[7]]", untilSession},
		{"SELECT @@GLOBAL.TIME_ZONE", "[[SYSTEM]]", untilSession},
		{"SELECT VERSION()", "[[5.1.45-log]]", untilSession},
		{"SET @master_binlog_checksum= @@global.binlog_checksum", "[]", always},
		{"SELECT @master_binlog_checksum", "[[NONE]]", always},
		{"SELECT @@GLOBAL.SERVER_UUID", "1193", untilSession},
		{"SELECT @@GLOBAL.GTID_MODE", "1193", untilSession},
		{"SELECT @@innodb_file_per_table", "1193", askPrimary},
		{"SELECT @@global.rpl_semi_sync_master_enabled", "1193", always},
		{"select @@GLOBAL.binlog_checksum as checksum", "1193", untilSession},
		{"SELECT binlog_gtid_pos('log.000001',4)", "1235", askPrimary},
		{"SELECT UNIX_TIMESTAMP() LIMIT 0", "[]", untilSession},
		{"SELECT binlog_gtid_pos('log.000001',4)", "1235", always},
		{"SHOW VARIABLES LIKE 'rpl_semi_sync_master_enabled'", "[]", always},
		{"SHOW VARIABLES WHERE Variable_name IN ('rpl_semi_sync_master_enabled', 'rpl_semi_sync_source_enabled')", "[]", always},
		{"SHOW VARIABLES WHERE Variable_name = 'log_bin' OR Variable_name LIKE 'wait\\_timeout'", "[[log_bin ON] [wait_timeout 600]]", untilSession},
		{"SHOW GLOBAL VARIABLES LIKE '%t_meout'", "[[interactive_timeout 900] [wait_timeout 600]]", askPrimary},
		{"SHOW VARIABLES WHERE Variable_name = 'log%'", "[]", askPrimary},
		{"SHOW VARIABLES WHERE Variable_name NOT IN ('log_bin')", "1235", askPrimary},
		{"SHOW VARIABLES WHERE Value = 'ON'", "1235", askPrimary},
		{"SHOW TABLES", "1235", askPrimary},
		{"SET @master_heartbeat_period = 500000000, @source_heartbeat_period = 500000000", "[]", always},
		{"SELECT @master_heartbeat_period, CONNECTION_ID()", "[[500000000 2147483647]]", always},
		{"SELECT CONNECTION_ID(), @@wait_timeout", "[[2147483647 600]]", untilSession},
		{"SELECT @@binlogmend_primary", "[[up]]", always},
		{"SET @master_heartbeat_period = 1, @other = 2", "1235", askPrimary},
		{"SET @master_heartbeat_period = 99999999999999999999", "1235", askPrimary},
		{"SET @master_heartbeat_period = -1", "1235", askPrimary},
		{"SET @slave_uuid = sleep(1)", "1235", askPrimary},
		{"SET NAMES koi8r", "[]", alsoForPrimary},
		{"SET NAMES 'utf8' COLLATE 'utf8_bin';", "[]", alsoForPrimary},
		{"SET NAMES utf8; DROP TABLE t", "1235", askPrimary},
		{"SET AUTOCOMMIT = 0", "[]", alsoForPrimary},
		{"SET @@SQL_QUOTE_SHOW_CREATE = 1/*!40101, @@SQL_MODE='NO_AUTO_VALUE_ON_ZERO,ANSI_QUOTES'*/", "[]", alsoForPrimary},
		{`SELECT "a name now"`, "1235", askPrimary},
		{"SET SESSION wait_timeout=10000", "[]", alsoForPrimary},
		{"SET wait_timeout='long'", "1235", askPrimary},
		{"SELECT @@wait_timeout, @@global.wait_timeout, @@autocommit", "[[10000 600 0]]", untilSession},
		{"SET GLOBAL autocommit = 0", "1235", askPrimary},
		{"SET skip_replication=1", "1193", always},
		{"SELECT 1 /*!50038 , 2*/", "[[1 2]]", untilSession},
		{"SELECT 1 /*!50500 , 2*/", "1235", askPrimary},
		{"SELECT 1 /*M! , 2*/", "1235", askPrimary},
		{"SELECT 1; SELECT 2", "1235", askPrimary},
		{"SELECT 1 FROM t", "1235", askPrimary},
		{"SELECT 1 FROM DUAL WHERE 0", "1235", askPrimary},
		{"SELECT 1 INTO OUTFILE 'f'", "1235", askPrimary},
		{"SELECT @slave_uuid := 1", "1235", askPrimary},
		{"SELECT *", "1235", askPrimary},
		{"SELECT 9223372036854775807 + 1", "1235", askPrimary},
		{"SELECT " + strings.Repeat("9", 100), "1235", askPrimary},
		{"", "1235", askPrimary},
	} {
		if got := h.answer(c.statement); got.worded() != c.want || got.validity != c.validity {
			t.Errorf("%q: got %s of validity %d, want %s of %d", c.statement, got.worded(), got.validity, c.want, c.validity)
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
