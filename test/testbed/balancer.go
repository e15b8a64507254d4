package testbed

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"binlogmend/test/corpus"
)

// Backend is a proxy as a load balancer knows it.
type Backend struct {
	Addr string // its listen
	HTTP string // its http.listen
}

// Balancer is an HAProxy process that deals connections out to the proxies that are ready.
type Balancer struct {
	Addr string

	dir     string
	process *process
}

// HAProxy is the path of that program.
func HAProxy() (string, error) {
	for _, name := range []string{"haproxy", "/usr/sbin/haproxy"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("haproxy is not installed: run `make test-deps`")
}

// LaunchBalancer starts HAProxy with the example in deploy/, and waits until it listens. The caller must Close it.
func LaunchBalancer(first, second Backend) (*Balancer, error) {
	program, err := HAProxy()
	if err != nil {
		return nil, err
	}
	b := &Balancer{Addr: FreeAddress()}
	config, err := balancerConfig(b.Addr, first, second)
	if err != nil {
		return nil, err
	}
	b.dir, err = os.MkdirTemp("", "testbed-haproxy-")
	if err != nil {
		return nil, err
	}
	if err := b.start(program, config); err != nil {
		defer b.Close()
		return nil, fmt.Errorf("start haproxy: %w\n%s", err, tail(b.Log()))
	}
	return b, nil
}

// balancerConfig changes only the example's addresses, and how often it checks.
func balancerConfig(listen string, first, second Backend) ([]byte, error) {
	root, err := corpus.Root()
	if err != nil {
		return nil, err
	}
	config, err := os.ReadFile(filepath.Join(root, "deploy", "haproxy", "haproxy.cfg"))
	if err != nil {
		return nil, err
	}
	for from, to := range map[string]string{
		"bind :3306": "bind " + listen, "inter 2s": "inter 250ms downinter 100ms",
		"192.0.2.11:3307 check port 9307": first.server(), "192.0.2.12:3307 check port 9307": second.server(),
	} {
		if !bytes.Contains(config, []byte(from)) {
			return nil, fmt.Errorf("deploy/haproxy/haproxy.cfg no longer holds %q", from)
		}
		config = bytes.ReplaceAll(config, []byte(from), []byte(to))
	}
	return config, nil
}

func (b Backend) server() string {
	_, port, _ := net.SplitHostPort(b.HTTP)
	return b.Addr + " check port " + port
}

func (b *Balancer) start(program string, config []byte) (err error) {
	path := filepath.Join(b.dir, "haproxy.cfg")
	if err := os.WriteFile(path, config, 0o600); err != nil {
		return err
	}
	process, err := spawn(exec.Command(program, "-db", "-f", path), filepath.Join(b.dir, "log"))
	if err != nil {
		return err
	}
	b.process = process
	return process.await(func() bool {
		conn, err := net.Dial("tcp", b.Addr)
		return err == nil && conn.Close() == nil
	})
}

// Log is HAProxy's output.
func (b *Balancer) Log() string { return readLog(filepath.Join(b.dir, "log")) }

// Close kills HAProxy and removes its files.
func (b *Balancer) Close() {
	if b.process != nil {
		b.process.kill()
	}
	_ = os.RemoveAll(b.dir)
}
