package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"binlogmend/internal/stream/detour"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// The exit codes of doctor.
const (
	doctorRunning = iota
	doctorDiagnosed
	doctorFailed
	doctorRefused
	doctorUnrelated
	doctorNotCured
)

// patient is a replica, and the way to call doctor for it.
type patient struct {
	*testbed.Server
	t     *testing.T
	login string
	env   []string
}

func newPatient(t *testing.T, replica *testbed.Server) patient {
	return patient{Server: replica, t: t, login: "root@" + replica.Socket, env: []string{"HOME=" + t.TempDir(), "MYSQL_PWD=", "GORACE=atexit_sleep_ms=0"}}
}

// stall follows a server until it fails, and gives the state that a refusal must leave.
func (p patient) stall(address string, options ...string) testbed.Status {
	p.t.Helper()
	testbed.Must(p.t, p.Follow(address, testbed.Origin, options...))
	return p.stalled()
}

func (p patient) stalled() testbed.Status {
	p.t.Helper()
	return awaitStatus(p.t, p.Server, "an error", func(s testbed.Status) bool { return !s.SQLRunning && s.Field("Last_SQL_Error") != "" })
}

// doctor runs it with flags that are parted by spaces, and checks its exit code and its words.
func (p patient) doctor(flags string, code int, words ...string) string {
	p.t.Helper()
	binary, err := testbed.Binary()
	testbed.Must(p.t, err)
	cmd := exec.Command(binary, append([]string{"doctor", "--replica", p.login}, strings.Fields(flags)...)...)
	cmd.Env = append(os.Environ(), p.env...)
	out, _ := cmd.CombinedOutput()
	p.t.Logf("doctor %s\n%s", flags, out)
	if got := cmd.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("exit code %d, want %d", got, code)
	}
	mustMention(p.t, string(out), words...)
	return string(out)
}

// doctorChangesNothing also sees that the replica stays as it is.
func (p patient) doctorChangesNothing(flags string, code int, words ...string) string {
	p.t.Helper()
	state := func() string {
		s := p.MustStatus(p.t)
		_, err := os.Stat(filepath.Join(p.DataDir, s.Field("Relay_Log_File")))
		return fmt.Sprint(s.Executed, s.SQLRunning, s.SQLError, s.Field("Master_Port"), s.Field("Relay_Log_File"), s.Field("Relay_Log_Pos"), err,
			p.MustQuery(p.t, "SHOW GLOBAL STATUS WHERE Variable_name RLIKE '^Com_(change_master|slave_st|st.*_slave)'").Rows)
	}
	before := state()
	out := p.doctor(flags, code, words...)
	if after := state(); after != before {
		p.t.Fatalf("the replica was changed from\n%s to\n%s", before, after)
	}
	return out
}

var doctorCommand = regexp.MustCompile(`(?m)^    (\S.*)$`)

// obey runs the commands that doctor printed: capitals begin SQL, and the rest is for a shell.
func (p patient) obey(out string) {
	p.t.Helper()
	binary, err := testbed.Binary()
	testbed.Must(p.t, err)
	shell := fmt.Sprintf("set -o pipefail; binlogmend() { %q \"$@\"; }\n", binary)
	dir := p.t.TempDir()
	// A command must name its server: this default leads nowhere.
	for name, flags := range map[string]string{"mysql": "-S " + filepath.Join(dir, "none.sock"), "mysqlbinlog": ""} {
		program, err := p.Flavor.Program(name)
		testbed.Must(p.t, err)
		shell += fmt.Sprintf("%s() { %q --no-defaults %s \"$@\"; }\n", name, program, flags)
	}
	for _, m := range doctorCommand.FindAllStringSubmatch(out, -1) {
		if line := m[1]; line[0] <= 'Z' {
			p.MustExec(p.t, strings.Replace(line, `\G`, "", 1))
			continue
		}
		cmd := exec.Command("bash", "-c", shell+m[1])
		cmd.Dir, cmd.Env = dir, append(os.Environ(), p.env...)
		if said, err := cmd.CombinedOutput(); err != nil {
			p.t.Fatalf("%s: %v\n%s", m[1], err, said)
		}
	}
}

// restartIfLegacy is what doctor asks of a 5.1 replica that has run a damaged statement.
func (p patient) restartIfLegacy(args ...string) {
	if p.Flavor == testbed.Legacy {
		p.Kill()
		testbed.Must(p.t, p.Start(append(args, "--skip-slave-start")...))
	}
}

func (p patient) settings() string {
	s := p.MustStatus(p.t)
	info, err := os.ReadFile(filepath.Join(p.DataDir, "master.info"))
	testbed.Must(p.t, err)
	const afterPort = 7 // the retry interval, TLS, the heartbeat, ignored server ids and more
	stored := strings.Split(string(info), "\n")[afterPort:]
	return fmt.Sprint([]string{s.Field("Master_User"), s.Field("Connect_Retry"), s.Field("Replicate_Ignore_DB"), s.Field("Replicate_Ignore_Server_Ids"), s.Field("SQL_Delay")},
		stored[:min(len(stored), 11)], p.MustQuery(p.t, "SHOW VARIABLES LIKE 'relay_log_purge'").Rows)
}

func TestDoctorCuresTheBug(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		c := corpus.Get(t, "trigger-two-widths")
		primary := testbed.StartCapture(t, historyHost(f), c, false)
		proxy := bytesOnlyProxy(t, primary.Addr)
		p := newPatient(t, testbed.Start(t, f, testbed.Options{Binlog: true, Args: []string{"--replicate-ignore-db=scratch"}}))
		options, repair := []string{"MASTER_CONNECT_RETRY=7"}, "--repair --proxy "+proxy.Addr
		if f != testbed.Legacy {
			options = append(options, "MASTER_HEARTBEAT_PERIOD=2.5", "IGNORE_SERVER_IDS=(77)", "MASTER_DELAY=1")
		}
		p.stall(primary.Addr, options...)
		cause := "Cause: bug #56226. The statement at mysql-bin.000001:1071 logs shop.queue and shop.audit under one table id, 0"
		out := p.doctorChangesNothing("", doctorDiagnosed, cause, "read from relay-bin.")
		if warned := strings.Contains(out, "writes a binlog"); warned != (f == testbed.Legacy) {
			t.Errorf("warned of its own binlog: %t", warned)
		}
		elsewhere := "--datadir " + t.TempDir()
		p.doctorChangesNothing(elsewhere, doctorFailed, "not known yet", "--config")
		p.doctorChangesNothing(elsewhere+" --config "+proxy.ConfigPath, doctorDiagnosed, cause, "read from the primary")
		if f == testbed.Legacy {
			p.Kill()
			testbed.Must(t, p.Start())
			p.stalled()
			p.doctorChangesNothing(repair, doctorRefused, "perhaps after a crash", "--skip-slave-start")
			p.restartIfLegacy()
		}
		p.doctorChangesNothing("--proxy "+proxy.Addr, doctorDiagnosed, "MASTER_LOG_FILE='mysql-bin.000001', MASTER_LOG_POS=1003")
		p.doctorChangesNothing("--repair", doctorRefused, "--proxy HOST:PORT")
		p.doctorChangesNothing("--repair --proxy "+primary.Addr, doctorRefused, "no binlogmend proxy")
		p.MustExec(t, "STOP SLAVE", "SET GLOBAL sql_slave_skip_counter = 1")
		p.doctorChangesNothing(repair, doctorRefused, "would skip events")
		p.MustExec(t, "SET GLOBAL sql_slave_skip_counter = 0", "SET GLOBAL relay_log_purge = 0")

		p.env = append(p.env, "BINLOGMEND_PROXY_PWD=wrong")
		p.doctorChangesNothing(repair, doctorRefused, "Access denied", "the proxy's accounts")
		p.env = p.env[:len(p.env)-1]

		settings := p.settings()
		if f != testbed.Legacy {
			mustMention(t, settings, "2.5", "77")
		}
		p.doctor(repair, doctorRunning, "Cured.")
		p.MustCatchUp(t, primary)
		p.MustHold(t, c.Tables)
		if now := p.settings(); now != settings || "127.0.0.1:"+p.MustStatus(t).Field("Master_Port") != proxy.Addr {
			t.Errorf("settings went from %s to %s; %s", settings, now, p.MustStatus(t))
		}
		p.doctorChangesNothing(repair, doctorRunning, "not stalled", "binlogmend scan")
	})
}

// The replica keeps its login in a table, and at first applies in parallel.
func TestDoctorWithOtherSettings(t *testing.T) {
	t.Parallel()
	l := newLedger(false).whole(forge.Sound).whole(forge.Colliding).splits(2)
	primary := l.serve(t, testbed.MariaDB)
	p := newPatient(t, testbed.Start(t, testbed.MySQL57, testbed.Options{Args: []string{
		"--master-info-repository=TABLE", "--relay-log-info-repository=TABLE", "--slave-parallel-workers=2",
	}}))
	repair := "--repair --proxy " + bytesOnlyProxy(t, primary.Addr).Addr
	p.stall(primary.Addr)
	p.doctorChangesNothing(repair, doctorFailed, "parallel workers")
	testbed.Must(t, p.Reset())
	p.MustExec(t, "SET GLOBAL slave_parallel_workers = 0")
	p.stall(primary.Addr, "MASTER_HEARTBEAT_PERIOD=2.5")
	p.doctor(repair, doctorRunning, "MASTER_HEARTBEAT_PERIOD=2.5", "Cured.")
	p.MustCatchUp(t, primary)
	p.MustHold(t, l.all())
}

func TestDoctorSaysHowToGoBack(t *testing.T) {
	t.Parallel()
	l := newLedger(false).whole(forge.Colliding).splits(2)
	primary := l.serve(t, testbed.MariaDB)
	p := newPatient(t, testbed.Borrow(t, testbed.MariaDB))
	p.stall(primary.Addr)

	// Only doctor has the password of this proxy.
	locked := testbed.StartProxy(t, testbed.ProxyOptions{YAML: strings.TrimSuffix(testbed.Config(primary.Addr), "\n") + "2\nschema_evidence: false\n"})
	insider := p
	insider.env = append([]string{"BINLOGMEND_PROXY_PWD=" + testbed.Password + "2"}, p.env...)
	_, back, _ := strings.Cut(insider.doctor("--repair --wait 300ms --proxy "+locked.Addr, doctorNotCured), "To point it back")
	p.obey(back)

	p.MustExec(t, fmt.Sprintf("START SLAVE UNTIL MASTER_LOG_FILE = 'mysql-bin.000001', MASTER_LOG_POS = %d", l.ends[2].Offset))
	p.stalled()
	p.doctor("--repair --proxy "+bytesOnlyProxy(t, primary.Addr).Addr, doctorRunning, "Cured.")
	awaitStatus(t, p.Server, "the UNTIL", func(s testbed.Status) bool { return !s.SQLRunning })
	p.MustHold(t, l.upTo(2))
}

// The CREATE commits, so the executed position lies inside the transaction.
func TestDoctorInsideCreateSelect(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		c := corpus.Get(t, "create-select")
		primary := testbed.StartCapture(t, historyHost(f), c, false)
		proxy := bytesOnlyProxy(t, primary.Addr)
		p, repair := newPatient(t, testbed.Borrow(t, f)), "--repair --proxy "+proxy.Addr
		p.stall(primary.Addr)
		if f == testbed.Legacy {
			p.doctorChangesNothing(repair, doctorRefused, "saw error 1610", "--skip-slave-start")
			p.restartIfLegacy()
		}
		p.doctor(repair, doctorRunning, "MASTER_LOG_POS=1430", "Cured.")
		p.MustCatchUp(t, primary)
		p.MustHold(t, c.Tables)
	})
}

func TestDoctorAfterACrashOf51(t *testing.T) {
	testbed.Need(t, testbed.Legacy)
	t.Parallel()
	c := corpus.Get(t, "same-width")
	primary := testbed.StartCapture(t, testbed.Legacy, c, false)
	repair := "--repair --proxy " + bytesOnlyProxy(t, primary.Addr).Addr
	p := newPatient(t, testbed.Start(t, testbed.Legacy, testbed.Options{}))
	testbed.Must(t, p.ChangeMaster(primary.Addr, testbed.Origin))
	_ = p.Exec("START SLAVE") // it may crash before it answers
	// Whether the overrun kills it depends on its heap.
	testbed.Eventually(t, "a crash or an error", func() bool {
		s, _ := p.Status()
		return !p.Running() || s.SQLError != ""
	})
	p.Kill()
	p.doctor(repair, doctorFailed, "--skip-slave-start")
	p.restartIfLegacy()
	p.doctor(repair, doctorRunning, "Cured.")
	p.MustCatchUp(t, primary)
	p.MustHold(t, c.Tables)
}

// A newer server stops at a collision's maps, so only an earlier statement of the transaction can be left.
func TestDoctorRefusesHalfATransaction(t *testing.T) {
	eachNewerFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(false)
		l.log.Query("shop", "CREATE TABLE marks (id INT PRIMARY KEY) ENGINE=MyISAM")
		marks := forge.NewTable(90, "marks", forge.Key)
		l.log.Begin()
		l.log.Statement([]*forge.Table{marks}, marks.Insert(forge.Int32(1)))
		l.log.Statement(forge.SplitTables(), forge.SplitRows(1)...)
		l.log.Commit()
		primary := l.record(append(splitLines[:3:3], "shop.marks\t%d")...).serve(t, testbed.MariaDB)
		repair := "--repair --proxy " + bytesOnlyProxy(t, primary.Addr).Addr
		p := newPatient(t, testbed.Borrow(t, f))
		p.stall(primary.Addr)
		p.MustHold(t, "shop.marks\t1\n")
		words := []string{"Cause: bug #56226", "may remain in shop.marks (MyISAM), and", "--undone shop.marks", "mysqldump --master-data=2 shop marks"}
		p.doctorChangesNothing(repair, doctorRefused, words...)
		p.MustExec(t, "START SLAVE")
		awaitStatus(t, p.Server, "a duplicate key", func(s testbed.Status) bool { return s.SQLErrno == 1062 && !s.SQLRunning })
		p.doctorChangesNothing(repair+" --undone shop.other", doctorRefused, words...)
		p.MustExec(t, "DELETE FROM shop.marks")
		p.doctor(repair+" --undone shop.marks", doctorRunning, "Cured.")
		p.MustCatchUp(t, primary)
		p.MustHold(t, l.all())
	})
}

func TestDoctorWithMyISAM(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		c := corpus.Get(t, "myisam-three-tables")
		primary := testbed.StartCapture(t, historyHost(f), c, true)
		repair := "--repair --proxy " + bytesOnlyProxy(t, primary.Addr).Addr
		p := newPatient(t, testbed.Start(t, f, testbed.Options{NoInnoDB: true}))
		p.stall(primary.Addr)
		if f != testbed.Legacy { // it has written no row of the statement
			p.doctor(repair, doctorRunning, "No non-transactional table holds", "Cured.")
			p.MustCatchUp(t, primary)
			p.MustHold(t, c.Tables)
			return
		}
		p.doctorChangesNothing(repair, doctorRefused, "--skip-slave-start")
		p.restartIfLegacy()
		out := p.doctorChangesNothing(repair, doctorRefused, "shop.audit (MyISAM), shop.orders (MyISAM) and shop.totals (MyISAM)", "meant for another table")
		// Copy the tables again, as it says.
		p.restartIfLegacy(regexp.MustCompile(`--replicate-ignore-table=\S+`).FindAllString(out, -1)...)
		p.doctor(repair+" "+regexp.MustCompile(`--undone \S+`).FindString(out), doctorRunning, "Cured.")
		p.MustCatchUp(t, primary)
		dump := f.Run(t, "mysqldump", append([]string{"-uroot", "-S", primary.Socket}, strings.Fields(regexp.MustCompile(`mysqldump (.*) >`).FindStringSubmatch(out)[1])...)...)
		path := filepath.Join(t.TempDir(), "copy.sql")
		testbed.Must(t, os.WriteFile(path, []byte(dump.Stdout), 0o600))
		p.obey("    " + regexp.MustCompile(`(mysql -u .* < )copy.sql`).FindStringSubmatch(out)[1] + path)
		p.MustHold(t, c.Tables)
	})
}

func TestDoctorDoesNotBlameAPlainDuplicateKey(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(false).whole(forge.Sound)
		lone, orders := forge.NewTable(0, "queue", forge.Key), forge.NewTable(90, "orders", forge.Key, forge.Int, forge.Int)
		l.log.Transaction([]*forge.Table{lone}, lone.Insert(forge.Int32(2)))
		l.record().log.Begin()
		l.log.Statement([]*forge.Table{orders}, orders.Insert(forge.Int32(9), nil, nil))
		l.log.Statement(forge.SplitTables(), forge.SplitRows(3)...)
		l.log.Commit()
		primary := l.serve(t, historyHost(f))
		repair := "--repair --quarantine " + t.TempDir() + " --proxy " + bytesOnlyProxy(t, primary.Addr).Addr
		p := newPatient(t, testbed.Borrow(t, f))
		testbed.Must(t, p.ChangeMaster(primary.Addr, testbed.Origin))
		mustRunUntil(t, p.Server, l.ends[0])
		p.MustExec(t, "INSERT INTO shop.orders (id) VALUES (1), (9)", "INSERT INTO shop.queue VALUES (2)")
		for _, step := range []struct{ finding, cure string }{
			{"No tables share an id in the transaction at " + l.ends[0].String(), "DELETE FROM shop.orders WHERE id = 1"},
			{"No tables share an id in the transaction at " + l.ends[1].String(), "DELETE FROM shop.queue WHERE id = 2"},
			{"the event that failed is sound", "DO 0"},
		} {
			p.MustExec(t, "STOP SLAVE", "START SLAVE")
			p.stalled()
			p.doctorChangesNothing(repair, doctorUnrelated, "Cause: none of those", "error 1062", "Duplicate entry", step.finding)
			p.MustExec(t, step.cure)
		}
	})
}

func TestDoctorOnAStopByTheProxy(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(false).whole(forge.Sound).splits(1)
		forge.Twins(l.log, 3)
		primary := l.serve(t, historyHost(f))
		proxy := bytesOnlyProxy(t, primary.Addr)
		p := newPatient(t, testbed.Borrow(t, f))

		// It has executed one transaction, and its read position is in a detour that never was.
		testbed.Must(t, p.ChangeMaster(primary.Addr, testbed.Origin))
		mustRunUntil(t, p.Server, l.ends[1])
		testbed.Must(t, p.ChangeMaster(proxy.Addr, l.ends[1]))
		p.loseReadPosition(detour.Name{Start: l.ends[0]}.String(), l.ends[0].Offset+1)
		await1236(t, p.Server)
		p.MustExec(t, "STOP SLAVE SQL_THREAD")
		p.obey(p.doctorChangesNothing("", doctorDiagnosed, "first let the replica apply its relay logs"))
		p.obey(p.doctorChangesNothing("", doctorDiagnosed, "the proxy stopped this replica",
			fmt.Sprintf("CHANGE MASTER TO MASTER_LOG_FILE='mysql-bin.000001', MASTER_LOG_POS=%d;", l.ends[1].Offset)))

		_, message := await1236(t, p.Server)
		p.MustHold(t, l.upTo(2))
		explain := "binlogmend explain --config " + proxy.ConfigPath + " " + regexp.MustCompile(`mysql-bin\.\d+:\d+`).FindString(message) + "\n"
		p.doctorChangesNothing("--config "+proxy.ConfigPath, doctorDiagnosed, "(shop.audit, shop.outbox)", explain)

		// Nor is a replica moved to a proxy that would stop it at once.
		if f != testbed.Legacy { // which would apply the twins wrongly, with no error
			repoint(t, p.Server, primary.Addr)
			p.stalled()
			p.doctorChangesNothing("--repair --config "+proxy.ConfigPath+" --proxy "+proxy.Addr, doctorRefused, "Cause: bug #56226", explain)
		}
	})
}

func TestDoctorOnALimitOfTheProxy(t *testing.T) {
	t.Parallel()
	l := newLedger(false)
	forge.LargeRows(2<<20)(l.log, 1)
	proxy := testbed.StartProxy(t, testbed.ProxyOptions{Primary: l.serve(t, testbed.MariaDB).Addr, Extra: "schema_evidence: false\nlimits: {event: 1MiB}\n"})
	p := newPatient(t, testbed.Borrow(t, testbed.MariaDB))
	testbed.Must(t, p.Follow(proxy.Addr, testbed.Origin))
	await1236(t, p.Server)
	p.doctorChangesNothing("", doctorDiagnosed, "limits.event", "restart the proxy (SIGHUP does not")
}

// loseReadPosition rewrites master.info, for CHANGE MASTER would set the executed position too.
func (p patient) loseReadPosition(file string, offset uint64) {
	testbed.Must(p.t, p.Stop())
	path := filepath.Join(p.DataDir, "master.info")
	text, err := os.ReadFile(path)
	testbed.Must(p.t, err)
	lines := bytes.Split(text, []byte("\n"))
	lines[1], lines[2] = []byte(file), fmt.Append(nil, offset)
	testbed.Must(p.t, os.WriteFile(path, bytes.Join(lines, []byte("\n")), 0o600))
	testbed.Must(p.t, p.Start())
}

func TestDoctorLogin(t *testing.T) {
	t.Parallel()
	p := newPatient(t, testbed.Borrow(t, testbed.MariaDB))
	const loggedIn = "this server is no replica"
	p.login = testbed.User + "@" + p.Addr
	p.MustExec(t, "GRANT SLAVE MONITOR ON *.* TO "+testbed.User)
	defer p.MustExec(t, "REVOKE SLAVE MONITOR ON *.* FROM "+testbed.User)
	p.doctor("", doctorFailed, "Access denied", "MYSQL_PWD")
	p.doctor("-p", doctorFailed, "needs a terminal")

	home := t.TempDir()
	file := filepath.Join(home, ".my.cnf")
	testbed.Must(t, os.WriteFile(file, fmt.Appendf(nil, "[client]\nuser = %s\npassword = %q\n", testbed.User, testbed.Password), 0o600))
	with := func(env ...string) patient {
		return patient{p.Server, t, p.login, append(p.env[:len(p.env):len(p.env)], env...)}
	}
	with("MYSQL_PWD="+testbed.Password).doctor("", doctorFailed, loggedIn)
	with("MYSQL_PWD=wrong", "HOME="+home).doctor("", doctorFailed, "Access denied")
	p.login = p.Addr
	with("HOME="+home).doctor("", doctorFailed, loggedIn)
	with("MYSQL_PWD=wrong").doctor("--defaults-file "+file, doctorFailed, loggedIn)
}
