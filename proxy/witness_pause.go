package proxy

import (
	"context"
	"time"

	"binlogmend/config"
	"binlogmend/internal/evidence/witness/ask"
	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/setup"
)

// A witness whose SQL thread is stopped still testifies. But each round reads more of
// the log, and whatever cannot be followed in there, such as a TRUNCATE, becomes a stop.

// backlogCauses are those that may lie in what such a witness has yet to apply.
var backlogCauses = []history.Cause{history.DDL, history.Statement, history.Gap, history.ForeignKey, history.Bound}

const pauseCheckTime = 2 * time.Second

// notePaused keeps what has been seen of a witness's SQL thread.
func (p *Proxy) notePaused(login *config.Witness, paused bool) {
	desk := &p.witness
	desk.mu.Lock()
	defer desk.mu.Unlock()
	switch known := desk.pausedAt == login.Address; {
	case paused && !known:
		desk.pausedAt = login.Address
		p.log.Warn("the witness's SQL thread is stopped", "address", login.Address, "next", "see SHOW SLAVE STATUS there, and run START SLAVE")
	case !paused && known:
		desk.pausedAt = ""
	}
}

// pausedWitness is the config's, if its SQL thread was stopped when last seen. Otherwise it is nil.
func (p *Proxy) pausedWitness() *config.Witness {
	login, desk := p.config.Load().Witness, &p.witness
	desk.mu.Lock()
	defer desk.mu.Unlock()
	if login == nil || login.Address != desk.pausedAt {
		return nil
	}
	return login
}

// watchPausedWitness notices a START SLAVE, after which there may be no twins to ask the witness about.
func (p *Proxy) watchPausedWitness(ctx context.Context) {
	for ; ctx.Err() == nil; sleep(ctx, pauseCheckTime) {
		if login := p.pausedWitness(); login != nil {
			p.followPause(ctx, login)
		}
	}
}

// followPause has a connection of its own, so that a witness that hangs keeps no round from its successor.
func (p *Proxy) followPause(ctx context.Context, login *config.Witness) {
	witnesses, release := p.setup.Witnesses(setup.WitnessTarget(login), nil)
	defer release()
	for ; ctx.Err() == nil && p.pausedWitness() == login; sleep(ctx, pauseCheckTime) {
		paused, err := isPaused(ctx, witnesses.Replica)
		if err != nil && ctx.Err() == nil {
			p.log.Warn("the witness does not tell whether its SQL thread runs", "address", login.Address, "cause", err)
		}
		if !paused {
			p.notePaused(login, false)
		}
	}
}

func isPaused(ctx context.Context, replica *ask.Server) (bool, error) {
	if err := replica.Open(ctx); err != nil {
		return false, err
	}
	status, err := replica.Status(ctx)
	return err == nil && !status.Applying, err
}
