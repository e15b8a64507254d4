package logfile

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream/detour"
)

// relay is where a series of relay logs stands in the primary's log.
//
//	Format_description   the replica's own
//	Rotate               the primary's; missing if the last file was merely full
//	Format_description   the primary's
//	events               with the primary's log_pos; a transaction may go on in the next file
//	Rotate or Stop       the replica's own
type relay struct {
	file    string
	next    uint64 // the primary's offset of the next event; 0 while unknown
	format  *binlog.Format
	replica uint32 // its server id

	inDetour bool
	inSplit  bool   // the last event was a piece of a split, and not the last piece
	started  bool   // a transaction's start has been seen
	framed   bool   // and so has a BEGIN or a COMMIT
	headless bool   // passing over the rest of a transaction that began in an earlier file
	repeats  bool   // passing over events that were fetched twice
	moved    bool   // the assembler must be told where the next unit stands
	follows  uint64 // the offset in this file at which the last event of the primary ended
}

func (r *reader) leaveRelayLogs() {
	if start, open := r.open(); open {
		r.note(CutShort, start, "the rest of this transaction is in no file that was read; left it out")
		r.endEarlierFile(start)
	}
	r.close()
	r.relay = relay{}
}

func (r *reader) readRelayLog(ctx context.Context) error {
	if !r.batch.Relay {
		r.close()
	}
	r.batch.Relay, r.relay.replica, r.relay.follows = true, r.extent.Format.Event.ServerID(), 0
	r.events.take(len(r.extent.Format.Event))
	closed, err := r.relayEvents(ctx)
	if err := r.checkEnd(ctx, err); err != nil {
		return err
	}
	torn := len(r.events.rest) > 0 || r.events.content.torn
	r.extent.closed = closed && !torn
	switch {
	case r.next != nil:
		if torn { // if the replica did not fetch the rest again, the next file shows a gap
			r.note(CutShort, r.events.place(), "it was cut short here")
		}
		return nil
	case !closed || torn:
		r.dropUnfinished(StillOpen, "it is still being written, or was cut short")
	case r.inUnit():
		r.dropUnfinished(CutShort, "a transaction goes on in a later relay log")
	}
	r.leaveRelayLogs()
	return nil
}

// relayEvents reports whether the replica closed the file, and gives the error after the last whole event.
func (r *reader) relayEvents(ctx context.Context) (closed bool, err error) {
	s := &r.events
	for {
		h, err := s.header()
		if err != nil {
			return closed, err
		}
		size, logPos := h.Size(), h.LogPos()
		ofLog := h.Flags()&(binlog.FlagArtificial|binlog.FlagRelayLog) == 0 && !r.relay.aboutFiles(h)
		e, err := s.event(h)
		if errors.Is(err, io.EOF) && ofLog && !r.relay.mayBeTorn(size, logPos) {
			err = s.corrupt("the event here claims %d bytes, which neither the file nor its log_pos allows", size)
		}
		switch {
		case err != nil:
		case ofLog:
			closed, err = false, r.relayEvent(ctx, e)
		default:
			closed, err = r.fileEvent(ctx, e)
		}
		if err != nil {
			return closed, err
		}
		s.take(size)
	}
}

func (l *relay) aboutFiles(h binlog.Event) bool {
	t := h.Type()
	return t == binlog.FormatEvent || t == binlog.RotateEvent || t == binlog.StopEvent || t == binlog.HeartbeatEvent ||
		t == previousGTIDsEvent && h.ServerID() == l.replica
}

// mayBeTorn reports whether an event that the file does not hold in full has a believable size.
func (l *relay) mayBeTorn(size int, logPos uint32) bool {
	return l.next == 0 || l.inDetour || l.repeats || int64(logPos-uint32(l.next)) >= int64(size)
}

// fileEvent takes an event that is no part of a transaction, and reports whether it closes the relay log.
func (r *reader) fileEvent(ctx context.Context, e binlog.Event) (closes bool, err error) {
	l := &r.relay
	own := e.ServerID() == l.replica || e.Flags()&binlog.FlagRelayLog != 0
	switch e.Type() {
	case binlog.StopEvent:
		return own, nil
	case binlog.FormatEvent:
		if e.Flags()&binlog.FlagRelayLog != 0 && e.ServerID() == l.replica {
			return false, nil
		}
		l.format, err = r.events.format()
		if err == nil {
			r.extent.Format, l.moved = l.format, true
			if l.next == binlog.FirstOffset && e.LogPos() != 0 {
				r.advance(l.next + uint64(len(e)))
			}
		}
	case binlog.RotateEvent:
		// Whether it has a checksum varies with the servers and with the file before.
		to, err := binlog.ParseRotate(e, e.ChecksumOK())
		if err != nil {
			return false, r.events.corrupt("%v", err)
		}
		if name, ok := detour.Parse(to.File); ok {
			return false, r.enterDetour(ctx, name.Start.File)
		} else if !own {
			return false, r.rotate(ctx, to)
		}
		return true, nil
	}
	return false, err
}

// enterDetour follows the proxy. The Rotate's offset is the replica's own count, and says nothing true.
func (r *reader) enterDetour(ctx context.Context, file string) error {
	l := &r.relay
	l.inDetour, l.moved = true, true
	if file == l.file || r.inUnit() {
		return nil
	}
	l.file, l.next = file, 0
	return r.breakOff(ctx)
}

// rotate follows the primary to its next file, or the replica through a reconnection.
func (r *reader) rotate(ctx context.Context, to binlog.Position) error {
	l := &r.relay
	l.inDetour, l.moved = false, true
	sameFile := to.File == l.file || l.file == "" && to.Offset > binlog.FirstOffset
	switch {
	case !l.started: // the hint is about Options.From, so what the file says before that overrules it
		l.file = to.File
	case sameFile && to.Offset < l.next && !l.inSplit:
		r.note(Repeat, r.events.place(), "the replica fetched the events from %s on again; each is read once", to)
		l.file, l.repeats = to.File, true
		return nil
	case sameFile && to.Offset >= l.next:
		l.file = to.File
		return r.leap(ctx, to.Offset)
	case sameFile || l.file != "" && to.Compare(binlog.Position{File: l.file}) < 0:
		return &Error{r.events.place(), "the relay log goes back to " + to.String() + ": read the files before and after this place apart"}
	default:
		if start, open := r.open(); open {
			r.noteUnfinished(start)
		}
		if err := r.endFile(ctx); err != nil {
			return err
		}
		r.close()
		l.file, l.repeats, l.inSplit = to.File, false, false
	}
	r.advance(to.Offset)
	return nil
}

// leap goes forward in the primary's file, over events that the replica was not sent or did not keep.
func (r *reader) leap(ctx context.Context, to uint64) error {
	l := &r.relay
	if to == l.next {
		return nil
	}
	if r.inUnit() {
		return r.events.corrupt("the primary's bytes from %d to %d are missing from a transaction", l.next, to)
	}
	if l.started && l.next != 0 {
		r.noteGap(to)
	}
	r.advance(to)
	return r.breakOff(ctx)
}

// noteGap speaks once for each file: where two primaries replicate each other, gaps are many.
func (r *reader) noteGap(to uint64) {
	if notes := r.summary.Notes; len(notes) == 0 || notes[len(notes)-1].Kind != Gap || notes[len(notes)-1].Path != r.events.path {
		r.note(Gap, r.events.place(), "the primary's bytes from %d to %d are not in it (the first such gap): "+
			"the replica's own events, a skipped transaction, or a loss", r.relay.next, to)
	}
}

func (r *reader) breakOff(ctx context.Context) error {
	defer r.close()
	return r.flush(ctx)
}

// advance moves to the primary's offset of the next event.
func (r *reader) advance(to uint64) {
	r.relay.next = to
	if !r.inUnit() {
		r.whole = binlog.Position{File: cmp.Or(r.relay.file, UnknownFile), Offset: to}
	}
}

// relayEvent takes an event of the primary's log.
func (r *reader) relayEvent(ctx context.Context, e binlog.Event) error {
	l, s := &r.relay, &r.events
	if l.format == nil {
		return s.corrupt("an event stands before the primary's Format_description")
	}
	if l.format.Checksum && !e.ChecksumOK() {
		return s.corrupt("the event here fails its checksum")
	}
	if l.repeats {
		ahead := int32(e.LogPos() - uint32(l.next))
		l.repeats = ahead < 0
		if ahead <= 0 {
			return nil
		}
	}
	end, err := r.endOf(ctx, e)
	if err != nil {
		return err
	}
	pass := false
	if !l.started {
		pass, err = r.beforeStart(e)
	}
	if !pass && err == nil {
		err = r.addRelayed(ctx, e)
	}
	r.advance(end)
	return err
}

// endOf checks an event's log_pos against the last, and gives its true end.
func (r *reader) endOf(ctx context.Context, e binlog.Event) (uint64, error) {
	l, size := &r.relay, uint64(len(e))
	if l.next == 0 && uint64(e.LogPos()) >= size {
		l.next = uint64(e.LogPos()) - size
	}
	step := int64(int32(e.LogPos() - uint32(l.next)))
	end, afterPiece := l.next+uint64(step), l.inSplit
	l.inSplit = false
	switch role := e.Role(l.format.Checksum); {
	case step == int64(size), !l.started && step >= 0 && role == binlog.RoleRows:
	case role == binlog.RoleRows && (step == 0 || afterPiece && step > 0):
		// All pieces of a split but the last carry the event's start.
		l.inSplit = step == 0
	case step < int64(size) && (l.started || uint64(e.LogPos()) < size):
		return 0, r.events.corrupt("the event here is %d bytes long and follows the primary's offset %d, but says that it ends at %d", size, l.next, e.LogPos())
	case role == binlog.RoleTableMap && r.inUnit() && strings.Contains(l.format.Version, "MariaDB"):
		// The replica did not ask for the Annotate_rows before it.
	default:
		return end, r.leap(ctx, end-size)
	}
	return end, nil
}

// beforeStart reports whether an event lies before Options.From, or in a transaction whose start is in no file.
func (r *reader) beforeStart(e binlog.Event) (bool, error) {
	l := &r.relay
	if before, err := r.passedOver(e, l.format.Checksum); before {
		return true, err
	}
	role := e.Role(l.format.Checksum)
	if !l.headless && (role == binlog.RoleTableMap || role == binlog.RoleRows || role == binlog.RoleEnd) {
		r.note(Gap, r.events.place(), "it starts inside a transaction, which is left out: add the relay log before it")
		l.headless = true
	}
	if l.headless && role != binlog.RoleBegin {
		l.headless = role != binlog.RoleEnd
		return true, nil
	}
	l.started = true
	return false, nil
}

func (r *reader) addRelayed(ctx context.Context, e binlog.Event) error {
	l, s := &r.relay, &r.events
	if !l.framed {
		role := e.Role(l.format.Checksum)
		l.framed = role == binlog.RoleBegin || role == binlog.RoleEnd
		if role == binlog.RoleEnd {
			const text = "the statements before this place are only the end of a transaction: add the relay log before it"
			r.tell(Note{Kind: Gap, Place: s.place(), Text: text, Hole: true, Headless: true})
		}
	}
	switch {
	case (l.moved || r.assembler == nil || r.offset != l.next) && !r.inUnit():
		if err := r.begin(ctx, binlog.Position{File: cmp.Or(l.file, UnknownFile), Offset: l.next}, l.format, s.place()); err != nil {
			return err
		}
		l.moved, r.repaired = false, l.inDetour
	case s.offset != l.follows:
		r.anchor(s.place())
	}
	l.follows = s.offset + uint64(len(e))
	return r.add(ctx, e)
}
