package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// peakMemory is the most that a process has had resident.
func peakMemory(pid int) (string, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return "", err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	return fmt.Sprintf("%.0f MB", kib*1024/mb), err
}

// cpuTime adds up what a process's threads have run, but for one.
func cpuTime(pid int, except string) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid)) // the pattern is sound
	for _, thread := range threads {
		var ran time.Duration
		if stat, err := os.ReadFile(thread + "/schedstat"); err == nil && filepath.Base(thread) != except {
			_, _ = fmt.Sscan(string(stat), &ran) // a thread that has just ended counts for nothing
		}
		total += ran
	}
	return total
}
