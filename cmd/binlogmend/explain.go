package main

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"binlogmend/config"
	"binlogmend/internal/command/explain"
	"binlogmend/internal/mysql/binlog"
)

func init() { register(newExplainCommand) }

func newExplainCommand() *cobra.Command {
	var path string
	var options explain.Options
	cmd := &cobra.Command{
		Use:   "explain --config FILE FILE:POS [BINLOG...]",
		Short: "Show why replicas stop at a position, and how to get them going",
		Long: "Show why replicas stop at a position: the statement's tables, its rows under each reading,\n" +
			"and any recorded decision. Twins are best left to 'binlogmend settle'. For what that cannot\n" +
			"do, it prints the rule for each reading and, where they are sound, SELECTs that tell which is right.\n\n" +
			"The position may be anywhere in the transaction. This prints row values. It only reads\n" +
			"from the primary, and needs no running proxy. Given binlogs or relay logs, it takes the\n" +
			"transaction from those, and the primary may be gone.",
		Example: "  binlogmend explain --config binlogmend.yaml mysql-bin.000042:1086",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return exitError{2, fmt.Errorf("give the position that the stop names, such as mysql-bin.000042:1086; see '%s --help'", cmd.CommandPath())}
			}
			at, err := binlog.ParsePosition(args[0])
			if err != nil {
				return exitError{2, err}
			}
			load := config.Load
			options.Files = args[1:]
			if len(options.Files) > 0 {
				load = config.LoadOffline
			}
			cfg, err := load(path)
			if err != nil {
				return err
			}
			cfg.Path, err = filepath.Abs(path) // for the commands that are printed, also with no primary
			if err != nil {
				return err
			}
			return explain.Run(cmd.Context(), cmd.OutOrStdout(), cfg, at, options)
		},
	}
	addConfigFlag(cmd, &path, true)
	cmd.Flags().BoolVar(&options.All, "all", false, "print every row of the statement, and long values in full")
	cmd.Flags().IntVar(&options.Pattern, "pattern", 0, "print only the rules that apply the pattern with this `NUMBER` to the one statement")
	return cmd
}
