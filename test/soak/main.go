// Command soak replicates a write load through two proxies while it inflicts
// faults on them, and checks that nothing is lost or left. docs/soak.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"binlogmend/test/testbed"
)

type options struct {
	faults  int
	seed    uint64
	pace    time.Duration
	verbose bool
	mode    mode
	mariaDB bool
}

func main() {
	var o options
	flag.IntVar(&o.faults, "faults", 100, "how many faults to inflict")
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1e6), "decides the faults and their order; random if not given")
	flag.DurationVar(&o.pace, "pace", 700*time.Millisecond, "the average time between two faults")
	flag.BoolVar(&o.verbose, "v", false, "print each fault and each stop")
	flag.BoolVar(&o.mariaDB, "mariadb", false, "take MariaDB as the primary even if MySQL 5.1 is installed")
	archive := flag.Bool("archive", false, "give each proxy an archive, and compare those with the primary's files")
	flag.Parse()
	o.mode = direct
	if *archive {
		o.mode = archiving
	}
	if o.faults < len(opening(o.mode)) || o.pace < 0 || flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "soak: give only flags, with -faults of at least %d (one of each kind) and no negative -pace\n", len(opening(o.mode)))
		os.Exit(2)
	}
	if err := soak(o); err != nil {
		fmt.Fprintln(os.Stderr, "FAILED:", err)
		os.Exit(1)
	}
	fmt.Println("PASSED")
}

func soak(o options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	defer testbed.Cleanup()
	testbed.Patience = 2 * time.Minute
	dir, err := os.MkdirTemp("", "soak-")
	if err != nil {
		return err
	}
	journal, err := os.Create(filepath.Join(dir, "soak.log"))
	if err != nil {
		return err
	}
	defer func() { _ = journal.Close() }()
	g := &rig{mode: o.mode, pace: o.pace, log: log.New(journal, "", log.Ltime|log.Lmicroseconds)}
	if o.verbose {
		g.log.SetOutput(io.MultiWriter(journal, os.Stdout))
	}
	defer g.Close()
	flavor := primaryFlavor()
	if o.mariaDB {
		flavor = testbed.MariaDB
	}
	fmt.Printf("%d faults with seed %d and a %s primary; progress is in %s\n", o.faults, o.seed, flavor, journal.Name())
	if err = g.start(ctx, flavor); err == nil {
		err = g.run(ctx, o.seed, o.faults)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("%w\nseed %d; the logs are in %s", err, o.seed, dir), g.saveEvidence(dir))
	}
	g.report.print(os.Stdout, o.mode)
	return os.RemoveAll(dir)
}

// primaryFlavor is the server with the real bug, if there is one.
func primaryFlavor() testbed.Flavor {
	if os.Getenv("BINLOGMEND_LEGACY_MYSQL") != "" || testbed.Legacy.Installed() {
		return testbed.Legacy
	}
	return testbed.MariaDB
}
