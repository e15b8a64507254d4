package proxy

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/stop"
	"binlogmend/internal/stream"
	"binlogmend/internal/stream/feed"
)

// dump sends the binlog until the replica leaves, the stream stops or ctx ends.
func (s *session) dump(ctx context.Context, request wire.DumpRequest) {
	s.log = s.log.With("server_id", request.ServerID)
	out, err := newSender(s, request)
	s.proxy.roster.identify(s.entry, request.ServerID, s.server, s.isReplica(request))
	if err != nil {
		s.endDump(out, request, err)
		return
	}
	s.log.Info("a replica starts its dump", "user", s.peer.User(), "from", request.From.String())

	ctx, cancel := context.WithCancel(s.entry.waits.Watch(ctx))
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer func() { cancel(); _ = s.socket.Close() }()
	helpers.Go(func() { out.keepTime(ctx) })
	helpers.Go(func() {
		_, _ = io.Copy(io.Discard, s.peer.Conn) // a replica says nothing more, so this ends when it hangs up
		cancel()
	})
	defer context.AfterFunc(ctx, out.link.hurry)()

	err = s.streamAdmitted(ctx, out, request)
	if ctx.Err() != nil && !stop.Is(err) {
		err = errOver
	}
	s.endDump(out, request, err)
}

// isReplica tells those who mean to keep up from doctor's probes, mysqlbinlog and other one-off readers.
func (s *session) isReplica(request wire.DumpRequest) bool {
	return request.Waits() && !s.isMysqlbinlog() || s.server && request.ServerID != 0
}

var errOver = errors.New("the replica has left, or the proxy is ending")

// endDump sends the last packet, if any, and tells the log and the roster.
func (s *session) endDump(out *sender, request wire.DumpRequest, err error) {
	cause, stopped := stop.As(err)
	out.finish(func(w *wire.EventWriter) {
		switch {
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
	if request.Waits() && !stopped {
		s.proxy.roster.depart(s.entry)
	}
}

// stream sends the binlog, round after round. It gives nil only for a dump that ends with the binlog.
func (s *session) stream(ctx context.Context, out *sender, staysForMore bool) error {
	var rounds pacer
	for ctx.Err() == nil {
		rounds.wait(ctx)
		from := out.position()
		err := s.sendRound(ctx, out, staysForMore)
		cause, stopped := stop.As(err)
		switch {
		case !staysForMore && (err == nil || stopped):
			return err
		case stopped:
			err = s.holdAt(ctx, out, cause)
			rounds = pacer{} // the witness sets the pace
		case err != nil:
			err = s.waitOutFailure(ctx, out, err, staysForMore, out.position() != from)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// sendRound reads on the replica's own as far as the end of the binlog, and from
// there on from the shared feed, for as long as the replica keeps up.
func (s *session) sendRound(ctx context.Context, out *sender, staysForMore bool) error {
	from := out.position()
	err := s.catchUp(ctx, out)
	if err == nil || out.position() != from {
		s.betweenTransactions = true
	}
	if err != nil || !staysForMore {
		return err
	}
	return s.follow(ctx, out)
}

// catchUp gives nil at the end of the binlog.
func (s *session) catchUp(ctx context.Context, out *sender) error {
	s.entry.setState(monitor.CatchingUp)
	own, err := s.openReader(ctx, out.position())
	if err != nil {
		return err
	}
	reader := s.proxy.inCompany(own)
	defer reader.Close()
	for ctx.Err() == nil {
		batch, err := reader.Next(ctx)
		if errors.Is(err, io.EOF) {
			s.entry.clearFailure()
			return atEnd(out, err)
		}
		if err != nil {
			return err
		}
		if err := out.send(batch, batch.Units); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// openReader looks back for the start of a transaction, unless the position is known to be one.
func (s *session) openReader(ctx context.Context, from binlog.Position) (*stream.Reader, error) {
	setup := s.proxy.setup
	if s.betweenTransactions {
		return setup.Source.Follow(ctx, from, 0, setup.Judge)
	}
	from, err := s.dumpStart(ctx, from)
	if err != nil {
		return nil, err
	}
	return setup.Source.CatchUp(ctx, from, setup.Judge)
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
		if failure := out.flush(); failure != nil {
			return failure
		}
		if errors.Is(err, feed.ErrLeftBehind) {
			return nil
		}
		s.entry.sending.Store(0)
		select {
		case <-more:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
