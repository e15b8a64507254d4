package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"binlogmend/test/testbed"
)

// runCheck runs `check`, and wants its exit code and a match for each pattern.
func runCheck(t *testing.T, yaml string, code int, patterns ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	testbed.Must(t, os.WriteFile(path, []byte("listen: 127.0.0.1:0\n"+yaml), 0o600))
	out := testbed.Run(t, "check", "--config", path)
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(out.Stdout) {
			t.Errorf("no match for %s in\n%s", pattern, out.Stdout)
		}
	}
	if out.Code != code || strings.Contains(out.Stdout+out.Stderr, testbed.Password) {
		t.Errorf("want exit code %d and no password, got %+v", code, out)
	}
	return out.Stdout
}

func TestCheckAgainstAPrimary(t *testing.T) {
	for flavor, version := range map[testbed.Flavor]string{
		testbed.MariaDB: `^note +version .* does not have bug`,
		testbed.MySQL57: `^note +version .* does not have bug`,
		testbed.Legacy:  `^ok +version .* has bug #56226`,
	} {
		t.Run(string(flavor), func(t *testing.T) {
			primary := testbed.Start(t, flavor, testbed.Options{Binlog: true, NoInnoDB: true})
			good := testbed.Config(primary.Addr)
			runCheck(t, good, 0, version, `^ok +login`, `^ok +log_bin`, `^ok +dump .* mysql-bin.000001`, `^ok +grants`, `^Ready to serve`)
			runCheck(t, strings.Replace(good, testbed.Password, "not-"+testbed.Password, 1), 1, `^FAIL +login .*Access denied.*\n +Fix: check primary.user`)
			runCheck(t, good+fmt.Sprintf("server_id: %d\n", primary.ID), 1, `^FAIL +server_id .*\n +Fix: choose another`)

			// The fixes that it prints are the whole cure.
			primary.MustExec(t, "CREATE USER bare@'%' IDENTIFIED BY '"+testbed.Password+"'")
			bare := strings.Replace(good, "user: "+testbed.User, "user: bare", 1) + "heal: true\n"
			out := runCheck(t, bare, 1, `^FAIL +dump`, `^warn +grants +without SELECT and TRIGGER`, `^FAIL +grants +heal`, `3 failed`)
			primary.MustExec(t, regexp.MustCompile(`GRANT .*`).FindAllString(out, -1)...)
			if out := runCheck(t, bare, 0, `^ok +grants +RELOAD`); strings.Contains(out, "warn") {
				t.Errorf("after its own fixes:\n%s", out)
			}
		})
	}
}

func TestCheckWithoutABinlog(t *testing.T) {
	primary := testbed.Start(t, testbed.MariaDB, testbed.Options{NoInnoDB: true})
	runCheck(t, testbed.Config(primary.Addr), 1, `^FAIL +log_bin .*\n +Fix: add log-bin`, `1 failed`)
	runCheck(t, strings.Replace(testbed.Config(primary.Addr), "accounts:", "  tls: true\naccounts:", 1), 1, `^FAIL +login .*\n +Fix: .*have_ssl`)
}

func TestCheckReportsEveryLocalFailure(t *testing.T) {
	noAccounts, _, _ := strings.Cut(testbed.Config(testbed.FreeAddress()), "accounts:")
	runCheck(t, noAccounts+"spill_dir: absent\n", 1,
		`^FAIL +accounts`, `^FAIL +spill_dir .*no such file.*absent\n +Fix: `, `^FAIL +login .*refused\n +Fix: check primary.address`, `3 failed`)
	runCheck(t, noAccounts+"heel: true\n", 1, `^FAIL +config .*line 6: heel: unknown key: did you mean heal\?`)
}

func TestCheckTestsDataDir(t *testing.T) {
	base, dir := testbed.Config(testbed.FreeAddress()), t.TempDir()
	runCheck(t, base+"data_dir: "+dir+"/new\narchive: {max_size: 1MiB}\n", 1, `^ok +data_dir .*new is writable`, `1 failed`)
	runCheck(t, base+"data_dir: "+dir+"\narchive: {max_size: 999999GiB}\n", 1, `^warn +data_dir .*may grow.*\n +Fix: .*archive.max_size`)
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("it left %v, %v", left, err)
	}
	testbed.Must(t, os.WriteFile(dir+"/decisions.db", []byte(strings.Repeat("not a store", 99)), 0o600))
	runCheck(t, base+"data_dir: "+dir+"\n", 1, `^FAIL +decisions .*decisions.db`, `2 failed`)
	runCheck(t, base+"data_dir: "+dir+"/decisions.db\n", 1, `^FAIL +data_dir .*not a directory\n +Fix: `, `2 failed`)
}

func TestCheckOfTheConfigAlone(t *testing.T) {
	out := testbed.Run(t, "check", "--config-only", "--config", "../../config.example.yaml")
	if out.Code != 0 || !strings.Contains(out.Stdout, "has the example's password") || strings.Contains(out.Stdout, "login") {
		t.Errorf("got %+v", out)
	}
}
