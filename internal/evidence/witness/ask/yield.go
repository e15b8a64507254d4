package ask

import (
	"context"
	"fmt"
	"sync"
	"time"

	"binlogmend/internal/evidence/witness/stored"
)

// each reads rows. A SELECT locks a table that has no snapshots, so on the primary it is ended if it may be holding up a writer.
func (s *Server) each(ctx context.Context, table *stored.Table, sql string, take func([][]byte) error) error {
	ctx, cancel := context.WithTimeout(ctx, passTime)
	defer cancel()
	if !s.spare || table.Transactional() || s.holding {
		return s.failed(s.session.Each(ctx, sql, take))
	}
	before, err := s.lockWaits(ctx)
	if err != nil { // the server may have dropped the idle connection
		before, err = s.lockWaits(ctx)
	}
	if err != nil {
		return s.failed(err)
	}
	var watcher sync.WaitGroup
	gaveWay := false
	watcher.Go(func() {
		gaveWay = s.awaitWaiter(ctx, before)
		cancel()
	})
	err = s.session.Each(ctx, sql, take)
	cancel()
	watcher.Wait()
	if err != nil && gaveWay {
		return fmt.Errorf("%w: reading %s would hold its writers for more than a second; give it an index, or pause them", ErrBusy, table.Name)
	}
	return s.failed(err)
}

// awaitWaiter returns true before anyone has waited for a table lock for holdTime, or false when ctx ends.
func (s *Server) awaitWaiter(ctx context.Context, before string) bool {
	const answerTime = 200 * time.Millisecond
	for Pause(ctx, holdTime-answerTime) {
		asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerTime)
		now, err := s.lockWaits(asking)
		cancel()
		if err != nil || now != before {
			return true
		}
	}
	return false
}

// lockWaits is how many statements have begun to wait for a table lock. It has a connection of its own.
func (s *Server) lockWaits(ctx context.Context) (count string, err error) {
	if s.lookout == nil || s.lookout.Closed() {
		s.lookout, err = s.server.Session(ctx)
		if err != nil {
			return "", err
		}
	}
	status, err := s.lookout.Query(ctx, "SHOW GLOBAL STATUS LIKE 'Table_locks_waited'")
	return status.Value(0, "Value"), err
}
