package archive

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"sort"
	"time"

	"binlogmend/internal/mysql/binlog"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// file is one binlog file of the archive. An old primary's events have no checksums,
// so each file is cut into blocks of whole events, whose sums are kept beside it.
type file struct {
	name     string
	version  uint64 // tells it from an earlier copy of that name
	format   *binlog.Format
	blocks   []block
	next     string    // the file after it; "" unless it is whole
	stopped  bool      // it ends with a Stop event
	finished time.Time // when the archive left it
	damage   error
	unsynced bool
}

// block starts where the one before ends. A file's sums are a record for each:
//
//	end (8)  CRC-32C (4), as if the in-use flag were clear
type block struct {
	end uint64
	sum uint32
}

const (
	recordSize = 12
	flagOffset = binlog.FirstOffset + 17 // of the byte with the in-use flag
)

func (f *file) blockStart(i int) uint64 {
	if i == 0 {
		return binlog.FirstOffset
	}
	return f.blocks[i-1].end
}

func (f *file) size() uint64 { return f.blockStart(len(f.blocks)) }

// after is where the binlog goes on.
func (f *file) after() binlog.Position {
	if f.next != "" {
		return startOf(f.next)
	}
	return binlog.Position{File: f.name, Offset: f.size()}
}

// extend notes more events. Readers hold copies of f, so a block that they can see is never changed in place.
func (f *file) extend(events []byte) {
	last := len(f.blocks) - 1
	grown := block{end: f.size() + uint64(len(events))}
	if last >= 0 && grown.end-f.blockStart(last) <= chunkSize {
		grown.sum, f.blocks = f.blocks[last].sum, f.blocks[:last:last]
	}
	grown.sum = crc32.Update(grown.sum, castagnoli, events)
	f.blocks = append(f.blocks, grown)
}

func encodeBlocks(blocks []block) (records []byte) {
	for _, b := range blocks {
		records = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(records, b.end), b.sum)
	}
	return records
}

// decodeBlocks stops at the first record that cannot be right.
func decodeBlocks(records []byte) (blocks []block) {
	const largest = 1<<30 + 2*chunkSize // no event is larger than 1 GiB
	start := uint64(binlog.FirstOffset)
	for record := range slices.Chunk(records, recordSize) {
		c := binlog.NewCursor(record)
		b := block{end: c.Uint(8), sum: uint32(c.Uint(4))}
		if c.Short() || b.end < start+binlog.HeaderSize || b.end > start+largest {
			break
		}
		blocks, start = append(blocks, b), b.end
	}
	return blocks
}

// blockReader reads blocks and checks them. The zero value is ready.
type blockReader struct {
	open    *os.File
	version uint64
	buffer  []byte
}

// read gives the block that holds an offset. It is valid until the next call.
func (r *blockReader) read(path string, f *file, offset uint64) (chunk, error) {
	if r.open == nil || r.version != f.version {
		r.close()
		open, err := os.Open(path)
		if err != nil {
			return chunk{}, err
		}
		r.open, r.version = open, f.version
	}
	i := sort.Search(len(f.blocks), func(i int) bool { return f.blocks[i].end > offset })
	start := f.blockStart(i)
	data := r.room(int(f.blocks[i].end - start))
	if _, err := r.open.ReadAt(data, int64(start)); err != nil {
		return chunk{}, fmt.Errorf("cannot read offsets %d to %d: %w", start, f.blocks[i].end, err)
	}
	if i == 0 {
		clearInUse(data)
	}
	if crc32.Checksum(data, castagnoli) != f.blocks[i].sum {
		return chunk{}, fmt.Errorf("the bytes from offset %d to %d are not those that were written", start, f.blocks[i].end)
	}
	return chunk{start: binlog.Position{File: f.name, Offset: start}, format: f.format, data: data}, nil
}

func (r *blockReader) room(size int) []byte {
	const keep = 4 << 20 // a larger buffer is let go after the event that needed it
	if size > cap(r.buffer) || cap(r.buffer) > keep && size <= keep {
		r.buffer = make([]byte, max(size, chunkSize))
	}
	return r.buffer[:size]
}

func (r *blockReader) close() {
	if r.open != nil {
		_ = r.open.Close() // it was only read
		r.open = nil
	}
}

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
	for len(f.blocks) > 0 {
		last := len(f.blocks) - 1
		if _, err := disk.read(path, f, f.blockStart(last)); err == nil {
			break
		}
		contradicted = contradicted || f.blocks[last].end <= written
		f.blocks = f.blocks[:last]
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
		f.extend(e)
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
