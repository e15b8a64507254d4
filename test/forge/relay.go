package forge

import (
	"encoding/binary"

	"binlogmend/internal/mysql/binlog"
)

// ReplicaID is the server id of the replica that writes a Relay.
const ReplicaID = 2

// Relay is a relay log being written.
type Relay struct{ Bytes []byte }

// NewRelay starts a relay log as the oldest replicas do: its Format_description has no flag that says so.
func NewRelay() *Relay {
	r := &Relay{NewLog(false).Bytes}
	binary.LittleEndian.PutUint32(r.Bytes[binlog.FirstOffset+5:], ReplicaID)
	return r
}

// Connect appends what opens a dump, given the primary's file.
func (r *Relay) Connect(at binlog.Position, file []byte) *Relay {
	r.Add(binlog.NewRotate(at, 1, binlog.FlagArtificial, false))
	if at.Offset == binlog.FirstOffset {
		return r.Add(Events(file)[0])
	}
	return r.Describe(file)
}

// Describe appends the primary's Format_description, as after a relay log that was full.
func (r *Relay) Describe(file []byte) *Relay {
	format, err := binlog.ParseFormat(Events(file)[0])
	if err != nil {
		panic(err)
	}
	return r.Add(format.Repeat(format.Event.Timestamp()))
}

// Add appends events as they came from the primary.
func (r *Relay) Add(events ...binlog.Event) *Relay {
	for _, e := range events {
		r.Bytes = append(r.Bytes, e...)
	}
	return r
}

// Close ends the file with the replica's own Rotate.
func (r *Relay) Close(next string) []byte {
	e := binlog.NewRotate(binlog.Position{File: next, Offset: binlog.FirstOffset}, ReplicaID, binlog.FlagRelayLog, false)
	e.SetLogPos(uint32(len(r.Bytes) + len(e)))
	return r.Add(e).Bytes
}

// Events cuts a sound file into its events, which point into it.
func Events(file []byte) (events []binlog.Event) {
	for rest := file[binlog.FirstOffset:]; len(rest) > 0; {
		size := binlog.Event(rest).Size()
		events, rest = append(events, rest[:size:size]), rest[size:]
	}
	return events
}

// Start is the offset at which an event of a binlog starts.
func Start(e binlog.Event) uint64 { return uint64(e.LogPos()) - uint64(len(e)) }

// File is a closed binlog with one transaction of each workload, numbered from 1.
func File(checksum bool, next string, workloads ...Workload) []byte {
	l := NewLog(checksum)
	for i, workload := range workloads {
		workload(l, i+1)
	}
	l.Rotate(next)
	return l.Bytes
}
