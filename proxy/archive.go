package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/internal/stop"
	"binlogmend/internal/stream"
	"binlogmend/internal/stream/archive"
)

// facts is what replicas are told of the primary. Without them, none can be served.
// If the primary is away or frozen, they are what the archive remembers.
func (p *Proxy) facts(ctx context.Context) (*primary.Facts, error) {
	const patience = time.Second
	archived := p.setup.ArchivedFacts()
	if archived == nil {
		return p.askPrimary(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if facts, err := p.askPrimary(ctx); err == nil {
		return facts, nil
	}
	return archived, nil
}

// streamAdmitted is stream, for a replica that stands in the primary's history and for as long as that lasts.
func (s *session) streamAdmitted(ctx context.Context, out *sender, request wire.DumpRequest) error {
	kept := s.proxy.setup.Archive
	if kept == nil {
		return s.stream(ctx, out, request.Waits())
	}
	s.entry.setState(monitor.CatchingUp) // admission may wait for the primary, and that is lag too
	listed := s.entry.progress()
	admitted, leave, err := kept.Admit(ctx, archive.Replica{
		ServerID: request.ServerID, User: listed.User, Address: listed.Address,
		Waits: s.isReplica(request), From: out.position(), InDetour: out.position().File != request.From.File,
		Position: func() binlog.Position { return s.entry.progress().at },
	})
	if err != nil {
		if !stop.Is(err) && ctx.Err() == nil {
			s.entry.fail(stop.CauseOf(err, stop.ForPrimary), err)
			sleep(ctx, time.Second) // a replica that is dropped comes back at once
		}
		return err
	}
	defer leave()
	err = s.stream(admitted, out, request.Waits())
	if err != nil && admitted.Err() != nil {
		return context.Cause(admitted)
	}
	return err
}

// atEnd is what comes of an io.EOF. A replica that has more of its detour than a dead primary's archive holds must wait, not stop.
func atEnd(out *sender, eof error) error {
	err := out.reachedEnd()
	if err != nil && errors.Is(eof, stream.ErrEndOfCopy) {
		return stream.ErrPastCopy
	}
	return err
}

// batchReader is a stream.Reader, or one that shares its work.
type batchReader interface {
	Next(context.Context) (*stream.Batch, error)
	Close()
}

// inCompany lets a replica that catches up from the archive share the mending with others.
func (p *Proxy) inCompany(own *stream.Reader) batchReader {
	if p.setup.Archive == nil {
		return own
	}
	return p.convoys.Ride(own)
}

// archiveStatus gives nil if there is no archive.
func (p *Proxy) archiveStatus() *monitor.Archive {
	if p.setup.Archive == nil {
		return nil
	}
	s := p.setup.Archive.Status()
	shown := &monitor.Archive{Oldest: s.Oldest, Files: s.Files, Bytes: s.Bytes, MaxBytes: s.MaxBytes, BehindBytes: s.Behind, SetAside: s.SetAside, GapBefore: s.Gap}
	if s.Files > 0 {
		shown.From, shown.To = s.From.String(), s.To.String()
	}
	if s.Err != nil {
		shown.Error = strings.ReplaceAll(s.Err.Error(), "\n", "; ") // joined errors have a line each
	}
	return shown
}

// runArchive keeps the archive, if there is one, until ctx ends.
func (p *Proxy) runArchive(ctx context.Context) {
	if p.setup.Archive == nil {
		return
	}
	var proving sync.WaitGroup
	defer proving.Wait()
	from := p.setup.ArchivedEnd()
	proving.Go(func() { p.proveUnread(ctx, from) })
	p.setup.Archive.Run(ctx)
}

// proveUnread judges what is logged while no replica is live. That records what the schema
// proves while it can be had, for a replica that comes back after an ALTER or the primary's death.
func (p *Proxy) proveUnread(ctx context.Context, from binlog.Position) {
	const every, afterFailure = 250 * time.Millisecond, 5 * time.Second
	judge := p.setup.Judge
	judge.Observe, judge.Mapped = nil, nil // nothing is being mended for anybody
	for ; ctx.Err() == nil; sleep(ctx, every) {
		end := p.setup.ArchivedEnd()
		if from.File == "" {
			from = binlog.Position{File: end.File, Offset: binlog.FirstOffset}
		}
		if end.File == "" || from == end || p.feed.Running() || !p.config.Load().SchemaEvidence {
			from = end
			continue
		}
		var err error
		from, err = p.judgeOnward(ctx, from, judge)
		if stop.Is(err) {
			from = end
		} else if !errors.Is(err, io.EOF) {
			sleep(ctx, afterFailure)
		}
	}
}

// judgeOnward gives how far it got, and io.EOF at the end of the binlog.
func (p *Proxy) judgeOnward(ctx context.Context, from binlog.Position, judge stream.Judge) (_ binlog.Position, err error) {
	defer func() {
		if cause := recover(); cause != nil { // no event may end the process
			p.log.Error("left events unjudged after an internal error; please report it", "cause", fmt.Sprint(cause), "stack", string(debug.Stack()))
			err = stop.At(from, stop.CorruptEvent, "an internal error")
		}
	}()
	reader, err := p.setup.Source.CatchUp(ctx, from, judge)
	if err != nil {
		return from, err
	}
	defer reader.Close()
	for {
		batch, err := reader.Next(ctx)
		if err != nil {
			return from, err
		}
		from = batch.Next
	}
}
