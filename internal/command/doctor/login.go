package doctor

import (
	"net"
	"strings"
)

// client is the mysql command that reaches the replica as doctor does.
func (v *visit) client() string {
	command := "mysql -u " + shellWord(v.Replica.User)
	if v.Replica.Password != "" {
		command += " -p"
	}
	host, port, err := net.SplitHostPort(v.Replica.Address)
	if err != nil || strings.Contains(v.Replica.Address, "/") {
		return command + " --protocol=socket -S " + shellWord(v.Replica.Address)
	}
	return command + " --protocol=tcp -h " + shellWord(host) + " -P " + port
}
