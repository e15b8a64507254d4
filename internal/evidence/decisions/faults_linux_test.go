package decisions

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/stop"
)

const (
	childFolder = "BINLOGMEND_TEST_DATA_DIR"
	nobody      = 65534
)

// child runs this test again in a process of its own, which finds the folder in childFolder.
func child(t *testing.T, dir string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), childFolder+"="+dir)
	return cmd
}

func mustSucceed(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func round(number, size int) (all []reading.Decision) {
	for i := range size {
		all = append(all, decision(fmt.Sprintf("b.%06d", number), uint64(i), reading.ByWitness, 1))
	}
	return all
}

func TestKillLosesNoRecordAndLeavesNoHalf(t *testing.T) {
	const size = 200
	if dir := os.Getenv(childFolder); dir != "" {
		s := open(t, dir)
		for number := len(listed(t, s, Filter{}))/size + 1; number < 1000; number++ {
			record(t, s, round(number, size)...)
			fmt.Println(number)
		}
		return
	}
	dir := t.TempDir()
	for rounds := range 5 {
		cmd := child(t, dir)
		out, err := cmd.StdoutPipe()
		must(t, errors.Join(err, cmd.Start()))
		lines, done := bufio.NewScanner(out), 0
		for n := 0; lines.Scan(); n++ {
			_, err := fmt.Sscan(lines.Text(), &done)
			must(t, err)
			if n == rounds {
				must(t, cmd.Process.Kill())
			}
		}
		_ = cmd.Wait() // it was killed
		s := open(t, dir)
		n := len(listed(t, s, Filter{}))
		if done == 0 || n%size != 0 || n < done*size {
			t.Fatalf("%d decisions are there after %d rounds of %d", n, done, size)
		}
		wantCounts(t, s, 0, uint64(n), 0)
		s.Close()
	}
}

// A limit on the size of files stands for the full disk.
func TestAFullDiskLosesNothingAndSaysSo(t *testing.T) {
	dir := os.Getenv(childFolder)
	if dir == "" {
		mustSucceed(t, child(t, t.TempDir()))
		return
	}
	limit := func(size uint64) {
		must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: size, Max: 1 << 40}))
	}
	s, first := open(t, dir), round(1, 10)
	record(t, s, first...)
	for _, restart := range []bool{false, true} {
		if restart {
			s.Close()
		}
		limit(0)
		err := s.Record(t.Context(), round(2, 5000))
		if passing, ok := errors.AsType[*stop.Transient](err); !ok || passing.Cause != stop.ForDisk || !strings.Contains(err.Error(), "with room") {
			t.Errorf("a record gives %v", err)
		}
		if find(t, s, first[3].Key) == nil {
			t.Error("an earlier decision is not found")
		}
		wantCounts(t, s, 0, 10, 0)
		limit(1 << 40)
	}

	limit(0)
	var log bytes.Buffer
	s.proofs.wake = make(chan struct{}, 1)
	proof := decision("b.000003", 4, reading.BySchema, 0)
	s.Reader().Proved(&proof)
	if _, err := s.writeProofs(t.Context(), slog.New(slog.NewTextHandler(&log, nil))); err == nil || !strings.Contains(log.String(), "level=WARN") {
		t.Errorf("a proof that cannot be written gives %v, and the log %q", err, &log)
	}
	limit(1 << 40)
	_, err := s.writeProofs(t.Context(), slog.New(slog.DiscardHandler))
	must(t, err)
	record(t, s, round(2, 5000)...)
	wantCounts(t, s, 1, 5010, 0)
}

// publicFolder is one that any user can reach.
func publicFolder(t *testing.T) string {
	dir := t.TempDir()
	must(t, errors.Join(os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o755)))
	t.Cleanup(func() { _ = os.Chmod(dir, 0o755) })
	return dir
}

func TestAReaderNeedNotWriteTheFolder(t *testing.T) {
	if dir := os.Getenv(childFolder); dir != "" {
		if os.Geteuid() == 0 {
			must(t, syscall.Setuid(nobody))
		}
		s := open(t, dir)
		if find(t, s, round(1, 1)[0].Key) == nil || len(listed(t, s, Filter{})) != 3 || strings.Count(exportOf(t, s), "\n") != 5 {
			t.Error("the decisions are not all there")
		}
		if err := s.Record(t.Context(), round(2, 1)); err == nil || !strings.Contains(err.Error(), "may write") {
			t.Errorf("a record gives %v", err)
		}
		return
	}
	for _, serving := range []bool{true, false} {
		dir := publicFolder(t)
		s := open(t, dir)
		record(t, s, round(1, 3)...)
		if !serving {
			s.Close()
		}
		files, _ := filepath.Glob(filepath.Join(dir, "*"))
		for _, file := range files {
			must(t, os.Chmod(file, 0o444))
		}
		must(t, os.Chmod(dir, 0o555))
		mustSucceed(t, child(t, dir))
	}
}

func TestRootWritesForTheOwnerOfTheFolder(t *testing.T) {
	if dir := os.Getenv(childFolder); dir != "" {
		must(t, syscall.Setuid(nobody))
		record(t, open(t, dir), round(2, 1)...)
		return
	}
	if os.Geteuid() != 0 {
		t.Skip("it takes root")
	}
	dir := publicFolder(t)
	must(t, os.Chown(dir, nobody, nobody))
	s := open(t, dir)
	record(t, s, round(1, 1)...)
	mustSucceed(t, child(t, dir))
	wantCounts(t, s, 0, 2, 0)
}
