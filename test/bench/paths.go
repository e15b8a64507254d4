package main

import (
	"net"
	"os"
	"os/exec"

	"binlogmend/test/testbed"
)

// path is one way from the primary to a client.
type path struct {
	name    string
	address string
	pid     int
	close   func()
	dumps   int // that it holds on the primary with no client
}

// paths are direct, socat, the go-mysql relay and binlogmend, in that order.
type paths []path

func (all paths) close() {
	for _, p := range all {
		p.close()
	}
}

func (all paths) proxy() path { return all[len(all)-1] }

func openPaths(primary string) (paths, error) {
	all := paths{{name: "Direct", address: primary, close: func() {}}}
	for _, open := range []func(string) (path, error){openSocat, openRelay, openProxy} {
		p, err := open(primary)
		if err != nil {
			all.close()
			return nil, err
		}
		all = append(all, p)
	}
	return all, nil
}

func openProxy(primary string) (path, error) {
	p, err := testbed.LaunchProxy(testbed.ProxyOptions{Primary: primary})
	if err != nil {
		return path{}, err
	}
	return path{name: "binlogmend", address: p.Addr, pid: p.PID(), close: p.Close}, nil
}

func openSocat(primary string) (path, error) {
	address := testbed.FreeAddress()
	_, port, _ := net.SplitHostPort(address)
	return spawn("socat", address, exec.Command("socat", "-b", "262144", "-lf", os.DevNull,
		"TCP-LISTEN:"+port+",bind=127.0.0.1,fork,reuseaddr,nodelay", "TCP:"+primary+",nodelay"))
}

func openRelay(primary string) (path, error) {
	self, err := os.Executable()
	if err != nil {
		return path{}, err
	}
	address := testbed.FreeAddress()
	return spawn("go-mysql relay", address, exec.Command(self, "-relay-on", address, "-relay-to", primary))
}

func spawn(name, address string, cmd *exec.Cmd) (path, error) {
	if err := cmd.Start(); err != nil {
		return path{}, err
	}
	p := path{name: name, address: address, pid: cmd.Process.Pid, close: func() { _, _ = cmd.Process.Kill(), cmd.Wait() }}
	err := testbed.Poll(name+" to listen", func() (bool, error) {
		socket, err := net.Dial("tcp", address)
		return err == nil && socket.Close() == nil, nil
	})
	if err != nil {
		p.close()
	}
	return p, err
}
