// Package monitor shows a running proxy to people and to programs: health,
// readiness, Prometheus metrics and a status page, with the client that reads them.
package monitor

import (
	"context"
	"time"
)

// Source is the proxy that is shown. Both methods may be called from any goroutine.
type Source interface {
	// Status is a snapshot that the caller may keep and change. It must not wait for the primary.
	Status() Status
	// Ready is nil if the primary answers. A stopped replica makes no difference.
	Ready(ctx context.Context) error
}

// Status is the proxy at one moment. Its JSON form is a public interface.
type Status struct {
	Primary   Primary    `json:"primary"`
	Replicas  []Replica  `json:"replicas"` // stopped and gone ones stay listed
	BadTables []BadTable `json:"bad_tables"`
	Totals    Totals     `json:"totals"`

	Stops     []Stop            `json:"stops"`              // the latest, oldest first, also of replicas that have come back
	Rules     []Rule            `json:"rules"`              // in the config
	Decisions map[string]uint64 `json:"decisions,omitzero"` // stored under data_dir, by kind; absent without one
	Witness   *Witness          `json:"witness,omitzero"`   // absent if there is none
	Archive   *Archive          `json:"archive,omitzero"`   // absent if there is none
	Config    string            `json:"config,omitzero"`    // the file's path, for commands to copy; empty if it is not known
}

// Primary is what the proxy last learned of the primary.
type Primary struct {
	Address   string `json:"address"`
	Reachable bool   `json:"reachable"`
	Version   string `json:"version"`
	Position  string `json:"position"` // FILE:OFFSET
	Error     string `json:"error"`
}

// State is what a replica's connection is doing.
type State string

// The states of a replica.
const (
	Connected  State = "connected"   // logged in, with no dump yet
	CatchingUp State = "catching up" // reading history
	Live       State = "live"        // at the end of the binlog
	Stopped    State = "stopped"     // was sent error 1236, and has not come back
	Gone       State = "gone"        // has disconnected, and has not come back
)

// Replica is one reader of the proxy.
type Replica struct {
	ServerID   uint32    `json:"server_id"`
	User       string    `json:"user"`
	Address    string    `json:"address"` // host:port
	State      State     `json:"state"`
	Position   string    `json:"position"` // FILE:OFFSET in the primary's binlog, also inside a detour
	Detour     string    `json:"detour"`   // the file name that the replica sees, if it is in one
	LagSeconds float64   `json:"lag_seconds"`
	BytesSent  uint64    `json:"bytes_sent"`
	LastError  string    `json:"last_error"`
	Since      time.Time `json:"since"` // when it connected or, if stopped or gone, when it left

	Client   bool   `json:"client"`    // it has asked for no dump, or is no server but such as mysqlbinlog
	Waiting  string `json:"waiting"`   // one word on why it is sent nothing though the primary has more; empty otherwise
	Cause    string `json:"cause"`     // the same in full
	StopCode string `json:"stop_code"` // such as BM01, if it is stopped
	Next     string `json:"next"`      // the operator's next step, if it is stopped
}

// Stop is a time that a replica was stopped.
type Stop struct {
	Time     time.Time `json:"time"` // the latest, if it was stopped there again
	Count    uint64    `json:"count"`
	ServerID uint32    `json:"server_id"`
	Address  string    `json:"address"`
	Code     string    `json:"code"`
	Reason   string    `json:"reason"`
	Position string    `json:"position"`
	Tables   []string  `json:"tables"`
	Message  string    `json:"message"`
}

// Rule is a rule of the config.
type Rule struct {
	Line int    `json:"line"`
	Text string `json:"text"`
	Uses uint64 `json:"uses"` // since the process started
}

// Witness is the replica that helps to settle twins.
type Witness struct {
	Address        string  `json:"address"`
	WaitingSeconds float64 `json:"waiting_seconds"` // for which the stream has been held for it; 0 if it is not
	Rounds         uint64  `json:"rounds"`
	Failures       uint64  `json:"failures"`
	LastError      string  `json:"last_error"` // empty after a round that succeeded
	Paused         bool    `json:"paused"`     // a round found its SQL thread stopped, and it has said so ever since
}

// Archive is the copy of the primary's binlog under data_dir.
type Archive struct {
	From        string    `json:"from"` // FILE:OFFSET; empty while it holds nothing
	To          string    `json:"to"`
	Oldest      time.Time `json:"oldest"` // when the primary began its first file
	Files       int       `json:"files"`
	Bytes       int64     `json:"bytes"`
	MaxBytes    int64     `json:"max_bytes"`
	BehindBytes int64     `json:"behind_bytes"` // from To to the primary's end, as last known
	Error       string    `json:"error"`        // why it is not being written, or which file is damaged or missing
	SetAside    []string  `json:"set_aside"`    // folders with other histories
	GapBefore   string    `json:"gap_before"`   // the file from which it has no gap, if it has one
}

// BadTable is a table that was last seen with a bad id.
type BadTable struct {
	Table    string `json:"table"` // database.table
	ID       uint64 `json:"id"`
	Position string `json:"position"` // where it was last seen
	Cure     string `json:"cure"`     // the statement to run on the primary, if there is one
}

// Totals count from the start of the process, but for the last three, which are current amounts.
type Totals struct {
	BytesIn       uint64            `json:"bytes_in"`
	BytesOut      uint64            `json:"bytes_out"`
	Repairs       []Repairs         `json:"repairs"`
	Stops         map[string]uint64 `json:"stops"` // by reason
	RefusedLogins uint64            `json:"refused_logins"`
	Heals         uint64            `json:"heals"`
	FailedHeals   uint64            `json:"failed_heals"`
	DumpThreads   int64             `json:"dump_threads"` // on the primary
	FeedBytes     int64             `json:"feed_bytes"`
	SpillBytes    int64             `json:"spill_bytes"`
}

// Repairs counts the statements mended in one way.
type Repairs struct {
	Kind     string `json:"kind"`     // such as renumber or split
	Evidence string `json:"evidence"` // such as bytes, schema or rule
	Count    uint64 `json:"count"`
}
