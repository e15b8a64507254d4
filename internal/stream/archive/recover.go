package archive

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"slices"

	"binlogmend/internal/mysql/binlog"
)

// recover makes the blocks of the file that was being written end with its last whole event.
//
// After kill -9 the file may hold more than its sums do. After a power cut it may hold less, or
// end in zeros. Events that no sum covers are kept if each ends where it says, and no sum speaks against them.
func (f *file) recover(path string) error {
	open, err := os.Open(path)
	if err != nil {
		return err
	}
	disk := blockReader{open: open, version: f.version}
	defer disk.close()
	written, err := sizeWithoutZeros(open)
	if err != nil {
		return err
	}
	contradicted := false
	for !f.empty() {
		if _, err := disk.read(path, f, f.size()-1); err == nil {
			break
		}
		contradicted = contradicted || f.size() <= written
		f.blocks.pop()
	}
	if !contradicted && written > f.size() {
		f.salvage(io.NewSectionReader(open, int64(f.size()), int64(written-f.size())), written)
	}
	return nil
}

func (f *file) salvage(rest io.Reader, limit uint64) {
	in := bufio.NewReaderSize(rest, chunkSize)
	var e binlog.Event
	for {
		header, err := in.Peek(binlog.HeaderSize)
		if err != nil {
			return
		}
		size := binlog.Event(header).Size()
		end := f.size() + uint64(size)
		if size < binlog.HeaderSize || end > limit || binlog.Event(header).LogPos() != uint32(end) {
			return
		}
		e = slices.Grow(e[:0], size)[:size]
		if _, err := io.ReadFull(in, e); err != nil {
			return
		}
		clearInUse(e)
		f.blocks.extend(e)
	}
}

// sizeWithoutZeros leaves out a run of zeros at the end that is longer than those with which events often end.
func sizeWithoutZeros(open *os.File) (uint64, error) {
	const usual = 32
	info, err := open.Stat()
	if err != nil {
		return 0, err
	}
	size, buffer := info.Size(), make([]byte, chunkSize)
	for size > 0 {
		piece := buffer[:min(size, chunkSize)]
		if _, err := open.ReadAt(piece, size-int64(len(piece))); err != nil {
			return 0, err
		}
		kept := len(bytes.TrimRight(piece, "\x00"))
		size -= int64(len(piece) - kept)
		if kept > 0 {
			break
		}
	}
	if info.Size()-size <= usual {
		size = info.Size()
	}
	return uint64(size), nil
}
