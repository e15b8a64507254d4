package proxy

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
)

// handshake answers what replicas ask before their dump, from a fixed list of
// whole statements. None of their text goes to the primary.
type handshake struct {
	facts *primary.Facts

	server    bool   // it is a MySQL or MariaDB server, not another client
	client    bool   // it has asked what only other clients ask
	checksum  string // the algorithm that it agreed to; "" if it knows of none
	heartbeat time.Duration
	wantsGTID bool

	askedVersion bool
}

var (
	spaces       = regexp.MustCompile(`\s+`)
	looseSpaces  = regexp.MustCompile(` ?([=(),]) ?`)
	showVariable = regexp.MustCompile(`^show (?:global |session )?variables like ['"]([\w\\]+)['"]$`)
	showSemiSync = regexp.MustCompile(`^show (?:global )?variables where variable_name in\((?:'rpl_semi_sync_\w+',?)+\)$`)
	selectGlobal = regexp.MustCompile(`^select (@@(?:global\.)?(\w+))(?: limit 1)?$`)
	selectAgreed = regexp.MustCompile(`^select (@(?:master|source)_binlog_checksum)$`)
	setNames     = regexp.MustCompile(`^set (?:names '?\w+'?(?: collate '?\w+'?)?|autocommit=[01])$`)
	assignment   = regexp.MustCompile(`^@(\w+)=(\d+|'[^'\\]*'|@@global\.binlog_checksum)(?:,(.+))?$`)
)

func (h *handshake) answer(text string) (wire.Result, *mysql.MyError) {
	text = strings.Trim(spaces.ReplaceAllString(strings.ToLower(text), " "), " ;")
	text = looseSpaces.ReplaceAllString(text, "$1")
	if m := showVariable.FindStringSubmatch(text); m != nil || showSemiSync.MatchString(text) {
		result := wire.Result{Columns: []string{"Variable_name", "Value"}}
		if m != nil {
			name := strings.ReplaceAll(m[1], `\`, "")
			h.client = h.client || name == "binlog_checksum" // as change-capture clients do
			if value, ok := h.facts.Variables[name]; ok {
				result.Rows = [][]string{{name, value}}
			}
		}
		return result, nil
	}
	if m := selectGlobal.FindStringSubmatch(text); m != nil {
		return h.global(m[1], m[2])
	}
	if m := selectAgreed.FindStringSubmatch(text); m != nil && h.checksum == "" {
		return wire.Result{}, errHalfHandshake
	} else if m != nil {
		return oneValue(m[1], h.checksum), nil
	}
	switch assignments, isSet := strings.CutPrefix(text, "set "); {
	case text == "select unix_timestamp()":
		h.server = true // every server asks this, to work out its lag; other clients do not
		return oneValue("UNIX_TIMESTAMP()", strconv.FormatInt(time.Now().Add(h.facts.Skew).Unix(), 10)), nil
	case text == "select version()":
		h.client, h.askedVersion = true, true // as mysqlbinlog does
		return oneValue("VERSION()", h.facts.Variables["version"]), nil
	case setNames.MatchString(text), isSet && h.set(assignments):
		return wire.Result{}, nil
	case text == "set skip_replication=1":
		return wire.Result{}, unknownVariable("skip_replication") // MariaDB then filters on its own side
	}
	return wire.Result{}, mysql.NewError(mysql.ER_NOT_SUPPORTED_YET,
		"binlogmend answers only what replicas ask before a dump; run other statements on the primary")
}

// errHalfHandshake is not sent: the replica would give up. After a closed socket it begins again.
var errHalfHandshake = mysql.NewError(mysql.ER_UNKNOWN_ERROR, "the first half of the handshake is missing")

// conclude decides who is asking. A server whose connection breaks between two commands
// reconnects unawares and sends only the rest, so silence does not show that it is none.
func (h *handshake) conclude(peer *wire.Peer, request wire.DumpRequest) {
	h.server = h.server || !h.client && request.Waits() && peer.LikeAServer()
}

// isMysqlbinlog goes by what it asks.
func (h *handshake) isMysqlbinlog() bool { return h.askedVersion && !h.server }

func (h *handshake) global(column, name string) (wire.Result, *mysql.MyError) {
	value, ok := h.facts.Variables[name]
	switch {
	case ok:
	case name == "binlog_checksum": // MariaDB follows no primary that lacks it
		value = "NONE"
	case name == "gtid_domain_id": // so that a GTID replica gets as far as the refusal that says what to do
		value = "0"
	default: // what replicas expect of an old primary, and how they learn that there is no semi-sync
		return wire.Result{}, unknownVariable(name)
	}
	return oneValue(column, value), nil
}

// set takes assignments of literals to the user variables that replicas set, all or none.
func (h *handshake) set(assignments string) bool {
	next := *h
	for assignments != "" {
		m := assignment.FindStringSubmatch(assignments)
		if m == nil || !next.assign(m[1], strings.Trim(m[2], "'")) {
			return false
		}
		assignments = m[3]
	}
	*h = next
	return true
}

func (h *handshake) assign(name, value string) bool {
	switch name {
	case "master_binlog_checksum", "source_binlog_checksum":
		if value == "@@global.binlog_checksum" {
			value = h.facts.Variables["binlog_checksum"]
		}
		h.checksum = "NONE"
		if strings.EqualFold(value, "CRC32") {
			h.checksum = "CRC32"
		}
	case "master_heartbeat_period", "source_heartbeat_period":
		nanoseconds, err := strconv.ParseInt(value, 10, 64)
		h.heartbeat = time.Duration(nanoseconds)
		return err == nil && nanoseconds >= 0
	case "slave_connect_state":
		h.wantsGTID = true
	case "slave_uuid", "replica_uuid", "mariadb_slave_capability",
		"slave_gtid_strict_mode", "slave_gtid_ignore_duplicates", "slave_until_gtid":
	default:
		return false
	}
	return true
}

func oneValue(column, value string) wire.Result {
	return wire.Result{Columns: []string{column}, Rows: [][]string{{value}}}
}

func unknownVariable(name string) *mysql.MyError {
	return mysql.NewDefaultError(mysql.ER_UNKNOWN_SYSTEM_VARIABLE, name)
}
