package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"binlogmend/config"
	"binlogmend/internal/command/doctor"
	"binlogmend/internal/mysql/wire"
)

func init() { register(newDoctorCommand) }

const doctorHelp = `Say why a replica is stalled, and what cures it: bug #56226, an orphan file from a
crash in CREATE TABLE, a stop by the proxy, or none of these.

It changes nothing without --repair, deletes no file and skips no event. Run it on the
replica's machine if you can: it reads the relay logs and the data directory.

The password comes from -p, --defaults-file, MYSQL_PWD or ~/.my.cnf, in that order.

Exit codes: 0 running or cured, 1 cause found and cure printed, 2 could not examine,
3 repair refused, 4 another cause, 5 repair begun but not cured.`

// doctorFlags are the options, and what must be resolved to fill in the rest of them.
type doctorFlags struct {
	doctor.Options
	replica, optionFile string
	askPassword         bool
}

func newDoctorCommand() *cobra.Command {
	var f doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor --replica USER@HOST:PORT",
		Short: "Say why a replica is stalled, and cure it",
		Long:  doctorHelp,
		Example: `  binlogmend doctor --replica root@/run/mysqld/mysqld.sock
  binlogmend doctor --replica root@db2:3306 --repair --proxy proxy1:3307
  binlogmend doctor --replica root@db2:3306 --repair --quarantine /var/tmp/orphans`,
		RunE: func(cmd *cobra.Command, args []string) error {
			outcome, err := f.run(cmd, args)
			if outcome == doctor.Running {
				return err
			}
			return exitError{int(outcome), err}
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.replica, "replica", "", "the replica, as `USER@HOST:PORT` or USER@/path/of/socket")
	flags.BoolVarP(&f.askPassword, "ask-password", "p", false, "ask for the password")
	flags.StringVar(&f.optionFile, "defaults-file", "", "a MySQL option `FILE` with the login, in place of ~/.my.cnf")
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
	if err := f.resolve(cmd); err != nil {
		return doctor.Failed, err
	}
	outcome, err := doctor.Run(cmd.Context(), f.Options, cmd.OutOrStdout())
	if wire.Code(err) != mysql.ER_ACCESS_DENIED_ERROR || f.Replica.Password != "" || f.askPassword {
		return outcome, err
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return outcome, fmt.Errorf("%w; give the password in MYSQL_PWD or with --defaults-file", err)
	}
	if err := f.prompt(cmd); err != nil {
		return doctor.Failed, err
	}
	return doctor.Run(cmd.Context(), f.Options, cmd.OutOrStdout())
}

func (f *doctorFlags) resolve(cmd *cobra.Command) (err error) {
	if f.Proxy != "" {
		if err := doctor.CheckAddress(f.Proxy); err != nil {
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
	return f.resolveLogin(cmd)
}

func (f *doctorFlags) resolveLogin(cmd *cobra.Command) error {
	path := f.optionFile
	if home, err := os.UserHomeDir(); path == "" && err == nil {
		path = filepath.Join(home, ".my.cnf")
	}
	text, err := os.ReadFile(path)
	if err != nil && f.optionFile != "" {
		return fmt.Errorf("--defaults-file: %w", err)
	}
	settings := doctor.ParseOptionFile(string(text))
	f.Replica, err = doctor.ParseReplica(f.replica, settings)
	if err != nil {
		return err
	}
	if f.askPassword {
		return f.prompt(cmd)
	}
	f.Replica.Password = settings["password"]
	if password := os.Getenv("MYSQL_PWD"); password != "" && (f.optionFile == "" || f.Replica.Password == "") {
		f.Replica.Password = password
	}
	return nil
}

func (f *doctorFlags) prompt(cmd *cobra.Command) error {
	terminal := int(os.Stdin.Fd())
	state, err := term.GetState(terminal)
	if err != nil {
		return errors.New("-p needs a terminal: give the password in MYSQL_PWD or with --defaults-file")
	}
	// The read cannot be interrupted, and would leave the terminal without its echo.
	defer context.AfterFunc(cmd.Context(), func() {
		_ = term.Restore(terminal, state)
		os.Exit(int(doctor.Failed))
	})()
	fmt.Fprintf(cmd.ErrOrStderr(), "Password of %s at %s: ", f.Replica.User, f.Replica.Address)
	password, err := term.ReadPassword(terminal)
	fmt.Fprintln(cmd.ErrOrStderr())
	f.Replica.Password = string(password)
	return err
}
