package main

import (
	"strconv"

	"binlogmend/test/corpus"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

type workload struct {
	name  string
	write forge.Workload
}

var workloads = []workload{
	{"Sound small events", forge.Sound},
	{"Every statement colliding", forge.Colliding},
	{"Every statement split", forge.Split},
	{"Rows of 1 MB", forge.LargeRows(1 << 20)},
}

// history is a generated binlog file.
type history struct {
	data    []byte
	commits int
	last    uint64 // where its last transaction starts
}

func generate(write forge.Workload, size int) (h history) {
	log := forge.NewLog(false)
	for ; len(log.Bytes) < size; h.commits++ {
		h.last = log.Offset()
		write(log, h.commits)
	}
	h.data = log.Bytes
	return h
}

// serve starts a MariaDB with the history as its first file.
func (h history) serve() (*testbed.Server, error) {
	return testbed.Launch(testbed.MariaDB, testbed.Options{
		ServerID: 1, NoInnoDB: true, History: []corpus.File{{Name: testbed.Origin.File, Data: h.data}},
		Args: []string{"--max-allowed-packet=1G", "--max-connections=500"},
	})
}

// splitStatement writes statements of n rows in each of three tables, two of which share their events.
func splitStatement(n int) forge.Workload {
	var rows []forge.Row
	for key := range n {
		rows = append(rows, forge.SplitRows(key)...)
	}
	return func(l *forge.Log, _ int) { l.Transaction(forge.SplitTables(), rows...) }
}

// collision writes statements with a row for each of n tables that all have id 0.
func collision(n int) forge.Workload {
	var tables []*forge.Table
	var rows []forge.Row
	for i := range n {
		// Tables that differ only in their width would grow the rows too, so these differ in which columns are NULL.
		columns, values := []forge.Column{forge.Key}, [][]byte{forge.Int32(i)}
		for bit := range 10 {
			if i>>bit&1 == 0 {
				columns, values = append(columns, forge.Int, forge.Key), append(values, nil, forge.Int32(0))
			} else {
				columns, values = append(columns, forge.Key, forge.Int), append(values, forge.Int32(0), nil)
			}
		}
		table := forge.NewTable(0, "t"+strconv.Itoa(i), columns...)
		tables, rows = append(tables, table), append(rows, table.Insert(values...))
	}
	return func(l *forge.Log, _ int) { l.Transaction(tables, rows...) }
}

// largeCollision writes a row of so many bytes that must be read to find its table.
func largeCollision(size int) forge.Workload {
	files, notes := forge.NewTable(0, "files", forge.Key, forge.LongBlob), forge.NewTable(0, "notes", forge.Key, forge.Varchar)
	body := forge.Blob(make([]byte, size))
	return func(l *forge.Log, n int) {
		l.Transaction([]*forge.Table{files, notes}, files.Insert(forge.Int32(n), body))
	}
}
