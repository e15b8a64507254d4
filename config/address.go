package config

import (
	"cmp"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

var (
	hostPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)
	digits      = regexp.MustCompile(`^\d+$`)
	portLike    = regexp.MustCompile(`^(.*):\d{4,5}$`)
)

// listenAddress also takes a port alone, which means every interface.
func (v value) listenAddress(fallback, defaultPort string) string {
	if !v.present() {
		return fallback
	}
	s := v.text()
	if digits.MatchString(s) {
		s = ":" + s
	}
	return net.JoinHostPort(v.hostPort(s, defaultPort))
}

func (v value) serverAddress() string {
	s := v.text()
	if strings.HasPrefix(s, "/") {
		return s
	}
	host, port := v.hostPort(s, "3306")
	if host == "" || digits.MatchString(host) || port == "0" {
		v.refuse("names no server: write HOST or HOST:PORT, such as db1:3306")
	}
	return net.JoinHostPort(host, port)
}

func (v value) hostPort(s, defaultPort string) (host, port string) {
	if strings.ContainsAny(s, "@/") { // not quoted: a URL may hold a password
		v.fail("is a URL or a path: write only HOST:PORT, such as db1:" + defaultPort)
		return "", defaultPort
	}
	host, port, err := net.SplitHostPort(s)
	if err != nil {
		host = s
		if strings.HasPrefix(s, "[") && strings.HasSuffix(s, "]") {
			host = s[1 : len(s)-1]
		}
		if m := portLike.FindStringSubmatch(s); m != nil && isIP(m[1]) {
			v.refuse("may or may not end in a port: put an IPv6 address in brackets, such as [::1]:" + defaultPort)
		}
	}
	number, err := strconv.ParseUint(cmp.Or(port, defaultPort), 10, 16)
	if err != nil {
		v.fail("the port must be a number up to 65535, such as " + defaultPort)
	}
	if host != "" && !isIP(host) && !hostPattern.MatchString(host) {
		v.refuse("is no address: write HOST:PORT, such as 10.0.0.5:" + defaultPort + " or [::1]:" + defaultPort)
	}
	return host, strconv.FormatUint(number, 10)
}

func isIP(s string) bool {
	_, err := netip.ParseAddr(s)
	return err == nil
}

// addressRange is an address or a range in CIDR form.
func (v value) addressRange() netip.Prefix {
	s := v.text()
	if address, err := netip.ParseAddr(s); err == nil {
		address = address.Unmap()
		return netip.PrefixFrom(address, address.BitLen())
	}
	prefix, err := netip.ParsePrefix(s)
	if err != nil || prefix.Addr().Is4In6() {
		v.refuse("is no address or range: write a list such as [10.0.0.5, 10.1.0.0/16]; host names and % are not understood")
	}
	return prefix.Masked()
}
