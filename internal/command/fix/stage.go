package fix

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"binlogmend/internal/stream/logfile"
)

// stage is a hidden folder inside the target, where files wait until all are whole.
type stage struct {
	dir, hidden string
	names       []string // in the order in which they will appear
	mode        fs.FileMode
	made        []string // the folders that did not exist, innermost first
	open        map[*os.File]bool
}

// newStage refuses at once what publish would refuse after all the work.
func newStage(dir string, inputs []logfile.File) (*stage, error) {
	// The copies hold the same rows, so nobody may read them who cannot read all of the input.
	s := &stage{dir: dir, mode: 0o666, open: map[*os.File]bool{}}
	sources := map[string]string{positionsName: "the table of positions"}
	for _, input := range inputs {
		if other, taken := sources[input.Name]; taken {
			return nil, fmt.Errorf("%s and %s would both be written to %s: repair them apart", other, input.Path, filepath.Join(dir, input.Name))
		}
		if info, err := os.Stat(input.Path); err == nil {
			s.mode &= info.Mode().Perm() | 0o600
		}
		sources[input.Name], s.names = input.Path, append(s.names, input.Name)
	}
	s.names = append(s.names, positionsName)
	for _, name := range s.names {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return nil, existsError(filepath.Join(dir, name))
		}
	}
	for missing := filepath.Clean(dir); !exists(missing) && missing != filepath.Dir(missing); missing = filepath.Dir(missing) {
		s.made = append(s.made, missing)
	}
	err := os.MkdirAll(dir, 0o777)
	if err == nil {
		s.hidden, err = os.MkdirTemp(dir, ".binlogmend-partial-")
	}
	if err != nil {
		s.discard()
		return nil, writeError(dir, err)
	}
	return s, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func existsError(path string) error {
	return fmt.Errorf("%s exists, and no file is ever overwritten: choose another folder", path)
}

// writeError names the file that the operator asked for, not the hidden one.
func writeError(path string, err error) error {
	if err == nil {
		return nil
	}
	if inner := errors.Unwrap(err); inner != nil {
		err = inner
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}

// publish gives all files their names, or none, and returns their paths.
func (s *stage) publish() (paths []string, err error) {
	for _, name := range s.names {
		path := filepath.Join(s.dir, name)
		if err := moveToNew(filepath.Join(s.hidden, name), path); err != nil {
			for _, published := range slices.Backward(paths) {
				_ = os.Remove(published) // the first error is the one to report
			}
			if errors.Is(err, fs.ErrExist) {
				return nil, existsError(path)
			}
			return nil, writeError(path, err)
		}
		paths = append(paths, path)
	}
	if dir, err := os.Open(s.dir); err == nil {
		_ = dir.Sync() // not every file system can
		_ = dir.Close()
	}
	s.made = nil
	return paths, nil
}

// moveToNew is a rename that fails if the name is taken.
func moveToNew(from, to string) error {
	err := os.Link(from, to)
	if err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	// A file system without hard links: claim the name, then replace the claim.
	claim, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_ = claim.Close()
	if err = os.Rename(from, to); err != nil {
		_ = os.Remove(to)
	}
	return err
}

// discard removes all that has not been published. What cannot be removed stays hidden.
func (s *stage) discard() {
	for file := range s.open {
		_ = file.Close()
	}
	if s.hidden != "" {
		_ = os.RemoveAll(s.hidden)
	}
	for _, dir := range s.made {
		_ = os.Remove(dir)
	}
}

const (
	bufferSize    = 128 << 10
	writebackSize = 4 << 20
)

// buffered is a file of a stage. Unlike with bufio, what is in its buffer can
// still be changed. Its first error stays in err.
type buffered struct {
	buf []byte
	err error

	stage    *stage
	file     *os.File
	path     string // that it will have
	unsynced int
}

func (b *buffered) create(s *stage, name string) (err error) {
	b.stage, b.path = s, filepath.Join(s.dir, name)
	b.file, err = os.OpenFile(filepath.Join(s.hidden, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, s.mode)
	if err == nil {
		s.open[b.file] = true
	}
	return writeError(b.path, err)
}

// room flushes the buffer if n more bytes would overfill it.
func (b *buffered) room(n int) {
	if len(b.buf)+n > bufferSize {
		b.flush()
	}
}

func (b *buffered) Write(p []byte) (int, error) {
	b.room(len(p))
	b.buf = append(b.buf, p...)
	return len(p), nil
}

func (b *buffered) flush() {
	if b.err == nil {
		_, err := b.file.Write(b.buf)
		b.err = writeError(b.path, err)
	}
	b.unsynced += len(b.buf)
	if b.unsynced >= writebackSize {
		b.unsynced = 0
		startWriteback(b.file)
	}
	b.buf = b.buf[:0]
}

func (b *buffered) close() error {
	b.flush()
	if b.err == nil {
		b.err = writeError(b.path, b.file.Sync())
	}
	delete(b.stage.open, b.file)
	if err := b.file.Close(); b.err == nil {
		b.err = writeError(b.path, err)
	}
	return b.err
}
