package doctor

import (
	"net"
	"strings"

	"binlogmend/internal/terminal"
)

// client is the mysql command that reaches the replica as doctor does.
func (ex *examination) client() string {
	command := "mysql -u " + terminal.ShellWord(ex.Replica.User)
	if ex.Replica.Password != "" {
		command += " -p"
	}
	host, port, err := net.SplitHostPort(ex.Replica.Address)
	if err != nil || strings.Contains(ex.Replica.Address, "/") {
		return command + " --protocol=socket -S " + terminal.ShellWord(ex.Replica.Address)
	}
	return command + " --protocol=tcp -h " + terminal.ShellWord(host) + " -P " + port
}
