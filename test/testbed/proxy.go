package testbed

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"

	"binlogmend/test/corpus"
)

var buildDir string

// Binary builds binlogmend, once for the process, and returns its path. The race detector is on
// if it is on in the caller. BINLOGMEND_BINARY names a binary to use instead.
var Binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("BINLOGMEND_BINARY"); path != "" {
		return path, nil
	}
	root, err := corpus.Root()
	if err != nil {
		return "", err
	}
	buildDir, err = os.MkdirTemp("", "testbed-build-")
	if err != nil {
		return "", err
	}
	path := filepath.Join(buildDir, "binlogmend")
	info, ok := debug.ReadBuildInfo()
	race := ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	build := exec.Command("go", "build", fmt.Sprint("-race=", race), "-buildvcs=false", "-ldflags=-w", "-o", path, "./cmd/binlogmend")
	build.Dir = root
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build binlogmend: %w\n%s", err, out)
	}
	return path, nil
})

// Cleanup removes what Binary built and Borrow started. Call it as the process ends.
func Cleanup() {
	closeSpares()
	if buildDir != "" {
		_ = os.RemoveAll(buildDir)
	}
}

// ProxyOptions shape a proxy.
type ProxyOptions struct {
	Primary string   // its address
	Listen  string   // by default a free address
	Extra   string   // more top-level YAML, such as "schema_evidence: false\n"
	YAML    string   // the whole configuration but for `listen`, instead of Primary and Extra
	Env     []string // more environment variables
}

// Proxy is a `binlogmend serve` process.
type Proxy struct {
	Addr       string // the same after a restart
	ConfigPath string

	dir     string
	env     []string
	process *process
}

// Config is the least configuration, but for `listen`, that serves a primary to User.
func Config(primary string) string {
	return fmt.Sprintf("primary:\n  address: %s\n  user: %s\n  password: %s\naccounts:\n  - user: %[2]s\n    password: %[3]s\n",
		primary, User, Password)
}

// LaunchProxy starts a proxy, and waits until it listens. The caller must Close it.
func LaunchProxy(o ProxyOptions) (*Proxy, error) {
	dir, err := os.MkdirTemp("", "testbed-proxy-")
	if err != nil {
		return nil, err
	}
	p := &Proxy{Addr: cmp.Or(o.Listen, FreeAddress()), ConfigPath: filepath.Join(dir, "config.yaml"), dir: dir, env: o.Env}
	if err = p.WriteConfig(cmp.Or(o.YAML, Config(o.Primary)+o.Extra)); err == nil {
		err = p.Start()
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// WriteConfig replaces the configuration file, adding `listen`.
func (p *Proxy) WriteConfig(yaml string) error {
	return os.WriteFile(p.ConfigPath, []byte("listen: "+p.Addr+"\n"+yaml), 0o600)
}

// Start starts a stopped proxy again, and waits until it listens.
func (p *Proxy) Start() error {
	binary, err := Binary()
	if err != nil {
		return err
	}
	cmd := exec.Command(binary, "serve", "--config", p.ConfigPath)
	// The race detector would otherwise sleep for a second at each exit.
	cmd.Env = slices.Concat(os.Environ(), []string{"GORACE=atexit_sleep_ms=0"}, p.env)
	p.process, err = spawn(cmd, p.logPath())
	if err != nil {
		return err
	}
	err = p.process.await(func() bool {
		conn, err := net.Dial("tcp", p.Addr)
		if err == nil {
			_ = conn.Close()
		}
		return err == nil
	})
	if err != nil {
		return fmt.Errorf("start binlogmend: %w\n%s", err, tail(p.Log()))
	}
	return nil
}

// Stop sends SIGTERM, and returns an error unless the exit code is 0.
func (p *Proxy) Stop() error { return p.process.terminate() }

// Kill is kill -9.
func (p *Proxy) Kill() {
	if p.process != nil {
		p.process.kill()
	}
}

// Signal sends a signal, such as SIGHUP.
func (p *Proxy) Signal(signal os.Signal) error { return p.process.cmd.Process.Signal(signal) }

// Close kills the proxy and removes its files.
func (p *Proxy) Close() {
	p.Kill()
	_ = os.RemoveAll(p.dir)
}

// PID is the id of the latest process.
func (p *Proxy) PID() int { return p.process.cmd.Process.Pid }

// Log is the output of all runs.
func (p *Proxy) Log() string { return readLog(p.logPath()) }

func (p *Proxy) logPath() string { return filepath.Join(p.dir, "log") }
