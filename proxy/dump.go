package proxy

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/stop"
	"binlogmend/internal/stream"
)

// dump sends the binlog until the replica leaves, the stream stops or ctx ends.
func (s *session) dump(ctx context.Context, request wire.DumpRequest) {
	s.log = s.log.With("server_id", request.ServerID)
	s.proxy.roster.identify(s.entry, request.ServerID)
	out, err := newSender(s, request)
	if err == nil {
		s.log.Info("a replica starts its dump", "user", s.peer.User(), "from", request.From.String())
		ctx, cancel := context.WithCancel(ctx)
		var helpers sync.WaitGroup
		defer helpers.Wait()
		defer func() { cancel(); _ = s.socket.Close() }()
		helpers.Go(func() { out.keepTime(ctx) })
		helpers.Go(func() {
			_, _ = io.Copy(io.Discard, s.peer.Conn) // a replica says nothing more, so this ends when it hangs up
			cancel()
		})
		defer context.AfterFunc(ctx, out.link.hurry)()
		if err = s.stream(ctx, out, request.Waits()); ctx.Err() != nil && !stop.Is(err) {
			err = errOver
		}
	}
	out.finish(func(w *wire.EventWriter) {
		switch cause, stopped := stop.As(err); {
		case err == nil:
			w.EOF()
		case stopped:
			w.Error(mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG, s.stopped(cause))
		case errors.Is(err, errOver), w.Err() != nil:
			s.log.Info("a replica's dump has ended", "at", out.position().String())
		default: // it retries after a closed socket, and would give up after an error
			s.log.Warn("dropped a replica, which will reconnect", "at", out.position().String(), "cause", err)
		}
	})
}

var errOver = errors.New("the replica has left, or the proxy is ending")

// stream reads on the replica's own connection to the primary as far as the end
// of the binlog, and from there on from the shared feed, for as long as it keeps up.
func (s *session) stream(ctx context.Context, out *sender, waits bool) error {
	const shortest, longest = 10 * time.Millisecond, 2 * time.Second
	pause, checked := shortest, false
	for {
		began, from := time.Now(), out.position()
		err := s.catchUp(ctx, out, checked)
		moved := out.position() != from
		checked = checked || moved || err == nil
		switch {
		case ctx.Err() != nil, err == nil && !waits:
			return err
		case err == nil:
			if err := s.follow(ctx, out); err != nil {
				return err
			}
		case stop.Is(err), out.flush() != nil:
			return err
		case !moved: // a replica that is dropped comes back at once, and the primary would pay for each try
			sleep(ctx, min(max(time.Since(began), time.Second), 30*time.Second))
			return err
		}
		// The primary drops the dump of a replica that was slow, so that is tried again, but not in a spin.
		if time.Since(began) > longest {
			pause = shortest
		} else {
			sleep(ctx, pause)
			pause = min(2*pause, longest/2)
		}
	}
}

// catchUp gives nil at the primary's own end of the log. Unless checked, the replica may stand inside a transaction.
func (s *session) catchUp(ctx context.Context, out *sender, checked bool) (err error) {
	s.entry.setState(monitor.CatchingUp)
	var reader *stream.Reader
	if setup := s.proxy.setup; checked {
		reader, err = setup.Source.Follow(ctx, out.position(), 0, setup.Judge)
	} else {
		reader, err = setup.Source.CatchUp(ctx, out.position(), setup.Judge)
	}
	if err != nil {
		return err
	}
	defer reader.Close()
	for err == nil && ctx.Err() == nil {
		var batch *stream.Batch
		batch, err = reader.Next(ctx)
		if errors.Is(err, io.EOF) {
			return out.reachedEnd()
		} else if err == nil {
			err = out.send(batch, batch.Units)
		}
	}
	return errors.Join(err, ctx.Err())
}

// follow gives nil when the replica has to read on its own again.
func (s *session) follow(ctx context.Context, out *sender) error {
	member := s.proxy.feed.Join(out.position())
	if member == nil {
		return nil
	}
	defer member.Leave()
	s.entry.setState(monitor.Live)
	for ctx.Err() == nil {
		batch, more, err := member.Next()
		if batch != nil {
			if err := out.sendShared(batch); err != nil {
				return err
			}
			continue
		}
		if failure := out.flush(); failure != nil || err != nil {
			return failure
		}
		s.entry.sending.Store(0)
		select {
		case <-more:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
