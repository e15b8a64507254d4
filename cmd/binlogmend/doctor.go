package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"binlogmend/config"
	"binlogmend/internal/command/doctor"
	"binlogmend/internal/command/login"
	"binlogmend/internal/mysql/wire"
)

func init() { register(newDoctorCommand) }

const doctorHelp = `Say why a replica is stalled, and what cures it: bug #56226, an orphan file from a
crash in CREATE TABLE, a stop by the proxy, a primary that is down, or none of these.
With --config it also names a rule or a decision that may have made the rows differ,
and with --repair too it settles twins into that config's data_dir.

It changes nothing without --repair, deletes no file and skips no event. Run it on the
replica's machine if you can: it reads the relay logs and the data directory.

` + passwordHelp + `

Exit codes: 0 running or cured, 1 cause found and cure printed, 2 could not examine,
3 repair refused, 4 another cause, 5 repair begun but not cured.`

// doctorFlags are the options, and what must be resolved to fill in the rest of them.
type doctorFlags struct {
	doctor.Options
	login replicaFlags
}

func newDoctorCommand() *cobra.Command {
	var f doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor --replica USER@HOST:PORT",
		Short: "Say why a replica is stalled, and cure it",
		Long:  doctorHelp,
		Example: `  binlogmend doctor --replica root@/run/mysqld/mysqld.sock
  binlogmend doctor --replica root@db2:3306 --repair --proxy proxy1:3307
  binlogmend doctor --replica root@db2:3306 --repair --quarantine /var/tmp/orphans
  binlogmend doctor --replica root@db2:3306 --repair --config binlogmend.yaml`,
		RunE: func(cmd *cobra.Command, args []string) error {
			outcome, err := f.run(cmd, args)
			if outcome == doctor.Running {
				return err
			}
			return exitError{int(outcome), err}
		},
	}
	f.login.add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.DataDir, "datadir", "", "the `DIR` where the replica's data directory is mounted on this machine")
	flags.BoolVar(&f.Repair, "repair", false, "apply the cure, if it is safe")
	flags.StringVar(&f.Proxy, "proxy", "", "the proxy, as the `HOST:PORT` at which the replica reaches it")
	flags.StringVar(&f.Quarantine, "quarantine", "", "the `DIR` to move orphan files to")
	flags.StringSliceVar(&f.Undone, "undone", nil, "non-transactional `TABLES` (db.a,db.b) that you have put right")
	flags.DurationVar(&f.Wait, "wait", time.Minute, "how long a repaired replica may take to pass the statement")
	addConfigFlag(cmd, &f.ConfigPath, false)
	return cmd
}

func (f *doctorFlags) run(cmd *cobra.Command, args []string) (doctor.Outcome, error) {
	if len(args) > 0 { // not shown, since it may be a password meant for -p
		return doctor.Failed, errors.New("doctor takes only flags; see 'binlogmend doctor --help'")
	}
	if err := f.resolve(); err != nil {
		return doctor.Failed, err
	}
	outcome := doctor.Failed
	err := f.login.use(cmd, func(replica wire.Target) (err error) {
		f.Replica = replica
		outcome, err = doctor.Run(cmd.Context(), f.Options, cmd.OutOrStdout())
		return err
	})
	return outcome, escaped(err)
}

func (f *doctorFlags) resolve() (err error) {
	if f.Proxy != "" {
		if err := login.CheckAddress(f.Proxy); err != nil {
			return fmt.Errorf("--proxy: %w", err)
		}
	}
	if f.DataDir != "" {
		if _, err := os.ReadDir(f.DataDir); err != nil {
			return fmt.Errorf("--datadir: %w", err)
		}
	}
	if f.ConfigPath != "" {
		f.Config, err = config.Load(f.ConfigPath)
		if err != nil {
			return err
		}
	}
	f.ProxyPassword = os.Getenv("BINLOGMEND_PROXY_PWD")
	return nil
}
