package proxy_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"binlogmend/internal/command/demo/fileprimary"
	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/proxy"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// archived is a proxy with an archive, and its primary.
type archived struct {
	*running
	t       *testing.T
	source  *primary
	dataDir string
	extra   string
}

// startArchived gives a proxy whose archive holds three files, the last with more than one block.
func startArchived(t *testing.T, checksum bool) *archived {
	t.Helper()
	a := &archived{t: t, source: startPrimary(t, checksum), dataDir: filepath.Join(t.TempDir(), "data")}
	a.source.writeFiles()
	a.start()
	a.awaitFiles(3)
	return a
}

func (p *primary) writeFiles() {
	for i := range 3 {
		if i > 0 {
			p.rotate()
		}
		for range 3 {
			p.split(2)
			p.sound(100 << 10)
			p.colliding()
		}
	}
}

func (a *archived) start() {
	a.running = startProxy(a.t, a.source.address, fmt.Sprintf("data_dir: %q\n%s", a.dataDir, a.extra))
}

func (a *archived) restart() {
	a.stop()
	a.start()
}

func (a *archived) path(name string) string  { return filepath.Join(a.dataDir, "archive", name) }
func (a *archived) status() *monitor.Archive { return a.Status().Archive }

func (a *archived) awaitFiles(n int) {
	a.t.Helper()
	testbed.Eventually(a.t, fmt.Sprint("the archive to hold ", n, " sound files"), func() bool {
		s := a.status()
		return s.Files == n && s.To == a.source.End().String() && s.Error == ""
	})
}

// mustServeAll reads everything with a new replica.
func (a *archived) mustServeAll() {
	a.t.Helper()
	r := newReplica()
	testbed.Must(a.t, r.run(a.address, never))
	r.applied.mustEqual(a.t, a.source.truth)
}

// mustServeAllWithoutThePrimary leaves the primary stopped.
func (a *archived) mustServeAllWithoutThePrimary() {
	a.t.Helper()
	a.source.stop()
	a.mustServeAll()
}

func (a *archived) change(name string, edit func([]byte) []byte) {
	a.t.Helper()
	data, err := os.ReadFile(a.path(name))
	testbed.Must(a.t, err)
	testbed.Must(a.t, os.WriteFile(a.path(name), edit(data), 0o600))
}

// replace puts another primary at the same address, whose binlog is what write makes of an empty one.
func (a *archived) replace(write func(*primary)) {
	a.source.stop()
	p := &primary{t: a.t, address: a.source.address, log: forge.NewLog(false), series: "mysql-bin", number: 1}
	var err error
	p.Primary, err = fileprimary.New(p.file(), p.log.Take())
	testbed.Must(a.t, err)
	write(p)
	p.start()
	a.source = p
}

func TestCatchingUpFromTheArchiveCostsThePrimaryNothing(t *testing.T) {
	t.Parallel()
	a := startArchived(t, true)
	read := a.BytesIn()
	var readers sync.WaitGroup
	replicas := make([]*replica, 50)
	for i := range replicas {
		replicas[i] = newReplica()
		readers.Go(func() {
			if err := replicas[i].run(a.address, never); err != nil {
				t.Error(err)
			}
		})
	}
	readers.Wait()
	for _, r := range replicas {
		r.applied.mustEqual(t, a.source.truth)
	}
	dumps := attach(t, a.source, a.running, 3)
	if more := a.BytesIn() - read; more != 0 {
		t.Errorf("the primary sent %d bytes", more)
	}
	for _, write := range []func(){func() { a.source.split(2) }, a.source.rotate, func() { a.source.sound(20 << 20) }, a.source.restart, func() { a.source.colliding() }} {
		write()
		for _, d := range dumps {
			d.reach(t, a.source)
		}
	}
	a.awaitFiles(5)
	a.mustServeAllWithoutThePrimary()
}

func TestOnlyTheOwnerReadsTheArchiveAndOnlyOneProxyWritesIt(t *testing.T) {
	t.Parallel()
	a := startArchived(t, false)
	testbed.Must(t, filepath.Walk(a.dataDir, func(path string, info os.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %s", path, info.Mode())
		}
		return nil // a draft may have been renamed meanwhile
	}))
	_, err := proxy.New(parseConfig(t, a.source.address, fmt.Sprintf("data_dir: %q\narchive: false", a.dataDir)), slog.New(slog.DiscardHandler))
	if err == nil || !strings.Contains(err.Error(), "a data_dir of its own") {
		t.Errorf("a second proxy got %v", err)
	}
}

func TestTheArchiveServesWithoutThePrimaryAlsoAfterARestart(t *testing.T) {
	t.Parallel()
	a := startArchived(t, false)
	inDetour := newReplica()
	testbed.Must(t, inDetour.run(a.address, func() bool { return inDetour.inDetour() && inDetour.open }))
	a.source.stop()
	a.restart()
	testbed.Must(t, a.Ready(t.Context()))
	d := inDetour.follow(t, a.address)
	d.reach(t, a.source)
	a.mustServeAll()
	testbed.Eventually(t, "the status to show the primary away", func() bool { return a.Status().Primary.Error != "" })

	a.source.restart()
	a.source.split(1)
	a.source.start()
	d.reach(t, a.source)
	a.awaitFiles(4)
}

func TestAReplicaThatHasMoreThanTheArchiveWaitsForThePrimary(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		last func(*primary) binlog.Position
		lost int // bytes of the archive
		held int // events of the last transaction that the replica has
	}{
		"in a detour":                   {func(p *primary) binlog.Position { return p.split(1) }, 5, 6},
		"past its end":                  {func(p *primary) binlog.Position { p.rotate(); return p.colliding() }, 5, 6},
		"in its unfinished transaction": {func(p *primary) binlog.Position { p.rotate(); return p.colliding() }, 5, 2},
		"at its very end":               {func(p *primary) binlog.Position { p.rotate(); return p.colliding() }, 5, 5},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := startArchived(t, false)
			r, lines, events := newReplica(), len(a.source.truth), 0
			test.last(a.source)
			testbed.Must(t, r.run(a.address, func() bool {
				if r.open && len(r.applied) >= lines || events > 0 {
					events++
				}
				return events >= test.held
			}))
			a.awaitFiles(a.source.number)
			a.stop()
			a.source.stop()
			a.change(a.source.file(), func(data []byte) []byte { return data[:len(data)-test.lost] })
			a.start()
			d := r.follow(t, a.address)
			testbed.Eventually(t, "the replica to wait", func() bool {
				replicas := a.Status().Replicas
				return len(replicas) == 1 && replicas[0].Waiting == "primary"
			})
			a.source.start()
			d.reach(t, a.source)
		})
	}
}

func TestReplicasThatCatchUpTogetherEachGetEverything(t *testing.T) {
	t.Parallel()
	const statements, readers = 20_000, 8
	a := &archived{t: t, source: startPrimary(t, false), dataDir: t.TempDir()}
	for range statements { // 5 MB
		a.source.split(1)
	}
	a.start()
	a.awaitFiles(1)
	var dumps []*dump
	for range readers {
		dumps = append(dumps, newReplica().follow(t, a.address))
	}
	var reading sync.WaitGroup
	for _, d := range dumps {
		reading.Go(func() {
			if err := d.until(func() bool { return len(d.applied) == len(a.source.truth) }); err != nil {
				t.Error(err)
			}
		})
	}
	reading.Wait()
	for _, d := range dumps {
		d.applied.mustEqual(t, a.source.truth)
	}
}

func TestAReplicaThatStaysAwayIsStillGoneAfterARestart(t *testing.T) {
	t.Parallel()
	a := startArchived(t, false)
	for _, d := range attach(t, a.source, a.running, 2) {
		d.close()
	}
	a.restart()
	listed := a.Status().Replicas
	if len(listed) != 2 || listed[0].State != monitor.Gone || listed[0].Position != a.source.End().String() || listed[0].User == "" || listed[0].Address == "" {
		t.Errorf("the replicas are %+v", listed)
	}
}

func TestMaxSizeBoundsTheArchiveAndWhatItDropsStaysDropped(t *testing.T) {
	t.Parallel()
	a := &archived{t: t, source: startPrimary(t, false), dataDir: t.TempDir(), extra: "archive: {max_size: 1MiB}"}
	a.source.writeFiles() // of 300 KiB each
	a.source.rotate()
	a.source.writeFiles()
	a.start()
	a.awaitFiles(3)
	a.source.rotate()
	a.source.sound(400 << 10)
	testbed.Eventually(t, "the oldest to go", func() bool { return a.status().From == "mysql-bin.000005:4" })
	a.restart()
	a.mustServeAll()
	a.awaitFiles(3)
	index, err := os.ReadFile(a.path("mysql-bin.index"))
	files, _ := filepath.Glob(a.path("*.0*"))
	if want := "./mysql-bin.000005\n./mysql-bin.000006\n./mysql-bin.000007\n"; string(index) != want || len(files) != 3 {
		t.Errorf("the index is %q (%v), and the files are %v", index, err, files)
	}
}

func TestKeepSparesTheFilesThatAReplicaHasYetToRead(t *testing.T) {
	t.Parallel()
	a := &archived{t: t, source: startPrimary(t, false), dataDir: t.TempDir(), extra: "archive: {keep: 1s}"}
	a.source.split(1)
	a.start()
	slow := attach(t, a.source, a.running, 1)[0]
	a.source.rotate()
	for range 30 { // more than the sockets hold
		a.source.sound(1 << 20)
	}
	a.source.rotate()
	a.source.rotate()
	testbed.Eventually(t, "the first file to age out", func() bool { return a.status().From == "mysql-bin.000002:4" })
	a.awaitFiles(3)
	a.source.stop()
	slow.reach(t, a.source)
	a.awaitFiles(1)
}

func TestTheArchiveFollowsFilesThatDoNotSortInTheirOrder(t *testing.T) {
	t.Parallel()
	a := startArchived(t, false)
	live := attach(t, a.source, a.running, 1)[0]
	source := a.source
	source.series, source.number, source.log = "binlog", 1, forge.NewLog(false)
	source.flush()
	source.split(1)
	source.rotate()
	source.colliding()
	live.reach(t, source)
	a.awaitFiles(5)
	a.stop()
	source.stop()
	a.start()
	a.mustServeAll()
}
