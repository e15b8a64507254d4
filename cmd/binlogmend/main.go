// Binlogmend is a MySQL replication proxy that mends the table ids of a primary with bug #56226.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

var commands []func() *cobra.Command

// register adds a command. Each command's file calls it from init.
func register(command func() *cobra.Command) { commands = append(commands, command) }

// exitError ends the process with its own code. With a nil err, the command has said all there is to say.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }
func (e exitError) Unwrap() error { return e.err }

// addConfigFlag gives a command its --config flag.
func addConfigFlag(cmd *cobra.Command, path *string, required bool) {
	cmd.Flags().StringVarP(path, "config", "c", "", "the YAML config `FILE`")
	if required {
		_ = cmd.MarkFlagRequired("config") // it was just added
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "binlogmend",
		Short: "Keep replicas right behind a MySQL primary that logs tables under id 0 (bug #56226)",

		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return exitError{2, fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())}
	})
	for _, command := range commands {
		root.AddCommand(command())
	}
	return root
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	err := newRootCommand().ExecuteContext(ctx)
	if err == nil {
		return
	}
	exit, ok := errors.AsType[exitError](err)
	if !ok {
		exit = exitError{1, err}
	}
	if exit.err != nil {
		fmt.Fprintln(os.Stderr, "binlogmend:", err)
	}
	os.Exit(exit.code)
}
