package archive

import (
	"context"
	"errors"
	"sync"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
	"binlogmend/internal/stop"
)

const watchTime = 2 * time.Second

// errRecheck ends a dump whose primary may no longer be what it was.
var errRecheck = errors.New("the primary may have restarted or reset its binlog")

// tap holds the waiting dump, and puts what comes into the tail.
type tap struct {
	archive   *Archive
	history   *history
	stoppedAt binlog.Position // where the last dump met a stop
}

// run reports whether it ended because the primary has another history.
func (t *tap) run(ctx context.Context) (other bool) {
	const shortest, longest = 50 * time.Millisecond, 2 * time.Second
	for delay := shortest; ; delay = min(2*delay, longest) {
		began := time.Now()
		err := t.connect(ctx)
		if ctx.Err() != nil || errors.Is(err, errOtherHistory) {
			return ctx.Err() == nil
		}
		if time.Since(began) > longest || errors.Is(err, errRecheck) {
			delay = shortest
		}
		pause(ctx, shortest)
		select {
		case <-time.After(delay - shortest):
		case <-t.archive.link.recheck:
		case <-ctx.Done():
		}
	}
}

// connect compares the primary with the archive, and follows it for as long as it can.
func (t *tap) connect(ctx context.Context) error {
	a, tail := t.archive, t.history.tail
	facts, err := t.findPlace(ctx)
	if errors.Is(err, errOtherHistory) {
		return err
	}
	a.link.finishAttempt(facts, err)
	if err != nil {
		tail.setDown(err, false)
		return err
	}
	a.folder.noteFacts(a.options.Address, facts)
	err = t.follow(ctx, facts)
	if ctx.Err() != nil {
		return err
	}
	if errors.Is(err, errRecheck) {
		a.link.lose()
		return err
	}
	a.log.Warn("the archive's dump has ended", "cause", err, "server_id", a.options.ServerID,
		"hint", "if this repeats while the primary is up, another reader uses the same server_id")
	t.noteFailure(err, facts.Position)
	return err
}

// findPlace makes sure that the primary holds our history, and that the tail's head lies within its binlog.
func (t *tap) findPlace(ctx context.Context) (*primary.Facts, error) {
	a, h := t.archive, t.history
	found, err := a.compare(ctx, lengthen(h.trail, a.folder.snapshot()))
	switch {
	case err != nil:
		return nil, err
	case found.other:
		return nil, errOtherHistory
	case found.purgedTo != "":
		a.folder.joinAfterStop(found.purgedTo)
		if head := h.tail.view().head; head.File != found.purgedTo {
			a.log.Warn("the primary has purged the file at which the archive ends", "archive", head.String(), "primary", found.purgedTo)
		}
		h.jump(startOf(found.purgedTo))
	case len(h.trail) == 0 && found.facts.Position.File != "":
		h.jump(startOf(found.facts.Position.File))
	case len(h.trail) == 0: // it may not tell its position
		first, _, err := a.primarysFirst(ctx)
		if err != nil {
			return nil, err
		}
		h.jump(startOf(first))
	}
	return found.facts, nil
}

// noteFailure goes round an event that has twice been a stop. Readers meet that on dumps of their own.
func (t *tap) noteFailure(err error, end binlog.Position) {
	head := t.history.tail.view().head
	stuck := stop.Is(err) && head == t.stoppedAt
	t.stoppedAt = binlog.Position{}
	if stop.Is(err) {
		t.stoppedAt = head
	}
	if !stuck {
		t.archive.link.lose()
	}
	t.history.tail.setDown(err, stuck)
	if stuck && end.File != "" && (precedes(head, end) || !head.SameSeries(end)) {
		t.history.jump(end)
	}
}

func (t *tap) follow(ctx context.Context, compared *primary.Facts) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	dump, err := t.archive.primary.DumpVerbatim(ctx, t.history.tail.view().head, t.archive.options.ServerID)
	if err != nil {
		return err
	}
	defer dump.Close()
	watching.Go(func() { cancel(t.watch(ctx)) })
	err = t.read(ctx, dump, compared)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (t *tap) read(ctx context.Context, dump primary.Dump, compared *primary.Facts) error {
	h, chunks := t.history, gatherer{dump: dump}
	got, err := chunks.next(true)
	if err != nil {
		return err
	}
	// This dump has its own connection, which must not have reached a primary other than the one compared.
	facts, err := t.archive.primary.FreshFacts(ctx)
	if err != nil {
		return err
	}
	if !sameRun(compared, facts) {
		return errRecheck
	}
	h.tail.setDown(nil, false)
	for moved := false; ; {
		// A file that ends with no Rotate may have been deleted under the dump. A new dump tells.
		if moved && got.start != h.tail.view().head {
			return errRecheck
		}
		moved = moved || len(got.data) > 0
		h.add(got)
		h.tail.awaitRoom(ctx)
		got, err = chunks.next(true)
		if err != nil {
			return err
		}
	}
}

// watch notices RESET MASTER, after which a dump waits on the deleted file for ever.
func (t *tap) watch(ctx context.Context) error {
	a := t.archive
	for before := t.history.tail.view().head; ; {
		select {
		case <-a.link.recheck:
			return errRecheck
		case <-ctx.Done():
			return nil
		case <-time.After(watchTime):
		}
		facts, err := a.primary.FreshFacts(ctx)
		if err != nil {
			continue // a primary that takes no questions may still be sending
		}
		if a.link.vouch(facts) != nil || precedes(facts.Position, before) {
			return errRecheck
		}
		a.folder.noteFacts(a.options.Address, facts)
		before = t.history.tail.view().head
	}
}
