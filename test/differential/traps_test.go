package differential

import (
	"strings"
	"testing"

	"binlogmend/test/testbed"
)

// scene is a world of the twins t0, t1 and t2, made by a script. Statements are divided by " | ".
type scene struct {
	*connection
	*replay
}

func newScene(t *testing.T, primary *testbed.Server, columns, engine string) scene {
	w := &world{}
	c := connect(t, w, primary)
	t.Cleanup(c.close)
	c.mustRun("DROP DATABASE IF EXISTS "+database, "RESET MASTER", "CREATE DATABASE "+database, "USE "+database)
	for _, name := range []string{"t0", "t1", "t2"} {
		w.tables = append(w.tables, &table{name: name, engine: engine, damaged: true})
		c.mustRun("CREATE TABLE " + name + " (" + columns + ") ENGINE=" + engine)
	}
	s := scene{c, newReplay(t, w, primary)}
	t.Cleanup(s.replay.close)
	return s
}

func (s scene) must(script string) { s.mustRun(strings.Split(script, " | ")...) }

const (
	keyed    = "id INT PRIMARY KEY, v INT"
	onInsert = "CREATE TRIGGER x AFTER INSERT ON t0 FOR EACH ROW "
	copies   = "INSERT INTO t1 VALUES (NEW.id, NEW.v)"
	shadow   = onInsert + copies
	mixed    = "ALTER TABLE t0 ENGINE=InnoDB | INSERT INTO t1 VALUES (2, 5) | CREATE PROCEDURE p(k INT) INSERT INTO t0 VALUES (k, k) | " + shadow
	// Without a DELETE trigger, most rows could also come from a REPLACE, which logs an update or no row.
	noReplace = " | CREATE TRIGGER z BEFORE DELETE ON t0 FOR EACH ROW SET @gone = 1"
	hidesT1   = "CREATE TEMPORARY TABLE t1 (id INT, v INT) ENGINE=InnoDB | "
	widensT0  = "ALTER TABLE t0 ADD w INT | "
	locked    = autocommitOff + " | LOCK TABLES t0 WRITE, t1 WRITE | "
)

// Each trap has statements whose true reading a rule would remove, but for one exception.
// Random worlds meet some of these only once in thousands of statements.
var traps = []struct{ name, columns, engine, setup, statements string }{
	{"NULL in a key", "id INT UNIQUE, v INT", "InnoDB", shadow, "INSERT INTO t0 VALUES (NULL, 1), (NULL, 1)"},
	{"a cascade", keyed, "InnoDB", shadow + " | ALTER TABLE t1 ADD FOREIGN KEY (id) REFERENCES t0 (id) ON DELETE CASCADE",
		"REPLACE INTO t0 VALUES (1, 1), (1, 2)"},
	{"the order of a parent and its child", keyed, "InnoDB", "ALTER TABLE t0 ADD FOREIGN KEY (id) REFERENCES t1 (id) | " +
		"CREATE FUNCTION f() RETURNS INT BEGIN INSERT INTO t1 VALUES (1, 1); RETURN 1; END", "INSERT INTO t0 VALUES (1, f())"},
	{"MERGE", keyed, "MyISAM", "ALTER TABLE t2 ENGINE=MERGE UNION=(t1) | " + onInsert + "BEGIN " + copies + "; DELETE FROM t2; " + copies + "; END",
		"INSERT INTO t0 VALUES (1, 1)"},
	{"REPLACE in a trigger", keyed, "InnoDB", "INSERT INTO t1 VALUES (1, 5) | " + onInsert + "REPLACE INTO t1 VALUES (NEW.id, NEW.v)", "INSERT INTO t0 VALUES (1, 1), (2, 2)"},
	{"INSERT IGNORE in a trigger", keyed, "InnoDB", "INSERT INTO t1 VALUES (1, 5) | " + onInsert + "INSERT IGNORE INTO t1 VALUES (NEW.id, NEW.v)", "INSERT INTO t0 VALUES (1, 1), (2, 2)"},
	{"UPDATE and DELETE in a trigger", keyed, "InnoDB", "INSERT INTO t1 VALUES (7, 7), (8, 8) | " + onInsert + "BEGIN UPDATE t1 SET v = 0; DELETE FROM t1; END", "INSERT INTO t0 VALUES (1, 1), (2, 2), (3, 3)"},
	{"REPLACE logged as an update", keyed, "InnoDB", "CREATE TRIGGER y AFTER UPDATE ON t0 FOR EACH ROW INSERT INTO t2 VALUES (NEW.id, 0) | " + onInsert + "INSERT INTO t1 VALUES (NEW.v, 0)",
		"REPLACE INTO t0 VALUES (1, 1), (1, 2), (1, 3)"},
	{"a failure on MyISAM", keyed, "MyISAM", "INSERT INTO t1 VALUES (2, 5) | " + shadow, "INSERT INTO t0 VALUES (1, 1), (2, 2)"},
	{"a failure under LOCK TABLES", keyed, "MyISAM", mixed, locked + "CALL p(1) | CALL p(2) | CALL p(3) | COMMIT | UNLOCK TABLES"},
	{"InnoDB rows rolled back beside MyISAM", keyed, "MyISAM", mixed, locked + "CALL p(1) | CALL p(2) | CALL p(2) | COMMIT | UNLOCK TABLES"},
	{"a failed multi-table update", keyed, "MyISAM", "INSERT INTO t0 VALUES (1, 1) | INSERT INTO t1 VALUES (1, 5) | CREATE TRIGGER x AFTER UPDATE ON t0 FOR EACH ROW " + copies + noReplace,
		"UPDATE t0, t1 SET t0.v = 2, t1.v = 6 WHERE t0.id = t1.id"},
	{"a failed multi-table delete", keyed, "MyISAM", "INSERT INTO t0 VALUES (1, 1), (2, 2) | INSERT INTO t1 VALUES (1, 5), (2, 6) | INSERT INTO t2 VALUES (2, 0) | " +
		"CREATE TRIGGER x AFTER DELETE ON t0 FOR EACH ROW INSERT INTO t2 VALUES (OLD.id, 0)", "DELETE t0, t1 FROM t0 STRAIGHT_JOIN t1 WHERE t0.id = t1.id"},
	{"AUTO_INCREMENT", "id INT PRIMARY KEY AUTO_INCREMENT, v INT", "InnoDB", "INSERT INTO t1 VALUES (7, 7) | CREATE TRIGGER x BEFORE INSERT ON t0 FOR EACH ROW " + copies, "INSERT INTO t0 VALUES (NULL, 1)"},
	{"TIMESTAMP", "id INT PRIMARY KEY, v TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP", "InnoDB", "INSERT INTO t0 VALUES (1, '2010-01-01') | " +
		"CREATE TRIGGER x BEFORE UPDATE ON t0 FOR EACH ROW " + copies + noReplace, "UPDATE t0 SET id = 2"},
	{"TIMESTAMP by default", "id INT PRIMARY KEY, v TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP", "InnoDB",
		"CREATE TRIGGER x BEFORE INSERT ON t0 FOR EACH ROW " + copies, "INSERT INTO t0 (id) VALUES (1)"},
	{"SET NEW in the source", keyed, "InnoDB", "CREATE TRIGGER x BEFORE INSERT ON t0 FOR EACH ROW BEGIN " + copies + "; SET NEW.v = 9; END", "INSERT INTO t0 VALUES (1, 1)"},
	{"SET NEW in the target", keyed, "InnoDB", shadow + " | CREATE TRIGGER y BEFORE INSERT ON t1 FOR EACH ROW SET NEW.v = 9", "INSERT INTO t0 VALUES (1, 1)"},
	{"a function in a trigger", keyed, "InnoDB", "CREATE FUNCTION f() RETURNS INT BEGIN INSERT INTO t2 VALUES (5, 5); RETURN 1; END | " + onInsert + "INSERT INTO t1 VALUES (NEW.id, f())", "INSERT INTO t0 VALUES (1, 1)"},
	{"a function in the statement", keyed, "MyISAM", shadow + " | CREATE FUNCTION f() RETURNS INT BEGIN INSERT INTO t1 VALUES (5, 5); RETURN 1; END", "INSERT INTO t0 VALUES (1, f())"},
	{"a function that is gone", keyed, "InnoDB", "CREATE FUNCTION f() RETURNS INT BEGIN INSERT INTO t2 VALUES (5, 5); RETURN 1; END | " + onInsert + "INSERT INTO t1 VALUES (NEW.id, f())",
		"INSERT INTO t0 VALUES (1, 1) | DROP FUNCTION f"},
	{"a handler in a function", keyed, "InnoDB", "INSERT INTO t1 VALUES (1, 5) | " + shadow + " | CREATE FUNCTION f(k INT) RETURNS INT BEGIN DECLARE CONTINUE HANDLER FOR 1062 SET @failed = 1; " +
		"INSERT INTO t0 VALUES (k, k); RETURN k; END", "SELECT f(1), f(2)"},
	{"a handler in a procedure", keyed, "InnoDB", shadow + " | CREATE PROCEDURE p() BEGIN DECLARE CONTINUE HANDLER FOR 1062 SET @failed = 1; INSERT INTO t1 VALUES (7, 7), (7, 7); END",
		"CALL p() | " + locked + "INSERT INTO t0 VALUES (1, 1) | CALL p() | CALL p() | COMMIT | UNLOCK TABLES"}, // a first CALL would end the statement before it
	{"LOCK TABLES", keyed, "InnoDB", shadow + noReplace, locked + "INSERT INTO t1 VALUES (7, 7), (8, 8) | INSERT INTO t0 VALUES (1, 1) | INSERT INTO t1 VALUES (9, 9) | COMMIT | UNLOCK TABLES"},
	{"an update that changes nothing", keyed, "MyISAM", "INSERT INTO t0 VALUES (1, 1), (2, 2) | CREATE TRIGGER x AFTER UPDATE ON t0 FOR EACH ROW " + copies + noReplace, "UPDATE t0 SET v = 1"},
	{"an update in a trigger that changes nothing", keyed, "InnoDB", "INSERT INTO t1 VALUES (5, 5) | CREATE TRIGGER y AFTER UPDATE ON t1 FOR EACH ROW INSERT INTO t2 VALUES (7, 7) | " +
		onInsert + "BEGIN UPDATE t1 SET v = v; " + copies + "; END", "INSERT INTO t0 VALUES (1, 1)"},
	{"a branch", keyed, "InnoDB", onInsert + "IF NEW.v THEN " + copies + "; END IF", "INSERT INTO t0 VALUES (1, 0), (2, 1)"},
	{"a handler", keyed, "InnoDB", "INSERT INTO t1 VALUES (1, 5) | " + onInsert + "BEGIN DECLARE CONTINUE HANDLER FOR 1062 SET @failed = 1; " + copies + "; END", "INSERT INTO t0 VALUES (1, 1), (2, 2)"},
	{"CALL", keyed, "InnoDB", "CREATE PROCEDURE p() INSERT INTO t2 VALUES (5, 5) | " + onInsert + "BEGIN CALL p(); " + copies + "; END", "INSERT INTO t0 VALUES (1, 1)"},
	{"a replaced trigger", keyed, "InnoDB", shadow, "INSERT INTO t0 VALUES (1, 1) | DROP TRIGGER x | " + onInsert + "INSERT INTO t1 VALUES (NEW.id, NEW.id), (0, 0) | INSERT INTO t0 VALUES (2, 3) | " +
		"DROP TRIGGER x | " + shadow},
	{"a temporary table in place of a trigger's", keyed, "InnoDB", "CREATE TRIGGER x BEFORE INSERT ON t0 FOR EACH ROW " + copies,
		locked + hidesT1 + "INSERT INTO t0 VALUES (1, 10), (2, 20) | COMMIT | UNLOCK TABLES"},
	{"that is locked only for the trigger", keyed, "InnoDB", "CREATE TRIGGER x BEFORE INSERT ON t0 FOR EACH ROW " + copies,
		"LOCK TABLES t0 WRITE | " + hidesT1 + "INSERT INTO t0 VALUES (1, 10), (2, 20) | UNLOCK TABLES"},
	{"that hides the first of two", keyed, "InnoDB", widensT0 + onInsert + "BEGIN " + copies + "; INSERT INTO t2 VALUES (NEW.id, NEW.v); END",
		"LOCK TABLES t0 WRITE | " + hidesT1 + "INSERT INTO t0 VALUES (1, 1, 1) | UNLOCK TABLES"},
	{"that comes between statements", keyed, "InnoDB", widensT0 + onInsert + "BEGIN " + copies + "; INSERT INTO t2 VALUES (NEW.id, NEW.v); END",
		autocommitOff + " | LOCK TABLES t0 WRITE | INSERT INTO t0 VALUES (1, 1, 1) | " + hidesT1 + "INSERT INTO t0 VALUES (2, 2, 2) | COMMIT | UNLOCK TABLES"},
	{"that a function makes", keyed, "InnoDB", "CREATE TRIGGER x BEFORE INSERT ON t0 FOR EACH ROW " + copies + " | CREATE FUNCTION f() RETURNS INT BEGIN " +
		"CREATE TEMPORARY TABLE t1 (id INT, v INT); INSERT INTO t0 VALUES (1, 10), (2, 20); RETURN 1; END", "DO f()"},
	{"a key that came later", "id INT, v INT", "InnoDB", shadow, "INSERT INTO t0 VALUES (1, 1), (1, 1) | DELETE FROM t1 | ALTER TABLE t1 ADD PRIMARY KEY (id)"},
}

func TestTraps(t *testing.T) {
	onEachFlavor(t, func(t *testing.T, primary *testbed.Server) {
		for _, trap := range traps {
			t.Run(trap.name, func(t *testing.T) {
				s := newScene(t, primary, trap.columns, trap.engine)
				s.must(trap.setup + " | FLUSH LOCAL TABLES")
				for _, table := range s.replay.world.tables {
					table.linked = strings.Contains(trap.setup, "FOREIGN KEY")
				}
				s.try(strings.Split(trap.statements, " | "))
				s.catchUp()
				// MariaDB logs the engines apart, so mixed ones do not collide there.
				if s.tally.schema+s.tally.stopped == 0 && (primary.Flavor == testbed.Legacy || trap.setup != mixed) {
					t.Error("the schema was not asked")
				}
			})
		}
	})
}
