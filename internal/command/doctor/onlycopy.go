package doctor

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"binlogmend/internal/command/fix"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/setup"
	"binlogmend/internal/stop"
	"binlogmend/internal/stream"
	"binlogmend/internal/stream/detour"
	"binlogmend/internal/stream/logfile"
	"binlogmend/internal/terminal"
)

// backlog is what the relay logs hold past the executed position.
type backlog struct {
	files   []logfile.File
	summary *logfile.Summary // nil if the files are out of reach
	tails   []*transaction   // the last of each of the primary's files, for a crash takes a file's end
	err     error
}

func (ex *examination) readBacklog(ctx context.Context) *backlog {
	b := &backlog{}
	b.files, b.err = ex.relayLogs()
	if b.err != nil {
		return b
	}
	b.summary, b.err = logfile.Read(ctx, b.files, logfile.Options{
		Judge: setup.Offline(), From: number(ex.status.get("Relay_Log_Pos")), PrimaryFile: ex.status.executed.File,
		Batch: func(batch *logfile.Batch) error { b.noteTail(batch.Batch); return nil },
	})
	return b
}

func (b *backlog) noteTail(batch *stream.Batch) {
	for i := range slices.Backward(batch.Units) {
		u := &batch.Units[i]
		tx := &transaction{start: binlog.Position{File: batch.File, Offset: u.Start}, end: u.End, writes: map[write]uint64{}}
		if u.Unfinished || tx.read(batch.Original(u).Reader(), batch.Format.Checksum) != nil || len(tx.writes)+len(tx.queries) == 0 {
			continue
		}
		b.tails = append(slices.DeleteFunc(b.tails, func(old *transaction) bool { return old.start.File == batch.File }), tx)
		return
	}
}

// checkBacklog makes sure that the primary can send again all that CHANGE MASTER would delete.
func (ex *examination) checkBacklog(ctx context.Context, proxy wire.Target) (*obstacle, string) {
	b := ex.readBacklog(ctx)
	refuse := func(at binlog.Position, err error) (*obstacle, string) {
		if !lacksEvents(err) {
			return &obstacle{text: fmt.Sprintf("The replica has read up to %s, and the proxy cannot show that the primary still has that: %v.", at, err)}, ""
		}
		return &obstacle{
			text:   fmt.Sprintf("The replica has read up to %s, which the primary's binlog no longer has: %v.", at, err),
			advise: func() { ex.adviseFix(ctx, proxy, b, true) },
		}, ""
	}
	for _, tx := range b.tails {
		if err := probeTail(ctx, proxy, tx); err != nil {
			return refuse(binlog.Position{File: tx.start.File, Offset: tx.end}, err)
		}
	}
	read := ex.status.trueRead()
	if err := probePosition(ctx, proxy, read); err != nil {
		return refuse(read, err)
	}
	return nil, fmt.Sprintf("The primary still has what the replica has read, up to %s.", read)
}

// trueRead is the read position in the primary's own coordinates, or the last one known.
func (s status) trueRead() binlog.Position {
	if name, inDetour := detour.Parse(s.read.File); inDetour {
		return name.Start
	}
	return s.read
}

func (s status) refusedByPrimary() bool {
	m, stopped := s.io.stopped()
	return stopped && (m.reason == stop.Primary || m.reason == stop.OtherHistory)
}

// checkRefusal keeps what may be the only sign that the primary has lost events.
func (ex *examination) checkRefusal() *obstacle {
	if !ex.status.refusedByPrimary() {
		return nil
	}
	return &obstacle{text: fmt.Sprintf("The primary has refused to go on from %s (error 1236, above), and CHANGE MASTER would clear that error. "+
		"If its cause has been mended, run START SLAVE IO_THREAD.", ex.status.read)}
}

// recheckBacklog covers what the IO thread has met between the checks and STOP SLAVE.
func (ex *examination) recheckBacklog(ctx context.Context) error {
	now, err := ex.replica.status(ctx)
	if err == nil && now.refusedByPrimary() {
		err = errors.New(now.io.message)
	} else if err == nil && now.read != ex.status.read {
		proxy, _ := ex.replicaLogin(ctx, ex.Proxy)
		err = probePosition(ctx, proxy, now.trueRead())
	}
	if err != nil {
		return fmt.Errorf("the primary may lack what the replica has read meanwhile (%w); it is stopped now, so run doctor again", err)
	}
	return nil
}

// adviseFix is for events that only the relay logs have. With sameLog, the primary is known to have the first of them.
func (ex *examination) adviseFix(ctx context.Context, proxy wire.Target, b *backlog, sameLog bool) {
	ex.say("The relay logs may be the only copy of these events. Do not run CHANGE MASTER or RESET SLAVE yet: both delete them.")
	switch {
	case b.summary == nil:
		ex.say("Run doctor on the replica's machine, or with --datadir, for the commands that apply them (%v).", b.err)
		return
	case ex.status.io.running || ex.status.io.connecting:
		ex.say("The IO thread may still add to them. Run STOP SLAVE, and then doctor again for the commands that apply them.")
		return
	case b.err != nil:
		ex.say("They cannot be read to their end (%v), so keep a copy, and clone this replica anew.", b.err)
		return
	}
	for _, note := range b.summary.Notes {
		if note.Hole {
			ex.say("Transactions may be missing from them: %s. Keep a copy, and clone this replica anew; "+
				"'binlogmend fix' prints how to replay them as far as that place.", note)
			return
		} else if note.Kind == logfile.Gap {
			ex.say("Warning: %s.", note)
		}
	}
	ex.adviseReplay(b.files)
	ex.adviseGoingOn(ctx, proxy, b, sameLog)
}

func (ex *examination) adviseReplay(files []logfile.File) {
	const unfiltered = "the replay obeys none: it applies every table's rows, under the primary's names. Leave out or take back what the replica should not have."
	if ex.status.filters() {
		ex.say("Warning: this replica has replication filters, and %s", unfiltered)
	} else if ex.status.hidesRewrites() {
		ex.say("This version does not show replicate-rewrite-db. If the replica has such a filter, %s", unfiltered)
	}
	ex.say("Once the checks of a restart and of non-transactional tables say ok, apply them by hand, ONLY ONCE. " +
		"The replay does not move the replica's position, so doctor cannot tell that it was done, and will print this again. " +
		"Take the mysqlbinlog of the replica's own version if you can:")
	command := "binlogmend fix --out mended"
	if ex.ConfigPath != "" {
		command += " --config " + terminal.ShellWord(ex.ConfigPath)
	}
	command += " --from " + terminal.ShellWord(files[0].Name+":"+ex.status.get("Relay_Log_Pos")) + " --primary-file " + terminal.ShellWord(ex.status.executed.File)
	for _, f := range files {
		command += " " + terminal.ShellWord(f.Path)
	}
	replay := "mysqlbinlog "
	if fix.BeforeGTIDs(ex.replica.variables["version"]) {
		replay += fix.SkipGTIDs + " "
	}
	ex.commands(command, replay+terminal.ShellWord("mended/"+strings.TrimSuffix(files[0].Name, filepath.Ext(files[0].Name)))+".[0-9]* | "+ex.client()+" "+fix.LargePackets)
}

// adviseGoingOn prints a CHANGE MASTER only to a position that the proxy has just served.
func (ex *examination) adviseGoingOn(ctx context.Context, proxy wire.Target, b *backlog, sameLog bool) {
	end := b.summary.Next
	from, err := end, probePosition(ctx, proxy, end)
	refusal, _ := stopIn(err)
	if n := len(b.tails); err == nil && n > 0 && b.tails[n-1].start.File == end.File {
		err = probeTail(ctx, proxy, b.tails[n-1])
	}
	// A server never adds to a file after a crash, so one that it refuses further on has lost its end.
	// Of a later file than the one compared, it may have lost all, and used the name again.
	next, numbered := binlog.StepFile(end.File, 1)
	if refusal.reason == stop.Primary && numbered && sameLog && end.File == ex.status.executed.File {
		from = binlog.Position{File: next, Offset: binlog.FirstOffset}
		err = probePosition(ctx, proxy, from)
	}
	switch {
	case err != nil:
		ex.say("They end at %s, and the proxy cannot go on from there: %v. So the replay does not get this replica following again. "+
			"Keep the relay logs, and run no CHANGE MASTER. Apply the primary's later binlogs from a backup with 'binlogmend fix', or clone the replica anew.", end, err)
		return
	case from != end:
		ex.say("They end at %s, past the end of the primary's file, as after a crash of its machine. Other replicas may lack the lost transactions, "+
			"and so may the primary's own tables: keep the mended files, and compare the tables afterwards. After the replay, go on with the next file:", end)
	default:
		ex.say("They end at %s, which the proxy serves. After the replay, go on from there:", end)
	}
	options := ""
	if proxy.TLS != nil {
		options = ", MASTER_SSL=1" // which the proxy may require of a replica that has none yet
	}
	ex.printRepair(ctx, from, options)
}
