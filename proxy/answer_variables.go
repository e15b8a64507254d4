package proxy

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/pingcap/tidb/pkg/parser/ast"

	"binlogmend/internal/mysql/wire"
)

var (
	// replicaVariables are the user variables with which a client sets up its dump.
	replicaVariables = []string{
		"master_binlog_checksum", "source_binlog_checksum", "master_heartbeat_period", "source_heartbeat_period",
		"slave_uuid", "replica_uuid", "mariadb_slave_capability",
		"slave_connect_state", "slave_gtid_strict_mode", "slave_gtid_ignore_duplicates", "slave_until_gtid",
	}
	// sessionSettings are those that drivers and tools make as they connect. They need no privilege.
	sessionSettings = []string{
		"autocommit", "sql_mode", "sql_quote_show_create", "character_set_results", "wait_timeout", "net_read_timeout", "net_write_timeout",
	}
	// newerVariables are asked of every primary, so one that is not among its facts does not exist there.
	newerVariables = []string{"server_uuid", "gtid_mode", "gtid_domain_id", "binlog_checksum", "binlog_row_image", "binlog_row_metadata"}

	numberVariables = []string{
		"server_id", "gtid_domain_id", "port", "wait_timeout", "interactive_timeout", "net_read_timeout", "net_write_timeout",
		"max_allowed_packet", "lower_case_table_names", "auto_increment_increment", "autocommit", "sql_quote_show_create",
	}
	// flagVariables are shown as ON or OFF, and selected as 1 or 0.
	flagVariables = map[string]bool{"log_bin": true, "read_only": true}
)

// variableValidity is that of an answer about one server variable. Semi-sync is hidden, since no dump here has it.
func (h *handshake) variableValidity(name string) validity {
	if strings.HasPrefix(name, "rpl_semi_sync_") || name == "port" {
		return always
	}
	if _, known := h.facts.Variables[name]; known || slices.Contains(newerVariables, name) {
		return untilSession
	}
	return askPrimary
}

// shown is a variable as a session on the primary would show it. The port is the proxy's: tools compare it with Master_Port.
func (h *handshake) shown(name string, global bool) (text string, exists bool) {
	if name == "port" {
		return h.login.port, true
	}
	if set, isSet := h.settings[name]; isSet && !global {
		return set.text, true
	}
	if name == "wait_timeout" && !global && h.login.interactive {
		name = "interactive_timeout"
	}
	text, exists = h.facts.Variables[name]
	return text, exists
}

// idleTime is how long the primary would keep a connection that says nothing.
func (h *handshake) idleTime() time.Duration {
	const serverDefault = 8 * time.Hour
	text, _ := h.shown("wait_timeout", false)
	seconds, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return serverDefault
	}
	return time.Duration(max(seconds, 1)) * time.Second
}

func (e *evaluation) variable(v *ast.VariableExpr) value {
	name := strings.ToLower(v.Name)
	if v.Value != nil { // @name := value
		return e.fail(notOurs)
	}
	if !v.IsSystem {
		return e.userVariable(name)
	}
	if own, is := e.proxyVariable(name); is {
		e.ofProxy = true
		return own
	}
	text, exists := e.shown(name, v.IsGlobal)
	if !exists {
		return e.fail(e.unknownVariable(name))
	}
	if e.variableValidity(name) == always {
		e.ofProxy = true
	} else {
		e.ofSession = true
	}
	switch {
	case !v.IsGlobal && e.settings[name] == null:
		return null
	case slices.Contains(numberVariables, name):
		return value{text, wire.Unsigned}
	case flagVariables[name] && text == "ON":
		return value{"1", wire.Signed}
	case flagVariables[name] && text == "OFF":
		return value{"0", wire.Signed}
	}
	return value{text, wire.Text}
}

// proxyVariable gives the variables that the proxy has though its primary has not.
func (e *evaluation) proxyVariable(name string) (v value, is bool) {
	if _, primarys := e.facts.Variables[name]; primarys {
		return null, false
	}
	switch {
	case name == "binlog_checksum" && !e.aliased: // MariaDB follows no primary that lacks it; zongji, with an alias, hangs at NONE
		return value{"NONE", wire.Text}, true
	case name == "gtid_domain_id": // so that a GTID replica gets as far as the refusal that says what to do
		return value{"0", wire.Unsigned}, true
	case name == "binlogmend_primary" && e.primaryAway:
		return value{"away", wire.Text}, true
	case name == "binlogmend_primary":
		return value{"up", wire.Text}, true
	}
	return null, false
}

// unknownVariable is what replicas expect of an old primary, and how they learn that there is no semi-sync.
func (h *handshake) unknownVariable(name string) reply {
	r := reply{refusal: mysql.NewDefaultError(mysql.ER_UNKNOWN_SYSTEM_VARIABLE, name), validity: h.variableValidity(name)}
	if r.validity == askPrimary {
		r.refusal.Message += ": binlogmend knows only some; " + queriesHint
	}
	return r
}

func (e *evaluation) userVariable(name string) value {
	if !slices.Contains(replicaVariables, name) {
		e.ofSession = true
		return null
	}
	e.ofProxy = true
	isChecksum := strings.HasSuffix(name, "_binlog_checksum")
	if isChecksum && e.checksum != "" {
		return value{e.checksum, wire.Text}
	}
	if isChecksum && e.mayBeAServer() {
		return e.fail(reply{refusal: errHalfHandshake, validity: always})
	}
	if v, set := e.userVariables[name]; set {
		return v
	}
	return null
}

// answerSet takes assignments to replicaVariables, or to sessionSettings: all of them, or none.
func (h *handshake) answerSet(s *ast.SetStmt) reply {
	e := evaluation{handshake: h}
	next := *h
	variables, settings := map[string]value{}, map[string]value{}
	for _, assignment := range s.Variables {
		name, to := strings.ToLower(assignment.Name), e.evaluate(assignment.Value)
		ofSession := assignment.IsSystem && !assignment.IsGlobal
		switch {
		case e.failure != nil:
			return notOurs
		case ofSession && name == "skip_replication": // MariaDB then filters on its own side
			return reply{refusal: mysql.NewDefaultError(mysql.ER_UNKNOWN_SYSTEM_VARIABLE, name), validity: always}
		case ofSession && isSetting(name, to):
			settings[name] = to
		case !assignment.IsSystem && slices.Contains(replicaVariables, name) && next.setUpDump(name, to.text):
			variables[name] = to
		default:
			return notOurs
		}
	}
	*h = next
	h.userVariables, h.settings = merged(h.userVariables, variables), merged(h.settings, settings)
	if len(settings) > 0 {
		return reply{validity: alsoForPrimary}
	}
	return reply{validity: always}
}

func isSetting(name string, to value) bool {
	isNumber := to.kind == wire.Signed && to.text[0] != '-'
	return slices.Contains(sessionSettings, name) && isNumber == slices.Contains(numberVariables, name)
}

func merged(earlier, later map[string]value) map[string]value {
	all := map[string]value{}
	maps.Copy(all, earlier)
	maps.Copy(all, later)
	return all
}

// setUpDump reports whether one of replicaVariables can have such a value.
func (h *handshake) setUpDump(name, text string) bool {
	switch name {
	case "master_binlog_checksum", "source_binlog_checksum":
		h.checksum = "NONE"
		if strings.EqualFold(text, "CRC32") {
			h.checksum = "CRC32"
		}
	case "master_heartbeat_period", "source_heartbeat_period":
		nanoseconds, err := strconv.ParseInt(text, 10, 64)
		h.heartbeat = time.Duration(nanoseconds)
		return err == nil && nanoseconds >= 0
	case "slave_connect_state":
		h.wantsGTID = true
	}
	return true
}
