package rewrite_test

import (
	"slices"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/rewrite"
	"binlogmend/test/corpus"
)

// capture is a corpus case, cut into its transactions.
type capture struct {
	format       binlog.Event
	transactions []*rewrite.Transaction
	answers      map[rewrite.Position]corpus.RowsEvent
}

func readCapture(t testing.TB, c corpus.Case) capture {
	t.Helper()
	read := capture{answers: map[rewrite.Position]corpus.RowsEvent{}}
	for _, answer := range c.Rows {
		read.answers[rewrite.Position{File: answer.File, Offset: answer.Start}] = answer
	}
	for _, f := range c.Files(t) {
		start, offset := 0, binlog.FirstOffset
		for _, e := range eventsOf(f.Data[offset:]) {
			switch role := e.Role(false); {
			case e.Type() == binlog.FormatEvent:
				read.format = e
			case role == binlog.RoleBegin:
				start = offset
			case role == binlog.RoleEnd:
				read.transactions = append(read.transactions, &rewrite.Transaction{
					Start: rewrite.Position{File: f.Name, Offset: uint64(start)}, Events: f.Data[start : offset+len(e)],
				})
			}
			offset += len(e)
		}
	}
	return read
}

// answersIn gives the lines of rows.tsv for one transaction.
func (c capture) answersIn(tx *rewrite.Transaction) (answers []corpus.RowsEvent) {
	for _, offset := range rowsOffsets(tx) {
		answers = append(answers, c.answers[rewrite.Position{File: tx.Start.File, Offset: offset}])
	}
	return answers
}

// parser is go-mysql's, a second opinion that shares no code with the repair.
func (c capture) parser(t testing.TB) *replication.BinlogParser {
	t.Helper()
	parser := replication.NewBinlogParser()
	if _, err := parser.Parse(c.format); err != nil {
		t.Fatal(err)
	}
	return parser
}

// decode gives the table of each row in a repaired event, as go-mysql sees it.
func decode(t testing.TB, parser *replication.BinlogParser, e binlog.Event) (tables []string) {
	t.Helper()
	parsed, err := parser.Parse(e)
	if err != nil {
		t.Fatalf("go-mysql cannot read the repaired event that ends at %d: %.300v", e.LogPos(), err)
	}
	rows, ok := parsed.Event.(*replication.RowsEvent)
	if !ok {
		return nil
	}
	count := len(rows.Rows)
	if e.Type() == binlog.UpdateRowsEvent {
		count /= 2
	}
	return slices.Repeat([]string{string(rows.Table.Schema) + "." + string(rows.Table.Table)}, count)
}

// checkRows fails unless out gives each row of tx to the table that rows.tsv names.
func (c capture) checkRows(t *testing.T, tx *rewrite.Transaction, out []byte) {
	t.Helper()
	apply(t, out, false)
	parser := c.parser(t)
	for _, m := range align(t, tx, out) {
		var got []string
		for _, piece := range m.pieces {
			got = append(got, decode(t, parser, piece)...)
		}
		if want := c.answers[rewrite.Position{File: tx.Start.File, Offset: m.offset}].Tables; !slices.Equal(got, want) {
			t.Errorf("the rows at %d go to %v, want %v", m.offset, got, want)
		}
	}
}

func undecided(answer corpus.RowsEvent) bool { return !answer.BytesDecide }

func TestCorpusIsRepairedWhereTheBytesDecideAndElseRefused(t *testing.T) {
	for _, c := range corpus.All(t) {
		t.Run(c.Name, func(t *testing.T) {
			read, seen := readCapture(t, c), 0
			var r rewrite.Rewriter
			for _, tx := range read.transactions {
				answers := read.answersIn(tx)
				seen += len(answers)
				verdict, out := repair(t, &r, tx)
				if i := slices.IndexFunc(answers, undecided); i >= 0 {
					if len(verdict.Refusals) == 0 || verdict.Refusals[0].At.Offset != answers[i].Start || screened(tx) {
						t.Errorf("refusals are %v, want the first at %d; screened: %t", verdict.Refusals, answers[i].Start, screened(tx))
					}
					continue
				}
				if len(verdict.Refusals) > 0 || verdict.Settled {
					t.Fatalf("the bytes decide the transaction at %s, but the verdict is %+v", tx.Start, verdict)
				}
				read.checkRows(t, tx, out)
				damaged := checkIDs(t, align(t, tx, out), false)
				if verdict.Changed != damaged || damaged && screened(tx) || verdict.Split != (len(out) > len(tx.Events)) {
					t.Errorf("at %s: damaged %t, screened %t, verdict %+v", tx.Start, damaged, screened(tx), verdict)
				}
			}
			if seen != len(c.Rows) {
				t.Errorf("saw %d of the %d Rows events", seen, len(c.Rows))
			}
		})
	}
}

func TestHealthyCaptureNeedsNoRepair(t *testing.T) {
	for _, tx := range readCapture(t, corpus.Get(t, "healthy")).transactions {
		if verdict, _ := repair(t, new(rewrite.Rewriter), tx); verdict.Changed || !screened(tx) {
			t.Errorf("at %s: screened %t, verdict %+v", tx.Start, screened(tx), verdict)
		}
	}
}

func TestCorpusTwinsAreRepairedByTrueRules(t *testing.T) {
	for _, c := range corpus.Undecided(t) {
		if c.Name == "rows-without-maps" {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			var rules []rewrite.Rule
			for _, answer := range c.Rows {
				if undecided(answer) {
					rule := rewrite.Rule{At: rewrite.Position{File: answer.File, Offset: answer.Start}}
					for _, name := range answer.Tables {
						rule.Rows = append(rule.Rows, shop(name[len("shop."):])...)
					}
					rules = append(rules, rule)
				}
			}
			read, r := readCapture(t, c), rewrite.Rewriter{Rules: rewrite.NewRules(rules...)}
			for _, tx := range read.transactions {
				verdict, out := repair(t, &r, tx)
				needsRule := slices.ContainsFunc(read.answersIn(tx), undecided)
				if len(verdict.Refusals) > 0 || verdict.Settled != needsRule || (verdict.Digest != 0) != needsRule {
					t.Fatalf("at %s: needs a rule %t, verdict %+v", tx.Start, needsRule, verdict)
				}
				read.checkRows(t, tx, out)
			}
		})
	}
}
