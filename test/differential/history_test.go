package differential

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"binlogmend/test/testbed"
)

// mustJudge catches up. The last statement must be settled by the schema, or else stopped with a note.
func (s scene) mustJudge(note string) {
	t := s.replay.t
	t.Helper()
	s.catchUp()
	f := s.findings[slices.Max(slices.Collect(maps.Keys(s.findings)))]
	if notes := strings.Join(f.Open.Notes, "; "); (f.Refusal == nil) != (note == "") || !strings.Contains(notes, note) {
		t.Errorf("got the refusal %v (%s), want the note %q", f.Refusal, notes, note)
	}
}

func TestLaterDDL(t *testing.T) {
	const changed = "may have changed d.t1 since"
	onEachFlavor(t, func(t *testing.T, primary *testbed.Server) {
		for ddl, note := range map[string]string{
			"ALTER TABLE t1 COMMENT 'new' | ALTER TABLE t0 ADD INDEX (v)":   "",
			"ALTER TABLE t2 ADD UNIQUE (v) | DROP TABLE t2":                 "",
			"CREATE TRIGGER y BEFORE INSERT ON t0 FOR EACH ROW " + copies:   "",
			"DROP TRIGGER x | " + onInsert + "INSERT INTO t2 VALUES (1, 1)": "",
			"ALTER TABLE t1 ADD UNIQUE (v)":                                 changed,
			"ALTER TABLE t1 ENGINE=MyISAM":                                  changed,
			"RENAME TABLE t1 TO old, t2 TO t1":                              changed,
			"DROP TABLE t1 | CREATE TABLE t1 LIKE t0":                       changed,
			"DROP TABLE t1": "no table d.t1",

			"SET sql_log_bin = 0 | CREATE TRIGGER y AFTER DELETE ON t1 FOR EACH ROW DO 1 | SET sql_log_bin = 1 | DROP TRIGGER y": "does not show what it was",
		} {
			t.Run(ddl, func(t *testing.T) {
				s := newScene(t, primary, keyed, "InnoDB")
				s.must(shadow + " | INSERT INTO t0 VALUES (1, 1), (2, 2) | " + ddl)
				s.mustJudge(note)
			})
		}
	})
}

func TestSchemaIsCachedUntilDDL(t *testing.T) {
	onEachFlavor(t, func(t *testing.T, primary *testbed.Server) {
		reads := func() string {
			return primary.MustQuery(t, "SHOW GLOBAL STATUS LIKE 'Com_show_create_trigger'").Get(0, "Value")
		}
		s := newScene(t, primary, keyed, "InnoDB")
		s.must(shadow + " | INSERT INTO t0 VALUES (1, 1)")
		s.mustJudge("")
		first := reads()
		for id := 2; id < 5; id++ {
			s.must(fmt.Sprintf("INSERT INTO t0 VALUES (%d, 1)", id))
			s.mustJudge("")
		}
		if reads() != first {
			t.Error("the triggers were read again, with no DDL")
		}
		// The old keys would settle this statement, and the old trigger would rule out the next one.
		s.must("ALTER TABLE t1 DROP PRIMARY KEY | INSERT INTO t0 VALUES (5, 1)")
		s.mustJudge("the unique keys of d.t0")
		s.must("ALTER TABLE t1 ADD PRIMARY KEY (id) | DROP TRIGGER x | CREATE TRIGGER x BEFORE INSERT ON t0 FOR EACH ROW INSERT INTO t1 VALUES (NEW.id, NEW.id) | " +
			"FLUSH LOCAL TABLES | INSERT INTO t0 VALUES (6, 1), (7, 1)")
		s.catchUp()
		if reads() == first {
			t.Error("the triggers were not read again after DDL")
		}
	})
}

// Before 5.5, DDL does not wait for the transactions that have used its table, so it is logged before them.
func TestDDLOvertakesATransaction(t *testing.T) {
	t.Parallel()
	primary := testbed.Start(t, testbed.Legacy, testbed.Options{Binlog: true})
	s := newScene(t, primary, keyed, "InnoDB")
	s.must(shadow + " | BEGIN | INSERT INTO t0 VALUES (1, 1), (2, 2)")
	primary.MustExec(t, "USE "+database, "DROP TRIGGER x", "CREATE TRIGGER x BEFORE INSERT ON t0 FOR EACH ROW "+copies)
	s.must("COMMIT")
	s.mustJudge("from another connection")

	s.must("SET timestamp = UNIX_TIMESTAMP() + 600 | INSERT INTO t0 VALUES (3, 3) | SET timestamp = DEFAULT")
	s.mustJudge("ahead of the clock")

	overtaken := primary.MustValue(t, "SELECT UNIX_TIMESTAMP()")
	testbed.Eventually(t, "the next second", func() bool { return primary.MustValue(t, "SELECT UNIX_TIMESTAMP()") != overtaken })
	s.must("INSERT INTO t0 VALUES (4, 4)")
	s.mustJudge("")
}
