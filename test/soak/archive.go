package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"binlogmend/internal/monitor"
	"binlogmend/internal/mysql/binlog"
)

// makeDataDir puts only the archive on a small disk: SQLite cannot open a file on one that is mounted nowhere.
func (g *rig) makeDataDir(p *proxy) (dir string, err error) {
	p.archive, err = newFolder("256m")
	if err != nil {
		return "", err
	}
	dir, err = os.MkdirTemp("", "soak-data-")
	g.closers = append(g.closers, p.archive.Close, func() { _ = os.RemoveAll(dir) })
	if err != nil {
		return "", err
	}
	return dir, os.Symlink(p.archive.path, filepath.Join(dir, "archive"))
}

// purgeArchived removes files that a replica needs, once the archives have them. That must stop none that could have gone on.
func purgeArchived(ctx context.Context, g *rig, random *rand.Rand) error {
	r, needed, release, err := g.holdBack(random)
	defer release()
	if err != nil {
		return err
	}
	end, err := g.primary.Position()
	if err != nil {
		return err
	}
	if err := settle(ctx, "the archives to reach "+end.String(), func() error { return g.archivesReach(ctx, end) }); err != nil {
		return err
	}
	for _, path := range binlogPaths(g.primary) { // for the comparison
		if err := os.Link(path, backupOf(path)); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	g.incidents.notePurge()
	err = until(ctx, "the purge of "+needed.File, func() (bool, error) {
		err := g.primary.Exec("PURGE BINARY LOGS TO '" + end.File + "'")
		_, missing := os.Stat(filepath.Join(g.primary.DataDir, needed.File))
		return missing != nil, err
	})
	release()
	if err != nil {
		return err
	}
	return r.reach(ctx, end)
}

// archivesReach is nil if each holds all from the first file up to a position.
func (g *rig) archivesReach(ctx context.Context, end binlog.Position) error {
	for _, p := range g.proxies {
		status, err := monitor.Fetch(ctx, p.http)
		if err != nil {
			return err
		}
		if status.Archive == nil {
			return errors.New(p.name + " shows no archive")
		}
		to, _ := binlog.ParsePosition(status.Archive.To) // zero while it holds nothing
		if !strings.HasPrefix(status.Archive.From, "mysql-bin.000001:") || to.Compare(end) < 0 {
			return fmt.Errorf("%s has %+v", p.name, *status.Archive)
		}
	}
	return nil
}

// fillArchiveDisk leaves an archive no room. Its proxy must say so, and go on serving.
func fillArchiveDisk(ctx context.Context, g *rig, random *rand.Rand) error {
	p := pick(random, g.proxies)
	if p.archive.disk == nil {
		return nil // the report says so
	}
	empty, err := p.archive.fill()
	if err != nil {
		return err
	}
	if err = g.load.once(random, large); err == nil {
		err = until(ctx, p.name+" to show that its archive has no room", func() (bool, error) {
			status, _ := monitor.Fetch(ctx, p.http) // it may be down
			return status.Archive != nil && strings.Contains(status.Archive.Error, p.archive.symptom()), nil
		})
	}
	sleep(ctx, upTo(random, 2*g.pace))
	return errors.Join(err, empty())
}

// auditArchives waits for them to catch up with a primary that is at rest, and compares the files.
func (g *rig) auditArchives(ctx context.Context) error {
	return settle(ctx, "the archives to equal the primary's files", func() error {
		end, err := g.primary.Position()
		if err == nil {
			err = g.archivesReach(ctx, end)
		}
		if err == nil {
			err = g.compareArchives()
		}
		return err
	})
}

// compareArchives holds each archive against every file that the primary has ever had.
func (g *rig) compareArchives() error {
	purged, _ := filepath.Glob(backupOf(filepath.Join(g.primary.DataDir, "mysql-bin.[0-9]*"))) // the pattern is well formed
	originals := map[string]string{}
	for _, path := range slices.Concat(purged, binlogPaths(g.primary)) {
		originals[strings.TrimPrefix(filepath.Base(path), backupPrefix)] = path
	}
	for name, path := range originals {
		want, err := wholeEventsOf(path)
		if err != nil {
			return err
		}
		for _, p := range g.proxies {
			got, err := os.ReadFile(filepath.Join(p.archive.path, name))
			if err != nil {
				return err
			}
			if !bytes.Equal(notInUse(got), notInUse(want)) {
				return fmt.Errorf("%s's %s differs from the primary's: %s", p.name, name, difference(got, want))
			}
		}
	}
	g.report.archivedFiles = len(originals)
	return nil
}

// notInUse clears the flag of a file that is open, or was at a crash.
func notInUse(file []byte) []byte {
	if len(file) >= binlog.FirstOffset+binlog.HeaderSize {
		first := binlog.Event(file[binlog.FirstOffset:])
		first.SetFlags(first.Flags() &^ binlog.FlagInUse)
	}
	return file
}

func difference(got, want []byte) string {
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	return fmt.Sprintf("it has %d bytes for %d, and at %d %.24x for %.24x", len(got), len(want), at, got[at:], want[at:])
}

// wholeEventsOf is a file as a dump gives it: without an event that a crash has torn.
func wholeEventsOf(path string) ([]byte, error) {
	f, err := readLogFile(path)
	if err != nil {
		return nil, err
	}
	data := []byte(binlog.Magic)
	for _, e := range f.events {
		data = append(data, e.Event...)
	}
	return data, nil
}
