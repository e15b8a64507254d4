package main

import (
	"encoding/json"
	"errors"
	"runtime/debug"

	"github.com/spf13/cobra"

	"binlogmend/config"
	"binlogmend/internal/command/settle"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/setup"
	"binlogmend/internal/terminal/progress"
)

func init() { register(newSettleCommand) }

const settleHelp = `Tell twins apart by the rows that a stopped replica and the primary hold.

It reads the binlog from the replica's position to the primary's end, and keeps the readings
that lead from the replica's rows to the primary's. The decisions go under data_dir, where a
running proxy finds them: then START SLAVE. It only reads both servers.

Without --replica, it asks the config's witness.
` + passwordHelp + `

Exit codes: 0 nothing is left, 1 some statements are left, 2 could not settle.`

type settleFlags struct {
	replicaFlags
	configPath   string
	dryRun, json bool
}

func newSettleCommand() *cobra.Command {
	var f settleFlags
	cmd := &cobra.Command{
		Use:     "settle --config FILE --replica USER@HOST:PORT",
		Short:   "Tell twins apart by the rows that a replica and the primary hold",
		Long:    settleHelp,
		Example: "  binlogmend settle --config binlogmend.yaml --replica root@db2:3306",
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := f.run(cmd, args)
			switch {
			case err != nil:
				return exitError{2, err}
			case f.json:
				encoder := json.NewEncoder(cmd.OutOrStdout())
				encoder.SetIndent("", "  ")
				err = encoder.Encode(report)
			default:
				report.WriteText(cmd.OutOrStdout())
			}
			if !report.Complete() {
				return exitError{1, err}
			}
			return err
		},
	}
	addConfigFlag(cmd, &f.configPath, true)
	f.add(cmd)
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "say what would be settled, and record nothing")
	cmd.Flags().BoolVar(&f.json, "json", false, "print the report as JSON")
	return cmd
}

func (f *settleFlags) run(cmd *cobra.Command, args []string) (report *settle.Report, err error) {
	if len(args) > 0 { // not shown, since it may be a password meant for -p
		return nil, errors.New("settle takes only flags; see 'binlogmend settle --help'")
	}
	cfg, err := config.Load(f.configPath)
	if err != nil {
		return nil, err
	}
	debug.SetGCPercent(25) // nearly all that it holds is held to the end
	work := func(replica wire.Target) (err error) {
		bar := progress.New(cmd.ErrOrStderr())
		defer bar.Clear()
		report, err = settle.Run(cmd.Context(), settle.Options{Config: cfg, Replica: replica, DryRun: f.dryRun, Progress: bar.Show})
		return err
	}
	if f.replica == "" && cfg.Witness != nil {
		err = work(setup.WitnessTarget(cfg.Witness))
	} else {
		err = f.use(cmd, work)
	}
	return report, err
}
