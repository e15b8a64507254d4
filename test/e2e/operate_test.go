package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/corpus"
	"binlogmend/test/testbed"
)

// watchedProxy is a proxy with http.listen and a JSON log.
type watchedProxy struct {
	*testbed.Proxy
	t    *testing.T
	http string
}

func startWatchedProxy(t *testing.T, yaml string, env ...string) watchedProxy {
	p := watchedProxy{t: t, http: testbed.FreeAddress()}
	p.Proxy = testbed.StartProxy(t, testbed.ProxyOptions{YAML: p.config(yaml), Env: env})
	p.awaitPort()
	return p
}

func (p watchedProxy) awaitPort() {
	testbed.Eventually(p.t, "the HTTP port", func() bool { return monitor.Healthy(p.t.Context(), p.http) == nil })
}

func (p watchedProxy) config(yaml string) string {
	return "http: {listen: " + p.http + "}\nlog: {format: json}\nschema_evidence: false\n" + yaml
}

func (p watchedProxy) get(path string) (code int, body string) {
	p.t.Helper()
	response, err := http.Get("http://" + p.http + path)
	testbed.Must(p.t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	testbed.Must(p.t, err)
	return response.StatusCode, string(text)
}

// await waits until a page has the code, and a match for each pattern.
func (p watchedProxy) await(path string, code int, patterns ...string) (body string) {
	p.t.Helper()
	var got int
	if err := testbed.Poll(path, func() (bool, error) {
		got, body = p.get(path)
		return got == code && len(unmatchedPatterns(body, patterns)) == 0, nil
	}); err != nil {
		p.t.Fatalf("%v to give %d and %q; it gives %d:\n%s", err, code, unmatchedPatterns(body, patterns), got, body)
	}
	return body
}

// command runs a command with the proxy's config, and wants its exit code and a match for each pattern.
func (p watchedProxy) command(line string, code int, patterns ...string) {
	p.t.Helper()
	out := testbed.Run(p.t, append(strings.Fields(line), "--config", p.ConfigPath)...)
	if lacking := unmatchedPatterns(out.Stdout+out.Stderr, patterns); out.Code != code || len(lacking) > 0 {
		p.t.Errorf("%s: want exit code %d and %q, got %+v", line, code, lacking, out)
	}
}

func unmatchedPatterns(text string, patterns []string) []string {
	return slices.DeleteFunc(slices.Clone(patterns), func(p string) bool { return regexp.MustCompile("(?m)" + p).MatchString(text) })
}

func (p watchedProxy) replica(id uint32) monitor.Replica {
	p.t.Helper()
	status, err := monitor.Fetch(p.t.Context(), p.http)
	testbed.Must(p.t, err)
	i := slices.IndexFunc(status.Replicas, func(r monitor.Replica) bool { return r.ServerID == id })
	if i < 0 {
		p.t.Fatalf("no replica %d in %+v", id, status)
	}
	return status.Replicas[i]
}

// reload sends SIGHUP, and waits for the line that the log must gain.
func (p watchedProxy) reload(yaml, logged string) {
	p.t.Helper()
	before := strings.Count(p.Log(), logged)
	testbed.Must(p.t, p.WriteConfig(p.config(yaml)))
	testbed.Must(p.t, p.Signal(syscall.SIGHUP))
	testbed.Eventually(p.t, logged, func() bool { return strings.Count(p.Log(), logged) > before })
}

// logIn gives the number of the error, or 0.
func (p watchedProxy) logIn(user, password string) int {
	session, err := testbed.Dial(p.Addr, user, password)
	if err != nil {
		return max(testbed.ErrorCode(err), 1)
	}
	session.Close()
	return 0
}

// beforeItsFlush is a capture of one file, up to the FLUSH TABLES that gives its tables real ids again.
func beforeItsFlush(t *testing.T, c corpus.Case) corpus.Case {
	data, err := os.ReadFile(filepath.Join(c.Dir, testbed.Origin.File))
	testbed.Must(t, err)
	end, flush := binlog.FirstOffset, bytes.Index(data, []byte("FLUSH TABLES"))
	for end+binlog.Event(data[end:]).Size() <= flush {
		end += binlog.Event(data[end:]).Size()
	}
	c.Dir = corpus.Folder(t, corpus.File{Name: testbed.Origin.File, Data: data[:end]})
	return c
}

func TestStatusListsNoTableThatAFlushHasCured(t *testing.T) {
	t.Parallel()
	primary := testbed.StartCapture(t, testbed.MariaDB, corpus.Get(t, "merged-event"), false)
	replica := testbed.Borrow(t, testbed.MariaDB)
	p := startWatchedProxy(t, testbed.Config(primary.Addr))
	testbed.Must(t, replica.Follow(p.Addr, testbed.Origin))
	replica.MustCatchUp(t, primary)
	p.await("/metrics", 200, `^binlogmend_bad_tables 0$`, `^binlogmend_repairs_total{evidence="bytes",kind="split"} 2$`)
}

func TestWatchingAProxy(t *testing.T) {
	t.Parallel()
	primary := testbed.StartCapture(t, testbed.MariaDB, beforeItsFlush(t, corpus.Get(t, "merged-event")), false)
	replica := testbed.Borrow(t, testbed.MariaDB)
	p := startWatchedProxy(t, testbed.Config(primary.Addr))
	testbed.Must(t, replica.Follow(p.Addr, testbed.Origin))
	replica.MustCatchUp(t, primary)
	end := primary.MustPosition(t).String()

	p.await("/readyz", 200)
	p.await("/status", 200, `"state": "live",\s+"position": "`+end+`"`, `"table": "shop.notes",\s+"id": 0`, `"table": "shop.sums"`)
	p.await("/metrics", 200,
		`^binlogmend_primary_up 1$`, `^binlogmend_bad_tables 2$`, `^binlogmend_replicas{state="live"} 1$`,
		`^binlogmend_repairs_total{evidence="bytes",kind="split"} 2$`, `^binlogmend_stops_total{reason="twins"} 0$`,
		`^binlogmend_received_bytes_total \d{4}$`, `^binlogmend_sent_bytes_total \d{4}$`,
		fmt.Sprintf(`^binlogmend_replica_lag_seconds{host="127.0.0.1",server_id="%d",user="repl"} 0$`, replica.ID))
	p.command("status", 0, fmt.Sprintf(`^%d +repl +127.0.0.1:\d+ +live +%s +0s`, replica.ID, end),
		`^Repairs +2 split \(evidence: bytes\)$`, `^shop.notes +0 +mysql-bin.000001:\d+ +FLUSH LOCAL TABLES`)
	p.command("status --json", 0, `"reachable": true`)
	p.command("health --ready", 0, "^ok$")

	primary.Kill()
	p.await("/readyz", 503, "^not ready: .*refused")
	p.await("/healthz", 200)
	p.await("/metrics", 200, `^binlogmend_primary_up 0$`)
	p.command("health", 0, "^ok$")
	p.command("health --ready", 1, "503")
	p.command("status", 0, "does NOT answer")
	testbed.Must(t, primary.Start())
	p.await("/readyz", 200)

	testbed.Must(t, p.Stop())
	p.command("health", 1, "is `binlogmend serve` running")
}

// The alert rules and the manual may name only series that exist, and the manual must name them all.
func TestMetricsMatchTheirDocuments(t *testing.T) {
	t.Parallel()
	primary := testbed.StartCapture(t, testbed.MariaDB, corpus.Get(t, "merged-event"), false)
	replica := testbed.Borrow(t, testbed.MariaDB)
	all := fmt.Sprintf("data_dir: %q\nwitness: {address: %q, user: witness, password: unused}\n", t.TempDir(), replica.Addr)
	p := startWatchedProxy(t, all+testbed.Config(primary.Addr))
	testbed.Must(t, replica.Follow(p.Addr, testbed.Origin))
	replica.MustCatchUp(t, primary)
	p.await("/metrics", 200, `^binlogmend_archive_files 2$`)
	primary.Kill()
	metrics := p.await("/metrics", 200, `^binlogmend_replica_waiting{cause="primary"`)

	alerts, err := os.ReadFile("../../deploy/prometheus/alerts.yaml")
	testbed.Must(t, err)
	manual, err := os.ReadFile("../../docs/monitoring.md")
	testbed.Must(t, err)
	stops, err := os.ReadFile("../../docs/stopped.md") // it has the reasons
	testbed.Must(t, err)
	manual = append(manual, stops...)
	series := regexp.MustCompile(`(binlogmend_\w+)(?:\{(\w+)!?=("\w+")\})?`)
	for _, m := range series.FindAllStringSubmatch(string(alerts)+string(manual), -1) {
		pattern := "^" + m[1] + "[ {]"
		if m[2] != "" {
			pattern += ".*" + m[2] + "=" + m[3]
		}
		if len(unmatchedPatterns(metrics, []string{pattern})) > 0 {
			t.Errorf("there is no series %s", m[0])
		}
	}
	for _, m := range regexp.MustCompile(`TYPE (binlogmend_\w+)|(?:reason|kind|evidence|state)="([\w ]+)"`).FindAllStringSubmatch(metrics, -1) {
		if name := "`" + m[1] + m[2] + "`"; !strings.Contains(string(manual), name) {
			t.Errorf("the manual lacks %s", name)
		}
	}
}

func TestReloadingAProxy(t *testing.T) {
	t.Parallel()
	const (
		newcomer = "  - {user: newcomer, password: hush-hush}\n"
		rules    = "rules:\n- {at: 'mysql-bin.000001:1086', rows: shop.outbox}\n- {at: 'mysql-bin.000001:1310', rows: shop.audit}\n"
		applied  = `"msg":"reloaded the config"`
	)
	capture := corpus.Get(t, "twins-no-evidence")
	primary := testbed.StartCapture(t, testbed.MariaDB, capture, false)
	stuck, bystander := testbed.Borrow(t, testbed.MariaDB), testbed.Borrow(t, testbed.MariaDB)
	base := testbed.Config(primary.Addr)
	p := startWatchedProxy(t, base)
	testbed.Must(t, bystander.Follow(p.Addr, primary.MustPosition(t)))
	testbed.Must(t, stuck.Follow(p.Addr, testbed.Origin))
	_, err := stuck.WaitForError()
	testbed.Must(t, err)

	p.await("/metrics", 200, `^binlogmend_stops_total{reason="twins"} 1$`, `^binlogmend_replicas{state="live"} 1$`,
		fmt.Sprintf(`^binlogmend_replica_stopped{.*server_id="%d".*} 1$`, stuck.ID))
	if code, body := p.get("/readyz"); code != http.StatusOK {
		t.Errorf("a stopped replica made it unready: %s", body)
	}
	p.command("status", 0, fmt.Sprintf(`^%d .* stopped `, stuck.ID), `last error: binlogmend: stop at mysql-bin.000001:1086`)
	connection := p.replica(bystander.ID).Address

	p.reload(base+newcomer+rules+"heel: true\n", "did you mean heal?")
	if old, refused := p.logIn(testbed.User, testbed.Password), p.logIn("newcomer", "hush-hush"); old != 0 || refused != 1045 {
		t.Errorf("after a bad file, the old account gets %d and the new one %d", old, refused)
	}

	p.reload(base+newcomer+rules, applied)
	stuck.MustExec(t, "START SLAVE")
	stuck.MustCatchUp(t, primary)
	stuck.MustHold(t, capture.Tables)
	p.await("/metrics", 200, `^binlogmend_replicas{state="stopped"} 0$`, `^binlogmend_repairs_total{evidence="rule",kind="renumber"} [1-9]`)

	noAccounts, _, _ := strings.Cut(base, "accounts:")
	p.reload(noAccounts+"accounts:\n"+newcomer, applied)
	if gone, added := p.logIn(testbed.User, testbed.Password), p.logIn("newcomer", "hush-hush"); gone != 1045 || added != 0 {
		t.Errorf("the account that was removed gets %d, and the one that was added %d", gone, added)
	}
	primary.MustExec(t, "CREATE DATABASE later")
	bystander.MustCatchUp(t, primary)
	if now := p.replica(bystander.ID).Address; now != connection {
		t.Errorf("a reload dropped a replica: it came from %s, and now from %s", connection, now)
	}
	logIsJSON(t, p.Log(), "ERROR stopped a replica", "WARN used the rule on line 14", "WARN refused a login", "INFO listening")
}

func logIsJSON(t *testing.T, log string, want ...string) {
	for line := range strings.Lines(log) {
		var record struct{ Time, Level, Msg string }
		if json.Unmarshal([]byte(line), &record) != nil || record.Time == "" || strings.Contains(line, "hush") || strings.Contains(line, testbed.Password) {
			t.Errorf("no JSON record, or one with a password: %s", line)
		}
		want = slices.DeleteFunc(want, func(s string) bool { return s == record.Level+" "+record.Msg })
	}
	if len(want) > 0 {
		t.Errorf("no %q in\n%s", want, log)
	}
}

func TestSecretsAndAddressRanges(t *testing.T) {
	t.Parallel()
	primary := testbed.Start(t, testbed.MariaDB, testbed.Options{Binlog: true, NoInnoDB: true})
	file := filepath.Join(t.TempDir(), "password")
	testbed.Must(t, os.WriteFile(file, []byte("hush #1$\r\n"), 0o600))
	yaml := "primary: {address: '" + primary.Addr + "', user: repl, password_env: OF_THE_PRIMARY}\naccounts:\n" +
		"- {user: filed, password_file: '" + file + "'}\n" +
		"- {user: inherited, password_env: OF_A_REPLICA}\n" +
		"- user: hashed\n  password: " + primary.MustValue(t, "SELECT PASSWORD('hush3')") + "\n" +
		"- {user: near, password: 0123, from: [192.0.2.1, 127.0.0.0/8]}\n" +
		"- {user: far, password: 0123, from: [192.0.2.0/24, '::1']}\n"
	p := startWatchedProxy(t, yaml, "OF_THE_PRIMARY="+testbed.Password, "OF_A_REPLICA=hush2")
	want := func(code int, user, password string) {
		t.Helper()
		if got := p.logIn(user, password); got != code {
			t.Errorf("%s with %q gets %d, want %d", user, password, got, code)
		}
	}
	for user, password := range map[string]string{"filed": "hush #1$", "inherited": "hush2", "hashed": "hush3", "near": "0123"} {
		want(0, user, password)
		want(1045, user, password+"x")
	}
	want(1045, "hashed", primary.MustValue(t, "SELECT PASSWORD('hush3')"))
	want(1045, "far", "0123")
	p.command("status", 0, `^Refused logins +6$`) // with none of the secrets in its environment

	testbed.Must(t, os.WriteFile(file, []byte("hush4"), 0o600))
	p.reload(yaml, "reloaded the config")
	want(0, "filed", "hush4")
	want(1045, "filed", "hush #1$")

	for range 20 {
		want(1045, "nobody", "hush5")
	}
	testbed.Must(t, p.Stop())
	logIsJSON(t, p.Log(), "INFO ended")
	if n := strings.Count(p.Log(), "refused a login"); n > 22 || !strings.Contains(p.Log(), `"repeats":`) {
		t.Errorf("27 refusals must be summarised, but take %d lines:\n%s", n, p.Log())
	}
}
