package archive

import (
	"context"
	"sync"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
	"binlogmend/internal/stop"
)

// Dump makes the Archive a Log. A dump that waits takes no server id on the primary.
func (a *Archive) Dump(ctx context.Context, from binlog.Position, serverID uint32) (primary.Dump, error) {
	if !a.claimed && (serverID != 0 || !a.servesReadOnly(ctx)) {
		return a.primary.Dump(ctx, from, serverID)
	}
	if from.File == "" {
		from.File = a.oldestFile(ctx)
	}
	return &dump{cursor: a.newCursor(ctx, a.history.Load(), from, serverID != 0), at: from}, nil
}

// oldestFile is for a dump that names none. It is "" where the primary has an older one than the archive.
func (a *Archive) oldestFile(ctx context.Context) string {
	run := unbrokenRun(a.folder.snapshot())
	if len(run) == 0 {
		return ""
	}
	first, _, err := a.primarysFirst(ctx)
	if err == nil && older(first, run[0].name) {
		return ""
	}
	return run[0].name
}

// readOnlyUse is what a process that only reads has found out.
type readOnlyUse struct {
	once   sync.Once
	usable bool
	away   error // why the primary could not be compared with the archive, and so must not be read
}

// servesReadOnly loads the folder, and reports whether it holds the primary's history.
func (a *Archive) servesReadOnly(ctx context.Context) bool {
	a.readOnly.once.Do(func() {
		a.folder.load()
		h := a.beginHistory()
		if len(h.trail) == 0 {
			return
		}
		found, err := a.compare(ctx, h.trail)
		a.readOnly.usable, a.readOnly.away = err == nil && !found.other || err != nil && a.LastFacts() != nil, err
	})
	return a.readOnly.usable
}

// dump gives a cursor's events as the primary would.
type dump struct {
	cursor  *cursor
	unread  []byte // of the latest chunk
	at      binlog.Position
	next    uint64 // the offset of unread
	format  *binlog.Format
	standIn binlog.Event
}

func (d *dump) At() binlog.Position            { return d.at }
func (d *dump) Format() *binlog.Format         { return d.format }
func (d *dump) Next() (binlog.Event, error)    { return d.read(true) }
func (d *dump) Arrived() (binlog.Event, error) { return d.read(false) }
func (d *dump) Close()                         { d.cursor.close() }

// Ahead and Skip let a stream.Driver take many events at once. It leaves those that need a stand-in to Next.
func (d *dump) Ahead() []byte { return d.unread }
func (d *dump) Skip(n int)    { d.unread, d.next = d.unread[n:], d.next+uint64(n) }

func (d *dump) read(wait bool) (binlog.Event, error) {
	if len(d.unread) == 0 {
		if opening, err := d.refill(wait); len(d.unread) == 0 {
			return opening, err
		}
	}
	e := binlog.Event(d.unread)
	e, d.unread = e[:e.Size()], d.unread[e.Size():]
	d.at.Offset, d.next = d.next, d.next+uint64(len(e))
	if needsStandIn(e.Type()) {
		return d.replace(e)
	}
	return e, nil
}

// refill takes the next chunk. If that only opens the dump, it gives the Format_description to repeat.
func (d *dump) refill(wait bool) (binlog.Event, error) {
	d.unread = nil
	if d.cursor.ctx.Err() != nil {
		return nil, context.Cause(d.cursor.ctx)
	}
	got, err := d.cursor.next(wait)
	if got.format == nil {
		return nil, err
	}
	d.at, d.next, d.unread = got.start, got.start.Offset, got.data
	if got.start.Offset == binlog.FirstOffset {
		d.format = got.format
	}
	if len(got.data) > 0 {
		return nil, nil
	}
	repeated := *got.format
	repeated.Event = got.format.Repeat(got.format.Event.Timestamp())
	d.format = &repeated
	return repeated.Event, nil
}

func (d *dump) replace(e binlog.Event) (binlog.Event, error) {
	d.standIn = append(d.standIn[:0], e...)
	if !makeStandIn(d.standIn, d.format.Checksum) {
		return nil, stop.At(d.at, stop.CorruptLog, "this event of MariaDB's has no form that an older replica could read")
	}
	return d.standIn, nil
}
