package testbed

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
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

const balancerConfig = `global
  nbthread 1
  maxconn 200
defaults
  mode tcp
  timeout connect 2s
  timeout check 10s
  timeout client 1h
  timeout server 1h
  option redispatch 1
listen replicas
  bind %s
  balance roundrobin
  option httpchk GET /readyz
  default-server inter 500ms downinter 100ms rise 1 fall 1
`

// LaunchBalancer starts HAProxy, and waits until it listens. The caller must Close it.
func LaunchBalancer(backends ...Backend) (*Balancer, error) {
	program, err := HAProxy()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "testbed-haproxy-")
	if err != nil {
		return nil, err
	}
	b := &Balancer{Addr: FreeAddress(), dir: dir}
	config := fmt.Appendf(nil, balancerConfig, b.Addr)
	for i, backend := range backends {
		_, port, _ := net.SplitHostPort(backend.HTTP)
		config = fmt.Appendf(config, "  server proxy%d %s check port %s\n", i+1, backend.Addr, port)
	}
	if err := b.start(program, config); err != nil {
		defer b.Close()
		return nil, fmt.Errorf("start haproxy: %w\n%s", err, tail(b.Log()))
	}
	return b, nil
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
