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
	Replicas  []Replica  `json:"replicas"` // stopped ones stay listed
	BadTables []BadTable `json:"bad_tables"`
	Totals    Totals     `json:"totals"`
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
	Since      time.Time `json:"since"` // when it connected or, if stopped, when it stopped
}

// BadTable is a table that was seen with a bad id.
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
