package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// ruledProxy is a proxy whose operator adds rules.
type ruledProxy struct {
	*testbed.Proxy
	t    *testing.T
	base string // the config but for its rules
}

func startRuledProxy(t *testing.T, base, rules string) ruledProxy {
	t.Helper()
	p := ruledProxy{t: t, base: base}
	p.Proxy = testbed.StartProxy(t, testbed.ProxyOptions{YAML: p.config(rules)})
	return p
}

func (p ruledProxy) config(rules string) string {
	if rules == "" {
		return p.base
	}
	return p.base + "rules:\n" + rules
}

func (p ruledProxy) reload(rules string) {
	p.t.Helper()
	reloads := strings.Count(p.Log(), "reloaded the config")
	testbed.Must(p.t, p.WriteConfig(p.config(rules)))
	testbed.Must(p.t, p.Signal(syscall.SIGHUP))
	testbed.Eventually(p.t, "the reload", func() bool { return strings.Count(p.Log(), "reloaded the config") > reloads })
}

var (
	ruleStopPattern   = regexp.MustCompile(`stop at (\S+:\d+)`)
	ruleLookupPattern = regexp.MustCompile(`(?ms)^  SELECT .*?;$`)
)

// explainStop waits for a stop, and explains the position that the replica's error names.
func (p ruledProxy) explainStop(replica *testbed.Server, more ...string) (at, report string) {
	p.t.Helper()
	_, message := await1236(p.t, replica)
	at = ruleStopPattern.FindStringSubmatch(message)[1]
	out := testbed.Run(p.t, append([]string{"explain", "--config", p.ConfigPath, at}, more...)...)
	if out.Code != 0 {
		p.t.Fatalf("explain: %+v", out)
	}
	return at, out.Stdout
}

// mustHaveLoggedUse looks for a line that tells of a rule's use.
func (p ruledProxy) mustHaveLoggedUse(words ...string) {
	p.t.Helper()
	for line := range strings.Lines(p.Log()) {
		if strings.Contains(line, "used") && !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) }) {
			return
		}
	}
	p.t.Errorf("no use of a rule with %q in:\n%s", words, p.Log())
}

// ruleAfter cuts from a report the first rule after some text.
func ruleAfter(t *testing.T, report, text string) string {
	t.Helper()
	_, rest, _ := strings.Cut(report, text)
	rule := regexp.MustCompile(`(?m)^  - .*\n(    .*\n)+`).FindString(rest)
	if rule == "" {
		t.Fatalf("no rule after %q in:\n%s", text, report)
	}
	return rule
}

func ruleConfig(primary string) string { return "schema_evidence: false\n" + testbed.Config(primary) }

// Nothing here knows the right answer: the operator's SELECTs choose the rule.
func TestRuleFromExplainEndsAStop(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		for name, stops := range map[string]int{"twins-no-evidence": 2, "twins-same-size": 1} {
			t.Run(name, func(t *testing.T) {
				c := corpus.Get(t, name)
				primary, replica := testbed.StartCapture(t, historyHost(f), c, true), testbed.Borrow(t, f)
				proxy, rules := startRuledProxy(t, testbed.Config(primary.Addr), ""), ""
				testbed.Must(t, replica.Follow(proxy.Addr, testbed.Origin))
				for range stops {
					at, report := proxy.explainStop(replica)
					lookup := ruleLookupPattern.FindString(report)
					if lookup == "" {
						t.Fatalf("no query in:\n%s", report)
					}
					there, here := primary.MustQuery(t, lookup), replica.MustQuery(t, lookup)
					var differing []string
					for i := range there.Rows {
						if there.Get(i, "found") != here.Get(i, "found") {
							differing = append(differing, there.Get(i, "choice"))
						}
					}
					if len(differing) != 1 {
						t.Fatalf("the lookup points at %v:\n%s", differing, report)
					}
					rules += ruleAfter(t, report, "# if "+differing[0])
					proxy.reload(rules)
					replica.MustExec(t, "START SLAVE")
					awaitStatus(t, replica, "the replica to pass "+at, func(s testbed.Status) bool {
						stop, _ := binlog.ParsePosition(at)
						return s.Executed.Compare(stop) > 0
					})
					proxy.mustHaveLoggedUse(at)
				}
				replica.MustCatchUp(t, primary)
				replica.MustHold(t, c.Tables)
			})
		}
	})
}

// twinRows adds transactions whose rows only a rule can place.
func (l *ledger) twinRows(count int) *ledger {
	for range count {
		forge.Twins(l.log, len(l.ends))
		l.record("shop.orders\t%d\t10\t1", "shop.audit\t%d\t10", "shop.outbox\t%d\t1")
	}
	return l
}

const (
	ruleAuditFirst  = "  - between: [shop.outbox, shop.audit]\n    rows: [shop.audit, shop.outbox]\n"
	ruleOutboxFirst = "  - between: [shop.outbox, shop.audit]\n    rows: [shop.outbox, shop.audit]\n"
)

func TestRulesOnOneHistory(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		l := newLedger(false).splits(2).twinRows(4).splits(1).rotate().twinRows(2)
		primary := l.serve(t, historyHost(f))
		stopped := func(t *testing.T) (*testbed.Server, ruledProxy) {
			replica, proxy := testbed.Borrow(t, f), startRuledProxy(t, ruleConfig(primary.Addr), "")
			testbed.Must(t, replica.Follow(proxy.Addr, testbed.Origin))
			mustBeRefused(t, replica, l.ends[2])
			return replica, proxy
		}

		t.Run("standing", func(t *testing.T) {
			replica, proxy := stopped(t)
			_, report := proxy.explainStop(replica)
			mustMention(t, report, ruleAuditFirst)
			proxy.reload(ruleAuditFirst)
			replica.MustExec(t, "STOP SLAVE") // a running SQL thread ignores UNTIL
			mustRunUntil(t, replica, l.ends[4])
			replica.MustHold(t, l.upTo(4))
			replica.MustExec(t, "START SLAVE")
			replica.MustCatchUp(t, primary)
			replica.MustHold(t, l.all())
			if uses := strings.Count(proxy.Log(), "between [shop.audit, shop.outbox]"); uses != 6 {
				t.Errorf("%d uses are logged, want 6:\n%s", uses, proxy.Log())
			}
		})

		t.Run("misfit", func(t *testing.T) {
			replica, proxy := stopped(t)
			at, pattern := proxy.explainStop(replica, "--pattern", "4")
			for _, rule := range []string{
				"  - {at: '" + at + "', rows: [shop.audit]}\n",
				"  - {at: '" + at + "', rows: [shop.audit, shop.orders]}\n",
				"  - {between: [shop.audit, shop.outbox], rows: [shop.audit, shop.outbox, shop.audit]}\n",
			} {
				misfits := strings.Count(proxy.Log(), "reason=rule_misfit")
				proxy.reload(rule)
				replica.MustExec(t, "START SLAVE")
				testbed.Eventually(t, "a stop over "+rule, func() bool { return strings.Count(proxy.Log(), "reason=rule_misfit") > misfits })
				mustBeRefused(t, replica, l.ends[2], at)
				replica.MustHold(t, l.upTo(2))
			}
			// A pattern's own rules settle this statement, and not the next.
			proxy.reload(pattern)
			replica.MustExec(t, "START SLAVE")
			awaitStatus(t, replica, "the statement", func(s testbed.Status) bool { return s.Executed == l.ends[3] })
			mustBeRefused(t, replica, l.ends[3])
			replica.MustHold(t, l.upTo(3))
		})

		t.Run("ignores", func(t *testing.T) {
			replica := testbed.Start(t, f, testbed.Options{Args: []string{"--replicate-ignore-table=shop.audit", "--replicate-ignore-table=shop.outbox"}})
			proxy := startRuledProxy(t, ruleConfig(primary.Addr)+"    ignores: [shop.audit]\n", "")
			testbed.Must(t, replica.Follow(proxy.Addr, testbed.Origin))
			mustBeRefused(t, replica, l.ends[2])

			proxy.base = ruleConfig(primary.Addr) + "    ignores: [shop.audit, shop.out*]\n"
			proxy.reload("")
			replica.MustExec(t, "START SLAVE")
			replica.MustCatchUp(t, primary)
			replica.MustHold(t, regexp.MustCompile(`(?m)^shop\.(audit|outbox)\t.*\n`).ReplaceAllString(l.all(), ""))
		})

		t.Run("explained from a relay log", func(t *testing.T) {
			replica, proxy := stopped(t)
			at, want := proxy.explainStop(replica)
			testbed.Must(t, replica.ChangeMaster(primary.Addr, testbed.Origin))
			replica.MustExec(t, "START SLAVE IO_THREAD")
			awaitStatus(t, replica, "the next file", func(s testbed.Status) bool { return s.Read.Compare(l.ends[len(l.ends)-1]) >= 0 })
			index, err := filepath.Glob(filepath.Join(replica.DataDir, "*relay*.index"))
			testbed.Must(t, err)
			if got := testbed.Run(t, append([]string{"explain", "--config", proxy.ConfigPath, at}, index...)...); got.Stdout != want {
				t.Errorf("got %+v\nwant:\n%s", got, want)
			}
		})

		t.Run("changed inside a detour", func(t *testing.T) { mustNotMisplace(t, f, primary, l) })
	})
}

// mustNotMisplace leaves a replica in a detour that a rule has shaped, and brings it back under other rules.
func mustNotMisplace(t *testing.T, f testbed.Flavor, primary *testbed.Server, l *ledger) {
	slowPrimary, release := holdAfter(t, primary.Addr, l.ends[5].Offset)
	replica, proxy := testbed.Borrow(t, f), startRuledProxy(t, ruleConfig(slowPrimary), ruleAuditFirst)
	testbed.Must(t, replica.Follow(proxy.Addr, testbed.Origin))
	testbed.Must(t, replica.WaitFor(l.ends[5]))
	proxy.Kill()
	replica.MustExec(t, "STOP SLAVE")
	left := replica.MustStatus(t)
	if !inDetour(left) {
		t.Fatalf("the replica is in no detour: %s", left)
	}
	release()
	testbed.Must(t, proxy.Start())
	for _, rules := range []string{
		"",
		ruleOutboxFirst, // pieces of the same sizes
		"  - {between: [shop.audit, shop.outbox], rows: [shop.audit]}\n", // no pieces
		ruleAuditFirst + fmt.Sprintf("  - {at: '%s', skip: true}\n", l.ends[3]),
	} {
		stops := strings.Count(proxy.Log(), "stopped a replica")
		proxy.reload(rules)
		replica.MustExec(t, "START SLAVE")
		testbed.Eventually(t, "a stop under "+rules, func() bool { return strings.Count(proxy.Log(), "stopped a replica") > stops })
		status, message := await1236(t, replica)
		mustMention(t, message, "restart from the executed position")
		if status.Read != left.Read || status.Executed != l.ends[5] {
			t.Fatalf("under %q the replica moved from %s to %s", rules, left, status)
		}
		replica.MustHold(t, l.upTo(5))
	}
	// A rule for elsewhere changes nothing for it.
	proxy.reload(ruleAuditFirst + "  - {at: 'mysql-bin.000099:4', skip: true}\n")
	replica.MustExec(t, "START SLAVE")
	replica.MustCatchUp(t, primary)
	replica.MustHold(t, l.all())
}

func TestSkipKeepsPositionsTrue(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		skip := func(t *testing.T, proxy ruledProxy, replica *testbed.Server) {
			at, report := proxy.explainStop(replica)
			proxy.reload(ruleAfter(t, report, "SKIPPING"))
			t.Cleanup(func() { proxy.mustHaveLoggedUse(at, "skip") })
		}

		t.Run("between splits", func(t *testing.T) {
			l := newLedger(false).splits(2).unapplied(1, forge.Twins).splits(2)
			primary, replica := l.serve(t, historyHost(f)), testbed.Borrow(t, f)
			proxy := startRuledProxy(t, ruleConfig(primary.Addr), "")
			testbed.Must(t, replica.Follow(proxy.Addr, testbed.Origin))
			skip(t, proxy, replica)
			replica.MustExec(t, "STOP SLAVE")
			// From the start again, the skip comes inside a detour.
			for range 2 {
				mustRunUntil(t, replica, l.ends[3])
				replica.MustHold(t, l.upTo(2))
				mustRunUntil(t, replica, l.ends[4])
				replica.MustExec(t, "START SLAVE")
				replica.MustCatchUp(t, primary)
				replica.MustHold(t, l.all())
				testbed.Must(t, replica.Reset())
				testbed.Must(t, replica.ChangeMaster(proxy.Addr, testbed.Origin))
			}
		})

		t.Run("rows-without-maps", func(t *testing.T) {
			primary, replica := testbed.StartCapture(t, historyHost(f), corpus.Get(t, "rows-without-maps"), false), testbed.Borrow(t, f)
			proxy := startRuledProxy(t, ruleConfig(primary.Addr), "")
			testbed.Must(t, replica.Follow(proxy.Addr, testbed.Origin))
			skip(t, proxy, replica)
			replica.MustExec(t, "START SLAVE")
			newLiveTable(t, primary).mustReach(t, "", replica)
		})
	})
}
