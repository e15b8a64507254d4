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
	var address string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Show a real damaged binlog before and after the proxy; needs no server",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			log := logging.New(cmd.ErrOrStderr(), config.Log{Level: slog.LevelError})
			defer log.Close()
			return demo.Run(cmd.Context(), cmd.OutOrStdout(), address, log.Logger)
		},
	}
	cmd.Flags().StringVar(&address, "listen", "", "stay up on `HOST:PORT`, and print how to attach a real replica")
	return cmd
}
