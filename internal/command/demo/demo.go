// Package demo serves a real capture from a file-backed primary through the real
// proxy, and shows each statement as both of them send it.
package demo

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"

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
	login   = "demo" // the user and the password
	anyPort = "127.0.0.1:0"

	configText = `primary: {address: "%s", user: %s, password: ""}
accounts: [{user: %[3]s, password: %[3]s}]
schema_evidence: false
`
)

// Options say where the demo listens. With either address, it stays up until its context ends.
type Options struct {
	Listen string // for a real replica
	Web    string // for the status page
}

// demo is the primary and the proxy, while they run.
type demo struct {
	replicas, web net.Listener // web may be nil
	primary       *fileprimary.Primary
	toPrimary     wire.Target
	toProxy       wire.Target
	servers       *errgroup.Group
	dataDir       string // only so that the page has an archive to show
}

// Run shows the demo on w.
func Run(ctx context.Context, w io.Writer, o Options, log *slog.Logger) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var d demo
	if o.Web != "" {
		dir, err := os.MkdirTemp("", "binlogmend-demo-")
		if err != nil {
			return fmt.Errorf("%w: set TMPDIR to a folder for the demo's archive", err)
		}
		defer func() { _ = os.RemoveAll(dir) }()
		d.dataDir = dir
	}
	defer d.closeListeners()
	if err := d.listen(ctx, o); err != nil {
		return err
	}
	stopPrimary, err := d.startPrimary(ctx)
	if err != nil {
		return err
	}
	defer stopPrimary()
	d.servers, ctx = errgroup.WithContext(ctx)
	err = d.startProxy(ctx, log)
	if err == nil {
		err = d.present(ctx, w, o)
	}
	cancel()
	return errors.Join(err, d.servers.Wait())
}

func (d *demo) listen(ctx context.Context, o Options) (err error) {
	d.replicas, err = listenOn(ctx, cmp.Or(o.Listen, anyPort))
	if err != nil {
		return fmt.Errorf("%w: give --listen a free HOST:PORT of this machine, such as 127.0.0.1:3307", err)
	}
	if o.Web != "" {
		d.web, err = listenOn(ctx, o.Web)
		if err != nil {
			return fmt.Errorf("%w: give --web a free HOST:PORT of this machine, such as 127.0.0.1:9307", err)
		}
	}
	return nil
}

// closeListeners is for a proxy that never started. One that runs closes them itself.
func (d *demo) closeListeners() {
	for _, listener := range []net.Listener{d.replicas, d.web} {
		if listener != nil {
			_ = listener.Close()
		}
	}
}

// startProxy runs it until ctx ends.
func (d *demo) startProxy(ctx context.Context, log *slog.Logger) error {
	text := fmt.Appendf(nil, configText, d.toPrimary.Address, d.toPrimary.User, login)
	if d.dataDir != "" {
		text = fmt.Appendf(text, "data_dir: %q\narchive: {max_size: 128MiB}\n", d.dataDir)
	}
	cfg, err := config.Parse("demo", text)
	if err != nil {
		return err
	}
	p, err := proxy.New(cfg, log)
	if err != nil {
		return err
	}
	d.toProxy = wire.Target{Address: reachable(d.replicas.Addr()).String(), User: login, Password: login}
	d.servers.Go(func() error { return p.Serve(ctx, d.replicas, d.web) })
	return nil
}

// startPrimary runs it until stop is called. It outlasts ctx, or the proxy would report its loss at the end.
func (d *demo) startPrimary(ctx context.Context) (stop func(), err error) {
	d.primary, err = fileprimary.New(origin.File, capture)
	if err != nil {
		return nil, err
	}
	// The capture ends with a Rotate, so replicas wait in a second file. It begins with only the Format_description.
	d.primary.Append("mysql-bin.000002", capture[:binlog.FirstOffset+binlog.Event(capture[binlog.FirstOffset:]).Size()])
	listener, err := listenOn(ctx, anyPort)
	if err != nil {
		return nil, err
	}
	d.toPrimary = wire.Target{Address: listener.Addr().String(), User: fileprimary.User}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var serving sync.WaitGroup
	serving.Go(func() { d.primary.Serve(ctx, listener) })
	return func() { cancel(); serving.Wait() }, nil
}

func listenOn(ctx context.Context, address string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", address)
}

func (d *demo) present(ctx context.Context, w io.Writer, o Options) error {
	err := d.compare(ctx, w)
	if ctx.Err() != nil {
		return nil // Ctrl-C, or a failure that its server reports
	} else if err != nil {
		return err
	}
	if o == (Options{}) {
		fmt.Fprintln(w, "\nTo watch it live on the status page: binlogmend demo --web")
		fmt.Fprintln(w, "To attach a real replica: binlogmend demo --listen 127.0.0.1:3307")
		return nil
	}
	if o.Listen != "" {
		invite(w, reachable(d.replicas.Addr()))
	}
	if o.Web == "" {
		fmt.Fprintln(w, "\nThen look at shop.notes and shop.sums there: each has four rows.")
	} else {
		d.servers.Go(func() error { keepWriting(ctx, d.primary); return nil })
		for _, serverID := range standIns {
			d.servers.Go(func() error { return standIn(ctx, d.toProxy, serverID) })
		}
		fmt.Fprintf(w, "\nUntil Ctrl-C, the primary goes on logging damaged statements, and %d built-in replicas read them.\n", len(standIns))
		fmt.Fprintf(w, "The status page: http://%s/\n", reachable(d.web.Addr()))
	}
	<-ctx.Done()
	return nil
}

// reachable puts loopback in place of "every address".
func reachable(address net.Addr) *net.TCPAddr {
	tcp, _ := address.(*net.TCPAddr)
	if tcp.IP.IsUnspecified() {
		return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: tcp.Port}
	}
	return tcp
}

func (d *demo) compare(ctx context.Context, w io.Writer) error {
	before, err := fetch(ctx, d.toPrimary)
	if err != nil {
		return fmt.Errorf("read from the primary: %w", err)
	}
	after, err := fetch(ctx, d.toProxy)
	if err != nil {
		return fmt.Errorf("read from the proxy: %w", err)
	}
	fmt.Fprintf(w, "A binlog that MySQL 5.1.45 wrote, read once from a built-in primary (%s)\n", d.toPrimary.Address)
	fmt.Fprintf(w, "and once through the proxy (%s). After their ALTERs, notes and sums both have id 0.\n", d.toProxy.Address)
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
`, at.IP, at.Port, login, origin.File, origin.Offset)
}
