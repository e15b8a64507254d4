package main

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"binlogmend/internal/command/fix"
	"binlogmend/internal/command/scan"
	"binlogmend/internal/stream/logfile"
	"binlogmend/internal/terminal"
	"binlogmend/internal/terminal/progress"
)

func init() { register(newFixCommand) }

func newFixCommand() *cobra.Command {
	var flags logFlags
	var dir string
	cmd := &cobra.Command{
		Use:   "fix --out DIR FILES...",
		Short: "Write repaired copies of binlogs or relay logs, for mysqlbinlog",
		Long: "Write repaired copies of binlogs or relay logs under the same names, and DIR/positions.tsv\n" +
			"from old positions to new. Either all appear or none does, and no file is overwritten.\n\n" +
			"FILES are plain or gzipped files, folders, or index files. --config gives rules, decisions and the schema.\n" +
			"The replay line that it prints covers one series, and ends at the first hole in it.\n\n" +
			"Exit code 0: written. 1: a stop. 2: could not read or write.",
		Example: "  binlogmend fix --out fixed backups/mysql-bin.[0-9]*\n" +
			"  binlogmend fix --out fixed --from mysql-bin.000042:1086 --config binlogmend.yaml backups",
		RunE: func(cmd *cobra.Command, paths []string) error {
			result, err := runFix(cmd, &flags, dir, paths)
			if err != nil {
				_ = flags.print(cmd.OutOrStdout(), fix.Failed(err)) // err is the one to report
				return err
			}
			if err := flags.print(cmd.OutOrStdout(), result); err != nil {
				return cannotRead(err)
			}
			if len(result.Warnings) > 0 {
				fmt.Fprintf(cmd.ErrOrStderr(), "binlogmend: WARNING: the files in %s are not one unbroken log, so do not replay them all\n", terminal.Escape(dir))
			}
			return nil
		},
	}
	cmd.Flags().StringVarP(&dir, "out", "o", "", "the `DIR` to write to; it is made if need be")
	flags.add(cmd)
	return cmd
}

func runFix(cmd *cobra.Command, flags *logFlags, dir string, paths []string) (*fix.Result, error) {
	if dir == "" || len(paths) == 0 {
		return nil, cannotRead(errors.New("name a folder with --out, and the files to repair; see 'binlogmend fix --help'"))
	}
	ctx := cmd.Context()
	// A closed terminal must leave no partial files either. Under nohup, the work goes on.
	if !signal.Ignored(syscall.SIGHUP) {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	files, options, done, err := flags.open(ctx, paths)
	if err != nil {
		return nil, cannotRead(err)
	}
	defer done()
	bar, total := progress.New(cmd.ErrOrStderr()), logfile.TotalSize(files)
	options.Progress = func(n int64) { bar.Show(n, total) }
	result, err := fix.Run(ctx, files, dir, options)
	bar.Clear()
	if err != nil {
		return nil, notWritten(err)
	}
	return result, nil
}

// notWritten adds the way on to an error of fix.Run.
func notWritten(err error) error {
	if stop, ok := errors.AsType[*fix.Stop](err); ok {
		return exitError{1, fmt.Errorf("%w\nNothing was written. The event is at %s.\n%s", err, terminal.Escape(stop.Place.String()), scan.PastAStop(stop.Refusal.At.String()))}
	}
	if corrupt, ok := errors.AsType[*logfile.Error](err); ok && corrupt.SoundBefore() {
		place := corrupt.Place
		return exitError{2, fmt.Errorf("%w\nNothing was written. For the transactions before that place, add --until %s", err, terminal.ShellWord(place.String()))}
	}
	return exitError{2, fmt.Errorf("%w; nothing was written", cannotRead(escaped(err)))}
}
