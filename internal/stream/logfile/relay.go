package logfile

import (
	"cmp"
	"context"
	"errors"
	"io"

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
	state    relayState
	file     string
	next     uint64 // the primary's offset of the next event; 0 while unknown
	inDetour bool
	format   *binlog.Format
	replica  uint32 // its server id

	firstBound binlog.Role // of the first BEGIN or COMMIT that was read, if any
	follows    uint64      // the offset in this file at which the last event of the primary ended
}

// relayState says what becomes of the primary's next event.
//
//	seeking    to inTail     at rows or a COMMIT, whose BEGIN is in no file
//	           to judging    at any other event from Options.From on
//	inTail     to seeking    after its COMMIT
//	           to judging    at a BEGIN
//	judging    to inSplit    after a piece of a split that is not the last
//	           to repeating  at a Rotate that leads back
//	inSplit    to judging    after the last piece
//	repeating  to judging    at the first event that is new, or in the primary's next file
type relayState byte

const (
	seeking   relayState = iota // passed over, up to the start of the first transaction
	inTail                      // passed over, as the rest of a transaction that began in an earlier file
	judging                     // judged
	inSplit                     // judged, as the next piece of a Rows event
	repeating                   // passed over, since the replica fetched it twice
)

// started reports whether the first transaction has been found.
func (l *relay) started() bool { return l.state != seeking && l.state != inTail }

func (l *relay) position() binlog.Position {
	return binlog.Position{File: cmp.Or(l.file, UnknownFile), Offset: l.next}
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
	r.batch.Relay = true
	r.relay.replica = r.extent.Format.Event.ServerID()
	r.relay.follows = 0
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
		inBinlog := h.Flags()&(binlog.FlagArtificial|binlog.FlagRelayLog) == 0 && !r.relay.aboutFiles(h)
		e, err := s.event()
		if errors.Is(err, io.EOF) && inBinlog && !r.relay.mayBeTorn(size, logPos) {
			err = s.corrupt("the event here claims %d bytes, which neither the file nor its log_pos allows", size)
		}
		if err != nil {
			return closed, err
		}
		if inBinlog {
			closed, err = false, r.relayEvent(ctx, e)
		} else {
			closed, err = r.fileEvent(ctx, e)
		}
		if err != nil {
			return closed, err
		}
		s.take(size)
		if err := r.visitPlace(); err != nil {
			return closed, err
		}
	}
}

func (r *reader) visitPlace() error {
	if r.visit == nil || r.relay.next == 0 {
		return nil
	}
	return r.visit(r.relay.position(), r.events.place())
}

func (l *relay) aboutFiles(h binlog.Event) bool {
	t := h.Type()
	return t == binlog.FormatEvent || t == binlog.RotateEvent || t == binlog.StopEvent || t == binlog.HeartbeatEvent ||
		t == previousGTIDsEvent && h.ServerID() == l.replica
}

// mayBeTorn reports whether an event that the file does not hold in full has a believable size.
func (l *relay) mayBeTorn(size int, logPos uint32) bool {
	return l.next == 0 || l.inDetour || l.state == repeating || int64(logPos-uint32(l.next)) >= int64(size)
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
		return false, r.takeFormat(e)
	case binlog.RotateEvent:
		// Whether it has a checksum varies with the servers and with the file before.
		to, err := binlog.ParseRotate(e, e.ChecksumOK())
		if err != nil {
			return false, r.events.corrupt("%v", err)
		}
		if name, ok := detour.Parse(to.File); ok {
			return false, r.enterDetour(ctx, name.Start.File)
		}
		if own {
			return true, nil
		}
		return false, r.rotate(ctx, to)
	}
	return false, nil
}

// takeFormat takes the primary's Format_description, which takes room only at the start of its file.
func (r *reader) takeFormat(e binlog.Event) error {
	format, err := r.events.format()
	if err != nil {
		return err
	}
	r.relay.format, r.extent.Format = format, format
	if r.relay.next == binlog.FirstOffset && e.LogPos() != 0 {
		r.advance(binlog.FirstOffset + uint64(len(e)))
	}
	return nil
}

// enterDetour follows the proxy. The Rotate's offset is the replica's own count, and says nothing true.
func (r *reader) enterDetour(ctx context.Context, file string) error {
	l := &r.relay
	l.inDetour = true
	if file == l.file || r.inUnit() {
		return nil
	}
	l.file, l.next = file, 0
	return r.breakOff(ctx)
}

// rotate follows the primary to its next file, or the replica through a reconnection.
func (r *reader) rotate(ctx context.Context, to binlog.Position) error {
	l := &r.relay
	l.inDetour = false
	if !l.started() { // the hint is about Options.From, so what the file says before that overrules it
		l.file = to.File
		r.advance(to.Offset)
		return nil
	}
	if to.File == l.file || l.file == "" && to.Offset > binlog.FirstOffset {
		return r.reconnect(ctx, to)
	}
	if l.file != "" && to.Compare(binlog.Position{File: l.file}) < 0 {
		return r.goesBack(to)
	}
	if start, open := r.open(); open {
		r.noteUnfinished(start)
	}
	if err := r.endFile(ctx); err != nil {
		return err
	}
	r.close()
	l.file, l.state = to.File, judging
	r.advance(to.Offset)
	return nil
}

// reconnect follows a Rotate that stays in the primary's file.
func (r *reader) reconnect(ctx context.Context, to binlog.Position) error {
	l := &r.relay
	l.file = to.File
	if to.Offset >= l.next {
		return r.skipGap(ctx, to.Offset)
	}
	if l.state == inSplit { // its pieces share one log_pos, so those that come again cannot be told
		return r.goesBack(to)
	}
	r.note(Repeat, r.events.place(), "the replica fetched the events from %s on again; each is read once", to)
	l.state = repeating
	return nil
}

func (r *reader) goesBack(to binlog.Position) error {
	return &Error{r.events.place(), "the relay log goes back to " + to.String() + ": read the files before and after this place apart"}
}

// skipGap goes forward in the primary's file, over events that the replica was not sent or did not keep.
func (r *reader) skipGap(ctx context.Context, to uint64) error {
	l := &r.relay
	if to == l.next {
		return nil
	}
	if r.inUnit() {
		return r.events.corrupt("the primary's bytes from %d to %d are missing from a transaction", l.next, to)
	}
	if l.started() && l.next != 0 {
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
		r.whole = r.relay.position()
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
	if l.passesRepeat(e) {
		return nil
	}
	end, err := r.endOf(ctx, e)
	if err != nil {
		return err
	}
	if !l.started() {
		err = r.seek(e)
	}
	if err == nil {
		err = r.visitPlace()
	}
	if err == nil && l.started() && r.visit == nil {
		err = r.addRelayed(ctx, e)
	}
	r.advance(end)
	return err
}

// passesRepeat reports whether an event has been read before.
func (l *relay) passesRepeat(e binlog.Event) bool {
	if l.state != repeating {
		return false
	}
	step := stepTo(e, l.next)
	if step >= 0 {
		l.state = judging
	}
	return step <= 0
}

// stepTo is how far past an offset an event says that it ends.
func stepTo(e binlog.Event, from uint64) int64 { return int64(int32(e.LogPos() - uint32(from))) }

// endOf checks an event's log_pos against the last, and gives its true end.
func (r *reader) endOf(ctx context.Context, e binlog.Event) (uint64, error) {
	l, size := &r.relay, int64(len(e))
	believable := int64(e.LogPos()) >= size
	if l.next == 0 && believable {
		l.next = uint64(int64(e.LogPos()) - size)
	}
	step, role := stepTo(e, l.next), e.Role(l.format.Checksum)
	end := l.next + uint64(step)
	if l.takesPiece(role, step) || step == size {
		return end, nil
	}
	if step < size && (l.started() || !believable) {
		return 0, r.events.corrupt("the event here is %d bytes long and follows the primary's offset %d, but says that it ends at %d", size, l.next, e.LogPos())
	}
	if role == binlog.RoleTableMap && r.inUnit() && binlog.IsMariaDB(l.format.Version) {
		return end, nil // the replica did not ask for the Annotate_rows before it
	}
	return end, r.skipGap(ctx, end-uint64(size))
}

// takesPiece reports whether an event may be a piece of a split. All pieces but the last carry the start of their event.
func (l *relay) takesPiece(role binlog.Role, step int64) bool {
	mayBePiece := role == binlog.RoleRows && step >= 0
	if !l.started() { // the pieces before it are out of sight
		return mayBePiece
	}
	if mayBePiece && step == 0 {
		l.state = inSplit
		return true
	}
	wasInSplit := l.state == inSplit
	l.state = judging
	return mayBePiece && wasInSplit
}

// seek starts the reading, unless an event lies before Options.From, or in a transaction whose start is in no file.
func (r *reader) seek(e binlog.Event) error {
	l := &r.relay
	if before, err := r.passedOver(e, l.format.Checksum); before {
		return err
	}
	role := e.Role(l.format.Checksum)
	if l.state == seeking && (role == binlog.RoleTableMap || role == binlog.RoleRows || role == binlog.RoleEnd) {
		r.note(Gap, r.events.place(), "it starts inside a transaction, which is left out: add the relay log before it")
		l.state = inTail
	}
	switch {
	case l.state == seeking, role == binlog.RoleBegin:
		l.state = judging
	case role == binlog.RoleEnd:
		l.state = seeking
	}
	return nil
}

func (r *reader) addRelayed(ctx context.Context, e binlog.Event) error {
	l, s := &r.relay, &r.events
	if l.firstBound == binlog.RoleOther {
		r.lookForFirstBound(e.Role(l.format.Checksum))
	}
	continuesRun := r.inUnit() || r.expects(l.position(), l.format) && r.repaired == l.inDetour
	if !continuesRun {
		if err := r.begin(ctx, l.position(), l.format, s.place()); err != nil {
			return err
		}
		r.repaired = l.inDetour
	} else if s.offset != l.follows {
		r.anchor(s.place())
	}
	l.follows = s.offset + uint64(len(e))
	return r.add(ctx, e)
}

// lookForFirstBound finds out whether the first statements, which seemed to stand alone, had a BEGIN in an earlier file.
func (r *reader) lookForFirstBound(role binlog.Role) {
	if role == binlog.RoleBegin || role == binlog.RoleEnd {
		r.relay.firstBound = role
	}
	if role == binlog.RoleEnd {
		const text = "the statements before this place are only the end of a transaction: add the relay log before it"
		r.tell(Note{Kind: Gap, Place: r.events.place(), Text: text, Hole: true, Headless: true})
	}
}
