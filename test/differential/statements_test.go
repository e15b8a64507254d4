package differential

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	autocommitOff = "SET autocommit = 0"
	elsewhere     = "/* on another connection */ "
)

var client = scope{after: -1}

// round gives what a client does from one commit to the next. Many statements fail, as they are meant to.
func (w *world) round() (sql []string) {
	w.oldest += pick(w, 0, 0, 1, 2)
	several := func() {
		for range 2 + w.IntN(3) {
			sql = append(sql, w.statement())
			if w.chance(20) { // as a client tries again
				sql = append(sql, sql[len(sql)-1])
			}
		}
	}
	switch {
	case w.risks(hiddenTables, 60):
		several()
		return w.underLocks(w.hideAmong(sql))
	case w.risks(lockTables, 70):
		several()
		return w.underLocks(sql)
	case w.risks(clocks, 40):
		several()
		return slices.Concat([]string{"BEGIN"}, sql, w.overtake(), []string{"COMMIT"})
	case w.risks(transactions, 70), w.risks(savepoints, 50):
		sql = append(sql, "BEGIN")
		several()
		if w.has(savepoints) {
			sql = append(slices.Insert(sql, 1+w.IntN(len(sql)), "SAVEPOINT outside"), "ROLLBACK TO outside", w.statement())
		}
		return append(sql, pick(w, "COMMIT", "COMMIT", "COMMIT", "ROLLBACK"))
	}
	return []string{w.statement()}
}

// timestamp is the session's in a round. Most worlds live in the past.
func (w *world) timestamp(round int) string {
	if w.has(clocks) {
		return pick(w, "DEFAULT", "UNIX_TIMESTAMP(SYSDATE()) + 600", "UNIX_TIMESTAMP(SYSDATE()) + 600", "UNIX_TIMESTAMP(SYSDATE()) - 600")
	}
	return strconv.Itoa(1_300_000_000 + round)
}

// overtake has another connection change a trigger while a transaction is open, and perhaps sets the clock right before the commit.
func (w *world) overtake() (sql []string) {
	for _, ddl := range w.replaceTrigger() {
		sql = append(sql, elsewhere+ddl)
	}
	if w.chance(30) {
		sql = append(sql, "SET timestamp = DEFAULT")
	}
	return sql
}

func (w *world) underLocks(statements []string) []string {
	var locks []string
	for _, t := range w.tables {
		locks = append(locks, t.name+" WRITE")
		if w.has(views) {
			locks = append(locks, "v"+t.name+" WRITE")
		}
	}
	begin := []string{pick(w, autocommitOff, autocommitOff, "SET autocommit = 1"), "LOCK TABLES " + strings.Join(locks, ", ")}
	end := []string{"COMMIT", "UNLOCK TABLES", "SET autocommit = 1"}
	if w.has(hiddenTables) {
		for _, t := range w.tables {
			end = append(end, "DROP TEMPORARY TABLE IF EXISTS "+t.name)
		}
	}
	return slices.Concat(begin, statements, end)
}

// hideAmong makes a temporary table with the name of one that triggers may write, before some statements or between them.
func (w *world) hideAmong(statements []string) []string {
	t := pick(w, w.tables[1:]...)
	create := fmt.Sprintf("CREATE TEMPORARY TABLE %s (%s VARCHAR(30)) ENGINE=%s", t.name, strings.Join(t.columns, " VARCHAR(30), "), pick(w, "InnoDB", "MyISAM"))
	return slices.Insert(statements, pick(w, 0, 0, w.IntN(len(statements))), create)
}

func (w *world) statement() string {
	target := 0
	if w.chance(25) || w.risks(lockTables, 30) {
		target = w.IntN(len(w.tables))
	}
	name, rows := w.target(target), pick(w, 1, 1, 1, 2, 2, 3)
	where := fmt.Sprint(" WHERE id ", pick(w, "=", "=", ">="), " ", w.id()-1)
	switch {
	case w.risks(ignores, 50):
		return pick(w,
			w.insert("REPLACE", target, client, rows+1),
			w.insert("INSERT IGNORE", target, client, rows),
			w.insert("INSERT", target, client, rows)+" ON DUPLICATE KEY UPDATE v = "+w.value("v", client),
			fmt.Sprintf("INSERT IGNORE INTO %s (id, v) SELECT %d, 1 UNION ALL SELECT %d, 2", name, w.id(), w.id()),
			"UPDATE IGNORE "+name+" SET id = id + 1"+where,
			"DELETE IGNORE FROM "+name+where,
		)
	case w.risks(noOps, 40):
		return "UPDATE " + name + " SET v = " + pick(w, "v", "1", "IF(id % 2, v, v + 1)") + where
	case w.risks(multiTable, 50):
		other := w.tables[(target+1+w.IntN(len(w.tables)-1))%len(w.tables)].name
		return fmt.Sprintf(pick(w,
			"UPDATE %s, %s SET %[1]s.v = %[1]s.v + 1, %[2]s.v = %[2]s.v + 1 WHERE %[1]s.id = %[2]s.id AND %[1]s.id >= %[3]d",
			"DELETE %s, %s FROM %[1]s, %[2]s WHERE %[1]s.id = %[2]s.id AND %[1]s.id >= %[3]d",
		), w.tables[target].name, other, w.oldest-1)
	case w.risks(functions, 25):
		return fmt.Sprintf("SELECT f%d(%d), f%d(%d)", 1+w.IntN(len(w.tables)-1), w.id(), 1+w.IntN(len(w.tables)-1), w.id())
	case w.risks(calls, 30):
		return fmt.Sprintf("CALL batch(%d)", w.id())
	case w.chance(60):
		return w.insert("INSERT", target, client, rows)
	}
	return pick(w,
		"UPDATE "+name+" SET v = v + 1"+where,
		"UPDATE "+name+" SET id = id + "+pick(w, "1", "10")+where+" ORDER BY id DESC",
		"DELETE FROM "+name+where,
	)
}

// insert writes an INSERT or REPLACE in one of its forms.
func (w *world) insert(verb string, target int, s scope, rows int) string {
	s.after = max(s.after, target)
	columns, list := w.tables[target].columns, ""
	if w.chance(50) {
		columns = slices.Clone(columns)
		w.Shuffle(len(columns), func(i, j int) { columns[i], columns[j] = columns[j], columns[i] })
		list = " (" + strings.Join(columns, ", ") + ")"
	}
	start := verb + pick(w, " INTO ", " INTO ", " ") + w.target(target)
	tuples := make([]string, rows)
	for i := range tuples {
		var values, assignments []string
		for _, column := range columns {
			value := w.value(column, s)
			values, assignments = append(values, value), append(assignments, column+" = "+value)
		}
		if rows == 1 && w.chance(20) {
			return start + " SET " + strings.Join(assignments, ", ")
		}
		tuples[i] = "(" + strings.Join(values, ", ") + ")"
	}
	return start + list + " VALUES " + strings.Join(tuples, ", ")
}

// id is one of a few, so that rows meet.
func (w *world) id() int { return w.oldest + w.IntN(4) }

// value is an expression for a column. There are few, so that rows of different tables are often equal.
func (w *world) value(column string, s scope) string {
	switch {
	case column == "x":
		return "7"
	case column == "id" && (w.risks(nullKeys, 40) || w.risks(autoIDs, 30)), column != "id" && w.chance(3), column == "w" && w.risks(timestamps, 30):
		return "NULL"
	case column != "w" && !s.argument && !w.has(merge) && s.after+1 < len(w.tables) && w.risks(functions, 12):
		return fmt.Sprintf("f%d(%d)", s.after+1+w.IntN(len(w.tables)-s.after-1), w.id())
	case len(s.rows) > 0:
		field := pick(w, s.rows...) + "." + pick(w, column, column, "`"+column+"`")
		if column == "w" || w.chance(w.copying) {
			return field
		}
		return pick(w, field+" + 1", field+" + 100", "ABS("+field+")", s.rows[0]+".id", s.rows[0]+".v", "2")
	case column == "w":
		return pick(w, "'20100102'", "'20100103'", "'1 '", "1")
	case s.argument:
		return pick(w, "k", "k", "k + 1", "1")
	case column == "id":
		return strconv.Itoa(w.id())
	case w.risks(conversions, 40):
		return "-1"
	}
	return strconv.Itoa(1 + w.IntN(3) + pick(w, 0, 0, w.oldest))
}

// target names a table to write, or its view.
func (w *world) target(i int) string {
	if w.risks(views, 35) {
		return w.spell("v" + w.tables[i].name)
	}
	return w.spell(w.tables[i].name)
}

func (w *world) spell(name string) string {
	return pick(w, name, name, "`"+name+"`", database+"."+name, "`"+database+"` . `"+name+"`")
}
