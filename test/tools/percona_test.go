package tools

import (
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/terminal/toolkit"
	"binlogmend/test/testbed"
)

// toolkitRig has a replica behind the proxy, where the tools look for its primary.
type toolkitRig struct {
	*rig
	replica   *testbed.Server
	lastOrder int
}

func TestPerconaToolkit(t *testing.T) {
	_, missing := exec.LookPath("pt-table-sync")
	need(t, missing)
	eachPrimary(t, func(t *testing.T, shared *rig) {
		r := &toolkitRig{rig: shared, replica: testbed.Start(t, shared.primary.Flavor, testbed.Options{}), lastOrder: 10}
		testbed.Must(t, r.replica.Follow(r.proxy.Addr, testbed.Origin))
		r.primary.MustExec(t, "CREATE DATABASE percona")
		r.replica.MustCatchUp(t, r.primary)
		t.Run("pt-table-checksum and pt-table-sync", r.checksumAndSync)
		t.Run("the lines that scan and doctor print", r.printedLines)
		t.Run("pt-heartbeat", r.heartbeat)
		t.Run("pt-slave-delay", r.delay)
	})
}

func dsn(address, user, password string) string {
	host, port, _ := net.SplitHostPort(address)
	return fmt.Sprintf("h=%s,P=%s,u=%s,p=%s", host, port, user, password)
}

// percona runs a tool without its look for a newer version on the internet.
func percona(t *testing.T, code int, tool string, args ...string) string {
	t.Helper()
	return run(t, code, nil, tool, append([]string{"--no-version-check"}, args...)...)
}

// order logs a transaction that needs a split, if the primary is damaged.
func (r *toolkitRig) order() error {
	r.lastOrder++
	return r.primary.Exec(fmt.Sprintf("INSERT INTO shop.orders VALUES (%d, 10, 1)", r.lastOrder))
}

// whileSplitting keeps the replica of a primary with the bug in a detour.
func (r *toolkitRig) whileSplitting(t *testing.T, work func()) {
	t.Helper()
	r.damage(t)
	testbed.Must(t, r.order())
	if r.primary.Flavor == testbed.Legacy {
		_, err := r.replica.WaitUntil("a detour", func(s testbed.Status) bool { return strings.Contains(s.Read.File, "detour") })
		testbed.Must(t, err)
	}
	done := make(chan struct{})
	var writer sync.WaitGroup
	defer writer.Wait()
	defer close(done)
	writer.Go(func() {
		for err := error(nil); err == nil; err = r.order() {
			select {
			case <-done:
				return
			case <-time.After(300 * time.Millisecond):
			}
		}
		t.Error("an order has failed")
	})
	work()
}

func (r *toolkitRig) checksumAndSync(t *testing.T) {
	const differences, synced = 16, 2 // their exit codes
	proxy, replica := dsn(r.proxy.Addr, user, password), dsn(r.replica.Addr, user, password)
	r.primary.MustExec(t, "CREATE TABLE percona.dsns (id INT PRIMARY KEY, parent_id INT, dsn TEXT)", "INSERT INTO percona.dsns VALUES (1, NULL, '"+replica+"')")
	checksum := []string{"--no-check-binlog-format", "--recursion-method=dsn=D=percona,t=dsns", "--databases=shop", proxy}
	if r.primary.Flavor == testbed.Legacy {
		checksum = append(checksum, "--ignore-columns=body") // it converts text to utf8mb4, which 5.1 lacks
	}

	r.replica.MustExec(t, "UPDATE shop.sums SET cents = 1 WHERE id = 2")
	percona(t, differences, "pt-table-checksum", checksum...)
	percona(t, synced, "pt-table-sync", "--execute", "--sync-to-master", "--tables=shop.sums", replica)

	r.replica.MustCatchUp(t, r.primary)
	r.replica.MustExec(t, "DELETE FROM shop.notes WHERE id = 3")
	r.whileSplitting(t, func() {
		percona(t, differences, "pt-table-checksum", checksum...)
		percona(t, synced, "pt-table-sync", "--execute", "--sync-to-master", "--no-check-master", "--tables=shop.notes", replica)
		percona(t, 0, "pt-table-checksum", checksum...)
	})
	r.replica.MustCatchUp(t, r.primary)
	for _, table := range []string{"notes", "sums"} {
		query := "SELECT * FROM shop." + table + " ORDER BY id"
		if got, want := fmt.Sprint(r.replica.MustQuery(t, query)), fmt.Sprint(r.primary.MustQuery(t, query)); got != want {
			t.Errorf("the replica has %s, want %s", got, want)
		}
	}
}

func (r *toolkitRig) printedLines(t *testing.T) {
	checksum, sync := toolkit.Commands(toolkit.Server{Address: r.primary.Addr, User: user}, toolkit.Server{Address: r.replica.Addr, User: user},
		[]binlog.TableName{{Database: "shop", Name: "orders"}, {Database: "shop", Name: "sums"}})
	typeIn := func(code int, line string) string {
		return run(t, code, nil, "sh", "-c", "yes "+password+" | "+line+" --no-version-check")
	}
	r.replica.MustExec(t, "UPDATE shop.sums SET cents = 1 WHERE id = 1")
	typeIn(0, checksum)
	r.replica.MustCatchUp(t, r.primary)
	if differing := r.replica.MustValue(t, "SELECT GROUP_CONCAT(tbl) FROM percona.checksums WHERE this_crc <> master_crc"); differing != "sums" {
		t.Errorf("the checksums differ for %s", differing)
	}
	if cure := typeIn(2, sync); !strings.Contains(cure, "`shop`.`sums` SET `cents`='1000' WHERE `id`='1'") {
		t.Errorf("it printed %s", cure)
	}
}

func (r *toolkitRig) heartbeat(t *testing.T) {
	r.replica.MustExec(t, "GRANT ALL ON *.* TO "+testbed.User+"@'%'") // MariaDB has a privilege of its own for SHOW SLAVE STATUS
	r.whileSplitting(t, func() {
		began := time.Now()
		percona(t, 0, "pt-heartbeat", "--update", "--create-table", "--database=percona", "--run-time=1", "--interval=0.2", "--skew=0", dsn(r.proxy.Addr, user, password))
		testbed.Must(t, r.replica.WaitFor(r.primary.MustPosition(t)))
		// The check asks the proxy only for the primary's id, so an account without queries: true will do.
		out := percona(t, 0, "pt-heartbeat", "--check", "--database=percona", "--print-master-server-id", dsn(r.replica.Addr, testbed.User, testbed.Password))
		text, id, _ := strings.Cut(strings.TrimSpace(out), " ")
		if lag, err := strconv.ParseFloat(text, 64); err != nil || lag > time.Since(began).Seconds() || id != fmt.Sprint(r.primary.ID) {
			t.Errorf("it printed %q", out)
		}
	})
}

// By itself it gives the replica's read position to START SLAVE UNTIL, which takes no detour's name.
func (r *toolkitRig) delay(t *testing.T) {
	r.whileSplitting(t, func() {
		out := percona(t, 0, "pt-slave-delay", "--use-master", "--delay=1", "--interval=1", "--run-time=4", "--no-continue", dsn(r.replica.Addr, user, password))
		last := strings.LastIndex(out, "START SLAVE until master")
		if last < 0 {
			t.Fatalf("it never let the replica go on:\n%s", out)
		}
		until, err := binlog.ParsePosition(strings.Replace(strings.Fields(out[last:])[5], "/", ":", 1))
		testbed.Must(t, err)
		_, err = r.replica.WaitUntil("a halt at "+until.String(), func(s testbed.Status) bool { return !s.SQLRunning && s.Executed == until })
		testbed.Must(t, err)
	})
	r.replica.MustExec(t, "START SLAVE")
	r.replica.MustCatchUp(t, r.primary)
}
