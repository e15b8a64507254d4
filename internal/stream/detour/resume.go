package detour

import (
	"bytes"
	"fmt"
	"io"
	"math"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
)

// lost is the stop at a position from which a replica cannot safely go on.
func lost(at binlog.Position, cause string) error { return stop.At(at, stop.LostPosition, cause) }

// Has reports whether the replica came with some or all of a step that starts
// at a true offset. Such a step goes to Resume, not to Pass.
func (c *Cursor) Has(start uint64) bool {
	return start < c.at.Offset || c.resuming()
}

// CheckResumed is called at the end of a file or of the log, by which the replica's position must have been found.
func (c *Cursor) CheckResumed() error {
	if c.resuming() {
		return lost(c.Read(), "the detour ends before that offset")
	}
	return nil
}

// Resume gives how many bytes of the step's events the replica has. The rest
// must be sent next. If the step is refused for this replica, refusal says why.
func (c *Cursor) Resume(s *Step, events io.Reader, refusal error) (has uint64, err error) {
	switch {
	case refusal != nil && c.inDetour():
		err = lost(c.Read(), "the rules or the evidence that made this detour have changed ("+refusal.Error()+")")
	case refusal != nil:
		err = refusal
	case c.inDetour():
		has, err = c.resumeDetour(s, events)
	case c.replica.Server:
		has, err = c.resumeServer(s, events)
	default:
		has, err = c.resumeClient(s, events)
	}
	if err == nil {
		c.advance(s)
	}
	return has, err
}

// resumeDetour relies on this repair being the one that the replica got, so it checks all that could differ.
func (c *Cursor) resumeDetour(s *Step, events io.Reader) (uint64, error) {
	first := s.Start <= c.detour.Start.Offset
	if first {
		c.witnessed = s.Witnessed
	}
	switch {
	case s.Skip, !c.admits(s), first && s.Digest != c.detour.Digest:
		return 0, lost(c.Read(), "the rules or the evidence that made this detour have changed")
	case s.Outside, s.Start != c.at.Offset, first && !s.Split() && !s.Witnessed:
		return 0, lost(c.Read(), "the binlog holds no such detour")
	case c.read+s.Size > c.resumeAt+math.MaxUint32:
		return 0, lost(c.Read(), "the offset may have passed 4 GiB and begun again")
	case c.read+s.Size <= c.resumeAt:
		return s.Size, nil
	}
	want := c.resumeAt - c.read
	return c.find(events, func(_ binlog.Event, end uint64) bool { return end == want })
}

func (c *Cursor) resumeServer(s *Step, events io.Reader) (uint64, error) {
	start, committed := binlog.Position{File: c.at.File, Offset: s.Start}, false
	// Of a split event's pieces only the last says where it ends, and the next event's come after it.
	has, err := c.find(events, func(e binlog.Event, _ uint64) bool {
		committed = createsTable(e)
		return e.LogPos() == uint32(c.at.Offset)
	})
	if err != nil {
		return 0, err
	}
	if s.Skip {
		return 0, lost(c.at, fmt.Sprintf("the replica has half of the transaction at %s, which a rule skips", start))
	}
	if s.Split() && !committed {
		return 0, lost(c.at, fmt.Sprintf("the replica got the first half of the damaged transaction at %s from elsewhere", start))
	}
	if s.Split() {
		c.enter(s, s.Start+has)
	}
	return has, nil
}

// resumeClient also finds the end of a piece, which lies inside one of the primary's events.
func (c *Cursor) resumeClient(s *Step, events io.Reader) (uint64, error) {
	var pieces Pieces
	pieces.Begin(s.Start, c.format.Checksum)
	return c.find(events, func(e binlog.Event, _ uint64) bool { return pieces.next(e) == uint32(c.at.Offset) })
}

// createsTable finds the CREATE of a CREATE TABLE ... SELECT. A replica commits there, so
// its executed position can lie after it, and a Rotate there cuts no transaction in two.
func createsTable(e binlog.Event) bool {
	q, err := binlog.ParseQuery(e, false)
	return e.Type() == binlog.QueryEvent && err == nil && bytes.HasPrefix(q.Text, []byte("CREATE TABLE "))
}

// find gives the length of the events up to and with the first that matches. Of a long one, match sees the start.
func (c *Cursor) find(events io.Reader, match func(e binlog.Event, end uint64) bool) (uint64, error) {
	scanner := binlog.NewScanner(events)
	for start, e := range scanner.Heads() {
		end := start + uint64(e.Size())
		if match(e, end) {
			return end, nil
		}
	}
	if err := scanner.Err(); err != nil {
		return 0, err
	}
	return 0, lost(c.Read(), "no event starts there")
}
