package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"binlogmend/config"
	"binlogmend/internal/logging"
	"binlogmend/proxy"
)

func init() { register(newServeCommand) }

func newServeCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "serve --config FILE",
		Short: "Run the proxy between a primary and its replicas",
		Long: "Run the proxy between a primary and its replicas.\n\n" +
			"SIGHUP reloads accounts, rules and certificates. SIGTERM leaves each replica between\ntransactions, and ends.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return serve(cmd, path) },
	}
	addConfigFlag(cmd, &path, true)
	return cmd
}

func serve(cmd *cobra.Command, path string) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	cfg, err := config.Load(path)
	if err != nil {
		return err
	}
	log := logging.New(cmd.ErrOrStderr(), cfg.Log)
	defer log.Close()
	p, err := proxy.New(cfg, log.Logger)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	replicas, err := listen(cmd.Context(), "listen", cfg.Listen)
	if err != nil {
		return err
	}
	http, err := listen(cmd.Context(), "http.listen", cfg.HTTPListen)
	if err != nil {
		return err
	}
	log.Info("listening", "address", replicas.Addr().String(), "primary", cfg.Primary.Address, "version", versionName())

	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	helpers.Go(func() { reloadOn(ctx, hangups, path, p, log) })
	helpers.Go(func() { boundGarbage(ctx, cfg.Limits.Memory+ownMemory) })
	defer log.Info("ended")
	return p.Serve(ctx, replicas, http)
}

// listen gives nil for an empty address.
func listen(ctx context.Context, key, address string) (net.Listener, error) {
	if address == "" {
		return nil, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: set %s to a free port on an address of this machine", err, key)
	}
	return listener, nil
}

func reloadOn(ctx context.Context, hangups <-chan os.Signal, path string, p *proxy.Proxy, log *logging.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
		}
		cfg, err := config.Load(path)
		if err == nil {
			err = p.Reload(cfg)
		}
		if err != nil {
			log.Error("the config was not reloaded; the old one stays in force", "cause", err)
			continue
		}
		log.Reconfigure(cfg.Log)
		log.Info("reloaded the config", "accounts", len(cfg.Accounts), "rules", len(cfg.Rules))
	}
}
