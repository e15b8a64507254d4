package schema

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/internal/stream"
	"binlogmend/rewrite"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// MariaDB serves a history in the format of 5.1, where DDL can overtake a transaction. In each
// case, thread 1 began at some second to put one row in two twins, which their keys settle.
func TestDDLAroundAStatement(t *testing.T) {
	const overtaken, changed = "from another connection", "may have changed"
	cases := []struct {
		name          string
		thread        uint32
		second        int // at which the DDL ended, from the statement's start
		later, rotate bool
		note          string // if it stops
	}{
		{name: "earlier, from its own connection", thread: 1},
		{name: "earlier, and over before it began", thread: 2, second: -1},
		{name: "earlier, in the second in which it began", thread: 2, note: overtaken},
		{name: "earlier, in the file before", thread: 2, second: 5, rotate: true, note: overtaken},
		{name: "later", thread: 1, later: true, note: changed},
		{name: "later, in the next file", thread: 1, later: true, rotate: true, note: changed},
	}
	var files []corpus.File
	log := forge.NewLog(false)
	name := func(after int) string { return fmt.Sprintf("mysql-bin.%06d", len(files)+1+after) }
	rotate := func() {
		log.Rotate(name(1))
		files, log = append(files, corpus.File{Name: name(0), Data: log.Take()}), forge.NewLog(false)
	}
	tables := []string{"SET sql_log_bin = 0", "CREATE DATABASE shop"}
	for i, c := range cases {
		began := 1_300_000_000 + 100*i
		a, b := forge.NewTable(0, fmt.Sprint("a", i), forge.Key), forge.NewTable(0, fmt.Sprint("b", i), forge.Key)
		tables = append(tables, "CREATE TABLE "+a.Name.Quoted()+" (id INT PRIMARY KEY)", "CREATE TABLE "+b.Name.Quoted()+" (id INT PRIMARY KEY)")
		first := func() {
			log.Thread, log.Timestamp = c.thread, uint32(began+c.second)
			log.Query("shop", "ALTER TABLE "+b.Name.Name+" ADD PRIMARY KEY (id)")
		}
		second := func() {
			log.Thread, log.Timestamp = 1, uint32(began)
			log.Transaction([]*forge.Table{a, b}, a.Insert(forge.Int32(1)), b.Insert(forge.Int32(1)))
		}
		if c.later {
			first, second = second, first
		}
		first()
		if c.rotate {
			rotate()
		}
		second()
	}
	rotate()
	server := testbed.Start(t, testbed.MariaDB, testbed.Options{ServerID: log.ServerID, History: files})
	server.MustExec(t, tables...)

	findings := judgeAll(t, server)
	if len(findings) != len(cases) {
		t.Fatalf("got %d findings", len(findings))
	}
	for i, c := range cases {
		if f := findings[i]; (f.Refusal == nil) != (c.note == "") || !strings.Contains(strings.Join(f.Open.Notes, ""), c.note) {
			t.Errorf("%s: got %v with the notes %q", c.name, f.Refusal, f.Open.Notes)
		}
	}
}

func judgeAll(t *testing.T, server *testbed.Server) (findings []rewrite.Finding) {
	log := primary.New(wire.Target{Address: server.Addr, User: testbed.User, Password: testbed.Password}, 1<<20)
	defer log.Close()
	reader, err := stream.NewSource(log).CatchUp(t.Context(), binlog.Position{File: "mysql-bin.000001", Offset: binlog.FirstOffset}, stream.Judge{
		Storage:  &stream.Storage{MemoryLimit: 1 << 20},
		Evidence: func(from binlog.Position) stream.Evidence { return New(log, log).Evidence(from) },
		Observe:  func(f *rewrite.Finding) { findings = append(findings, *f) },
	})
	testbed.Must(t, err)
	defer reader.Close()
	for err == nil {
		_, err = reader.Next(t.Context())
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return findings
}
