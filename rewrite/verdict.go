package rewrite

import (
	"slices"
	"strings"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/stop"
)

// Verdict is what became of a transaction.
type Verdict struct {
	Changed bool // some event differs from the original
	Split   bool // and the transaction has grown
	Skip    bool // a rule leaves it out

	// Settled is set if more than the bytes decided a reading, so that another
	// repair, at another time, could differ. Digest then sums up the rules and the
	// witnesses' decisions that were used, and is 0 if the schema did it alone.
	Settled bool
	Digest  uint32
	// Witnessed is set if Digest stands for witnesses' decisions and nothing else.
	Witnessed bool

	// Refusals has one entry for each reason and set of tables. The transaction
	// may go only to a replica that ignores the tables of them all, and to none
	// after NoReading, whose rows may be those of any other table.
	Refusals []*Refusal
	// Stray lists the rules that point into the transaction, but at no event that they could apply to.
	Stray []*Rule
}

// Basis is the costliest evidence that a statement's repair needed.
type Basis byte

// The bases, cheapest first.
const (
	ByID      Basis = iota // no id was shared, so no row was read
	ByBytes                // one reading fits the bytes
	BySchema               // several do, and one fits the schema
	ByRule                 // the operator chose
	ByWitness              // a replica's tables and the primary's decided
)

func (b Basis) String() string { return [...]string{"id", "bytes", "schema", "rule", "witness"}[b] }

// BadID is a table that was mapped under a bad id.
type BadID struct {
	Table  Table
	ID     uint64
	Shared bool // a collision: another table of the statement has the same
}

// Finding is what was wrong with one statement, and what was done about it.
type Finding struct {
	At        Position // its first event
	Timestamp uint32
	Bad       []BadID // one slice serves all statements with the same maps
	Split     bool
	Basis     Basis
	Rules     []*Rule  // that were used
	Refusal   *Refusal // the first, if it cannot be repaired

	// Open is set if the bytes left it open, and it is small enough to hold. It
	// has the readings that the evidence left. A statement with a Decision is not held.
	Open *reading.Statement
	// Key is set if the bytes left it open, whatever its size, and there are Decisions.
	Key      reading.Key
	Decision *reading.Decision // the recorded one that was used
}

// Reason is why a transaction is refused.
type Reason = stop.Reason

// The reasons.
const (
	Twins      = stop.Twins        // several readings
	NoReading  = stop.NoReading    // none
	Unreadable = stop.Unreadable   // the readings cannot be counted
	NoMap      = stop.NoMap        // rows whose id no Table_map defines
	RuleMisfit = stop.RuleMisfit   // a rule names a reading that cannot have happened
	Corrupt    = stop.CorruptEvent // bytes that no server writes
)

// Refusal is a transaction that cannot be repaired with certainty. It has the Reason, the
// event's position At, its Transaction's, the Tables in doubt if they are known, and a Detail.
type Refusal = stop.Error

func joinTables(tables []Table) string {
	names := make([]string, len(tables))
	for i, t := range tables {
		names[i] = t.String()
	}
	return strings.Join(names, ", ")
}

// sortedSet gives a sorted copy of tables, with each one once.
func sortedSet(tables []Table) []Table {
	return slices.Compact(slices.SortedFunc(slices.Values(tables), func(a, b Table) int {
		return strings.Compare(a.Database+"\x00"+a.Name, b.Database+"\x00"+b.Name)
	}))
}

func (r *Rewriter) refusal(reason Reason, offset uint64, tables []Table, detail string) *Refusal {
	return &Refusal{
		Reason: reason, At: Position{File: r.tx.Start.File, Offset: offset}, Transaction: r.tx.Start,
		Tables: sortedSet(tables), Detail: detail,
	}
}

// refuse records a refusal. The repair goes on, for the replicas that ignore those tables.
func (r *Rewriter) refuse(refusal *Refusal) {
	if r.stmt.finding.Refusal == nil {
		r.stmt.finding.Refusal = refusal
	}
	if r.stmt.finding.At.File == "" {
		r.stmt.finding.At = refusal.At
	}
	for _, known := range r.verdict.Refusals {
		if known.Reason == refusal.Reason && slices.Equal(known.Tables, refusal.Tables) {
			return
		}
	}
	r.verdict.Refusals = append(r.verdict.Refusals, refusal)
	r.verdict.Settled = true
	r.digest.add("doubt " + joinTables(refusal.Tables))
}
