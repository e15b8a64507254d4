package proxy

import (
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/internal/stream/detour"
)

// handshake is what a client has said before its dump, and what the proxy answers it from.
type handshake struct {
	facts       *primary.Facts
	primaryAway bool
	login       clientLogin

	asked         questions
	server        bool   // it is a MySQL or MariaDB server, not another client; set by conclude
	checksum      string // the algorithm that it agreed to; "" if it knows of none
	heartbeat     time.Duration
	wantsGTID     bool
	userVariables map[string]value // those of replicaVariables that it has set
	settings      map[string]value // and those of sessionSettings
}

// clientLogin is what is known of a client before its first statement.
type clientLogin struct {
	id          uint32
	port        string // that it connected to
	database    string
	program     string
	interactive bool
	likeAServer bool
}

// questions are those, each a statement of its own, that tell who is asking.
type questions struct {
	clock    bool // SELECT UNIX_TIMESTAMP(): every server's first
	serverID bool // the primary's: every server's second
	version  bool // SELECT VERSION(): mysqlbinlog's first
	other    bool // something that no server asks
}

// mayBeAServer reports whether nothing so far shows the client to be none.
func (h *handshake) mayBeAServer() bool {
	return h.login.likeAServer && !h.asked.version && !h.asked.other
}

// conclude decides who is asking. It errs towards a server, whose positions would go wrong unnoticed without detours.
func (h *handshake) conclude(request wire.DumpRequest) {
	_, fromDetour := detour.Parse(request.From.File)
	switch {
	case h.asked.clock && (h.asked.serverID || fromDetour):
		h.server = true
	case h.asked.clock && request.ServerID == 0: // the probe of the first release's doctor
		h.server = !h.asked.version && !h.asked.other
	default: // a server whose connection breaks between two commands reconnects unawares, and sends only the rest
		h.server = request.Waits() && h.mayBeAServer()
	}
}

// isMysqlbinlog goes by its question where it is too old to give its name.
func (h *handshake) isMysqlbinlog() bool {
	named := h.login.program == "mysqlbinlog" || h.login.program == "mariadb-binlog"
	return named || h.login.likeAServer && h.asked.version && !h.asked.clock
}

// errHalfHandshake is not sent: the replica would give up. After a closed socket it begins again.
var errHalfHandshake = mysql.NewError(mysql.ER_UNKNOWN_ERROR, "the first half of the handshake is missing")
