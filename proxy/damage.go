package proxy

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"binlogmend/internal/monitor"
	"binlogmend/internal/primary/heal"
	"binlogmend/rewrite"
)

// maxBadTables bounds the list, which a primary that makes tables without end would otherwise grow.
const maxBadTables = 10_000

// The kinds of repair.
const (
	renumbered = iota
	split
	skipped
)

var repairKinds = [...]string{renumbered: "renumber", split: "split", skipped: "skip"}

// damage counts repairs, and remembers the tables that were seen with a bad id.
type damage struct {
	log     *slog.Logger
	healing func() bool
	heal    func(rewrite.Table)

	repairs [len(repairKinds)][rewrite.ByRule + 1]atomic.Uint64
	// noted holds, for history and for live traffic, the maps of the last statement. Their repeats cost nothing.
	noted [2]atomic.Pointer[rewrite.BadID]

	mu     sync.Mutex
	tables map[rewrite.Table]sighting
}

type sighting struct {
	id uint64
	at rewrite.Position
}

func newDamage(log *slog.Logger, healing func() bool, heal func(rewrite.Table)) *damage {
	return &damage{log: log, healing: healing, heal: heal, tables: map[rewrite.Table]sighting{}}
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
			// The line is in the message, so that the log does not take another rule's use for a repeat.
			d.log.Warn(fmt.Sprintf("used the rule on line %d", rule.Line), "at", f.At.String(), "rule", fmt.Sprintf("%.300s", rule))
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
	healing := d.healing()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, bad := range f.Bad {
		if live && healing && bad.ID == 0 {
			d.heal(bad.Table)
		}
		last, known := d.tables[bad.Table]
		if !known && len(d.tables) >= maxBadTables {
			continue
		}
		if !known {
			// The name is in the message, so that the log does not take another table's line for a repeat.
			d.log.Warn("the primary logs "+bad.Table.String()+" under a bad id", "id", bad.ID, "at", f.At.String(), "cure", cure(bad.Table, bad.ID))
		}
		if f.At.Compare(last.at) > 0 {
			d.tables[bad.Table] = sighting{bad.ID, f.At}
		}
	}
}

// cure is the statement that gives a table a sound id. Only a restart brings ids back into 32 bits.
func cure(table rewrite.Table, id uint64) string {
	if id >= 1<<32-1 {
		return ""
	}
	return heal.Statement(table)
}

func (d *damage) snapshot() (tables []monitor.BadTable, repairs []monitor.Repairs) {
	for kind := range d.repairs {
		for basis := range d.repairs[kind] {
			// Every pair that can occur is listed from the start, so that Prometheus sees its first increase.
			if n := d.repairs[kind][basis].Load(); n > 0 || kind == renumbered || kind == split && basis != int(rewrite.ByID) || basis == int(rewrite.ByRule) {
				repairs = append(repairs, monitor.Repairs{Kind: repairKinds[kind], Evidence: rewrite.Basis(basis).String(), Count: n})
			}
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for table, seen := range d.tables {
		tables = append(tables, monitor.BadTable{Table: table.String(), ID: seen.id, Position: seen.at.String(), Cure: cure(table, seen.id)})
	}
	slices.SortFunc(tables, func(a, b monitor.BadTable) int { return cmp.Compare(a.Table, b.Table) })
	return tables, repairs
}
