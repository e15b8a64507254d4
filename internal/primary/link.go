package primary

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/stop"
)

// link is one connection of a dump, which may go through several.
type link struct {
	dump    *serverDump
	client  *wire.Client
	stream  net.Conn
	slot    *slot // nil if the dump waits for new events
	opened  time.Time
	from    binlog.Position
	end     binlog.Position // of the binlog, before a dump that does not wait; zero without REPLICATION CLIENT
	old     bool            // the primary may take an event that it cannot send for the end of its file
	ended   bool            // the primary has ended the dump with an error, or has been told to
	hangUp  func()          // may be called again, and from any goroutine
	unwatch func() bool
}

// connect starts reading where the dump stands.
func (d *serverDump) connect() (l *link, err error) {
	s := d.server
	l = &link{dump: d, from: d.position()}
	if !d.waits() {
		l.slot, err = s.queue.take(d.ctx)
		if err != nil {
			return nil, err
		}
	}
	l.client, err = s.connect(d.ctx)
	if err != nil {
		s.queue.release(l.slot)
		return nil, err
	}
	s.dumps.Add(1)
	l.opened = time.Now()
	l.hangUp = sync.OnceFunc(func() {
		l.client.Close()
		s.dumps.Add(-1)
	})
	l.unwatch = context.AfterFunc(d.ctx, l.hangUp)
	if err := l.request(); err != nil {
		l.close()
		return nil, away(fmt.Errorf("start a dump: %w", err))
	}
	l.pause()
	return l, nil
}

func (l *link) request() (err error) {
	const sendAnnotateRows, firstStrictVersion = 2, 50600
	d := l.dump
	defer stop.Waiting(d.ctx, stop.ForPrimary, "starting a dump")()
	request := wire.DumpRequest{From: l.from, ServerID: d.serverID}
	mariaDB := binlog.IsMariaDB(l.client.Version())
	l.old = !mariaDB && binlog.ParseVersion(l.client.Version()) < firstStrictVersion
	// This tells a newer primary that checksums are understood. With a lesser
	// @mariadb_slave_capability than the highest, MariaDB would leave events out.
	settings := []string{"@master_binlog_checksum = 'NONE'", "@source_binlog_checksum = 'NONE'"}
	if d.verbatim && mariaDB {
		settings = append(settings, "@mariadb_slave_capability = 4")
		request.Flags |= sendAnnotateRows
	}
	if _, err := l.client.Query(d.ctx, "SET "+strings.Join(settings, ", ")); err != nil {
		return err
	}
	if !d.waits() && !d.probing {
		l.end, err = endOfLog(d.ctx, l.client)
		if isLost(err) {
			return err
		}
	}
	send := l.client.Dump
	if l.old && !d.probing {
		// Server id 0 is enough to end its dump. With the flag for that, it
		// would say "the end" at an event that it cannot send, and give no error.
		send = l.client.DumpAsIs
	}
	l.stream, err = send(request)
	return err
}

// close ends the dump, on the primary too: MySQL 5.1 would keep a waiting thread until its next write.
func (l *link) close() {
	l.unwatch()
	l.hangUp()
	l.dump.server.queue.release(l.slot)
	if l.dump.waits() && l.stream != nil && !l.ended {
		l.ended = true
		l.dump.server.kill("KILL", l.client.ID(), l.opened)
	}
}

// resumable is false where a dump might have to start again past 4 GiB, which none can.
func (l *link) resumable() bool { return l.dump.next < 3<<30 }

func (l *link) pause() {
	if l.slot == nil {
		return
	}
	hangUp := l.hangUp
	if !l.resumable() {
		hangUp = func() {} // it goes on beyond the limit
	}
	l.dump.server.queue.pause(l.slot, hangUp)
}

func (l *link) lostSlot() bool { return l.slot != nil && l.slot.lost.Load() && l.resumable() }

func (l *link) sliceIsOver() bool {
	return l.slot != nil && l.resumable() && l.dump.position() != l.from && l.dump.server.queue.sliceIsOver(l.slot)
}

const (
	quietTime = 2 * time.Second
	// A dump that is quiet for so long is given up, if it does not wait, or the primary's end lies elsewhere.
	stallTime   = time.Minute
	overdueTime = 10 * time.Second
)

// Read notices a link that has stalled without breaking.
func (l *link) Read(p []byte) (int, error) {
	if l.slot != nil {
		l.dump.server.queue.resume(l.slot)
		defer l.pause()
	}
	var overdue time.Duration
	for {
		n, quiet, err := l.readAWhile(p, overdue > 0)
		if !quiet {
			return n, err
		}
		if !l.shouldSend() {
			overdue = 0
			continue
		}
		overdue += quietTime
		if overdue >= stallTime || overdue > overdueTime && l.dump.waits() {
			return 0, fmt.Errorf("the primary has more to send, but nothing came for %s", overdue)
		}
	}
}

func (l *link) readAWhile(p []byte, overdue bool) (n int, quiet bool, err error) {
	if overdue {
		defer stop.Waiting(l.dump.ctx, stop.ForPrimary, "the primary has more to send, but nothing comes")()
	}
	_ = l.stream.SetReadDeadline(time.Now().Add(quietTime))
	n, err = l.stream.Read(p)
	l.dump.server.bytesRead.Add(int64(n))
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return n, n == 0, nil
	}
	return n, false, err
}

// shouldSend reports whether a quiet dump has no reason to be. After RESET MASTER, the end may lie before it.
func (l *link) shouldSend() bool {
	if !l.dump.waits() {
		return true
	}
	unwatched := new(stop.Waits).Watch(l.dump.ctx) // the stream does not wait for this answer
	facts, err := l.dump.server.Facts(unwatched)
	return err == nil && facts.Position.File != "" && facts.Position != l.dump.position()
}
