package monitor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	askTime     = 4 * time.Second // within the five that the container's health check allows
	maxAnswer   = 64 << 20
	defaultPort = "9307"
)

// Fetch asks the proxy whose http.listen is address for its status.
func Fetch(ctx context.Context, address string) (Status, error) {
	body, err := get(ctx, address, "/status")
	if err != nil {
		return Status{}, err
	}
	var status Status
	if json.Unmarshal(body, &status) != nil || status.Primary.Address == "" {
		return Status{}, fmt.Errorf("what answers on %s is not binlogmend: give the proxy's http.listen", address)
	}
	return status, nil
}

// Healthy is nil if the proxy whose http.listen is address runs.
func Healthy(ctx context.Context, address string) error {
	_, err := get(ctx, address, "/healthz")
	return err
}

// Ready is nil if the proxy whose http.listen is address reaches its primary.
func Ready(ctx context.Context, address string) error {
	_, err := get(ctx, address, "/readyz")
	return err
}

// Listening is nil if something accepts connections at address. It is the
// test of health for a proxy without http.listen. It waits for no greeting,
// because a proxy that has not reached its primary has none to give.
func Listening(ctx context.Context, address string) error {
	dialer := net.Dialer{Timeout: askTime}
	conn, err := dialer.DialContext(ctx, "tcp", dialable(address))
	if err != nil {
		return fmt.Errorf("%w: is `binlogmend serve` running?", err)
	}
	return conn.Close()
}

func get(ctx context.Context, address, path string) ([]byte, error) {
	to := url.URL{Scheme: "http", Host: dialable(address), Path: path}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, to.String(), nil)
	if err != nil {
		return nil, fmt.Errorf("%q is no address: write HOST:PORT, such as 127.0.0.1:%s", address, defaultPort)
	}
	// A transport of our own ignores HTTP_PROXY, which containers often inherit.
	client := http.Client{Timeout: askTime, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("no answer from %s (%s): is `binlogmend serve` running, with this as its http.listen?", to.Host, printable(failure.Err.Error()))
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", &to, err)
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %d: %.400s", &to, response.StatusCode, printable(strings.TrimSpace(string(body))))
	}
	return body, nil
}

// dialable turns an address that is listened on, or typed, into one to connect to.
func dialable(address string) string {
	address, _, _ = strings.Cut(strings.TrimPrefix(address, "http://"), "/")
	host, port, err := net.SplitHostPort(address)
	switch {
	case err == nil:
	case strings.Trim(address, "0123456789") == "":
		port = address
	default:
		host = strings.Trim(address, "[]")
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1" // Go listens on both families for either wildcard
	}
	return net.JoinHostPort(host, cmp.Or(port, defaultPort))
}
