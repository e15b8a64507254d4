package proxy

import (
	"context"
	"time"
)

// A witness whose SQL thread is stopped still testifies. But each round reads more of
// the log, and whatever cannot be followed in there, such as a TRUNCATE, becomes a stop.

// notePaused keeps what has been seen of the witness's SQL thread, and logs a change.
func (p *Proxy) notePaused(paused bool) {
	desk := &p.witness
	desk.mu.Lock()
	changed := desk.paused != paused
	desk.paused = paused
	desk.mu.Unlock()
	switch {
	case changed && paused:
		p.log.Warn("the witness's SQL thread is stopped", "next", "run START SLAVE there")
	case changed:
		p.log.Info("the witness's SQL thread runs again")
	}
}

// watchPausedWitness notices a START SLAVE, after which there may be no twins to ask the witness about.
func (p *Proxy) watchPausedWitness(ctx context.Context) {
	const interval = 2 * time.Second
	for ; ctx.Err() == nil; sleep(ctx, interval) {
		if status := p.witnessStatus(); status != nil && status.Paused {
			p.lookAtWitness(ctx)
		}
	}
}

// lookAtWitness changes nothing if it gets no answer.
func (p *Proxy) lookAtWitness(ctx context.Context) {
	desk := &p.witness
	if !desk.take(ctx) {
		return
	}
	defer desk.leave()
	if p.openWitness(ctx) != nil {
		return
	}
	status, err := desk.witnesses.Replica.Status(ctx)
	if err != nil {
		desk.witnesses.Close()
		return
	}
	p.notePaused(!status.Applying)
}
