// Package toolkit words the Percona Toolkit commands that check a replica's tables, and cure them.
package toolkit

import (
	"cmp"
	"net"
	"strings"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/terminal"
)

// Server is where a tool logs in. What is not known is left empty, and shown in capitals for the operator to fill in.
type Server struct {
	Address string // host:port, or the path of a socket
	User    string
}

// Caveat belongs beside the commands. The primary does not see the replicas behind a proxy, so the checksum tool asks none.
const Caveat = "pt-table-sync --print changes nothing, and prints nothing if the tables are equal, so it will do alone. " +
	"pt-table-checksum is quicker, but on MySQL 5.1 it fails for a table with text columns. Ignore its DIFFS, and when the replica has caught up, ask there: " +
	"SELECT DISTINCT db, tbl FROM percona.checksums WHERE NOT this_crc <=> master_crc OR this_cnt <> master_cnt;"

// Commands gives the shell lines that find the tables that differ between a
// primary and a replica, and that print the statements that would make them equal.
func Commands(primary, replica Server, tables []binlog.TableName) (checksum, sync string) {
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = escapeCommas(table.String())
	}
	list := terminal.ShellWord(strings.Join(names, ","))
	checksum = "pt-table-checksum --ask-pass --no-check-binlog-format --recursion-method=none --tables " + list + " " + primary.dsn("PRIMARY")
	sync = "pt-table-sync --ask-pass --print --no-check-triggers --tables " + list + " " + primary.dsn("PRIMARY") + " " + replica.dsn("REPLICA")
	return checksum, sync
}

func (s Server) dsn(unknownHost string) string {
	place := "h=" + unknownHost
	host, port, err := net.SplitHostPort(s.Address)
	switch {
	case strings.Contains(s.Address, "/"):
		place = "S=" + escapeCommas(s.Address)
	case err == nil:
		place = "h=" + host + ",P=" + port
	}
	return terminal.ShellWord(place + ",u=" + escapeCommas(cmp.Or(s.User, "USER")))
}

func escapeCommas(text string) string { return strings.ReplaceAll(text, ",", `\,`) }
