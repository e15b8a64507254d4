package proxy

import (
	"context"
	"time"

	"binlogmend/internal/stop"
	"binlogmend/internal/stream"
)

const (
	// A folder that is being mounted or made gets so long; then its absence is a stop.
	spillDirTime = 20 * time.Second
	// After so long a replica is dropped, so that a balancer can lead it to another proxy.
	retryTime = time.Minute
)

// holdAt sends all that comes before a stop, and gives nil if the witness then lifts it.
func (s *session) holdAt(ctx context.Context, out *sender, cause *stop.Error) error {
	if out.flush() != nil {
		return cause
	}
	return s.proxy.awaitWitness(ctx, cause)
}

// waitOutFailure deals with a passing failure of a stream. It gives nil if reading again may get further.
func (s *session) waitOutFailure(ctx context.Context, out *sender, err error, staysForMore, moved bool) error {
	if ctx.Err() != nil || out.flush() != nil {
		return err
	}
	if moved { // the primary drops the dump of a replica that was slow
		return nil
	}
	cause := stop.CauseOf(err, stop.ForPrimary)
	lasted := s.entry.fail(cause, err)
	if lasted >= spillDirTime && stream.NoSpillDir(err) {
		return stop.At(out.position(), stop.NoSpillDir, err.Error())
	}
	if _, away := s.proxy.facts(ctx); away != nil || !staysForMore || lasted >= retryTime {
		sleep(ctx, time.Second) // a replica that is dropped comes back at once, and the primary would pay for each try
		return err
	}
	sleep(ctx, min(lasted/4, 5*time.Second))
	return nil
}

// pacer keeps a loop from spinning: each round that ends soon after the last is followed by a longer pause.
type pacer struct {
	began time.Time
	pause time.Duration
}

func (p *pacer) wait(ctx context.Context) {
	const shortest, longest = 10 * time.Millisecond, time.Second
	if time.Since(p.began) > 2*longest {
		p.pause = 0
	}
	sleep(ctx, p.pause)
	p.began, p.pause = time.Now(), min(max(2*p.pause, shortest), longest)
}
