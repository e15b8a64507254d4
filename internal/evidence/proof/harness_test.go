package proof

import (
	"strconv"
	"strings"
	"testing"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
	"binlogmend/test/forge"
)

// The tables of the tests, in the database d. All are InnoDB, with the primary key id.
// The twins a, b and c have the columns id and v. The table s is wider, so its rows are certain.
const (
	tableA = iota
	tableB
	tableC
	tableS
	tableNames = "abcs"
)

func newSchema() *Schema {
	schema := &Schema{Routines: &Routines{}, OneCache: true}
	for i := range tableNames {
		table := &Table{Engine: "InnoDB", Keys: [][]int{{0}}}
		for _, name := range []string{"id", "v", "w"}[:2+i/tableS] {
			table.Columns = append(table.Columns, Column{Name: name, Type: "int(11)", Nullable: true})
		}
		schema.Tables = append(schema.Tables, table)
	}
	return schema
}

// twins makes the first statement of a transaction from rows such as "s+1,2,3 a-1,NULL b=1,2>1,3".
// The table c is one of the twins only if it has a row.
func twins(t testing.TB, rows string) (*reading.Statement, *Schema) {
	schema := newSchema()
	s := &reading.Statement{Transaction: binlog.Position{File: "f.1", Offset: 100}, Start: 200, First: true, Ended: true}
	for i, table := range schema.Tables {
		columns := make([]binlog.Column, len(table.Columns))
		for j := range columns {
			columns[j] = binlog.Column{Type: binlog.TypeLong, Size: 4, Nullable: true}
		}
		s.Tables = append(s.Tables, reading.NewTable(binlog.TableName{Database: "d", Name: tableNames[i : i+1]}, columns))
	}
	for row := range strings.FieldsSeq(rows) {
		next := binlog.Rows{
			Change: binlog.Insert + binlog.Change(strings.IndexByte("+=-", row[1])), Present: []byte{0xff}, PresentAfter: []byte{0xff},
			Width: len(schema.Tables[strings.IndexByte(tableNames, row[0])].Columns),
		}
		if n := len(s.Events) - 1; n < 0 || s.Events[n].Rows.Change != next.Change || s.Events[n].Rows.Width != next.Width {
			s.Events = append(s.Events, reading.Event{Rows: next})
		}
		event := &s.Events[len(s.Events)-1].Rows
		for image := range strings.SplitSeq(row[2:], ">") {
			event.Data = append(event.Data, imageOf(image)...)
		}
	}
	for i := range s.Events {
		e, candidates := &s.Events[i], []int32{tableA, tableB}
		if e.Rows.Width == 3 {
			candidates = []int32{tableS}
		} else if strings.Contains(rows, "c") {
			candidates = append(candidates, tableC)
		}
		e.Readings, _ = new(reading.Reader).Read(&e.Rows, s.Tables, candidates)
		if len(e.Readings) == 0 {
			t.Fatalf("%q cannot be read", rows)
		}
	}
	return s, schema
}

func imageOf(text string) []byte {
	var values [][]byte
	for value := range strings.SplitSeq(text, ",") {
		if n, err := strconv.Atoi(value); err == nil {
			values = append(values, forge.Int32(n))
		} else {
			values = append(values, nil)
		}
	}
	return forge.Image(values...)
}

// addTrigger takes a trigger such as "AFTER INSERT ON a: DELETE FROM b".
func addTrigger(t testing.TB, schema *Schema, text string) {
	trigger, err := ParseTrigger("d", "CREATE TRIGGER x "+strings.Replace(text, ":", " FOR EACH ROW", 1), sqltext.Mode{})
	if err != nil {
		t.Fatal(err)
	}
	table := schema.Tables[strings.Index(tableNames, trigger.Table.Name)]
	table.Triggers = append(table.Triggers, trigger)
}

// left gives the tables that each row may still belong to, such as "s a ab".
func left(s *reading.Statement) string {
	var text strings.Builder
	for _, e := range s.Events {
		for i, row := range e.Readings {
			if i == 0 || e.Readings[i-1].Start != row.Start {
				text.WriteByte(' ')
			}
			text.WriteByte(tableNames[row.Table])
		}
	}
	return strings.TrimSpace(text.String())
}
