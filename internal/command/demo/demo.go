// Package demo serves a real capture from a file-backed primary through the real
// proxy, and shows each statement as both of them send it.
package demo

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"

	"golang.org/x/sync/errgroup"

	"binlogmend/config"
	"binlogmend/internal/command/demo/fileprimary"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/proxy"
)

// capture is the corpus case merged-event.
//
//go:embed mysql-bin.000001
var capture []byte

var origin = binlog.Position{File: "mysql-bin.000001", Offset: binlog.FirstOffset}

const (
	login = "demo" // the user and the password

	configText = `primary: {address: "%s", user: %s, password: ""}
accounts: [{user: %[3]s, password: %[3]s}]
schema_evidence: false
`
)

// Run shows the demo on w. With an address, the proxy listens there and stays up until ctx ends.
func Run(ctx context.Context, w io.Writer, address string, log *slog.Logger) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stays := address != ""
	if !stays {
		address = "127.0.0.1:0"
	}
	replicas, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("%w: give --listen a free HOST:PORT of this machine, such as 127.0.0.1:3307", err)
	}
	context.AfterFunc(ctx, func() { _ = replicas.Close() })
	var servers errgroup.Group
	primary, err := start(ctx, &servers, replicas, log)
	if err == nil {
		err = compare(ctx, w, primary, reachable(replicas.Addr()))
	}
	if err == nil && stays {
		invite(w, reachable(replicas.Addr()))
		<-ctx.Done()
	} else if err == nil {
		fmt.Fprintln(w, "\nTo attach a real replica: binlogmend demo --listen 127.0.0.1:3307")
	}
	cancel()
	return errors.Join(err, servers.Wait())
}

// start runs the primary and the proxy until ctx ends, and gives the primary's address.
func start(ctx context.Context, servers *errgroup.Group, replicas net.Listener, log *slog.Logger) (string, error) {
	primary, err := fileprimary.New(origin.File, capture)
	if err != nil {
		return "", err
	}
	// The capture ends with a Rotate, so replicas wait in a second file. It has only the Format_description.
	primary.Append("mysql-bin.000002", capture[:binlog.FirstOffset+binlog.Event(capture[binlog.FirstOffset:]).Size()])
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	servers.Go(func() error { primary.Serve(ctx, listener); return nil })
	cfg, err := config.Parse("demo", fmt.Appendf(nil, configText, listener.Addr(), fileprimary.User, login))
	if err != nil {
		return "", err
	}
	p, err := proxy.New(cfg, log)
	if err != nil {
		return "", err
	}
	servers.Go(func() error { return p.Serve(ctx, replicas, nil) })
	return listener.Addr().String(), nil
}

// reachable puts loopback in place of "every address".
func reachable(address net.Addr) *net.TCPAddr {
	tcp, _ := address.(*net.TCPAddr)
	if tcp.IP.IsUnspecified() {
		return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: tcp.Port}
	}
	return tcp
}

func compare(ctx context.Context, w io.Writer, primary string, proxy net.Addr) error {
	before, err := fetch(ctx, wire.Target{Address: primary, User: fileprimary.User})
	if err != nil {
		return fmt.Errorf("read from the primary: %w", err)
	}
	after, err := fetch(ctx, wire.Target{Address: proxy.String(), User: login, Password: login})
	if err != nil {
		return fmt.Errorf("read from the proxy: %w", err)
	}
	fmt.Fprintf(w, "A binlog that MySQL 5.1.45 wrote, read once from a built-in primary (%s)\n", primary)
	fmt.Fprintf(w, "and once through the proxy (%s). After their ALTERs, notes and sums both have id 0.\n", proxy)
	return show(w, before, after)
}

// fetch reads a server's whole binlog.
func fetch(ctx context.Context, from wire.Target) (events []binlog.Event, err error) {
	client, err := wire.Dial(ctx, from)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	defer context.AfterFunc(ctx, client.Close)()
	stream, err := client.Dump(wire.DumpRequest{From: origin})
	if err != nil {
		return nil, err
	}
	for reader := wire.NewEventReader(stream, int64(len(capture))); ; {
		e, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return events, nil
		} else if err != nil {
			return nil, err
		}
		events = append(events, bytes.Clone(e))
	}
}

func invite(w io.Writer, at *net.TCPAddr) {
	fmt.Fprintf(w, `
The proxy stays up until Ctrl-C. On a spare MySQL 5.1 to 5.7 or MariaDB that has no database "shop":

  SET GLOBAL server_id = 2;
  CHANGE MASTER TO MASTER_HOST='%s', MASTER_PORT=%d, MASTER_USER='%s', MASTER_PASSWORD='%[3]s',
    MASTER_LOG_FILE='%s', MASTER_LOG_POS=%d;
  START SLAVE;

Then look at shop.notes and shop.sums there: each has four rows.
`, at.IP, at.Port, login, origin.File, origin.Offset)
}
