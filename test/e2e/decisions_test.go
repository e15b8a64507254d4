package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/evidence/decisions"
	"binlogmend/internal/evidence/reading"
	"binlogmend/rewrite"
	"binlogmend/test/corpus"
	"binlogmend/test/testbed"
)

func decisionsConfig(dir string) string { return "data_dir: " + dir + "\narchive: false\n" }

// decisionsOnly writes a config that has nothing but these lines and a data_dir.
func decisionsOnly(t *testing.T, dir, more string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	testbed.Must(t, os.WriteFile(path, []byte("data_dir: "+dir+"\n"+more), 0o600))
	return path
}

func mustRunDecisions(t *testing.T, config string, args ...string) string {
	t.Helper()
	out := testbed.Run(t, slices.Concat([]string{"decisions"}, args, []string{"--config", config})...)
	if out.Code != 0 {
		t.Fatalf("decisions %q: %+v", args, out)
	}
	return out.Stdout
}

// decideTwinRows records, as a witness would, that the two rows in doubt of each such transaction went to these tables.
func decideTwinRows(t *testing.T, l *ledger, dir string, tables ...string) {
	t.Helper()
	store := decisions.Open(dir)
	defer store.Close()
	var all []reading.Decision
	r := rewrite.Rewriter{Decisions: store.Reader(), Observe: func(f *rewrite.Finding) {
		if f.Open == nil {
			return
		}
		event := &f.Open.Events[len(f.Open.Events)-1]
		event.Readings = event.Readings.Keep(func(row reading.Row) bool {
			return f.Open.Tables[row.Table].Name.Name == tables[min(row.Start, 1)]
		})
		all = append(all, f.Open.Decide(reading.ByWitness, "db2 and the primary"))
	}}
	for i, end := range l.ends[1:] {
		start := l.ends[i]
		_, err := r.Repair(t.Context(), &rewrite.Transaction{Start: start, Events: l.files[0].Data[start.Offset:end.Offset]}, io.Discard)
		testbed.Must(t, err)
	}
	testbed.Must(t, store.Record(t.Context(), all))
}

func TestDecisionsInsideADetour(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(false).twinRows(20).splits(1).twinRows(20)
		primary, dir, otherDir := l.serve(t, historyHost(f)), t.TempDir(), t.TempDir()
		slowPrimary, release := holdAfter(t, primary.Addr, l.ends[30].Offset)
		replica, proxy := testbed.Borrow(t, f), startRuledProxy(t, decisionsConfig(dir)+ruleConfig(slowPrimary), "")
		testbed.Must(t, replica.Follow(proxy.Addr, testbed.Origin))
		mustBeRefused(t, replica, l.ends[0])

		// The running proxy needs no signal, and all the decided transactions share one detour.
		decideTwinRows(t, l, dir, "audit", "outbox")
		replica.MustExec(t, "START SLAVE")
		testbed.Must(t, replica.WaitFor(l.ends[30]))
		proxy.Kill()
		replica.MustExec(t, "STOP SLAVE")
		left := replica.MustStatus(t)
		mustMention(t, left.Read.File, fmt.Sprintf(".0-detour-000001-%d-", l.ends[0].Offset))
		release()
		backup := filepath.Join(t.TempDir(), "backup")
		mustRunDecisions(t, proxy.ConfigPath, "export", backup)

		// Dropped, or decided anew into pieces of the same sizes, they no longer continue that detour.
		testbed.Must(t, proxy.Start())
		for _, change := range []func(){
			func() { mustRunDecisions(t, proxy.ConfigPath, "drop", "--from", l.ends[25].String()) },
			func() { decideTwinRows(t, l, dir, "outbox", "audit") },
		} {
			change()
			stops := strings.Count(proxy.Log(), "stopped a replica")
			replica.MustExec(t, "START SLAVE")
			testbed.Eventually(t, "a stop", func() bool { return strings.Count(proxy.Log(), "stopped a replica") > stops })
			status, message := await1236(t, replica)
			mustMention(t, message, "restart from the executed position")
			if status.Read != left.Read {
				t.Fatalf("the replica moved from %s to %s", left, status)
			}
			replica.MustHold(t, l.upTo(30))
		}
		if out := testbed.Run(t, "decisions", "import", "--config", proxy.ConfigPath, backup); out.Code != 1 || !strings.Contains(out.Stderr, "recorded already") {
			t.Errorf("an import that contradicts gives %+v", out)
		}

		// Another proxy with a copy takes over where it stands.
		proxy.Kill()
		mustMention(t, mustRunDecisions(t, decisionsOnly(t, otherDir, ""), "import", backup), "Imported 40 decisions")
		testbed.StartProxy(t, testbed.ProxyOptions{Listen: proxy.Addr, YAML: decisionsConfig(otherDir) + ruleConfig(primary.Addr)})
		replica.MustExec(t, "START SLAVE")
		replica.MustCatchUp(t, primary)
		replica.MustHold(t, l.all())
	})
}

func TestRecordedProofsOutliveTheSchemaAndThePrimary(t *testing.T) {
	t.Parallel()
	c, dir := corpus.Get(t, "twins-trigger"), filepath.Join(t.TempDir(), "data")
	files, offline := c.Unpack(t), decisionsOnly(t, dir, "")
	fix := func(config string) testbed.Output {
		return testbed.Run(t, append([]string{"fix", "--config", config, "--out", filepath.Join(t.TempDir(), "out")}, files...)...)
	}
	mustMention(t, mustRunDecisions(t, offline), "Listed no decisions")
	if out := fix(offline); out.Code != 1 {
		t.Errorf("with no decisions, fix gives %+v", out)
	}
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("commands that only read have made data_dir: %v", err)
	}

	primary := testbed.StartCapture(t, testbed.MariaDB, c, true)
	proxy := testbed.StartProxy(t, testbed.ProxyOptions{Primary: primary.Addr, Extra: decisionsConfig(dir)})
	followOrigin(t, testbed.MariaDB, proxy).MustCatchUp(t, primary)
	testbed.Eventually(t, "the proofs", func() bool { return strings.Contains(mustRunDecisions(t, offline), "Listed 2 decisions (2 schema)") })
	proxy.Kill()
	primary.MustExec(t, "SET sql_log_bin = 0", "ALTER TABLE shop.audit ADD COLUMN note INT", "DROP TRIGGER shop.on_order")
	testbed.Must(t, proxy.Start())
	late := followOrigin(t, testbed.MySQL57, proxy)
	late.MustCatchUp(t, primary)
	late.MustHold(t, c.Tables)

	proxy.Kill()
	primary.Kill()
	for _, config := range []string{offline, proxy.ConfigPath} {
		if out := fix(config); out.Code != 0 {
			t.Errorf("with the primary dead, fix gives %+v", out)
		}
		out := testbed.Run(t, append([]string{"explain", "--config", config, "mysql-bin.000001:1252"}, files...)...)
		mustMention(t, strings.Join(strings.Fields(out.Stdout), " "), "Replicas do not stop", "decision of kind schema", "shop.on_order")
	}
	if out := fix(decisionsOnly(t, dir, "schema_evidence: false\n")); out.Code != 1 {
		t.Errorf("with schema_evidence: false, fix gives %+v", out)
	}
	mustListAndDropProofs(t, offline)
}

func mustListAndDropProofs(t *testing.T, config string) {
	var list struct {
		Decisions []struct {
			Kind, Proof string
			Events      []struct {
				Offset uint64
				Runs   []struct {
					Table string
					Rows  int
				}
			}
		}
		Counts map[string]int
	}
	testbed.Must(t, json.Unmarshal([]byte(mustRunDecisions(t, config, "list", "--json", "--at", "mysql-bin.000001:1252", "--table", "shop.`audit`")), &list))
	if len(list.Decisions) != 1 || list.Counts["schema"] != 1 {
		t.Fatalf("listed %+v", list)
	}
	mustMention(t, fmt.Sprint(list.Decisions[0]), "schema", "shop.on_order", "{1252 [{shop.audit 1} {shop.outbox 1}]}")
	for _, args := range [][]string{{}, {"--until", ""}, {"--all", "--kind", "schema"}, {"--kind", "rule"}, {"--table", "audit"}, {"--until", "2010-09-20"}} {
		if out := testbed.Run(t, append([]string{"decisions", "drop", "--config", config}, args...)...); out.Code != 2 {
			t.Errorf("drop %q gives %+v", args, out)
		}
	}
	if out := testbed.Run(t, "decisions", "export", "--config", config, config); !strings.Contains(out.Stderr, "is no export") {
		t.Errorf("an export over the config gives %+v", out)
	}
	mustMention(t, mustRunDecisions(t, config, "drop", "--at", "mysql-bin.000001:1252"), "Dropped 1 decision (1 schema)")
	mustMention(t, mustRunDecisions(t, config), "shop.audit 2", "shop.outbox 2", "Listed 1 decision")
	mustMention(t, mustRunDecisions(t, config, "drop", "--until", "mysql-bin.000001"), "Dropped 1 decision")
}

// The rows under id 0 are not of the table that the account ignores, so it must not get them either.
func TestRowsOfAnUnmappedTableStopEveryReplica(t *testing.T) {
	t.Parallel()
	primary := testbed.StartCapture(t, testbed.MariaDB, corpus.Get(t, "faults/zero-without-map"), false)
	proxy := startRuledProxy(t, ruleConfig(primary.Addr)+"    ignores: [shop.audit]\n", "")
	replica := followOrigin(t, testbed.MariaDB, proxy.Proxy)
	_, report := proxy.explainStop(replica)
	mustMention(t, report, "(no_reading)")
	replica.MustHold(t, "")
}
