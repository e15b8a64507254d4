package explain

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"binlogmend/test/corpus"
	"binlogmend/test/testbed"
)

// The column names come from a real server that has run the scenario.
func TestTranscriptsOfTheCorpus(t *testing.T) {
	t.Parallel()
	server := testbed.Borrow(t, testbed.MariaDB)
	for _, test := range []struct {
		name, capture string
		offset        uint64
		rules         string
	}{
		{name: "twins-no-evidence", offset: 1086},
		{name: "twins-same-size", offset: 794},
		{name: "twins-trigger", offset: 1574},
		{name: "twins-by-accident", offset: 1323},
		{name: "rows-without-maps", offset: 1238},
		{name: "all-column-types", offset: 3587},
		{name: "lone-zero", offset: 772},
		{name: "sound", capture: "lone-zero", offset: 441},
		{"ruled", "twins-no-evidence", 1086, "  - {at: 'mysql-bin.000001:1086', rows: [shop.outbox]}\n"},
		{"misfit", "twins-no-evidence", 1086, "  - {at: 'mysql-bin.000001:1086', rows: [shop.outbox, shop.audit]}\n"},
		{"skipped", "rows-without-maps", 1238, "  - {at: 'mysql-bin.000001:1238', skip: true}\n"},
	} {
		if test.capture == "" {
			test.capture = test.name
		}
		t.Run(test.name, func(t *testing.T) {
			c := corpus.Get(t, test.capture)
			testbed.Must(t, server.DropDatabases())
			testbed.Must(t, server.Script(c.Scenario))
			s := scene{log: c.Files(t)[0].Data, rules: test.rules, ask: columnsOf(server)}
			transcript(t, test.name, s.explain(t, test.offset))
		})
	}
}

// Every event that stops has its true reading among the printed rules, and with those rules it passes.
func TestTheRightRuleIsOnOffer(t *testing.T) {
	t.Parallel()
	for _, c := range corpus.Undecided(t) {
		if c.Name == "rows-without-maps" {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			files := c.Files(t)
			last := files[len(files)-1]
			s := scene{log: last.Data, file: last.Name, options: Options{All: true}}
			var rules, report string
			open := slices.DeleteFunc(c.Rows, func(e corpus.RowsEvent) bool { return e.BytesDecide || e.File != last.Name })
			if len(open) == 0 {
				t.Fatal("no event is open")
			}
			for _, e := range open {
				at := fmt.Sprintf("at: %s:%d\n", e.File, e.Start)
				if !strings.Contains(report, at) {
					report = s.explain(t, e.Start)
				}
				offered := rulesIn(report, at)
				right := slices.IndexFunc(offered, func(rule string) bool { return canBe(rule, e.Tables) })
				if right < 0 {
					t.Fatalf("no rule for %s %v in:\n%s", at, e.Tables, report)
				}
				rules += fmt.Sprintf("  - %s    rows: [%s]\n", at, strings.Join(e.Tables, ", "))
			}
			s.options.All = false
			for _, e := range open {
				mustHave(t, s.with(rules).explain(t, e.Start), "Replicas do not stop")
			}
		})
	}
}

// canBe reports whether a rule lists these tables, or does once its blanks are filled with one or more each.
func canBe(rule string, tables []string) bool {
	_, list, _ := strings.Cut(rule, "rows: [")
	var matches func(items, tables []string) bool
	matches = func(items, tables []string) bool {
		if len(items) == 0 || len(tables) == 0 {
			return len(items) == len(tables)
		}
		blank := strings.HasPrefix(items[0], "<")
		return (blank || items[0] == tables[0]) && matches(items[1:], tables[1:]) || blank && matches(items, tables[1:])
	}
	return matches(strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune(", ]\n", r) }), tables)
}

func TestNoStopWhereTheBytesDecide(t *testing.T) {
	t.Parallel()
	for _, c := range corpus.Decided(t) {
		if c.Name == "large-row" {
			continue // TestTooLargeToGather has such rows
		}
		t.Run(c.Name, func(t *testing.T) {
			for _, file := range c.Files(t) {
				for _, e := range c.Rows[:min(len(c.Rows), 12)] {
					if e.File != file.Name {
						continue
					}
					report := scene{log: file.Data, file: file.Name, options: Options{All: true}}.explain(t, e.Start)
					mustHave(t, report, "Replicas do not stop")
					if got := tablesListed(report, e.Start); !slices.Equal(got, e.Tables) {
						t.Errorf("event %d is shown as %v, want %v:\n%s", e.Start, got, e.Tables, report)
					}
				}
			}
		})
	}
}

// tablesListed gives the table of each certain row that a report shows for an event.
func tablesListed(report string, offset uint64) (tables []string) {
	_, rows, _ := strings.Cut(report, fmt.Sprintf("  Event %d,", offset))
	rows, _, _ = strings.Cut(rows, "  Event ")
	for line := range strings.Lines(rows) {
		if rest, ok := strings.CutPrefix(line, "        "); ok && rest[0] != ' ' {
			tables = append(tables, strings.Fields(rest)[0])
		}
	}
	return tables
}

func TestAnyPositionInTheTransaction(t *testing.T) {
	t.Parallel()
	s := scene{log: corpus.Get(t, "twins-no-evidence").Files(t)[0].Data}
	tx, err := s.judge(t, 1086)
	testbed.Must(t, err)
	want := s.explain(t, 1086)
	for offset := tx.unit.Start; offset < tx.unit.End; offset++ {
		if got := s.explain(t, offset); got != want {
			t.Fatalf("at %d:\n%s\nwant:\n%s", offset, got, want)
		}
	}
	mustHave(t, s.explain(t, tx.unit.End), "Replicas stop at mysql-bin.000001:1310")
	mustHave(t, s.explain(t, 0), "opens or ends a file")
	mustHave(t, s.explain(t, 110), "There are no rows here")
}
