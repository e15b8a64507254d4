package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"binlogmend/config"
	"binlogmend/internal/monitor"
)

func init() { register(newHealthCommand) }

func newHealthCommand() *cobra.Command {
	var proxy runningProxy
	var ready bool
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Exit with 0 if a proxy is running, and with 1 if not",
		Long: `Exit with 0 if a proxy is running, and with 1 if not. This is the container's health check.

It asks /healthz or, if the config has no http.listen, connects to the replicas' port.
A primary that is away leaves the proxy healthy, since a restart would not help.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := proxy.health(cmd.Context(), ready); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "ok")
			return nil
		},
	}
	proxy.addFlags(cmd)
	cmd.Flags().BoolVar(&ready, "ready", false, "also demand that the primary or the archive can serve (needs http.listen)")
	return cmd
}

func (p *runningProxy) health(ctx context.Context, ready bool) error {
	if p.config != "" && !ready {
		if listen, http, err := config.Listeners(p.config); err == nil && http == "" {
			return monitor.Listening(ctx, listen)
		}
	}
	address, err := p.httpAddress()
	switch {
	case err != nil:
		return err
	case ready:
		return monitor.Ready(ctx, address)
	default:
		return monitor.Healthy(ctx, address)
	}
}
