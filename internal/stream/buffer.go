package stream

const (
	freeMemory = 256 << 10 // that each buffer may take without asking the Storage
	maxMemory  = 8 << 20   // for a transaction and its repair in one piece; past it they go to spills
)

// buffer is the memory of a batch: its whole units, then the one being read.
type buffer struct {
	storage *Storage
	limit   int
	data    []byte
}

// resize moves the data to memory of another size, if the Storage has that much.
func (b *buffer) resize(capacity int) bool {
	more := int64(max(capacity, freeMemory) - max(cap(b.data), freeMemory))
	if more <= 0 {
		b.storage.memory.Add(more)
	} else if !reserve(&b.storage.memory, more, b.storage.MemoryLimit) {
		return false
	}
	b.data = append(make([]byte, 0, capacity), b.data...)
	return true
}

func (b *buffer) grow(n int) bool {
	capacity := max(cap(b.data), 16<<10)
	for capacity < len(b.data)+n {
		capacity *= 2
	}
	return capacity <= b.limit && b.resize(capacity)
}

// drop removes the first n bytes, and gives back memory that they did not need.
func (b *buffer) drop(n int) {
	used := len(b.data)
	b.data = b.data[:copy(b.data, b.data[n:])]
	if cap(b.data) > freeMemory && used <= freeMemory/4 {
		b.resize(freeMemory)
	}
}

func (b *buffer) free() {
	b.data = b.data[:0]
	b.resize(0)
}

// holder collects events at the end of a buffer, and moves them to a spill when they outgrow it.
type holder struct {
	*buffer
	from   int
	beside int64 // what the same transaction has in another spill
	spill  *spill
}

func (h *holder) start(b *buffer) { h.buffer, h.from, h.spill = b, len(b.data), nil }

// Write takes all of p or none, so that it can be tried again.
func (h *holder) Write(p []byte) (int, error) {
	// What has outgrown the buffer once would do so again, and leave each smaller size behind as garbage.
	if h.spill == nil && (len(p) <= cap(h.data)-len(h.data) || h.beside == 0 && h.grow(len(p))) {
		h.data = append(h.data, p...)
		return len(p), nil
	}
	if h.spill == nil {
		if err := h.moveToSpill(); err != nil {
			return 0, err
		}
	}
	if err := h.spill.write(p); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (h *holder) moveToSpill() error {
	held := h.data[h.from:]
	h.data = h.data[:h.from]
	if cap(h.data) > freeMemory && len(h.data) <= freeMemory {
		h.resize(freeMemory) // the spill can use the rest
	}
	moved := h.storage.newSpill(h.beside)
	if err := moved.write(held); err != nil {
		moved.release()
		h.restore(held)
		return err
	}
	h.spill = moved
	return nil
}

// restore puts events back that could not be moved. It may pass the memory limit, which they were within a moment ago.
func (h *holder) restore(held []byte) {
	before := max(cap(h.data), freeMemory)
	h.data = append(h.data, held...)
	h.storage.memory.Add(int64(max(cap(h.data), freeMemory) - before))
}

// complete ends the writing, and says which part of the buffer holds the events if no spill does.
func (h *holder) complete() (span, error) {
	if h.spill != nil {
		return span{}, h.spill.complete()
	}
	return span{uint32(h.from), uint32(len(h.data))}, nil
}

// discard forgets what was written.
func (h *holder) discard() {
	if h.buffer != nil {
		h.spill.release()
		h.data, h.spill = h.data[:h.from], nil
	}
}
