// Package primary is the only way to the primary: connections, deadlines, facts and dumps.
package primary

import (
	"context"

	"binlogmend/internal/mysql/binlog"
)

// Log is a primary's binlog: the Server itself, or a copy that stands in for it.
type Log interface {
	// Dump starts reading at an event. With server id 0 it ends with io.EOF; with
	// any other it waits for more, and the primary drops an earlier dump with that
	// id. It reads until ctx ends, and the caller closes it.
	Dump(ctx context.Context, from binlog.Position, serverID uint32) (Dump, error)
}

// Dump is the events of a binlog, as they are in its files. Each file opens with its
// Format_description; where the dump starts later in the file, that has log_pos 0 and
// takes no room. An error that reading again would not cure is a *stop.Error.
type Dump interface {
	// Next waits for the next event, which is valid until the next call.
	Next() (binlog.Event, error)
	// Arrived is Next, but gives nil instead of waiting.
	Arrived() (binlog.Event, error)
	// At is where the last event starts.
	At() binlog.Position
	// Format is that of the last event's file.
	Format() *binlog.Format
	Close()
}
