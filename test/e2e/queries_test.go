package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/test/testbed"
)

// guestRig is a primary, and a proxy that passes on the statements of the accounts app and stranger. The primary knows only app.
type guestRig struct {
	primary *testbed.Server
	proxy   *testbed.Proxy
}

func TestClientsAtTheProxysAddress(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		r := guestRig{primary: testbed.Start(t, f, testbed.Options{Binlog: true, Args: []string{"--local-infile=1"}})}
		r.primary.MustExec(t, "CREATE DATABASE mine", "CREATE DATABASE theirs", "CREATE TABLE theirs.secrets (id INT)",
			"CREATE TABLE mine.t (id INT PRIMARY KEY, body LONGBLOB) ENGINE=InnoDB", "CREATE PROCEDURE mine.twice() BEGIN SELECT 1; SELECT 2; END",
			"CREATE USER app@'%' IDENTIFIED BY 'own'", "GRANT ALL ON mine.* TO app@'%'", "FLUSH LOGS")
		r.proxy = testbed.StartProxy(t, testbed.ProxyOptions{Primary: r.primary.Addr,
			Extra: "  - {user: app, password: own, queries: true}\n  - {user: stranger, password: own, queries: true}\n"})
		t.Run("own answers are the server's", r.ownAnswers)
		t.Run("nothing reaches the primary without the key", r.nothingPassed)
		t.Run("the primary's grants decide", r.grants)
		t.Run("session state", r.sessionState)
		t.Run("large values and many rows", r.large)
		t.Run("prepared statements", r.prepared)
		t.Run("the server's own programs", r.programs)
		t.Run("a replica needs no account on the primary", r.replica)
		t.Run("KILL", r.kill)
		t.Run("a client that leaves", r.leave)
		t.Run("a session that the primary ends", r.lostSession)
	})
}

func connectGuest(t *testing.T, address, user, password string) *client.Conn {
	t.Helper()
	conn, err := client.Connect(address, user, password, "", func(c *client.Conn) error {
		c.ReadTimeout = testbed.Patience
		_ = c.SetCapability(mysql.CLIENT_MULTI_STATEMENTS)
		_ = c.SetCapability(mysql.CLIENT_MULTI_RESULTS)
		_ = c.SetCapability(mysql.CLIENT_FOUND_ROWS)
		return c.SetCollation("latin1_german1_ci")
	})
	testbed.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (r guestRig) app(t *testing.T) *client.Conn { return connectGuest(t, r.proxy.Addr, "app", "own") }

func (r guestRig) plain(t *testing.T) *client.Conn {
	return connectGuest(t, r.proxy.Addr, testbed.User, testbed.Password)
}

// guestRun runs statements, and gives the last one's first value, if it has one.
func guestRun(t *testing.T, c *client.Conn, statements ...string) (first string) {
	t.Helper()
	for _, statement := range statements {
		result, err := c.Execute(statement)
		if err != nil {
			t.Fatalf("%.80s: %v", statement, err)
		}
		if result.HasResultset() {
			first, _ = result.GetString(0, 0)
		}
	}
	return strings.Clone(first)
}

func guestMustFail(t *testing.T, c *client.Conn, statement string, code int, parts ...string) {
	t.Helper()
	_, err := c.Execute(statement)
	if testbed.ErrorCode(err) != code {
		t.Fatalf("%.80s: got %v, want error %d", statement, err, code)
	}
	mustMention(t, err.Error(), parts...)
}

// typedAnswer gives the names of the columns, and each value with the kind that a driver makes of it.
func typedAnswer(t *testing.T, c *client.Conn, statement string) (answer []string) {
	t.Helper()
	result, err := c.Execute(statement)
	if err != nil {
		t.Fatalf("%s: %v", statement, err)
	}
	for _, field := range result.Fields {
		answer = append(answer, fmt.Sprintf("%q, decimal %t", field.Name, field.Type == mysql.MYSQL_TYPE_NEWDECIMAL))
	}
	for _, row := range result.Values {
		for _, v := range row {
			answer = append(answer, v.String()) // text has quotes, and numbers and NULL have none
		}
	}
	return answer
}

func (r guestRig) ownAnswers(t *testing.T) {
	direct, proxied := connectGuest(t, r.primary.Addr, "root", ""), r.plain(t)
	for _, statement := range []string{
		"SELECT 1", "select 1 as one, 'a' `b c`, NULL, '', -2, 1.50, -0.5, 1 + 2*3, 18446744073709551615, TRUE, 'it''s'",
		"SELECT 1 FROM DUAL", "SELECT 1 LIMIT 0", "/* ping */ SELECT  2 ; ", "SELECT @never_set, DATABASE()",
		"SELECT VERSION() AS version", "select @@version_comment limit 1", "SELECT @@server_id /*!50038 , @@hostname*/",
		"SELECT @@GLOBAL.binlog_format, @@log_bin, @@read_only, @@SQL_MODE, @@session.wait_timeout, @@max_allowed_packet",
		"SHOW VARIABLES LIKE 'binlog\\_format'", "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'no_such')",
	} {
		if got, want := typedAnswer(t, proxied, statement), typedAnswer(t, direct, statement); !reflect.DeepEqual(got, want) {
			t.Errorf("%s\n got %v\nwant %v", statement, got, want)
		}
	}
	for _, statement := range []string{"SHOW MASTER STATUS", "SHOW BINARY LOGS"} {
		testbed.Eventually(t, statement+" to agree", func() bool { // MariaDB logs checkpoints of its own accord
			want := typedAnswer(t, direct, statement)
			if r.primary.Flavor == testbed.Legacy && statement == "SHOW BINARY LOGS" {
				want[3] = "0" // without SUPER, the size of an earlier file is not known
			}
			return reflect.DeepEqual(typedAnswer(t, proxied, statement), want)
		})
	}
	first, second := proxied.GetConnectionID(), r.plain(t).GetConnectionID()
	if asked := guestRun(t, proxied, "SELECT CONNECTION_ID()"); asked != fmt.Sprint(first) || first < 1<<31-100 || first >= 1<<31 || second >= first {
		t.Errorf("the greetings give the ids %d and %d, and CONNECTION_ID() the first as %s", first, second, asked)
	}
}

func (r guestRig) nothingPassed(t *testing.T) {
	r.primary.MustExec(t, "SET GLOBAL log_output = 'TABLE', GLOBAL general_log = 1")
	defer r.primary.MustExec(t, "SET GLOBAL general_log = 0")
	c := r.plain(t)
	guestRun(t, c, "SELECT 'marker'", "SHOW MASTER STATUS /* marker */", "SHOW VARIABLES LIKE 'marker'")
	guestMustFail(t, c, "SELECT 'marker' FROM mine.t", 1235, "queries: true")
	guestMustFail(t, c, "KILL 1 /* marker */", 1094)
	_, err := c.Prepare("SELECT 'marker', ?")
	mustMention(t, fmt.Sprint(err), "queries: true")
	guestRun(t, r.app(t), "DO 'passed'")
	heard := fmt.Sprint(r.primary.MustQuery(t, "SELECT argument FROM mysql.general_log").Rows)
	if strings.Contains(heard, "marker") || !strings.Contains(heard, "passed") {
		t.Errorf("the primary heard %s", heard)
	}
}

func (r guestRig) grants(t *testing.T) {
	c := r.app(t)
	if user := guestRun(t, c, "SELECT CURRENT_USER()"); user != "app@%" {
		t.Errorf("the statement ran as %s", user)
	}
	guestMustFail(t, c, "SELECT * FROM theirs.secrets", 1142, "'app'") // which the proxy's own account may read
	guestMustFail(t, c, "SELEC", 1064)
	if _, err := client.Connect(r.proxy.Addr, "app", "own", "theirs"); testbed.ErrorCode(err) != 1044 {
		t.Errorf("a login to a database that is not the account's: %v", err)
	}
	stranger := connectGuest(t, r.proxy.Addr, "stranger", "own")
	guestMustFail(t, stranger, "SELECT * FROM mine.t", 1045, "'stranger'")
	guestRun(t, stranger, "SET NAMES utf8", "SELECT 1", "SHOW MASTER STATUS") // enough to reach a dump
}

func (r guestRig) sessionState(t *testing.T) {
	c := r.app(t)
	testbed.Must(t, c.UseDB("mine"))
	guestRun(t, c, "SET @x = 5, sql_mode = 'ANSI_QUOTES'", "SET autocommit = 0", "INSERT INTO t VALUES (1, 'a')")
	state := guestRun(t, c, "SELECT CONCAT_WS(' ', @x, DATABASE(), @@collation_connection)") + " " + guestRun(t, c, "SELECT @@sql_mode")
	if state != "5 mine latin1_german1_ci ANSI_QUOTES" {
		t.Errorf("the session is %q", state)
	}
	if guestRun(t, c, "SELECT CONNECTION_ID()") != fmt.Sprint(c.GetConnectionID()) || !c.IsInTransaction() || c.IsAutoCommit() {
		t.Errorf("the proxy's own answer has another id, or leaves the flags as %s", c.StatusString())
	}
	if result, err := c.Execute("UPDATE t SET body = 'a'"); err != nil || result.AffectedRows != 1 {
		t.Errorf("an update that changes nothing does not count the rows found: %v", err)
	}
	var values []string
	_, err := c.ExecuteMultiple("ROLLBACK; SELECT COUNT(*) FROM t; CALL twice()", func(result *mysql.Result, err error) {
		testbed.Must(t, err)
		if result.HasResultset() {
			values = append(values, result.Values[0][0].String())
		}
	})
	if err != nil || fmt.Sprint(values) != "[0 1 2]" {
		t.Errorf("several statements give %v (%v)", values, err)
	}
	guestRun(t, c, "COMMIT")
}

func (r guestRig) large(t *testing.T) {
	const packet = 1<<24 - 1
	c := r.app(t)
	for _, size := range []int{packet - len("\x03SELECT LENGTH('')"), packet + 1} { // the first fills a packet exactly
		if got := guestRun(t, c, "SELECT LENGTH('"+strings.Repeat("x", size)+"')"); got != fmt.Sprint(size) {
			t.Errorf("a string of %d bytes arrives as %s", size, got)
		}
	}
	for _, size := range []int{packet - 4, packet + 1} { // likewise; the second row begins as an EOF does
		if got := guestRun(t, c, fmt.Sprintf("SELECT REPEAT('x', %d)", size)); got != strings.Repeat("x", size) {
			t.Errorf("a value of %d bytes arrives as %d", size, len(got))
		}
	}
	// The answer has no end in sight, so any row that arrives has been streamed.
	enough, rows := errors.New("enough"), 0
	err := c.ExecuteSelectStreaming(endlessQuery, new(mysql.Result), func([]mysql.FieldValue) error {
		rows++
		if rows == 100_000 {
			return enough
		}
		return nil
	}, nil)
	mustMention(t, fmt.Sprint(err), "enough")
	_ = c.Close()
	r.awaitRunning(t, "endless", false)
}

var endlessQuery = func() string {
	tables := make([]string, 20)
	for i := range tables {
		tables[i] = fmt.Sprint("(SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4) t", i)
	}
	return "SELECT 'endless' FROM " + strings.Join(tables, ", ")
}()

func (r guestRig) prepared(t *testing.T) {
	c := r.app(t)
	insert, err := c.Prepare("INSERT INTO mine.t VALUES (?, ?)")
	testbed.Must(t, err)
	for id, body := range []string{"", strings.Repeat("b", 100_000)} {
		_, err := insert.Execute(id+10, body)
		testbed.Must(t, err)
	}
	if _, err := insert.Execute(10, nil); testbed.ErrorCode(err) != 1062 {
		t.Errorf("a duplicate key: %v", err)
	}
	testbed.Must(t, insert.Close())
	result, err := c.Execute("SELECT LENGTH(body) FROM mine.t WHERE id >= ? ORDER BY id", 10)
	testbed.Must(t, err)
	if len(result.Values) != 2 || result.Values[1][0].AsInt64() != 100_000 {
		t.Errorf("the table holds %v", result.Values)
	}
	testbed.Must(t, c.UseDB("mine"))
	if fields, err := c.FieldList("t", ""); err != nil || len(fields) != 2 {
		t.Errorf("the table has %d fields (%v)", len(fields), err)
	}
}

func (r guestRig) programs(t *testing.T) {
	host, port, _ := net.SplitHostPort(r.proxy.Addr)
	run := func(program, want string, args ...string) {
		t.Helper()
		out := r.primary.Flavor.Run(t, program, append([]string{"-h" + host, "-P" + port, "-uapp", "-pown"}, args...)...)
		if out.Code != 0 || !strings.Contains(out.Stdout, want) {
			t.Errorf("%s %s: want %q, got %+v", program, args, want, out)
		}
	}
	var lines strings.Builder
	for id := range 5000 {
		fmt.Fprintf(&lines, "%d\tloaded\n", id+100)
	}
	path := filepath.Join(t.TempDir(), "rows")
	testbed.Must(t, os.WriteFile(path, []byte(lines.String()), 0o600))
	run("mysql", "5000\n", "--local-infile", "mine", "-e", "LOAD DATA LOCAL INFILE '"+path+"' INTO TABLE t; SELECT COUNT(*) FROM t WHERE body = 'loaded'")
	run("mysqladmin", "Uptime: ", "status")
	run("mysqladmin", "alive", "ping")
}

func (r guestRig) replica(t *testing.T) {
	from := r.primary.MustPosition(t)
	r.primary.MustExec(t, "CREATE DATABASE followed")
	replica := testbed.Borrow(t, r.primary.Flavor)
	testbed.Must(t, replica.Follow(r.proxy.Addr, from, "MASTER_USER='stranger'", "MASTER_PASSWORD='own'"))
	replica.MustCatchUp(t, r.primary)
	replica.MustExec(t, "DROP DATABASE followed")
}

// awaitRunning waits until the account app runs a statement with a word on the primary, or none.
func (r guestRig) awaitRunning(t *testing.T, word string, running bool) {
	t.Helper()
	testbed.Eventually(t, fmt.Sprint("running to be ", running, " for ", word), func() bool {
		count := r.primary.MustValue(t, "SELECT COUNT(*) FROM information_schema.processlist WHERE user = 'app' AND info LIKE '%"+word+"%'")
		return running == (count != "0")
	})
}

// startBusy starts a statement that never ends, and that takes no notice of a closed socket.
func (r guestRig) startBusy(t *testing.T, c *client.Conn, word string) (ended <-chan error) {
	t.Helper()
	result := make(chan error, 1)
	go func() {
		_, err := c.Execute(strings.Replace(endlessQuery, "'endless'", "SUM(RAND()) AS "+word, 1))
		result <- err
	}()
	r.awaitRunning(t, word, true)
	return result
}

func (r guestRig) kill(t *testing.T) {
	victim, killer := r.app(t), r.app(t)
	id := victim.GetConnectionID()
	guestMustFail(t, r.plain(t), fmt.Sprint("KILL ", id), 1095)
	guestMustFail(t, killer, fmt.Sprint("KILL ", id-1000), 1094)
	guestMustFail(t, killer, "KILL "+r.primary.MustValue(t, "SELECT CONNECTION_ID()"), 1095) // the primary's refusal

	ended := r.startBusy(t, victim, "interrupted")
	guestRun(t, killer, fmt.Sprint("KILL QUERY ", id))
	if err := <-ended; testbed.ErrorCode(err) != 1317 {
		t.Errorf("the statement ends with %v", err)
	}
	ended = r.startBusy(t, victim, "killed")
	guestRun(t, killer, fmt.Sprint("KILL CONNECTION ", id))
	if err := <-ended; err == nil || victim.Ping() == nil {
		t.Errorf("the connection outlives its KILL (%v)", err)
	}
	r.awaitRunning(t, "killed", false)
}

func (r guestRig) leave(t *testing.T) {
	c := r.app(t)
	guestRun(t, c, "BEGIN", "INSERT INTO mine.t VALUES (2, 'left')")
	socket := c.Conn.Conn
	ended := r.startBusy(t, c, "abandoned")
	_ = socket.Close()
	<-ended
	r.awaitRunning(t, "abandoned", false)
	r.primary.MustExec(t, "INSERT INTO mine.t VALUES (2, 'its lock is gone')")
}

// A new session in its place would have lost the client's state, and a transaction's first half, unnoticed.
func (r guestRig) lostSession(t *testing.T) {
	c := r.app(t)
	guestRun(t, c, "SET wait_timeout = 1")
	socket := c.Conn.Conn
	_ = socket.SetReadDeadline(time.Now().Add(testbed.Patience))
	if _, err := socket.Read(make([]byte, 1)); !strings.Contains(fmt.Sprint(err), "EOF") {
		t.Errorf("the idle connection ends with %v", err)
	}
}

func TestOwnAnswersWhileThePrimaryIsAway(t *testing.T) {
	t.Parallel()
	dataDir := t.TempDir()
	r := guestRig{primary: testbed.Start(t, testbed.MariaDB, testbed.Options{Binlog: true})}
	r.primary.MustExec(t, "CREATE USER app@'%' IDENTIFIED BY 'own'")
	r.proxy = testbed.StartProxy(t, testbed.ProxyOptions{Primary: r.primary.Addr,
		Extra: "  - {user: app, password: own, queries: true}\ndata_dir: " + dataDir + "\n"})
	end := r.primary.MustPosition(t)
	statements := []string{"SELECT VERSION(), @@server_id, @@log_bin", "SHOW MASTER STATUS", "SHOW BINARY LOGS"}
	var before [][]string
	for _, statement := range statements {
		before = append(before, typedAnswer(t, r.plain(t), statement))
	}
	testbed.Eventually(t, "the archive to reach the end", func() bool {
		file, err := os.Stat(filepath.Join(dataDir, "archive", end.File))
		return err == nil && uint64(file.Size()) == end.Offset
	})
	r.primary.Kill()
	testbed.Must(t, r.proxy.Stop())
	testbed.Must(t, r.proxy.Start())

	c := r.app(t)
	for i, statement := range statements {
		if got := typedAnswer(t, c, statement); !reflect.DeepEqual(got, before[i]) {
			t.Errorf("%s gives %v, want %v", statement, got, before[i])
		}
	}
	if state := guestRun(t, c, "SET NAMES koi8r", "SELECT @@binlogmend_primary"); state != "away" {
		t.Errorf("the primary is said to be %s", state)
	}
	guestMustFail(t, c, "SELECT NOW()", 1105, "cannot reach its primary")

	testbed.Must(t, r.primary.Start())
	testbed.Eventually(t, "a statement to be passed on", func() bool { _, err := c.Execute("DO 1"); return err == nil })
	if names := guestRun(t, c, "SELECT @@character_set_client"); names != "koi8r" {
		t.Errorf("the session that was opened later has the character set %s", names)
	}
}
