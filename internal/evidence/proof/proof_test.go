package proof

import (
	"context"
	"encoding/binary"
	"errors"
	"strings"
	"testing"

	"binlogmend/internal/evidence/reading"
)

type tweak func(*reading.Statement, *Schema)

func onTable(i int, change func(*Table)) tweak {
	return func(_ *reading.Statement, schema *Schema) { change(schema.Tables[i]) }
}

func myISAM(_ *reading.Statement, schema *Schema) {
	for _, table := range schema.Tables {
		table.Engine = "MyISAM"
	}
}

func laterMyISAM(s *reading.Statement, schema *Schema) {
	myISAM(s, schema)
	s.First = false
}

func function(body string) tweak {
	return func(_ *reading.Statement, schema *Schema) { schema.Routines.AddFunction("f", body) }
}

func locks(maps int) tweak { return func(s *reading.Statement, _ *Schema) { s.Maps = maps } }

func unmapped(_ *reading.Statement, schema *Schema) { schema.Unmapped = true }

func withoutUniqueChecks(primaryKeys bool) tweak {
	return func(s *reading.Statement, schema *Schema) {
		s.BeginStatus = binary.LittleEndian.AppendUint32([]byte{0}, relaxedUniqueChecks)
		for _, table := range schema.Tables {
			table.PrimaryKey = primaryKeys
		}
	}
}

func typeOfV(name string) tweak {
	return func(_ *reading.Statement, schema *Schema) {
		schema.Tables[tableA].Columns[1].Type, schema.Tables[tableB].Columns[1].Type = name, name
	}
}

const (
	fillsBoth    = "AFTER INSERT ON s: BEGIN INSERT a VALUES (1, 1); INSERT b VALUES (2, 2); END"
	copiesBefore = "BEFORE INSERT ON a: INSERT b VALUES (NEW.id, NEW.v)"
	copiesToB    = "AFTER INSERT ON a: INSERT b VALUES (NEW.id, NEW.v)"

	// A twin that no trigger writes is mapped only under LOCK TABLES, where the other may be hidden.
	mapsA = " & AFTER UPDATE ON s: DELETE FROM a"
	mapsB = " & AFTER UPDATE ON s: DELETE FROM b"

	bothFilled = "s+1,1,1 a+1,1 b+2,2"
	// The keys put these rows in different tables. If the second is no copy of the first, b's came first.
	notACopy = "b+1,1 a+1,2"
)

// Each rule is followed by its exceptions.
var cases = []struct {
	name     string
	triggers string // divided by " & "
	tweak    tweak
	rows     string
	want     string
	note     string
}{
	{name: "no evidence", rows: "a+1,1 b+2,2", want: "ab ab"},

	{name: "two inserts of a key", rows: "a+1,1 b+1,1", want: "a b", note: "the unique keys of d.a, d.b"},
	{name: "two deletes of a key", rows: "a-1,1 b-1,1 a-2,1 b-2,1", want: "a b a b"},
	{name: "two equal updates", rows: "a=1,1>1,2 b=1,1>1,2", want: "a b"},
	{name: "updates that may follow each other", rows: "a=1,1>1,2 a=1,2>1,3", want: "ab ab"},
	{name: "a delete between inserts", rows: "a+1,1 a-1,1 a+1,1", want: "ab ab ab"},
	{name: "different rows of a key", rows: "a+1,1 b+1,2", want: "ab ab"},
	{name: "NULL in the key", rows: "a+NULL,1 a+NULL,1", want: "ab ab"},
	{name: "no key", tweak: onTable(tableB, func(t *Table) { t.Keys = nil }), rows: "b+1,1 b+1,1", want: "ab ab"},
	{name: "a cascade", tweak: onTable(tableB, func(t *Table) { t.Cascades = true }), rows: "b+1,1 b+1,1", want: "ab ab"},
	{name: "a foreign key", tweak: onTable(tableB, func(t *Table) { t.ForeignKey = true }), rows: "a+1,1 b+1,1", want: "ab ab", note: "foreign key"},
	{name: "MyISAM has keys too", tweak: myISAM, rows: "a+1,1 b+1,1", want: "a b"},
	{name: "a MERGE table", rows: "a+1,1 a+1,1", want: "ab ab", tweak: func(s *reading.Statement, schema *Schema) {
		myISAM(s, schema)
		schema.Tables[tableC].Engine = "MRG_MyISAM"
	}},
	{name: "InnoDB rows that were rolled back", tweak: onTable(tableS, func(t *Table) { t.Engine = "MyISAM" }), rows: "a+1,1 a+1,1", want: "ab ab"},
	{name: "or by a procedure that goes on", rows: "a+1,1 a+1,1", want: "ab ab", note: "rolled back", tweak: func(_ *reading.Statement, schema *Schema) {
		schema.Routines.AddProcedure("DECLARE CONTINUE HANDLER FOR 1062 SET @n = 1; INSERT a VALUES (1, 1), (1, 1)")
	}},

	{name: "AFTER INSERT", triggers: fillsBoth, rows: bothFilled + " s+2,1,1 a+3,1 b+4,2", want: "s a b s a b", note: "the triggers d.x"},
	{name: "AFTER UPDATE", rows: "s=1,1,1>1,2,1 b+1,1 a+2,2", want: "s b a", // with a DELETE trigger, no REPLACE is logged as an update
		triggers: "AFTER UPDATE ON s: BEGIN INSERT b VALUES (1, 1); INSERT a VALUES (2, 2); END & AFTER DELETE ON s: SET @gone = 1"},
	{name: "AFTER DELETE", triggers: "AFTER DELETE ON s: INSERT b VALUES (1, 1), (2, 2)" + mapsA, rows: "s-1,1,1 b+1,1 b+2,2", want: "s b b"},
	{name: "BEFORE INSERT", triggers: "BEFORE INSERT ON s: BEGIN INSERT b VALUES (1, 1); INSERT a VALUES (2, 2); END", rows: "b+1,1 a+2,2 s+1,1,1", want: "b a s"},
	{name: "BEFORE UPDATE", rows: "b+1,1 s=1,1,1>1,2,1", want: "b s", // the second trigger rules out a REPLACE
		triggers: "BEFORE UPDATE ON s: INSERT b VALUES (OLD.id, OLD.v) & BEFORE INSERT ON s: INSERT a VALUES (1, 1), (2, 2)"},
	{name: "BEFORE DELETE", triggers: "BEFORE DELETE ON s: INSERT a VALUES (OLD.id, OLD.v)" + mapsB, rows: "a+1,1 s-1,1,1", want: "a s"},
	{name: "two triggers for one event", triggers: "AFTER INSERT ON s: INSERT b VALUES (1, 1) & AFTER INSERT ON s: INSERT a VALUES (2, 2)", rows: "s+1,1,1 b+1,1 a+2,2", want: "s b a"},
	{name: "triggers that fire triggers", rows: "s+1,1,1 a+3,3 b+1,1 c+2,2", want: "s a b c",
		triggers: "AFTER INSERT ON s: INSERT b VALUES (1, 1) & AFTER INSERT ON b: INSERT c VALUES (2, 2) & BEFORE INSERT ON b: INSERT a VALUES (3, 3)"},
	{name: "a trigger of another kind", triggers: "AFTER DELETE ON s: INSERT a VALUES (1, 1)", rows: "s+1,1,1 b+1,1", want: "s ab"},
	{name: "no row of its own table", triggers: fillsBoth, rows: "a+1,1 b+2,2", want: "ab ab"},
	{name: "a REPLACE logged as an update", triggers: fillsBoth + " & AFTER UPDATE ON s: INSERT b VALUES (1, 1)", rows: "s=1,1,1>1,2,1 a+1,1", want: "s ab"},
	{name: "INSERT IGNORE", triggers: strings.Replace(fillsBoth, "INSERT a", "INSERT IGNORE a", 1), rows: "s+1,1,1 b+2,2", want: "s ab"},
	{name: "a branch", triggers: "AFTER INSERT ON s: IF NEW.v THEN INSERT a VALUES (1, 1); END IF", rows: "s+1,1,1 a+1,1", want: "s ab", note: "branches"},
	{name: "a view", triggers: strings.Replace(fillsBoth, "INSERT a", "INSERT a_view", 1), rows: bothFilled, want: "s ab ab", note: "not mapped"},
	{name: "a name in another case", triggers: strings.Replace(fillsBoth, "INSERT a", "INSERT A", 1), rows: bothFilled, want: "s ab ab"},
	{name: "where case does not matter", triggers: strings.Replace(fillsBoth, "INSERT a", "INSERT D.A", 1), rows: bothFilled, want: "s a b",
		tweak: func(_ *reading.Statement, schema *Schema) { schema.FoldCase = true }},
	{name: "a function that only reads", triggers: strings.Replace(fillsBoth, "1, 1", "f(), 1", 1), tweak: function("RETURN 1"), rows: bothFilled, want: "s a b"},
	{name: "a function that writes", triggers: strings.Replace(fillsBoth, "1, 1", "f(), 1", 1), tweak: function("DELETE FROM b"), rows: bothFilled, want: "s ab ab"},
	{name: "a function that catches errors", triggers: fillsBoth, tweak: function("DECLARE EXIT HANDLER FOR 1062 RETURN 0; DELETE FROM b"), rows: bothFilled, want: "s ab ab", note: "handled an error"},
	{name: "a failure that ends the statement", triggers: strings.Replace(fillsBoth, "2, 2", "2, NEW.w", 1), tweak: myISAM, rows: "s+1,1,5 a+1,1", want: "s a"},
	{name: "a failure under LOCK TABLES", triggers: fillsBoth, tweak: laterMyISAM, rows: "s+1,1,1 b+1,1", want: "s ab", note: "not transactional"},
	{name: "a multi-table update goes on after a failure", triggers: "AFTER UPDATE ON a: INSERT b VALUES (1, 1)", tweak: myISAM, rows: "a=1,1>1,2 b=1,5>1,6", want: "ab ab"},
	{name: "a multi-table delete does too", triggers: "AFTER DELETE ON a: INSERT b VALUES (1, 1)", tweak: myISAM, rows: "a-1,1 b-1,5", want: "ab ab"},
	{name: "a statement of another server", triggers: fillsBoth, rows: bothFilled, want: "s ab ab", note: "another server",
		tweak: func(_ *reading.Statement, schema *Schema) { schema.Replicated = true }},
	{name: "a statement cut by a savepoint", triggers: fillsBoth + " & AFTER DELETE ON c: SAVEPOINT p", rows: bothFilled, want: "s ab ab", note: "only a part",
		tweak: func(_ *reading.Statement, schema *Schema) { schema.Interrupted = true }},

	{name: "a copy comes after", triggers: copiesToB, rows: "a+1,1 b+1,1 a+2,1 b+2,1", want: "a b a b"},
	{name: "or before", triggers: strings.Replace(copiesToB, "AFTER", "BEFORE", 1), rows: "b+1,1 a+1,1", want: "b a"},
	{name: "a copy holds its value", triggers: copiesToB, rows: notACopy, want: "b a"},
	{name: "with a column list", triggers: "AFTER INSERT ON a: INSERT b (V, ID) VALUES (NEW.v, NEW.id)", rows: notACopy, want: "b a"},
	{name: "with SET", triggers: "AFTER INSERT ON a: INSERT b SET v = NEW.id, id = 1", rows: "b+1,2 a+1,3", want: "b a"},
	{name: "arithmetic", triggers: strings.Replace(copiesToB, "NEW.v", "NEW.v + 1", 1), rows: notACopy, want: "ab ab"},
	{name: "SET NEW in the target", triggers: copiesToB + " & BEFORE INSERT ON b: SET NEW.v = 2", rows: notACopy, want: "ab ab"},
	{name: "SET NEW in the source", triggers: copiesToB + " & BEFORE INSERT ON a: SET NEW.v = 2", rows: notACopy, want: "ab ab"},
	{name: "AUTO_INCREMENT", triggers: copiesToB, tweak: onTable(tableB, func(t *Table) { t.Columns[1].Extra = "auto_increment" }), rows: notACopy, want: "ab ab"},
	{name: "TIMESTAMP", triggers: copiesToB, tweak: typeOfV("timestamp"), rows: notACopy, want: "ab ab"},
	{name: "another type", triggers: copiesToB, tweak: onTable(tableB, func(t *Table) { t.Columns[1].Type += " unsigned" }), rows: notACopy, want: "ab ab"},
	{name: "NULL made a default", triggers: copiesToB, tweak: onTable(tableB, func(t *Table) { t.Columns[1].Nullable = false }), rows: "a+1,NULL b+1,0", want: "ab ab"},

	{name: "a temporary table hides the trigger's", triggers: copiesBefore, rows: "a+1,10 a+2,20", want: "ab ab", note: "TEMPORARY"},
	{name: "or the first of two", triggers: fillsBoth, rows: "s+1,1,1 b+2,2", want: "s ab", note: "TEMPORARY"},
	{name: "beside a twin that only LOCK TABLES maps", triggers: "AFTER INSERT ON s: INSERT a VALUES (1, 1)", rows: "s+1,1,1 b+1,1", want: "s ab", note: "TEMPORARY"},
	{name: "or is all that explains the rows", triggers: fillsBoth, rows: "s+1,1,1 a+1,1 s+2,1,1", want: "s ab s", note: "do not follow the triggers"},
	{name: "where LOCK TABLES shows, anything may follow", triggers: fillsBoth, tweak: locks(5), rows: bothFilled, want: "s ab ab", note: "TEMPORARY"},
	{name: "but each trigger maps its own tables", triggers: fillsBoth + " & AFTER DELETE ON s: INSERT a VALUES (3, 3)", tweak: locks(5), rows: bothFilled, want: "s a b"},
	{name: "keys hold beside a temporary table", triggers: copiesBefore, tweak: locks(6), rows: "b+1,1 a+1,1", want: "b a"},
	{name: "a trigger that is not mapped", triggers: fillsBoth, tweak: unmapped, rows: bothFilled, want: "s a b"},
	{name: "may have written the twins", triggers: "AFTER INSERT ON s: UPDATE a SET v = 1", rows: "s+1,1,1 a=1,1>1,2 a-2,2", want: "s ab ab",
		tweak: func(s *reading.Statement, schema *Schema) { myISAM(s, schema); unmapped(s, schema) }},
	{name: "unique_checks = 0", tweak: withoutUniqueChecks(false), rows: "a+1,1 a+1,1", want: "ab ab"},
	{name: "spares the primary key", tweak: withoutUniqueChecks(true), rows: "a+1,1 b+1,1", want: "a b"},

	{name: "error 1442", triggers: "AFTER INSERT ON s: INSERT a VALUES (1, 1)" + mapsB, tweak: myISAM, rows: "s+1,1,1 a+1,1 b-2,2", want: "s a b"},
	{name: "unless statements were joined", triggers: "AFTER INSERT ON s: INSERT a VALUES (1, 1)" + mapsB, rows: "s+1,1,1 a+1,1 a-2,2", want: "s a ab"},

	{name: "no reading fits", rows: "a+1,1 a+1,1 a+1,1", want: "ab ab ab", note: "allows none"},
	{name: "other columns", tweak: onTable(tableB, func(t *Table) { t.Columns = t.Columns[:1] }), rows: "a+1,1 b+1,1", want: "ab ab", note: "d.b has 1 columns"},
	{name: "an unknown engine", tweak: onTable(tableS, func(t *Table) { t.Engine = "ndbcluster" }), rows: "a+1,1 b+1,1", want: "ab ab", note: "ndbcluster"},
	{name: "unlogged rows", tweak: function("SET sql_log_bin = 0"), rows: "a+1,1 a+1,1", want: "ab ab", note: "sql_log_bin"},
}

func TestRulesAndExceptions(t *testing.T) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			s, schema := twins(t, c.rows)
			for text := range strings.SplitSeq(c.triggers, " & ") {
				if text != "" {
					addTrigger(t, schema, text)
				}
			}
			if c.tweak != nil {
				c.tweak(s, schema)
			}
			if err := Narrow(t.Context(), s, schema); err != nil {
				t.Fatal(err)
			}
			if notes := strings.Join(s.Notes, "; "); left(s) != c.want || !strings.Contains(notes, c.note) {
				t.Errorf("got %q (%s), want %q (%s)", left(s), notes, c.want, c.note)
			}
		})
	}
}

func TestNarrowEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	s, schema := twins(t, "a+1,1 b+1,1")
	if err := Narrow(ctx, s, schema); !errors.Is(err, context.Canceled) || left(s) != "ab ab" {
		t.Errorf("got %q and %v", left(s), err)
	}
}
