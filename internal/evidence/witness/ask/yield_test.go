package ask

import (
	"errors"
	"testing"

	"binlogmend/internal/evidence/witness/stored"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/test/testbed"
)

func TestMain(m *testing.M) {
	defer testbed.Cleanup()
	m.Run()
}

// The read would go on for an hour, and the writer would wait for as long.
func TestASlowReadOfMyISAMGivesWayToAWriter(t *testing.T) {
	for _, flavor := range []testbed.Flavor{testbed.MariaDB, testbed.Legacy} {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			server := testbed.Start(t, flavor, testbed.Options{Binlog: true, NoInnoDB: true})
			server.MustExec(t, "CREATE DATABASE d", "CREATE TABLE d.t (n INT) ENGINE=MyISAM", "INSERT INTO d.t VALUES (1), (2)")
			connections := primary.New(wire.Target{Address: server.Addr, User: testbed.User, Password: testbed.Password}, 1<<20)
			defer connections.Close()
			asked := Primary(connections)
			defer asked.Close()
			testbed.Must(t, asked.Open(t.Context()))

			const slow = "SELECT SLEEP(1800) FROM d.t"
			ended := make(chan error, 1)
			go func() {
				ended <- asked.each(t.Context(), &stored.Table{Engine: "myisam"}, slow, func([][]byte) error { return nil })
			}()
			awaitReaders := func(count string) {
				testbed.Eventually(t, count+" readers", func() bool {
					return server.MustValue(t, "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE STATE = 'User sleep'") == count
				})
			}
			awaitReaders("1")
			server.MustExec(t, "UPDATE d.t SET n = n + 2")
			if err := <-ended; !errors.Is(err, ErrBusy) {
				t.Errorf("the read gives %v", err)
			}
			awaitReaders("0")
		})
	}
}
