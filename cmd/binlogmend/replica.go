package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"binlogmend/internal/command/login"
	"binlogmend/internal/mysql/wire"
)

const passwordHelp = "The password comes from -p, --defaults-file, MYSQL_PWD or ~/.my.cnf, in that order."

// replicaFlags say how doctor and settle log in to a replica.
type replicaFlags struct {
	replica, optionFile string
	askPassword         bool
}

func (f *replicaFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.replica, "replica", "", "the replica, as `USER@HOST:PORT` or USER@/path/of/socket")
	cmd.Flags().BoolVarP(&f.askPassword, "ask-password", "p", false, "ask for the password")
	cmd.Flags().StringVar(&f.optionFile, "defaults-file", "", "a MySQL option `FILE` with the login, in place of ~/.my.cnf")
}

// use calls work with the login. If that is denied for want of a password, it asks for one and calls work again.
func (f *replicaFlags) use(cmd *cobra.Command, work func(replica wire.Target) error) error {
	replica, err := f.resolve(cmd)
	if err != nil {
		return err
	}
	err = work(replica)
	if wire.Code(err) != mysql.ER_ACCESS_DENIED_ERROR || replica.Password != "" || f.askPassword {
		return err
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return fmt.Errorf("%w; give the password in MYSQL_PWD or with --defaults-file", err)
	}
	replica.Password, err = askPassword(cmd, replica)
	if err != nil {
		return err
	}
	return work(replica)
}

func (f *replicaFlags) resolve(cmd *cobra.Command) (wire.Target, error) {
	path := f.optionFile
	if home, err := os.UserHomeDir(); path == "" && err == nil {
		path = filepath.Join(home, ".my.cnf")
	}
	text, err := os.ReadFile(path)
	if err != nil && f.optionFile != "" {
		return wire.Target{}, fmt.Errorf("--defaults-file: %w", err)
	}
	settings := login.ParseOptionFile(string(text))
	replica, err := login.ParseReplica(f.replica, settings)
	if err != nil {
		return replica, err
	}
	if f.askPassword {
		replica.Password, err = askPassword(cmd, replica)
		return replica, err
	}
	replica.Password = settings["password"]
	if password := os.Getenv("MYSQL_PWD"); password != "" && (f.optionFile == "" || replica.Password == "") {
		replica.Password = password
	}
	return replica, nil
}

func askPassword(cmd *cobra.Command, replica wire.Target) (string, error) {
	terminal := int(os.Stdin.Fd())
	state, err := term.GetState(terminal)
	if err != nil {
		return "", errors.New("-p needs a terminal: give the password in MYSQL_PWD or with --defaults-file")
	}
	// The read cannot be interrupted, and would leave the terminal without its echo.
	defer context.AfterFunc(cmd.Context(), func() {
		_ = term.Restore(terminal, state)
		os.Exit(2)
	})()
	fmt.Fprintf(cmd.ErrOrStderr(), "Password of %s at %s: ", replica.User, replica.Address)
	password, err := term.ReadPassword(terminal)
	fmt.Fprintln(cmd.ErrOrStderr())
	return string(password), err
}
