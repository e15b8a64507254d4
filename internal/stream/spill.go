package stream

import (
	"io"
	"os"
	"sync"
	"sync/atomic"
)

const pageSize = 128 << 10

type page = [pageSize]byte

var freePages = sync.Pool{New: func() any { return new(page) }}

// spill holds events that are too many for one piece of memory, and is shared by
// reference. They lie in pages while the Storage has memory, and then in a file.
type spill struct {
	storage *Storage
	size    int64
	beside  int64 // what the same transaction has in another spill
	users   atomic.Int32

	pages []*page

	file      *os.File
	unwritten []byte // the file's last bytes, until it is complete
}

func (s *Storage) newSpill(beside int64) *spill {
	made := &spill{storage: s, beside: beside}
	made.retain()
	return made
}

// write takes all of p or none.
func (s *spill) write(p []byte) error {
	if s.file == nil && s.writePages(p) {
		return nil
	}
	if s.beside+s.size+int64(len(p)) > s.storage.SpillLimit {
		return errSpillLimit
	}
	if s.file == nil {
		if err := s.moveToFile(); err != nil {
			return err
		}
	}
	return s.writeFile(p)
}

// writePages reports whether there was memory for p.
func (s *spill) writePages(p []byte) bool {
	needed := (s.size+int64(len(p))+pageSize-1)/pageSize - int64(len(s.pages))
	if needed > 0 && !reserve(&s.storage.memory, needed*pageSize, s.storage.MemoryLimit) {
		return false
	}
	for range needed {
		fresh, _ := freePages.Get().(*page)
		s.pages = append(s.pages, fresh)
	}
	for len(p) > 0 {
		n := copy(s.pages[s.size/pageSize][s.size%pageSize:], p)
		p, s.size = p[n:], s.size+int64(n)
	}
	return true
}

func (s *spill) moveToFile() error {
	file, err := s.storage.createFile()
	if err != nil {
		return err
	}
	if !reserve(&s.storage.spilled, s.size, s.storage.SpillLimit) {
		_ = file.Close()
		return errSpillFull
	}
	if _, err := io.Copy(file, s.reader()); err != nil {
		_ = file.Close()
		s.storage.spilled.Add(-s.size)
		return diskError(err)
	}
	s.dropPages()
	s.file, s.unwritten = file, make([]byte, 0, pageSize)
	return nil
}

func (s *spill) writeFile(p []byte) error {
	if len(s.unwritten)+len(p) > pageSize {
		if err := s.flush(); err != nil {
			return err
		}
	}
	n := int64(len(p))
	if !reserve(&s.storage.spilled, n, s.storage.SpillLimit) {
		return errSpillFull
	}
	if len(p) <= pageSize {
		s.unwritten = append(s.unwritten, p...)
	} else if _, err := s.file.WriteAt(p, s.size); err != nil {
		s.storage.spilled.Add(-n)
		return diskError(err)
	}
	s.size += n
	return nil
}

func (s *spill) flush() error {
	if _, err := s.file.WriteAt(s.unwritten, s.size-int64(len(s.unwritten))); err != nil {
		return diskError(err)
	}
	s.unwritten = s.unwritten[:0]
	return nil
}

// complete ends the writing.
func (s *spill) complete() error {
	if s.file == nil {
		return nil
	}
	if err := s.flush(); err != nil {
		return err
	}
	s.unwritten = nil
	return nil
}

func (s *spill) reader() *io.SectionReader { return io.NewSectionReader(s, 0, s.size) }

// ReadAt relies on its SectionReader to stay within the size.
func (s *spill) ReadAt(p []byte, offset int64) (int, error) {
	if s.file != nil {
		return s.file.ReadAt(p, offset)
	}
	for rest := p; len(rest) > 0; {
		n := copy(rest, s.pages[offset/pageSize][offset%pageSize:])
		rest, offset = rest[n:], offset+int64(n)
	}
	return len(p), nil
}

func (s *spill) dropPages() {
	for _, used := range s.pages {
		freePages.Put(used)
	}
	s.storage.memory.Add(-int64(len(s.pages)) * pageSize)
	s.pages = nil
}

func (s *spill) retain() { s.users.Add(1) }

func (s *spill) release() {
	if s == nil || s.users.Add(-1) > 0 {
		return
	}
	s.dropPages()
	if s.file != nil {
		_ = s.file.Close() // nothing will read it again
		s.storage.spilled.Add(-s.size)
	}
}
