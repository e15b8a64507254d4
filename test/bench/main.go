// Bench measures binlogmend against a direct connection, socat and a relay made
// of go-mysql, in one run on a real MariaDB, and prints the results as Markdown.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"binlogmend/test/testbed"
)

// options are the sizes of a run.
type options struct {
	rounds int
	size   int // bytes of each generated stream
	huge   int // bytes of the long file, and of the large transaction
	live   time.Duration
}

type section struct {
	name string
	run  func(options) error
}

var sections = []section{
	{"speed", speed}, {"archive", archive}, {"delay", delay}, {"replicas", replicas}, {"growth", growth}, {"huge", huge}, {"files", files},
}

func main() {
	var o options
	flag.IntVar(&o.rounds, "rounds", 5, "how often to repeat each measurement")
	size := flag.Int("size", 128, "MB of each generated stream")
	hugeSize := flag.Int("huge", 1024, "MB of the long file, and of the large transaction")
	flag.DurationVar(&o.live, "live", 5*time.Second, "length of each round of live commits")
	only := flag.String("only", "", "run only these sections, of: speed,archive,delay,replicas,growth,huge,files")
	relayTo := flag.String("relay-to", "", "be the go-mysql relay for this primary; the run starts it so")
	relayOn := flag.String("relay-on", "", "where that relay listens")
	flag.Parse()
	o.size, o.huge = *size<<20, *hugeSize<<20

	var err error
	if *relayTo != "" {
		err = serveRelay(*relayOn, *relayTo)
	} else {
		err = run(o, *only)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(o options, only string) error {
	defer testbed.Cleanup()
	chosen := slices.DeleteFunc(slices.Clone(sections), func(s section) bool {
		return only != "" && !slices.Contains(strings.Split(only, ","), s.name)
	})
	if len(chosen) == 0 || o.rounds < 1 || o.size < 1 || o.huge < 1 {
		return errors.New("nothing to measure: see -help")
	}
	if !testbed.MariaDB.Installed() {
		return errors.New("no MariaDB: run make test-deps")
	}
	fmt.Printf("%d cores, %s/%s, %s. Medians of %d rounds, with the lowest and highest.\n",
		runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), o.rounds)
	for _, s := range chosen {
		if err := s.run(o); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}
