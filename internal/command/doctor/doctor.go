// Package doctor says why a replica is stalled, and cures it where that is certain to be safe.
//
// Without Options.Repair it only reads. It never deletes a file and never skips an event.
package doctor

import (
	"context"
	"errors"
	"io"
	"time"

	"binlogmend/config"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/terminal"
)

// Options say which replica to examine, and what may be done to it.
type Options struct {
	Replica wire.Target
	DataDir string // where its data directory is mounted here, if not where the server says

	Config     *config.Config // gives the primary, the rules and the decisions; may be nil
	ConfigPath string         // for the commands that are printed

	Proxy         string // host:port
	ProxyPassword string // of the replica's Master_User there, if it cannot be found out

	Repair     bool
	Quarantine string        // the folder for orphan files
	Undone     []string      // tables, as db.name, that the operator has put right
	Wait       time.Duration // for the replica to pass the statement
}

// Outcome is how a run ended. Its number is the exit code.
type Outcome int

// The outcomes.
const (
	Running   Outcome = iota // it was not stalled, or is cured
	Diagnosed                // the cause is known, and the cure was printed
	Failed                   // the replica could not be examined
	Refused                  // a repair would not be safe, so nothing was changed
	Unrelated                // the cause is none that is known here
	NotCured                 // a repair was begun, and the replica has not passed the statement
)

// examination is one run of doctor.
type examination struct {
	Options
	*report
	replica *replica
	status  status
	source  source
	settled bool // settle has been run
}

// Run examines a replica, and writes its findings to out as it goes.
func Run(ctx context.Context, options Options, out io.Writer) (Outcome, error) {
	r, err := connect(ctx, options.Replica)
	if err != nil {
		return Failed, err
	}
	defer r.Quit()
	ex := &examination{Options: options, report: &report{out: out}, replica: r}
	ex.status, err = r.status(ctx)
	if err != nil {
		return Failed, err
	}
	ex.source = ex.askSource(ctx)
	ex.introduce()
	outcome, err := ex.diagnose(ctx)
	if r.hasBug() && r.variables["log_bin"] == "ON" {
		ex.say("Warning: this server has bug #56226 itself and writes a binlog, where it makes the same damage anew. " +
			"Whatever replicates from it, now or after a promotion, needs a proxy of its own.")
	}
	return outcome, err
}

func (ex *examination) introduce() {
	s := ex.status
	ex.field("Replica", "%s, version %s, follows %s", ex.Replica.Address, ex.replica.variables["version"], s.master())
	ex.field("Executed", "%s", s.executed)
	ex.field("IO thread", "%s", s.io)
	ex.field("SQL thread", "%s", s.sql)
	if ex.source.primaryDown != "" {
		ex.field("Primary", "down: %s", ex.source.primaryDown)
	}
}

// diagnose puts a failed SQL thread first, since it stands at the earlier position.
func (ex *examination) diagnose(ctx context.Context) (Outcome, error) {
	s := ex.status
	message, byProxy := ex.proxyMessage(ctx)
	switch {
	case byProxy && !s.sql.failed():
		return ex.proxyStop(ctx, message)
	case s.sql.running && ex.source.primaryDown != "" && (s.io.running || s.io.connecting):
		return ex.primaryIsDown(), nil
	case s.sql.running && s.io.running:
		ex.say("The replica is not stalled: both threads are running.")
		ex.say("That does not show that its rows are right: a replica that gets damaged statements unmended can apply them wrongly with no error, above all on MySQL 5.1. " +
			"If it has ever followed the primary directly, run 'binlogmend scan' on the primary's binlogs, which names the tables to checksum.")
		return Running, nil
	case s.sql.running:
		return ex.unrelated("The SQL thread is running; the IO thread is not receiving events."), nil
	}
	return ex.diagnoseSQLThread(ctx)
}

func (ex *examination) diagnoseSQLThread(ctx context.Context) (Outcome, error) {
	s := ex.status
	tx, unread := ex.stoppedTransaction(ctx)
	if ex.replica.leavesGaps() && (s.sql.failed() || tx != nil && tx.damage != nil) {
		ex.say("Cause: not known. With parallel workers, transactions past the executed position may have been applied, " +
			"so doctor cannot tell where the replica stands. Going on from that position could apply them twice.")
		ex.say("The server's error log has the worker's own error. This shows whether bug #56226 has damaged the events there:")
		ex.commands("binlogmend scan " + terminal.ShellWord(ex.relayLogOnServer()))
		return Failed, nil
	}
	if table, ok := ex.failedCreate(tx); ok {
		return ex.orphan(ctx, table)
	}
	switch {
	case tx != nil && tx.damage != nil:
		return ex.bug(ctx, tx)
	case !s.sql.failed() && unread != nil && !errors.Is(unread, errNoTransaction):
		ex.say("Cause: not known yet. The SQL thread is stopped with no error, as after a restart, and only the events can tell whether it may go on.")
		return Failed, unread
	case !s.sql.failed():
		return ex.unrelated("The SQL thread is stopped with no error, and not before a damaged transaction. START SLAVE starts it."), nil
	case tx != nil:
		return ex.soundTransaction(ctx, tx), nil
	case s.sql.mayBeTheBug():
		ex.say("Cause: not known yet. Bug #56226 gives this error, but so do other faults, and only the events can tell.")
		return Failed, unread
	}
	return ex.unrelated("Bug #56226 does not give this error."), nil
}

func (ex *examination) soundTransaction(ctx context.Context, tx *transaction) Outcome {
	ex.unrelated("No tables share an id in the transaction at %s (read from %s).", tx.start, tx.source)
	if ex.status.sql.mayBeTheBug() && ex.replica.hasBug() {
		ex.say("This version can also apply a damaged statement wrongly with no error, and fail on those rows later. " +
			"To rule that out, run 'binlogmend scan' on the primary's earlier binlogs.")
	}
	ex.adviseOnDrift(ctx, tx)
	return Unrelated
}

func (ex *examination) unrelated(format string, args ...any) Outcome {
	ex.say("Cause: none of those that doctor knows (bug #56226, an orphan file, a stop by the proxy). "+format, args...)
	for _, t := range []thread{ex.status.sql, ex.status.io} {
		if t.failed() {
			ex.say("Go by the server's own error %d, above. Nothing was changed.", t.errno)
			break
		}
	}
	return Unrelated
}

// notRepaired ends an examination that changed nothing, though it knows the cause.
func (ex *examination) notRepaired() Outcome {
	ex.say("Nothing was changed.")
	if ex.Repair {
		return Refused
	}
	return Diagnosed
}
