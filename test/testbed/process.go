package testbed

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Patience bounds every wait. It is long because it only matters when something is wrong.
var Patience = 60 * time.Second

// Poll calls check until it is done or fails, for at most Patience.
func Poll(what string, check func() (done bool, err error)) error {
	deadline := time.Now().Add(Patience)
	for pause := 2 * time.Millisecond; ; pause = min(pause*3/2, 50*time.Millisecond) {
		if done, err := check(); done || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %s for %s", Patience, what)
		}
		time.Sleep(pause)
	}
}

// claims holds the UDP port of each address that was given out, which tells other test processes to keep off it.
var claims sync.Map

// FreeAddress returns an unused loopback address. Its port lies below those that the
// kernel gives to outgoing connections, so it stays free while its owner restarts.
func FreeAddress() string {
	for range 1000 {
		address := "127.0.0.1:" + strconv.Itoa(10000+rand.IntN(22000))
		claim, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		claims.Store(address, claim)
		if listener, err := net.Listen("tcp", address); err == nil {
			_ = listener.Close()
			return address
		}
	}
	panic("testbed: cannot listen on any loopback port")
}

// process is a child whose output is appended to a file.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error // of the exit; read it after exited is closed
}

func spawn(cmd *exec.Cmd, logPath string) (*process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, dieWithParent()
	p := &process{cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The child dies with the thread that started it, so that thread must stay.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
		}
	}()
	return p, <-started
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// await polls until the process is ready, and kills it if it never is.
func (p *process) await(ready func() bool) error {
	err := Poll("it to start", func() (bool, error) {
		if !p.running() {
			return false, errors.Join(errors.New("it exited"), p.err)
		}
		return ready(), nil
	})
	if err != nil {
		p.kill()
	}
	return err
}

// terminate sends SIGTERM, and returns the error of the exit.
func (p *process) terminate() error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
		return p.err
	case <-time.After(Patience):
		p.kill()
		return fmt.Errorf("still running %s after SIGTERM", Patience)
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

func readLog(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

// tail is the end of a log, for a failure's message.
func tail(log string) string {
	lines := strings.SplitAfter(log, "\n")
	return strings.Join(lines[max(0, len(lines)-25):], "")
}
