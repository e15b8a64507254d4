package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"binlogmend/config"
	"binlogmend/internal/monitor"
)

func init() { register(newStatusCommand) }

func newStatusCommand() *cobra.Command {
	var proxy runningProxy
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a running proxy's replicas, repairs and tables with a bad id",
		Long: `Show a running proxy's primary, its replicas with their true positions, its
repairs and stops, and the tables seen with a bad id. The proxy needs http.listen.`,
		Example: "  binlogmend status --config binlogmend.yaml\n  binlogmend status --address proxy1:9307 --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			address, err := proxy.httpAddress()
			if err != nil {
				return err
			}
			status, err := monitor.Fetch(cmd.Context(), address)
			if err != nil {
				return err
			}
			if asJSON {
				return status.WriteJSON(cmd.OutOrStdout())
			}
			return status.WriteTable(cmd.OutOrStdout())
		},
	}
	proxy.addFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, as /status serves it")
	return cmd
}

// runningProxy is the flags that say which proxy to ask.
type runningProxy struct{ config, address string }

func (p *runningProxy) addFlags(cmd *cobra.Command) {
	addConfigFlag(cmd, &p.config, false)
	cmd.Flags().StringVar(&p.address, "address", "127.0.0.1:9307", "the proxy's http.listen, as `HOST:PORT`, in place of --config")
	cmd.MarkFlagsMutuallyExclusive("config", "address")
}

func (p *runningProxy) httpAddress() (string, error) {
	if p.config == "" {
		return p.address, nil
	}
	_, address, err := config.Listeners(p.config)
	if err == nil && address == "" {
		err = fmt.Errorf("%s does not set http.listen: add `http: {listen: 127.0.0.1:9307}`, and restart the proxy", p.config)
	}
	return address, err
}
