package archive

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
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
	blocks   blocks
	next     string    // the file after it; "" unless it is whole
	stopped  bool      // it ends with a Stop event
	finished time.Time // when the archive left it
	damage   error
	verified time.Time // its time of modification when it was last found damaged in full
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

// blocks are a file's. Readers hold copies, so the one that may grow is not in the shared array.
type blocks struct {
	closed []block
	last   block // zero if there are none
}

func (b *blocks) count() int {
	if b.last.end == 0 {
		return 0
	}
	return len(b.closed) + 1
}

func (b *blocks) at(i int) block {
	if i == len(b.closed) {
		return b.last
	}
	return b.closed[i]
}

func (b *blocks) start(i int) uint64 {
	if i == 0 {
		return binlog.FirstOffset
	}
	return b.at(i - 1).end
}

func (b *blocks) push(next block) {
	if b.count() > 0 {
		b.closed = append(b.closed, b.last)
	}
	b.last = next
}

func (b *blocks) pop() {
	b.last = block{}
	if n := len(b.closed); n > 0 {
		b.last, b.closed = b.closed[n-1], b.closed[:n-1]
	}
}

// extend notes more events.
func (b *blocks) extend(events []byte) {
	n := b.count()
	end := b.start(n) + uint64(len(events))
	if n == 0 || end-b.start(n-1) > chunkSize {
		b.push(block{})
	}
	b.last = block{end, crc32.Update(b.last.sum, castagnoli, events)}
}

// encode gives the records from a block on.
func (b *blocks) encode(from int) (records []byte) {
	for i := from; i < b.count(); i++ {
		records = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(records, b.at(i).end), b.at(i).sum)
	}
	return records
}

func (f *file) size() uint64 { return f.blocks.start(f.blocks.count()) }
func (f *file) empty() bool  { return f.blocks.count() == 0 }

// after is where the binlog goes on.
func (f *file) after() binlog.Position {
	if f.next != "" {
		return startOf(f.next)
	}
	return binlog.Position{File: f.name, Offset: f.size()}
}

// firstDamage compares the blocks that start before an offset with their sums, and gives the start of the first that differs.
func (f *file) firstDamage(path string, until uint64) (offset uint64, err error) {
	var disk blockReader
	defer disk.close()
	for i := 0; i < f.blocks.count() && f.blocks.start(i) < until; i++ {
		if _, err := disk.read(path, f, f.blocks.start(i)); err != nil {
			return f.blocks.start(i), err
		}
	}
	return 0, nil
}

// decodeBlocks stops at the first record that cannot be right.
func decodeBlocks(records []byte) (decoded blocks) {
	const largest = 1<<30 + 2*chunkSize // no event is larger than 1 GiB
	start := uint64(binlog.FirstOffset)
	for record := range slices.Chunk(records, recordSize) {
		c := binlog.NewCursor(record)
		b := block{end: c.Uint(8), sum: uint32(c.Uint(4))}
		if c.Short() || b.end < start+binlog.HeaderSize || b.end > start+largest {
			break
		}
		decoded.push(b)
		start = b.end
	}
	return decoded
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
	i := sort.Search(f.blocks.count(), func(i int) bool { return f.blocks.at(i).end > offset })
	start, wanted := f.blocks.start(i), f.blocks.at(i)
	data := r.room(int(wanted.end - start))
	if _, err := r.open.ReadAt(data, int64(start)); err != nil {
		return chunk{}, fmt.Errorf("cannot read offsets %d to %d: %w", start, wanted.end, err)
	}
	if i == 0 {
		clearInUse(data)
	}
	if crc32.Checksum(data, castagnoli) != wanted.sum {
		return chunk{}, fmt.Errorf("the bytes from offset %d to %d are not those that were written", start, wanted.end)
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
