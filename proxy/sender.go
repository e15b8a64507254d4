package proxy

import (
	"context"
	"fmt"
	"sync"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/stop"
	"binlogmend/internal/stream"
	"binlogmend/internal/stream/detour"
)

// sender puts batches on one replica's socket, with its positions kept true.
type sender struct {
	session *session
	ownID   uint32 // the replica discards events with this server id; 0 if none
	link    *link

	mu            sync.Mutex // the clock's turn comes between batches, and so between transactions
	writer        *wire.EventWriter
	cursor        *detour.Cursor
	pieces        detour.Pieces
	warnedOfDrift bool
	finished      bool
}

// newSender gives a sender that can be finished even after an error.
func newSender(s *session, request wire.DumpRequest) (out *sender, err error) {
	out = &sender{session: s, link: &link{session: s, stallTime: s.proxy.config.Load().Limits.StallTime}}
	out.writer = wire.NewEventWriter(out.link)
	// A server that shares its primary's id gets this far only with replicate-same-server-id, and discards nothing.
	if s.server && request.ServerID != s.facts.ServerID {
		out.ownID = request.ServerID
	}
	out.cursor, err = detour.New(request.From, detour.Replica{
		Server: s.server, PrimaryID: s.facts.ServerID, Checksum: s.checksum == "CRC32", Send: out.writer.Events,
	})
	if err == nil {
		out.publish()
	}
	return out, err
}

// position is for the session's own goroutine, which alone changes it.
func (o *sender) position() binlog.Position { return o.cursor.True() }

// sendShared leaves out what the feed holds for others.
func (o *sender) sendShared(b *stream.Batch) error {
	return o.send(b, b.UnitsAfter(o.position()))
}

func (o *sender) send(b *stream.Batch, units []stream.Unit) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	defer o.publish()
	if b.Format.Checksum && o.session.checksum == "" {
		return stop.At(o.position(), stop.Checksum, "this replica cannot read checksums: set binlog_checksum=NONE on the primary")
	}
	o.cursor.Open(b.File, b.Format)
	if len(units) == 0 {
		return o.writer.Err()
	}
	last := &units[len(units)-1]
	o.session.entry.sending.Store(int64(last.Timestamp) - int64(o.session.facts.Skew/time.Second))
	for i := range units {
		if err := o.sendUnit(b, &units[i]); err != nil {
			return err
		}
	}
	if last.Kind == stream.FileEnd {
		o.cursor.Rotated(b.Next)
	}
	return o.writer.Err()
}

func (o *sender) sendUnit(b *stream.Batch, u *stream.Unit) error {
	if u.Kind == stream.FileStart {
		return o.cursor.StartFile(b.File, b.Format)
	}
	if at := o.position(); u.Start > at.Offset || b.File != at.File {
		return fmt.Errorf("the stream jumps from %s to %s:%d", at, b.File, u.Start)
	}
	step := detour.Step{Start: u.Start, End: u.End, Unfinished: u.Unfinished, Outside: u.Kind == stream.FileEnd}
	events, refusal := o.plan(&step, b, u)
	if o.cursor.Has(u.Start) {
		return o.resume(&step, b, u, events, refusal)
	}
	if refusal != nil {
		return refusal
	}
	o.cursor.Pass(&step)
	return o.write(&step, b.Format, events, 0)
}

// plan completes a step, and gives the events that this replica gets of its unit, unless it must refuse them.
func (o *sender) plan(step *detour.Step, b *stream.Batch, u *stream.Unit) (events stream.Events, refusal error) {
	if o.ownID != 0 && u.ServerID == o.ownID {
		// It only counts the bytes of its own events, and takes the count for its executed position.
		step.Outside, step.Size = true, u.End-u.Start
		return b.Original(u), nil
	}
	events, verdict := b.Repaired(u), u.Verdict()
	step.Size = events.Size()
	if !verdict.Settled && !verdict.Skip && len(verdict.Stray) == 0 {
		return events, nil
	}
	step.Skip, step.Settled, step.Digest = verdict.Skip, verdict.Settled, verdict.Digest
	step.Witnessed = verdict.Witnessed
	return events, o.session.review(verdict)
}

// resume sends what the replica lacks of a unit that it came with, in part or whole.
func (o *sender) resume(step *detour.Step, b *stream.Batch, u *stream.Unit, events stream.Events, refusal error) error {
	has, err := o.cursor.Resume(step, events.Reader(), refusal)
	if err != nil {
		return err
	}
	atTruePosition := o.cursor.Read().File == b.File
	if o.session.server && u.Renumbered && atTruePosition && has < step.Size {
		o.session.log.Warn("a replica resumed inside a mended transaction: if it got the first part from the primary "+
			"and not from a proxy, it may lack rows of it", "at", binlog.Position{File: b.File, Offset: u.Start}.String())
	}
	return o.write(step, b.Format, events, has)
}

// write sends a step's events, but for the bytes that the replica has.
func (o *sender) write(step *detour.Step, format *binlog.Format, events stream.Events, has uint64) error {
	if step.Skip {
		o.warnOfDrift(step)
		return nil
	}
	if step.Split() && !o.session.server {
		o.warnOfDrift(step)
		o.pieces.Begin(step.Start, format.Checksum)
		return o.writePieces(events, has)
	}
	if events.Spilled != nil {
		o.writer.Copy(events.After(has).Reader())
		return nil
	}
	o.writer.Events(events.Bytes[has:])
	return nil
}

// writePieces is write for a client that is no server, and a unit with a split.
func (o *sender) writePieces(events stream.Events, has uint64) error {
	send := func(offset uint64, e binlog.Event) {
		placed := o.pieces.Place(e)
		if offset >= has {
			o.writer.Events(placed)
		}
	}
	if events.Spilled == nil {
		for offset, e := range binlog.Events(events.Bytes) {
			send(uint64(offset), e)
		}
		return nil
	}
	spilled := binlog.NewScanner(events.Reader())
	for offset, e := range spilled.Events() {
		send(offset, e)
	}
	return spilled.Err()
}

// warnOfDrift logs, once, that the lengths sent to mysqlbinlog no longer add up to true positions.
func (o *sender) warnOfDrift(step *detour.Step) {
	if o.warnedOfDrift || !o.session.isMysqlbinlog() {
		return
	}
	o.warnedOfDrift = true
	at := binlog.Position{File: o.position().File, Offset: step.Start}
	o.session.log.Warn("a client that is no server got a split or skipped transaction: from here on, the '# at' and the "+
		"--stop-position of mysqlbinlog count the bytes sent, not the primary's positions", "at", at.String())
}

func (o *sender) publish() { o.session.entry.setPosition(o.cursor.True(), o.cursor.Read().File) }

func (o *sender) reachedEnd() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.cursor.CheckResumed()
}

func (o *sender) flush() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.writer.Flush()
}

// keepTime sends heartbeats, ends quiet detours, and flushes for a stream that pauses.
func (o *sender) keepTime(ctx context.Context) {
	period, every := o.session.heartbeat, 200*time.Millisecond
	if period > 0 {
		every = min(max(period/4, time.Millisecond), every)
	}
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			o.tick(period, every)
		}
	}
}

func (o *sender) tick(period, every time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.finished {
		return
	}
	now := time.Now()
	o.cursor.Tick(now)
	if period > 0 && now.Sub(o.link.lastWrite) > period-every {
		o.cursor.Heartbeat()
	}
	_ = o.writer.Flush() // the session meets the same error, or the hang-up behind it
	o.publish()
}

// finish leaves the replica at a true position, and lets last write the final packet.
func (o *sender) finish(last func(*wire.EventWriter)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.finished = true
	if o.cursor != nil {
		o.cursor.Leave()
		o.publish()
	}
	last(o.writer)
	_ = o.writer.Flush() // the socket is closed next either way
}
