package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"binlogmend/internal/monitor"
	"binlogmend/test/testbed"
)

// crowdSize is how many replicas catch up together.
const crowdSize = 16

// archived is a proxy with an archive.
type archived struct {
	path
	dataDir, http string
}

func openArchived(primary string) (archived, error) {
	dataDir, err := os.MkdirTemp("", "binlogmend-bench-")
	if err != nil {
		return archived{}, err
	}
	http := testbed.FreeAddress()
	p, err := testbed.LaunchProxy(testbed.ProxyOptions{Primary: primary, Extra: fmt.Sprintf("data_dir: %s\nhttp: {listen: %s}\n", dataDir, http)})
	if err != nil {
		return archived{}, errors.Join(err, os.RemoveAll(dataDir))
	}
	remove := func() { p.Close(); _ = os.RemoveAll(dataDir) }
	return archived{path{name: "binlogmend with its archive", address: p.Addr, pid: p.PID(), close: remove, dumps: 1}, dataDir, http}, nil
}

func (a archived) awaitFirstFile() error {
	return testbed.Poll("the archive to hold the first file", func() (bool, error) {
		status, err := monitor.Fetch(context.Background(), a.http)
		return err == nil && status.Archive.From == testbed.Origin.String(), nil
	})
}

// archive is catching up from the proxy's disk, beside a direct dump and the most that this machine could do.
func archive(o options) error {
	table("Catching up from the archive", "Workload", "Direct, MB/s", "From the archive", "A plain copy of the file to a socket",
		"Proxy's CPU, ns a byte", fmt.Sprintf("The same for each of %d at once", crowdSize), "Its peak memory")
	for _, w := range workloads {
		if err := archiveSpeed(w, o); err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return nil
}

func archiveSpeed(w workload, o options) error {
	h := generate(w.write, o.size)
	primary, err := h.serve()
	if err != nil {
		return err
	}
	defer primary.Close()
	a, err := openArchived(primary.Addr)
	if err != nil {
		return err
	}
	defer a.close()
	if err := a.awaitFirstFile(); err != nil {
		return err
	}
	before := cpuTime(a.pid, "")
	speeds, err := inTurn(o.rounds,
		func() (float64, error) { return catchUp(primary.Addr, h, time.Minute) },
		func() (float64, error) { return catchUp(a.address, h, time.Minute) },
		func() (float64, error) { return plainCopy(filepath.Join(a.dataDir, "archive", testbed.Origin.File)) })
	if err != nil {
		return err
	}
	alone := cpuTime(a.pid, "") - before
	var crowd errgroup.Group
	for range crowdSize {
		crowd.Go(func() error { return readAll(a.address, h) })
	}
	if err := crowd.Wait(); err != nil {
		return err
	}
	together := cpuTime(a.pid, "") - before - alone
	memory, err := peakMemory(a.pid)
	direct := speeds[0]
	row(w.name, direct.spread(0), speeds[1].over(direct).spread(2), speeds[2].over(direct).spread(2),
		fmt.Sprintf("%.2f", float64(alone)/float64(o.rounds*len(h.data))), fmt.Sprintf("%.2f", float64(together)/float64(crowdSize*len(h.data))), memory)
	return err
}

// inTurn takes each measurement once a round, so that a slow moment of the machine meets them all.
func inTurn(rounds int, measurements ...func() (float64, error)) ([]samples, error) {
	results := make([]samples, len(measurements))
	for range rounds {
		for i, measure := range measurements {
			result, err := measure()
			if err != nil {
				return nil, err
			}
			results[i] = append(results[i], result)
		}
	}
	return results, nil
}

// plainCopy has the kernel send a file to a reader that drops it, and gives the speed in MB a second.
func plainCopy(path string) (float64, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	defer func() { _ = listener.Close() }()
	began := time.Now()
	in, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return 0, err
	}
	defer func() { _ = in.Close() }()
	var sending errgroup.Group
	sending.Go(func() error { return sendFile(listener, path) })
	// Hiding the types keeps io from choosing a smaller buffer than a replica's.
	n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{in}, make([]byte, 128<<10))
	return float64(n) / mb / time.Since(began).Seconds(), errors.Join(err, sending.Wait())
}

func sendFile(listener net.Listener, path string) error {
	out, err := listener.Accept()
	if err != nil {
		return err
	}
	defer func() { _ = out.Close() }()
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, file)
	return errors.Join(err, file.Close())
}
