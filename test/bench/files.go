package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"binlogmend/test/testbed"
)

// files times scan and fix, each held to one core.
func files(o options) error {
	table("scan and fix on one core, in MB/s", "Workload", "scan", "fix")
	folder, err := os.MkdirTemp("", "binlogmend-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	input, output := filepath.Join(folder, testbed.Origin.File), filepath.Join(folder, "fixed")
	for _, w := range workloads {
		data := generate(w.write, o.size).data
		if err := os.WriteFile(input, data, 0o600); err != nil {
			return err
		}
		cells := []string{w.name}
		for _, args := range [][]string{{"scan", input}, {"fix", "--out", output, input}} {
			var speeds samples
			for range o.rounds {
				took, err := timeOnOneCore(args)
				if err == nil {
					err = os.RemoveAll(output)
				}
				if err != nil {
					return err
				}
				speeds = append(speeds, float64(len(data))/mb/took.Seconds())
			}
			cells = append(cells, speeds.spread(0))
		}
		row(cells...)
	}
	return nil
}

func timeOnOneCore(args []string) (time.Duration, error) {
	binary, err := testbed.Binary()
	if err != nil {
		return 0, err
	}
	cmd, began := exec.Command("taskset", append([]string{"--cpu-list", "0", binary}, args...)...), time.Now()
	out, err := cmd.CombinedOutput()
	if foundBadIDs := args[0] == "scan" && cmd.ProcessState.ExitCode() == 1; err != nil && !foundBadIDs {
		return 0, fmt.Errorf("%s: %w\n%s", args[0], err, out)
	}
	return time.Since(began), nil
}
