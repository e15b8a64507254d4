package doctor

import (
	"net"
	"strings"

	"binlogmend/internal/terminal"
)

// client is the mysql command that reaches the replica as doctor does.
func (v *visit) client() string {
	command := "mysql -u " + terminal.ShellWord(v.Replica.User)
	if v.Replica.Password != "" {
		command += " -p"
	}
	host, port, err := net.SplitHostPort(v.Replica.Address)
	if err != nil || strings.Contains(v.Replica.Address, "/") {
		return command + " --protocol=socket -S " + terminal.ShellWord(v.Replica.Address)
	}
	return command + " --protocol=tcp -h " + terminal.ShellWord(host) + " -P " + port
}
