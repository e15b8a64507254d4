package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"binlogmend/internal/command/check"
)

func init() { register(newCheckCommand) }

func newCheckCommand() *cobra.Command {
	var path string
	var configOnly bool
	cmd := &cobra.Command{
		Use:   "check --config FILE",
		Short: "Test a config against this machine and the primary",
		Long: `Test the config, the ports, the folders and the certificates; then the login
to the primary, its version, its binlog, the server ids and the grants; then the witness.

Each failure names its fix. Nothing is changed on the primary. Run it as the user
that will run "serve". The exit code is 1 if a test failed; warnings and notes leave it 0.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			out := cmd.OutOrStdout()
			if failures := check.Run(cmd.Context(), path, configOnly, func(r check.Result) { fmt.Fprintln(out, r) }); failures > 0 {
				fmt.Fprintf(out, "\nNot ready to serve: %d failed.\n", failures)
				return exitError{1, nil}
			}
			if !configOnly {
				fmt.Fprintln(out, "\nReady to serve.")
			}
			return nil
		},
	}
	addConfigFlag(cmd, &path, true)
	cmd.Flags().BoolVar(&configOnly, "config-only", false, "test only the file, its secrets and its certificates, as before a reload")
	return cmd
}
