package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"binlogmend/config"
	command "binlogmend/internal/command/decisions"
	"binlogmend/internal/evidence/decisions"
	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

func init() { register(newDecisionsCommand) }

func newDecisionsCommand() *cobra.Command {
	cmd := newListDecisionsCommand()
	cmd.Use = "decisions"
	cmd.Short = "List, copy and drop the recorded decisions on twins"
	cmd.Long = "A decision gives the table of each row of one statement, and what proved it. They are kept under data_dir.\n" +
		"These commands need no server, and are safe while the proxy runs. With none of them, the decisions are listed."
	cmd.Example = "  binlogmend decisions --config binlogmend.yaml --table shop.audit\n" +
		"  binlogmend decisions export --config binlogmend.yaml | ssh proxy2 binlogmend decisions import --config binlogmend.yaml\n" +
		"  binlogmend decisions drop --config binlogmend.yaml --until mysql-bin.000041"
	cmd.AddCommand(newListDecisionsCommand(), newExportDecisionsCommand(), newImportDecisionsCommand(), newDropDecisionsCommand())
	return cmd
}

func newListDecisionsCommand() *cobra.Command {
	var flags decisionFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List decisions in the order of the binlog, with what proved each",
		Args:  cobra.NoArgs,
		RunE: flags.run(func(cmd *cobra.Command, _ []string, store *decisions.Store, filter decisions.Filter) error {
			if asJSON {
				return command.ListJSON(cmd.Context(), cmd.OutOrStdout(), store, filter)
			}
			return command.List(cmd.Context(), cmd.OutOrStdout(), store, filter)
		}),
	}
	flags.add(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with the table of every row")
	return cmd
}

func newExportDecisionsCommand() *cobra.Command {
	var flags decisionFlags
	cmd := &cobra.Command{
		Use:   "export [FILE]",
		Short: "Write decisions to a file or to standard output, for another proxy or as a backup",
		Args:  cobra.MaximumNArgs(1),
		RunE: flags.run(func(cmd *cobra.Command, args []string, store *decisions.Store, filter decisions.Filter) (err error) {
			var n int
			if len(args) == 0 || args[0] == "-" {
				n, err = store.Export(cmd.Context(), cmd.OutOrStdout(), filter)
			} else {
				n, err = command.ExportFile(cmd.Context(), store, filter, args[0])
			}
			if err == nil {
				cmd.PrintErrf("Exported %s.\n", command.Count(int64(n)))
			}
			return err
		}),
	}
	flags.add(cmd)
	return cmd
}

func newImportDecisionsCommand() *cobra.Command {
	var flags decisionFlags
	cmd := &cobra.Command{
		Use:   "import [FILE]",
		Short: "Add the decisions of an export, from a file or from standard input: all or none",
		Args:  cobra.MaximumNArgs(1),
		RunE: flags.run(func(cmd *cobra.Command, args []string, store *decisions.Store, _ decisions.Filter) error {
			if len(args) == 0 || args[0] == "-" {
				return command.Import(cmd.Context(), cmd.OutOrStdout(), store, cmd.InOrStdin())
			}
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer func() { _ = file.Close() }() // it was only read
			return command.Import(cmd.Context(), cmd.OutOrStdout(), store, file)
		}),
	}
	addConfigFlag(cmd, &flags.config, true)
	return cmd
}

func newDropDecisionsCommand() *cobra.Command {
	var flags decisionFlags
	var all bool
	cmd := &cobra.Command{
		Use:   "drop",
		Short: "Remove the decisions that list shows with the same flags",
		Long:  "Remove the decisions that list shows with the same flags. A witness cannot be asked again about the past, so export first.",
		Args:  cobra.NoArgs,
		RunE: flags.run(func(cmd *cobra.Command, _ []string, store *decisions.Store, filter decisions.Filter) error {
			if all == (filter != decisions.Filter{}) {
				return exitError{2, errors.New("say which decisions to drop: either --all, or any of --at, --from, --until, --table and --kind")}
			}
			return command.Drop(cmd.Context(), cmd.OutOrStdout(), store, filter)
		}),
	}
	flags.add(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "drop every decision")
	return cmd
}

// decisionFlags name a store, and some of its decisions.
type decisionFlags struct{ config, at, from, until, table, kind string }

func (f *decisionFlags) add(cmd *cobra.Command) {
	addConfigFlag(cmd, &f.config, true)
	cmd.Flags().StringVar(&f.at, "at", "", "only that on the statement with an event at `FILE:OFFSET`")
	cmd.Flags().StringVar(&f.from, "from", "", "only those from `FILE:OFFSET` on, or from FILE on")
	cmd.Flags().StringVar(&f.until, "until", "", "only those before `FILE:OFFSET`, or up to the end of FILE")
	cmd.Flags().StringVar(&f.table, "table", "", "only those on statements that map `DATABASE.TABLE`")
	cmd.Flags().StringVar(&f.kind, "kind", "", "only those of one `KIND`: schema, witness or equivalent")
	cmd.MarkFlagsMutuallyExclusive("at", "from")
	cmd.MarkFlagsMutuallyExclusive("at", "until")
}

type decisionsWork func(*cobra.Command, []string, *decisions.Store, decisions.Filter) error

func (f *decisionFlags) run(work decisionsWork) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		filter, at, err := f.parse(cmd)
		if err != nil {
			return exitError{2, err}
		}
		cfg, err := config.LoadOffline(f.config)
		if err != nil {
			return err
		}
		if cfg.DataDir == "" {
			return decisions.ErrNoFolder
		}
		store := decisions.Open(cfg.DataDir)
		defer store.Close()
		if at.File != "" {
			filter, err = command.Around(cmd.Context(), store, filter, at)
		}
		if err != nil {
			return err
		}
		return work(cmd, args, store, filter)
	}
}

// parse refuses a flag that is given but empty, as from an unset shell variable: it would widen a drop.
func (f *decisionFlags) parse(cmd *cobra.Command) (filter decisions.Filter, at binlog.Position, err error) {
	given := cmd.Flags().Changed
	var failures [5]error
	if given("at") {
		at, failures[0] = binlog.ParsePosition(path.Base(f.at))
	}
	if given("from") {
		filter.From, failures[1] = positionOrFile(f.from, 0)
	}
	if given("until") {
		filter.Until, failures[2] = positionOrFile(f.until, math.MaxInt64)
	}
	if given("table") {
		var table config.Table
		table, failures[3] = config.ParseTable(f.table)
		filter.Table = binlog.TableName(table)
	}
	filter.Kind = reading.Kind(strings.ToLower(f.kind))
	if given("kind") && !slices.Contains(reading.Kinds, filter.Kind) {
		failures[4] = fmt.Errorf("%q is no kind of decision: write schema, witness or equivalent", f.kind)
	}
	return filter, at, errors.Join(failures[:]...)
}

func positionOrFile(text string, offset uint64) (binlog.Position, error) {
	name := path.Base(text)
	if _, numbered := binlog.StepFile(name, 0); numbered {
		return binlog.Position{File: name, Offset: offset}, nil
	}
	return binlog.ParsePosition(name)
}
