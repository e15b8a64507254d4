package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"binlogmend/config"
	"binlogmend/internal/command/scan"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/setup"
	"binlogmend/internal/stream/logfile"
	"binlogmend/internal/terminal/progress"
)

func init() { register(newScanCommand) }

func newScanCommand() *cobra.Command {
	var flags logFlags
	cmd := &cobra.Command{
		Use:   "scan [FILES...]",
		Short: "Report the damage in binlogs, relay logs or a live primary",
		Long: "Report the tables with bad ids, what caused them, what would be repaired and what would stop.\n\n" +
			"FILES are binlogs or relay logs (plain or gzipped), folders, or index files. With none,\n" +
			"the primary of --config is read. With both, the config gives rules, decisions and the schema.\n\n" +
			"Exit code 0: sound. 1: a bad id, even a harmless one. 2: could not read.",
		Example: "  binlogmend scan /var/lib/mysql/mysql-bin.index\n" +
			"  binlogmend scan --json backups/mysql-bin.*.gz\n" +
			"  binlogmend scan --config binlogmend.yaml --from mysql-bin.000042",
		RunE: func(cmd *cobra.Command, paths []string) error { return runScan(cmd, &flags, paths) },
	}
	flags.add(cmd)
	return cmd
}

func runScan(cmd *cobra.Command, flags *logFlags, paths []string) error {
	read := scanFiles
	if len(paths) == 0 {
		read = scanPrimary
	}
	bar := progress.New(cmd.ErrOrStderr())
	report, err := read(cmd.Context(), flags, paths, bar)
	bar.Clear()
	if err != nil {
		if err = cannotRead(err); flags.json {
			_ = flags.print(cmd.OutOrStdout(), scan.Failed(err)) // err is the one to report
		}
		return err
	}
	// Of a single file that is no binlog, there is nothing to report but that.
	if flags.json || report.Bytes > 0 || len(report.Errors) == 0 {
		if err := flags.print(cmd.OutOrStdout(), report); err != nil {
			return cannotRead(err)
		}
	}
	for _, err := range report.Errors {
		fmt.Fprintln(cmd.ErrOrStderr(), "binlogmend:", err)
	}
	switch report.Verdict {
	case scan.Sound, scan.Empty:
		return nil
	case scan.Unreadable:
		return exitError{code: 2}
	}
	return exitError{code: 1}
}

func scanFiles(ctx context.Context, flags *logFlags, paths []string, bar *progress.Bar) (*scan.Report, error) {
	files, options, done, err := flags.open(ctx, paths)
	if err != nil {
		return nil, err
	}
	defer done()
	total := logfile.TotalSize(files)
	options.Progress = func(n int64) { bar.Show(n, total) }
	report, err := scan.Files(ctx, files, options)
	if err == nil {
		report.NamePrimary(flags.primaryAddress)
	}
	return report, escaped(err)
}

func scanPrimary(ctx context.Context, flags *logFlags, _ []string, bar *progress.Bar) (*scan.Report, error) {
	switch {
	case flags.config == "":
		return nil, errors.New("name the files to scan, or a primary with --config; see 'binlogmend scan --help'")
	case flags.until.File != "", flags.primaryFile != "":
		return nil, errors.New("--until and --primary-file are for files: a live primary is read to its end")
	}
	cfg, err := config.Load(flags.config)
	if err != nil {
		return nil, err
	}
	s := setup.Open(cfg)
	defer s.Close()
	report, err := scan.Primary(ctx, s.Primary, s.Judge, binlog.Position(flags.from), bar.Show)
	if err != nil {
		return nil, fmt.Errorf("cannot read the primary %s: %w", cfg.Primary.Address, err)
	}
	report.NamePrimary(cfg.Primary.Address)
	return report, nil
}
