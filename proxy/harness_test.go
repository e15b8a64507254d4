package proxy_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"binlogmend/config"
	"binlogmend/internal/command/demo/fileprimary"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/proxy"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

// background runs a server on an address until the test ends or stop is called.
func background(t testing.TB, address string, serve func(context.Context, net.Listener)) (stop func()) {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	testbed.Must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { serve(ctx, listener) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// primary is a file-backed primary that knows what a replica must make of its binlog.
type primary struct {
	*fileprimary.Primary
	t       *testing.T
	address string
	stop    func()

	log      *forge.Log
	checksum bool
	series   string
	number   int // of the file being written
	key      int
	truth    transcript
}

func startPrimary(t *testing.T, checksum bool) *primary {
	t.Helper()
	p := &primary{t: t, address: testbed.FreeAddress(), log: forge.NewLog(checksum), checksum: checksum, series: "mysql-bin", number: 1}
	var err error
	p.Primary, err = fileprimary.New(p.file(), p.log.Take())
	testbed.Must(t, err)
	p.start()
	return p
}

func (p *primary) start()       { p.stop = background(p.t, p.address, p.Serve) }
func (p *primary) file() string { return fmt.Sprintf("%s.%06d", p.series, p.number) }
func (p *primary) flush()       { p.Append(p.file(), p.log.Take()) }

// write logs a statement, and notes the table of each row.
func (p *primary) write(tables []*forge.Table, rows ...forge.Row) {
	p.log.Statement(tables, rows...)
	for _, row := range rows {
		p.truth.rows(row.Table.Name.Name, row.Bytes)
	}
}

// commit logs a transaction of one statement, and gives where it starts.
func (p *primary) commit(tables []*forge.Table, rows ...forge.Row) binlog.Position {
	start := p.End()
	p.log.Begin()
	p.write(tables, rows...)
	p.log.Commit()
	p.flush()
	p.truth.commit(p.End())
	return start
}

// split logs a transaction in which each of n events holds rows of two tables.
func (p *primary) split(n int) binlog.Position {
	var rows []forge.Row
	for range n {
		p.key++
		rows = append(rows, forge.SplitRows(p.key)...)
	}
	return p.commit(forge.SplitTables(), rows...)
}

var (
	files         = forge.NewTable(23, "files", forge.Key, forge.LongBlob)
	queue         = forge.NewTable(0, "queue", forge.Key)
	audit, outbox = forge.NewTable(0, "audit", forge.Key, forge.Int), forge.NewTable(0, "outbox", forge.Key, forge.Int)
)

func (p *primary) nextKey() []byte { p.key++; return forge.Int32(p.key) }

func (p *primary) sound(size int) binlog.Position {
	return p.commit([]*forge.Table{files}, files.Insert(p.nextKey(), forge.Blob(make([]byte, size))))
}

func (p *primary) colliding() binlog.Position {
	return p.commit([]*forge.Table{queue, audit}, audit.Insert(p.nextKey(), nil), queue.Insert(p.nextKey()))
}

func (p *primary) twins() binlog.Position {
	return p.commit([]*forge.Table{outbox, audit}, audit.Insert(p.nextKey(), nil), outbox.Insert(p.nextKey(), nil))
}

func (p *primary) rotate() {
	p.log.Rotate(fmt.Sprintf("%s.%06d", p.series, p.number+1))
	p.restart()
}

// restart begins the next file with no Rotate, as after a crash.
func (p *primary) restart() {
	p.flush()
	p.log, p.number = forge.NewLog(p.checksum), p.number+1
	p.flush()
}

// running is a proxy in this process.
type running struct {
	*proxy.Proxy
	address string
	stop    func()
	log     *logBuffer
}

const account = "accounts: [{user: repl, password: secret}, {user: picky, password: secret, ignores: [shop.audit, shop.outbox]}]\n"

func parseConfig(t testing.TB, primary, extra string) *config.Config {
	t.Helper()
	text := fmt.Sprintf("primary: {address: %q, user: %s, password: ''}\nschema_evidence: false\n", primary, fileprimary.User)
	cfg, err := config.Parse("test.yaml", []byte(text+account+extra))
	testbed.Must(t, err)
	return cfg
}

func startProxy(t testing.TB, primary, extra string) *running {
	t.Helper()
	p := &running{address: testbed.FreeAddress(), log: new(logBuffer)}
	var err error
	p.Proxy, err = proxy.New(parseConfig(t, primary, extra), slog.New(slog.NewTextHandler(p.log, nil)))
	testbed.Must(t, err)
	t.Cleanup(func() {
		if log := p.log.String(); strings.Contains(log, "internal error") {
			t.Errorf("the proxy panicked:\n%s", log)
		} else if t.Failed() {
			t.Logf("the end of the proxy's log:\n%s", log[max(len(log)-3000, 0):])
		}
	})
	p.stop = background(t, p.address, func(ctx context.Context, listener net.Listener) {
		if err := p.Serve(ctx, listener, nil); err != nil {
			t.Error(err)
		}
	})
	return p
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// transcript is what a replica applies: each run of rows of one table, and each commit with its position.
type transcript []line

type line struct {
	what string
	size int
	sum  uint32
}

func (s *transcript) commit(end binlog.Position) {
	*s = append(*s, line{what: "commit at " + end.String()})
}

func (s *transcript) rows(table string, data []byte) {
	if n := len(*s); n == 0 || (*s)[n-1].what != table {
		*s = append(*s, line{what: table})
	}
	last := &(*s)[len(*s)-1]
	last.size, last.sum = last.size+len(data), crc32.Update(last.sum, crc32.IEEETable, data)
}

func (s transcript) mustEqual(t *testing.T, want transcript) {
	t.Helper()
	if slices.Equal(s, want) {
		return
	}
	i := 0
	for i < len(s) && i < len(want) && s[i] == want[i] {
		i++
	}
	t.Fatalf("%d lines were applied, want %d; from line %d on:\n got %v\nwant %v",
		len(s), len(want), i, s[i:min(i+4, len(s))], want[i:min(i+4, len(want))])
}

func mustContain(t *testing.T, err error, code uint16, parts ...string) {
	t.Helper()
	if wire.Code(err) != code {
		t.Fatalf("got %v, want error %d", err, code)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}
