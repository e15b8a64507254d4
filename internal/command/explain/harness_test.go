package explain

import (
	"bufio"
	"context"
	"flag"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/config"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/internal/setup"
	"binlogmend/internal/stream"
	"binlogmend/internal/terminal"
	"binlogmend/test/testbed"
)

var update = flag.Bool("update", false, "write the transcripts anew")

func TestMain(m *testing.M) {
	defer testbed.Cleanup()
	m.Run()
}

const firstFile = "mysql-bin.000001"

// scene is a binlog file and what surrounds it. Only log is required.
type scene struct {
	log      []byte
	file     string
	rules    string          // the lines under `rules:`
	evidence stream.Evidence // stands for the schema
	ask      describer       // by default the primary has no tables
	options  Options
	dataDir  string
}

func (s scene) with(rules string) scene {
	s.rules = rules
	return s
}

func (s scene) config(t testing.TB) *config.Config {
	t.Helper()
	// Nothing connects to the address.
	text := "primary: {address: '127.0.0.1:1', user: u, password: p}\n" +
		"accounts: [{user: repl, password: p}, {user: reports, password: p, ignores: [scratch.*]}]\n"
	if s.evidence == nil {
		text += "schema_evidence: false\n"
	}
	if s.dataDir != "" {
		text += "data_dir: " + s.dataDir + "\n"
	}
	if s.rules != "" {
		text += "rules:\n" + s.rules
	}
	cfg, err := config.Parse("test.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return cfg
}

// Dump reads the scene's one file.
func (s scene) Dump(_ context.Context, from binlog.Position, _ uint32) (primary.Dump, error) {
	first := binlog.Event(s.log[binlog.FirstOffset:])
	format, err := binlog.ParseFormat(first[:first.Size()])
	if err != nil {
		return nil, err
	}
	d := &sceneDump{at: from, format: format, rest: s.log[from.Offset:]}
	if from.Offset > binlog.FirstOffset {
		d.repeated = format.Repeat(0)
	}
	return d, nil
}

type sceneDump struct {
	at             binlog.Position
	format         *binlog.Format
	repeated, last binlog.Event
	rest           []byte
}

func (d *sceneDump) Next() (binlog.Event, error) {
	if e := d.repeated; e != nil {
		d.repeated = nil
		return e, nil
	}
	for _, e := range binlog.Events(d.rest) {
		d.at.Offset += uint64(len(d.last))
		d.last, d.rest = e, d.rest[len(e):]
		return e, nil
	}
	return nil, io.EOF
}

func (d *sceneDump) Arrived() (binlog.Event, error) { return d.Next() }
func (d *sceneDump) At() binlog.Position            { return d.at }
func (d *sceneDump) Format() *binlog.Format         { return d.format }
func (d *sceneDump) Close()                         {}

func (s scene) name() string {
	if s.file == "" {
		return firstFile
	}
	return s.file
}

func (s scene) judge(t testing.TB, offset uint64) (*transaction, error) {
	t.Helper()
	opened := setup.Open(s.config(t))
	t.Cleanup(opened.Close)
	judge := opened.Judge
	judge.Evidence = func(binlog.Position) stream.Evidence { return s.evidence }
	tx, err := fetch(t.Context(), s, judge, binlog.Position{File: s.name(), Offset: offset})
	if err == nil {
		t.Cleanup(tx.close)
	}
	return tx, err
}

func (s scene) try(t testing.TB, offset uint64) (string, error) {
	t.Helper()
	tx, err := s.judge(t, offset)
	if err != nil {
		return "", err
	}
	if s.ask == nil {
		s.ask = func(context.Context, binlog.TableName) (wire.Result, error) {
			return wire.Result{}, mysql.NewError(mysql.ER_NO_SUCH_TABLE, "no such table")
		}
	}
	var out strings.Builder
	r := &report{page: page{bufio.NewWriter(&out)}, tx: tx, config: s.config(t), options: s.options, log: s, storage: setup.Offline().Storage, ask: s.ask}
	err = r.run(t.Context())
	if !terminal.Printable(strings.ReplaceAll(out.String(), "\n", "")) {
		t.Errorf("the report is unsafe to print: %q", out.String())
	}
	return out.String(), err
}

func (s scene) explain(t testing.TB, offset uint64) string {
	t.Helper()
	out, err := s.try(t, offset)
	testbed.Must(t, err)
	return out
}

// refusals gives the reasons for which the proxy would stop at the transaction.
func (s scene) refusals(t testing.TB, offset uint64) (reasons []string) {
	t.Helper()
	tx, err := s.judge(t, offset)
	testbed.Must(t, err)
	for _, refusal := range tx.unit.Verdict().Refusals {
		reasons = append(reasons, refusal.Reason.String())
	}
	return reasons
}

var printedRule = regexp.MustCompile(`(?m)^  - (?:at|between): .*\n(?:    .*\n)+`)

// rulesIn gives the printed rules that hold some text.
func rulesIn(report, holding string) (rules []string) {
	for _, rule := range printedRule.FindAllString(report, -1) {
		if strings.Contains(rule, holding) {
			rules = append(rules, rule)
		}
	}
	return rules
}

func columnsOf(s *testbed.Server) describer {
	return showColumns(primary.New(wire.Target{Address: s.Addr, User: testbed.User, Password: testbed.Password}, 0))
}

// everyTableHas describes each table by pairs of a name and a type.
func everyTableHas(columns ...string) describer {
	return func(context.Context, binlog.TableName) (wire.Result, error) {
		shown := wire.Result{Columns: []string{"Field", "Type"}}
		for i := 0; i < len(columns); i += 2 {
			shown.Rows = append(shown.Rows, columns[i:i+2])
		}
		return shown, nil
	}
}

func transcript(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name+".txt")
	if *update {
		testbed.Must(t, os.WriteFile(path, []byte(got), 0o644))
	}
	want, err := os.ReadFile(path)
	testbed.Must(t, err)
	if got != string(want) {
		t.Errorf("%s differs; if the change is meant, run with -update. Got:\n%s", path, got)
	}
}

func mustHave(t *testing.T, report string, phrases ...string) {
	t.Helper()
	joined := strings.Join(strings.Fields(report), " ")
	for _, phrase := range phrases {
		if !strings.Contains(joined, phrase) {
			t.Errorf("no %q in:\n%s", phrase, report)
		}
	}
}
