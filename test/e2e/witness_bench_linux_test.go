package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/testbed"
)

// BenchmarkWitnessLag has 200 twins transactions a second written for 15 s, and times how long the witness takes to pass the primary's end.
func BenchmarkWitnessLag(b *testing.B) {
	for _, f := range []testbed.Flavor{testbed.MariaDB, testbed.Legacy} {
		for _, engine := range []string{"InnoDB", "MyISAM"} {
			b.Run(string(f)+"/"+engine, func(b *testing.B) { measureWitnessLag(b, f, engine) })
		}
	}
}

func measureWitnessLag(b *testing.B, f testbed.Flavor, engine string) {
	r := newTwinsRig(b, f, "1m")
	if engine == "MyISAM" {
		r.primary.MustExec(b, "GRANT LOCK TABLES ON *.* TO repl@'%'")
	}
	r.begin(b, twinsCase{engine: engine, setup: hotCounters})
	load, began := startTwinsLoad(b, r.primary, 240), time.Now() // a sixth of its statements find no row
	var lags []time.Duration
	for time.Since(began) < 15*time.Second {
		asked := time.Now()
		testbed.Must(b, r.replica.WaitFor(r.primary.MustPosition(b)))
		lags = append(lags, time.Since(asked))
	}
	load.stop()
	r.mustMatch(b)
	slices.Sort(lags)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(lags[len(lags)/2].Seconds(), "s-median-lag")
	b.ReportMetric(lags[len(lags)-1].Seconds(), "s-worst-lag")
	b.ReportMetric(time.Duration(load.longest.Load()).Seconds(), "s-slowest-write")
}

// BenchmarkSettleBacklog settles 100,000 statements that each write both twins, which have a million rows each.
func BenchmarkSettleBacklog(b *testing.B) {
	for _, c := range []twinsCase{
		{name: "key", columns: "id INT PRIMARY KEY, v INT, note VARCHAR(40)", engine: "InnoDB", work: "UPDATE %s SET v = v + 1 WHERE id = %s"},
		{name: "no-key", columns: "id INT, v INT, note VARCHAR(40)", engine: "InnoDB", work: "INSERT INTO %s VALUES (%s, 0, 'a row like the others')"},
		{name: "no-key-MyISAM", columns: "id INT, v INT, note VARCHAR(40)", engine: "MyISAM", work: "INSERT INTO %s VALUES (%s, 0, 'a row like the others')"},
	} {
		b.Run(c.name, func(b *testing.B) { measureBacklog(b, c) })
	}
}

func measureBacklog(b *testing.B, c twinsCase) {
	const statements = 100_000
	roomy := []string{"--innodb-buffer-pool-size=256M", "--innodb-log-file-size=64M"}
	primary, replica := testbed.Start(b, testbed.MariaDB, testbed.Options{Binlog: true, Args: roomy}), testbed.Start(b, testbed.MariaDB, testbed.Options{Args: roomy})
	for _, server := range []*testbed.Server{primary, replica} {
		server.MustExec(b, "CREATE DATABASE w")
		for _, table := range []string{"a", "b"} {
			runInW(b, server, fmt.Sprintf("SET sql_log_bin = 0, unique_checks = 0, foreign_key_checks = 0 | CREATE TABLE %s (%s) ENGINE=%s | "+
				"INSERT INTO %[1]s SELECT seq, 0, 'a row like the others' FROM seq_1_to_1000000", table, c.columns, c.engine))
		}
	}
	runInW(b, primary, "SET sql_log_bin = 0 | CREATE FUNCTION work(n INT) RETURNS INT BEGIN "+
		fmt.Sprintf(c.work, "a", "1 + n * 7")+"; "+fmt.Sprintf(c.work, "b", "1 + n * 9")+"; RETURN n; END")
	start := primary.MustPosition(b)
	for n := 0; n < statements; n += statements / 10 {
		runInW(b, primary, fmt.Sprintf("FOR n IN %d..%d DO DO work(n); END FOR", n, n+statements/10-1))
	}
	zeroIDsInPlace(b, filepath.Join(primary.DataDir, start.File))
	proxy := testbed.StartProxy(b, testbed.ProxyOptions{Primary: primary.Addr, Extra: dataDirConfig(b) + "archive: false\n"})
	testbed.Must(b, replica.Follow(proxy.Addr, start))
	_, err := replica.WaitForError()
	testbed.Must(b, err)

	binary, err := testbed.Binary()
	testbed.Must(b, err)
	settle, began := exec.Command(binary, "settle", "--config", proxy.ConfigPath, "--replica", "root@"+replica.Addr), time.Now()
	out, err := settle.CombinedOutput()
	b.Logf("%s", out)
	testbed.Must(b, err)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(time.Since(began).Seconds(), "s")
	b.ReportMetric((settle.ProcessState.UserTime() + settle.ProcessState.SystemTime()).Seconds(), "s-CPU")
	// Linux starts a child's peak at its parent's, so run no larger benchmark before this one.
	b.ReportMetric(float64(settle.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)*1024/1e6, "MB")
}

// zeroIDsInPlace damages a binlog file with no checksums under an idle server.
func zeroIDsInPlace(b *testing.B, path string) {
	data, err := os.ReadFile(path)
	testbed.Must(b, err)
	for _, e := range binlog.Events(data[binlog.FirstOffset:]) {
		testbed.ZeroID(e)
	}
	testbed.Must(b, os.WriteFile(path, data, 0o600))
}
