package differential

import (
	"fmt"
	"slices"
	"strings"
)

// trigger is a place for one. It writes only the tables after its own, so triggers nest without a circle.
type trigger struct {
	table       int
	when, event string
}

func (t trigger) name() string {
	return strings.ToLower(fmt.Sprint(t.when, "_", t.event, "_", t.table))
}

// scope is what the expressions of a statement may use.
type scope struct {
	rows     []string // NEW and OLD, in a trigger
	argument bool     // k, in a function or procedure
	after    int      // only the tables after this one may be written
}

func (w *world) createTriggers() (sql []string) {
	for i := range len(w.tables) - 1 {
		for _, event := range []string{"INSERT", "UPDATE", "DELETE"} {
			for _, when := range []string{"BEFORE", "AFTER"} {
				percent := map[string]int{"BEFORE": 25, "AFTER": 60}[when] / (1 + i)
				if when == "BEFORE" && (w.has(setNew) || w.has(autoIDs) || w.has(timestamps)) {
					percent = 60
				}
				if !w.mayHaveTriggers(i) {
					continue
				}
				if w.chance(percent) || len(w.triggers) == 0 && when == "AFTER" {
					w.triggers = append(w.triggers, trigger{i, when, event})
					sql = append(sql, w.createTrigger(w.triggers[len(w.triggers)-1]))
				}
			}
		}
	}
	if last := len(w.tables) - 1; w.risks(setNew, 60) {
		sql = append(sql, fmt.Sprintf("CREATE TRIGGER sets BEFORE INSERT ON t%d FOR EACH ROW %s", last, w.assignment()))
	}
	return sql
}

// mayHaveTriggers spares the part of a MERGE table: a scan that adds to its own table never ends.
func (w *world) mayHaveTriggers(table int) bool { return table != 1 || !w.has(merge) }

func (w *world) replaceTrigger() []string {
	t := pick(w, w.triggers...)
	if i := w.IntN(len(w.tables) - 1); w.chance(30) && w.mayHaveTriggers(i) {
		t = trigger{i, pick(w, "BEFORE", "AFTER"), pick(w, "INSERT", "UPDATE", "DELETE")}
	}
	if !slices.Contains(w.triggers, t) {
		w.triggers = append(w.triggers, t)
		return []string{w.createTrigger(t)}
	}
	return []string{"DROP TRIGGER " + pick(w, "", "IF EXISTS ", database+".") + t.name(), w.createTrigger(t)}
}

func (w *world) createTrigger(t trigger) string {
	s := scope{after: t.table, rows: map[string][]string{"INSERT": {"NEW"}, "UPDATE": {"NEW", "OLD"}, "DELETE": {"OLD"}}[t.event]}
	var steps []string
	for range pick(w, 1, 1, 1, 2) {
		steps = append(steps, w.step(s))
	}
	if t.when == "BEFORE" && t.event != "DELETE" && w.risks(setNew, 70) {
		steps = slices.Insert(steps, w.IntN(len(steps)+1), w.assignment())
	}
	if w.risks(temporaries, 50) {
		steps = slices.Insert(steps, w.IntN(len(steps)+1), "INSERT INTO scratch VALUES (1)")
	}
	if w.risks(savepoints, 40) {
		steps = slices.Insert(steps, w.IntN(len(steps)+1), "SAVEPOINT inside")
	}
	text := fmt.Sprintf("CREATE TRIGGER %s %s %s ON %s FOR EACH ROW %s", t.name(), t.when, t.event, w.spell(w.tables[t.table].name), w.block(steps))
	if w.chance(25) {
		return strings.ToLower(text)
	}
	return text
}

func (w *world) assignment() string {
	return pick(w, "SET NEW.v = NEW.v + 1", "SET NEW.id = NEW.id + 1", "SET @seen = 1, NEW.`v` := 2", "SET NEW.v = NEW.id")
}

func (w *world) block(steps []string) string {
	if w.risks(handlers, 50) {
		steps = slices.Insert(steps, 0, "DECLARE "+pick(w, "CONTINUE", "EXIT")+" HANDLER FOR SQLEXCEPTION SET @failed = 1")
	}
	if len(steps) == 1 && w.chance(50) {
		return steps[0]
	}
	return "BEGIN\n" + strings.Join(steps, pick(w, ";\n", "; -- DELETE FROM t0;\n", "; /* it's; next */ ")) + ";\nEND"
}

// step is one statement of a stored program.
func (w *world) step(s scope) string {
	target := s.after + 1 + w.IntN(len(w.tables)-s.after-1)
	write := w.insert("INSERT", target, s, pick(w, 1, 1, 1, 1, 2))
	switch {
	case w.risks(weakWrites, 55):
		write = w.weakWrite(target, s)
	case len(s.rows) > 0 && w.risks(calls, 40):
		write = fmt.Sprintf("CALL p%d(%s)", target, w.value("id", s))
	case len(s.rows) > 0 && w.risks(functions, 15):
		write = fmt.Sprintf(pick(w, "SET @got = f%d(%s)", "DO f%d(%s)", "SELECT f%d(%s) INTO @got"), target, w.value("id", s))
	}
	if !w.risks(branches, 60) {
		return write
	}
	condition := w.value("id", s) + " % 2"
	return pick(w,
		fmt.Sprintf("IF %s THEN %s; END IF", condition, write),
		fmt.Sprintf("CASE WHEN %s THEN %s; ELSE %s; END CASE", condition, write, w.insert("INSERT", target, s, 1)),
		fmt.Sprintf("early: BEGIN IF %s THEN LEAVE early; END IF; %s; END early", condition, write),
		fmt.Sprintf("BEGIN DECLARE n INT DEFAULT 0; WHILE n < %s + 1 DO %s; SET n = n + 1; END WHILE; END", condition, write),
	)
}

func (w *world) weakWrite(target int, s scope) string {
	name, where := w.target(target), " WHERE id "+pick(w, "=", "=", ">=")+" "+w.value("id", s)
	return pick(w,
		w.insert("REPLACE", target, s, 1),
		w.insert("INSERT IGNORE", target, s, 1),
		w.insert("INSERT", target, s, 1)+" ON DUPLICATE KEY UPDATE v = "+w.value("v", s),
		fmt.Sprintf("INSERT INTO %s (id, v) SELECT %s, %s FROM DUAL WHERE %[2]s %% 2", name, w.value("id", s), w.value("v", s)),
		"UPDATE "+name+" SET v = "+w.value("v", s)+where,
		"UPDATE "+name+" SET id = "+w.value("id", s)+", v = "+w.value("v", s)+where,
		"DELETE FROM "+name+where,
	)
}

// createRoutines makes a function fN and a procedure pN that write table N and those after it.
// The procedure batch is for clients, and writes any table.
func (w *world) createRoutines() (sql []string) {
	body := func(after int) string {
		steps := make([]string, 1+w.IntN(3))
		for i := range steps {
			steps[i] = w.step(scope{argument: true, after: after})
		}
		return w.block(steps)
	}
	for i := 1; i < len(w.tables); i++ {
		if w.has(functions) {
			sql = append(sql, fmt.Sprintf("CREATE FUNCTION f%d(k INT) RETURNS INT BEGIN %s; RETURN k; END", i, body(i-1)))
		}
		if w.has(calls) {
			sql = append(sql, fmt.Sprintf("CREATE PROCEDURE p%d(k INT) %s", i, body(i-1)))
		}
	}
	if w.has(calls) {
		sql = append(sql, "CREATE PROCEDURE batch(k INT) "+body(-1))
	}
	return sql
}
