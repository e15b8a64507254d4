package stop

import (
	"fmt"
	"regexp"
)

// Reason is why a replica is stopped. Its number is its code, so a new one goes at the end.
type Reason byte

// The reasons. Those up to CorruptEvent are found by judging a transaction.
const (
	Twins        Reason = iota + 1 // several readings
	NoReading                      // none
	Unreadable                     // the readings cannot be counted
	NoMap                          // rows whose id no Table_map defines
	RuleMisfit                     // a rule names a reading that cannot have happened
	CorruptEvent                   // bytes that no server writes

	CorruptLog   // the events of a file do not follow each other
	LostPosition // the replica cannot safely go on from its read position
	Past4GiB     // no dump can start at that offset
	EventLimit   // an event is larger than limits.event
	SpillLimit   // a transaction is larger than limits.spill
	Checksum     // the replica cannot read the primary's checksums
	GTID         // the replica asked by GTID
	Primary      // the primary's own error 1236
	PacketLimit  // an event is larger than the primary's max_allowed_packet
	NoSpillDir   // spill_dir is missing or cannot be written
	OtherHistory // the primary's binlog is no longer the one that the replica has read
)

const (
	afterRule  = "run 'binlogmend explain --config FILE POSITION', do what it says, and START SLAVE"
	afterLimit = "raise that limit, restart the proxy, and START SLAVE"
	afterCause = "mend the cause, and START SLAVE"
)

var reasons = [...]struct {
	label string // released as a metric's label, and shared by some reasons
	text  string // for those that judging finds
	next  string
}{
	Twins: {"twins", "the rows fit more than one of these tables",
		"run 'binlogmend settle --config FILE --replica USER@HOST:PORT', and START SLAVE; 'binlogmend explain --config FILE POSITION' shows the rows, and rules for what no witness can settle"},
	NoReading:    {"no_reading", "the rows fit none of these tables", afterRule},
	Unreadable:   {"unreadable", "the rows cannot be told apart", afterRule},
	NoMap:        {"no_map", "rows with no Table_map, which a replica would drop silently", afterRule},
	RuleMisfit:   {"rule_misfit", "a rule does not fit", afterRule},
	CorruptEvent: {"corrupt", "a corrupt event", afterRule},
	CorruptLog:   {"corrupt", "", afterCause},
	LostPosition: {"position", "", "STOP SLAVE, CHANGE MASTER TO the replica's executed position, and START SLAVE"},
	Past4GiB:     {"position", "", afterCause},
	EventLimit:   {"limit", "", afterLimit},
	SpillLimit:   {"limit", "", afterLimit},
	Checksum:     {"checksum", "", afterCause},
	GTID:         {"gtid", "", "point the replica at a file and a position"},
	Primary:      {"primary", "", "the error is the primary's own: compare the replica's position with SHOW BINARY LOGS"},
	PacketLimit:  {"primary", "", "raise max_allowed_packet on the primary with SET GLOBAL, and START SLAVE"},
	NoSpillDir:   {"limit", "", "make spill_dir a folder that the proxy can write, and START SLAVE"},
	OtherHistory: {"history", "", "compare the replica with the primary, which lacks what the replica has read; it may need a new copy"},
}

// Reasons lists them all.
func Reasons() (all []Reason) {
	for r := Twins; int(r) < len(reasons); r++ {
		all = append(all, r)
	}
	return all
}

// String is the label under which the reason is counted.
func (r Reason) String() string { return reasons[r].label }

// Code stands for the reason in a replica's error, in the log and in status. It never changes.
func (r Reason) Code() string { return fmt.Sprintf("BM%02d", byte(r)) }

// Judged reports whether the reason lies in one transaction's events, so that a rule can lead past it.
func (r Reason) Judged() bool { return Twins <= r && r <= CorruptEvent }

// ByCode gives the reason with that Code, or 0.
func ByCode(code string) Reason {
	for _, reason := range Reasons() {
		if reason.Code() == code {
			return reason
		}
	}
	return 0
}

var codePattern = regexp.MustCompile(`\[(BM\d\d)\] `)

// ParseMessage finds a Message in the error that a replica shows, which may be
// cut short, and gives its reason and what follows the code.
func ParseMessage(shown string) (reason Reason, text string, found bool) {
	at := codePattern.FindStringSubmatchIndex(shown)
	if at == nil {
		return 0, "", false
	}
	reason = ByCode(shown[at[2]:at[3]])
	if reason == 0 {
		return 0, "", false
	}
	return reason, shown[at[1]:], true
}
