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
		return p.kill(peer, id)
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
	case text == "SHOW BINARY LOGS":
		return peer.Send(p.binaryLogs())
	}
	return peer.Fail(mysql.ER_TABLEACCESS_DENIED_ERROR, "this primary has only binlog files")
}

func (p *Primary) kill(peer *wire.Peer, id string) error {
	n, _ := strconv.ParseUint(strings.TrimPrefix(id, "QUERY "), 10, 32) // no thread has id 0
	var t *thread
	p.locked(func() { t = p.threads[uint32(n)] })
	if t == nil {
		return peer.Fail(mysql.ER_NO_SUCH_THREAD, "Unknown thread id")
	}
	t.kill()
	return peer.OK()
}

func (p *Primary) binaryLogs() wire.Result {
	p.mu.Lock()
	defer p.mu.Unlock()
	result := wire.Result{Columns: []string{"Log_name", "File_size"}}
	for _, f := range p.files {
		result.Rows = append(result.Rows, []string{f.name, strconv.Itoa(len(f.data))})
	}
	return result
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
