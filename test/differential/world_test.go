package differential

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// hazard is something that makes a rule of evidence untrue. A world has only a
// few, so that its statements can be settled and a forgotten exception shows.
type hazard string

const (
	nullKeys     hazard = "NULL in keys"
	foreignKeys  hazard = "foreign keys"
	merge        hazard = "MERGE"
	weakWrites   hazard = "triggers that may log no row, or many"
	myISAM       hazard = "MyISAM"
	mixedEngines hazard = "mixed engines"
	autoIDs      hazard = "AUTO_INCREMENT"
	timestamps   hazard = "TIMESTAMP"
	setNew       hazard = "SET NEW"
	conversions  hazard = "columns of other types"
	functions    hazard = "stored functions"
	lockTables   hazard = "LOCK TABLES"
	transactions hazard = "long transactions"
	noOps        hazard = "updates that change nothing"
	ignores      hazard = "IGNORE, REPLACE and ON DUPLICATE KEY"
	multiTable   hazard = "multi-table statements"
	branches     hazard = "branches"
	handlers     hazard = "handlers"
	calls        hazard = "CALL"
	views        hazard = "views"
	temporaries  hazard = "temporary tables"
	hiddenTables hazard = "temporary tables that hide others"
	clocks       hazard = "SET TIMESTAMP and DDL that overtakes"
	savepoints   hazard = "savepoints"
	newTriggers  hazard = "replaced triggers"
	laterDDL     hazard = "later DDL"
)

var hazards = []hazard{
	nullKeys, foreignKeys, merge, weakWrites, myISAM, mixedEngines, autoIDs, timestamps, setNew, conversions, functions, lockTables,
	transactions, noOps, ignores, multiTable, branches, handlers, calls, views, temporaries, savepoints, newTriggers, laterDDL,
	hiddenTables, clocks,
}

// companions are the hazards without which one can seldom do harm.
var companions = map[hazard][]hazard{
	foreignKeys:  {ignores, weakWrites},
	merge:        {weakWrites, functions},
	myISAM:       {lockTables, handlers},
	lockTables:   {mixedEngines, functions, calls},
	temporaries:  {lockTables},
	hiddenTables: {lockTables, myISAM},
	multiTable:   {myISAM, mixedEngines},
	handlers:     {functions, calls},
	views:        {functions},
}

// world is one random database. All that it makes follows from its seed.
type world struct {
	*rand.Rand
	seed     uint64
	hazards  []hazard
	tables   []*table
	triggers []trigger
	copying  int // the percentage of a trigger's values that are its own row's, in the same column
	oldest   int // the lowest id that new rows take
}

type table struct {
	name    string
	engine  string
	columns []string
	linked  bool // it is the parent or the child of a foreign key
	damaged bool // the bug has given it id 0
}

const database = "d"

// newWorld takes the hazards in turn, with one seed in each round for a world that has none.
func newWorld(seed uint64) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 56226)), seed: seed, oldest: 1}
	w.copying = pick(w, 70, 90, 100)
	if turn := int(seed % uint64(len(hazards)+1)); turn < len(hazards) {
		w.hazards = []hazard{hazards[turn]}
		for _, h := range hazards {
			if h != hazards[turn] && (w.chance(8) || slices.Contains(companions[hazards[turn]], h) && w.chance(60)) {
				w.hazards = append(w.hazards, h)
			}
		}
	}
	return w
}

func (w *world) chance(percent int) bool { return w.IntN(100) < percent }
func (w *world) has(h hazard) bool       { return slices.Contains(w.hazards, h) }

// risks is true now and then, in a world that has the hazard.
func (w *world) risks(h hazard, percent int) bool { return w.has(h) && w.chance(percent) }

func pick[T any](w *world, choices ...T) T { return choices[w.IntN(len(choices))] }

// create gives the statements that make the world.
func (w *world) create() []string {
	sql := []string{"CREATE DATABASE " + database, "USE " + database}
	third := pick(w, "", "", "VARCHAR(4)", "CHAR(2)", "DECIMAL(5,1)", "DATE", "FLOAT")
	if w.has(timestamps) {
		third = pick(w, "TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP", "TIMESTAMP NOT NULL DEFAULT 0")
	}
	for range 2 + w.IntN(3) {
		sql = append(sql, w.createTable(third))
	}
	if w.has(merge) {
		sql = append(sql, w.createMerge()...)
	}
	if w.has(temporaries) {
		sql = append(sql, "CREATE TEMPORARY TABLE scratch (id INT) ENGINE="+pick(w, "MyISAM", "InnoDB"))
	}
	sql = append(sql, w.createRoutines()...)
	for i, t := range w.tables {
		if w.has(views) {
			condition := "1"
			if i+1 < len(w.tables) && w.risks(functions, 60) {
				condition = fmt.Sprintf("f%d(1) > 0", i+1)
			}
			sql = append(sql, fmt.Sprintf("CREATE VIEW v%s AS SELECT * FROM %[1]s WHERE %s WITH CHECK OPTION", t.name, condition))
		}
	}
	return append(sql, w.createTriggers()...)
}

func (w *world) createTable(third string) string {
	t := &table{name: fmt.Sprint("t", len(w.tables)), engine: "InnoDB", columns: []string{"id", "v"}, damaged: len(w.tables) < 2 || w.chance(75)}
	id, v := "INT NOT NULL", pick(w, "INT", "INT", "INT NOT NULL")
	key := pick(w, "PRIMARY KEY (id)", "PRIMARY KEY (id)", "PRIMARY KEY (id)", "PRIMARY KEY (id, v)", "PRIMARY KEY (id), UNIQUE u (v)", "KEY (id)")
	switch {
	case w.risks(nullKeys, 80):
		id, key = "INT", pick(w, "UNIQUE u (id)", "UNIQUE u (id, v)")
	case w.risks(autoIDs, 60):
		id += " AUTO_INCREMENT"
	case w.risks(conversions, 50):
		v = pick(w, "INT UNSIGNED", "FLOAT", "INT UNSIGNED NOT NULL")
	case w.chance(8):
		v = pick(w, "BIGINT", "SMALLINT")
	}
	parts := []string{"id " + id, "v " + v}
	if third != "" {
		t.columns, parts = append(t.columns, "w"), append(parts, "w "+third)
	}
	if len(w.tables) > 0 && w.chance(12) {
		t.columns, parts = append(t.columns, "x"), append(parts, "x INT")
	}
	parts = append(parts, key)
	parents := slices.DeleteFunc(slices.Clone(w.tables), func(t *table) bool { return t.engine != "InnoDB" })
	if w.has(myISAM) || w.has(merge) && len(w.tables) == 1 || w.risks(mixedEngines, 50) {
		t.engine = "MyISAM"
	} else if len(parents) > 0 && w.risks(foreignKeys, 80) {
		parent := pick(w, parents...)
		t.linked, parent.linked = true, true
		parts = append(parts, fmt.Sprintf("FOREIGN KEY (id) REFERENCES %s (id) %s", parent.name,
			pick(w, "ON DELETE CASCADE ON UPDATE CASCADE", "ON DELETE CASCADE ON UPDATE CASCADE", "ON DELETE CASCADE", "")))
	}
	w.tables = append(w.tables, t)
	return fmt.Sprintf("CREATE TABLE %s (%s) ENGINE=%s", t.name, strings.Join(parts, ", "), t.engine)
}

// createMerge adds a table that stores its rows in t1, and shows those of another part too, whose keys may be the same.
func (w *world) createMerge() []string {
	t := &table{name: fmt.Sprint("t", len(w.tables)), engine: "MERGE", columns: w.tables[1].columns, damaged: true}
	w.tables = append(w.tables, t)
	return []string{
		"CREATE TABLE part LIKE t1",
		"INSERT IGNORE INTO part (id, v) VALUES (1, 1), (2, 2), (3, 3), (4, 1), (5, 2), (6, 3), (7, 1), (8, 2), (9, 3)",
		"CREATE TABLE " + t.name + " LIKE t1",
		"ALTER TABLE " + t.name + " ENGINE=MERGE UNION=(part, t1) INSERT_METHOD=LAST",
	}
}

// change gives DDL for the middle of the world's life, or none.
func (w *world) change() []string {
	t := pick(w, w.tables...)
	switch {
	case w.risks(newTriggers, 15):
		return w.replaceTrigger()
	case !w.risks(laterDDL, 12):
		return nil
	case w.risks(functions, 50):
		return []string{fmt.Sprint("DROP FUNCTION f", 1+w.IntN(len(w.tables)-1))}
	case !w.has(merge) && w.chance(20):
		return []string{fmt.Sprintf("RENAME TABLE t0 TO spare, %s TO t0, spare TO %[1]s", pick(w, w.tables[1:]...).name)}
	}
	alter := "ALTER TABLE " + t.name + " "
	// The FLUSH keeps a server with the bug from damaging the original.
	return []string{pick(w,
		alter+"COMMENT 'new'", alter+"ADD INDEX (v)", alter+"DROP INDEX u", alter+"DROP PRIMARY KEY", alter+"ENGINE=InnoDB",
		"ALTER IGNORE TABLE "+t.name+" ADD UNIQUE (v)", "ALTER IGNORE TABLE "+t.name+" ADD UNIQUE (id)",
		alter+"MODIFY v INT", alter+"MODIFY id INT NOT NULL", alter+"DROP FOREIGN KEY "+t.name+"_ibfk_1", "DROP TRIGGER "+pick(w, w.triggers...).name(),
	), "FLUSH LOCAL TABLES"}
}
