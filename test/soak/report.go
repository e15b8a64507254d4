package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"binlogmend/internal/monitor"
)

// report is what a run did and saw.
type report struct {
	mu            sync.Mutex
	faults        map[string]int // by kind
	stops         map[string]int // by cause
	detours       map[string]int // by name
	waits         map[string]int // looks at a replica that had been sent nothing for 10 s, by the cause that it showed
	audits, rows  int
	archivedFiles int

	// These are filled in at the end.
	took                  time.Duration
	transactions, resumes int
	repairs               repairs
	fullDisk              bool
}

func (r *report) count(counts *map[string]int, key string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if *counts == nil {
		*counts = map[string]int{}
	}
	(*counts)[key]++
}

func (r *report) inflicted(kind string)           { r.count(&r.faults, kind) }
func (r *report) stopped(cause string)            { r.count(&r.stops, cause) }
func (r *report) sawDetour(name string)           { r.count(&r.detours, name) }
func (r *report) sawWait(replica monitor.Replica) { r.count(&r.waits, replica.Waiting) }

func (r *report) waitsSeen() (looks int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, n := range r.waits {
		looks += n
	}
	return looks
}

func (r *report) audited(rows int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.audits, r.rows = r.audits+1, rows
}

func (r *report) print(w io.Writer, m mode) {
	line := func(n int, what string) { fmt.Fprintf(w, "%9d  %s\n", n, what) }
	fmt.Fprintf(w, "Faults, in %s\n", r.took.Round(time.Second))
	for _, k := range kinds {
		if k.suits(m) {
			line(r.faults[k.name], k.name)
		}
	}
	if !r.fullDisk {
		fmt.Fprintln(w, "           (the spill folder was moved away, and the archives' left alone, since only root can make a disk to fill)")
	}
	fmt.Fprintln(w, "Stops, each checked and cured")
	for _, cause := range slices.Sorted(maps.Keys(r.stops)) {
		line(r.stops[cause], cause)
	}
	fmt.Fprintln(w, "Looks at a replica that had been sent nothing for 10 s, by the cause that it showed")
	for _, cause := range slices.Sorted(maps.Keys(r.waits)) {
		line(r.waits[cause], cause)
	}
	fmt.Fprintln(w, "Work")
	line(r.transactions, "transactions committed")
	line(r.repairs.split, "statements split, counted each time that a proxy read one")
	line(r.repairs.renumbered, "statements renumbered, likewise")
	line(r.repairs.bySchema, "of these two with twins, decided by the schema")
	line(len(r.detours), "detours seen in SHOW SLAVE STATUS")
	line(r.resumes, "reconnects inside a detour")
	line(r.audits, "audits of checksums, goroutines, descriptors and files")
	line(r.rows, "rows on each server at the last")
	if m == archiving {
		line(r.archivedFiles, "files in each archive at the last, equal to the primary's")
	}
}
