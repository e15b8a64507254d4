// Package login reads how an operator names a replica and its account.
package login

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

// CheckAddress accepts host:port.
func CheckAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	if n, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil || host == "" || n == 0 {
		return fmt.Errorf("%q is not host:port", address)
	}
	return nil
}
