package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"time"

	"binlogmend/config"
	"binlogmend/internal/evidence/decisions"
	"binlogmend/internal/evidence/witness"
	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/setup"
	"binlogmend/internal/stop"
	"binlogmend/internal/terminal/toolkit"
)

// roundTime is the least time from one round to the next, so that each settles many transactions.
const roundTime = 200 * time.Millisecond

// witnessDesk lets the replicas that are held at twins take turns in asking the witness. The zero value is ready.
type witnessDesk struct {
	once sync.Once
	turn chan struct{} // its holder may use the fields down to mu

	login     *config.Witness
	witnesses *witness.Witnesses
	release   func()
	lastRound time.Time
	givenUp   struct { // the last statement that it could not settle
		at  binlog.Position
		why error
	}

	mu               sync.Mutex
	held             map[*stop.Error]time.Time
	rounds, failures uint64
	lastError        string
	pausedAt         string // the address of a witness whose SQL thread was stopped when last seen
}

// awaitWitness holds a stream at a stop for twins. It gives nil when the
// transaction is to be judged again, or else the stop, with what the witness lacked.
func (p *Proxy) awaitWitness(ctx context.Context, cause *stop.Error) error {
	login := p.config.Load().Witness
	if login == nil || cause.Reason != stop.Twins {
		return cause
	}
	defer stop.Waiting(ctx, stop.ForWitness, fmt.Sprintf("the witness %s is settling the twins at %s", login.Address, cause.At))()
	defer p.witness.hold(cause)()
	waiting, cancel := context.WithTimeout(ctx, login.Wait)
	defer cancel()

	began := time.Now()
	why := errors.New("it has not got that far")
	for waiting.Err() == nil {
		final, err := p.consultWitness(waiting, cause)
		switch {
		case err == nil:
			return nil
		case final:
			return withReason(cause, "the witness cannot settle it: %v", err)
		case waiting.Err() == nil:
			why = err
			done := stop.Waiting(ctx, stop.ForWitness, why.Error())
			sleep(waiting, min(roundTime+time.Since(began)/4, 2*time.Second))
			done()
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	err := withReason(cause, "the witness did not settle it within witness.wait, %s: %v", login.Wait, why)
	p.witness.note(err)
	return err
}

func withReason(cause *stop.Error, format string, args ...any) *stop.Error {
	explained := *cause
	explained.Detail = fmt.Sprintf(format, args...)
	return &explained
}

// consultWitness gives nil if the statement is settled. Final says that trying again would not help.
func (p *Proxy) consultWitness(ctx context.Context, cause *stop.Error) (final bool, err error) {
	if p.isDecided(ctx, cause) {
		return false, nil
	}
	desk := &p.witness
	if !desk.take(ctx) {
		return false, ctx.Err()
	}
	defer desk.leave()
	if p.isDecided(ctx, cause) {
		return false, nil
	}
	findings, err := p.round(ctx, cause)
	if err == nil {
		final, err = p.outcome(ctx, findings, cause)
	}
	if errors.Is(err, errNotOurs) && desk.givenUp.at == cause.At { // that stop has sent the witness away too
		return true, desk.givenUp.why
	}
	if final {
		desk.givenUp.at, desk.givenUp.why = cause.At, err
	}
	if ctx.Err() == nil {
		desk.note(err)
	}
	if ctx.Err() == nil && err != nil && !final {
		p.log.Warn("the witness could not settle twins yet", "at", cause.At.String(), "cause", err)
	}
	return final, err
}

// isDecided reports whether another replica's round, or another process, has settled a stop's statement.
func (p *Proxy) isDecided(ctx context.Context, cause *stop.Error) bool {
	for _, err := range p.setup.Decisions.List(ctx, decisions.Filter{From: cause.Transaction, Until: cause.At}) {
		if err != nil {
			return false
		}
		open, err := witness.InDoubt(ctx, p.setup.WitnessLog(), cause) // that decision may be another statement's
		return err == nil && !open
	}
	return false
}

var errNotOurs = errors.New("is not reading from this proxy, and only the one that it reads from may decide")

// round settles and records from where the witness stands to the primary's end.
func (p *Proxy) round(ctx context.Context, cause *stop.Error) (*witness.Findings, error) {
	desk := &p.witness
	if login := p.config.Load().Witness; login != nil && login != desk.login {
		desk.hangUp()
		desk.login = login
		desk.witnesses, desk.release = p.setup.Witnesses(setup.WitnessTarget(login), nil)
	}
	if desk.witnesses == nil {
		return nil, errors.New("the config has no witness any more")
	}
	if err := desk.witnesses.Replica.Open(ctx); err != nil {
		return nil, err
	}
	if id := desk.witnesses.Replica.ID; !p.serves(id) {
		return nil, fmt.Errorf("the witness, with server_id %s, %w", id, errNotOurs)
	}
	sleep(ctx, roundTime-time.Since(desk.lastRound))
	desk.lastRound = time.Now()
	findings, err := desk.witnesses.Settle(ctx, cause)
	if err != nil {
		return nil, err
	}
	p.notePaused(desk.login, findings.Paused)
	if len(findings.Decisions) > 0 {
		err = p.setup.Decisions.Record(ctx, findings.Decisions)
	}
	if err == nil {
		desk.countRound()
		p.log.Debug("the witness has settled twins", "statements", len(findings.Decisions), "from", findings.From.String(), "to", findings.To.String())
	}
	return findings, err
}

// serves reports whether a replica has a dump open here.
func (p *Proxy) serves(serverID string) bool {
	return slices.ContainsFunc(p.roster.present(), func(e *rosterEntry) bool {
		replica := e.progress()
		return replica.isReplica && strconv.FormatUint(uint64(replica.ServerID), 10) == serverID
	})
}

// outcome is what a round means for one stop.
func (p *Proxy) outcome(ctx context.Context, f *witness.Findings, cause *stop.Error) (final bool, err error) {
	if f.From.Compare(cause.At) > 0 {
		if p.isDecided(ctx, cause) {
			return false, nil
		}
		return true, fmt.Errorf("it stands at %s, past the statement, and no longer holds the rows from before", f.From)
	}
	for _, v := range f.Left() {
		if !v.Causes(cause) {
			continue
		}
		if v.Obstacle.Cause == history.Busy {
			return false, v.Obstacle
		}
		if v.Obstacle.Cause == history.Drift && f.Unsure {
			p.reportDrift(ctx, slog.LevelWarn, "the witness may have drifted from the primary", f)
			return false, fmt.Errorf("%w, unless a transaction that wrote them is still open there", v.Obstacle)
		}
		p.reportDrift(ctx, slog.LevelError, "the witness has drifted from the primary", f)
		if f.Paused && slices.Contains(backlogCauses, v.Obstacle.Cause) {
			return true, fmt.Errorf("%w; its SQL thread is stopped at %s, and START SLAVE there may bring it past that", v.Obstacle, f.From)
		}
		return true, v.Obstacle
	}
	return false, nil
}

func (p *Proxy) reportDrift(ctx context.Context, level slog.Level, message string, f *witness.Findings) {
	primary, replica := toolkit.Server{Address: p.config.Load().Primary.Address}, toolkit.Server{Address: p.witness.login.Address}
	for _, drift := range f.Drift {
		check, cure := toolkit.Commands(primary, replica, drift.Tables)
		p.log.Log(ctx, level, message, "tables", fmt.Sprint(drift.Tables), "rows", drift.Rows, "check", check, "cure", cure, "note", toolkit.Caveat)
	}
}

// witnessStatus is nil if the config has no witness.
func (p *Proxy) witnessStatus() *monitor.Witness {
	login, desk := p.config.Load().Witness, &p.witness
	if login == nil {
		return nil
	}
	desk.mu.Lock()
	defer desk.mu.Unlock()
	status := &monitor.Witness{Address: login.Address, Rounds: desk.rounds, Failures: desk.failures, LastError: desk.lastError, Paused: desk.pausedAt == login.Address}
	for _, since := range desk.held {
		status.WaitingSeconds = max(status.WaitingSeconds, time.Since(since).Seconds())
	}
	return status
}

func (d *witnessDesk) take(ctx context.Context) bool {
	d.once.Do(func() { d.turn = make(chan struct{}, 1) })
	select {
	case d.turn <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (d *witnessDesk) leave() { <-d.turn }

// hangUp is for the holder of the turn, or for when all sessions have ended.
func (d *witnessDesk) hangUp() {
	if d.release != nil {
		d.release()
	}
	d.login, d.witnesses, d.release = nil, nil, nil
}

func (d *witnessDesk) hold(cause *stop.Error) (done func()) {
	own := *cause // replicas of the feed share one
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.held == nil {
		d.held = map[*stop.Error]time.Time{}
	}
	d.held[&own] = time.Now()
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.held, &own)
	}
}

func (d *witnessDesk) countRound() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.rounds++
}

// note keeps the end of an attempt.
func (d *witnessDesk) note(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lastError = ""
	if err != nil {
		d.failures, d.lastError = d.failures+1, err.Error()
	}
}
