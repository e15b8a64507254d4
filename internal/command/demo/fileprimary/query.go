package fileprimary

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/wire"
)

// answer knows the statements that the proxy needs for a dump. There are no tables to ask about.
func (p *Primary) answer(peer *wire.Peer, text string) error {
	if id, ok := strings.CutPrefix(text, "KILL "); ok {
		p.kill(id)
		return peer.OK()
	}
	p.locked(func() {
		if !slices.Contains(p.heard, text) {
			p.heard = append(p.heard, text)
		}
	})
	switch {
	case strings.HasPrefix(text, "SET "):
		return peer.OK()
	case strings.HasPrefix(text, "SHOW GLOBAL VARIABLES"):
		return peer.Send(p.variables())
	case text == "SHOW GLOBAL STATUS LIKE 'Uptime'":
		return peer.Send(namedValues([]string{"Uptime", strconv.Itoa(int(time.Since(p.started).Seconds()))}))
	case text == "SELECT UNIX_TIMESTAMP()":
		return peer.Send(wire.Result{Columns: []string{"UNIX_TIMESTAMP()"}, Rows: [][]string{{strconv.FormatInt(time.Now().Unix(), 10)}}})
	case text == "SHOW MASTER STATUS":
		end := p.End()
		return peer.Send(wire.Result{Columns: []string{"File", "Position"}, Rows: [][]string{{end.File, strconv.FormatUint(end.Offset, 10)}}})
	}
	return peer.Fail(mysql.ER_TABLEACCESS_DENIED_ERROR, "this primary has only binlog files")
}

func (p *Primary) kill(id string) {
	n, _ := strconv.ParseUint(id, 10, 32) // no thread has id 0
	p.locked(func() {
		if t := p.threads[uint32(n)]; t != nil {
			t.kill()
		}
	})
}

func (p *Primary) variables() wire.Result {
	result := namedValues(
		[]string{"server_id", strconv.FormatUint(uint64(p.format.Event.ServerID()), 10)},
		[]string{"version", p.format.Version},
		[]string{"log_bin", "ON"},
		[]string{"binlog_format", "ROW"},
		[]string{"collation_server", "latin1_swedish_ci"},
		[]string{"time_zone", "SYSTEM"},
	)
	if p.format.Checksum {
		result.Rows = append(result.Rows, []string{"binlog_checksum", "CRC32"})
	}
	return result
}

func namedValues(rows ...[]string) wire.Result {
	return wire.Result{Columns: []string{"Variable_name", "Value"}, Rows: rows}
}
