package trial

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/evidence/witness/stored"
	"binlogmend/internal/mysql/binlog"
)

// script is a stretch over the twins a and b, which have one TINYINT each. Each statement is a transaction of one event.
type script struct {
	stretch *history.Stretch
	tables  []reading.Table
}

func newScript() *script {
	s := &script{stretch: history.New(at(0), nil)}
	for _, name := range []string{"a", "b"} {
		table := binlog.TableName{Database: "d", Name: name}
		s.tables = append(s.tables, reading.NewTable(table, []binlog.Column{{Type: binlog.TypeTiny, Size: 1}}))
		s.stretch.Track(table)
	}
	return s
}

func at(statement int) binlog.Position {
	return binlog.Position{File: "b.1", Offset: uint64(100 * statement)}
}

func (s *script) log(change binlog.Change, values ...byte) *script {
	start, images := at(len(s.stretch.Doubts)), 1
	if change == binlog.Update {
		images = 2
	}
	e := history.Event{At: start, Transaction: &history.Transaction{Start: start.Offset, End: start.Offset + 100}, Tables: s.tables, Change: change}
	for row := range slices.Chunk(values, images) {
		from := uint32(len(e.Data))
		for _, value := range row {
			e.Data = append(e.Data, 0xfe, value)
		}
		to := uint32(len(e.Data))
		e.Readings = append(e.Readings, reading.Row{Start: from, End: to}, reading.Row{Start: from, End: to, Table: 1})
	}
	s.stretch.Doubts = append(s.stretch.Doubts, &history.Doubt{
		Key: reading.Key{At: start}, Transaction: e.Transaction, Tables: s.stretch.Tracked(), Open: []*history.Event{s.stretch.Add(e)},
	})
	return s
}

// surelyIn leaves the last statement only the readings for one table.
func (s *script) surelyIn(table int) *script {
	last := s.stretch.Events[len(s.stretch.Events)-1]
	last.Readings = slices.DeleteFunc(slices.Clone(last.Readings), func(r reading.Row) bool { return int(r.Table) != table })
	return s
}

// holds is what a server has, such as "a1 a1 b2".
type holds string

func (h holds) answer(questions []stored.Question) {
	for _, q := range questions {
		for n := range q.Size {
			form, _ := q.Record(n).Form(0)
			others := func(row string) bool { return row != q.Table.Name.Name+string(form) }
			q.Answer(n, int32(len(slices.DeleteFunc(strings.Fields(string(h)), others))))
		}
	}
}

func (s *script) unanswered() *Trial {
	t := New(s.stretch, false)
	for _, twin := range t.Twins {
		twin.Before = &stored.Table{Name: twin.Name, Engine: "innodb", Columns: []stored.Column{stored.NewColumn("n", "tinyint(4)", "", "NO", "")}}
		twin.After = twin.Before
	}
	t.Begin()
	return t
}

func (s *script) begin(before, after holds) *Trial {
	t := s.unanswered()
	before.answer(t.Before())
	after.answer(t.After())
	return t
}

func mustDecide(t *testing.T, trial *Trial, want string) {
	t.Helper()
	result, err := trial.Decide(t.Context(), func() ([]stored.Parent, error) { return nil, nil })
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, v := range result.Verdicts {
		word := ""
		if v.Obstacle != nil {
			got = append(got, string(v.Obstacle.Cause))
			continue
		}
		for _, row := range result.reading(v.Open[0]) {
			word += v.Tables[row.Table].Name
		}
		if v.Equivalent {
			word = fmt.Sprint("any until ", v.Certain.Offset)
		}
		got = append(got, word)
	}
	if strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOtherStatementsAreSettledBesideDrift(t *testing.T) {
	s := newScript().log(binlog.Insert, 1, 2).log(binlog.Delete, 9).log(binlog.Insert, 3).log(binlog.Delete, 3).log(binlog.Insert, 3)
	mustDecide(t, s.begin("", "b1 a2 b3"), "ba, drift, any until 400, any until 400, b")
}

// Were the DELETE settled alone, a rule for the INSERT could put the row where that does not find it.
func TestHalfOfAChoiceIsNotSettled(t *testing.T) {
	s := newScript().log(binlog.Insert, 1, 9).log(binlog.Delete, 1).log(binlog.Insert, 2)
	mustDecide(t, s.begin("", "b2"), "drift, drift, b")
}

// The row has moved from a to b, which a snapshot from before that does not show.
func TestASnapshotThatMayLackAMoveProvesNothing(t *testing.T) {
	s := newScript().log(binlog.Insert, 2).log(binlog.Delete, 1).log(binlog.Insert, 1)
	mustDecide(t, s.begin("a1", "a1 b2"), "b, a, a")

	trial := s.begin("a1", "a1 b2")
	trial.MayLack(at(0))
	mustDecide(t, trial, "b, a, busy")
}

// The view lacks the move of row 1, which shows only in that it lacks row 2. Then row 2 changes, and is asked for again.
func TestAnswersThatMayLackAMoveAreTakenBackTogether(t *testing.T) {
	for _, changesFirst := range []bool{true, false} {
		s := newScript().log(binlog.Update, 2, 1).log(binlog.Delete, 1).log(binlog.Insert, 1).log(binlog.Insert, 2)
		trial := s.begin("a2", "a1")
		if !changesFirst {
			trial.MayLack(at(1))
		}
		s.log(binlog.Update, 2, 3)
		if !trial.Extend() {
			t.Fatal("the trial is out of date")
		}
		if changesFirst {
			trial.MayLack(at(1))
		}
		holds("b1 b3").answer(trial.After())
		mustDecide(t, trial, "a, a, b, b, b")
	}
}

// The view lacks a's second row. That shows only beside b's count, which the next statement makes unknown.
func TestALackingRowThatIsInNoDoubtProvesNothing(t *testing.T) {
	const a, b = 0, 1
	s := newScript().log(binlog.Insert, 1).log(binlog.Insert, 1).surelyIn(a)
	trial := s.begin("", "a1")
	trial.MayLack(at(1))
	s.log(binlog.Insert, 1).surelyIn(b)
	if !trial.Extend() {
		t.Fatal("the trial is out of date")
	}
	holds("a1 a1 b1").answer(trial.After())
	mustDecide(t, trial, "a, a, b")
}

func TestMyISAMRowsAreNeverLacking(t *testing.T) {
	trial := newScript().log(binlog.Insert, 2).log(binlog.Delete, 1).log(binlog.Insert, 1).begin("a1", "a1 b2")
	for _, twin := range trial.Twins {
		twin.After.Engine = "myisam"
	}
	trial.MayLack(at(0))
	mustDecide(t, trial, "b, a, a")
}

func TestLaterChangesMakeAnswersUnknown(t *testing.T) {
	s := newScript().log(binlog.Insert, 1).log(binlog.Insert, 2)
	trial := s.begin("", "a1 b2")
	s.log(binlog.Delete, 2)
	if !trial.Extend() {
		t.Fatal("the trial is out of date")
	}
	if questions := trial.After(); len(questions) != 2 || questions[0].Size != 1 {
		t.Fatalf("want one row of each table asked again: %+v", questions)
	}
	holds("a1").answer(trial.After())
	mustDecide(t, trial, "a, any until 300, any until 300")
}
