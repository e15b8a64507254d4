package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"binlogmend/internal/mysql/wire"
)

// ParseReplica reads [user@]host[:port] or [user@]/path/of/socket. What is left out comes from an option file's settings.
func ParseReplica(text string, settings map[string]string) (wire.Target, error) {
	user, address := "", text
	if at := strings.LastIndexByte(strings.SplitN(text, "/", 2)[0], '@'); at >= 0 {
		user, address = text[:at], text[at+1:]
	}
	if strings.Contains(user, ":") || strings.Contains(address, ":") && strings.Contains(address, "@") {
		return wire.Target{}, errors.New("--replica takes no password, which others could see: use MYSQL_PWD, -p or an option file")
	}
	target := wire.Target{User: cmp.Or(user, settings["user"]), Address: address}
	if target.User == "" || address == "" {
		return wire.Target{}, errors.New("--replica wants user@host:port, or user@/path/of/socket")
	}
	if strings.Contains(address, "/") {
		return target, nil
	}
	if !strings.Contains(address, ":") || strings.HasSuffix(address, "]") {
		target.Address += ":" + cmp.Or(settings["port"], "3306")
	}
	if err := CheckAddress(target.Address); err != nil {
		return wire.Target{}, fmt.Errorf("--replica: %w", err)
	}
	return target, nil
}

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

// CheckAddress accepts host:port.
func CheckAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	if n, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil || host == "" || n == 0 {
		return fmt.Errorf("%q is not host:port", address)
	}
	return nil
}

var optionEscapes = strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\r`, "\r", `\b`, "\b", `\s`, " ", `\"`, `"`, `\'`, `'`, `\\`, `\`)

// ParseOptionFile gives the settings in the groups [client] and [binlogmend] of a MySQL option file. The last of a name counts.
func ParseOptionFile(text string) map[string]string {
	settings, wanted := map[string]string{}, false
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(withoutComment(line))
		if group, isGroup := strings.CutPrefix(line, "["); isGroup {
			group = strings.ToLower(strings.Trim(group, " ]"))
			wanted = group == "client" || group == "binlogmend"
		} else if name, value, found := strings.Cut(line, "="); wanted && found && line[0] != ';' {
			value = strings.TrimSpace(value)
			if n := len(value); n >= 2 && value[0] == value[n-1] && (value[0] == '"' || value[0] == '\'') {
				value = value[1 : n-1]
			}
			settings[strings.TrimSpace(name)] = optionEscapes.Replace(value)
		}
	}
	return settings
}

// withoutComment cuts a line at the first number sign outside quotes.
func withoutComment(line string) string {
	var quote byte
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\' && quote != 0:
			i++
		case c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && c == '#':
			return line[:i]
		}
	}
	return line
}
