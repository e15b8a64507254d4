package setup

import (
	"log/slog"

	"binlogmend/config"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
	"binlogmend/internal/stream/archive"
)

// DataDir is what a Setup has to do with data_dir and the archive in it. Each method works without either.
type DataDir struct {
	Archive *archive.Archive // nil if there is none

	path string
	lock *archive.Lock
}

// openLog gives the log to read: the archive if there is one, and otherwise the primary.
func (d *DataDir) openLog(cfg *config.Config, server *primary.Server) primary.Log {
	d.path = cfg.DataDir
	if cfg.Archive == nil {
		return server
	}
	options := archive.Options{DataDir: cfg.DataDir, Address: cfg.Primary.Address, ServerID: cfg.ServerID, Bounds: archive.Bounds(*cfg.Archive)}
	d.Archive = archive.New(options, server)
	return d.Archive
}

func (d *DataDir) reloadBounds(cfg *config.Config) {
	if d.Archive != nil && cfg.Archive != nil {
		d.Archive.SetBounds(archive.Bounds(*cfg.Archive))
	}
}

func (d *DataDir) releaseDataDir() {
	if d.lock != nil {
		d.lock.Release()
	}
}

// Claim is for the one process that serves from data_dir. It comes before any reading, and fails if another has done so.
func (d *DataDir) Claim(log *slog.Logger) (err error) {
	if d.path == "" {
		return nil
	}
	d.lock, err = archive.LockDataDir(d.path)
	if err == nil && d.Archive != nil {
		d.Archive.Claim(d.lock, log)
	}
	return err
}

// ArchivedFiles lists the archive's files, oldest first.
func (d *DataDir) ArchivedFiles() []primary.File {
	if d.Archive == nil {
		return nil
	}
	return d.Archive.Files()
}

// ArchivedFacts is what the primary last said of itself, or nil if no archive can stand in for it.
func (d *DataDir) ArchivedFacts() *primary.Facts {
	if d.Archive == nil {
		return nil
	}
	return d.Archive.LastFacts()
}

// ArchivedEnd is where the archive ends, or zero.
func (d *DataDir) ArchivedEnd() binlog.Position {
	files := d.ArchivedFiles()
	if len(files) == 0 {
		return binlog.Position{}
	}
	return binlog.Position{File: files[len(files)-1].Name, Offset: files[len(files)-1].Size}
}
