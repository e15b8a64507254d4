package explain

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

var (
	audit   = forge.NewTable(0, "audit", forge.Key, forge.Int)
	outbox  = forge.NewTable(0, "outbox", forge.Key, forge.Int)
	archive = forge.NewTable(0, "archive", forge.Key, forge.Int)
	twins   = []*forge.Table{audit, outbox}

	idAndTotal = everyTableHas("id", "int(11)", "total", "int(11)")
)

// start is where the first transaction of a forged log without checksums starts.
var start = forge.NewLog(false).Offset()

func logOf(write func(*forge.Log)) []byte {
	l := forge.NewLog(false)
	write(l)
	l.Rotate("mysql-bin.000002")
	return l.Bytes
}

func statementOf(mapped []*forge.Table, rows ...forge.Row) scene {
	return scene{log: logOf(func(l *forge.Log) { l.Transaction(mapped, rows...) })}
}

func pair(table *forge.Table, n int) forge.Row {
	return table.Insert(forge.Int32(n), forge.Int32(10*n))
}

func alternating(rows int) scene {
	all := make([]forge.Row, rows)
	for i := range all {
		all[i] = pair(twins[i%2], i)
	}
	s := statementOf(twins, all...)
	s.ask = idAndTotal
	return s
}

// notArchive is a schema that rules out the third table of a statement.
type notArchive struct{}

func (notArchive) Saw(binlog.Position, binlog.Event, *binlog.Format) {}

func (notArchive) Narrow(_ context.Context, s *reading.Statement) error {
	for i := range s.Events {
		s.Events[i].Readings = s.Events[i].Readings.Keep(func(row reading.Row) bool { return row.Table != 2 })
	}
	s.Notes = append(s.Notes, "no trigger writes shop.archive")
	return nil
}

func TestTranscriptsOfStops(t *testing.T) {
	t.Parallel()
	queue, sums := forge.NewTable(0, "queue", forge.Key), forge.NewTable(0, "sums", forge.Key, forge.BigInt)
	narrowed := statementOf([]*forge.Table{audit, outbox, archive, queue, sums},
		forge.Row{Table: audit, Change: binlog.Update, Bytes: slices.Concat(pair(audit, 1).Bytes, forge.Image(forge.Int32(1), nil))},
		forge.Row{Table: outbox, Change: binlog.Delete, Bytes: pair(outbox, 2).Bytes})
	narrowed.evidence, narrowed.ask = notArchive{}, idAndTotal

	old := forge.Column{Type: binlog.TypeOldDecimal}
	prices, costs := forge.NewTable(0, "prices", forge.Key, old), forge.NewTable(0, "costs", forge.Key, old)

	corrupt := forge.NewLog(true)
	forge.Colliding(corrupt, 1)
	corrupt.Bytes[len(corrupt.Bytes)-36] ^= 1 // in the last row

	// These bytes read as rows of two bytes and rows of three, in any order.
	bits, flags := forge.NewTable(0, "bits", forge.Column{Type: binlog.TypeTiny}), forge.NewTable(0, "flags", forge.Column{Type: binlog.TypeShort})
	tangled := statementOf([]*forge.Table{bits, flags}, forge.Row{Table: bits, Change: binlog.Insert, Bytes: bytes.Repeat([]byte{0xfe}, 30)})

	late := logOf(func(l *forge.Log) {
		first, second := forge.NewTable(20, "audit", forge.Key, forge.Int), forge.NewTable(21, "outbox", forge.Key, forge.Int)
		l.Begin()
		l.Map(first)
		l.Rows(first.ID, binlog.Insert, 2, pair(first, 1).Bytes, false)
		l.Statement([]*forge.Table{second}, pair(second, 2))
		l.Commit()
	})

	for name, s := range map[string]scene{
		"late-map":   {log: late, ask: idAndTotal},
		"narrowed":   narrowed,
		"bulk":       alternating(100_000),
		"tangled":    tangled,
		"no-reading": statementOf(twins, forge.Row{Table: audit, Change: binlog.Insert, Bytes: []byte("\xfcodd")}),
		"unreadable": statementOf([]*forge.Table{prices, costs}, prices.Insert(forge.Int32(1), []byte(" 12.50"))),
		"corrupt":    {log: corrupt.Bytes},
		"crash": {log: logOf(func(l *forge.Log) {
			l.Begin()
			l.Statement(twins, pair(audit, 1), pair(outbox, 1))
		})},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			report := s.explain(t, start+10)
			transcript(t, name, report)
			skip := rulesIn(report, "skip: true")
			if len(skip) != 1 {
				t.Fatalf("want one skip rule, got %q", skip)
			}
			if name != "bulk" {
				mustHave(t, s.with(skip[0]).explain(t, start+10), "Replicas do not stop", "leaves this transaction out")
			}
			for _, rule := range rulesIn(report, "rows:") {
				if name == "unreadable" && len(s.with(rule).refusals(t, start)) > 0 {
					t.Errorf("the proxy still stops with:\n%s", rule)
				}
			}
		})
	}
}

func TestEachOpenStatementInTurn(t *testing.T) {
	t.Parallel()
	s := scene{log: logOf(func(l *forge.Log) {
		l.Begin()
		for n := range 8 {
			l.Statement(twins, pair(audit, n))
		}
		l.Commit()
	})}
	mustHave(t, s.explain(t, start), "7 more statements to settle", ", ...")
	for range 8 {
		s.rules += rulesIn(s.explain(t, start), "rows: [shop.audit]")[0]
	}
	mustHave(t, s.explain(t, start), "Replicas do not stop", "a rule names its reading")
}

func TestRemarksOnRulesAndAccounts(t *testing.T) {
	t.Parallel()
	mustHave(t, alternating(1).with(fmt.Sprintf("  - {at: '%s:%d', rows: [shop.audit]}\n", firstFile, start+1)).explain(t, start),
		"The rule on line 5 does nothing")
	mustHave(t, alternating(3).with("  - {between: [shop.audit, shop.outbox], rows: [shop.audit, shop.outbox]}\n").explain(t, start),
		"(rule_misfit)", "does not come out even", "A standing rule can stay")

	decided := scene{log: logOf(func(l *forge.Log) { forge.Colliding(l, 1) })}
	var last uint64
	tx, err := decided.judge(t, start)
	testbed.Must(t, err)
	for e := range tx.rowsEvents() {
		last = e.offset
	}
	mustHave(t, decided.with(fmt.Sprintf("  - {at: '%s:%d', rows: [shop.audit]}\n", firstFile, last)).explain(t, start),
		"(rule_misfit)", "remove the one that does not fit")

	a, b := *audit, *outbox
	a.Name.Database, b.Name.Database = "scratch", "scratch"
	report := statementOf([]*forge.Table{&a, &b}, pair(&a, 1)).explain(t, start)
	mustHave(t, report, "Replicas that log in as reports do not stop")
	if strings.Contains(report, "log in as repl ") {
		t.Errorf("an account that ignores nothing is said to pass:\n%s", report)
	}
}

func TestPatternForOneStatement(t *testing.T) {
	t.Parallel()
	s := alternating(1000)
	s.options.Pattern = 3
	rules := s.explain(t, start)
	mustHave(t, rules, "in the order shop.audit, shop.outbox")
	s.options = Options{All: true}
	report := s.with(rules).explain(t, start)
	mustHave(t, report, "Replicas do not stop", "shop.audit id=998, total=9980", "shop.outbox id=999, total=9990")

	s.options = Options{Pattern: 5}
	if _, err := s.try(t, start); err == nil || !strings.Contains(err.Error(), "has 4 patterns") {
		t.Errorf("got %v", err)
	}
}

// Whatever is offered, the repair takes; and no simple order that it takes goes unmentioned.
func TestOffersAgreeWithTheRepair(t *testing.T) {
	t.Parallel()
	// A NULL total fits only two of them, and the sums are of another size.
	strict := forge.NewTable(0, "strict", forge.Key, forge.Key)
	tables := []*forge.Table{audit, outbox, strict, forge.NewTable(0, "sums", forge.Key, forge.BigInt), forge.NewTable(9, "orders", forge.Key, forge.Int)}
	offered := 0
	for seed := range uint64(60) {
		dice := rand.New(rand.NewPCG(seed, 0))
		mapped := slices.Clone(tables)
		dice.Shuffle(len(mapped), func(i, j int) { mapped[i], mapped[j] = mapped[j], mapped[i] })
		mapped = mapped[:3+dice.IntN(3)]
		var rows []forge.Row
		for n := range 1 + dice.IntN(6) {
			table, total := mapped[dice.IntN(len(mapped))], forge.Int32(n)
			if table.Columns[1].Type == binlog.TypeLongLong {
				total = forge.Int64(n)
			} else if table != strict && dice.IntN(3) == 0 {
				total = nil
			}
			rows = append(rows, table.Insert(forge.Int32(n), total))
		}
		s := statementOf(mapped, rows...)
		s.options.All = true
		report := s.explain(t, start)
		for number := 1; strings.Contains(report, fmt.Sprintf("# pattern %d:", number)); number++ {
			offered++
			spelled := s
			spelled.options = Options{Pattern: number}
			if got := s.with(spelled.explain(t, start)).refusals(t, start); len(got) > 0 {
				t.Fatalf("seed %d: %v with pattern %d of\n%s", seed, got, number, report)
			}
		}
		for _, rule := range rulesIn(report, "rows:") {
			offered++
			if strings.Contains(rule, "<") {
				continue
			}
			if got := s.with(rule).refusals(t, start); slices.Contains(got, "rule_misfit") || strings.Contains(rule, "between") && len(got) > 0 {
				t.Fatalf("seed %d: %v with\n%s\nfrom\n%s", seed, got, rule, report)
			}
		}
		between := []binlog.TableName{audit.Name, outbox.Name}
		if slices.Index(mapped, outbox) < slices.Index(mapped, audit) {
			slices.Reverse(between)
		}
		rule := strings.Join(standingRule(between, between), "\n") + "\n"
		order := ": " + strings.Join(scalars(between), ", ") + "\n"
		if len(s.refusals(t, start)) > 0 && len(s.with(rule).refusals(t, start)) == 0 && !strings.Contains(report, order) {
			t.Fatalf("seed %d: the repair takes\n%s\nwhich is not in\n%s", seed, rule, report)
		}
	}
	if offered < 100 {
		t.Errorf("only %d rules were tried", offered)
	}
}

func TestPatternThatRepeatsATable(t *testing.T) {
	t.Parallel()
	// The NULLs fix the first and the third row of each three.
	a := forge.NewTable(0, "a", forge.Int, forge.Key)
	b := forge.NewTable(0, "b", forge.Key, forge.Int)
	var rows []forge.Row
	for n := range 3 {
		rows = append(rows, a.Insert(nil, forge.Int32(n)), pair(a, n), b.Insert(forge.Int32(n), nil))
	}
	report := statementOf([]*forge.Table{a, b}, rows...).explain(t, start)
	mustHave(t, report, "# pattern 1: shop.a, shop.a, shop.b # pattern 2: shop.a, shop.b, shop.b")
}

func TestTooLargeToGather(t *testing.T) {
	t.Parallel()
	one, other := forge.NewTable(0, "one", forge.Key, forge.LongBlob), forge.NewTable(0, "other", forge.Key, forge.LongBlob)
	var rows []forge.Row
	for id := range 33 {
		rows = append(rows, one.Insert(forge.Int32(id), forge.Blob(bytes.Repeat([]byte{0xfd}, 2<<20))))
	}
	s := statementOf([]*forge.Table{one, other}, rows...)
	s.evidence, s.ask = notArchive{}, everyTableHas("id", "int(11)", "body", "longblob")
	report := s.explain(t, start)
	mustHave(t, report, "statement is too large for evidence", "(2,097,152 bytes)", "MD5(`body`)", "each of the 33 events", "# pattern 1")
	if len(report) > 12_000 {
		t.Errorf("the report has %d bytes", len(report))
	}
}

func TestColumnsThatNoLongerFit(t *testing.T) {
	t.Parallel()
	for _, ask := range []describer{everyTableHas("id", "int(11)"), everyTableHas("id", "int(11)", "total", "float")} {
		s := statementOf(twins, pair(audit, -1))
		s.ask = ask
		mustHave(t, s.explain(t, start), "@1=-1 (4294967295 if unsigned)", "other columns than were logged", "No query is offered")
	}
}

func FuzzReport(f *testing.F) {
	f.Add(alternating(3).log[start:], uint16(0), false)
	f.Add(logOf(func(l *forge.Log) { forge.Split(l, 1) })[start:], uint16(200), true)
	head := forge.NewLog(false).Bytes
	f.Fuzz(func(t *testing.T, events []byte, offset uint16, all bool) {
		s := scene{log: slices.Concat(head, events), ask: idAndTotal, options: Options{All: all}}
		if report, err := s.try(t, start+uint64(offset)); err == nil && !strings.HasPrefix(report, "Replicas ") {
			t.Errorf("no verdict in:\n%s", report)
		}
	})
}

func BenchmarkHundredThousandRows(b *testing.B) {
	s := alternating(100_000)
	for b.Loop() {
		s.explain(b, start)
	}
}

// keepsAll is a schema that rules out nothing.
type keepsAll struct{ notArchive }

func (keepsAll) Narrow(context.Context, *reading.Statement) error { return nil }
