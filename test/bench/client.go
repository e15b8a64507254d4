package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/test/testbed"
)

// client reads a dump as fast as it can. To the proxy it is a server, and so gets detours.
type client struct {
	*wire.EventReader
	connection *wire.Client
}

var lastServerID atomic.Uint32

func connect(address string, from binlog.Position, waits bool) (*client, error) {
	ctx := context.Background()
	connection, err := wire.Dial(ctx, wire.Target{Address: address, User: testbed.User, Password: testbed.Password})
	if err != nil {
		return nil, err
	}
	request := wire.DumpRequest{From: from}
	if waits {
		request.ServerID = 1000 + lastServerID.Add(1)
	}
	for _, statement := range []string{"SELECT UNIX_TIMESTAMP()", "SELECT @@GLOBAL.SERVER_ID", "SET @master_binlog_checksum = 'NONE'"} {
		if _, err := connection.Query(ctx, statement); err != nil {
			connection.Close()
			return nil, err
		}
	}
	stream, err := connection.Dump(request)
	if err != nil {
		connection.Close()
		return nil, err
	}
	return &client{wire.NewEventReader(stream, 1<<30), connection}, nil
}

func (c *client) close() { c.connection.Close() }

// catchUp reads a history, and gives its speed in MB of the file a second. It
// counts the commits, so a path cannot be fast by losing events. A slow path is
// measured on what it delivers in the time allowed.
func catchUp(address string, h history, allowed time.Duration) (float64, error) {
	began := time.Now()
	c, err := connect(address, testbed.Origin, false)
	if err != nil {
		return 0, err
	}
	defer c.close()
	var late atomic.Bool
	defer time.AfterFunc(allowed, func() { late.Store(true) }).Stop()
	for commits := 0; ; {
		e, err := c.Next()
		if errors.Is(err, io.EOF) {
			return 0, fmt.Errorf("%s sent %d of %d commits", address, commits, h.commits)
		} else if err != nil {
			return 0, err
		}
		if e.Type() != binlog.XidEvent {
			continue
		}
		commits++
		if commits == h.commits || late.Load() {
			return float64(e.LogPos()) / mb / time.Since(began).Seconds(), nil
		}
	}
}

// arrivals gives the time at which each of the next n commits arrives.
func (c *client) arrivals(n int) ([]time.Time, error) {
	times := make([]time.Time, 0, n)
	for len(times) < n {
		e, err := c.Next()
		if err != nil {
			return nil, err
		}
		if e.Role(false) == binlog.RoleEnd {
			times = append(times, time.Now())
		}
	}
	return times, nil
}
