// Package detour keeps one replica's positions true, and is the only maker of
// Rotates and heartbeats. It does no I/O of its own.
//
// A replica's SQL thread takes its executed position from each event's log_pos,
// which a repair keeps. Its IO thread adds up event lengths, which a split
// changes. So before a split, the IO thread is led into a file that exists only
// as a name, and later back to the true position. The SQL thread is told to
// ignore the way in. Both moves happen only between transactions.
//
// Other clients go by log_pos alone, and get no detour. For them, Pieces gives
// each piece of a split a position of its own.
package detour

import (
	"fmt"
	"strings"
	"time"

	"binlogmend/internal/mysql/binlog"
)

// Each Rotate costs a replica a new relay log, so a detour lasts while splits
// keep coming. Its length bounds what a resume must read again.
const (
	quietTime = 5 * time.Second
	maxLength = 64 << 20
)

// Replica is what the cursor needs to know of its reader.
type Replica struct {
	// Server is set for a MySQL or MariaDB server. Other clients go by log_pos
	// and get no detour: mysqlbinlog would take its Rotate for the end.
	Server    bool
	PrimaryID uint32
	Checksum  bool // it expects one on the opening Rotate
	Send      func(events []byte)
}

// Step is a transaction, or an event that stands alone, about to be sent.
type Step struct {
	Start, End uint64 // true offsets
	Size       uint64 // of the events to send; more than End-Start if they are split

	Unfinished bool // a crash cut it short

	Outside bool   // it must not lie in a detour: it ends a file, or the replica discards it
	Skip    bool   // a rule leaves it out
	Settled bool   // more than its bytes decided it, namely:
	Digest  uint32 // these rules, or the schema if 0

	Witnessed bool // Digest stands for witnesses' decisions alone
}

// Split reports whether the events are longer than the primary's.
func (s *Step) Split() bool { return s.Size != s.End-s.Start }

// Cursor is where one replica stands.
type Cursor struct {
	replica Replica
	format  *binlog.Format  // nil until the dump has opened
	at      binlog.Position // true: the end of the last step
	crash   crashRecovery

	detour     Name
	detourFile string // the detour's name as a replica sees it; "" outside one
	read       uint64 // the offset in the detour that answers to at
	resumeAt   uint64 // the offset that the replica came back with, while it is beyond read
	witnessed  bool   // its first step is
	sawSplit   bool   // since the last Tick
	quietAt    time.Time
}

// New makes the cursor for a dump from a true position or from inside a detour.
func New(from binlog.Position, replica Replica) (*Cursor, error) {
	c := &Cursor{replica: replica, at: from}
	name, ok := Parse(from.File)
	switch {
	case !ok && !strings.Contains(from.File, marker):
		return c, nil
	case !ok:
		return nil, lost(from, "this version does not know such a detour")
	case !replica.Server:
		return nil, lost(from, fmt.Sprintf("only a server can read a detour; this one starts at %s", name.Start))
	case from.Offset < name.Start.Offset || name.Start.Offset <= binlog.FirstOffset:
		return nil, lost(from, "the offset lies outside the detour")
	}
	c.at = name.Start
	c.setDetour(name, from.Offset)
	c.sawSplit = true
	return c, nil
}

// True is the position in the primary's binlog from which the stream must go on.
func (c *Cursor) True() binlog.Position { return c.at }

// Read is the position that the replica's IO thread holds.
func (c *Cursor) Read() binlog.Position {
	if !c.inDetour() {
		return c.at
	}
	return binlog.Position{File: c.detourFile, Offset: max(c.read, c.resumeAt)}
}

// Open sends what a dump that starts in the middle of a file opens with, unless the dump is open.
func (c *Cursor) Open(file string, format *binlog.Format) {
	if c.format != nil {
		return
	}
	c.at.File = file
	if c.at.Offset <= binlog.FirstOffset {
		return // StartFile comes next
	}
	timestamp := format.Event.Timestamp()
	if c.inDetour() {
		timestamp = 0
	}
	c.rotate()
	c.format = format
	c.replica.Send(format.Repeat(timestamp))
}

// StartFile sends a file's opening: a Rotate to it, and its Format_description.
func (c *Cursor) StartFile(file string, format *binlog.Format) error {
	if err := c.CheckResumed(); err != nil {
		return err
	}
	if file == c.at.File && c.at.Offset > binlog.FirstOffset {
		return lost(c.at, "no event starts there")
	}
	// Only after a crash is a detour still open here, and then perhaps inside a transaction: this one Rotate ends it.
	c.at, c.detourFile = binlog.Position{File: file, Offset: binlog.FirstOffset}, ""
	c.rotate()
	c.format = format
	c.replica.Send(format.Event)
	c.at.Offset += uint64(len(format.Event))
	c.crash.afterFileStart()
	c.repeatRotate()
	return nil
}

// Rotated notes where the primary's own Rotate, just sent, has led the replica.
func (c *Cursor) Rotated(to binlog.Position) { c.at = to }

// Pass sends what must come before a step that starts where the last one ended.
// Unless the step is skipped, its events must be sent next.
func (c *Cursor) Pass(s *Step) {
	if c.replica.Server {
		c.repeatRotate()
		c.steer(s)
	}
	c.advance(s)
}

// steer leads a server past a step, or into the file in which it must read it.
func (c *Cursor) steer(s *Step) {
	if s.Skip {
		c.at.Offset = s.End
		c.moveToTrue()
		return
	}
	if c.inDetour() && c.fitsDetour(s) {
		return
	}
	// A decided step takes an open detour over. Leaving it would cost two relay logs each time that decisions and splits alternate.
	if s.Split() || s.Witnessed && c.inDetour() && !s.Outside {
		c.enter(s, s.Start)
		return
	}
	c.Leave()
}

func (c *Cursor) inDetour() bool { return c.detourFile != "" }

// resuming reports whether the replica has more of its detour than has been read again.
func (c *Cursor) resuming() bool { return c.inDetour() && c.read < c.resumeAt }

func (c *Cursor) fitsDetour(s *Step) bool {
	length := c.read + s.Size - c.detour.Start.Offset
	return !s.Outside && length <= maxLength && c.admits(s)
}

// enter leads the replica to an offset in the first step of a new detour.
func (c *Cursor) enter(first *Step, offset uint64) {
	c.setDetour(Name{binlog.Position{File: c.at.File, Offset: first.Start}, first.Digest}, offset)
	c.witnessed = first.Witnessed
	c.move()
}

func (c *Cursor) setDetour(detour Name, resumeAt uint64) {
	c.detour, c.detourFile = detour, detour.String()
	c.read, c.resumeAt = detour.Start.Offset, resumeAt
}

// admits reports whether the detour's name says enough to make the step again.
// One that began with witnesses' decisions also takes what the schema settled.
func (c *Cursor) admits(s *Step) bool {
	return !s.Settled || s.Digest == c.detour.Digest || c.witnessed && s.Digest == 0
}

func (c *Cursor) advance(s *Step) {
	c.at.Offset = s.End
	c.read += s.Size
	c.sawSplit = c.sawSplit || s.Split()
	c.crash.afterStep(s)
}

// Leave returns from a detour, unless the replica has more of it than has been read again.
func (c *Cursor) Leave() {
	if c.inDetour() && c.format != nil && !c.resuming() {
		c.moveToTrue()
	}
}

// Tick lets time pass, and leaves a detour that has gone quiet.
func (c *Cursor) Tick(now time.Time) {
	c.repeatRotate()
	if c.sawSplit {
		c.sawSplit = false
		c.quietAt = now.Add(quietTime)
	} else if !now.Before(c.quietAt) {
		c.Leave()
	}
}

// Heartbeat sends one, if the dump has opened. MySQL 5.7 gives up over one that comes before a file's Format_description.
func (c *Cursor) Heartbeat() {
	if c.format != nil && c.at.Offset > binlog.FirstOffset {
		c.replica.Send(binlog.NewHeartbeat(c.Read(), c.replica.PrimaryID, c.format.Checksum))
	}
}

func (c *Cursor) moveToTrue() {
	c.detourFile = ""
	c.move()
}

// move leads the IO thread to its read position. The new relay log needs the format.
func (c *Cursor) move() {
	c.rotate()
	c.replica.Send(c.format.Repeat(0))
}

func (c *Cursor) rotate() {
	flags, checksum := uint16(binlog.FlagArtificial), c.replica.Checksum
	if c.inDetour() {
		flags |= binlog.FlagRelayLog // or START SLAVE UNTIL would run past its position
	}
	if c.format != nil {
		checksum = c.format.Checksum
	}
	c.replica.Send(binlog.NewRotate(c.Read(), c.replica.PrimaryID, flags, checksum))
}
