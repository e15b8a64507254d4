package proxy

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"binlogmend/internal/monitor"
	"binlogmend/rewrite"
)

// The kinds of repair.
const (
	renumbered = iota
	split
	skipped
)

var repairKinds = [...]string{renumbered: "renumber", split: "split", skipped: "skip"}

// damage counts repairs, and passes on the bad ids that they meet.
type damage struct {
	log       *slog.Logger
	badTables *badTables
	heal      func(rewrite.Table, rewrite.Position)

	repairs [len(repairKinds)][rewrite.ByWitness + 1]atomic.Uint64
	// noted holds, for history and for live traffic, the maps of the last statement. Their repeats cost nothing.
	noted [2]atomic.Pointer[rewrite.BadID]

	mu   sync.Mutex
	uses map[string]uint64 // of each rule, by its text, which outlives a reload
}

func newDamage(log *slog.Logger, tables *badTables, heal func(rewrite.Table, rewrite.Position)) *damage {
	return &damage{log: log, badTables: tables, heal: heal, uses: map[string]uint64{}}
}

// observer is for any number of readers, of live traffic or of history.
func (d *damage) observer(live bool) func(*rewrite.Finding) {
	noted := &d.noted[0]
	if live {
		noted = &d.noted[1]
	}
	return func(f *rewrite.Finding) {
		if len(f.Bad) > 0 && noted.Load() != &f.Bad[0] {
			noted.Store(&f.Bad[0])
			d.note(f, live)
		}
		for _, rule := range f.Rules {
			d.used(rule, f.At)
		}
		if f.Refusal == nil {
			d.count(f)
		}
	}
}

// refresh makes the next statement be noted, even if it repeats the last.
func (d *damage) refresh() {
	for i := range d.noted {
		d.noted[i].Store(nil)
	}
}

func (d *damage) count(f *rewrite.Finding) {
	kind := renumbered
	if f.Split {
		kind = split
	}
	if len(f.Rules) > 0 && f.Rules[0].Skip {
		kind = skipped
	}
	d.repairs[kind][f.Basis].Add(1)
}

func (d *damage) note(f *rewrite.Finding, live bool) {
	for _, bad := range f.Bad {
		if live && bad.ID == 0 {
			d.heal(bad.Table, f.At)
		}
		d.badTables.note(bad, f.At)
	}
}

func (d *damage) used(rule *rewrite.Rule, at rewrite.Position) {
	text := rule.String()
	// The line is in the message, so that the log does not take another rule's use for a repeat.
	d.log.Warn(fmt.Sprintf("used the rule on line %d", rule.Line), "at", at.String(), "rule", fmt.Sprintf("%.300s", text))
	d.mu.Lock()
	defer d.mu.Unlock()
	d.uses[text]++
}

func (d *damage) ruleUses(rules []rewrite.Rule) (uses []monitor.Rule) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, rule := range rules {
		text := rule.String()
		uses = append(uses, monitor.Rule{Line: rule.Line, Text: fmt.Sprintf("%.300s", text), Uses: d.uses[text]})
	}
	return uses
}

// counts lists every pair that can occur from the start, so that Prometheus sees its first increase.
func (d *damage) counts() (repairs []monitor.Repairs) {
	for kind := range d.repairs {
		for i := range d.repairs[kind] {
			if basis := rewrite.Basis(i); canOccur(kind, basis) {
				repairs = append(repairs, monitor.Repairs{Kind: repairKinds[kind], Evidence: basis.String(), Count: d.repairs[kind][i].Load()})
			}
		}
	}
	return repairs
}

func canOccur(kind int, basis rewrite.Basis) bool {
	switch kind {
	case split:
		return basis != rewrite.ByID
	case skipped:
		return basis == rewrite.ByRule
	}
	return true
}
