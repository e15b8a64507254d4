package stream

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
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
	file, err := s.newSpill()
	if err == nil {
		file.release()
	}
	return err
}

func reserve(used *atomic.Int64, n, limit int64) bool {
	if used.Add(n) > limit {
		used.Add(-n)
		return false
	}
	return true
}

// errSpillLimit is a transaction that passes the limit by itself.
var errSpillLimit = errors.New("the transaction is larger than limits.spill allows: raise it, and restart the proxy")

// spill is a temporary file. It has no name, so not even kill -9 leaves it behind.
type spill struct {
	storage *Storage
	file    *os.File
	writer  *bufio.Writer // until it is complete
	size    int64
	beside  int64 // what the same transaction has in another file
	users   atomic.Int32
}

func (s *Storage) newSpill() (*spill, error) {
	file, err := os.CreateTemp(s.Dir, "binlogmend-spill-")
	if err == nil {
		if err = os.Remove(file.Name()); err != nil {
			_ = file.Close()
		}
	}
	if err != nil {
		return nil, spillError(err)
	}
	f := &spill{storage: s, file: file, writer: bufio.NewWriterSize(file, 128<<10)}
	f.retain()
	return f, nil
}

func spillError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot spill a large transaction: %w; set spill_dir to a writable folder with room", err)
}

func (f *spill) write(p []byte) error {
	n := int64(len(p))
	if f.beside+f.size+n > f.storage.SpillLimit {
		return errSpillLimit
	}
	if !reserve(&f.storage.spilled, n, f.storage.SpillLimit) {
		return errors.New("other large transactions fill limits.spill: raise it if this goes on")
	}
	f.size += n
	_, err := f.writer.Write(p)
	return spillError(err)
}

func (f *spill) complete() error {
	err := f.writer.Flush()
	f.writer = nil
	return spillError(err)
}

func (f *spill) reader() *io.SectionReader { return io.NewSectionReader(f.file, 0, f.size) }

func (f *spill) retain() { f.users.Add(1) }

func (f *spill) release() {
	if f != nil && f.users.Add(-1) == 0 {
		_ = f.file.Close() // nothing will read it again
		f.storage.spilled.Add(-f.size)
	}
}
