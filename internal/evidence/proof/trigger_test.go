package proof

import (
	"fmt"
	"strings"
	"testing"

	"binlogmend/internal/mysql/sqltext"
)

var heads = map[string]string{
	"CREATE TRIGGER x BEFORE INSERT ON t FOR EACH ROW":                                     "x before insert d.t",
	"create trigger X after update on T for each row":                                      "X after update d.T",
	"CREATE DEFINER=`trigger`@`%` TRIGGER e.x AFTER DELETE ON t FOR EACH ROW":              "x after delete e.t",
	"CREATE DEFINER='a'@'b' TRIGGER `a b` BEFORE UPDATE ON `e` . `t``s` FOR EACH ROW":      "a b before update e.t`s",
	"CREATE /* TRIGGER y */ TRIGGER x -- BEFORE\nAFTER # UPDATE\nINSERT ON t FOR EACH ROW": "x after insert d.t",
	"CREATE OR REPLACE TRIGGER x BEFORE DELETE ON t FOR EACH ROW FOLLOWS y":                "x before delete d.t",
	"CREATE TRIGGER IF NOT EXISTS x AFTER INSERT ON e.order FOR EACH ROW PRECEDES `y`":     "x after insert e.order",

	"CREATE TRIGGER x INSTEAD OF INSERT ON t FOR EACH ROW":      "",
	"CREATE TRIGGER x AFTER INSERT OR UPDATE ON t FOR EACH ROW": "",
	"CREATE TRIGGER x AFTER INSERT ON t":                        "",
	"CREATE TRIGGER `x AFTER INSERT ON t FOR EACH ROW":          "",
	"DROP TRIGGER x AFTER INSERT ON t FOR EACH ROW":             "",
}

func TestHeads(t *testing.T) {
	for head, want := range heads {
		var got string
		if trigger, err := ParseTrigger("d", head+" DELETE FROM a", sqltext.Mode{}); err == nil {
			got = fmt.Sprint(trigger.Name, map[bool]string{true: " before ", false: " after "}[trigger.Before], trigger.Change, " ", trigger.Table)
			if body := describe(trigger.body()); body != "delete "+trigger.Table.Database+".a" {
				t.Errorf("%s\nhas the body %q", head, body)
			}
		}
		if got != want {
			t.Errorf("%s\ngot  %q\nwant %q", head, got, want)
		}
	}
}

// describe writes what is known of a body. A value that is not NEW.x or OLD.x is a question mark.
func describe(b *body) string {
	var parts []string
	for _, s := range b.steps {
		text := [...]string{"insert", "maybe insert", "upsert", "replace", "update", "delete"}[s.verb] + " " + s.table.String()
		if len(s.columns) > 0 {
			text += "(" + strings.Join(s.columns, ",") + ")"
		}
		for _, row := range s.rows {
			var values []string
			for _, f := range row {
				switch {
				case f.column == "":
					values = append(values, "?")
				case f.old:
					values = append(values, "OLD."+f.column)
				default:
					values = append(values, "NEW."+f.column)
				}
			}
			text += " " + strings.Join(values, ",")
		}
		parts = append(parts, text)
	}
	routines := &Routines{}
	routines.AddFunction("Day", "BEGIN DELETE FROM a; RETURN 1; END") // it has a built-in's name
	routines.AddFunction("Yéar", "RETURN 1")                          // and so has this one, to the server
	for _, flag := range []struct {
		name string
		set  bool
	}{
		{"sets v", b.assigns("V")}, {"branches", b.branches}, {"anything", b.anything},
		{"calls", b.mayCallWriter(routines)}, {"unlogs", b.traits&unlogs != 0},
	} {
		if flag.set {
			parts = append(parts, flag.name)
		}
	}
	return strings.Join(parts, "; ")
}

var bodies = [][2]string{
	// Plain inserts.
	{"INSERT INTO a VALUES (NEW.id, OLD.v)", "insert d.a NEW.id,OLD.v"},
	{"insert a value(new.ID,Old.v)", "insert d.a NEW.ID,OLD.v"},
	{"INSERT INTO a (v, id) VALUES (NEW.v, 1), (NULL, NEW.id)", "insert d.a(v,id) NEW.v,? ?,NEW.id"},
	{"INSERT INTO a SET v = NEW.v, id = DEFAULT", "insert d.a(v,id) NEW.v,?"},
	{"INSERT LOW_PRIORITY INTO `e`.`a b`(`id`) VALUES (`NEW`.`id`)", "insert e.a b(id) NEW.id"},
	{"INSERT INTO e . a (a.id) VALUES (NEW . id)", "insert e.a(id) NEW.id"},
	{"INSERT INTO a () VALUES ()", "insert d.a "},
	{"INSERT INTO rank (rows, system) VALUES (NEW.rows, NEW.update)", "insert d.rank(rows,system) NEW.rows,NEW.update"},
	{"INSERT INTO a VALUES (NEW.id + 1, -NEW.v, NOW(), CONCAT(NEW.v, 'x'), REPLACE(NEW.v, 'a', 'b'), @user)", "insert d.a ?,?,?,?,?,?"},
	{"INSERT INTO a VALUES (CASE WHEN NEW.v THEN 1 END, IF(NEW.v, 1, 2), x.v)", "insert d.a ?,?,?"},
	{"INSERT INTO a VALUES (_utf8'x', N'y', X'00', 1.5e3, NEW.v)", "insert d.a ?,?,?,?,NEW.v"},

	// Blocks, comments and strings.
	{"BEGIN END", ""},
	{"BEGIN INSERT a VALUES (1); INSERT b VALUES (2); END", "insert d.a ?; insert d.b ?"},
	{"top: begin begin insert a values (1); end; insert b values (2); end top", "insert d.a ?; insert d.b ?"},
	{"BEGIN -- DELETE FROM c;\n INSERT a VALUES (1); # it's\n /* ; IF */ INSERT/**/b VALUES (2); END", "insert d.a ?; insert d.b ?"},
	{`BEGIN INSERT a VALUES ('; DELETE FROM c', "it\"s", 'a''b\\'); INSERT b VALUES (2--1); END`, "insert d.a ?,?,?; insert d.b ?"},
	{"BEGIN DECLARE n, m DECIMAL(5,2) DEFAULT 0; SET n = NEW.v, m := 1, @u = 2; INSERT a VALUES (n); END", "insert d.a ?"},

	// Writes that may log no row, or many.
	{"INSERT IGNORE INTO a VALUES (NEW.id)", "maybe insert d.a"},
	{"INSERT INTO a SELECT NEW.id", "maybe insert d.a"},
	{"INSERT INTO a VALUES (NEW.id) ON DUPLICATE KEY UPDATE v = VALUES(v)", "upsert d.a"},
	{"REPLACE INTO `d`.`_t_new` (`id`) VALUES (NEW.`id`)", "replace d._t_new"},
	{"UPDATE a AS x SET x.v = NEW.v WHERE x.id = OLD.id LIMIT 1", "update d.a"},
	{"DELETE IGNORE FROM `d`.`_t_new` WHERE `d`.`_t_new`.`id` <=> OLD.`id`", "delete d._t_new"},
	{"UPDATE a, b SET a.v = 1, b.v = 2", "anything"},
	{"UPDATE a JOIN b USING (id) SET b.v = 2", "anything; calls"},
	{"DELETE b FROM a, b", "anything; calls"},

	// Assignments.
	{"SET NEW.v = 1", "sets v"},
	{"set @a = 1, new.`V` := 2", "sets v"},
	{"SET NEW.id = NEW.v", ""},
	{"IF NEW.id THEN SET NEW.v = 1; END IF", "sets v; branches"},

	// What hides the order of writes.
	{"IF NEW.v > 0 THEN INSERT a VALUES (1); ELSE DELETE FROM b; END IF", "insert d.a ?; delete d.b; branches"},
	{"CASE NEW.id WHEN 1 THEN INSERT a VALUES (1); END CASE", "insert d.a ?; branches"},
	{"REPEAT INSERT a VALUES (1); UNTIL @done END REPEAT", "insert d.a ?; branches"},
	{"l: LOOP INSERT a VALUES (1); END LOOP l", "insert d.a ?; branches"},
	{"l: BEGIN LEAVE l; INSERT a VALUES (1); END", "insert d.a ?; branches"},
	{"BEGIN DECLARE CONTINUE HANDLER FOR 1062 BEGIN END; INSERT a VALUES (1); END", "insert d.a ?; branches"},
	{"BEGIN DECLARE EXIT HANDLER FOR 1062 INSERT b VALUES (1); INSERT a VALUES (1); END", "insert d.b ?; insert d.a ?; branches"},
	{"BEGIN SET unique_checks = 0; INSERT a VALUES (1); END", "insert d.a ?; branches"},
	{"BEGIN SET @@session.SQL_LOG_BIN = 0; END", "branches; unlogs"},
	{"SAVEPOINT s", "branches; anything"},
	{"CALL p(NEW.v)", "sets v; branches; anything; calls"},
	{"BEGIN /*!50100 INSERT a VALUES (1); */ END", "insert d.a ?; sets v; anything"},

	// What may run a stored function.
	{"INSERT a VALUES (f(1))", "insert d.a ?; calls"},
	{"INSERT a VALUES (DAY (1))", "insert d.a ?; calls"},
	{"INSERT a VALUES (YEAR (1))", "insert d.a ?; calls"},
	{"INSERT a VALUES (d.abs(1))", "insert d.a ?; calls"},
	{"INSERT a VALUES (`abs`(1))", "insert d.a ?; calls"},
	{"INSERT a VALUES ((SELECT v FROM some_view))", "insert d.a ?; calls"},
	{"BEGIN DECLARE n INT DEFAULT f(); END", "calls"},
	{"SELECT v INTO @v FROM a FOR UPDATE", "calls"},
	{"DO f()", "calls"},
}

const anyHead = "CREATE TRIGGER x BEFORE UPDATE ON t FOR EACH ROW "

func TestBodies(t *testing.T) {
	for _, c := range bodies {
		trigger, err := ParseTrigger("d", anyHead+c[0], sqltext.Mode{})
		if err != nil {
			t.Errorf("%s: %v", c[0], err)
		} else if got := describe(trigger.body()); got != c[1] {
			t.Errorf("%s\ngot  %q\nwant %q", c[0], got, c[1])
		}
	}
}

func TestBodiesFollowTheirSQLMode(t *testing.T) {
	for _, c := range [][3]string{
		{"ANSI_QUOTES", `INSERT "a" VALUES (NEW."v", "OLD"."v")`, "insert d.a NEW.v,OLD.v"},
		{"NO_BACKSLASH_ESCAPES", `BEGIN INSERT a VALUES ('\'); INSERT b VALUES (1); -- ');` + "\nEND", "insert d.a ?; insert d.b ?"},
		{"", `BEGIN INSERT a VALUES ('\'); INSERT b VALUES (1); -- ');` + "\nEND", "insert d.a ?"},
	} {
		trigger, err := ParseTrigger("d", anyHead+c[1], sqltext.ParseMode(c[0]))
		if err != nil {
			t.Errorf("%s: %v", c[1], err)
		} else if got := describe(trigger.body()); got != c[2] {
			t.Errorf("%s under %q\ngot  %q\nwant %q", c[1], c[0], got, c[2])
		}
	}
}

func TestTraitsOfRoutines(t *testing.T) {
	for text, want := range map[string]traits{
		"RETURN REPLACE(INSERT(a, 1, 1, ''), 'x', updated)":               0,
		"BEGIN insert`a`VALUES(1); END":                                   writes,
		"/*!50100DELETE FROM a*/":                                         writes,
		"CALL p()":                                                        writes | calls,
		"DECLARE EXIT HANDLER FOR 1062 RETURN 0; RETURN 1":                0,
		"DECLARE EXIT HANDLER FOR 1062 RETURN 0; DELETE FROM a":           writes | catches,
		"DECLARE CONTINUE HANDLER FOR NOT FOUND SET n = 1; DELETE FROM a": writes,
		"DECLARE CONTINUE HANDLER FOR NOT FOUND, 1062 SET n = 1; CALL p":  writes | calls | catches,
		"SAVEPOINT s":               interrupts,
		"SET @@local.sql_log_bin=0": unlogs,
		"":                          ^unlogs,
	} {
		if got := traitsOf(text); got != want {
			t.Errorf("%q has the traits %05b, want %05b", text, got, want)
		}
	}
}

// Whatever is taken for a trigger can be followed, and leaves each row a table.
func FuzzTrigger(f *testing.F) {
	for _, c := range bodies {
		f.Add(anyHead + c[0])
	}
	for head := range heads {
		f.Add(head + " INSERT b VALUES (NEW.id, NEW.v)")
	}
	f.Fuzz(func(t *testing.T, text string) {
		trigger, err := ParseTrigger("d", text, sqltext.Mode{})
		if err != nil {
			return
		}
		for _, change := range []string{"a+1,1 b+1,1", "b-1,1 a-1,1", "b+1,1 a=1,1>1,2 b+1,2"} {
			s, schema := twins(t, change)
			schema.Tables[tableA].Triggers = []*Trigger{trigger}
			if err := Narrow(t.Context(), s, schema); err != nil || strings.Count(left(s), " ") != strings.Count(change, " ") {
				t.Errorf("%s became %q: %v", change, left(s), err)
			}
		}
	})
}
