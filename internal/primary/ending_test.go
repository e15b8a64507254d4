package primary_test

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"binlogmend/internal/command/demo/fileprimary"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/internal/stop"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// The rest of this package is tested through sockets in package proxy, and on real servers in e2e.
func TestMain(m *testing.M) {
	defer testbed.Cleanup()
	m.Run()
}

// openDump returns once the primary has opened its first file.
func openDump(t *testing.T, server *primary.Server) primary.Dump {
	t.Helper()
	dump, err := server.Dump(t.Context(), testbed.Origin, 0)
	testbed.Must(t, err)
	t.Cleanup(dump.Close)
	_, err = dump.Next()
	testbed.Must(t, err)
	return dump
}

func readToEnd(dump primary.Dump) (err error) {
	for err == nil {
		_, err = dump.Next()
	}
	return err
}

// serveAbrupt serves a file of so many transactions with no Rotate, and an empty one after it.
func serveAbrupt(t *testing.T, transactions int) wire.Target {
	t.Helper()
	log := forge.NewLog(false)
	for n := range transactions {
		forge.Sound(log, n)
	}
	served, err := fileprimary.New(testbed.Origin.File, log.Take())
	testbed.Must(t, err)
	served.Append("mysql-bin.000002", forge.NewLog(false).Take())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	var serving sync.WaitGroup
	serving.Go(func() { served.Serve(t.Context(), listener) })
	t.Cleanup(serving.Wait)
	return wire.Target{Address: listener.Addr().String(), User: fileprimary.User}
}

func TestAFileThatEndsAbruptlyIsReadAgain(t *testing.T) {
	server := primary.New(serveAbrupt(t, 1), 1<<20)
	if err := readToEnd(openDump(t, server)); !errors.Is(err, io.EOF) {
		t.Errorf("a file that really ends there: %v", err)
	}

	dump := openDump(t, server)
	server.SetTarget(serveAbrupt(t, 2))
	if err := readToEnd(dump); !strings.Contains(err.Error(), "left out the events after") || stop.Is(err) {
		t.Errorf("a file that goes on: %v", err)
	}
}

func TestAnEventThatMySQL51SilentlyLeavesOutIsAStop(t *testing.T) {
	server := testbed.Start(t, testbed.Legacy, testbed.Options{Binlog: true})
	server.MustExec(t, "CREATE DATABASE d", "CREATE TABLE d.t (b LONGBLOB)", "INSERT INTO d.t VALUES (REPEAT('x', 64 << 20))")
	server.MustExec(t, "INSERT INTO d.t VALUES (REPEAT('x', 1 << 20))")
	next := server.MustPosition(t) // the first row fills the dump's socket, and the second its read buffer
	server.MustExec(t, "DROP TABLE d.t")
	dump := openDump(t, primary.New(wire.Target{Address: server.Addr, User: testbed.User, Password: testbed.Password}, 1<<30))
	server.MustExec(t, "FLUSH LOGS")

	file, err := os.OpenFile(filepath.Join(server.DataDir, next.File), os.O_WRONLY, 0)
	testbed.Must(t, err)
	_, err = file.WriteAt(make([]byte, binlog.HeaderSize), int64(next.Offset))
	testbed.Must(t, errors.Join(err, file.Close()))
	if err := readToEnd(dump); !stop.Is(err) || !strings.Contains(err.Error(), "went on from "+next.String()) {
		t.Errorf("the dump ends with: %v", err)
	}
}
