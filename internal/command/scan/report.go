// Package scan reports the damage in binlogs, relay logs or a live primary's log.
package scan

import (
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream/logfile"
)

// Verdict is one word for the whole report.
type Verdict string

// The verdicts, from best to worst.
const (
	Empty      Verdict = "empty" // no whole transaction was there to judge
	Sound      Verdict = "sound"
	Harmless   Verdict = "harmless" // bad ids that have misled no replica so far
	Damaged    Verdict = "damaged"
	Unreadable Verdict = "unreadable" // the rest of the report covers what could be read
)

// Report is what a scan found. Its JSON form is a public interface.
type Report struct {
	Verdict Verdict `json:"verdict"`

	Files        []string  `json:"files"` // paths, or a live primary's names for them
	Bytes        uint64    `json:"bytes"` // of the events that were judged
	Transactions uint64    `json:"transactions"`
	From         time.Time `json:"from,omitzero"`
	Until        time.Time `json:"until,omitzero"`

	Tables  []*Table `json:"tables"`
	Damage  []Damage `json:"damage"`
	Repairs []Repair `json:"repairs"`
	Stops   []*Stop  `json:"stops"`

	Decisions Decided `json:"decisions,omitzero"`

	// Suspects are the tables that a replica with no proxy may hold wrongly, with no error.
	Suspects []string `json:"suspects"`
	// SuspectsIncomplete is set if some rows name no table.
	SuspectsIncomplete bool   `json:"suspects_incomplete"`
	Checksum           string `json:"checksum,omitempty"` // the statement that sums the suspects
	// ChecksumCommand and SyncCommand are the shell lines that compare the suspects on busy servers, and cure them.
	ChecksumCommand string `json:"checksum_command,omitempty"`
	SyncCommand     string `json:"sync_command,omitempty"`
	Flush           string `json:"flush,omitempty"` // the statement that gives the tables sound ids
	NeedsRestart    bool   `json:"needs_restart"`   // ids have passed 2^32, which no flush cures

	Notes  []logfile.Note   `json:"notes"`
	Errors []*logfile.Error `json:"errors"`

	suspects []binlog.TableName
}

// Spot is where something was found.
type Spot struct {
	Position string         `json:"position"` // in the primary's binlog
	Time     time.Time      `json:"time,omitzero"`
	RelayLog *logfile.Place `json:"relay_log,omitempty"`
}

// Count is how often something was found, and where first.
type Count struct {
	Count uint64 `json:"count"`
	First Spot   `json:"first"`

	first sighting
}

// Table is a table that was mapped under a bad id. It counts statements.
type Table struct {
	Table string `json:"table"`
	ID    uint64 `json:"id"` // the first bad one
	Count
	Collisions uint64 `json:"collisions"`
	Last       Spot   `json:"last"`
	Cause      *Cause `json:"cause"` // nil if it is not in what was read

	last               sighting
	flushable, suspect bool
}

// Cause is the last statement before a table's first id 0 that can have given it that id.
type Cause struct {
	Spot
	Statement string    `json:"statement"`
	Kind      CauseKind `json:"kind"`
}

// Damage counts the statements with one kind of damage. A statement may have several.
type Damage struct {
	Kind    string `json:"kind"`
	Meaning string `json:"meaning"`
	Count
}

// Repair counts the statements that one kind of evidence repairs, or the transactions that rules skip.
type Repair struct {
	By      string `json:"by"`
	Meaning string `json:"meaning"`
	Count
}

// Stop counts the statements that would stop a replica for one reason, among one set of tables.
type Stop struct {
	Reason  string   `json:"reason"`
	Tables  []string `json:"tables"`
	Message string   `json:"message"` // of the first
	Count
}
