package stream

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync/atomic"
	"syscall"

	"binlogmend/internal/stop"
)

// Storage is the memory and the disk in which a whole process holds transactions until they are judged.
type Storage struct {
	Dir         string // for spill files; "" is the system's temporary folder
	MemoryLimit int64
	SpillLimit  int64

	memory, spilled atomic.Int64
}

// Spilled is the bytes in spill files now.
func (s *Storage) Spilled() int64 { return s.spilled.Load() }

// Check reports whether a spill file can be made.
func (s *Storage) Check() error {
	file, err := s.createFile()
	if err != nil {
		return err
	}
	return diskError(file.Close())
}

// createFile makes a file with no name, which not even kill -9 leaves behind.
func (s *Storage) createFile() (*os.File, error) {
	file, err := os.CreateTemp(s.Dir, "binlogmend-spill-")
	if err != nil {
		return nil, diskError(err)
	}
	if err := os.Remove(file.Name()); err != nil {
		_ = file.Close()
		return nil, diskError(err)
	}
	return file, nil
}

func reserve(used *atomic.Int64, n, limit int64) bool {
	if used.Add(n) > limit {
		used.Add(-n)
		return false
	}
	return true
}

var (
	// errSpillLimit is a transaction that passes the limit by itself.
	errSpillLimit = errors.New("the transaction is larger than limits.spill allows: raise it, and restart the proxy")
	errSpillFull  = &stop.Transient{Cause: stop.ForDisk, Err: errors.New("other large transactions fill limits.spill: raise it if this goes on")}
	errNoSpill    = errors.New("cannot spill a large transaction")
)

func diskError(err error) error {
	if err == nil {
		return nil
	}
	return &stop.Transient{Cause: stop.ForDisk, Err: fmt.Errorf("%w: %w; set spill_dir to a writable folder with room", errNoSpill, err)}
}

// NoSpillDir reports whether an error says that spill_dir is missing or may not be written, which waiting does not cure.
func NoSpillDir(err error) bool {
	return errors.Is(err, errNoSpill) && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) ||
		errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EROFS))
}
