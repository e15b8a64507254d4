package e2e

import (
	"strings"
	"testing"

	"binlogmend/test/testbed"
)

func TestOnlyListedAccountsLogIn(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(false).splits(1)
		primary := l.serve(t, historyHost(f))
		proxy, replica := bytesOnlyProxy(t, primary.Addr), testbed.Borrow(t, f)
		for _, login := range [][]string{
			{"MASTER_PASSWORD='wrong'"},
			{"MASTER_USER='root'", "MASTER_PASSWORD=''"}, // the primary has this account, the proxy does not
		} {
			testbed.Must(t, replica.Follow(proxy.Addr, testbed.Origin, login...))
			status := awaitStatus(t, replica, "an error", func(s testbed.Status) bool { return s.IOErrno != 0 || s.Read != testbed.Origin })
			if status.IOErrno != 1045 || status.Read != testbed.Origin {
				t.Errorf("%s: want error 1045 and nothing read: %s", login, status)
			}
			testbed.Must(t, replica.Reset())
		}
		testbed.Must(t, replica.Follow(proxy.Addr, testbed.Origin))
		replica.MustCatchUp(t, primary)
		replica.MustHold(t, l.all())
	})
}

func TestGTIDDumpIsRefused(t *testing.T) {
	eachNewerFlavor(t, func(t *testing.T, f testbed.Flavor) {
		options, byGTID := testbed.Options{Binlog: true}, "MASTER_USE_GTID = slave_pos"
		if f == testbed.MySQL57 {
			options.Args, byGTID = []string{"--gtid-mode=ON", "--enforce-gtid-consistency"}, "MASTER_AUTO_POSITION = 1"
		}
		primary, replica := testbed.Start(t, f, options), testbed.Start(t, f, options)
		proxy, live := bytesOnlyProxy(t, primary.Addr), newLiveTable(t, primary)
		testbed.Must(t, replica.ChangeMaster(proxy.Addr, testbed.Origin))
		replica.MustExec(t, "CHANGE MASTER TO "+byGTID, "START SLAVE")
		_, message := await1236(t, replica)
		mustMention(t, message, "use file and position")
		replica.MustHold(t, "")

		if f == testbed.MySQL57 {
			replica.MustExec(t, "STOP SLAVE", "CHANGE MASTER TO MASTER_AUTO_POSITION = 0")
		}
		testbed.Must(t, replica.Follow(proxy.Addr, testbed.Origin))
		live.mustReach(t, "", replica)
	})
}

// On STOP SLAVE it sends a KILL for its connection's id, which on the primary would be someone else's.
func TestSemiSyncReplicaFollowsAsynchronously(t *testing.T) {
	t.Parallel()
	l := newLedger(false).splits(3)
	primary := l.serve(t, testbed.MariaDB)
	primary.MustExec(t, "SET GLOBAL rpl_semi_sync_master_enabled = 1, GLOBAL rpl_semi_sync_master_timeout = 10",
		"SET GLOBAL log_output = 'TABLE', GLOBAL general_log = 1")
	proxy, live := bytesOnlyProxy(t, primary.Addr), newLiveTable(t, primary)
	replica := testbed.Start(t, testbed.MariaDB, testbed.Options{Args: []string{"--rpl-semi-sync-slave-enabled=1"}})
	testbed.Must(t, replica.Follow(proxy.Addr, testbed.Origin))
	live.mustReach(t, l.all(), replica)
	replica.MustExec(t, "STOP SLAVE", "START SLAVE")
	live.mustReach(t, l.all(), replica)

	if clients := primary.MustQuery(t, "SHOW STATUS LIKE 'Rpl_semi_sync_master_clients'").Get(0, "Value"); clients != "0" {
		t.Errorf("the primary counts on %s semi-sync replicas", clients)
	}

	client, err := testbed.Dial(proxy.Addr, testbed.User, testbed.Password)
	testbed.Must(t, err)
	defer client.Close()
	for _, sql := range []string{"SELECT 'theirs' FROM live.ticks", "KILL 1 /* theirs */", "SET @master_heartbeat_period = (SELECT 'theirs')"} {
		if _, err := client.Query(sql); testbed.ErrorCode(err) == 0 {
			t.Errorf("%s: want an SQL error, got %v", sql, err)
		}
	}
	mustHaveSeenOnlyTheProxy(t, primary)
}

// mustHaveSeenOnlyTheProxy reads the primary's general log.
func mustHaveSeenOnlyTheProxy(t *testing.T, primary *testbed.Server) {
	t.Helper()
	log := primary.MustQuery(t, "SELECT thread_id, command_type, argument FROM mysql.general_log WHERE user_host NOT LIKE '%root%'")
	dumps := map[string]bool{}
	for _, row := range log.Rows {
		thread, command, text := row[0], row[1], row[2]
		dumps[thread] = dumps[thread] || command == "Binlog Dump"
		victim, kills := strings.CutPrefix(text, "KILL ")
		if kills && !dumps[victim] || strings.Contains(text, "theirs") || strings.Contains(text, "semi_sync") {
			t.Errorf("the primary got %q", text)
		}
	}
	if len(dumps) == 0 {
		t.Error("the general log shows nothing of the proxy")
	}
}
