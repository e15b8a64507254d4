package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"binlogmend/config"
	"binlogmend/internal/command/demo"
	"binlogmend/internal/logging"
)

func init() { register(newDemoCommand) }

func newDemoCommand() *cobra.Command {
	const freePort = "127.0.0.1:0"
	var options demo.Options
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Show a real damaged binlog before and after the proxy; needs no server",
		Args: func(cmd *cobra.Command, args []string) error {
			// A flag whose value may be left out takes one only after an equals sign.
			if len(args) == 1 && options.Web == freePort {
				options.Web = args[0]
				return nil
			}
			return cobra.NoArgs(cmd, args)
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			log := logging.New(cmd.ErrOrStderr(), config.Log{Level: slog.LevelError})
			defer log.Close()
			return demo.Run(cmd.Context(), cmd.OutOrStdout(), options, log.Logger)
		},
	}
	cmd.Flags().StringVar(&options.Listen, "listen", "", "stay up on `HOST:PORT`, and print how to attach a real replica")
	cmd.Flags().StringVar(&options.Web, "web", "", "stay up, and show the status page live, on a free port or on `HOST:PORT`")
	cmd.Flags().Lookup("web").NoOptDefVal = freePort
	return cmd
}
