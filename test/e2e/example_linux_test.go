package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"binlogmend/internal/monitor"
	"binlogmend/test/testbed"
)

// ordinaryUser gives a folder, and the command binlogmend as a user who is not root runs it there.
func ordinaryUser(t *testing.T) (dir string, command func(args ...string) *exec.Cmd) {
	const nobody = 65534
	dir, err := os.MkdirTemp("", "example-") // the test's own folder is closed to others
	testbed.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	built, err := testbed.Binary()
	testbed.Must(t, err)
	testbed.Must(t, exec.Command("install", built, dir+"/binlogmend").Run())
	var user *syscall.Credential
	if os.Geteuid() == 0 {
		user = &syscall.Credential{Uid: nobody, Gid: nobody}
		testbed.Must(t, os.Chown(dir, nobody, nobody))
	}
	return dir, func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), dir+"/binlogmend", args...)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: user}
		return cmd
	}
}

// These are the README's first steps.
func TestACopyOfTheExampleConfigChecksAndServes(t *testing.T) {
	t.Parallel()
	primary, web := testbed.Start(t, testbed.MariaDB, testbed.Options{Binlog: true}), testbed.FreeAddress()
	dir, command := ordinaryUser(t)
	example, err := os.ReadFile("../../config.example.yaml")
	testbed.Must(t, err)
	edited := strings.NewReplacer(
		"127.0.0.1:3306", primary.Addr, "'change me'", testbed.Password, "'change me too'", testbed.Password,
		"0.0.0.0:3307", testbed.FreeAddress(), "127.0.0.1:9307", web,
	).Replace(string(example))
	testbed.Must(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(edited), 0o644))

	if out, err := command("check", "--config", "config.yaml").CombinedOutput(); err != nil {
		t.Fatalf("check: %v\n%s", err, out)
	}
	serve := command("serve", "--config", "config.yaml")
	testbed.Must(t, serve.Start())
	t.Cleanup(func() { _ = serve.Wait() })
	testbed.Eventually(t, "the archive to reach the primary's end", func() bool {
		status, err := monitor.Fetch(t.Context(), web)
		return err == nil && status.Archive != nil && status.Archive.To == primary.MustPosition(t).String()
	})
	_, err = os.Stat(filepath.Join(dir, "binlogmend-data", "archive", testbed.Origin.File))
	testbed.Must(t, err)
}
